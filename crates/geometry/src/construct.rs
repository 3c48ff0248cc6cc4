//! Building geometries from corners and from other geometries.

use crate::{
    Bounds, Coord, Coords, Dimensions, Geometry, GeometryError, Kind, Result, Shape, Wkb, Xy,
};

/// The polygon between two corners, clockwise from `min`.
pub fn rectangle(min: Xy, max: Xy) -> Wkb {
    let corners = [min, [min[0], max[1]], max, [max[0], min[1]], min];
    Wkb::polygon(Dimensions::Xy, corners.map(|[x, y]| Coord::xy(x, y)))
}

/// A box as a polygon, or as a line or a point where it has no area.
pub fn envelope(bounds: Bounds) -> Wkb {
    let Bounds { min, max } = bounds;
    if min[0] < max[0] && min[1] < max[1] {
        return rectangle(min, max);
    }
    let ends = [min, max].map(|[x, y]| Coord::xy(x, y));
    if min == max { Wkb::point(Dimensions::Xy, ends[0]) } else { Wkb::line(Dimensions::Xy, ends) }
}

/// The line through `coords`.
pub fn line(coords: Coords<'_>) -> Wkb {
    Wkb::build(coords.dimensions(), |writer| {
        writer.header(Kind::LineString);
        writer.sequence(coords);
    })
}

/// The dimensions that have every ordinate of any of `geometries`.
pub fn widest(geometries: &[Geometry<'_>]) -> Dimensions {
    geometries.iter().fold(Dimensions::Xy, |all, geometry| all.union(geometry.dimensions()))
}

/// `members` as a `Multi` geometry if they are all of one simple kind, or else as a collection.
pub fn collect(members: &[Geometry<'_>]) -> Wkb {
    let kind = match members {
        [first, rest @ ..] if rest.iter().all(|member| member.kind() == first.kind()) => {
            first.kind().collection()
        }
        _ => Kind::GeometryCollection,
    };
    collect_as(kind, widest(members), members)
}

/// `members` in a collection of `kind`, which must be able to hold them.
pub fn collect_as(kind: Kind, dimensions: Dimensions, members: &[Geometry<'_>]) -> Wkb {
    Wkb::build(dimensions, |writer| {
        writer.header(kind);
        writer.count(members.len());
        members.iter().for_each(|member| writer.geometry(*member));
    })
}

/// Whether [`line_through`] takes anything from `geometry`.
pub fn can_join_line(geometry: Geometry<'_>) -> bool {
    matches!(
        geometry.kind(),
        Kind::Point | Kind::MultiPoint | Kind::LineString | Kind::MultiLineString
    )
}

/// The line through the points and lines among `parts`. A line that starts where the last part
/// ended does not repeat that vertex.
pub fn line_through(parts: &[Geometry<'_>]) -> Wkb {
    Wkb::build(widest(parts), |writer| {
        writer.header(Kind::LineString);
        let (place, mut count, mut last) = (writer.reserve_count(), 0, None);
        for part in parts.iter().filter(|part| can_join_line(**part)) {
            let is_line = matches!(part.kind(), Kind::LineString | Kind::MultiLineString);
            part.for_each_sequence(|coords| {
                let repeats = is_line && !coords.is_empty() && last == Some(coords.xy(0));
                for coord in coords.iter().skip(usize::from(repeats)) {
                    writer.coord(coord);
                    (count, last) = (count + 1, Some([coord.x, coord.y]));
                }
            });
        }
        writer.set_count(place, count);
    })
}

/// The polygon with these closed lines as its shell and holes.
pub fn polygon_of(rings: &[Geometry<'_>]) -> Result<Wkb> {
    let check = |ring: &Geometry<'_>| match ring.shape() {
        Shape::LineString(coords) if coords.len() >= 4 && coords.is_closed() => Ok(()),
        _ => Err(GeometryError::new("a ring must be a closed line of at least four points")),
    };
    rings.iter().try_for_each(check)?;
    Ok(Wkb::build(widest(rings), |writer| {
        writer.header(Kind::Polygon);
        writer.count(rings.len());
        rings.iter().for_each(|ring| ring.for_each_sequence(|coords| writer.sequence(coords)));
    }))
}
