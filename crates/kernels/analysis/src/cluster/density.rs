//! DBSCAN, accelerated by a grid. Clustering by distance or by intersection is the case in which
//! every geometry is a core.
//!
//! Geometries whose first vertices share a small grid cell are all near one another. Working with
//! these *cliques* keeps dense data, where each has thousands of neighbours, from being quadratic.

use craton_geometry::{Bounded, Bounds, Geometry, Predicate, Result, Xy, distance};

use crate::box_index::BoxIndex;
use crate::disjoint_sets::DisjointSets;
use crate::{key_of, within_distance};

/// When two geometries are neighbours.
#[derive(Debug, Clone, Copy)]
pub enum Adjacency {
    /// They share a point.
    Intersects,
    /// They are at most this far apart. It must be finite and not negative.
    Within(f64),
}

impl Adjacency {
    fn distance(self) -> f64 {
        match self {
            Self::Intersects => 0.0,
            Self::Within(distance) => distance,
        }
    }

    /// Positions with the same cell are near one another.
    fn cell(self, position: Xy) -> (bool, [u64; 2]) {
        // A cell's diagonal is 0.99 of the distance, which leaves room for the division's rounding.
        let side = self.distance() * 0.7;
        let cell = position.map(|ordinate| (ordinate / side).floor());
        let is_precise = side.is_normal() && cell.iter().all(|number| number.abs() < 1e12);
        (is_precise, key_of(if is_precise { cell } else { position }))
    }
}

/// The cluster of each geometry, numbered from 0 in order of appearance, or `None` for noise.
///
/// A geometry with `least_neighbours` neighbours, itself included, is a *core*. Cores that are
/// neighbours share a cluster, and any other geometry joins the first core that it is near. An empty
/// geometry is its own only neighbour.
pub fn by_density(
    geometries: &[Geometry<'_>],
    adjacency: Adjacency,
    least_neighbours: usize,
) -> Result<Vec<Option<u32>>> {
    let items: Vec<_> = geometries.iter().map(|geometry| Bounded::new(*geometry)).collect();
    items.iter().try_for_each(Bounded::check_finite)?;
    let cliques = Cliques::new(&items, adjacency);
    let is_core = cliques.find_cores(least_neighbours)?;
    let mut clusters = cliques.link_cores(&is_core)?;
    let cores = cliques.attach_to_cores(&is_core)?;
    let mut numbers = vec![None; items.len()];
    let mut count = 0;
    let mut number = |core: u32| {
        *numbers[clusters.find(core) as usize].get_or_insert_with(|| {
            count += 1;
            count - 1
        })
    };
    Ok(cores.into_iter().map(|core| core.map(&mut number)).collect())
}

struct Cliques<'a> {
    items: &'a [Bounded<'a>],
    adjacency: Adjacency,
    /// The rows of each clique in turn, ascending within each.
    rows: Vec<u32>,
    starts: Vec<usize>,
    boxes: Vec<Bounds>,
    tree: BoxIndex,
}

