//! A node that keeps the optimizer from moving filters, limits and joins across it.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{
    Expr, Extension, Limit, LogicalPlan, SkipType, UserDefinedLogicalNodeCore,
};
use datafusion::optimizer::AnalyzerRule;

use crate::plans::keyless;

/// Passes its input on unchanged, and leaves nothing in the physical plan. Its schema has no keys.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fence {
    input: LogicalPlan,
    /// The names of the columns on which no filter may pass it.
    guarded: Vec<String>,
    schema: DFSchemaRef,
}

impl Fence {
    fn new(input: LogicalPlan, guarded: Vec<String>) -> Self {
        Self { schema: keyless(input.schema()), input, guarded }
    }

    /// Whether `plan` is a fence that lets every filter pass, as those on a join's inputs do.
    pub fn is_open(plan: &LogicalPlan) -> bool {
        let LogicalPlan::Extension(extension) = plan else { return false };
        extension.node.as_any().downcast_ref::<Self>().is_some_and(|fence| fence.guarded.is_empty())
    }

    /// The input of `plan`, if that is a fence.
    pub fn inside(plan: &LogicalPlan) -> Option<&LogicalPlan> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref::<Self>().map(|fence| &fence.input)
    }

    /// A fence that no filter on any column may pass.
    pub fn closed(input: LogicalPlan) -> LogicalPlan {
        let guarded = input.schema().fields().iter().map(|field| field.name().clone()).collect();
        Self::around(input, guarded)
    }

    pub fn around(input: LogicalPlan, guarded: Vec<String>) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self::new(input, guarded)) })
    }
}

impl PartialOrd for Fence {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.input, &self.guarded).partial_cmp(&(&other.input, &other.guarded))
    }
}

impl UserDefinedLogicalNodeCore for Fence {
    fn name(&self) -> &str {
        "Fence"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.guarded.iter().cloned().collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Fence")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self::new(inputs.swap_remove(0), self.guarded.clone()))
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output_columns.to_vec()])
    }
}

/// Turns `OFFSET 0` into a fence, because PostgreSQL's users write it to stop optimization.
#[derive(Debug)]
pub(crate) struct FenceZeroOffsets;

impl AnalyzerRule for FenceZeroOffsets {
    fn name(&self) -> &str {
        "fence_zero_offsets"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| match &node {
            LogicalPlan::Limit(limit @ Limit { fetch: None, .. })
                if matches!(limit.get_skip_type(), Ok(SkipType::Literal(0))) =>
            {
                Ok(Transformed::yes(Fence::closed(LogicalPlan::clone(&limit.input))))
            }
            _ => Ok(Transformed::no(node)),
        })
        .data()
    }
}
