//! The spatial layout: rows in the cells of a partitioner, and within each along a Hilbert curve.
//!
//! The query runs twice: for a sample of its geometry, and then to be sorted.

use std::sync::Arc;

use craton_functions::expr;
use craton_geometry::{Bounded, Bounds, Geometry, Xy};
use craton_index::{Partitioner, Position, SystematicSample, hilbert_index};
use craton_types::{GeometryType, Settings, query_error};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarUDF, Volatility, create_udf, ident,
};
use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryStreamExt, stream};

use crate::scan::Batches;

/// About how many rows a cell has, unless the options say otherwise.
pub(super) const CELL_ROWS: usize = 1 << 20;
const SAMPLE_SIZE: usize = 1 << 18;

/// Sorts the frame's rows, and puts a boundary (an empty batch) between cells. Rows without a
/// position come last.
pub(super) async fn sorted(frame: DataFrame, cell_rows: usize) -> Result<Batches> {
    let fields = frame.schema().iter();
    let columns: Vec<_> = fields
        .map(|(table, field)| (Expr::from((table, field)), GeometryType::of(field.data_type())))
        .collect();
    let main_name = crate::scan::InheritedMetadata::of(frame.logical_plan()).main_geometry;
    let is_named =
        |column: &Expr| column.try_as_col().map(|column| &column.name) == main_name.as_ref();
    let mut geometries = columns.iter().filter(|(_, geometry)| geometry.is_some());
    let Some((main, _)) = geometries.find(|(column, _)| is_named(column)) else {
        return plan_err!("a spatial layout needs a geometry column");
    };
    let wkb = expr::as_binary(main.clone());
    let (sample, rows) = sample(frame.clone().select([wkb.clone()])?).await?;
    let order = Order::new(&frame, sample, rows.div_ceil(cell_rows));
    let key = of_centres("hilbert_key", wkb.get_type(frame.schema())?, move |centre| {
        Some(order.key(centre))
    });

    // Geometry is sorted as plain WKB, which a sort that spills knows how to compact.
    let (columns, geometries): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let plain = |(index, (column, geometry)): (usize, (Expr, &Option<GeometryType>))| {
        if geometry.is_some() { expr::as_binary(column) } else { column }
            .alias(format!("column {index}"))
    };
    let plain = columns.into_iter().zip(&geometries).enumerate().map(plain);
    let schema = Arc::clone(frame.schema().inner());
    let keyed = frame.select(plain.chain([key.call(vec![wkb]).alias(key.name())]))?;
    // Nothing may stand above the sort, or DataFusion would not keep its order.
    let batches = keyed.sort_by(vec![ident(key.name())])?.execute_stream().await?;
    let restore = move |mut batch: RecordBatch| {
        let keys = batch.remove_column(batch.num_columns() - 1);
        let column = |(values, geometry): (&ArrayRef, &Option<GeometryType>)| match geometry {
            Some(geometry) => Ok(geometry.wrap(geometry.decode(values)?)),
            None => Ok(Arc::clone(values)),
        };
        let columns = batch.columns().iter().zip(&geometries).map(column).collect::<Result<_>>()?;
        Result::<_>::Ok((RecordBatch::try_new(Arc::clone(&schema), columns)?, keys))
    };
    let mut last_cell = None;
    let with_boundaries = move |(batch, keys): (RecordBatch, ArrayRef)| {
        let mut slices = Vec::new();
        let mut start = 0;
        for cell in keys.as_primitive::<UInt64Type>().values().chunk_by(|a, b| a >> 32 == b >> 32) {
            if last_cell.replace(cell[0] >> 32).is_some_and(|last| last != cell[0] >> 32) {
                slices.push(Ok(batch.slice(0, 0)));
            }
            slices.push(Ok(batch.slice(start, cell.len())));
            start += cell.len();
        }
        stream::iter(slices)
    };
    Ok(batches.map(move |batch| restore(batch?)).map_ok(with_boundaries).try_flatten().boxed())
}

/// The frame's rows in the spatial layout, with an empty batch between its cells.
pub async fn in_spatial_layout(frame: DataFrame) -> Result<Batches> {
    sorted(frame, CELL_ROWS).await
}

