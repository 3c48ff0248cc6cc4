//! Which parts a row goes to.

use craton_functions::condition::Relation;
use craton_geometry::Predicate;
use craton_index::rtree::{Envelope, PackedRTree, QueryBox, SearchBuffers};
use craton_index::{EMPTY_ENVELOPE, PartitionScheme, Partitioner, Position, ThreadPool};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, exec_err};
use prost::Message;

use super::{Locator, Survey, to_boxes, to_numbers};
use crate::join::keys::hash_columns;
use crate::join::spill::{Router, centre, is_nowhere, union};

/// Many small cells balance the parts, and bound the reach of nearest neighbours closely.
const CELLS_PER_PART: usize = 32;
const MAX_CELLS: usize = 1 << 14;

/// Space cut into cells, which are dealt in order to parts of about equal weight.
#[derive(Clone, Message)]
pub struct Layout {
    #[prost(uint32, tag = 1)]
    parts: u32,
    #[prost(double, repeated, tag = 2)]
    partitioner: Vec<f64>,
    /// For each cell, a box that holds its home rows, and whatever can match them.
    #[prost(double, repeated, tag = 3)]
    extents: Vec<f64>,
    /// For each cell, the stretch from 0 to `parts` over which its home rows are spread. It is a
    /// single number unless the cell is hot.
    #[prost(double, repeated, tag = 4)]
    stretches: Vec<f64>,
}

fn widened([min, max]: Envelope<3>, by: Position) -> Envelope<3> {
    // Twice the distance's own rounding error, and then that of the sum.
    let by = by.map(|distance| distance.next_up().next_up());
    [
        [0, 1, 2].map(|axis| (min[axis] - by[axis]).next_down()),
        [0, 1, 2].map(|axis| (max[axis] + by[axis]).next_up()),
    ]
}

impl Layout {
    /// From the surveys of all partitions of the home side, and those of the visiting side. The
    /// latter only improve the balance and may be left out, unless the join seeks nearest neighbours.
    pub fn new(
        locator: &Locator,
        [home, visiting]: [&[Survey]; 2],
        scheme: PartitionScheme,
        parts: usize,
    ) -> Self {
        let doublings =
            home.iter().chain(visiting).map(|survey| survey.doublings).max().unwrap_or(0);
        let centres_of = |surveys: &[Survey]| -> Vec<Position> {
            let thinned = surveys.iter().flat_map(|survey| {
                to_boxes(&survey.sample).iter().step_by(1 << (doublings - survey.doublings))
            });
            thinned.map(centre).collect()
        };
        let centres = [centres_of(home), centres_of(visiting)];
        let partitioner = Partitioner::new(
            scheme,
            &mut centres.concat(),
            (parts * CELLS_PER_PART).min(MAX_CELLS),
        );
        let mut extents = home_extents(&partitioner, home);
        if let Relation::Nearest(metric, k) = &locator.relation {
            let router = Router::new(
                &[],
                visiting.iter().flat_map(|survey| to_boxes(&survey.sample)).copied().collect(),
            );
            for extent in extents.iter_mut().filter(|extent| !is_nowhere(extent)) {
                *extent = widened(*extent, [router.reach_of_nearest(extent, metric, *k); 3]);
            }
        }

        let share = parts as f64 / (centres[0].len() + centres[1].len()).max(1) as f64;
        let mut weights = vec![[0.0; 2]; extents.len()];
        for (side, centres) in centres.iter().enumerate() {
            centres.iter().for_each(|centre| weights[partitioner.cell_of(*centre)][side] += share);
        }
        let mut end = 0.0;
        let stretch = |[home, visiting]: [f64; 2]| {
            let start = end;
            end += home + visiting;
            if home > 0.25 && home > visiting { [start, end] } else { [(start + end) / 2.0; 2] }
        };
        let stretches = weights.into_iter().flat_map(stretch).collect();
        Self {
            parts: parts as u32,
            partitioner: partitioner.to_numbers(),
            extents: to_numbers(&extents),
            stretches,
        }
    }
}