impl<'a> Cliques<'a> {
    fn new(items: &'a [Bounded<'a>], adjacency: Adjacency) -> Self {
        let cell = |(row, item): (u32, &Bounded<'_>)| {
            let mut first = None;
            item.geometry.for_each_sequence(|coords| first = first.or(coords.positions().next()));
            first.map(|position| (adjacency.cell(position), row))
        };
        let mut cells: Vec<_> = (0..).zip(items).filter_map(cell).collect();
        cells.sort_unstable();
        let mut starts = vec![0];
        let mut boxes = Vec::new();
        for clique in cells.chunk_by(|a, b| a.0 == b.0) {
            starts.push(starts[boxes.len()] + clique.len());
            let member_boxes = clique.iter().map(|(_, row)| items[*row as usize].bounds);
            boxes.push(member_boxes.fold(Bounds::EMPTY, |all, one| all.union(&one)));
        }
        let rows = cells.into_iter().map(|(_, row)| row).collect();
        Self { items, adjacency, rows, starts, tree: BoxIndex::new(&boxes), boxes }
    }

    fn members(&self, clique: u32) -> &[u32] {
        &self.rows[self.starts[clique as usize]..self.starts[clique as usize + 1]]
    }

    fn search_box(&self, row: u32) -> Bounds {
        within_distance(self.items[row as usize].bounds, self.adjacency.distance())
    }

    /// Calls `visit` for each clique that is `wanted`, with the cliques that may be near it.
    fn for_each(
        &self,
        wanted: impl Fn(&[u32]) -> bool,
        mut visit: impl FnMut(u32, &[u32]) -> Result<()>,
    ) -> Result<()> {
        let mut found = Vec::new();
        for clique in (0..self.boxes.len() as u32).filter(|clique| wanted(self.members(*clique))) {
            found.clear();
            self.tree.search(
                &within_distance(self.boxes[clique as usize], self.adjacency.distance()),
                &mut found,
            );
            visit(clique, &found)?;
        }
        Ok(())
    }

    /// The members of `clique` that are near `row` and pass `filter`, ascending.
    fn neighbours(
        &self,
        row: u32,
        clique: u32,
        filter: impl Fn(u32) -> bool,
    ) -> impl Iterator<Item = Result<u32>> {
        let window = self.search_box(row);
        let is_near_clique = window.intersects(&self.boxes[clique as usize]);
        let members = if is_near_clique { self.members(clique) } else { &[] };
        members.iter().copied().filter_map(move |other| {
            let a = &self.items[row as usize];
            let b = &self.items[other as usize];
            let is_near = match self.adjacency {
                _ if !(filter(other) && window.intersects(&b.bounds)) => Ok(false),
                Adjacency::Intersects => Predicate::Intersects.holds(a, b),
                Adjacency::Within(most) => {
                    Ok(distance::between(a.geometry, b.geometry).is_some_and(|gap| gap <= most))
                }
            };
            is_near.map(|is_near| is_near.then_some(other)).transpose()
        })
    }

    fn find_cores(&self, least_neighbours: usize) -> Result<Vec<bool>> {
        let mut is_core: Vec<_> = self
            .items
            .iter()
            .map(|item| least_neighbours <= 1 || !item.bounds.is_empty())
            .collect();
        let is_small = |members: &[u32]| members.len() < least_neighbours;
        self.for_each(is_small, |clique, nearby| {
            let members = self.members(clique);
            let most: usize = nearby.iter().map(|other| self.members(*other).len()).sum();
            for &row in members {
                let others = nearby.iter().filter(|other| **other != clique);
                let mut found = others.flat_map(|other| self.neighbours(row, *other, |_| true));
                is_core[row as usize] = most >= least_neighbours
                    && (found.by_ref().take(least_neighbours - members.len()))
                        .try_fold(members.len(), |count, next| next.map(|_| count + 1))?
                        == least_neighbours;
            }
            Ok(())
        })?;
        Ok(is_core)
    }

    fn link_cores(&self, is_core: &[bool]) -> Result<DisjointSets> {
        let is_core = |row: u32| is_core[row as usize];
        let cores = |clique| self.members(clique).iter().copied().filter(|row| is_core(*row));
        let mut clusters = DisjointSets::new(self.items.len());
        let has_core = |members: &[u32]| members.iter().any(|row| is_core(*row));
        self.for_each(has_core, |clique, nearby| {
            let Some(first) = cores(clique).next() else { return Ok(()) };
            cores(clique).for_each(|core| clusters.join(first, core));
            for &other in nearby.iter().filter(|other| **other < clique) {
                let Some(other_first) = cores(other).next() else { continue };
                if clusters.find(first) != clusters.find(other_first) {
                    let mut links =
                        cores(clique).flat_map(|row| self.neighbours(row, other, is_core));
                    if links.next().transpose()?.is_some() {
                        clusters.join(first, other_first);
                    }
                }
            }
            Ok(())
        })?;
        Ok(clusters)
    }

    /// For each row, the core whose cluster it is in.
    fn attach_to_cores(&self, is_core: &[bool]) -> Result<Vec<Option<u32>>> {
        let is_core = |row: u32| is_core[row as usize];
        let mut cores: Vec<_> =
            (0..self.items.len() as u32).map(|row| is_core(row).then_some(row)).collect();
        let has_other = |members: &[u32]| !members.iter().all(|row| is_core(*row));
        self.for_each(has_other, |clique, nearby| {
            for &row in self.members(clique).iter().filter(|row| !is_core(**row)) {
                for &other in nearby {
                    let first = self.neighbours(row, other, is_core).next().transpose()?;
                    cores[row as usize] = cores[row as usize].into_iter().chain(first).min();
                }
            }
            Ok(())
        })?;
        Ok(cores)
    }
}
