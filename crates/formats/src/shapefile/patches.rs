//! A MultiPatch, which is a surface of triangles and rings, as a multipolygon.

use craton_geometry::{Coords, Kind, WkbWriter};

use super::rings::write_polygon;

/// The types of a MultiPatch's parts.
const TRIANGLE_STRIP: u32 = 0;
const TRIANGLE_FAN: u32 = 1;
const OUTER_RING: u32 = 2;
const INNER_RING: u32 = 3;
const FIRST_RING: u32 = 4;
const RING: u32 = 5;

enum Face<'a> {
    Triangle(Coords<'a>, [usize; 3]),
    Rings(Vec<Coords<'a>>),
}

/// Writes a polygon for each triangle, and for each outer ring with the holes that follow it.
pub(super) fn write_faces(
    parts: &[Coords<'_>],
    types: &[[u8; 4]],
    out: &mut WkbWriter<'_>,
) -> Result<(), &'static str> {
    let mut faces = Vec::new();
    // A plain ring is a hole only after a ring that says that it starts a polygon.
    let mut takes_rings = false;
    for (&part, part_type) in parts.iter().zip(types.iter().copied().map(u32::from_le_bytes)) {
        let triangles = |first: fn(usize) -> usize| {
            (2..part.len()).map(move |last| Face::Triangle(part, [first(last), last - 1, last]))
        };
        match (part_type, faces.last_mut()) {
            (TRIANGLE_STRIP, _) => faces.extend(triangles(|last| last - 2)),
            (TRIANGLE_FAN, _) => faces.extend(triangles(|_| 0)),
            (INNER_RING | RING, Some(Face::Rings(rings))) if takes_rings => rings.push(part),
            (OUTER_RING | INNER_RING | FIRST_RING | RING, _) => faces.push(Face::Rings(vec![part])),
            _ => return Err("the type of a MultiPatch's part is unknown"),
        }
        takes_rings = match part_type {
            INNER_RING | RING => takes_rings,
            other => matches!(other, OUTER_RING | FIRST_RING),
        };
    }
    out.header(Kind::MultiPolygon);
    out.count(faces.len());
    for face in faces {
        match face {
            Face::Rings(rings) => write_polygon(rings.iter(), out),
            Face::Triangle(part, [a, b, c]) => {
                out.header(Kind::Polygon);
                out.count(1);
                out.path([a, b, c, a].into_iter().filter_map(|corner| part.get(corner)));
            }
        }
    }
    Ok(())
}
