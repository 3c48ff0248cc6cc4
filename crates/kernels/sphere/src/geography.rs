//! A shape on the sphere, with an index of its edges.

use std::ops::Range;
use std::sync::OnceLock;

use craton_geometry::geodesy::ring::enclosed_pole;
use craton_geometry::{Bounded, Bounds, Coords, Geometry, Result, Shape, Xy};

use crate::arc::{Arc, Meeting};
use crate::bounds::{all_longitudes, bounds_of_vertices};
use crate::edge_tree::{EdgeTree, Run};
use crate::path::{NorthCap, append_vertices, remove_polar_seams};
use crate::position::{canonical, key};

pub(crate) const EDGES_PER_RUN: usize = 8;
/// Across more degrees of longitude than this, a box that allows for any arc is too loose, so each edge is bounded.
const NARROW: f64 = 45.0;

/// A geometry whose edges are great-circle arcs, prepared for any number of tests. Threads may share it.
///
/// It stands for the union of its parts, however those overlap. A polygon holds what an odd number of its rings enclose.
/// Z and M take no part.
#[derive(Debug)]
pub struct Geography {
    /// The canonical vertices of all chains. A point is there twice, as an edge of no length.
    pub(crate) vertices: Vec<Xy>,
    pub(crate) chains: Vec<Chain>,
    /// The rings that enclose or reach the north pole, each with the index of its chain.
    pub(crate) caps: Vec<(u32, NorthCap)>,
    /// The sorted keys of the positions at which an odd number of lines end.
    pub(crate) line_boundary: Vec<[u64; 2]>,
    pub(crate) tree: EdgeTree,
    /// Covers the inside of its polygons too.
    pub(crate) bounds: Bounds,
    pub(crate) own_contacts: OnceLock<Vec<Contact>>,
}

/// A point, a line or a ring. Only a ring that is all seam has no edges.
#[derive(Debug, Clone)]
pub(crate) struct Chain {
    pub edges: Range<u32>,
    /// For a ring, the index of the chain that is its polygon's shell.
    pub shell: Option<u32>,
}

/// One edge of a geography.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Edge {
    /// The index of its first vertex.
    pub start: u32,
    pub chain: u32,
}

/// Two edges that meet.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Contact {
    pub edges: [Edge; 2],
    pub meeting: Meeting,
}

/// A box that covers a geography. What [`Geography::new`] refuses is an error.
#[inline]
pub fn bounds(bounded: &Bounded<'_>) -> Result<Bounds> {
    let Bounds { min, max } = bounded.bounds;
    let is_plain = bounded.is_finite && min[1] >= -90.0 && max[1] <= 90.0;
    if is_plain && bounded.geometry.as_point().is_some() {
        Ok(Bounds::of_point(canonical(min)))
    } else if is_plain && max[0] - min[0] < NARROW {
        Ok(bounds_of_vertices(&bounded.bounds))
    } else {
        Geography::new(bounded.geometry).map(|geography| geography.bounds)
    }
}

impl Geography {
    /// Prepares `geometry`. It refuses a position that is not on the globe, and an edge between opposite points.
    pub fn new(geometry: Geometry<'_>) -> Result<Self> {
        let mut geography = Self::empty();
        geography.vertices.reserve(geometry.bytes().len() / 16 + 1);
        let mut added = Ok(());
        geometry.for_each_part(&mut |part| {
            if added.is_ok() {
                added = geography.add_part(part);
            }
        });
        added?;
        geography.finish();
        Ok(geography)
    }

    pub(crate) fn empty() -> Self {
        Self {
            vertices: Vec::new(),
            chains: Vec::new(),
            caps: Vec::new(),
            line_boundary: Vec::new(),
            tree: EdgeTree::default(),
            bounds: Bounds::EMPTY,
            own_contacts: OnceLock::new(),
        }
    }

