//! Screening some operators from a rule of the physical optimizer that would mistake them.
//!
//! - Filters are pushed down by the names of their columns. Where both tables of a join have a column of
//!   one name, a condition on the second is applied to the first.
//! - A projection is pushed beneath a filter that has a projection of its own, if a repeated name makes
//!   the filter's columns seem to be among its own. It then reads other columns.
//! - The limit of an `ORDER BY ... LIMIT` is given to an aggregate beneath a window, which then lacks rows.
//!
//! Upstream, for the first: <https://github.com/apache/datafusion/issues/25296>.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{HashSet, Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_optimizer::topk_aggregation::TopKAggregation;
use datafusion::physical_optimizer::utils::is_window;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, FilterDescription, FilterPushdownPhase,
};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

type Plan = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
type NeedsScreen = fn(&Plan) -> bool;

/// Adds the workarounds to DataFusion's rules.
pub(crate) fn install(rules: &mut [Rule]) {
    let screens: [(&dyn PhysicalOptimizerRule, NeedsScreen); 4] = [
        (&FilterPushdown::new(), repeats_a_name),
        (&FilterPushdown::new_post_optimization(), repeats_a_name),
        (&ProjectionPushdown::new(), is_projecting_filter_of_repeated_names),
        (&TopKAggregation::new(), is_window),
    ];
    for (faulty, needs_screen) in screens {
        for rule in rules.iter_mut().filter(|rule| rule.name() == faulty.name()) {
            *rule = Arc::new(Screened { rule: Arc::clone(rule), needs_screen });
        }
    }
}

fn is_projecting_filter_of_repeated_names(plan: &Plan) -> bool {
    let filter = plan.downcast_ref::<FilterExec>();
    filter.is_some_and(|it| it.projection().is_some() && repeats_a_name(it.input()))
}

fn repeats_a_name(plan: &Plan) -> bool {
    let schema = plan.schema();
    let mut names = HashSet::new();
    !schema.fields().iter().all(|field| names.insert(field.name()))
}

/// Replaces one of DataFusion's rules, and has its name. It hides the affected operators while that
/// rule runs.
#[derive(Debug)]
struct Screened {
    rule: Rule,
    needs_screen: NeedsScreen,
}

impl PhysicalOptimizerRule for Screened {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let screened = plan.transform_up(|plan| {
            Ok(if (self.needs_screen)(&plan) {
                Transformed::yes(Screen::over(plan))
            } else {
                Transformed::no(plan)
            })
        });
        Screen::remove_all(self.rule.optimize(screened.data()?, options)?)
    }

    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        self.rule.schema_check()
    }
}

/// Stands for its input while one rule runs, and is never run itself. Nothing is pushed through it but
/// the filters whose columns have names of their own.
#[derive(Debug)]
pub(super) struct Screen {
    input: Plan,
    hides_order: bool,
    properties: Arc<PlanProperties>,
}

impl Screen {
    fn over(input: Plan) -> Plan {
        Arc::new(Self { properties: Arc::clone(input.properties()), hides_order: false, input })
    }

    /// A screen that also hides all that is known of the order of the rows.
    pub fn unordered(input: Plan) -> Plan {
        let nothing = EquivalenceProperties::new(input.schema());
        let properties = PlanProperties::clone(input.properties()).with_eq_properties(nothing);
        Arc::new(Self { input, hides_order: true, properties: Arc::new(properties) })
    }

    pub fn remove_all(plan: Plan) -> Result<Plan> {
        let remove = |plan: Plan| match plan.downcast_ref::<Self>() {
            Some(screen) => Ok(Transformed::yes(Arc::clone(&screen.input))),
            None => Ok(Transformed::no(plan)),
        };
        plan.transform_up(remove).data()
    }
}

impl DisplayAs for Screen {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Screen {
    fn name(&self) -> &str {
        "Screen"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let input = children.swap_remove(0);
        Ok(if self.hides_order { Self::unordered(input) } else { Self::over(input) })
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let schema = self.schema();
        let columns = filters.iter().flat_map(collect_columns);
        let plain = columns.filter(|it| is_unique(it.name(), &schema)).map(|it| it.index());
        let passed = ChildFilterDescription::from_child_with_allowed_indices(
            &filters,
            plain.collect(),
            &self.input,
        )?;
        Ok(FilterDescription::new().with_child(passed))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("{} was left in a plan", self.name())
    }
}

fn is_unique(name: &str, schema: &Schema) -> bool {
    schema.fields().iter().filter(|field| field.name() == name).count() == 1
}

#[cfg(test)]
mod tests {
    use super::super::simplifier::plain_answer;

    #[tokio::test]
    async fn datafusion_still_filters_a_namesake() {
        let joined =
            "(VALUES ('a'), ('c'), ('d')) e(s) RIGHT JOIN (VALUES ('a'), ('b')) y(s) ON e.s = y.s";
        let kept = format!("(SELECT count(*) FROM {joined} WHERE starts_with(e.s, e.s))");
        assert_eq!(plain_answer(&kept).await.unwrap(), 2i64.into());
    }

    #[tokio::test]
    async fn datafusion_still_limits_the_groups_beneath_a_window() {
        let numbered = "SELECT k, row_number() OVER (ORDER BY k) AS n
            FROM (VALUES (1), (2), (3)) v(k) GROUP BY k ORDER BY k DESC LIMIT 1";
        let last = plain_answer(&format!("(SELECT max(n) FROM ({numbered}))")).await;
        assert_eq!(last.unwrap(), 1u64.into());
    }
}
