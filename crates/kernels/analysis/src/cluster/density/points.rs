//! DBSCAN of points, on a grid (Gunawan; Gan and Tao).
//!
//! A cell is so small that all its points are neighbours, and so large that a point's neighbours are
//! within two cells of it on each axis. The cells are kept in sorted order, and positions are read
//! from the column as they are needed, so a point costs about 40 bytes. On the ground, the grid has
//! three dimensions and holds the unit sphere.

use craton_geometry::{Geometry, Xy, interrupt};
use craton_index::rtree::Envelope;
use craton_index::{Metric, Probes};

use super::NOISE;
use crate::disjoint_sets::DisjointSets;

/// How many cells away, on each axis, a neighbour can be.
const REACH: i32 = 2;

/// For each row, a row that names its cluster, or [`NOISE`]. It is `None` unless every geometry is
/// a point that can be measured, and the distance suits a grid.
pub(super) fn clusters(
    points: &Probes,
    metric: &Metric,
    distance: f64,
    least_neighbours: usize,
) -> Option<Vec<u32>> {
    let space = Space { points, metric, distance, radius: metric.search_radius(distance) };
    Some(if metric.is_planar() {
        Grid::<2>::new(space)?.clusters(least_neighbours)
    } else {
        Grid::<3>::new(space)?.clusters(least_neighbours)
    })
}

/// The points, and the test for neighbours.
#[derive(Clone, Copy)]
struct Space<'a> {
    points: &'a Probes,
    metric: &'a Metric,
    distance: f64,
    /// The places of neighbours are never further apart than this.
    radius: f64,
}

/// A point, with its place in the space of the grid.
#[derive(Clone, Copy)]
struct Site {
    position: Xy,
    place: [f64; 3],
}

impl Space<'_> {
    fn try_site(&self, row: u32) -> Option<Site> {
        let with_z_or_m = || {
            let Probes::Wkb(wkb) = self.points else { return None };
            let position = Geometry::reopen(wkb.value(row as usize)).ok()?.as_point()?.position();
            position.iter().all(|at| at.is_finite()).then_some(position)
        };
        let position = self.points.finite_point(row as usize).or_else(with_z_or_m)?;
        Some(Site { position, place: self.metric.envelope_of_point(position).ok()?[0] })
    }

    /// The site of a row that is on the grid.
    fn site(&self, row: u32) -> Site {
        self.try_site(row).expect("the grid holds only rows that have a site")
    }

    fn are_near(&self, a: &Site, b: &Site) -> bool {
        let gap = gap_between(&[a.place; 2], &[b.place; 2]);
        if self.metric.max_point_distance(gap) <= self.distance {
            return true;
        }
        self.metric.surface().is_some_and(|surface| {
            gap <= self.radius
                && surface.ellipsoid.distance(a.position, b.position) <= self.distance
        })
    }

    /// Whether any of `a` is near any of `b`. Large sets are halved until their boxes are too far
    /// apart, or until they are small.
    fn any_near(&self, a: &mut [Site], b: &mut [Site]) -> bool {
        const FEW_PAIRS: usize = 256;
        if a.len() * b.len() <= FEW_PAIRS {
            return a.iter().any(|a| b.iter().any(|b| self.are_near(a, b)));
        }
        interrupt::check();
        let boxes = [envelope_of(a), envelope_of(b)];
        if gap_between(&boxes[0], &boxes[1]) > self.radius {
            return false;
        }
        let sides = (0..2).flat_map(|set| (0..3).map(move |axis| (set, axis)));
        let length = |(set, axis): (usize, usize)| boxes[set][1][axis] - boxes[set][0][axis];
        let longest = sides.max_by(|a, b| length(*a).total_cmp(&length(*b))).unwrap_or_default();
        if length(longest) == 0.0 {
            return self.are_near(&a[0], &b[0]);
        }
        let (set, axis) = longest;
        let (halved, other) = if set == 0 { (a, b) } else { (b, a) };
        let middle = halved.len() / 2;
        halved.select_nth_unstable_by(middle, |a, b| a.place[axis].total_cmp(&b.place[axis]));
        let (low, high) = halved.split_at_mut(middle);
        self.any_near(low, other) || self.any_near(high, other)
    }
}

fn envelope_of(sites: &[Site]) -> Envelope<3> {
    sites.iter().fold(craton_index::EMPTY_ENVELOPE, |[min, max], site| {
        let lower = std::array::from_fn(|axis| min[axis].min(site.place[axis]));
        [lower, std::array::from_fn(|axis| max[axis].max(site.place[axis]))]
    })
}

fn gap_between(a: &Envelope<3>, b: &Envelope<3>) -> f64 {
    let gap = |axis: usize| (a[0][axis] - b[1][axis]).max(b[0][axis] - a[1][axis]).max(0.0);
    (0..3).map(|axis| gap(axis).powi(2)).sum::<f64>().sqrt()
}

struct Grid<'a, const D: usize> {
    space: Space<'a>,
    /// The cells that hold points, ascending.
    cells: Vec<[i32; D]>,
    /// The rows of each cell in turn, ascending within each.
    rows: Vec<u32>,
    starts: Vec<u32>,
}

