//! A table's parts as a table of the shared scan.
//!
//! Each file is read as any Parquet file is, and so is pruned by the same filters. This adds the
//! matching of columns by id, and leaves out the deleted rows.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use craton_formats::scan::{
    self, Batches, ItemReader, Request, ScanContext, UsedMembers, WorkItem,
};
use craton_functions::expr;
use craton_types::GeometryType;
use craton_types::spatial_layout::LayoutPart;
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, Statistics, TableReference, exec_err};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{StreamExt, stream};

use super::columns::StoredColumn;
use super::conform::{Conformer, to_own_type};
use super::parts::{Data, DataFile, Part};
use crate::table::{ROW_NUMBER, without_rows};

/// A row's number is the index of its part, followed by its position there in this many bits.
pub(super) const POSITION_BITS: u32 = 32;

struct PartsTable {
    columns: Arc<Vec<StoredColumn>>,
    /// The table's columns with geometry as WKB, and then perhaps the rows' numbers.
    schema: SchemaRef,
    parts: Vec<Part>,
}

/// A plan that reads `parts` as the table `name`, whose columns SQL sees as `own`.
pub(super) fn plan(
    name: &str,
    own: &Schema,
    columns: Arc<Vec<StoredColumn>>,
    parts: Vec<Part>,
    is_numbered: bool,
) -> Result<LogicalPlan> {
    if is_numbered && parts.iter().any(|part| part.stored_rows() >> POSITION_BITS > 0) {
        return exec_err!("a file of {name} has too many rows to change\nhelp: run VACUUM FULL");
    }
    let geometries: Vec<_> =
        own.fields().iter().map(|it| GeometryType::of(it.data_type())).collect();
    let mut fields = Vec::new();
    for ((field, geometry), column) in own.fields().iter().zip(&geometries).zip(columns.iter()) {
        // Another program may have stored a NULL before the column became NOT NULL.
        let field = Field::clone(field).with_nullable(true);
        match geometry {
            Some(geometry) => {
                parts.iter().try_for_each(|part| check_crs(part, column, geometry))?;
                fields.push(field.with_data_type(DataType::BinaryView));
            }
            None => fields.push(field),
        }
    }
    fields.extend(is_numbered.then(|| Field::new(ROW_NUMBER, DataType::UInt64, false)));
    let describe = |part: &Part| match &part.data {
        Data::File(file) => (file.parquet.name().to_owned(), file.parquet.bytes()),
        Data::Batch(batch) => ("inlined rows".to_owned(), batch.get_array_memory_size() as u64),
    };
    let described = parts.iter().map(describe).collect();
    let table = PartsTable { columns, schema: Arc::new(Schema::new(fields)), parts };
    let scan = scan::plan_parts(Arc::new(table), name, described)?;
    if geometries.iter().all(Option::is_none) {
        return scan.build();
    }
    let typed =
        |(position, scanned): (usize, datafusion::common::Column)| match geometries.get(position) {
            Some(Some(geometry)) => {
                let metadata = own.field(position).metadata().into();
                expr::decode(scanned.clone().into(), geometry)
                    .alias_with_metadata(scanned.name, Some(metadata))
            }
            _ => Expr::Column(scanned),
        };
    let typed: Vec<Expr> = scan.schema().columns().into_iter().enumerate().map(typed).collect();
    scan.project(typed)?.alias(TableReference::bare(name))?.build()
}

/// Refuses a file that another program wrote in another CRS than its column's.
fn check_crs(part: &Part, column: &StoredColumn, geometry: &GeometryType) -> Result<()> {
    if let Data::File(file) = &part.data
        && let Some(named) = part.position_of(column.id).and_then(|at| file.parquet.named_crs(at))
        && let Some(own) = geometry.crs.as_ref().filter(|own| **own != named)
    {
        let file = file.parquet.name();
        return exec_err!(
            "{file}: its column {} is in {named}, but the table's is in {own}",
            column.name
        );
    }
    Ok(())
}

impl fmt::Debug for PartsTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} parts", self.parts.len())
    }
}

