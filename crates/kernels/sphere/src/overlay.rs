//! Set operations and repair. Results have neither Z nor M.

use craton_geometry::extract::{self, SIMPLE_KINDS};
use craton_geometry::overlay::Overlay;
use craton_geometry::{Bounds, Coord, Dimensions, Geometry, InvalidGeometry, Result, Wkb, Xy};

use crate::arrangement::{Arrangement, Section};
use crate::edge_tree::split_in_half;
use crate::geography::Geography;
use crate::locate::Cover;
use crate::rings::written;
use crate::{nesting, validity};

/// A geography that has been held to the policy for invalid geometry.
#[derive(Debug)]
pub struct Operand {
    geography: Geography,
    dimension: usize,
}

impl Operand {
    /// `geometry` under `policy`. An overlay reads any polygon as [`make_valid`] does, so repair needs no work of its own.
    pub fn new(geometry: Geometry<'_>, policy: InvalidGeometry) -> Result<Self> {
        let geography = Geography::new(geometry)?;
        if policy == InvalidGeometry::Error
            && let Some(defect) = validity::defect_of_prepared(geometry, &geography)?
        {
            return Err(craton_geometry::validity::invalid_operand(geometry, &defect.to_string()));
        }
        Ok(Self { geography, dimension: geometry.dimension() })
    }
}

/// The result of a set operation. As in the plane, it is closed, and has the lines and points at which the two only touch.
pub fn overlay(operation: Overlay, a: &Operand, b: &Operand) -> Result<Wkb> {
    let dimension = match operation {
        Overlay::Intersection => a.dimension.min(b.dimension),
        Overlay::Difference => a.dimension,
        Overlay::Union | Overlay::SymDifference => a.dimension.max(b.dimension),
    };
    combine(operation, [&a.geography, &b.geography], dimension)
}

/// The union of the parts of `geometries`, which may overlap each other. It does not depend on their order.
pub fn union_all(geometries: &[Geometry<'_>], policy: InvalidGeometry) -> Result<Wkb> {
    let mut parts: Vec<_> = geometries.iter().flat_map(|geometry| geometry.parts()).collect();
    parts.sort_unstable_by_key(|part| part.bytes());
    parts.dedup_by_key(|part| part.bytes());
    let prepare = |part| Operand::new(part, policy).map(|operand| operand.geography);
    let mut parts = parts.into_iter().map(prepare).collect::<Result<Vec<_>>>()?;
    let dimension = geometries.iter().map(|geometry| geometry.dimension()).max().unwrap_or(0);
    cascaded_union(&mut parts, dimension)
}

/// Unites neighbours first, so that most inner edges are gone before the pieces grow large.
fn cascaded_union(parts: &mut [Geography], dimension: usize) -> Result<Wkb> {
    let unite = |a: &Geography, b: &Geography| combine(Overlay::Union, [a, b], dimension);
    match parts {
        [] => Ok(Wkb::empty(SIMPLE_KINDS[dimension], Dimensions::Xy)),
        [only] => unite(only, &Geography::empty()),
        [a, b] => unite(a, b),
        _ => {
            split_in_half(parts, |part| part.bounds);
            let (first, second) = parts.split_at_mut(parts.len() / 2);
            let half = |parts| Geography::new(cascaded_union(parts, dimension)?.view()?);
            unite(&half(first)?, &half(second)?)
        }
    }
}

/// A valid form of `geometry`, or `None` if it is valid.
///
/// Each polygon becomes what an odd number of its rings enclose, and the parts are united. What has no area of a polygon
/// is dropped, and a line of no length becomes a point.
pub fn make_valid(geometry: Geometry<'_>) -> Result<Option<Wkb>> {
    let geography = Geography::new(geometry)?;
    let repair =
        |_| combine(Overlay::Union, [&geography, &Geography::empty()], geometry.dimension());
    validity::defect_of_prepared(geometry, &geography)?.map(repair).transpose()
}

/// An empty result has `dimension`.
fn combine(operation: Overlay, operands: [&Geography; 2], dimension: usize) -> Result<Wkb> {
    let empty = || Wkb::empty(SIMPLE_KINDS[dimension], Dimensions::Xy);
    let [a, b] = operands.map(|operand| operand.bounds);
    let window = match operation {
        Overlay::Intersection if !a.intersects(&b) => return Ok(empty()),
        Overlay::Intersection => Some(Bounds {
            min: [0, 1].map(|axis| a.min[axis].max(b.min[axis])),
            max: [0, 1].map(|axis| a.max[axis].min(b.max[axis])),
        }),
        Overlay::Difference => Some(a),
        Overlay::Union | Overlay::SymDifference => None,
    };
    let arrangement = Arrangement::new(operands, window.as_ref());
    let is_kept = |[a, b]: [bool; 2]| match operation {
        Overlay::Intersection => a && b,
        Overlay::Union => a || b,
        Overlay::Difference => a && !b,
        Overlay::SymDifference => a != b,
    };
    // The edge of a polygon is left on its own only by an intersection.
    let is_kept_alone = |covers: [Cover; 2]| {
        is_kept(covers.map(|cover| cover != Cover::Nothing))
            && (operation == Overlay::Intersection || covers.contains(&Cover::LineOrPoint))
    };

    let mut is_taken = vec![false; arrangement.nodes.len()];
    let mut lines = Vec::new();
    for section in &arrangement.sections {
        let is_in_area = section.sides.into_iter().any(is_kept);
        let is_line = !is_in_area && !section.is_point && is_kept_alone(section.covers);
        section.ends.iter().for_each(|node| is_taken[*node] |= is_in_area || is_line);
        lines.extend(is_line.then_some(section));
    }
    let mut parts = nesting::polygons(&arrangement, is_kept)?;
    parts.extend(join_lines(&arrangement, &lines).into_iter().map(point_or_line));
    let free_nodes = arrangement.nodes.iter().zip(is_taken).filter(|(_, is_taken)| !is_taken);
    let points = free_nodes.filter(|(node, _)| is_kept_alone(node.covers));
    parts.extend(points.map(|(node, _)| point_or_line(vec![node.position])));
    let parts = parts.iter().map(Wkb::view).collect::<Result<Vec<_>>>()?;
    Ok(extract::simplest(&parts).unwrap_or_else(empty))
}

/// Joins successive sections at the nodes where no other of them ends.
fn join_lines(arrangement: &Arrangement<'_>, sections: &[&Section]) -> Vec<Vec<Xy>> {
    let mut degrees = vec![0_u32; arrangement.nodes.len()];
    sections.iter().flat_map(|section| section.ends).for_each(|node| degrees[node] += 1);
    let lines = sections.chunk_by(|a, b| a.ends[1] == b.ends[0] && degrees[a.ends[1]] == 2);
    let vertices =
        |line: &[&Section]| line.iter().flat_map(|it| arrangement.vertices(it)).collect();
    lines.map(vertices).collect()
}

/// The line through some canonical vertices, or the point if they are all the same.
pub(crate) fn point_or_line(mut vertices: Vec<Xy>) -> Wkb {
    vertices.dedup();
    match written(vertices)[..] {
        [[x, y]] => Wkb::point(Dimensions::Xy, Coord::xy(x, y)),
        ref line => Wkb::line(Dimensions::Xy, line.iter().map(|[x, y]| Coord::xy(*x, *y))),
    }
}
