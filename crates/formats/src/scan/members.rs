//! Finding the members of struct columns that a query uses, so that a scan need not read the rest.
//!
//! A struct keeps its type all through the plan, and the scan fills in the members that it skips.
//! So no operator changes, and an operator that this rule does not know just gets whole structs.

use std::collections::BTreeMap;
use std::sync::Arc;

use craton_types::GeometryType;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning, replace_children_if_necessary};

use super::source::ScanSource;

type Plan = Arc<dyn ExecutionPlan>;

/// The names that lead from a column to a member. With none, it stands for the whole column.
pub type MemberPath = Vec<String>;

/// The members that are used of each column, by its name. A column that is absent is used whole.
pub type UsedMembers = BTreeMap<String, Vec<MemberPath>>;

/// For each of a node's columns, what the nodes above use of it.
type Uses = Vec<Vec<MemberPath>>;

/// Tells each scan of structs which of their members are used.
#[derive(Debug)]
pub struct PruneStructMembers;

impl PhysicalOptimizerRule for PruneStructMembers {
    fn name(&self) -> &str {
        "prune_struct_members"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let scans_structs = |node: &Plan| {
            let scan = node.downcast_ref::<DataSourceExec>();
            let source = scan.and_then(DataSourceExec::downcast_to_file_source::<ScanSource>);
            Ok(source.is_some_and(|(_, it)| has_structs(it.provider.schema.file_schema())))
        };
        if !plan.exists(scans_structs)? {
            return Ok(plan);
        }
        let uses = whole(&plan);
        prune(plan, uses)
    }
}

fn has_structs(schema: &Schema) -> bool {
    let mut types = schema.fields().iter().map(|field| field.data_type());
    types.any(|it| matches!(it, DataType::Struct(_)) && GeometryType::of(it).is_none())
}

fn whole(plan: &Plan) -> Uses {
    vec![vec![MemberPath::new()]; plan.schema().fields().len()]
}

#[recursive::recursive]
fn prune(plan: Plan, uses: Uses) -> Result<Plan> {
    if let Some(scan) = plan.downcast_ref::<DataSourceExec>()
        && let Some((config, source)) = scan.downcast_to_file_source::<ScanSource>()
    {
        let members = used_members(source, &uses);
        if members == *source.members {
            return Ok(plan);
        }
        let mut config = config.clone();
        let mut source = source.clone();
        source.members = Arc::new(members);
        config.file_source = Arc::new(source);
        return Ok(Arc::new(scan.clone().with_data_source(Arc::new(config))));
    }
    let mut of_input = uses_of_input(&plan, uses)?;
    let mut children = Vec::new();
    for child in plan.children() {
        children.push(prune(Arc::clone(child), of_input.take().unwrap_or_else(|| whole(child)))?);
    }
    replace_children_if_necessary(plan, children)
}

fn used_members(source: &ScanSource, uses: &Uses) -> UsedMembers {
    let fields = source.provider.schema.table_schema().fields();
    let mut stored = vec![Vec::new(); fields.len()];
    for (column, paths) in source.projection.source.iter().zip(uses) {
        note(&column.expr, paths, &mut stored);
    }
    let is_partial = |(_, paths): &(_, Vec<MemberPath>)| !paths.iter().any(Vec::is_empty);
    let read = source.projection.file_indices.iter();
    let read =
        read.map(|index| (fields[*index].name().clone(), std::mem::take(&mut stored[*index])));
    read.filter(is_partial).collect()
}

/// What a node uses of its one input, given the `uses` of its output, if that can be told.
fn uses_of_input(plan: &Plan, uses: Uses) -> Result<Option<Uses>> {
    let [input] = plan.children()[..] else { return Ok(None) };
    let mut of_input = vec![Vec::new(); input.schema().fields().len()];
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        for (column, paths) in projection.expr().iter().zip(&uses) {
            note(&column.expr, paths, &mut of_input);
        }
        return Ok(Some(of_input));
    }
    let kept = plan.downcast_ref::<FilterExec>().and_then(|filter| filter.projection().as_ref());
    let aggregate = plan.downcast_ref::<AggregateExec>();
    if let Some(kept) = kept {
        kept.iter().zip(uses).for_each(|(index, paths)| of_input[*index].extend(paths));
    } else if passes_columns_on(plan) {
        of_input = uses;
    } else if aggregate.is_none_or(|it| it.mode().input_mode() != AggregateInputMode::Raw) {
        return Ok(None);
    }
    plan.apply_expressions(&mut |expr| {
        note(expr, &[MemberPath::new()], &mut of_input);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(Some(of_input))
}

/// Whether a node gives the columns of its input, and reads them only in its own expressions.
fn passes_columns_on(plan: &Plan) -> bool {
    let deals_rows = plan.is::<RepartitionExec>()
        && matches!(plan.properties().partitioning, Partitioning::RoundRobinBatch(_))
        && plan.properties().output_ordering().is_none();
    deals_rows
        || plan.is::<FilterExec>()
        || plan.is::<CooperativeExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<GlobalLimitExec>()
        || plan.is::<LocalLimitExec>()
        || plan.is::<SortExec>()
        || plan.is::<SortPreservingMergeExec>()
}

/// Adds to `uses` what `expr` reads, given that `paths` are used of its value.
#[recursive::recursive]
fn note(expr: &PhysicalExprRef, paths: &[MemberPath], uses: &mut Uses) {
    if let Some(column) = expr.downcast_ref::<Column>() {
        if let Some(known) = uses.get_mut(column.index()) {
            known.extend_from_slice(paths);
            known.sort();
            known.dedup();
        }
    } else if let Some((parent, names)) = as_member(expr) {
        // The member is computed even if nothing above uses it.
        let below = if paths.is_empty() { &[MemberPath::new()] } else { paths };
        let paths: Vec<_> = below.iter().map(|path| [&names[..], path].concat()).collect();
        note(parent, &paths, uses);
    } else {
        expr.children().into_iter().for_each(|child| note(child, &[MemberPath::new()], uses));
    }
}

/// The value and the names in `value.a.b`.
pub(crate) fn as_member(expr: &PhysicalExprRef) -> Option<(&PhysicalExprRef, MemberPath)> {
    let call =
        expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "get_field")?;
    let (parent, names) = call.args().split_first()?;
    let text = |name: &PhysicalExprRef| {
        Some(name.downcast_ref::<Literal>()?.value().try_as_str()??.to_owned())
    };
    Some((parent, names.iter().map(text).collect::<Option<_>>()?))
}
