//! A raster as a table with a row for each cell. A work item is a block, which filters can skip.

use std::ops::Range;
use std::sync::Arc;

use craton_formats::typed::{self, BatchIterator, TypedFile};
use craton_formats::{FileColumn, Input};
use craton_functions::expr;
use craton_geometry::geodesy::wrap_longitude;
use craton_raster::{Tiling, Window};
use craton_storage::{Format, StoredFile};
use craton_types::Crs;
use datafusion::arrow::array::{ArrayRef, Float64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use futures::FutureExt;

use super::Raster;
use super::band::column_type;
use super::cube::Cube;
use super::file::{Pixels, Reader, with_pixel};

/// The scanned columns from which the geometry is made. The table does not show them.
pub(super) const POSITION: [&str; 2] = ["geometry x", "geometry y"];

/// A work item has about this many cells a side.
pub(super) const BLOCK_SIDE: u32 = 512;

inventory::submit!(craton_formats::FormatReader {
    families: &[Format::Raster, Format::Cube],
    can_skip_rows: false,
    open: |input| Box::pin(table(input)),
});

async fn table(input: &Input<'_>) -> Result<LogicalPlan> {
    if input.format == Format::Cube {
        let files = typed::open_each(input, |file| Cube::open(file, input).boxed()).await?;
        let crs = common_crs(files.iter().map(|file| (file.stored(), &file.crs)))?;
        return with_geometry(typed::plan(files, input)?, crs);
    }
    let open = |file| {
        async move {
            let raster = Raster::open(file, None, input.options.crs.clone()).await?;
            raster.check_grid()?;
            Ok(Cells::new(raster, input.options.raw))
        }
        .boxed()
    };
    let files = typed::open_each(input, open).await?;
    let crs = common_crs(files.iter().map(|file| (file.stored(), &file.raster.crs)))?;
    with_geometry(typed::plan(files, input)?, crs)
}

fn common_crs<'a>(
    mut files: impl Iterator<Item = (&'a Arc<StoredFile>, &'a Option<Crs>)>,
) -> Result<Option<Crs>> {
    let Some((first, crs)) = files.next() else { return Ok(None) };
    match files.find(|(_, other)| *other != crs) {
        Some((other, _)) => plan_err!(
            "{} and {} have different CRSs\nhelp: read them apart, and use ST_Transform",
            first.name,
            other.name
        ),
        None => Ok(crs.clone()),
    }
}

fn with_geometry(plan: LogicalPlan, crs: Option<Crs>) -> Result<LogicalPlan> {
    if !plan.schema().has_column_with_unqualified_name(POSITION[0]) {
        return Ok(plan);
    }
    let shown =
        plan.schema().columns().into_iter().filter(|column| !POSITION.contains(&column.name()));
    let qualifier = plan.schema().qualified_field(0).0.cloned();
    let geometry = expr::point(ident(POSITION[0]), ident(POSITION[1]), crs.as_ref())
        .alias_qualified(qualifier, "geometry");
    LogicalPlanBuilder::from(plan).project(shown.map(Expr::Column).chain([geometry]))?.build()
}

/// A point's x. Longitudes are wrapped, since those from 0 to 360 would not join with other data.
pub(super) fn point_x(x: f64, is_geographic: bool) -> f64 {
    if is_geographic && x.abs() > 180.0 { wrap_longitude(x) } else { x }
}

/// A whole part of a file, in batches.
pub(super) fn in_batches(
    columns: Vec<(&FileColumn, ArrayRef)>,
    rows: usize,
    batch_rows: usize,
) -> Result<BatchIterator> {
    let (fields, arrays): (Vec<_>, _) =
        columns.into_iter().map(|(column, values)| (column.field.clone(), values)).unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let all = RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?;
    Ok(Box::new(
        (0..rows)
            .step_by(batch_rows)
            .map(move |start| Ok(all.slice(start, batch_rows.min(rows - start)))),
    ))
}

/// A raster of bands. Its columns are `x` and `y`, the two of [`POSITION`], and then the bands.
#[derive(Debug)]
struct Cells {
    raster: Arc<Raster>,
    tiling: Tiling,
    is_geographic: bool,
    is_raw: bool,
    columns: Vec<FileColumn>,
}

const COORDINATES: [&str; 4] = ["x", "y", POSITION[0], POSITION[1]];

