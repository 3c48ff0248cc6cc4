//! The part of one shape that lies inside, or outside, all its neighbours together.
//!
//! Polygons that share edges are merged before they are taken away. Taking them away one by one
//! would round a vertex onto each shared edge, and leave a sliver along it.

use craton_geometry::overlay::Overlay;
use craton_geometry::{
    Bounds, Coord, Dimensions, InvalidGeometry, Kind, Location, Predicate, Result, Wkb, construct,
};
use craton_index::ThreadPool;

use super::shape::Shape;
use crate::dissolve;
use crate::edges::{self, Edge};

/// Up to this many neighbours that share no edge are taken away one by one, which needs no union.
const MOST_IN_TURN: usize = 12;

/// What the edges that neighbours share say about a shape.
#[derive(PartialEq, Eq)]
enum SharedEdges {
    /// The neighbours share no edge near the shape.
    Absent,
    Present,
    /// Every edge that meets the shape is shared, so the neighbours cover it.
    Covering,
}

/// What is left of `shape` outside `others`, if anything may be.
pub(super) fn outside(shape: &Shape<'_>, others: &mut [&Shape<'_>]) -> Result<Option<Wkb>> {
    let shared_edges = shared_edges(shape, others)?;
    if shared_edges == SharedEdges::Covering {
        return Ok(None);
    }
    if shared_edges == SharedEdges::Present || others.len() > MOST_IN_TURN {
        return with_union(Overlay::Difference, shape, others);
    }
    // The order decides how crossings are rounded, so it must not be that in which rows came.
    others.sort_unstable_by_key(|other| other.geometry().bytes());
    let Some((first, rest)) = others.split_first() else {
        return Ok(Some(shape.geometry().into()));
    };
    let mut left = shape.overlay(Overlay::Difference, first)?;
    for other in rest {
        let next = Shape::new(left.view()?)?.overlay(Overlay::Difference, other)?;
        left = next;
    }
    Ok(Some(left))
}

/// The part of `shape` in any of `others`, if there may be one.
pub(super) fn inside(shape: &Shape<'_>, others: &[&Shape<'_>]) -> Result<Option<Wkb>> {
    if let [only] = others {
        return shape.overlay(Overlay::Intersection, only).map(Some);
    }
    let takes_z = others.iter().any(|other| shape.takes_z_from(other));
    if !takes_z && shared_edges(shape, others)? == SharedEdges::Covering {
        return Ok(Some(shape.geometry().into()));
    }
    with_union(Overlay::Intersection, shape, others)
}

/// The number of polygons that cover a point changes only across an edge that no opposite edge cancels.
/// So if no such edge meets a part of the shape, that part is covered wholly or not at all.
fn shared_edges(shape: &Shape<'_>, others: &[&Shape<'_>]) -> Result<SharedEdges> {
    if others.len() < 2 || !others.iter().all(|other| other.is_area()) {
        return Ok(SharedEdges::Absent);
    }
    let mut near = Vec::new();
    for other in others {
        edges::append_near(other.geometry(), &shape.bounded.bounds, &mut near);
    }
    near.sort_unstable_by_key(Edge::key);
    let is_cancelled = |same: &&[Edge]| {
        2 * same.iter().filter(|edge| edge.has_inside_on_right).count() == same.len()
    };
    let groups = near.chunk_by(|a, b| a.key() == b.key());
    let (cancelled, open): (Vec<_>, Vec<_>) = groups.partition(is_cancelled);
    if cancelled.is_empty() {
        return Ok(SharedEdges::Absent);
    }
    let boundary = Wkb::build(Dimensions::Xy, |writer| {
        writer.header(Kind::MultiLineString);
        writer.count(open.len());
        for same in &open {
            writer.header(Kind::LineString);
            writer.path(same[0].ends().map(|[x, y]| Coord::xy(x, y)));
        }
    });
    if shape.holds(Predicate::Intersects, &Shape::new(boundary.view()?)?)? {
        return Ok(SharedEdges::Present);
    }
    let is_covered = |point| {
        others.iter().any(|other| {
            other.bounded.bounds.covers(&Bounds::of_point(point))
                && other.locate(point) != Location::Exterior
        })
    };
    let mut are_all_covered = true;
    shape.geometry().for_each_sequence(|coords| {
        are_all_covered = are_all_covered && coords.positions().next().is_none_or(is_covered);
    });
    Ok(if are_all_covered { SharedEdges::Covering } else { SharedEdges::Present })
}

/// The overlay of `shape` and the union of `others`. It is `None` if there are none.
fn with_union(operation: Overlay, shape: &Shape<'_>, others: &[&Shape<'_>]) -> Result<Option<Wkb>> {
    let trimmed: Vec<Option<Wkb>> =
        others.iter().map(|other| trimmed(other, shape)).collect::<Result<_>>()?;
    let mut geometries = Vec::with_capacity(others.len());
    for (other, trimmed) in others.iter().zip(&trimmed) {
        geometries.push(trimmed.as_ref().map_or(Ok(other.geometry()), Wkb::view)?);
    }
    let union = dissolve::union(&geometries, None, InvalidGeometry::Repair, ThreadPool::SERIAL)?;
    union.map(|union| shape.overlay(operation, &Shape::new(union.view()?)?)).transpose()
}

/// The part of a much larger area that is near `shape`, or `None` if cutting it would save little.
fn trimmed(area: &Shape<'_>, shape: &Shape<'_>) -> Result<Option<Wkb>> {
    const LARGE_BYTES: usize = 16 << 10;
    let is_large = area.geometry().bytes().len() > LARGE_BYTES + 4 * shape.geometry().bytes().len();
    let Bounds { min, max } = shape.bounded.bounds;
    let margin = (max[0] - min[0]).max(max[1] - min[1]) / 16.0;
    let window = shape.bounded.bounds.widened(margin);
    if !(is_large && area.is_area() && margin > 0.0) || window.covers(&area.bounded.bounds) {
        return Ok(None);
    }
    let rectangle = construct::rectangle(window.min, window.max);
    area.overlay(Overlay::Intersection, &Shape::new(rectangle.view()?)?).map(Some)
}
