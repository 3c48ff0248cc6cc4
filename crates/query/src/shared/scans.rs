//! Hiding shared plans from the optimizer, and bringing them back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan, TableSource};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::{Shared, is_repeatable};
use crate::plans::{self, all_named, columns};

/// Replaces each [`Shared`] with its input, or with a scan of it.
#[derive(Debug)]
pub(crate) struct HideSharedPlans;

impl OptimizerRule for HideSharedPlans {
    fn name(&self) -> &str {
        "hide_shared_plans"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut copies: HashMap<u64, usize> = HashMap::new();
        let mut kept = BTreeSet::new();
        plan.apply_with_subqueries(|node| {
            let Some(shared) = Shared::of(node) else { return Ok(TreeNodeRecursion::Continue) };
            let count = copies.entry(shared.id).or_default();
            *count += 1;
            if *count == 2 && (shared.is_materialized || !is_repeatable(&shared.input)) {
                kept.insert(shared.id);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        if copies.is_empty() {
            return Ok(Transformed::no(plan));
        }
        plan.transform_up_with_subqueries(|node| {
            let Some(shared) = Shared::of(&node) else { return Ok(Transformed::no(node)) };
            Ok(Transformed::yes(if kept.contains(&shared.id) {
                scan(shared)?
            } else {
                shared.input.clone()
            }))
        })
    }
}

/// A shared plan as a table, which takes no filters.
struct SharedTable {
    id: u64,
    plan: LogicalPlan,
    schema: SchemaRef,
}

impl TableSource for SharedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

fn scan(shared: &Shared) -> Result<LogicalPlan> {
    let original = shared.input.schema();
    let fields = original.fields().iter().enumerate();
    let fields =
        fields.map(|(position, field)| Field::clone(field).with_name(position.to_string()));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let table = SharedTable { id: shared.id, plan: shared.input.clone(), schema };
    let scan = LogicalPlanBuilder::scan("__shared", Arc::new(table), None)?.build()?;
    let values = columns(scan.schema());
    plans::project_as(scan, values, original)
}

/// The table of a scan of a shared plan, and the positions of the columns that it reads.
fn as_scan(node: &LogicalPlan) -> Option<(&SharedTable, Vec<usize>)> {
    let LogicalPlan::TableScan(TableScan { source, projection, .. }) = node else { return None };
    let table = source.downcast_ref::<SharedTable>()?;
    Some((table, projection.clone().unwrap_or_else(|| (0..table.schema.fields().len()).collect())))
}

/// Each shared plan by its id, with the positions of the columns that any scan of it reads.
type Reads = BTreeMap<u64, (LogicalPlan, BTreeSet<usize>)>;

fn add_reads(plan: &LogicalPlan, reads: &mut Reads) -> Result<()> {
    plan.apply_with_subqueries(|node| {
        if let Some((table, read)) = as_scan(node) {
            let new = || (table.plan.clone(), BTreeSet::new());
            reads.entry(table.id).or_insert_with(new).1.extend(read);
        }
        Ok(TreeNodeRecursion::Continue)
    })
    .map(drop)
}

/// An optimized plan, with each scan of a shared plan as that plan again, or `None` if it has no such scan.
pub(crate) fn reveal(plan: &LogicalPlan, state: &SessionState) -> Result<Option<LogicalPlan>> {
    let mut wanted = Reads::new();
    add_reads(plan, &mut wanted)?;
    if wanted.is_empty() {
        return Ok(None);
    }
    // A plan is optimized before those inside it, as it decides which of their columns are read.
    let mut optimized = Reads::new();
    while let Some((id, (shared, read))) = wanted.pop_last() {
        let all = columns(shared.schema());
        let narrow = plans::project(shared, all_named(read.iter().map(|it| all[*it].clone())).0)?;
        let narrow = state.optimizer().optimize(narrow, state, |_, _| {})?;
        add_reads(&narrow, &mut wanted)?;
        optimized.insert(id, (narrow, read));
    }
    let revealed = plan.clone().transform_down_with_subqueries(|node| {
        let Some((table, read)) = as_scan(&node) else { return Ok(Transformed::no(node)) };
        let (input, held) = &optimized[&table.id];
        let held: HashMap<usize, Expr> =
            held.iter().copied().zip(columns(input.schema())).collect();
        let shared = Shared { id: table.id, input: input.clone(), is_materialized: true };
        let values = read.iter().map(|position| held[position].clone());
        plans::project_as(shared.into_plan(), values, node.schema()).map(Transformed::yes)
    });
    revealed.data().map(Some)
}
