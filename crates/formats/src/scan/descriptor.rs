//! What another process needs in order to open the same table.

use craton_storage::{CONCURRENT_OPENS, Listing, SourceAddress};
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A way to make a table of files, such as `read` or `polygonize`. Register it with
/// `inventory::submit!`.
pub struct TableOpener {
    /// The name that marks its tables on the wire. No two openers may share one.
    pub name: &'static str,
    /// Opens a table that was [described](super::describe) with this opener.
    pub open:
        for<'a> fn(&'a TableDescriptor, &'a SessionState) -> BoxFuture<'a, Result<LogicalPlan>>,
}

inventory::collect!(TableOpener);

/// A table's files, and how they are read.
#[derive(Clone, Serialize, Deserialize)]
pub struct TableDescriptor {
    name: String,
    sources: Vec<SourceAddress>,
    opener: String,
    /// The opener's options, as JSON.
    options: String,
}

/// It shows no address, since a URL may hold a secret.
impl std::fmt::Debug for TableDescriptor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl TableDescriptor {
    pub(super) fn new(listing: &Listing, opener: &str, options: &impl Serialize) -> Result<Self> {
        Ok(Self {
            name: listing.name.clone(),
            sources: listing.sources.iter().map(SourceAddress::new).collect::<Result<_>>()?,
            opener: opener.to_owned(),
            options: serde_json::to_string(options).map_err(damaged)?,
        })
    }

    /// The options that the table was opened with.
    pub fn options<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.options).map_err(damaged)
    }

    /// Finds the table's files again. The listing has no warnings, since the client has given
    /// those.
    pub async fn listing(&self) -> Result<Listing> {
        let sources = stream::iter(self.sources.clone()).map(SourceAddress::find);
        Ok(Listing {
            name: self.name.clone(),
            sources: sources.buffered(CONCURRENT_OPENS).try_collect().await?,
            is_unfinished: false,
            warnings: Vec::new(),
        })
    }

    pub(super) async fn open(&self) -> Result<LogicalPlan> {
        let Some(opener) = inventory::iter::<TableOpener>().find(|it| it.name == self.opener)
        else {
            return internal_err!("this worker does not know the source {}", self.opener);
        };
        (opener.open)(self, &SessionStateBuilder::new().build()).await
    }
}

fn damaged(cause: serde_json::Error) -> datafusion::error::DataFusionError {
    internal_datafusion_err!("a table's options cannot be passed on: {cause}")
}
