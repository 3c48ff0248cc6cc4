//! Numbering a frame's rows in the order in which they are collected.
//!
//! In SQL the rows of a file or a table have no order, but pandas defines steps such as
//! `drop_duplicates` by it. So the frame becomes a table with a further column of positions. Its own
//! plan runs inside that table's scan, where the optimizer of the outer plan cannot reorder it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, displayable,
};
use futures::StreamExt;

use super::{Frame, quoted};

type Plan = Arc<dyn ExecutionPlan>;

impl Frame {
    /// The same rows, sorted by the order in which they come. Later steps then keep and use that
    /// order, as they do any sort's: `first_value` takes a file's first row, and `limit` its first rows.
    pub async fn fix_order(&self) -> crate::Result<Self> {
        let (numbered, position) = self.numbered().await?;
        let sql = format!("SELECT {} FROM this ORDER BY {position}", self.column_list());
        numbered.step(&sql, Vec::new()).await
    }

    /// The frame with a last column that counts its rows from 0, and that column's name as SQL.
    pub(super) async fn numbered(&self) -> crate::Result<(Self, String)> {
        let name = self.unused_name("position");
        let position = Arc::new(Field::new(&name, DataType::Int64, false));
        let numbered = self.build([self], move |[rows]| {
            let rows = rows.build()?;
            let own = rows.schema().fields().iter();
            let own = own.map(|field| Arc::new(Field::clone(field).with_nullable(true)));
            let fields: Vec<_> = own.chain([Arc::clone(&position)]).collect();
            let table = NumberedTable { schema: Arc::new(Schema::new(fields)), rows: rows.clone() };
            let table = craton_formats::NestedPlan { plan: rows, table: Arc::new(table) };
            LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(Arc::new(table)), None)
        });
        // A file's choice of its main geometry cannot be seen through the new table.
        let chosen_geometry = self.geometry_name().map(str::to_owned);
        Ok((Self { chosen_geometry, ..numbered.await? }, quoted(&name)))
    }
}

#[derive(Debug)]
struct NumberedTable {
    /// The columns of `rows`, and then the position.
    schema: SchemaRef,
    rows: LogicalPlan,
}

#[async_trait]
impl TableProvider for NumberedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        let own = self.rows.schema().columns();
        let indices = projection.cloned().unwrap_or_else(|| (0..=own.len()).collect());
        let wanted = indices.iter().filter_map(|index| own.get(*index).cloned().map(Expr::Column));
        let rows = LogicalPlanBuilder::from(self.rows.clone()).project(wanted)?.build()?;
        let rows = state.create_physical_plan(&rows).await?;

        let schema = Arc::new(self.schema.project(&indices)?);
        let position = indices.iter().position(|index| *index == own.len());
        let order = position.map(|index| {
            let column = Column::new(schema.field(index).name(), index);
            [PhysicalSortExpr::new_default(Arc::new(column)).nulls_last()]
        });
        let known = EquivalenceProperties::new_with_orderings(Arc::clone(&schema), order);
        let plain = Arc::unwrap_or_clone(craton_types::plans::plain_properties(schema, 1));
        let properties = Arc::new(plain.with_eq_properties(known));
        Ok(Arc::new(NumberedExec { rows, position, properties }))
    }
}

#[derive(Debug, Clone)]
struct NumberedExec {
    /// The frame's own plan. It is not a child, so no optimizer rule sees it.
    rows: Plan,
    /// The index of the column of positions, if it is wanted.
    position: Option<usize>,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for NumberedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        let rows = displayable(self.rows.as_ref()).indent(false).to_string();
        rows.lines().try_for_each(|line| write!(f, "\n    | {line}"))
    }
}

impl ExecutionPlan for NumberedExec {
    fn name(&self) -> &str {
        "NumberedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        let rows = reset_plan_states(Arc::clone(&self.rows))?;
        Ok(Arc::new(Self { rows, ..Arc::unwrap_or_clone(self) }))
    }

    /// Gives only the numbers of rows and bytes, by which a join chooses its build side.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let own = StatisticsContext::new().compute(self.rows.as_ref(), &StatisticsArgs::new())?;
        let mut statistics = Statistics::new_unknown(&self.schema());
        statistics.num_rows = own.num_rows;
        statistics.total_byte_size = own.total_byte_size.to_inexact();
        Ok(Arc::new(statistics))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let position = self.position;
        let mut next = 0_i64;
        let number = move |batch: Result<RecordBatch>| -> Result<RecordBatch> {
            let (_, mut columns, count) = batch?.into_parts();
            let start = next;
            next += count as i64;
            if let Some(index) = position {
                columns.insert(index, Arc::new(Int64Array::from_iter_values(start..next)));
            }
            let typed = columns.iter().zip(schema.fields());
            let typed = typed.map(|(column, field)| cast(column, field.data_type()));
            let columns = typed.collect::<Result<Vec<ArrayRef>, _>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(count));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
        };
        let batches =
            craton_formats::execute_in_order(Arc::clone(&self.rows), context)?.map(number);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
