//! Conversion between great-circle arcs and straight edges in longitude and latitude, to a tolerance.

use craton_geometry::geodesy::ring::{eastward, edges, is_pole};
use craton_geometry::geodesy::{EdgeModel, on_map, wrap_longitude};
use craton_geometry::{
    Coord, Coords, Dimensions, Geometry, Kind, Result, Shape, Wkb, Xy, edit, extract,
};

/// The geography with straight edges that are within about `metres` of its arcs. It is cut at the antimeridian, and a
/// polygon is closed along any pole that it holds. The result has neither Z nor M.
pub fn to_plane(geography: Geometry<'_>, metres: f64) -> Result<Wkb> {
    cut(EdgeModel::Arc.densify(geography, metres)?.view()?)
}

fn cut(geometry: Geometry<'_>) -> Result<Wkb> {
    let parts = match (geometry.kind(), geometry.shape()) {
        _ if geometry.is_empty() => return Ok(geometry.into()),
        (Kind::GeometryCollection, Shape::Collection(members)) => {
            let members = members.map(cut).collect::<Result<Vec<_>>>()?;
            return Ok(Wkb::collection(Kind::GeometryCollection, Dimensions::Xy, &members));
        }
        (Kind::Point | Kind::MultiPoint, _) => {
            return Ok(edit::map(geometry, |at| Coord { x: wrap_longitude(at.x), ..at }));
        }
        (Kind::Polygon | Kind::MultiPolygon, _) => on_map(geometry)?,
        _ => {
            let mut lines = Vec::new();
            geometry.for_each_sequence(|line| cut_line(line, &mut lines));
            Wkb::collection(Kind::MultiLineString, Dimensions::Xy, &lines)
        }
    };
    let parts = parts.view()?;
    Ok(match parts.parts()[..] {
        [only] if !geometry.kind().is_collection() => only.into(),
        _ => extract::parts_of_kind(parts, extract::SIMPLE_KINDS[geometry.dimension()]),
    })
}

/// Appends the pieces of a line of short edges that lie between its crossings of the antimeridian.
fn cut_line(line: Coords<'_>, pieces: &mut Vec<Wkb>) {
    let Some([x, y]) = line.positions().next() else { return };
    let mut piece = vec![[wrap_longitude(x), y]];
    let finish =
        |piece: &[Xy]| Wkb::line(Dimensions::Xy, piece.iter().map(|[x, y]| Coord::xy(*x, *y)));
    let first_piece = pieces.len();
    for (from, to) in edges(line) {
        let start = piece[piece.len() - 1][0];
        let east = eastward(from, to);
        let mut end = wrap_longitude(to[0]);
        if is_pole(from) || is_pole(to) {
            // The edge follows a meridian, and makes its whole turn along the pole.
            let turn = if is_pole(from) { [end, from[1]] } else { [start, to[1]] };
            piece.extend((start != end).then_some(turn));
        } else if end.abs() == 180.0 {
            end = end.copysign(start + east);
        } else if (start + east - end).abs() > 180.0 {
            let rim = 180_f64.copysign(east);
            let latitude = from[1] + (to[1] - from[1]) * (rim - start) / east;
            piece.push([rim, latitude]);
            piece.dedup();
            pieces.extend((piece.len() > 1).then(|| finish(&piece)));
            piece = vec![[-rim, latitude]];
        }
        piece.push([end, to[1]]);
    }
    if piece.len() > 1 || pieces.len() == first_piece {
        pieces.push(finish(&piece));
    }
}
