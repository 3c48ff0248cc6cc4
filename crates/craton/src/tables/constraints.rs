//! Enforcing `NOT NULL`, lengths and keys.

use craton_catalog::{CatalogError, Column, Key, Table};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, ScalarValue};
use datafusion::error::DataFusionError;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Expr, ident, lit};
use datafusion::prelude::DataFrame;

use crate::context::StatementContext;

const REPEATS: &str = "__repeats";

fn null_in(column: &Column) -> DataFusionError {
    CatalogError::raise(
        CatalogError::NOT_NULL,
        format!("the column {} cannot be NULL", column.name()),
    )
}

/// Checks new values of a column against its own rules.
pub(super) fn check_values(column: &Column, values: &ArrayRef) -> Result<()> {
    if !column.field.is_nullable() && values.logical_null_count() > 0 {
        return Err(null_in(column));
    }
    let Some(most) = column.max_length.map(|length| length as usize) else { return Ok(()) };
    let texts = cast(values, &DataType::Utf8View)?;
    if texts
        .as_string_view()
        .iter()
        .flatten()
        .any(|text| text.len() > most && text.chars().count() > most)
    {
        let message = format!(
            "a value is too long for the column {}, which is varchar({most})",
            column.name()
        );
        return Err(CatalogError::raise(CatalogError::TOO_LONG, message));
    }
    Ok(())
}

async fn rows_of(context: &StatementContext, table: &Table) -> Result<DataFrame> {
    Ok(context.frame(table.scan("checked", false).await?))
}

/// Fails if `column` is NULL in one of the rows of `table`.
pub(super) async fn check_no_null(
    context: &StatementContext,
    table: &Table,
    column: &Column,
) -> Result<()> {
    let nulls = rows_of(context, table).await?.filter(ident(column.name()).is_null())?;
    if nulls.limit(0, Some(1))?.count().await? > 0 {
        return Err(null_in(column));
    }
    Ok(())
}

/// The check of one key after some rows have been added.
///
/// It is a query, so it spills as any other does. Only the rows within the range of the new ones can
/// repeat them, so a scan skips most of a table whose key grows.
pub(super) struct KeyCheck {
    key: Key,
    /// The least and the greatest new value of the key's first column, where that can be pruned by.
    range: Option<(MinAccumulator, MaxAccumulator)>,
    has_rows: bool,
}

impl KeyCheck {
    pub fn new(table: &Table, key: &Key) -> Result<Self> {
        let first = table.definition.columns[key.columns[0]].field.data_type();
        let mut range = None;
        if first.is_integer() || first.is_string() {
            range = Some((MinAccumulator::try_new(first)?, MaxAccumulator::try_new(first)?));
        }
        Ok(Self { key: key.clone(), range, has_rows: false })
    }

    /// The check of a key that none of the rows has been checked against.
    pub fn of_all_rows(key: &Key) -> Self {
        Self { key: key.clone(), range: None, has_rows: true }
    }

    /// Notes new rows, which have all the table's columns.
    pub fn add(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.has_rows = true;
        let Some((min, max)) = &mut self.range else { return Ok(()) };
        let values = &columns[self.key.columns[0]..][..1];
        min.update_batch(values)?;
        max.update_batch(values)
    }

    /// Fails if two rows of `table`, which has the new rows, have one key. NULL equals nothing.
    pub async fn run(self, context: &StatementContext, table: &Table) -> Result<()> {
        if !self.has_rows {
            return Ok(());
        }
        let names: Vec<&str> =
            self.key.columns.iter().map(|it| table.definition.columns[*it].name()).collect();
        let columns: Vec<Expr> = names.iter().map(|name| ident(*name)).collect();
        let mut condition =
            columns.iter().fold(lit(true), |all, it| all.and(it.clone().is_not_null()));
        if let Some((mut min, mut max)) = self.range {
            let [min, max]: [ScalarValue; 2] = [min.evaluate()?, max.evaluate()?];
            condition = condition.and(columns[0].clone().between(lit(min), lit(max)));
        }
        let repeated = rows_of(context, table)
            .await?
            .filter(condition)?
            .aggregate(columns, vec![count(lit(1)).alias(REPEATS)])?
            .filter(ident(REPEATS).gt(lit(1)))?
            .limit(0, Some(1))?;
        let Some(batch) = repeated.collect().await?.into_iter().find(|it| it.num_rows() > 0) else {
            return Ok(());
        };
        let values =
            batch.columns()[..names.len()].iter().map(|column| array_value_to_string(column, 0));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let message =
            format!("two rows would have the key ({}) = ({})", names.join(", "), values.join(", "));
        Err(CatalogError::raise(CatalogError::UNIQUE, message))
    }
}
