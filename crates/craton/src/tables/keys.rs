//! Enforcing a table's primary and unique keys.

use std::collections::HashSet;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Constraint, Result, exec_err};

/// The values of one key, in Arrow's row format.
type Values = HashSet<Box<[u8]>>;

/// A table's keys, and the values that its rows have for them.
#[derive(Debug)]
pub(super) struct Keys(Vec<Key>);

#[derive(Debug)]
struct Key {
    columns: Vec<usize>,
    converter: RowConverter,
    values: Values,
}

pub(super) fn columns_of(key: &Constraint) -> &[usize] {
    let (Constraint::PrimaryKey(columns) | Constraint::Unique(columns)) = key;
    columns
}

impl Keys {
    pub fn new(schema: &Schema, constraints: &[Constraint]) -> Result<Self> {
        let key = |constraint: &Constraint| {
            let columns = columns_of(constraint).to_vec();
            let types =
                columns.iter().map(|it| SortField::new(schema.field(*it).data_type().clone()));
            Ok(Key {
                converter: RowConverter::new(types.collect())?,
                columns,
                values: Values::new(),
            })
        };
        constraints.iter().map(key).collect::<Result<_>>().map(Self)
    }

    /// Adds the keys of further rows. If one repeats a key, that is an error and nothing changes.
    pub fn add(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let added = self.0.iter().map(|key| key.values_of(batches, &key.values));
        let added = added.collect::<Result<Vec<_>>>()?;
        self.0.iter_mut().zip(added).for_each(|(key, added)| key.values.extend(added));
        Ok(())
    }

    /// Does as [`Self::add`], for rows that replace all the earlier ones.
    pub fn replace(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let all = self.0.iter().map(|key| key.values_of(batches, &Values::new()));
        let all = all.collect::<Result<Vec<_>>>()?;
        self.0.iter_mut().zip(all).for_each(|(key, all)| key.values = all);
        Ok(())
    }
}

impl Key {
    /// The rows' values. It is an error if one is among `taken`, or comes twice. NULL equals nothing.
    fn values_of(&self, batches: &[RecordBatch], taken: &Values) -> Result<Values> {
        let mut values = Values::new();
        for batch in batches {
            let key = batch.project(&self.columns)?;
            let rows = self.converter.convert_columns(key.columns())?;
            for (index, row) in rows.iter().enumerate() {
                let has_null = key.columns().iter().any(|column| column.is_null(index));
                if has_null || (!taken.contains(row.data()) && values.insert(row.data().into())) {
                    continue;
                }
                let names: Vec<_> =
                    key.schema_ref().fields().iter().map(|it| it.name().as_str()).collect();
                let show = |column: &ArrayRef| array_value_to_string(column, index);
                let shown = key.columns().iter().map(show).collect::<Result<Vec<_>, _>>()?;
                return exec_err!(
                    "two rows would have the key ({}) = ({})",
                    names.join(", "),
                    shown.join(", ")
                );
            }
        }
        Ok(values)
    }
}
