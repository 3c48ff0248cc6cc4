//! Taking a geometry apart, and regrouping its parts.

use std::collections::HashMap;

use crate::{Coord, Coords, Dimensions, Geometry, Kind, Result, Shape, Wkb, WkbWriter, construct};

/// The simple kinds, by dimension.
pub const SIMPLE_KINDS: [Kind; 3] = [Kind::Point, Kind::LineString, Kind::Polygon];

/// Visits each point, line and polygon with its path: its index in each enclosing collection,
/// counting from 1.
pub fn for_each_part_with_path<'a>(
    geometry: Geometry<'a>,
    path: &mut Vec<i32>,
    visit: &mut impl FnMut(&[i32], Geometry<'a>),
) {
    let Shape::Collection(members) = geometry.shape() else { return visit(path, geometry) };
    for (index, member) in (1..).zip(members) {
        path.push(index);
        for_each_part_with_path(member, path, visit);
        path.pop();
    }
}

/// Visits each point, line and ring with its path. The last index of a ring's path is that within
/// its polygon.
pub fn for_each_sequence_with_path<'a>(
    geometry: Geometry<'a>,
    mut visit: impl FnMut(&[i32], Coords<'a>),
) {
    for_each_part_with_path(geometry, &mut Vec::new(), &mut |path, part| match part.rings() {
        Some(rings) => {
            (1..).zip(rings).for_each(|(index, ring)| visit(&[path, &[index]].concat(), ring));
        }
        None => part.for_each_sequence(|coords| visit(path, coords)),
    });
}

/// The parts of the simple `kind` that are not empty, as a `Multi` geometry.
pub fn parts_of_kind(geometry: Geometry<'_>, kind: Kind) -> Wkb {
    let mut parts = geometry.parts();
    parts.retain(|part| part.kind() == kind);
    construct::collect_as(kind.collection(), geometry.dimensions(), &parts)
}

/// The simplest geometry that has these points, lines and polygons: one of them, a `Multi`
/// geometry, or a collection of those for each dimension. It is `None` if there are none.
pub fn simplest(parts: &[Geometry<'_>]) -> Option<Wkb> {
    let dimensions = construct::widest(parts);
    let group = |kind: Kind| {
        let group: Vec<_> = parts.iter().copied().filter(|part| part.kind() == kind).collect();
        match group[..] {
            [] => None,
            [only] => Some(Wkb::build(dimensions, |writer| writer.geometry(only))),
            _ => Some(construct::collect_as(kind.collection(), dimensions, &group)),
        }
    };
    let mut groups: Vec<Wkb> = SIMPLE_KINDS.into_iter().filter_map(group).collect();
    match groups.len() {
        0 | 1 => groups.pop(),
        _ => Some(Wkb::collection(Kind::GeometryCollection, dimensions, &groups)),
    }
}

/// Appends the rings of polygons, and the points at which an odd number of lines end.
pub fn append_boundary(geometry: Geometry<'_>, out: &mut Vec<u8>) -> Result<()> {
    if let Some(mut rings) = geometry.rings().filter(|rings| rings.len() == 1)
        && let Some(shell) = rings.next().filter(|shell| !shell.is_empty())
    {
        WkbWriter::new(out, geometry.dimensions()).line(shell);
    } else {
        out.extend(boundary(geometry)?.0);
    }
    Ok(())
}

fn boundary(geometry: Geometry<'_>) -> Result<Wkb> {
    let dimensions = geometry.dimensions();
    let pieces: Vec<Wkb> = match (geometry.kind(), geometry.shape()) {
        (kind @ (Kind::Point | Kind::MultiPoint), _) => return Ok(Wkb::empty(kind, dimensions)),
        (Kind::LineString | Kind::MultiLineString, _) => return Ok(odd_ends(geometry, dimensions)),
        (_, Shape::Collection(members)) => members.map(boundary).collect::<Result<_>>()?,
        _ => geometry.rings().into_iter().flatten().map(construct::line).collect(),
    };
    let mut parts = Vec::new();
    for piece in &pieces {
        parts.extend(piece.view()?.parts());
    }
    let kind = if geometry.kind().is_area() { Kind::MultiLineString } else { geometry.kind() };
    Ok(simplest(&parts).unwrap_or_else(|| Wkb::empty(kind, dimensions)))
}

fn odd_ends(lines: Geometry<'_>, dimensions: Dimensions) -> Wkb {
    let mut ends: Vec<Coord> = Vec::new();
    lines.for_each_sequence(|line| {
        ends.extend(line.get(0).into_iter().chain(line.iter().next_back()))
    });
    // Adding 0 makes -0 and 0 one key.
    let key = |end: &Coord| end.position().map(|ordinate| (ordinate + 0.0).to_bits());
    let mut is_odd: HashMap<[u64; 2], bool> = HashMap::new();
    ends.iter().for_each(|end| *is_odd.entry(key(end)).or_default() ^= true);
    ends.retain(|end| is_odd.remove(&key(end)) == Some(true));
    Wkb::multipoint(dimensions, &ends)
}
