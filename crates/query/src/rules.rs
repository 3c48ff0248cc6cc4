//! The planner's rules, and where each stands among DataFusion's own.

use std::sync::Arc;

use craton_types::Settings;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::ScalarUDF;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{Analyzer, AnalyzerRule, Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_planner::ExtensionPlanner;

use crate::{
    as_of_join, cast_guard, compat, degree_guard, fence, gpu, join, join_order, nearest,
    nested_nulls, order, physical_planner, shared, spilling, subquery,
};

type LogicalRule = Arc<dyn OptimizerRule + Send + Sync>;
type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// Adds the spatial types, functions and rules to a session that has DataFusion's defaults.
/// `extension_planners` plan the logical nodes that other crates define.
pub fn with_spatial_sql(
    mut builder: SessionStateBuilder,
    extension_planners: Vec<Arc<dyn ExtensionPlanner + Send + Sync>>,
) -> SessionStateBuilder {
    builder.config().get_or_insert_default().options_mut().extensions.insert(Settings::default());
    // Craton's scans read a struct whole, and taking its members out early breaks joins on them.
    let options = builder.config().get_or_insert_default().options_mut();
    options.optimizer.enable_leaf_expression_pushdown = false;
    compat::interleaving::forbid(options);
    let functions = builder.scalar_functions().get_or_insert_default();
    // DataFusion's own `nvl` takes only numbers and text.
    functions.retain(|function| function.name() != "nvl");
    functions.push(Arc::new(ScalarUDF::clone(&coalesce()).with_aliases(["nvl", "ifnull"])));
    functions.extend(craton_functions::scalar_functions());
    functions.push(Arc::new(subquery::single_value()));
    functions.push(Arc::new(as_of_join::mark()));
    functions.push(Arc::new(compat::nested_coalesce::first_present()));
    craton_functions::aggregate::register(&mut builder);

    let analyzer = builder.analyzer().get_or_insert_with(Analyzer::new);
    // These come before types are coerced, so that what they build is coerced too.
    let coercion =
        position_of(TypeCoercion::new().name(), analyzer.rules.iter().map(|rule| rule.name()));
    analyzer.rules.insert(coercion, Arc::new(subquery::UnnestSubqueries));
    analyzer.rules.insert(coercion, Arc::new(order::PassOrderOn));
    analyzer.rules.insert(0, Arc::new(compat::call_names::NameCalls));

    builder
        .with_analyzer_rule(Arc::new(as_of_join::PlanAsOfJoins))
        .with_analyzer_rule(Arc::new(cast_guard::GuardGeometryCasts))
        .with_analyzer_rule(Arc::new(degree_guard::GuardDegrees))
        .with_analyzer_rule(Arc::new(fence::FenceZeroOffsets))
        .with_analyzer_rule(Arc::new(nearest::fencing::FenceNearestJoins))
        .with_analyzer_rule(Arc::new(nearest::distance::ReuseNearestDistances))
        .with_analyzer_rule(Arc::new(nearest::ties::BreakNearestTies))
        .with_analyzer_rule(Arc::new(compat::simplifier::GuardSimplifier))
        .with_analyzer_rule(Arc::new(compat::false_keys::HideFalseKeys))
        .with_query_planner(Arc::new(physical_planner::Planner { extension_planners }))
        .with_optimizer_rules(logical_rules())
        .with_physical_optimizer_rules(physical_rules())
}

/// The position of the rule called `wanted` among the `names` of some rules.
///
/// # Panics
///
/// If an upgrade of DataFusion has dropped that rule. No session would start, so every test notices.
fn position_of<'a>(wanted: &str, mut names: impl Iterator<Item = &'a str>) -> usize {
    names
        .position(|name| name == wanted)
        .unwrap_or_else(|| panic!("DataFusion has no rule {wanted}"))
}

fn logical_rules() -> Vec<LogicalRule> {
    let mut rules = Optimizer::new().rules;
    let replacements: [LogicalRule; 3] = [
        Arc::new(compat::filter_pushdown::PushDownSafeFilters::default()),
        Arc::new(compat::null_safe_keys::ExtractPlainKeys::default()),
        Arc::new(compat::zoned_literals::ShareOnlyEqualExpressions::default()),
    ];
    for replacement in replacements {
        for rule in rules.iter_mut().filter(|rule| rule.name() == replacement.name()) {
            *rule = Arc::clone(&replacement);
        }
    }
    rules.insert(0, Arc::new(shared::HideSharedPlans));

    let cross_joins =
        position_of(EliminateCrossJoin::new().name(), rules.iter().map(|rule| rule.name()));
    rules.insert(cross_joins, Arc::new(compat::spanning_keys::KeepSpanningKeys));

    // Once filters are pushed down, every condition sits at the lowest join that can test it.
    let pushdown = position_of(PushDownFilter::new().name(), rules.iter().map(|rule| rule.name()));
    rules.insert(pushdown + 1, Arc::new(join_order::AvoidCrossJoins));

    let common =
        position_of(CommonSubexprEliminate::new().name(), rules.iter().map(|rule| rule.name()));
    rules.insert(common, Arc::new(compat::equal_windows::MergeEqualWindows));
    rules.insert(common, Arc::new(compat::guards::PutGuardFirst));

    rules.push(Arc::new(nested_nulls::SortNullMembersLast));
    rules.push(Arc::new(compat::computed_keys::ComputeKeysFirst));
    rules.push(Arc::new(compat::repeated_keys::DropRepeatedKeys));
    rules.push(Arc::new(compat::window_keys::UnaliasWindowKeys));
    rules
}

fn physical_rules() -> Vec<PhysicalRule> {
    let mut rules: Vec<PhysicalRule> = vec![
        Arc::new(spilling::RemoveSpilling),
        Arc::new(crate::interruptible::RemoveChecks),
        Arc::new(crate::repeats::UnshareRepeats),
        Arc::new(compat::lambda_variables::RenumberLambdaVariables),
        // This runs early, while joins are as the SQL wrote them and projections are still operators.
        Arc::new(join::PlanSpatialJoins),
        Arc::new(compat::padded_constants::ForgetPaddedConstants),
    ];
    rules.extend(PhysicalOptimizer::new().rules);
    compat::screens::install(&mut rules);
    let replacement: PhysicalRule =
        Arc::new(compat::hidden_orders::EnsureRequirementsWithHiddenOrders::default());
    for rule in rules.iter_mut().filter(|rule| rule.name() == replacement.name()) {
        *rule = Arc::clone(&replacement);
    }

    let dynamic_filters = position_of(
        FilterPushdown::new_post_optimization().name(),
        rules.iter().map(|rule| rule.name()),
    );
    let stop_at_limits = compat::filters_under_limits::StopFiltersAtLimits {
        makes_own_filter: |plan| plan.is::<join::SpatialJoinExec>(),
    };
    rules.insert(dynamic_filters, Arc::new(stop_at_limits));

    let check = position_of(SanityCheckPlan::new().name(), rules.iter().map(|rule| rule.name()));
    rules.insert(check, Arc::new(compat::lost_orders::RestoreLostOrders));

    rules.push(Arc::new(compat::unread_partitions::AwaitNoUnreadPartition));
    rules.push(Arc::new(compat::nested_top_k::SortNestedKeysWholly));
    rules.push(Arc::new(gpu::PlanGpuFilters));
    rules.push(Arc::new(compat::guards::GuardConditions));
    rules.push(Arc::new(compat::tiny_batches::GatherTinyBatches));
    rules
}
