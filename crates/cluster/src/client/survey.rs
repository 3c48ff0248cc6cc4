//! Surveying the inputs of the spatial joins that run in parts, just before their query runs.

use std::sync::Arc;

use craton_query::parts::{Layout, Survey};
use craton_query::{Sighting, SpatialJoinExec};
use craton_types::{QueryContext, Settings};
use datafusion::arrow::array::AsArray;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use futures::FutureExt;
use futures::future::BoxFuture;
use prost::Message;

use super::Cluster;
use crate::Plan;
use crate::plan::{Role, RouteExec};

impl Cluster {
    /// `plan`, with a layout for each of its routes.
    pub(super) fn lay_out<'a>(
        &'a self,
        plan: Plan,
        context: &'a Arc<TaskContext>,
        broadcast_bytes: usize,
    ) -> BoxFuture<'a, Result<Plan>> {
        async move {
            let mut children = Vec::new();
            for child in plan.children() {
                children.push(self.lay_out(Arc::clone(child), context, broadcast_bytes).await?);
            }
            let routes: Vec<&RouteExec> =
                children.iter().filter_map(|child| child.downcast_ref()).collect();
            if let [left, right] = routes[..] {
                let survey = async |route: &RouteExec| -> Result<Vec<Survey>> {
                    let batches =
                        self.collect(&route.survey(), context, broadcast_bytes, true).await?;
                    let rows = batches
                        .iter()
                        .flat_map(|batch| batch.column(0).as_binary::<i32>().iter().flatten());
                    rows.map(|bytes| {
                        Survey::decode(bytes).map_err(|cause| internal_datafusion_err!("{cause}"))
                    })
                    .collect()
                };
                // No part sees more than its own rows, so only the surveys can tell.
                let is_watched = plan.downcast_ref().is_some_and(SpatialJoinExec::warns_if_apart);
                // The right side has most of the rows, so it always decides the balance.
                let (home, visiting) = match left.role {
                    Role::Visiting if is_watched || left.locator.seeks_nearest() => {
                        (survey(right).await?, survey(left).await?)
                    }
                    Role::Visiting => (survey(right).await?, Vec::new()),
                    _ => (survey(left).await?, survey(right).await?),
                };
                if is_watched {
                    let sides = if left.role == Role::Visiting {
                        [&visiting, &home]
                    } else {
                        [&home, &visiting]
                    };
                    let [left, right] = sides.map(|surveys| Survey::extent(surveys));
                    let have_met = left.is_empty() || left.intersects(&right);
                    let warnings = QueryContext::of(context.session_config()).warnings();
                    Sighting { left, right, have_met }.warn(&warnings);
                }
                let scheme = Settings::of(context.session_config().options()).partitioner;
                let layout = Layout::new(&left.locator, [&home, &visiting], scheme, left.parts());
                children = [left, right]
                    .map(|route| {
                        route.laid_out(Arc::clone(route.children()[0]), Some(layout.clone()))
                    })
                    .into();
            }
            replace_children_if_necessary(plan, children)
        }
        .boxed()
    }
}
