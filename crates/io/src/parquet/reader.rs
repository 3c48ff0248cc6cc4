//! Reading a range of one file's rows as the table's columns.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use craton_functions::GeometryType;
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::compute::CastOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::nested_struct::cast_column;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelectionPolicy};

use super::Table;
use super::file::{ParquetFile, column_name, decoded_size};

/// A batch of large values has fewer rows, so that it stays about this small.
const BATCH_BYTES: usize = 2 << 20;

/// The columns that a scan reads.
pub(super) struct Columns {
    table: Arc<Table>,
    places: Vec<usize>,
    schema: SchemaRef,
    batch_rows: usize,
}

impl Columns {
    pub fn new(table: Arc<Table>, places: Vec<usize>, batch_rows: usize) -> Result<Self> {
        Ok(Self { schema: Arc::new(table.schema.project(&places)?), table, places, batch_rows })
    }

    /// The batches of `rows`, which lie in one row group. The reads block, as local ones may.
    pub fn read(
        self: Arc<Self>,
        file: Arc<ParquetFile>,
        handle: File,
        rows: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        let group = file.group_of(rows.start);
        let is_scanned = |name: &str| self.schema.column_with_name(name).is_some();
        let chunks =
            || file.groups()[group].columns().iter().filter(|chunk| is_scanned(column_name(chunk)));
        // The decoder allocates what the footer claims.
        if chunks().any(|chunk| !(0..=file.object.size as i64).contains(&chunk.compressed_size())) {
            return Err(file.fault("it is damaged: a column is larger than the file"));
        }
        let group_rows = (file.group_starts[group + 1] - file.group_starts[group]) as usize;
        let row_bytes = chunks().map(decoded_size).sum::<usize>().div_ceil(group_rows).max(1);
        let stored =
            file.schema().fields().iter().enumerate().filter(|(_, field)| is_scanned(field.name()));
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(handle, file.metadata.clone())
                .with_projection(ProjectionMask::roots(
                    file.metadata.parquet_schema(),
                    stored.map(|(place, _)| place),
                ))
                .with_row_groups(vec![group])
                .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, self.batch_rows));
        let (skipped, count) =
            ((rows.start - file.group_starts[group]) as usize, (rows.end - rows.start) as usize);
        if count < group_rows {
            builder = builder
                .with_offset(skipped)
                .with_limit(count)
                .with_row_selection_policy(RowSelectionPolicy::Selectors);
        }
        let mut batches = builder.build().map_err(|cause| file.fault(cause))?;
        let mut rows = rows;
        Ok(std::iter::from_fn(move || {
            let damaged = |cause: &dyn std::fmt::Display| {
                file.fault(format!("it is damaged from row {}: {cause}", rows.start + 1))
            };
            let batch = match (!rows.is_empty()).then(|| batches.next())? {
                Some(Ok(batch)) => self.adapt(&file, &batch, rows.start),
                Some(Err(cause)) => Err(damaged(&cause)),
                None => Err(damaged(&"it has fewer rows than its footer says")),
            };
            rows.start =
                batch.as_ref().map_or(rows.end, |batch| rows.start + batch.num_rows() as u64);
            Some(batch)
        }))
    }

    /// The file's columns in the table's order and types, with NULL for those that it lacks.
    fn adapt(
        &self,
        file: &ParquetFile,
        batch: &RecordBatch,
        first_row: u64,
    ) -> Result<RecordBatch> {
        let column = |&place: &usize| {
            let field = self.table.schema.field(place);
            let Some(stored) = batch.column_by_name(field.name()) else {
                return Ok(new_null_array(field.data_type(), batch.num_rows()));
            };
            match &self.table.geometries[place] {
                Some(geometry) => decode(geometry, stored).map_err(|(row, cause)| {
                    file.fault(format!(
                        "row {}, column {}: {cause}",
                        first_row + row as u64 + 1,
                        field.name()
                    ))
                }),
                None if stored.data_type() == field.data_type() => Ok(Arc::clone(stored)),
                None => cast_column(
                    stored,
                    field.data_type(),
                    &CastOptions { safe: false, ..CastOptions::default() },
                )
                .map_err(|cause| {
                    file.fault(format!("column {}: {}", field.name(), cause.message()))
                }),
            }
        };
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            self.places.iter().map(column).collect::<Result<_>>()?,
            &options,
        )?)
    }
}

/// Canonical WKB, or the first row that is not WKB and why.
fn decode(geometry: &GeometryType, stored: &ArrayRef) -> Result<ArrayRef, (usize, String)> {
    geometry.decode(stored).map(|wkb| Arc::new(wkb) as ArrayRef).map_err(|cause| {
        let row = (0..stored.len()).find(|row| geometry.decode(&stored.slice(*row, 1)).is_err());
        (row.unwrap_or_default(), cause.message().into_owned())
    })
}
