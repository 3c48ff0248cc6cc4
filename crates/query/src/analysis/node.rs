//! An analysis in a logical plan.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use super::{Analysis, Operation};
use crate::plans::unique_number;

#[derive(Debug)]
pub(super) struct AnalysisNode {
    /// Comparisons use this in place of `analysis`. It is the same in every copy of the node.
    id: u64,
    pub analysis: Arc<Analysis>,
    inputs: Vec<LogicalPlan>,
    schema: DFSchemaRef,
}

impl Analysis {
    /// The plan that runs it on `inputs`. No two of their columns may have the same name.
    pub fn over(self, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
        let node = AnalysisNode::new(unique_number(), Arc::new(self), inputs)?;
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(node) }))
    }
}

impl AnalysisNode {
    fn new(id: u64, analysis: Arc<Analysis>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let schema = analysis.schema(inputs.iter().map(|input| input.schema().as_arrow()));
        Ok(Self { id, analysis, inputs, schema: Arc::new(DFSchema::try_from(schema)?) })
    }

    fn identity(&self) -> (u64, &[LogicalPlan]) {
        (self.id, &self.inputs)
    }
}

impl PartialEq for AnalysisNode {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for AnalysisNode {}

impl PartialOrd for AnalysisNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for AnalysisNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl UserDefinedLogicalNodeCore for AnalysisNode {
    fn name(&self) -> &str {
        "Analysis"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Analysis: {}", self.analysis.function)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Self::new(self.id, Arc::clone(&self.analysis), inputs)
    }

    /// An attribute is read only if it is output, or if it may break a tie between overlaps.
    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        let has_ties = matches!(self.analysis.operation, Operation::LargestOverlap { .. });
        let mut necessary = Vec::new();
        let mut first_output = 0;
        for (position, input) in self.inputs.iter().enumerate() {
            let operands = self.analysis.operand_count(position);
            let width = input.schema().fields().len();
            let is_necessary = |column: &usize| {
                *column < operands
                    || (has_ties && position == 1)
                    || output_columns.contains(&(first_output + column - operands))
            };
            necessary.push((0..width).filter(is_necessary).collect());
            first_output += width - operands;
        }
        Some(necessary)
    }
}