    /// About how many bytes it holds.
    pub fn memory_size(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.vertices[..])
            + size_of_val(&self.chains[..])
            + self.tree.memory_size()
            + self.own_contacts.get().map_or(0, |contacts| size_of_val(&contacts[..]))
    }

    fn add_part(&mut self, part: Geometry<'_>) -> Result<()> {
        let shell = Some(self.chains.len() as u32);
        match part.shape() {
            Shape::Polygon(mut rings) => rings.try_for_each(|ring| self.add_chain(ring, shell)),
            Shape::Point(path) | Shape::LineString(path) => self.add_chain(path, None),
            Shape::Collection(_) => Ok(()),
        }
    }

    fn add_chain(&mut self, path: Coords<'_>, shell: Option<u32>) -> Result<()> {
        let start = self.vertices.len();
        let leaves_map = append_vertices(path, &mut self.vertices)?;
        match self.vertices[start..] {
            [] => return Ok(()),
            [point] => self.vertices.push(point),
            [first, .., last] if shell.is_none() => {
                self.line_boundary.extend([first, last].map(key))
            }
            _ if leaves_map => {
                remove_polar_seams(&mut self.vertices, start);
                self.add_poles(path);
            }
            _ => {}
        }
        let end = self.vertices.len().saturating_sub(1).max(start);
        self.chains.push(Chain { edges: start as u32..end as u32, shell });
        Ok(())
    }

    /// Notes the poles that a ring encloses or reaches, which its edges alone do not show.
    fn add_poles(&mut self, ring: Coords<'_>) {
        let reached = ring.positions().map(|[_, latitude]| latitude).filter(|at| at.abs() == 90.0);
        for pole in reached.chain(enclosed_pole(ring)) {
            self.bounds = self.bounds.union(&all_longitudes(Bounds::of_point([0.0, pole])));
        }
        self.caps.extend(NorthCap::of(ring).map(|cap| (self.chains.len() as u32, cap)));
    }

    fn finish(&mut self) {
        const FEW_CHAINS: usize = 4;
        let mut runs = Vec::with_capacity(self.vertices.len() / EDGES_PER_RUN + self.chains.len());
        for (chain, Chain { edges, .. }) in (0..).zip(&self.chains) {
            for start in edges.clone().step_by(EDGES_PER_RUN) {
                let edges = start..edges.end.min(start + EDGES_PER_RUN as u32);
                runs.push(Run { bounds: self.bounds_of(edges.clone()), edges, chain });
            }
        }
        self.tree = EdgeTree::new(runs, self.chains.len() > FEW_CHAINS);
        self.bounds = self.bounds.union(&self.tree.bounds());
        self.line_boundary.sort_unstable();
        let odd = self.line_boundary.chunk_by(|a, b| a == b).filter(|ends| ends.len() % 2 == 1);
        self.line_boundary = odd.map(|ends| ends[0]).collect();
    }

    /// A box that covers some successive edges.
    pub(crate) fn bounds_of(&self, edges: Range<u32>) -> Bounds {
        let vertices = self.vertices[edges.start as usize..=edges.end as usize].iter();
        let corners = vertices.fold(Bounds::EMPTY, |all, at| all.union(&Bounds::of_point(*at)));
        if corners.max[0] - corners.min[0] < NARROW {
            bounds_of_vertices(&corners)
        } else {
            edges.fold(Bounds::EMPTY, |all, start| all.union(&self.arc(start).bounds()))
        }
    }

    /// The edge that starts at a vertex.
    #[inline]
    pub(crate) fn arc(&self, start: u32) -> Arc {
        Arc::new(self.vertices[start as usize], self.vertices[start as usize + 1])
    }

    /// The index of the shell of the polygon that a chain bounds, if it is a ring.
    #[inline]
    pub(crate) fn shell_of(&self, chain: u32) -> Option<u32> {
        self.chains[chain as usize].shell
    }

    /// The first edge of each chain that has one.
    pub(crate) fn first_edges(&self) -> impl Iterator<Item = Edge> {
        let chains = (0..).zip(&self.chains).filter(|(_, chain)| !chain.edges.is_empty());
        chains.map(|(chain, Chain { edges, .. })| Edge { start: edges.start, chain })
    }

    pub(crate) fn has_rings(&self) -> bool {
        self.chains.iter().any(|chain| chain.shell.is_some())
    }

    pub(crate) fn is_line_boundary(&self, position: Xy) -> bool {
        self.line_boundary.binary_search(&key(position)).is_ok()
    }
}
