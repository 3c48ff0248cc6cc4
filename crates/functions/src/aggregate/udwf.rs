//! A declared window function as a DataFusion one.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{Field, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::function::{
    ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::{Documentation, PartitionEvaluator, Signature, WindowUDFImpl};
use datafusion::physical_expr::PhysicalExprRef;

use super::kernel::{BoundCall, ColumnFunction};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Udwf(pub Arc<ColumnFunction>);

impl WindowUDFImpl for Udwf {
    fn name(&self) -> &str {
        self.0.key()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        let types = call.input_fields().iter().map(|field| field.data_type().clone());
        Ok(Arc::new(Field::new(call.name(), self.0.result_type(types)?, true)))
    }

    /// The constants are bound once, and would otherwise be repeated for every row of a partition.
    fn expressions(&self, call: ExpressionArgs) -> Vec<PhysicalExprRef> {
        call.input_exprs().iter().take(self.0.form.column_count()).cloned().collect()
    }

    fn partition_evaluator(
        &self,
        call: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let types = call.input_fields().iter().map(|field| field.data_type().clone());
        Ok(Box::new(self.0.bind(call.input_exprs(), self.0.result_type(types)?, Arc::default())?))
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }
}

/// The function sees the whole partition, whatever the frame.
impl PartitionEvaluator for BoundCall {
    fn evaluate_all(&mut self, values: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        self.run(&values[..self.column_count])
    }
}
