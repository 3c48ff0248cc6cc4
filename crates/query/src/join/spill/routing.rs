//! Where rows lie, and which cells a right row must visit.

use craton_functions::condition::Relation;
use craton_geometry::Predicate;
use craton_index::rtree::{Envelope, PackedRTree, QueryBox, SearchBuffers};
use craton_index::{EMPTY_ENVELOPE, Metric, Position, ThreadPool};
use craton_types::query_error;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;

use crate::join::spec::{JoinSpec, SideKeys, places_for};

/// The cell of left rows that are NULL or empty.
pub(super) const CELL_OF_NOWHERE: usize = 0;

pub(in crate::join) fn is_nowhere(corners: &Envelope<3>) -> bool {
    corners[0][0] > corners[1][0]
}

pub(in crate::join) fn centre([min, max]: &Envelope<3>) -> Position {
    [0, 1, 2]
        .map(|axis| min[axis] / 2.0 + max[axis] / 2.0)
        .map(|at| if at.is_nan() { 0.0 } else { at })
}

pub(in crate::join) fn union(a: &Envelope<3>, b: &Envelope<3>) -> Envelope<3> {
    [
        [0, 1, 2].map(|axis| a[0][axis].min(b[0][axis])),
        [0, 1, 2].map(|axis| a[1][axis].max(b[1][axis])),
    ]
}

/// The box of each row of one input, widened by its radius if it has one.
pub(in crate::join) fn boxes_of(
    side: &SideKeys,
    relation: &Relation,
    batch: &RecordBatch,
) -> Result<Vec<Envelope<3>>> {
    let places = places_for(relation, side.geometries(batch)?)?;
    let radii = side.radii(relation, batch)?;
    let mut buffers = Default::default();
    let corners = |row: usize| {
        let Some((bounded, lon_lat)) =
            places.get(row, &mut buffers)?.filter(|it| !it.0.bounds.is_empty())
        else {
            return Ok(EMPTY_ENVELOPE);
        };
        let Some(metric) = relation.metric() else {
            return Ok([bounded.bounds.min, bounded.bounds.max].map(|[x, y]| [x, y, 0.0]));
        };
        let [min, max] = metric.envelope(&bounded, lon_lat)?;
        let reach = metric.search_radius(radii.get(row).map_or(0.0, |it| it.max(0.0)));
        Ok([min.map(|at| (at - reach).next_down()), max.map(|at| (at + reach).next_up())])
    };
    (0..places.own.len()).map(corners).collect::<craton_geometry::Result<_>>().map_err(query_error)
}

/// The extents of the left input's cells, and the boxes of a sample of its rows.
pub(in crate::join) struct Router {
    cells: PackedRTree<3>,
    sample: Vec<Envelope<3>>,
    sample_tree: PackedRTree<3>,
}

impl Router {
    pub fn new(extents: &[Envelope<3>], sample: Vec<Envelope<3>>) -> Self {
        Self {
            cells: PackedRTree::new(extents, ThreadPool::SERIAL),
            sample_tree: PackedRTree::new(&sample, ThreadPool::SERIAL),
            sample,
        }
    }

    /// Each row of a batch of the right input, with each cell in which it may have a match.
    pub fn routes(&self, spec: &JoinSpec, batch: &RecordBatch) -> Result<Vec<(usize, usize)>> {
        let boxes = boxes_of(&spec.right, &spec.relation, batch)?;
        let mut search = SearchBuffers::default();
        let window = |corners: &Envelope<3>| {
            let squared_radius = match &spec.relation {
                _ if is_nowhere(corners) => -1.0,
                // A filter may turn down any row of the sample.
                Relation::Nearest(..) if spec.filter.is_some() => f64::INFINITY,
                Relation::Nearest(metric, k) => self.reach_of_nearest(corners, metric, *k).powi(2),
                _ => 0.0,
            };
            QueryBox { envelope: *corners, squared_radius }
        };
        let mut windows: Vec<QueryBox<3>> = boxes.iter().map(window).collect();
        self.cells.search(&mut windows, usize::MAX, &mut search);
        let mut routes: Vec<_> =
            search.hits().iter().map(|found| (found.query as usize, found.row as usize)).collect();
        if spec.relation == Relation::Topological(Predicate::Equals) {
            routes.extend(
                (0..boxes.len())
                    .filter(|row| is_nowhere(&boxes[*row]))
                    .map(|row| (row, CELL_OF_NOWHERE)),
            );
        }
        Ok(routes)
    }

    /// A gap within which the `k` nearest rows lie: any `k` rows of the sample bound it.
    pub fn reach_of_nearest(&self, corners: &Envelope<3>, metric: &Metric, k: usize) -> f64 {
        let mut spans: Vec<f64> = Vec::new();
        self.sample_tree.nearest(corners, |row, _| {
            let [min, max] = self.sample[row as usize];
            let span = |axis: usize| {
                (max[axis] - corners[0][axis]).max(corners[1][axis] - min[axis]).powi(2)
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