/// An expression for the number of each row's cell. It samples `geometry` now, and partitions the
/// sample into about `cells` cells. It is NULL for a row without a position.
pub async fn cell_numbers(frame: &DataFrame, geometry: Expr, cells: usize) -> Result<Expr> {
    let wkb = expr::as_binary(geometry);
    let (sample, _) = sample(frame.clone().select([wkb.clone()])?).await?;
    let Order { partitioner, .. } = Order::new(frame, sample, cells);
    let cell =
        move |centre: Option<Xy>| centre.map(|[x, y]| partitioner.cell_of([x, y, 0.0]) as u64);
    Ok(of_centres("spatial_cell", wkb.get_type(frame.schema())?, cell).call(vec![wkb]))
}

/// A function of WKB that applies `number` to the centre of each geometry's bounding box.
fn of_centres(
    name: &str,
    wkb: DataType,
    number: impl Fn(Option<Xy>) -> Option<u64> + Send + Sync + 'static,
) -> ScalarUDF {
    let numbers = move |values: &[ColumnarValue]| {
        let centres = centres(&ColumnarValue::values_to_arrays(values)?[0])?;
        Ok(ColumnarValue::Array(Arc::new(
            centres.into_iter().map(&number).collect::<UInt64Array>(),
        )))
    };
    create_udf(name, vec![wkb], DataType::UInt64, Volatility::Volatile, Arc::new(numbers))
}

/// The middle of each geometry's box, if it has one.
fn centres(wkb: &ArrayRef) -> Result<Vec<Option<Xy>>> {
    let centre = |bytes| {
        let Bounds { min, max } =
            Bounded::new(Geometry::reopen(bytes).map_err(query_error)?).bounds;
        Ok(Some([0, 1].map(|axis| min[axis] / 2.0 + max[axis] / 2.0))
            .filter(|[x, y]| (x + y).is_finite()))
    };
    cast(wkb, &DataType::BinaryView)?
        .as_binary_view()
        .iter()
        .map(|bytes| bytes.map_or(Ok(None), centre))
        .collect()
}

/// A systematic sample of the centres, and the number of rows that have one.
async fn sample(wkb: DataFrame) -> Result<(Vec<Position>, usize)> {
    let mut batches = wkb.execute_stream().await?;
    let mut sample = SystematicSample::new(SAMPLE_SIZE);
    while let Some(batch) = batches.try_next().await? {
        for [x, y] in centres(batch.column(0))?.into_iter().flatten() {
            sample.offer([x, y, 0.0]);
        }
    }
    let rows = sample.offered();
    Ok((sample.into_items(), rows))
}

struct Order {
    partitioner: Partitioner,
    /// The bounding box of each cell's share of the sample, which its Hilbert curve fills.
    extents: Vec<Bounds>,
}

impl Order {
    fn new(frame: &DataFrame, mut sample: Vec<Position>, cells: usize) -> Self {
        let scheme = Settings::of(frame.task_ctx().session_config().options()).partitioner;
        let partitioner = Partitioner::new(scheme, &mut sample, cells);
        let mut extents = vec![Bounds::EMPTY; partitioner.cell_count()];
        for position @ [x, y, _] in sample {
            let extent = &mut extents[partitioner.cell_of(position)];
            *extent = extent.union(&Bounds::of_point([x, y]));
        }
        Self { partitioner, extents }
    }

    /// The sort key: the cell in the high 32 bits, and the distance along its Hilbert curve in the
    /// low.
    fn key(&self, centre: Option<Xy>) -> u64 {
        let Some(centre @ [x, y]) = centre else { return (self.extents.len() as u64) << 32 };
        let cell = self.partitioner.cell_of([x, y, 0.0]);
        let Bounds { min, max } = self.extents[cell];
        let [x, y] = [0, 1]
            .map(|axis| ((centre[axis] - min[axis]) / (max[axis] - min[axis]) * 65536.0) as u16);
        (cell as u64) << 32 | u64::from(hilbert_index(x, y))
    }
}
