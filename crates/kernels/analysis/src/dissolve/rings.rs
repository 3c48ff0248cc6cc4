//! Polygonization: linking directed edges into rings, and rings into polygons.

use std::cmp::Ordering;

use craton_geometry::locate::Crossings;
use craton_geometry::orientation::{is_clockwise, side};
use craton_geometry::{Bounds, Coords, Dimensions, Kind, Location, Wkb, Xy, interrupt};

use super::shared_edges::Edge;
use crate::box_index::BoxIndex;
use crate::{HashMap, key_of};

struct Ring {
    ordinates: Vec<u8>,
    bounds: Bounds,
    is_shell: bool,
}

impl Ring {
    fn new(closed: &[Xy]) -> Self {
        let ordinates: Vec<_> =
            closed.as_flattened().iter().flat_map(|value| value.to_le_bytes()).collect();
        let coords = Coords::new(&ordinates, Dimensions::Xy);
        Self { bounds: coords.bounds(), is_shell: is_clockwise(coords), ordinates }
    }

    fn coords(&self) -> Coords<'_> {
        Coords::new(&self.ordinates, Dimensions::Xy)
    }

    /// Whether this ring encloses `other`, which must not cross it.
    fn encloses(&self, other: &Ring) -> bool {
        let mut locations = other.coords().positions().map(|position| {
            let mut crossings = Crossings::default();
            crossings.add(self.coords(), position);
            crossings.location()
        });
        locations.find(|location| *location != Location::Boundary) != Some(Location::Exterior)
    }
}

/// A multipolygon that has each of `edges` once, with clockwise shells and anticlockwise holes.
///
/// If they bound an area cleanly it is valid. If not, it is invalid or `None`.
pub(super) fn assemble(edges: &mut [Edge]) -> Option<Wkb> {
    let (shells, holes): (Vec<_>, Vec<_>) = trace(edges)?.into_iter().partition(|r| r.is_shell);
    let boxes: Vec<_> = shells.iter().map(|shell| shell.bounds).collect();
    let tree = BoxIndex::new(&boxes);
    let mut found = Vec::new();
    let mut polygons: Vec<Vec<&Ring>> = shells.iter().map(|shell| vec![shell]).collect();
    for hole in &holes {
        found.clear();
        tree.search(&hole.bounds, &mut found);
        found.retain(|shell| boxes[*shell as usize].covers(&hole.bounds));
        let width = |shell: &u32| boxes[*shell as usize].max[0] - boxes[*shell as usize].min[0];
        found.sort_unstable_by(|a, b| width(a).total_cmp(&width(b)));
        // The widest shell is the costliest to test, and it must hold the hole if no other does.
        let (widest, narrower) = found.split_last()?;
        let inner = narrower.iter().find(|shell| shells[**shell as usize].encloses(hole));
        polygons[*inner.unwrap_or(widest) as usize].push(hole);
    }
    Some(Wkb::build(Dimensions::Xy, |writer| {
        writer.header(Kind::MultiPolygon);
        writer.count(polygons.len());
        for rings in &polygons {
            writer.header(Kind::Polygon);
            writer.count(rings.len());
            rings.iter().for_each(|ring| writer.sequence(ring.coords()));
        }
    }))
}

/// Walks round each face, and cuts off a ring wherever the walk returns to a vertex.
fn trace(edges: &mut [Edge]) -> Option<Vec<Ring>> {
    edges.sort_unstable_by_key(|edge| (key_of(edge.from), key_of(edge.to)));
    let mut rings = Vec::new();
    let mut is_used = vec![false; edges.len()];
    // The index in `path` of each vertex that several edges leave.
    let mut path = Vec::new();
    let mut forks = HashMap::<[u64; 2], usize>::default();
    for start in 0..edges.len() {
        interrupt::check();
        if is_used[start] {
            continue;
        }
        path.clear();
        path.push(edges[start].from);
        forks.clear();
        forks.insert(key_of(edges[start].from), 0);
        let mut current = start;
        while !std::mem::replace(&mut is_used[current], true) {
            let edge = edges[current];
            let vertex = key_of(edges[current].to);
            let first = edges.partition_point(|other| key_of(other.from) < vertex);
            let count = edges[first..].iter().take_while(|other| other.from == edge.to).count();
            path.push(edge.to);
            if count > 1 || edge.to == path[0] {
                let index = *forks.entry(vertex).or_insert(path.len() - 1);
                if index < path.len() - 1 {
                    rings.push(Ring::new(&path[index..]));
                    let passed = path.drain(index + 1..).map(key_of);
                    passed.filter(|key| *key != vertex).for_each(|key| _ = forks.remove(&key));
                }
            }
            current = (first..first + count)
                .min_by(|a, b| compare_turns(&edge, edges[*a].to, edges[*b].to))?;
        }
        if current != start {
            return None;
        }
    }
    Some(rings)
}

/// Orders the edges that continue from `edge`, the sharpest right turn first.
fn compare_turns(edge: &Edge, a: Xy, b: Xy) -> Ordering {
    let turn = |end| side(edge.from, edge.to, end);
    turn(a).cmp(&turn(b)).then_with(|| side(edge.to, b, a))
}
