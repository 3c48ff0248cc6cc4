//! The rows of an input, as the kernels take them.

use craton_types::unwrap_wkb;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch, UInt32Array,
};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::Result;

/// Some or all rows of one input.
#[derive(Clone)]
pub(super) struct Table {
    pub wkb: BinaryViewArray,
    values: Vec<ArrayRef>,
    pub attributes: Vec<ArrayRef>,
}

impl Table {
    pub fn new(batch: &RecordBatch, operand_count: usize) -> Result<Self> {
        let (operands, attributes) = batch.columns().split_at(operand_count);
        let wkb = unwrap_wkb(&operands[0])?;
        let values = operands[1..].to_vec();
        Ok(Self { wkb, values, attributes: attributes.to_vec() })
    }

    pub fn row_count(&self) -> usize {
        self.wkb.len()
    }

    /// One column of values. NaN is missing, as it is in pandas.
    pub fn values(&self, position: usize) -> Vec<Option<f64>> {
        let column = self.values[position].as_primitive::<Float64Type>();
        column.iter().map(|value| value.filter(|value| !value.is_nan())).collect()
    }

    /// The attributes of `rows`, which are all NULL where the row is.
    pub fn attributes_at(&self, rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
        Ok(take_arrays(&self.attributes, rows, None)?)
    }

    /// Cuts the table into chunks that are each a short task for one thread.
    pub fn into_chunks(self) -> impl Iterator<Item = Self> + Send {
        craton_analysis::chunks(&self.wkb).into_iter().map(move |rows| {
            let slices = |columns: &[ArrayRef]| -> Vec<ArrayRef> {
                columns.iter().map(|column| column.slice(rows.start, rows.len())).collect()
            };
            let wkb = self.wkb.slice(rows.start, rows.len());
            Self { wkb, values: slices(&self.values), attributes: slices(&self.attributes) }
        })
    }
}
