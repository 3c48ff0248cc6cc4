//! Planner rules and operators for spatial SQL.
//!
//! A statement passes through `craton_sql`, which rewrites its syntax tree; the analyzer, which guards
//! CRSs; the logical optimizer, which orders joins; and the physical optimizer, which puts a
//! [`SpatialJoinExec`] in place of every join that has a spatial condition.

pub mod analysis;
mod as_of_join;
mod cast_guard;
mod codec;
mod compat;
mod degree_guard;
mod fence;
mod gpu;
mod join;
mod join_order;
mod nearest_distance;
mod nearest_join;
mod nearest_ties;
mod nested_nulls;
mod order;
mod physical_planner;
mod plans;
mod shared;
mod subquery;

use std::sync::Arc;

pub use codec::PlanCodec;
pub use compat::empty_subquery::nullable;
pub use compat::false_keys::without_keys;
pub use compat::guards::Guarded;
pub use compat::serialization::{bare_series, has_unsendable_window};
use craton_types::Settings;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::ScalarUDF;
use datafusion::optimizer::{Analyzer, Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_planner::ExtensionPlanner;
pub use join::{NEAREST_DISTANCE, NEAREST_RANK, Sighting, SpatialJoinExec, cost_to_index, parts};
pub use shared::share;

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
    craton_functions::aggregate::register(&mut builder);

    // Before types are coerced, so that what these rules build is coerced too.
    let analyzer = builder.analyzer().get_or_insert_with(Analyzer::new);
    let coercion = analyzer.rules.iter().position(|rule| rule.name() == "type_coercion");
    analyzer.rules.insert(coercion.unwrap_or_default(), Arc::new(subquery::UnnestSubqueries));
    analyzer.rules.insert(coercion.unwrap_or_default(), Arc::new(order::PassOrderOn));
    analyzer.rules.insert(0, Arc::new(compat::call_names::NameCalls));

    let mut logical = Optimizer::new().rules;
    let push_down: Arc<dyn OptimizerRule + Send + Sync> =
        Arc::new(compat::filter_pushdown::PushDownSafeFilters::default());
    let extract = Arc::new(compat::null_safe_keys::ExtractPlainKeys::default());
    let share = Arc::new(compat::zoned_literals::ShareOnlyEqualExpressions::default());
    for own in [push_down, extract, share] {
        for rule in logical.iter_mut().filter(|rule| rule.name() == own.name()) {
            *rule = Arc::clone(&own);
        }
    }
    let rejoin = logical.iter().position(|rule| rule.name() == "eliminate_cross_join");
    logical.insert(rejoin.unwrap_or_default(), Arc::new(compat::spanning_keys::KeepSpanningKeys));
    // By then every condition sits at the lowest join that can test it.
    let pushed = logical.iter().position(|rule| rule.name() == "push_down_filter");
    logical.insert(
        pushed.map_or(logical.len(), |place| place + 1),
        Arc::new(join_order::AvoidCrossJoins),
    );

    let common = logical.iter().position(|rule| rule.name() == "common_sub_expression_eliminate");
    logical.insert(common.unwrap_or_default(), Arc::new(compat::equal_windows::MergeEqualWindows));
    logical.insert(common.unwrap_or_default(), Arc::new(compat::guards::PutGuardFirst));
    logical.push(Arc::new(nested_nulls::SortNullMembersLast));
    logical.push(Arc::new(compat::computed_keys::ComputeKeysFirst));
    logical.push(Arc::new(compat::repeated_keys::DropRepeatedKeys));
    logical.insert(0, Arc::new(shared::HideSharedPlans));
    logical.push(Arc::new(compat::window_keys::UnaliasWindowKeys));

    let mut physical = PhysicalOptimizer::new().rules;
    compat::screens::install(&mut physical);
    physical.insert(0, Arc::new(compat::padded_constants::ForgetPaddedConstants));
    // First, while joins are as the SQL wrote them and projections are still operators.
    physical.insert(0, Arc::new(join::PlanSpatialJoins));
    physical.insert(0, Arc::new(compat::lambda_variables::RenumberLambdaVariables));
    let ensure: Arc<dyn PhysicalOptimizerRule + Send + Sync> =
        Arc::new(compat::hidden_orders::EnsureRequirementsWithHiddenOrders::default());
    physical
        .iter_mut()
        .filter(|rule| rule.name() == ensure.name())
        .for_each(|rule| *rule = Arc::clone(&ensure));
    compat::filters_under_limits::install(&mut physical);
    let check = physical.iter().position(|rule| rule.name() == "SanityCheckPlan");
    physical
        .insert(check.unwrap_or(physical.len()), Arc::new(compat::lost_orders::RestoreLostOrders));
    physical.push(Arc::new(compat::unread_partitions::AwaitNoUnreadPartition));
    physical.push(Arc::new(compat::nested_top_k::SortNestedKeysWholly));
    physical.push(Arc::new(gpu::PlanGpuFilters));
    physical.push(Arc::new(compat::guards::GuardConditions));
    physical.push(Arc::new(compat::tiny_batches::GatherTinyBatches));

    builder
        .with_analyzer_rule(Arc::new(as_of_join::PlanAsOfJoins))
        .with_analyzer_rule(Arc::new(cast_guard::GuardGeometryCasts))
        .with_analyzer_rule(Arc::new(degree_guard::GuardDegrees))
        .with_analyzer_rule(Arc::new(fence::FenceZeroOffsets))
        .with_analyzer_rule(Arc::new(nearest_join::FenceNearestJoins))
        .with_analyzer_rule(Arc::new(nearest_distance::ReuseNearestDistances))
        .with_analyzer_rule(Arc::new(nearest_ties::BreakNearestTies))
        .with_analyzer_rule(Arc::new(compat::simplifier::GuardSimplifier))
        .with_analyzer_rule(Arc::new(compat::false_keys::HideFalseKeys))
        .with_query_planner(Arc::new(physical_planner::Planner { extension_planners }))
        .with_optimizer_rules(logical)
        .with_physical_optimizer_rules(physical)
}
