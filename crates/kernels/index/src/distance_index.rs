//! The indexed side of a distance or nearest-neighbour join.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use arrow_array::BinaryViewArray;
use craton_geometry::geodesy::Surface;
use craton_geometry::{Bounds, Geometry, Result};

use crate::ThreadPool;
use crate::capsules::CapsuleTree;
use crate::geometry_index::{Class, GeometryIndex, Strategy};
use crate::metric::{EMPTY_ENVELOPE, Metric, leading};
use crate::rtree::{Envelope, PackedRTree};

pub(crate) enum Tree {
    Plane(PackedRTree<2>),
    Space(PackedRTree<3>),
}

/// A [`GeometryIndex`] with a tree of its rows under one metric. Threads may share it.
pub struct DistanceIndex {
    pub(crate) rows: Arc<GeometryIndex>,
    lon_lat: BinaryViewArray,
    pub(crate) metric: Metric,
    pub(crate) tree: Tree,
    pub(crate) radii: Option<Vec<f64>>,
    pub(crate) tie_breaks: Vec<u64>,
    /// Whether each box in the tree is just its row's point.
    pub(crate) holds_only_points: bool,
    capsules: OnceLock<Result<CapsuleTree>>,
}

impl DistanceIndex {
    /// Indexes `rows` for a search within a distance. With `radii`, each row has a distance of its own
    /// to match within, and a negative one matches nothing. `lon_lat` is as in [`DistanceProbes`](crate::DistanceProbes).
    pub fn within(
        rows: Arc<GeometryIndex>,
        lon_lat: BinaryViewArray,
        metric: Metric,
        radii: Option<Vec<f64>>,
    ) -> Result<Self> {
        Self::new(rows, lon_lat, metric, radii, Vec::new(), &[])
    }

    /// Indexes `rows` for nearest-neighbour searches, which ask for at most `k` rows if that is
    /// given. Of equally near rows, the one with the least of `tie_breaks` wins, and then the
    /// first.
    pub fn nearest(
        rows: Arc<GeometryIndex>,
        lon_lat: BinaryViewArray,
        metric: Metric,
        k: Option<usize>,
        tie_breaks: Vec<u64>,
    ) -> Result<Self> {
        let k = if rows.strategy == Strategy::BruteForce { None } else { k };
        let is_left_out = k.map_or_else(Vec::new, |k| repeats_beyond(&rows, k, &tie_breaks));
        Self::new(rows, lon_lat, metric, None, tie_breaks, &is_left_out)
    }

    fn new(
        rows: Arc<GeometryIndex>,
        lon_lat: BinaryViewArray,
        metric: Metric,
        radii: Option<Vec<f64>>,
        tie_breaks: Vec<u64>,
        is_left_out: &[bool],
    ) -> Result<Self> {
        let is_brute_force = rows.strategy == Strategy::BruteForce;
        let envelope = |row: usize| -> Result<Envelope<3>> {
            let radius = radii.as_ref().map(|radii| radii[row]);
            if matches!(rows.classes[row], Class::Null | Class::Empty)
                || radius.is_some_and(|radius| radius < 0.0)
                || is_left_out.get(row) == Some(&true)
            {
                return Ok(EMPTY_ENVELOPE);
            }
            let [min, max] =
                metric.envelope(&rows.get(row as u32)?, Geometry::reopen(lon_lat.value(row))?)?;
            Ok(
                match radius
                    .map(|radius| metric.search_radius(radius))
                    .or(is_brute_force.then_some(0.0))
                {
                    None => [min, max],
                    Some(_) if is_brute_force => [EMPTY_ENVELOPE[1], EMPTY_ENVELOPE[0]],
                    Some(margin) => [
                        min.map(|at| (at - margin).next_down()),
                        max.map(|at| (at + margin).next_up()),
                    ],
                },
            )
        };
        let tree = match metric {
            Metric::Planar => Tree::Plane(tree_of((0..rows.len()).map(envelope), &rows.pool)?),
            _ => Tree::Space(tree_of((0..rows.len()).map(envelope), &rows.pool)?),
        };
        let are_points = rows
            .classes
            .iter()
            .all(|class| matches!(class, Class::Point | Class::Null | Class::Empty));
        let holds_only_points = are_points && radii.is_none() && !is_brute_force;
        let capsules = OnceLock::new();
        Ok(Self { rows, lon_lat, metric, tree, radii, tie_breaks, holds_only_points, capsules })
    }

