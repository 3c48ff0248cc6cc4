//! The table function `polygonize(path, name => value)`.

use async_trait::async_trait;
use craton_storage::Listing;
use craton_types::{PlanContext, TableCall, TableFunction};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::{PolygonizeOptions, polygonize};

/// The polygons of rasters, as a table.
pub struct PolygonizeFunction;

#[async_trait]
impl TableFunction for PolygonizeFunction {
    fn names(&self) -> &[&str] {
        &["polygonize"]
    }

    async fn plan(&self, call: TableCall, context: &PlanContext<'_>) -> Result<LogicalPlan> {
        let paths = call.paths()?;
        let mut options = PolygonizeOptions::default();
        call.given_options().try_for_each(|option| options.set_value(option.name, option.value))?;
        let access = context.access();
        let listing = context.cache.get_or_find(&paths, Listing::new(&paths, &access)).await?;
        polygonize(&listing, &options, context.state).await
    }
}
