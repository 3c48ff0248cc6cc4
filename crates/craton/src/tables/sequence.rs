//! The numbers of a `serial` or an identity column, and `nextval` and `setval`.

use std::sync::Arc;

use craton_catalog::{Column, Contents, Table};
use craton_sql::{ChangedTable, SequenceCall};
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;

use super::Target;
use crate::context::StatementContext;

fn run_out(name: &str) -> DataFusionError {
    exec_datafusion_err!("the column {name} has run out of numbers\nhelp: alter its type to bigint")
}

fn draw(column: &mut Column) -> Result<i64> {
    let sequence = column.sequence.get_or_insert_default();
    sequence.last = sequence.last.checked_add(1).ok_or_else(|| run_out(column.field.name()))?;
    Ok(sequence.last)
}

/// `values` with the next numbers of the column's sequence in place of its NULLs.
pub(super) fn fill_nulls(column: &mut Column, values: &ArrayRef) -> Result<ArrayRef> {
    let given = cast(values, &DataType::Int64)?;
    let numbers =
        given.as_primitive::<Int64Type>().iter().map(|it| it.map_or_else(|| draw(column), Ok));
    let numbers = Int64Array::from(numbers.collect::<Result<Vec<i64>>>()?);
    let numbers = cast(&numbers, values.data_type())?;
    if numbers.null_count() > 0 {
        return Err(run_out(column.name()));
    }
    Ok(numbers)
}

/// A planned `SELECT nextval(...)` or `SELECT setval(...)`.
pub(crate) struct SequencePlan {
    target: Target,
    column: usize,
    call: Box<SequenceCall>,
    pub arguments: LogicalPlan,
}

impl SequencePlan {
    pub fn new(
        context: &StatementContext,
        contents: &Contents,
        call: SequenceCall,
        arguments: LogicalPlan,
    ) -> Result<Self> {
        let name = context.full_name(&call.sequence)?;
        let tables =
            contents.entries().into_iter().filter(|found| found.name.schema == name.schema);
        for target in tables.filter_map(|found| Target::of(found).ok()) {
            let mut columns = 0..target.table.definition.columns.len();
            if let Some(column) =
                columns.find(|it| target.sequence_of(*it).as_ref() == Some(&name.name))
            {
                return Ok(Self { target, column, call: Box::new(call), arguments });
            }
        }
        plan_err!(
            "there is no sequence {name}\nhelp: that of a serial column is called table_column_seq"
        )
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new(&self.call.output, DataType::Int64, true)]))
    }

    /// Draws from the sequence or sets it, once for each row of the query, and gives the results.
    pub async fn run(
        self,
        context: &StatementContext,
        contents: &mut Contents,
    ) -> Result<RecordBatch> {
        self.target.check_writable(context)?;
        let mut table = Table::clone(&self.target.table);
        let column = &mut table.definition.columns[self.column];
        let mut results = Vec::new();
        for batch in context.frame(self.arguments.clone()).collect().await? {
            let values = batch.column(0).as_primitive::<Int64Type>().iter();
            for (value, is_drawn) in values.zip(batch.column(1).as_boolean()) {
                results.push(match value.zip(is_drawn) {
                    _ if !self.call.is_setting => Some(draw(column)?),
                    Some((value, is_drawn)) => {
                        let last = value.saturating_sub(i64::from(!is_drawn));
                        column.sequence.get_or_insert_default().last = last;
                        Some(value)
                    }
                    None => None,
                });
            }
        }
        self.target.replace(contents, table);
        Ok(RecordBatch::try_new(self.schema(), vec![Arc::new(Int64Array::from(results))])?)
    }
}