    /// Whether capsules can bound its distances. They are drawn in the geometries' own coordinates.
    pub(crate) fn allows_capsules(&self) -> bool {
        let is_in_degrees = |surface: &Surface| {
            surface.has_straight_edges && surface.projection.is_none() && self.radii.is_none()
        };
        !self.rows.tests_every_pair() && self.metric.surface().is_none_or(is_in_degrees)
    }

    /// The capsules of the rows, and a margin in their coordinates that holds all within `radius` of
    /// a probe's box. It is `None` where the margin would pass a pole or the antimeridian.
    pub(crate) fn capsules_near(
        &self,
        probe: &Bounds,
        radius: f64,
    ) -> Result<Option<(&CapsuleTree, f64)>> {
        let own_radius =
            |row: usize| self.radii.as_ref().map_or(0.0, |it| self.metric.search_radius(it[row]));
        let tree = self.capsules.get_or_init(|| self.rows.build_capsules(own_radius));
        let tree = tree.as_ref().map_err(Clone::clone)?;
        let reach = self.metric.search_radius(radius);
        if self.metric.is_planar() {
            return Ok(Some((tree, reach)));
        }
        // On the ground, the search radius is also an angle that no path of that length exceeds.
        let northwards = reach.to_degrees();
        let latitude = probe.min[1].abs().max(probe.max[1].abs()) + northwards;
        let eastwards = northwards / latitude.to_radians().cos();
        let widest = (probe.max[0] - tree.extent.min[0]).max(tree.extent.max[0] - probe.min[0]);
        let is_plain = latitude < 90.0 && widest + eastwards < 360.0;
        Ok(is_plain.then(|| (tree, northwards.hypot(eastwards))))
    }

    /// The geometry in `row`, which must not be NULL, in longitude and latitude.
    #[inline]
    pub(crate) fn lon_lat_of(&self, row: u32) -> Result<Geometry<'_>> {
        Geometry::reopen(self.lon_lat.value(row as usize))
    }

    /// The number by which `row` is ranked among equally near ones.
    #[inline]
    pub fn tie_break(&self, row: u32) -> u64 {
        self.tie_breaks.get(row as usize).copied().unwrap_or_default()
    }
}

/// For each row, whether it is a point that `k` others at the same place precede, and so is never among
/// the nearest. Geocoded data has thousands at one place, which each search would have to rank.
fn repeats_beyond(rows: &GeometryIndex, k: usize, tie_breaks: &[u64]) -> Vec<bool> {
    const LEAST_WORTH_SORTING: usize = 8;
    let points = (0..rows.len()).filter(|row| rows.classes[*row] == Class::Point);
    let points = points.map(|row| (rows.boxes[row].min.map(f64::to_bits), row));
    // Counting by hash finds the few rows that may be repeats, in a byte for each.
    let mut counts = vec![0_u8; rows.len().next_power_of_two()];
    let hasher = foldhash::fast::FixedState::default();
    let last = counts.len() - 1;
    let slot = |point: [u64; 2]| hasher.hash_one(point) as usize & last;
    points
        .clone()
        .for_each(|(point, _)| counts[slot(point)] = counts[slot(point)].saturating_add(1));
    let least = k.saturating_add(1).clamp(LEAST_WORTH_SORTING, u8::MAX.into());
    let crowded = points.filter(|(point, _)| usize::from(counts[slot(*point)]) >= least);
    let mut crowded: Vec<_> =
        crowded.map(|(point, row)| (point, tie_breaks.get(row), row)).collect();
    crowded.sort_unstable();
    let mut is_beyond = vec![false; rows.len()];
    for (_, _, row) in
        crowded.chunk_by(|a, b| a.0 == b.0).flat_map(|repeats| repeats.iter().skip(k))
    {
        is_beyond[*row] = true;
    }
    is_beyond
}

fn tree_of<const D: usize>(
    boxes: impl Iterator<Item = Result<Envelope<3>>>,
    pool: &ThreadPool,
) -> Result<PackedRTree<D>> {
    Ok(PackedRTree::new(
        &boxes.map(|envelope| envelope.map(leading)).collect::<Result<Vec<_>>>()?,
        pool,
    ))
}
