//! Esri Shapefiles, read without GDAL, which takes a cut-off `.shp` for NULL geometries.
//!
//! The work items are ranges of records. Each is read as one stretch of the `.shp` and one of the
//! `.dbf`.

pub(crate) mod codes;
mod dbf;
mod index;
mod parts;
mod patches;
pub(crate) mod rings;
mod shapes;
mod tail;
mod writer;

use std::ops::Range;
use std::sync::Arc;

use craton_storage::{BlockingFile, Format, StoredFile, run_blocking};
use craton_types::{Crs, GeometryType, Inference};
use datafusion::arrow::array::{ArrayRef, BinaryViewBuilder, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;

use self::dbf::Dbf;
use self::index::Record;
use self::parts::Components;
use crate::code_page::CodePage;
use crate::columns::{BATCH_BYTES, FileColumn};
use crate::input::{FormatReader, Input};
use crate::typed::{self, BatchIterator, Linearizer, TypedFile};
use crate::write::FormatWriter;

const ZEROS: &str = "it is damaged, and has zeros in the place of its data";

inventory::submit!(FormatReader {
    families: &[Format::Shapefile],
    can_skip_rows: false,
    open: |input| Box::pin(table(input)),
});

inventory::submit!(FormatWriter {
    formats: &[Format::Shapefile, Format::Zip],
    start: |context| Box::pin(async {
        writer::Shapefile::new(context).map(FormatWriter::encoding_with)
    }),
});

async fn table(input: &Input<'_>) -> Result<LogicalPlan> {
    typed::plan(typed::open_each(input, |file| Shapefile::open(file, input).boxed()).await?, input)
}

#[derive(Debug)]
struct Shapefile {
    shp: Arc<StoredFile>,
    records: Vec<Record>,
    dbf: Option<Dbf>,
    /// The fields of the `.dbf`, and then the geometry.
    columns: Vec<FileColumn>,
    linearizer: Linearizer,
}

impl Shapefile {
    async fn open(listed: Arc<StoredFile>, input: &Input<'_>) -> Result<Self> {
        let parts = Components::of(&listed);
        let shp = parts.shp()?;
        let shx = parts.sidecar("shx").await?;
        let dbf = parts.sidecar("dbf").await?;
        if dbf.is_none() {
            input.warnings.push(format!(
                "{} has no .dbf beside it, and so no columns but its geometry",
                shp.name
            ));
        }
        let crs = match (&input.options.crs, parts.text("prj").await?) {
            (None, Some(definition)) => Crs::parse(&definition).map_err(|cause| {
                // WKT is kept even if PROJ cannot read it, so only the lack of GDAL fails it.
                if definition.trim_end().ends_with(']') {
                    return shp.error(cause.message());
                }

                shp.error("its .prj holds no CRS that can be read\nhelp: name it, as in read(..., crs => 'EPSG:27700')")
            })?,
            _ => None,
        };
        let cpg = parts.text("cpg").await?;
        let options = input.options;
        let asked =
            options.encoding.map(CodePage::Web).or(options.dos_code_page.map(CodePage::Dos));
        let linearizer = Linearizer::new(input);
        let checks_all_rows = input.options.inference == Inference::AllRows;
        run_blocking(move || {
            let records = index::read(&shp, shx.as_ref())?;
            tail::check(&shp, &records)?;
            let dbf = dbf
                .map(|file| Dbf::open(file, asked, cpg.as_deref(), checks_all_rows))
                .transpose()?;
            if let Some(dbf) = dbf.as_ref().filter(|dbf| dbf.rows != records.len() as u64) {
                let shapes = records.len();
                let rows = dbf.rows;
                return Err(
                    shp.error(format!("it has {shapes} shapes, but its .dbf has {rows} rows"))
                );
            }
            let mut columns: Vec<FileColumn> = dbf.iter().flat_map(Dbf::columns).collect();
            columns.push(FileColumn::of_wkb("geometry", GeometryType::planar(crs)));
            Ok(Self { shp, records, dbf, columns, linearizer })
        })
        .await
    }

    /// Cuts `rows` into runs of at most `max_rows`, and of about `max_bytes`.
    fn runs(&self, rows: Range<u64>, max_rows: usize, max_bytes: usize) -> Vec<Range<u64>> {
        let row_bytes = self.dbf.as_ref().map_or(0, |dbf| dbf.row_bytes);
        let mut runs = Vec::new();
        let mut start = rows.start;
        let mut bytes = 0;
        for row in rows.clone() {
            bytes += self.records[row as usize].len() as usize + row_bytes;
            if bytes >= max_bytes || (row + 1 - start) as usize == max_rows || row + 1 == rows.end {
                runs.push(start..row + 1);
                start = row + 1;
                bytes = 0;
            }
        }
        runs
    }

    fn batch(&self, rows: Range<u64>, columns: &[usize]) -> Result<RecordBatch> {
        let table = self.dbf.as_ref().map(|dbf| dbf.read(rows.clone())).transpose()?;
        let live: Vec<u64> =
            rows.filter(|row| table.as_ref().is_none_or(|table| !table.is_deleted(*row))).collect();
        let column = |index: &usize| match &table {
            Some(table) if index + 1 < self.columns.len() => table.column(*index, &live),
            _ => self.geometries(&live),
        };
        let fields: Vec<Field> =
            columns.iter().map(|index| self.columns[*index].field.clone()).collect();
        let arrays = columns.iter().map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new();
        Ok(RecordBatch::try_new_with_options(
            Arc::new(Schema::new(fields)),
            arrays,
            &options.with_row_count(Some(live.len())),
        )?)
    }

    fn geometries(&self, rows: &[u64]) -> Result<ArrayRef> {
        /// Records this close together are read at once. Those of an edited file may be anywhere.
        const JOINED_GAP: u64 = 4096;
        let mut file = BlockingFile::open(&self.shp)?;
        let mut decoder = shapes::Decoder::default();
        let byte_range = |row: &u64| self.records[*row as usize].byte_range();
        let is_joined = |a: &u64, b: &u64| {
            byte_range(b).start.checked_sub(byte_range(a).end).is_some_and(|gap| gap < JOINED_GAP)
        };
        let bytes: u64 = rows.iter().map(|row| self.records[*row as usize].len()).sum();
        let mut column = BinaryViewBuilder::with_capacity(rows.len())
            .with_fixed_block_size((bytes + bytes / 8 + 64).min(1 << 24) as u32);
        for run in rows.chunk_by(is_joined) {
            let start = byte_range(&run[0]).start;
            let stretch = file.read_range(start..byte_range(&run[run.len() - 1]).end)?;
            for row in run {
                let record = &stretch[(byte_range(row).start - start) as usize
                    ..(byte_range(row).end - start) as usize];
                let wkb = decoder.read(record);
                column.append_option(
                    wkb.map_err(|cause| self.shp.error(format!("row {}: {cause}", row + 1)))?,
                );
                if std::mem::take(&mut decoder.has_met_surface) {
                    let allowed = self.linearizer.allow(&self.shp);
                    allowed.map_err(|cause| self.shp.error(format!("row {}: {cause}", row + 1)))?;
                }
            }
        }
        Ok(Arc::new(column.finish()))
    }
}

impl TypedFile for Shapefile {
    const FORMAT: &str = "shapefile";

    fn stored(&self) -> &Arc<StoredFile> {
        &self.shp
    }

    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn may_mismatch(data_type: &DataType) -> bool {
        !(data_type.is_string() || data_type.is_binary())
    }

    fn rows(&self) -> Option<u64> {
        Some(self.records.len() as u64)
    }

    fn parts(&self) -> Vec<Range<u64>> {
        self.runs(0..self.records.len() as u64, usize::MAX, BATCH_BYTES)
    }

    fn read(
        self: Arc<Self>,
        rows: Range<u64>,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<BatchIterator> {
        let runs = self.runs(rows, batch_rows, BATCH_BYTES);
        let columns = columns.to_vec();
        Ok(Box::new(runs.into_iter().map(move |rows| self.batch(rows, &columns))))
    }
}
