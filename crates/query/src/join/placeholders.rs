//! Columns that a join to the nearest rows fills in.
//!
//! The search knows each neighbour's distance and rank. To work them out afterwards would take a
//! second measuring and a sort. So the table of neighbours may carry these columns, whatever their
//! values, and the join puts its own in their place.

use craton_functions::condition::Relation;
use datafusion::arrow::array::Int64Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::JoinSide;

use super::spec::{DISTANCE, JoinSpec, RANK};

/// A `DOUBLE`: the distance by which the neighbour was chosen.
pub const NEAREST_DISTANCE: &str = "__nearest_distance";
/// A `BIGINT`: 1 for a row's nearest neighbour, 2 for the next, and so on.
pub const NEAREST_RANK: &str = "__nearest_rank";

/// Has the join fill in the placeholders of its indexed side.
pub(super) fn claim(spec: &mut JoinSpec) {
    let is_nearest = matches!(spec.relation, Relation::Nearest(..));
    let columns = spec.output.iter_mut().zip(spec.schema.fields());
    for (column, field) in columns.filter(|(column, _)| is_nearest && column.side == JoinSide::Left)
    {
        match (field.name().as_str(), field.data_type()) {
            (NEAREST_DISTANCE, DataType::Float64) => *column = DISTANCE,
            (NEAREST_RANK, DataType::Int64) => *column = RANK,
            _ => {}
        }
    }
}

/// Numbers pairs that come row by row, and for each row nearest first.
#[derive(Default)]
pub(super) struct Ranker {
    row: u64,
    rank: i64,
}

impl Ranker {
    pub fn ranks(&mut self, rows: impl Iterator<Item = u64>) -> Int64Array {
        Int64Array::from_iter_values(rows.map(|row| {
            (self.row, self.rank) = (row, if row == self.row { self.rank + 1 } else { 1 });
            self.rank
        }))
    }
}
