//! Assigning cells to the partitions of a join, and rows to those partitions.

use craton_functions::condition::Relation;
use craton_index::rtree::Envelope;
use craton_index::{EMPTY_ENVELOPE, PartitionScheme, Partitioner, Position};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, exec_err};
use prost::Message;

use super::{EnvelopeReader, PartitionSample, to_envelopes, to_numbers};
use crate::hashing::{FIBONACCI_MULTIPLIER, hash_columns};
use crate::join::routing::{
    CellRouter, NeighbourSample, cell_of, centre, is_empty_envelope, matches_empty_rows, union,
};

/// Many small cells balance the partitions, and give a tight bound on the search radius of nearest
/// neighbours.
const CELLS_PER_PARTITION: usize = 32;
const MAX_CELLS: usize = 1 << 14;

/// Space cut into cells, which are assigned in order to partitions of about equal numbers of rows.
#[derive(Clone, Message)]
pub struct PartitionMap {
    #[prost(uint32, tag = 1)]
    partitions: u32,
    #[prost(double, repeated, tag = 2)]
    partitioner: Vec<f64>,
    /// For each cell, an envelope that holds its partitioned rows and whatever can match them.
    #[prost(double, repeated, tag = 3)]
    extents: Vec<f64>,
    /// For each cell, the span between 0 and `partitions` over which its partitioned rows are
    /// spread. Its two ends are equal unless the cell is too crowded for one partition.
    #[prost(double, repeated, tag = 4)]
    spans: Vec<f64>,
    /// The two envelopes of [`HugeRows`], whose cell is the last.
    #[prost(double, repeated, tag = 5)]
    huge_rows: Vec<f64>,
}

/// Tells the rows that cover much of the data. Each would draw most of the replicated side to its
/// own cell, so they share one cell, which draws it once.
#[derive(Clone, Copy)]
struct HugeRows {
    /// They cover this, which spans the middle half of the sample along each axis.
    core: Envelope<3>,
    /// They lie within this.
    extent: Envelope<3>,
}

fn covers(outer: &Envelope<3>, inner: &Envelope<3>) -> bool {
    (0..3).all(|axis| outer[0][axis] <= inner[0][axis] && inner[1][axis] <= outer[1][axis])
}

impl HugeRows {
    fn new(centres: &mut [Position], samples: &[PartitionSample]) -> Self {
        let mut core = EMPTY_ENVELOPE;
        for axis in 0..3 {
            centres.sort_unstable_by(|a, b| a[axis].total_cmp(&b[axis]));
            for (corner, quarter) in core.iter_mut().zip([1, 3]) {
                corner[axis] = centres.get(centres.len() * quarter / 4).map_or(0.0, |at| at[axis]);
            }
        }
        let largest = samples.iter().flat_map(|sample| to_envelopes(&sample.largest));
        let huge = largest.filter(|envelope| covers(envelope, &core));
        Self { core, extent: huge.fold(EMPTY_ENVELOPE, |all, own| union(&all, own)) }
    }

    /// The cell of a row of the partitioned side.
    fn cell_of(&self, partitioner: &Partitioner, envelope: &Envelope<3>) -> usize {
        if covers(envelope, &self.core) && covers(&self.extent, envelope) {
            partitioner.cell_count()
        } else {
            cell_of(partitioner, envelope)
        }
    }
}

fn widened([min, max]: Envelope<3>, by: Position) -> Envelope<3> {
    // The margin allows for twice the distance's own rounding error, and then for that of the sum.
    let by = by.map(|distance| distance.next_up().next_up());
    [
        [0, 1, 2].map(|axis| (min[axis] - by[axis]).next_down()),
        [0, 1, 2].map(|axis| (max[axis] + by[axis]).next_up()),
    ]
}

impl PartitionMap {
    /// Makes a map from the samples of both sides. Those of the replicated side only improve the
    /// balance and may be left out, unless the join seeks nearest neighbours.
    pub fn new(
        reader: &EnvelopeReader,
        [partitioned, replicated]: [&[PartitionSample]; 2],
        scheme: PartitionScheme,
        partitions: usize,
    ) -> Self {
        let interval_log2 = partitioned
            .iter()
            .chain(replicated)
            .map(|sample| sample.interval_log2)
            .max()
            .unwrap_or(0);
        let thinned = |samples: &[PartitionSample]| -> Vec<Envelope<3>> {
            let envelopes = samples.iter().flat_map(|sample| {
                to_envelopes(&sample.envelopes)
                    .iter()
                    .step_by(1 << (interval_log2 - sample.interval_log2))
            });
            envelopes.copied().collect()
        };
        let envelopes = [thinned(partitioned), thinned(replicated)];
        let mut centres: Vec<Position> = envelopes.iter().flatten().map(centre).collect();
        let cells = (partitions * CELLS_PER_PARTITION).min(MAX_CELLS);
        let partitioner = Partitioner::new(scheme, &mut centres, cells);
        let huge_rows = HugeRows::new(&mut centres, partitioned);
        let mut extents = cell_extents(&partitioner, huge_rows, partitioned);
        if let Relation::Nearest(metric, k) = &reader.relation {
            let neighbours = NeighbourSample::new(
                replicated
                    .iter()
                    .flat_map(|sample| to_envelopes(&sample.envelopes))
                    .copied()
                    .collect(),
            );
            for extent in extents.iter_mut().filter(|extent| !is_empty_envelope(extent)) {
                *extent = widened(*extent, [neighbours.search_radius(extent, metric, *k); 3]);
            }
        }

        let share = partitions as f64 / centres.len().max(1) as f64;
        let mut weights = vec![[0.0; 2]; extents.len()];
        for envelope in &envelopes[0] {
            weights[huge_rows.cell_of(&partitioner, envelope)][0] += share;
        }
        for envelope in &envelopes[1] {
            weights[cell_of(&partitioner, envelope)][1] += share;
        }
        let mut end = 0.0;
        let span = |[partitioned, replicated]: [f64; 2]| {
            let start = end;
            end += partitioned + replicated;
            if partitioned > 0.25 && partitioned > replicated {
                [start, end]
            } else {
                [(start + end) / 2.0; 2]
            }
        };
        let spans = weights.into_iter().flat_map(span).collect();
        Self {
            partitions: partitions as u32,
            partitioner: partitioner.to_numbers(),
            extents: to_numbers(&extents),
            spans,
            huge_rows: to_numbers(&[huge_rows.core, huge_rows.extent]),
        }
    }
}

