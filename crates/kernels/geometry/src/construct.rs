//! Building geometries from corners and from other geometries.

use crate::{
    Bounds, Coord, Coords, Dimensions, Geometry, GeometryError, Kind, Result, Shape, Wkb,
    WkbWriter, Xy,
};

/// The polygon between two corners, clockwise from `min`.
pub fn rectangle(min: Xy, max: Xy) -> Wkb {
    Wkb::appended(|out| append_rectangle(min, max, out))
}

/// Appends what [`rectangle`] returns.
#[inline]
pub fn append_rectangle(min: Xy, max: Xy, out: &mut Vec<u8>) {
    const ONE_RING_OF_FIVE: [u8; 13] = [1, 3, 0, 0, 0, 1, 0, 0, 0, 5, 0, 0, 0];
    let corners = [min, [min[0], max[1]], max, [max[0], min[1]], min];
    out.extend_from_slice(&ONE_RING_OF_FIVE);
    out.extend_from_slice(
        corners.map(|corner| corner.map(f64::to_le_bytes)).as_flattened().as_flattened(),
    );
}

/// A box as a polygon, or as a line or a point where it has no area.
pub fn envelope(bounds: Bounds) -> Wkb {
    Wkb::appended(|out| append_envelope(bounds, out))
}

/// Appends what [`envelope`] returns.
#[inline]
pub fn append_envelope(Bounds { min, max }: Bounds, out: &mut Vec<u8>) {
    if min[0] < max[0] && min[1] < max[1] {
        return append_rectangle(min, max, out);
    }
    let ends = [min, max].map(|[x, y]| Coord::xy(x, y));
    let mut writer = WkbWriter::new(out, Dimensions::Xy);
    if min == max {
        return writer.point(ends[0]);
    }
    writer.header(Kind::LineString);
    writer.path(ends);
}

/// The line through `coords`.
pub fn line(coords: Coords<'_>) -> Wkb {
    Wkb::build(coords.dimensions(), |writer| writer.line(coords))
}

/// The dimensions that have every ordinate of any of `geometries`.
#[inline]
pub fn widest(geometries: &[Geometry<'_>]) -> Dimensions {
    geometries.iter().fold(Dimensions::Xy, |all, geometry| all.union(geometry.dimensions()))
}

/// `members` as a `Multi` geometry if they are all of one simple kind, or else as a collection.
pub fn collect(members: &[Geometry<'_>]) -> Wkb {
    Wkb::appended(|out| append_collected(members, out))
}

/// Appends what [`collect`] returns.
pub fn append_collected(members: &[Geometry<'_>], out: &mut Vec<u8>) {
    let kind = match members {
        [first, rest @ ..] if rest.iter().all(|member| member.kind() == first.kind()) => {
            first.kind().collection()
        }
        _ => Kind::GeometryCollection,
    };
    WkbWriter::new(out, widest(members)).collection(kind, members);
}

/// `members` in a collection of `kind`, which must be able to hold them.
pub fn collect_as(kind: Kind, dimensions: Dimensions, members: &[Geometry<'_>]) -> Wkb {
    Wkb::build(dimensions, |writer| writer.collection(kind, members))
}

/// Whether [`append_line_through`] takes anything from `geometry`.
pub fn can_join_line(geometry: Geometry<'_>) -> bool {
    matches!(
        geometry.kind(),
        Kind::Point | Kind::MultiPoint | Kind::LineString | Kind::MultiLineString
    )
}

/// Appends the line through the points and lines among `parts`. A line that starts where the last
/// part ended does not repeat that vertex.
#[inline]
pub fn append_line_through(parts: &[Geometry<'_>], out: &mut Vec<u8>) {
    let mut writer = WkbWriter::new(out, widest(parts));
    writer.header(Kind::LineString);
    let index = writer.reserve_count();
    let mut count = 0;
    let mut last = None;
    for part in parts.iter().filter(|part| can_join_line(**part)) {
        if let Some(point) = part.as_point() {
            writer.coord(point);
            count += 1;
            last = Some(point.position());
            continue;
        }
        let is_line = matches!(part.kind(), Kind::LineString | Kind::MultiLineString);
        part.for_each_sequence(|coords| {
            let Some(end) = coords.len().checked_sub(1) else { return };
            let new = coords.slice(usize::from(is_line && last == Some(coords.xy(0)))..end + 1);
            writer.coords(new);
            count += new.len();
            last = Some(coords.xy(end));
        });
    }
    writer.set_count(index, count);
}

/// Appends the polygon with these closed lines as its shell and holes.
pub fn append_polygon(
    shell: Geometry<'_>,
    holes: &[Geometry<'_>],
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut writer = WkbWriter::new(out, shell.dimensions().union(widest(holes)));
    writer.header(Kind::Polygon);
    writer.count(1 + holes.len());
    for ring in [&shell].into_iter().chain(holes) {
        match ring.shape() {
            Shape::LineString(coords) if coords.len() >= 4 && coords.is_closed() => {
                writer.sequence(coords)
            }
            _ => {
                return Err(GeometryError::new(
                    "a ring must be a closed line of at least four points",
                ));
            }
        }
    }
    Ok(())
}
