//! What PostGIS says of how it stores a geometry.

use crate::{Geometry, Kind, Shape};

/// Whether PostGIS keeps a bounding box with it. It does not where the vertices are the box.
fn has_box(geometry: Geometry<'_>) -> bool {
    match (geometry.kind(), geometry.shape()) {
        (Kind::Point, _) => false,
        (Kind::LineString, _) => geometry.coord_count() > 2,
        (Kind::MultiPoint | Kind::MultiLineString, Shape::Collection(members))
            if members.len() == 1 =>
        {
            geometry.coord_count() > 2
        }
        _ => !geometry.is_empty(),
    }
}

/// The bytes of PostGIS's serialized form.
pub fn stored_size(geometry: Geometry<'_>) -> usize {
    const HEADER: usize = 8;
    fn framing(geometry: Geometry<'_>) -> usize {
        match geometry.shape() {
            Shape::Polygon(rings) => HEADER + (4 * rings.len()).next_multiple_of(8),
            Shape::Collection(members) => HEADER + members.map(framing).sum::<usize>(),
            _ => HEADER,
        }
    }
    // The box is two corners in single precision, so it is as large as one vertex.
    let vertices = geometry.coord_count() + usize::from(has_box(geometry));
    HEADER + framing(geometry) + vertices * geometry.dimensions().stride()
}

/// Appends a line for the geometry, and for each member and ring. Each type is followed by its flags:
/// `Z`, `M`, `B` if it has a box, and `type_flags`.
pub fn write(geometry: Geometry<'_>, type_flags: &str, out: &mut String) {
    describe(geometry, type_flags, 0, out);
}

fn describe(geometry: Geometry<'_>, type_flags: &str, depth: usize, out: &mut String) {
    let flag = |is_set: bool, flag: &'static str| if is_set { flag } else { "" };
    let dimensions = geometry.dimensions();
    out.extend(std::iter::repeat_n("  ", depth));
    out.extend([geometry.kind().name(), "[", flag(dimensions.has_z(), "Z")]);
    out.extend([flag(dimensions.has_m(), "M"), flag(depth == 0 && has_box(geometry), "B")]);
    out.extend([type_flags, "]"]);
    let heading = |count: usize, noun: &str| {
        format!(" with {count} {noun}{}{}", flag(count != 1, "s"), flag(count > 0, ":"))
    };
    match geometry.shape() {
        Shape::Point(_) => {}
        Shape::LineString(line) => out.push_str(&format!(" with {} points", line.len())),
        Shape::Polygon(rings) => {
            out.push_str(&heading(rings.len(), "ring"));
            for (index, ring) in rings.enumerate() {
                out.push_str(&format!("\n   ring {index} has {} points", ring.len()));
            }
        }
        Shape::Collection(members) => {
            out.push_str(&heading(members.len(), "element"));
            for member in members {
                out.push('\n');
                describe(member, type_flags, depth + 1, out);
            }
        }
    }
}
