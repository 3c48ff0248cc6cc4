//! The table functions `earth_engine`, `arcgis` and `ogc_features`.

use async_trait::async_trait;
use craton_types::{PlanContext, READ_FUNCTION, TableCall, TableFunction};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::LogicalPlan;

use crate::hub::is_hub_link;
use crate::service::Service;

#[async_trait]
impl TableFunction for Service {
    fn names(&self) -> &[&str] {
        std::slice::from_ref(&self.signature().function)
    }

    fn claims_address(&self, address: &str) -> bool {
        Self::of_address(address) == Some(*self) && !is_hub_link(address)
    }

    async fn plan(&self, call: TableCall, context: &PlanContext<'_>) -> Result<LogicalPlan> {
        let Ok(addresses) = call.paths() else {
            return plan_err!(
                "this function takes an address, then options by name, as in earth_engine('ASSET', project => 'my-project')"
            );
        };
        let [address] = &addresses[..] else {
            return plan_err!("{} takes one address\nhelp: use UNION ALL", self.function());
        };
        if *self == Self::ArcGis && is_hub_link(address) {
            // A link to an ArcGIS Hub download leads to a file.
            return context.plan(TableCall { function: READ_FUNCTION.to_owned(), ..call }).await;
        }
        Ok(self.open(address, &call.options, context.every_column_used, context.state).await?.plan)
    }
}