impl PartsTable {
    /// Where `part` has the table's column at `index`.
    fn position_in(&self, part: &Part, index: usize) -> Option<usize> {
        part.position_of(self.columns.get(index)?.id)
    }

    /// The fields of `part` that hold the table's columns at `indices`, in ascending order.
    fn positions_in(&self, part: &Part, indices: &[usize]) -> Vec<usize> {
        let mut positions: Vec<_> =
            indices.iter().filter_map(|it| self.position_in(part, *it)).collect();
        positions.sort_unstable();
        positions
    }

    /// `filter` in terms of a file's own columns, if it has them all in the table's types.
    fn filter_for(
        &self,
        filter: &PhysicalExprRef,
        part: &Part,
        file: &DataFile,
    ) -> Option<PhysicalExprRef> {
        let schema = file.parquet.table().schema();
        let own_column = |column: &Column| {
            let position = self.position_in(part, column.index())?;
            let field = schema.field(position);
            let is_same = field.data_type() == self.schema.field(column.index()).data_type();
            (is_same && !field.data_type().is_nested()).then(|| Column::new(field.name(), position))
        };
        if !collect_columns(filter).iter().all(|column| own_column(column).is_some()) {
            return None;
        }
        let renamed = Arc::clone(filter).transform(|expr| {
            Ok(match expr.downcast_ref::<Column>().and_then(own_column) {
                Some(own) => Transformed::yes(Arc::new(own) as PhysicalExprRef),
                None => Transformed::no(expr),
            })
        });
        Some(renamed.ok()?.data)
    }
}

impl scan::Table for PartsTable {
    fn format(&self) -> &str {
        "parquet"
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn statistics(&self) -> Statistics {
        let mut bytes = vec![0; self.schema.fields().len()];
        for part in &self.parts {
            let sizes: Vec<usize> = match &part.data {
                Data::File(file) => file.parquet.column_bytes().to_vec(),
                Data::Batch(batch) => {
                    batch.columns().iter().map(|it| it.get_array_memory_size()).collect()
                }
            };
            for (index, total) in bytes.iter_mut().enumerate() {
                *total += self.position_in(part, index).map_or(0, |position| sizes[position]);
            }
        }
        let mut statistics = Statistics::new_unknown(&self.schema);
        for (column, bytes) in statistics.column_statistics.iter_mut().zip(bytes) {
            column.byte_size = Precision::Inexact(bytes);
        }
        let rows: u64 = self.parts.iter().map(Part::live_rows).sum();
        statistics.with_num_rows(Precision::Exact(rows as usize))
    }

    fn work_items(&self, column_indices: &[usize], partitions: usize) -> Vec<WorkItem> {
        let mut items = Vec::new();
        for (index, part) in self.parts.iter().enumerate().filter(|(_, part)| part.live_rows() > 0)
        {
            match &part.data {
                Data::Batch(_) => {
                    items.push(WorkItem { file: index, range: 0..part.stored_rows() })
                }
                Data::File(file) => {
                    let positions = self.positions_in(part, column_indices);
                    let share = partitions.div_ceil(self.parts.len());
                    let own = file.parquet.table().work_items(&positions, share);
                    items.extend(own.into_iter().map(|item| WorkItem { file: index, ..item }));
                }
            }
        }
        items
    }

    fn layout(
        &self,
        column_indices: &[usize],
        geometry: usize,
    ) -> Option<Vec<(WorkItem, LayoutPart)>> {
        let mut items = Vec::new();
        for (index, part) in self.parts.iter().enumerate() {
            let Data::File(file) = &part.data else { return None };
            let positions = self.positions_in(part, column_indices);
            let own = file.parquet.table().layout(&positions, self.position_in(part, geometry)?)?;
            items.extend(
                own.into_iter().map(|(item, part)| (WorkItem { file: index, ..item }, part)),
            );
        }
        Some(items)
    }

    fn reader(self: Arc<Self>, request: Request<'_>) -> Result<ItemReader> {
        let Request { column_indices, batch_rows, filters, metrics, partition, context, .. } =
            request;
        for column in column_indices.iter().filter_map(|index| self.columns.get(*index)) {
            column.check_supported(false)?;
        }
        let reader = Arc::new(PartsReader {
            schema: Arc::new(self.schema.project(&column_indices)?),
            table: self,
            column_indices,
            batch_rows,
            filters,
            metrics: metrics.clone(),
            context: context.clone(),
            partition,
            last_file: Mutex::default(),
        });
        Ok(Box::new(move |item| Arc::clone(&reader).read(item)))
    }
}

/// One partition of a scan.
struct PartsReader {
    table: Arc<PartsTable>,
    column_indices: Vec<usize>,
    /// The schema of the batches that it gives.
    schema: SchemaRef,
    batch_rows: usize,
    filters: Vec<PhysicalExprRef>,
    metrics: ExecutionPlanMetricsSet,
    partition: usize,
    context: ScanContext,
    /// The index of the part that was read last, and its reader.
    last_file: Mutex<Option<(usize, ItemReader)>>,
}

impl PartsReader {
    fn read(self: Arc<Self>, WorkItem { file: index, range }: WorkItem) -> Result<Batches> {
        let part = &self.table.parts[index];
        let positions = self.table.positions_in(part, &self.column_indices);
        let mut start = range.start;
        let stored = match &part.data {
            Data::Batch(batch) => stream::iter([Ok(batch.project(&positions)?)]).boxed(),
            Data::File(file) => {
                let mut last = self.last_file.lock().unwrap_or_else(PoisonError::into_inner);
                let reader = match last.take().filter(|(known, _)| *known == index) {
                    Some((_, reader)) => reader,
                    None => self.file_reader(part, file, positions.clone())?,
                };
                last.insert((index, reader)).1(WorkItem { file: 0, range })?
            }
        };
        let adapt = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let rows = start..start + batch.num_rows() as u64;
            start = rows.end;
            let adapted = self.adapt(index, &batch, &positions, rows.start)?;
            without_rows(adapted, rows, &self.table.parts[index].deleted)
        };
        Ok(stored.map(adapt).boxed())
    }

