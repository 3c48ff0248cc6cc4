//! Takes the place of `mod.rs` in a build without the `cloud` feature, which has no web services.

use std::sync::Arc;

use async_trait::async_trait;
use craton_types::sink::SinkFactory;
use craton_types::{
    AccessPolicy, Collection, PlanContext, TableCall, TableFunction, TableFunctions,
};
use datafusion::common::{Result, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

/// Answers to the names of the services' table functions, to say why they are missing.
struct MissingServices;

#[async_trait]
impl TableFunction for MissingServices {
    fn names(&self) -> &[&str] {
        &["earth_engine", "arcgis", "ogc_features", "postgis"]
    }

    async fn plan(&self, call: TableCall, _: &PlanContext<'_>) -> Result<LogicalPlan> {
        not_impl_err!(
            "this build of Craton has no {}\nhelp: enable the craton crate's `cloud` feature",
            call.function
        )
    }
}

pub(crate) fn register(functions: &mut TableFunctions) {
    functions.register(Arc::new(MissingServices));
}

pub(crate) fn sinks() -> Vec<Arc<dyn SinkFactory>> {
    Vec::new()
}

/// Every path names its file directly.
pub(crate) async fn resolve_download(path: &str, _: &AccessPolicy) -> Result<String> {
    Ok(path.to_owned())
}

/// No address is a service's.
pub(crate) async fn open_collection(
    _address: &str,
    _options: &[(String, String)],
    _begin_statement: impl FnOnce() -> SessionState,
) -> Option<Result<Collection>> {
    None
}