fn cell_extents(
    partitioner: &Partitioner,
    huge_rows: HugeRows,
    samples: &[PartitionSample],
) -> Vec<Envelope<3>> {
    let whole = samples
        .iter()
        .flat_map(|sample| to_envelopes(&sample.centres))
        .fold(EMPTY_ENVELOPE, |all, own| union(&all, own));
    let half_size = [0, 1, 2].map(|axis| {
        samples.iter().filter_map(|sample| sample.half_size.get(axis)).copied().fold(0.0, f64::max)
    });
    let extent = |region: Envelope<3>| {
        if (0..3).any(|axis| region[0][axis] > region[1][axis]) {
            EMPTY_ENVELOPE
        } else {
            widened(region, half_size)
        }
    };
    let mut extents: Vec<_> = partitioner.regions(whole).into_iter().map(extent).collect();
    extents.push(huge_rows.extent);
    for envelope in samples.iter().flat_map(|sample| to_envelopes(&sample.largest)) {
        let extent = &mut extents[huge_rows.cell_of(partitioner, envelope)];
        *extent = union(extent, envelope);
    }
    extents
}

/// Applies a [`PartitionMap`] to one partition of an input.
pub struct PartitionRouter {
    reader: EnvelopeReader,
    map: PartitionMap,
    partitioner: Partitioner,
    huge_rows: HugeRows,
    cells: CellRouter,
    rows_before: u64,
}

impl PartitionRouter {
    /// A router at the start of its input.
    pub fn new(reader: EnvelopeReader, map: PartitionMap) -> Self {
        let partitioner = Partitioner::from_numbers(&map.partitioner);
        let cells = CellRouter::new(to_envelopes(&map.extents), &reader.relation);
        let envelopes = to_envelopes(&map.huge_rows);
        let huge_rows = HugeRows { core: envelopes[0], extent: envelopes[1] };
        Self { reader, map, partitioner, huge_rows, cells, rows_before: 0 }
    }

    fn partition_at(&self, position: f64) -> u32 {
        (position as u32).min(self.map.partitions - 1)
    }

    fn span(&self, cell: usize) -> [f64; 2] {
        self.map.spans.as_chunks().0[cell]
    }

    /// The range of partitions to any one of which a row of the partitioned side may go.
    fn allowed_span(&self, envelope: &Envelope<3>) -> Result<[f64; 2]> {
        if is_empty_envelope(envelope) && !matches_empty_rows(&self.reader.relation) {
            return Ok([0.0, f64::from(self.map.partitions)]);
        }
        let cell = self.huge_rows.cell_of(&self.partitioner, envelope);
        // Any extent covers an empty envelope.
        if !covers(&to_envelopes(&self.map.extents)[cell], envelope) {
            return exec_err!("an input of a spatial join changed while it was read");
        }
        Ok(self.span(cell))
    }

    /// The one partition of each row of the partitioned side.
    ///
    /// A task that runs again must send each row where it did before. So the rows of a crowded cell
    /// are spread by a hash of their values, and by their position only if they come
    /// `in_fixed_order`.
    pub fn partition(&mut self, batch: &RecordBatch, in_fixed_order: bool) -> Result<Vec<u32>> {
        let mut partitions = Vec::with_capacity(batch.num_rows());
        let mut hashes = Vec::new();
        for (row, envelope) in self.reader.envelopes(batch)?.iter().enumerate() {
            let [start, end] = self.allowed_span(envelope)?;
            if start < end && !in_fixed_order && hashes.is_empty() {
                hashes = hash_columns(batch.columns())?;
            }
            let number = hashes.get(row).copied().unwrap_or(self.rows_before + row as u64);
            let fraction = number.wrapping_mul(FIBONACCI_MULTIPLIER) as f64 / u64::MAX as f64;
            partitions.push(self.partition_at((start + fraction * (end - start)).min(end)));
        }
        self.rows_before += batch.num_rows() as u64;
        Ok(partitions)
    }

    /// Pairs each row of the replicated side with each partition in which it may have a match.
    pub fn replicate(&self, batch: &RecordBatch) -> Result<Vec<(u32, u32)>> {
        let mut routes = Vec::new();
        for (row, cell) in self.cells.routes(&self.reader.envelopes(batch)?, |_| 0.0) {
            let [start, end] = self.span(cell).map(|position| self.partition_at(position));
            routes.extend((start..=end).map(|partition| (row as u32, partition)));
        }
        routes.sort_unstable();
        routes.dedup();
        Ok(routes)
    }
}
