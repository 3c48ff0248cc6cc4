//! What a session uses of the web services. `without_cloud.rs` has the same functions.

use std::sync::Arc;

pub(crate) use craton_connectors::resolve_download;
use craton_connectors::{PostgisFunction, PostgisSinkFactory, Service};
use craton_types::sink::SinkFactory;
use craton_types::{Collection, OptionValue, TableFunction, TableFunctions};
use datafusion::common::Result;
use datafusion::execution::SessionState;

/// Adds the table function of each service.
pub(crate) fn register(functions: &mut TableFunctions) {
    for service in [Service::EarthEngine, Service::ArcGis, Service::OgcFeatures] {
        functions.register(Arc::new(service));
    }
    functions.register(Arc::new(PostgisFunction));
}

/// The targets of `COPY` that are not files.
pub(crate) fn sinks() -> Vec<Arc<dyn SinkFactory>> {
    vec![Arc::new(PostgisSinkFactory)]
}

/// Opens the collection at `address`, if that is a service's. Only then is `begin_statement` called.
pub(crate) async fn open_collection(
    address: &str,
    options: &[(String, String)],
    begin_statement: impl FnOnce() -> SessionState,
) -> Option<Result<Collection>> {
    let options: Vec<(String, OptionValue)> =
        options.iter().map(|(name, text)| (name.clone(), text.as_str().into())).collect();
    if PostgisFunction.claims_address(address) {
        return Some(PostgisFunction::open(address, options, &begin_statement()).await);
    }
    let service = Service::of_address(address)?;
    Some(service.open(address, &options, true, &begin_statement()).await)
}
