//! The least and the greatest value of each column, in each file and in the whole table.
//!
//! Craton prunes by the files' own footers. DuckDB prunes by these, and takes a missing bound to mean
//! that a column has only NULLs, so they must be kept for its answers to be right.

use std::collections::BTreeMap;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{cast, filter};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use rusqlite::{Connection, OptionalExtension};

use super::Fallible;
use super::columns::StoredColumn;

/// A longer text is cut to a bound of this many characters.
const BOUND_LENGTH: usize = 64;

/// The statistics of each column that is not nested, by its id.
#[derive(Default)]
pub(super) struct FileStatistics(BTreeMap<i64, ColumnStatistics>);

#[derive(Default)]
struct ColumnStatistics {
    range: Option<[ScalarValue; 2]>,
    /// The numbers of values and of NULLs. They are unknown for a member of a nested column.
    counts: Option<[i64; 2]>,
    /// It is `None` unless the values are floats.
    has_nan: Option<bool>,
}

impl FileStatistics {
    /// Adds a batch in the stored form.
    pub fn add(&mut self, batch: &RecordBatch, columns: &[StoredColumn]) -> Result<()> {
        for (values, column) in batch.columns().iter().zip(columns) {
            self.add_values(values, column)?;
            if let Some(own) = self.0.get_mut(&column.id) {
                let [present, nulls] = own.counts.get_or_insert_default();
                *present += (values.len() - values.null_count()) as i64;
                *nulls += values.null_count() as i64;
            }
        }
        Ok(())
    }

    fn add_values(&mut self, values: &ArrayRef, column: &StoredColumn) -> Result<()> {
        let members = match values.data_type() {
            DataType::List(_) => std::slice::from_ref(values.as_list::<i32>().values()),
            DataType::Struct(_) => values.as_struct().columns(),
            DataType::Map(..) => values.as_map().entries().columns(),
            _ => return self.0.entry(column.id).or_default().add(values),
        };
        members
            .iter()
            .zip(&column.children)
            .try_for_each(|(values, it)| self.add_values(values, it))
    }

    /// Records these as the statistics of a new file, and widens those of its table.
    pub fn record(&self, connection: &Connection, table: i64, file: i64) -> Fallible<()> {
        for (column, own) in &self.0 {
            let [min, max] = own.bounds()?;
            let [present, nulls] = [0, 1].map(|index| own.counts.map(|counts| counts[index]));
            connection.execute(
                "INSERT INTO ducklake_file_column_stats VALUES (?, ?, ?, NULL, ?, ?, ?, ?, ?, NULL)",
                (file, table, column, present, nulls, &min, &max, own.has_nan),
            )?;
            let sql = "SELECT min_value, max_value FROM ducklake_table_column_stats
                       WHERE table_id = ? AND column_id = ?";
            let known =
                connection.query_row(sql, [table, *column], |row| Ok([row.get(0)?, row.get(1)?]));
            // Without a row, nothing is claimed of the table's earlier values, and so nothing can be now.
            let Some([known_min, known_max]) = known.optional()? else { continue };
            connection.execute(
                "UPDATE ducklake_table_column_stats
                 SET contains_null = max(contains_null, ?), contains_nan = max(coalesce(contains_nan, 0), ?),
                     min_value = ?, max_value = ?, extra_stats = NULL
                 WHERE table_id = ? AND column_id = ?",
                (
                    nulls != Some(0),
                    own.has_nan,
                    own.wider(0, min, known_min),
                    own.wider(1, max, known_max),
                    table,
                    column,
                ),
            )?;
        }
        Ok(())
    }
}

impl ColumnStatistics {
    fn add(&mut self, values: &ArrayRef) -> Result<()> {
        if values.data_type().is_binary() {
            return Ok(());
        }
        let mut values = values.clone();
        if values.data_type().is_floating() {
            let doubles = cast(&values, &DataType::Float64)?;
            let is_number =
                BooleanArray::from_unary(doubles.as_primitive::<Float64Type>(), |it| !it.is_nan());
            *self.has_nan.get_or_insert(false) |= is_number.false_count() > 0;
            values = filter(&values, &is_number)?;
        }
        if values.null_count() == values.len() {
            return Ok(());
        }
        let mut min = MinAccumulator::try_new(values.data_type())?;
        let mut max = MaxAccumulator::try_new(values.data_type())?;
        let earlier = self.range.iter().flatten().map(ScalarValue::to_array);
        for values in earlier.chain([Ok(values)]) {
            let values = [values?];
            min.update_batch(&values)?;
            max.update_batch(&values)?;
        }
        self.range = Some([min.evaluate()?, max.evaluate()?]);
        Ok(())
    }

    /// The texts of a value that is no greater than any, and of one that is no less.
    fn bounds(&self) -> Result<[Option<String>; 2]> {
        let Some(range) = &self.range else { return Ok([None, None]) };
        let text = |end: usize| -> Result<Option<String>> {
            let whole = range[end].cast_to(&DataType::Utf8)?;
            let Some(whole) = whole.try_as_str().flatten() else { return Ok(None) };
            let letters = whole.chars().take_while(|letter| *letter != '\0');
            let mut bound: String = letters.take(BOUND_LENGTH).collect();
            if end == 1 && bound.len() < whole.len() {
                bound.push(char::MAX);
            }
            Ok(Some(bound))
        };
        Ok([text(0)?, text(1)?])
    }

    /// The lesser of two lower bounds if `end` is 0, or the greater of two upper ones.
    fn wider(&self, end: usize, own: Option<String>, known: Option<String>) -> Option<String> {
        let (Some(range), Some(text)) = (&self.range, known.clone()) else { return known.or(own) };
        // Some dates lie beyond all that Arrow can read, and so are a bound at one end only.
        let is_before_all = text == "-infinity" || text.contains("(BC)");
        let is_at_wrong_end = if end == 0 { text == "infinity" } else { is_before_all };
        let is_time = range[end].data_type().is_temporal();
        if is_time && is_at_wrong_end {
            return own;
        }
        let Ok(value) = ScalarValue::try_from_string(text, &range[end].data_type()) else {
            return known;
        };
        let is_wider = if end == 0 { range[end] < value } else { range[end] > value };
        if is_wider { own } else { known }
    }
}

/// Starts the table's statistics of a new column. Any rows that the table has are NULL there.
pub(super) fn start(
    connection: &Connection,
    table: i64,
    column: i64,
    has_rows: bool,
) -> Fallible<()> {
    let sql = "INSERT INTO ducklake_table_column_stats VALUES (?, ?, ?, NULL, NULL, NULL, NULL)";
    connection.execute(sql, (table, column, has_rows))?;
    Ok(())
}
