//! Broadcasting a variable along the dimensions that it lacks.

use std::ops::Range;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::common::Result;

/// Values that run along only some of the dimensions of a block.
pub(crate) struct Values {
    pub array: ArrayRef,
    /// The indices of those dimensions, slowest first.
    pub along: Vec<usize>,
}

impl Values {
    /// A value for each cell of the block, which has `ranges`.
    pub fn broadcast(self, ranges: &[Range<usize>]) -> Result<ArrayRef> {
        if self.along.iter().copied().eq(0..ranges.len()) {
            return Ok(self.array);
        }
        let mut indices = vec![0_u32];
        for (dimension, range) in ranges.iter().enumerate() {
            let stride = self.along.iter().position(|own| *own == dimension).map_or(0, |at| {
                self.along[at + 1..].iter().map(|faster| ranges[*faster].len() as u32).product()
            });
            let steps = |first: u32| (0..range.len() as u32).map(move |step| first + step * stride);
            indices = indices.into_iter().flat_map(steps).collect();
        }
        Ok(take(&self.array, &UInt32Array::from(indices), None)?)
    }
}