impl<'a, const D: usize> Grid<'a, D> {
    fn new(space: Space<'a>) -> Option<Self> {
        // A cell's diagonal leaves room for rounding, and for the flattening of the ellipsoid.
        let side = 0.96 * space.radius / (D as f64).sqrt();
        let diagonal = 1.001 * side * (D as f64).sqrt();
        let is_measurable = (1e-100..1e100).contains(&side);
        if !is_measurable || space.metric.max_point_distance(diagonal) > space.distance {
            return None;
        }
        let nulls = space.points.nulls();
        let is_present = |row: &u32| nulls.as_ref().is_none_or(|it| it.is_valid(*row as usize));
        let mut present =
            (0..u32::try_from(space.points.len()).ok()?).filter(is_present).peekable();
        let origin = space.try_site(*present.peek()?)?.place;
        let mut entries: Vec<([i32; D], u32)> = Vec::with_capacity(space.points.len());
        for row in present {
            interrupt::check();
            let place = space.try_site(row)?.place;
            let cell: [f64; D] =
                std::array::from_fn(|axis| ((place[axis] - origin[axis]) / side).floor());
            if cell.iter().any(|number| number.abs() >= f64::from(i32::MAX - REACH)) {
                return None;
            }
            entries.push((cell.map(|number| number as i32), row));
        }
        entries.sort_unstable();

        let by_cell = || entries.chunk_by(|a, b| a.0 == b.0);
        let count = by_cell().count();
        let mut cells = Vec::with_capacity(count);
        let mut starts = Vec::with_capacity(count + 1);
        starts.push(0);
        for members in by_cell() {
            starts.push(starts[cells.len()] + members.len() as u32);
            cells.push(members[0].0);
        }
        Some(Self { space, cells, rows: entries.iter().map(|(_, row)| *row).collect(), starts })
    }

    fn members(&self, cell: usize) -> &[u32] {
        &self.rows[self.starts[cell] as usize..self.starts[cell + 1] as usize]
    }

    /// Calls `visit` for each cell that is `wanted`, with the other cells that are within reach.
    ///
    /// Those lie in runs along the last axis. Each run's start only moves forward, so it is kept.
    fn for_each(&self, wanted: impl Fn(&[u32]) -> bool, mut visit: impl FnMut(usize, &[usize])) {
        let across = 2 * REACH + 1;
        let offset = |run: i32| -> [i32; D] {
            std::array::from_fn(|axis| run / across.pow(axis as u32) % across - REACH)
        };
        let mut runs: Vec<_> = (0..across.pow(D as u32 - 1)).map(|run| (offset(run), 0)).collect();
        let mut nearby = Vec::new();
        for cell in (0..self.cells.len()).filter(|cell| wanted(self.members(*cell))) {
            interrupt::check();
            nearby.clear();
            for (offset, start) in &mut runs {
                let first: [i32; D] =
                    std::array::from_fn(|axis| self.cells[cell][axis] + offset[axis]);
                let mut last = first;
                last[D - 1] += 2 * REACH;
                *start += self.cells[*start..].iter().take_while(|other| **other < first).count();
                let run = (*start..self.cells.len()).take_while(|other| self.cells[*other] <= last);
                nearby.extend(run.filter(|other| *other != cell));
            }
            visit(cell, &nearby);
        }
    }

    /// The members of some cells that pass `filter` and are near `row`.
    fn neighbours(
        &self,
        row: u32,
        cells: &[usize],
        filter: impl Fn(&u32) -> bool,
    ) -> impl Iterator<Item = u32> {
        let site = self.space.site(row);
        let members = cells.iter().flat_map(|cell| self.members(*cell)).copied().filter(filter);
        members.filter(move |other| self.space.are_near(&site, &self.space.site(*other)))
    }

    fn find_cores(&self, least_neighbours: usize) -> Vec<bool> {
        let mut is_core = vec![false; self.space.points.len()];
        self.rows.iter().for_each(|row| is_core[*row as usize] = true);
        let is_sparse = |members: &[u32]| members.len() < least_neighbours;
        self.for_each(is_sparse, |cell, nearby| {
            let missing = least_neighbours - self.members(cell).len();
            let most: usize = nearby.iter().map(|other| self.members(*other).len()).sum();
            for &row in self.members(cell) {
                is_core[row as usize] = most >= missing
                    && self.neighbours(row, nearby, |_| true).nth(missing - 1).is_some();
            }
        });
        is_core
    }

    fn clusters(&self, least_neighbours: usize) -> Vec<u32> {
        let is_core = self.find_cores(least_neighbours);
        let is_core = |row: &u32| is_core[*row as usize];
        let cores = |cell: usize| self.members(cell).iter().copied().filter(is_core);
        let mut sets = DisjointSets::new(self.space.points.len());
        let mut own_sites = Vec::new();
        let mut other_sites = Vec::new();
        self.for_each(
            |members| members.iter().any(is_core),
            |cell, nearby| {
                let Some(first) = cores(cell).next() else { return };
                cores(cell).for_each(|core| sets.join(first, core));
                own_sites.clear();
                own_sites.extend(cores(cell).map(|core| self.space.site(core)));
                for &other in nearby.iter().filter(|other| **other < cell) {
                    let Some(other_first) = cores(other).next() else { continue };
                    if sets.find(first) != sets.find(other_first) {
                        other_sites.clear();
                        other_sites.extend(cores(other).map(|core| self.space.site(core)));
                        if self.space.any_near(&mut own_sites, &mut other_sites) {
                            sets.join(first, other_first);
                        }
                    }
                }
            },
        );

        let mut clusters = vec![NOISE; self.space.points.len()];
        for core in self.rows.iter().copied().filter(is_core) {
            clusters[core as usize] = sets.find(core);
        }
        self.for_each(
            |members| !members.iter().all(is_core),
            |cell, nearby| {
                for &row in self.members(cell).iter().filter(|row| !is_core(row)) {
                    let first_core = cores(cell).chain(self.neighbours(row, nearby, is_core)).min();
                    clusters[row as usize] = first_core.map_or(NOISE, |core| sets.find(core));
                }
            },
        );
        clusters
    }
}