    fn file_reader(
        &self,
        part: &Part,
        file: &DataFile,
        positions: Vec<usize>,
    ) -> Result<ItemReader> {
        let filters = self.filters.iter().filter_map(|it| self.table.filter_for(it, part, file));
        file.parquet.table().reader(Request {
            column_indices: positions,
            batch_rows: self.batch_rows,
            filters: filters.collect(),
            metrics: &self.metrics,
            partition: self.partition,
            members: &UsedMembers::new(),
            context: &self.context,
        })
    }

    /// The scanned columns of `batch`, which has the part's fields at `positions` from the row `start` on.
    fn adapt(
        &self,
        index: usize,
        batch: &RecordBatch,
        positions: &[usize],
        start: u64,
    ) -> Result<RecordBatch> {
        let conformer = Conformer { with_ids: false };
        let part = &self.table.parts[index];
        let rows = batch.num_rows();
        let column = |(column_index, field): (&usize, &Arc<Field>)| -> Result<ArrayRef> {
            let Some(column) = self.table.columns.get(*column_index) else {
                let first = (index as u64) << POSITION_BITS | start;
                return Ok(Arc::new(UInt64Array::from_iter_values(first..first + rows as u64)));
            };
            let values = match (part.position_of(column.id), &part.data) {
                (Some(position), _) => {
                    let stored = batch.column(positions.partition_point(|it| *it < position));
                    conformer.convert(stored, Some(&part.fields()[position]), column)?
                }
                (None, Data::File(file)) if file.constants.contains_key(&column.id) => {
                    conformer.repeat(file.constants[&column.id].as_deref(), column, rows)?
                }
                (None, _) => conformer.repeat(column.initial_default.as_deref(), column, rows)?,
            };
            let is_checked = matches!(&part.data, Data::File(file)
                if part.position_of(column.id).is_none_or(|at| file.parquet.is_geometry(at)));
            if column.is_geometry() && !is_checked {
                return Ok(Arc::new(GeometryType::default().decode(&values)?));
            }
            to_own_type(&values, field.data_type())
        };
        let arrays = self
            .column_indices
            .iter()
            .zip(self.schema.fields())
            .map(column)
            .collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)?)
    }
}
