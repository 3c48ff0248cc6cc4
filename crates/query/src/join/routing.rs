//! Sending rows to the cells of a partitioned join, on disk or on a cluster.
//!
//! The method is a variant of PBSM, Patel and DeWitt's partition-based spatial-merge join. PBSM
//! replicates the rows of both inputs to every cell that they overlap, and must then remove
//! duplicate pairs. Here only one input is replicated:
//!
//! - Each row of the *partitioned* side goes to the one cell that holds its centre. A cell's
//!   *extent* covers all its rows, and so may overlap other cells.
//! - Each row of the *replicated* side goes to every cell whose extent it could match.
//!
//! So a pair meets in exactly one cell, and that cell alone can tell whether a partitioned row has
//! any match. The price is that a huge geometry widens its cell's extent.

use craton_functions::condition::Relation;
use craton_geometry::Predicate;
use craton_index::rtree::{Envelope, PackedRTree, QueryBox, SearchBuffers};
use craton_index::{EMPTY_ENVELOPE, Metric, Partitioner, Position, ThreadPool};
use craton_types::query_error;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;

use super::spec::{SideKeys, distance_probes_for};

/// The cell of rows that are NULL or empty. Under `ST_Equals`, empty geometries match each other there.
pub(super) const CELL_OF_EMPTY_ROWS: usize = 0;

pub(super) fn is_empty_envelope(envelope: &Envelope<3>) -> bool {
    envelope[0][0] > envelope[1][0]
}

pub(super) fn centre([min, max]: &Envelope<3>) -> Position {
    [0, 1, 2]
        .map(|axis| min[axis] / 2.0 + max[axis] / 2.0)
        .map(|at| if at.is_nan() { 0.0 } else { at })
}

pub(super) fn union(a: &Envelope<3>, b: &Envelope<3>) -> Envelope<3> {
    [
        [0, 1, 2].map(|axis| a[0][axis].min(b[0][axis])),
        [0, 1, 2].map(|axis| a[1][axis].max(b[1][axis])),
    ]
}

/// The envelope of each row of one input, widened by the row's radius if it has one.
pub(super) fn envelopes_of(
    side: &SideKeys,
    relation: &Relation,
    batch: &RecordBatch,
) -> Result<Vec<Envelope<3>>> {
    let probes = distance_probes_for(relation, side.geometries(batch)?)?;
    let radii = side.radii(relation, batch)?;
    let mut buffers = Default::default();
    let mut envelope = |row: usize| -> craton_geometry::Result<Envelope<3>> {
        if let (Relation::Topological(_), Some([x, y])) = (relation, probes.own.finite_point(row)) {
            return Ok([[x, y, 0.0]; 2]);
        }
        let Some((bounded, lon_lat)) =
            probes.get(row, &mut buffers)?.filter(|it| !it.0.bounds.is_empty())
        else {
            return Ok(EMPTY_ENVELOPE);
        };
        let Some(metric) = relation.metric() else {
            let bounds = match relation {
                Relation::Spherical(_) => craton_sphere::bounds(&bounded)?,
                _ => bounded.bounds,
            };
            return Ok([bounds.min, bounds.max].map(|[x, y]| [x, y, 0.0]));
        };
        let [min, max] = metric.envelope(&bounded, lon_lat)?;
        let margin = metric.search_radius(radii.get(row).map_or(0.0, |it| it.max(0.0)));
        Ok([min.map(|at| (at - margin).next_down()), max.map(|at| (at + margin).next_up())])
    };
    let mut envelopes = Vec::with_capacity(probes.own.len());
    for row in 0..probes.own.len() {
        envelopes.push(envelope(row).map_err(query_error)?);
    }
    Ok(envelopes)
}

/// The one cell that holds a row of the partitioned side.
pub(super) fn cell_of(partitioner: &Partitioner, envelope: &Envelope<3>) -> usize {
    if is_empty_envelope(envelope) {
        CELL_OF_EMPTY_ROWS
    } else {
        partitioner.cell_of(centre(envelope))
    }
}

/// Whether a row with no envelope can match another.
pub(super) fn matches_empty_rows(relation: &Relation) -> bool {
    relation.predicate() == Some(Predicate::Equals)
}

/// Finds the cells to which the rows of the replicated side must be copied.
pub(super) struct CellRouter {
    extents: PackedRTree<3>,
    matches_empty_rows: bool,
}

impl CellRouter {
    pub fn new(extents: &[Envelope<3>], relation: &Relation) -> Self {
        Self {
            extents: PackedRTree::new(extents, ThreadPool::SERIAL),
            matches_empty_rows: matches_empty_rows(relation),
        }
    }

    /// Pairs each row with each cell whose extent lies within `radius` of the row's envelope.
    pub fn routes(
        &self,
        envelopes: &[Envelope<3>],
        radius: impl Fn(&Envelope<3>) -> f64,
    ) -> Vec<(usize, usize)> {
        let query = |envelope: &Envelope<3>| QueryBox {
            envelope: *envelope,
            squared_radius: if is_empty_envelope(envelope) {
                -1.0
            } else {
                radius(envelope).powi(2)
            },
        };
        let mut queries: Vec<QueryBox<3>> = envelopes.iter().map(query).collect();
        let mut search = SearchBuffers::default();
        self.extents.search(&mut queries, usize::MAX, &mut search);
        let mut routes: Vec<_> =
            search.hits().iter().map(|hit| (hit.query as usize, hit.row as usize)).collect();
        if self.matches_empty_rows {
            let empty_rows = (0..envelopes.len()).filter(|row| is_empty_envelope(&envelopes[*row]));
            routes.extend(empty_rows.map(|row| (row, CELL_OF_EMPTY_ROWS)));
        }
        routes
    }
}

/// A sample of the rows among which nearest neighbours are sought, which bounds how far they can be.
pub(super) struct NeighbourSample {
    sample: Vec<Envelope<3>>,
    sample_tree: PackedRTree<3>,
}

impl NeighbourSample {
    pub fn new(sample: Vec<Envelope<3>>) -> Self {
        Self { sample_tree: PackedRTree::new(&sample, ThreadPool::SERIAL), sample }
    }

    /// A radius round `envelope` that holds the `k` nearest rows of anything inside it. The true
    /// neighbours are no further away than any `k` rows of the sample.
    pub fn search_radius(&self, envelope: &Envelope<3>, metric: &Metric, k: usize) -> f64 {
        let mut spans: Vec<f64> = Vec::new();
        self.sample_tree.nearest(envelope, |row, _| {
            let [min, max] = self.sample[row as usize];
            let span = |axis: usize| {
                (max[axis] - envelope[0][axis]).max(envelope[1][axis] - min[axis]).powi(2)
            };
            let span = span(0) + span(1) + span(2);
            spans.insert(spans.partition_point(|other| *other <= span), span);
            spans.truncate(k);
            spans.get(k.saturating_sub(1)).copied().unwrap_or(f64::INFINITY)
        });
        spans.get(k.saturating_sub(1)).map_or(f64::INFINITY, |span| {
            metric.search_radius(metric.max_point_distance(span.sqrt()))
        })
    }
}