impl Cells {
    fn new(raster: Raster, is_raw: bool) -> Self {
        let mut columns: Vec<_> =
            COORDINATES.map(|name| FileColumn::plain(name, DataType::Float64)).into();
        for (number, band) in (1..).zip(&raster.bands) {
            let data_type = column_type(&band.data_type, band.scale_and_offset.is_some(), is_raw);
            columns.push(FileColumn::plain(&format!("band_{number}"), data_type));
        }
        let width = BLOCK_SIDE.next_multiple_of(raster.block[0].max(1)).min(raster.size[0]).max(1);
        let tiling =
            Tiling { raster: raster.size, tile: [width, (BLOCK_SIDE * BLOCK_SIDE / width).max(1)] };
        Self {
            is_geographic: raster.crs.as_ref().is_some_and(Crs::is_geographic),
            raster: Arc::new(raster),
            is_raw,
            tiling,
            columns,
        }
    }

    fn coordinate(&self, column: usize, Window { start, end }: Window) -> ArrayRef {
        let centres = (start[1]..end[1])
            .flat_map(|y| (start[0]..end[0]).map(move |x| [x, y].map(|at| f64::from(at) + 0.5)));
        let values = centres.map(|centre| self.raster.grid.to_world(centre)[column % 2]);
        Arc::new(Float64Array::from_iter_values(
            values.map(|value| point_x(value, self.is_geographic && column == 2)),
        ))
    }

    fn band(&self, reader: &Reader, number: usize, window: Window) -> Result<ArrayRef> {
        let band = self.raster.band(number)?;
        let data_type = column_type(&band.data_type, band.scale_and_offset.is_some(), self.is_raw);
        let is_unpacked = data_type == DataType::Float64 && !self.is_raw;
        with_pixel!(band, Bits => {
            let mut pixels = Pixels::<Bits>::default();
            let value_of = band.value_of();
            reader.read(number, window, &mut pixels)?;
            let is_shown = |index: usize| pixels.mask().is_none_or(|mask| mask[index] != 0);
            let values = pixels.bits.iter().enumerate().map(|(index, bits)| if is_shown(index) { value_of(Into::into(*bits)) } else { None });
            if is_unpacked {
                let measures = values.map(|bits| bits.map(|bits| band.unpacked(bits)));
                return Ok(Arc::new(measures.collect::<Float64Array>()));
            }
            Ok(band.array(values))
        })
    }
}

impl TypedFile for Cells {
    const FORMAT: &str = "raster";

    fn stored(&self) -> &Arc<StoredFile> {
        &self.raster.stored
    }

    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn rows(&self) -> Option<u64> {
        Some(self.raster.size.iter().map(|side| u64::from(*side)).product())
    }

    fn parts(&self) -> Vec<Range<u64>> {
        (0..self.tiling.count()).map(|block| block..block + 1).collect()
    }

    fn ranges(&self, part: &Range<u64>) -> Vec<(&str, [ScalarValue; 2])> {
        let Window { start, end } = self.tiling.window(part.start);
        let bounds = self.raster.bounds_of(start.map(f64::from), end.map(f64::from));
        let [x, y] = [0, 1].map(|axis| [bounds.min[axis], bounds.max[axis]]);
        let wrapped = x.map(|x| point_x(x, self.is_geographic));
        // A block that straddles the antimeridian has points at both ends.
        let is_whole = ((wrapped[1] - wrapped[0]) - (x[1] - x[0])).abs() < 1.0;
        let ranges = [x, y, if is_whole { wrapped } else { [-180.0, 180.0] }, y];
        COORDINATES.into_iter().zip(ranges.map(|range| range.map(ScalarValue::from))).collect()
    }

    fn read(
        self: Arc<Self>,
        part: Range<u64>,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<BatchIterator> {
        let window = self.tiling.window(part.start);
        let reader = self.raster.reader()?;
        let column = |&index: &usize| match index.checked_sub(COORDINATES.len()) {
            Some(band) => Ok((&self.columns[index], self.band(&reader, band + 1, window)?)),
            None => Ok((&self.columns[index], self.coordinate(index, window))),
        };
        in_batches(
            columns.iter().map(column).collect::<Result<_>>()?,
            window.size().iter().product(),
            batch_rows,
        )
    }
}
