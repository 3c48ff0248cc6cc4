//! Running the analyses of two tables. The second is indexed, and the first streams past it where it can.

use std::cmp::Ordering;
use std::sync::Arc;

use craton_analysis::Resources;
use craton_analysis::overlay::{
    self, AreaDenominator, ArealWeights, KeptDimensions, Layer, PieceKinds, Pieces,
};
use craton_geometry::geodesy::Ellipsoid;
use craton_index::ThreadPool;
use datafusion::arrow::array::{
    ArrayRef, BinaryViewArray, Float64Array, RecordBatch, UInt32Array, make_comparator,
};
use datafusion::arrow::compute::SortOptions;
use datafusion::common::{Result, internal_err};

use super::job::{Input, Job};
use super::table::Table;
use super::{Operation, Overlay};

pub(super) fn run(job: &Job, first: Input, second: Input) -> Result<()> {
    let second = Indexed::read(job, second)?;
    let keep_if =
        |keeps_type| if keeps_type { KeptDimensions::OwnDimension } else { KeptDimensions::All };
    match job.analysis.operation {
        Operation::Overlay { how, keeps_type } => {
            let intersections = !matches!(how, Overlay::Difference | Overlay::SymmetricDifference);
            let remainder = how != Overlay::Intersection;
            let cuts = PieceKinds { intersections, remainder, keep: keep_if(keeps_type) };
            if matches!(how, Overlay::Union | Overlay::SymmetricDifference) {
                return cut_both(job, &Indexed::read(job, first)?, &second, cuts);
            }
            job.for_each_chunk(first.into_chunks(), &second.layer, |overlayer, chunk| {
                let pieces = with_valid(job, &chunk, |wkb| overlayer.overlay(wkb, cuts))?;
                rows_of(job, pieces, &chunk, &second.table, false)
            })
        }
        Operation::Clip { keeps_type } => {
            job.for_each_chunk(first.into_chunks(), &second.layer, |overlayer, chunk| {
                let pieces =
                    with_valid(job, &chunk, |wkb| overlayer.clip(wkb, keep_if(keeps_type)))?;
                rows_of(job, pieces, &chunk, &second.table, false)
            })
        }
        Operation::LargestOverlap { keeps_unmatched } => {
            largest_overlaps(job, first, &second, keeps_unmatched)
        }
        Operation::AreaInterpolate { extensive, intensive, whole } => {
            interpolate(job, &job.hold(first)?, second, [extensive, intensive], whole)
        }
        _ => internal_err!("{} was given two tables", job.analysis.function),
    }
}

/// A table in memory whose geometries are valid, and their index.
struct Indexed {
    table: Table,
    layer: Layer,
}

impl Indexed {
    fn read(job: &Job, input: Input) -> Result<Self> {
        let mut table = job.hold(input)?;
        table.wkb = job.kernel(|all| overlay::valid(&table.wkb, job.analysis.repairs, all))?;
        let layer = job.kernel(|all| Layer::new(&table.wkb, all))?;
        Ok(Self { table, layer })
    }
}

/// Calls `cut` with the geometries of one chunk, made valid on this thread.
fn with_valid<T>(
    job: &Job,
    chunk: &Table,
    cut: impl FnOnce(&BinaryViewArray) -> craton_geometry::Result<T>,
) -> Result<T> {
    job.kernel(|all| {
        cut(&overlay::valid(
            &chunk.wkb,
            job.analysis.repairs,
            Resources { pool: ThreadPool::SERIAL, ..all },
        )?)
    })
}

/// The ellipsoid that areas are measured on, if coordinates are longitude and latitude.
fn ellipsoid(job: &Job) -> Option<Ellipsoid> {
    job.analysis.metric.surface().map(|surface| surface.ellipsoid)
}

/// The pieces of the first table that `cuts` asks for, and then what is left of the second.
fn cut_both(job: &Job, first: &Indexed, second: &Indexed, cuts: PieceKinds) -> Result<()> {
    let keep = match cuts.keep {
        KeptDimensions::All => KeptDimensions::All,
        _ => job.kernel(|_| KeptDimensions::dimensions_of(&first.layer))?,
    };
    let remainders = PieceKinds { intersections: false, remainder: true, keep };
    for (own, other, cuts, is_second) in
        [(first, second, cuts, false), (second, first, remainders, true)]
    {
        let chunks = own.table.clone().into_chunks().map(Ok);
        job.for_each_chunk(chunks, &other.layer, |overlayer, chunk| {
            let pieces = job.kernel(|_| overlayer.overlay(&chunk.wkb, cuts))?;
            rows_of(job, pieces, &chunk, &other.table, is_second)
        })?;
    }
    Ok(())
}

/// The output for the `pieces` of a `chunk` that was cut by `indexed`.
fn rows_of(
    job: &Job,
    mut pieces: Pieces,
    chunk: &Table,
    indexed: &Table,
    is_chunk_of_second: bool,
) -> Result<RecordBatch> {
    let row_count = pieces.rows.len();
    let own = chunk.attributes_at(&pieces.rows.into())?;
    let others = indexed.attributes_at(&pieces.layer_rows.into())?;
    let geometry = vec![job.analysis.geometry.wrap(pieces.wkb.finish())];
    let columns =
        if is_chunk_of_second { [others, own, geometry] } else { [own, others, geometry] };
    job.batch(columns.concat(), row_count)
}

fn largest_overlaps(job: &Job, left: Input, right: &Indexed, keeps_unmatched: bool) -> Result<()> {
    // Equal overlaps are ranked by the rows themselves, so that the order in which they came does not decide.
    let wkb: ArrayRef = Arc::new(right.table.wkb.clone());
    let ascending = SortOptions { descending: false, nulls_first: false };
    let columns = right.table.attributes.iter().chain([&wkb]);
    let comparators = columns.map(|column| make_comparator(column, column, ascending));
    let comparators = comparators.collect::<Result<Vec<_>, _>>()?;
    let order = |a: u32, b: u32| {
        let mut orders = comparators.iter().map(|compare| compare(a as usize, b as usize));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    job.for_each_chunk(left.into_chunks(), &right.layer, |overlayer, chunk| {
        let chosen =
            with_valid(job, &chunk, |wkb| overlayer.largest_overlaps(wkb, ellipsoid(job), order))?;
        let kept = (0_u32..).zip(chosen).filter(|(_, other)| keeps_unmatched || other.is_some());
        let (rows, others): (Vec<u32>, Vec<Option<u32>>) = kept.unzip();
        let rows = UInt32Array::from(rows);
        let others = UInt32Array::from(others);
        let columns = [chunk.attributes_at(&rows)?, right.table.attributes_at(&others)?];
        job.batch(columns.concat(), rows.len())
    })
}

fn interpolate(
    job: &Job,
    source: &Table,
    target: Indexed,
    [extensive, intensive]: [usize; 2],
    whole: AreaDenominator,
) -> Result<()> {
    let weights = job.kernel(|all| {
        let sources = overlay::valid(&source.wkb, job.analysis.repairs, all)?;
        ArealWeights::new(&sources, &target.layer, whole, ellipsoid(job), all)
    })?;
    let row_count = target.table.row_count();
    let mut columns = target.table.attributes;
    for position in 0..extensive + intensive {
        let values = source.values(position);
        columns.push(Arc::new(if position < extensive {
            Float64Array::from(weights.extensive(&values))
        } else {
            Float64Array::from(weights.intensive(&values))
        }));
    }
    job.send(&job.batch(columns, row_count)?);
    Ok(())
}
