//! Moving a filter's spatial predicate to the GPU.

use std::sync::Arc;

use craton_types::Settings;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, NotExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

use super::GpuPredicateExec;

/// Has each filter read its first predicate against a constant from a [`GpuPredicateExec`].
///
/// It must be the last rule, so that scans have already been given the predicate to prune by.
#[derive(Debug)]
pub(crate) struct PlanGpuFilters;

impl PhysicalOptimizerRule for PlanGpuFilters {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if !Settings::of(options).uses_gpu() {
            return Ok(plan);
        }
        let rewrite = |node: Arc<dyn ExecutionPlan>| {
            let new = node.downcast_ref().map(split).transpose()?.flatten();
            Ok(new.map_or(Transformed::no(node), Transformed::yes))
        };
        plan.transform_up(rewrite).data()
    }

    fn name(&self) -> &str {
        "plan_gpu_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn split(filter: &FilterExec) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let width = filter.input().schema().fields().len();
    let mut moved = None;
    let rest = Arc::clone(filter.predicate()).transform_down(|expr| {
        if let Some(node) = GpuPredicateExec::new(filter.input(), &expr) {
            moved = Some(node);
            let answers = Arc::new(Column::new(GpuPredicateExec::COLUMN, width));
            return Ok(Transformed::new(answers as _, true, TreeNodeRecursion::Stop));
        }
        // What lies under anything else, such as CASE, may be meant for some rows only.
        let step =
            if is_logic(&expr) { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Jump };
        Ok(Transformed::new(expr, false, step))
    })?;
    let Some(moved) = moved else { return Ok(None) };
    let mut builder =
        FilterExecBuilder::from(filter).with_input(Arc::new(moved)).with_predicate(rest.data);
    if filter.projection().is_none() {
        builder = builder.apply_projection(Some((0..width).collect()))?;
    }
    Ok(Some(Arc::new(builder.build()?)))
}

fn is_logic(expr: &PhysicalExprRef) -> bool {
    expr.is::<NotExpr>()
        || expr.downcast_ref::<BinaryExpr>().is_some_and(|it| it.op().is_logic_operator())
}
