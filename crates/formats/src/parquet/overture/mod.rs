//! `overture(type)`: one type of feature from a release of Overture Maps.
//!
//! A type has up to hundreds of GeoParquet files, each with a footer of a megabyte or so. The
//! release's [`catalog`] has the extent of each, so the [`table`] opens a file only when a scan
//! reaches it and its filters, which may come from a join or a subquery, do not rule it out.

mod catalog;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use craton_storage::Listing;
use craton_types::{AccessPolicy, PlanContext, QueryContext, TableCall, TableFunction};
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use self::table::Table;
use crate::input::Input;
use crate::options::ReadOptions;
use crate::scan::{self, TableOpener};

const CATALOG: &str = "https://stac.overturemaps.org";
const ENDPOINT_VARIABLE: &str = "CRATON_OVERTURE_ENDPOINT";

/// The table's one source is the release's index, and its options are the type's name.
const OVERTURE: TableOpener = TableOpener {
    name: "overture",
    open: |table, state| {
        Box::pin(async move {
            let access = AccessPolicy::UNRESTRICTED;
            open(&table.listing().await?, &table.options::<String>()?, access, state).await
        })
    },
};

inventory::submit!(OVERTURE);

/// The table function `overture(type, release => ..., endpoint => ...)`.
#[derive(Debug)]
pub struct OvertureFunction;

#[async_trait]
impl TableFunction for OvertureFunction {
    fn names(&self) -> &[&str] {
        &["overture"]
    }

    async fn plan(&self, call: TableCall, context: &PlanContext<'_>) -> Result<LogicalPlan> {
        call.check_option_names(&["endpoint", "release"])?;
        let Some([feature_type]) = call.paths().ok().and_then(|it| <[_; 1]>::try_from(it).ok())
        else {
            return plan_err!(
                "overture takes one type of feature\nhelp: write overture('building'), for example"
            );
        };
        let text = |name| call.option(name).map(|option| option.text()).transpose();
        let from_variable = || std::env::var(ENDPOINT_VARIABLE).ok().filter(|it| !it.is_empty());
        let endpoint = text("endpoint")?.or_else(from_variable).unwrap_or_else(|| CATALOG.into());
        let release = text("release")?.unwrap_or_else(|| catalog::LATEST.into());
        let access = context.access();
        access.check_network()?;
        // All calls in a statement get the same release, even if another comes out meanwhile.
        let key = ["overture".to_owned(), endpoint.clone(), release.clone()];
        let index = catalog::find_index(&endpoint, &release, &access);
        let index = context.cache.get_or_find(&key, index).await?;
        let index = Listing { name: feature_type.to_lowercase(), ..index };
        open(&index, &index.name, access, context.state).await
    }
}

async fn open(
    index: &Listing,
    feature_type: &str,
    access: AccessPolicy,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let input = Input {
        name: &index.name,
        sources: index.sources.clone(),
        format: craton_storage::Format::Parquet,
        options: &ReadOptions::default(),
        warnings: QueryContext::of(state.config()).warnings(),
    };
    let items = catalog::items(&index.sources[0].file, feature_type).await?;
    let table = Arc::new(Table::open(items, access, &input).await?);
    let plan = table.unified.visible(scan::plan(Arc::clone(&table) as _, &input)?)?;
    scan::describe(&plan, index, &OVERTURE, &feature_type.to_owned())?;
    Ok(plan)
}
