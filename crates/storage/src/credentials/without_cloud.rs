//! Takes the place of `credentials.rs` in a build without the `cloud` feature, which has no object stores.

use std::sync::Arc;

use datafusion::common::{Result, not_impl_err};
use object_store::ObjectStore;
use url::Url;

pub(super) async fn connect(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    not_impl_err!(
        "this build of Craton has no client for {}://\n\
         help: object stores and Earth Engine need the craton crate's `cloud` feature",
        url.scheme()
    )
}

/// No store is ever connected, so none refuses credentials.
pub(super) fn is_denial(_error: &str) -> bool {
    false
}

pub(super) fn help(_root: &str) -> &'static str {
    ""
}