fn home_extents(partitioner: &Partitioner, surveys: &[Survey]) -> Vec<Envelope<3>> {
    let whole = surveys
        .iter()
        .flat_map(|survey| to_boxes(&survey.centres))
        .fold(EMPTY_ENVELOPE, |all, own| union(&all, own));
    let reach = [0, 1, 2].map(|axis| {
        surveys.iter().filter_map(|survey| survey.reach.get(axis)).copied().fold(0.0, f64::max)
    });
    let extent = |region: Envelope<3>| {
        if (0..3).any(|axis| region[0][axis] > region[1][axis]) {
            EMPTY_ENVELOPE
        } else {
            widened(region, reach)
        }
    };
    let mut extents: Vec<_> = partitioner.regions(whole).into_iter().map(extent).collect();
    for corners in surveys.iter().flat_map(|survey| to_boxes(&survey.listed)) {
        let extent = &mut extents[partitioner.cell_of(centre(corners))];
        *extent = union(extent, corners);
    }
    extents
}

/// Applies a [`Layout`] to one partition of an input. Each route is a row and a part.
pub struct Routes {
    locator: Locator,
    layout: Layout,
    partitioner: Partitioner,
    cells: PackedRTree<3>,
    rows_before: u64,
}

impl Routes {
    /// One that has seen no rows.
    pub fn new(locator: Locator, layout: Layout) -> Self {
        let partitioner = Partitioner::from_numbers(&layout.partitioner);
        let cells = PackedRTree::new(to_boxes(&layout.extents), ThreadPool::SERIAL);
        Self { locator, layout, partitioner, cells, rows_before: 0 }
    }

    fn part_at(&self, place: f64) -> u32 {
        (place as u32).min(self.layout.parts - 1)
    }

    fn stretch(&self, cell: usize) -> [f64; 2] {
        self.layout.stretches.as_chunks().0[cell]
    }

    /// Empty geometries are equal to each other, and meet in the first part.
    fn matches_nowhere(&self) -> bool {
        self.locator.relation == Relation::Topological(Predicate::Equals)
    }

    /// The part of each home row.
    ///
    /// A task that runs again must send each row where it did before. So a hot cell's rows are
    /// spread by what they hold, and by their position only if they come `in_fixed_order`.
    pub fn home(&mut self, batch: &RecordBatch, in_fixed_order: bool) -> Result<Vec<u32>> {
        const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
        let mut parts = Vec::with_capacity(batch.num_rows());
        let mut hashes = Vec::new();
        for (row, corners) in self.locator.boxes(batch)?.iter().enumerate() {
            let [start, end] = match is_nowhere(corners) {
                true if self.matches_nowhere() => [0.0; 2],
                true => [0.0, f64::from(self.layout.parts)],
                false => {
                    let cell = self.partitioner.cell_of(centre(corners));
                    let [min, max] = to_boxes(&self.layout.extents)[cell];
                    if (0..3)
                        .any(|axis| corners[0][axis] < min[axis] || corners[1][axis] > max[axis])
                    {
                        return exec_err!("an input of a spatial join changed while it was read");
                    }
                    self.stretch(cell)
                }
            };
            if start < end && !in_fixed_order && hashes.is_empty() {
                hashes = hash_columns(batch.columns())?;
            }
            let number = hashes.get(row).copied().unwrap_or(self.rows_before + row as u64);
            let fraction = number.wrapping_mul(GOLDEN_STEP) as f64 / u64::MAX as f64;
            parts.push(self.part_at((start + fraction * (end - start)).min(end)));
        }
        self.rows_before += batch.num_rows() as u64;
        Ok(parts)
    }

    /// Each visiting row, with each part in which it may have a match.
    pub fn visits(&self, batch: &RecordBatch) -> Result<Vec<(u32, u32)>> {
        let boxes = self.locator.boxes(batch)?;
        let mut search = SearchBuffers::default();
        let mut visits = Vec::new();
        let window = |corners: &Envelope<3>| QueryBox {
            envelope: *corners,
            squared_radius: if is_nowhere(corners) { -1.0 } else { 0.0 },
        };
        self.cells.search(
            &mut boxes.iter().map(window).collect::<Vec<_>>(),
            usize::MAX,
            &mut search,
        );
        for found in search.hits() {
            let [start, end] = self.stretch(found.row as usize).map(|place| self.part_at(place));
            visits.extend((start..=end).map(|part| (found.query, part)));
        }
        if self.matches_nowhere() {
            visits.extend(
                (0..)
                    .zip(&boxes)
                    .filter(|(_, corners)| is_nowhere(corners))
                    .map(|(row, _)| (row, 0)),
            );
        }
        visits.sort_unstable();
        visits.dedup();
        Ok(visits)
    }
}
