//! Cutting spherical polygons at the antimeridian, to make planar polygons from -180 to 180 and
//! from pole to pole.

use super::ring::{eastward, edges, enclosed_pole};
use crate::overlay::{self, Operand, Overlay};
use crate::{
    Coord, Coords, Dimensions, Geometry, InvalidGeometry, Kind, Result, Wkb, Xy, construct,
    extract, limit,
};

/// The whole map. No edge joins opposite points, so it is the whole globe too.
pub fn world() -> Wkb {
    let side = |x: f64| [-90.0, 0.0, 90.0].map(|y: f64| Coord::xy(x, y * -x.signum()));
    Wkb::polygon(
        Dimensions::Xy,
        side(-180.0).into_iter().chain(side(180.0)).chain([side(-180.0)[0]]),
    )
}

/// The polygons of `geometry`, cut at the antimeridian and carried up to any pole that they hold.
///
/// Vertices are joined as they are, so edges should be short: see [`EdgeModel::densify`](super::EdgeModel::densify).
pub fn on_map(geometry: Geometry<'_>) -> Result<Wkb> {
    let polygons = geometry.parts().into_iter().filter(|part| part.kind() == Kind::Polygon);
    let mapped = polygons.map(polygon_on_map).collect::<Result<Vec<_>>>()?;
    polygons_of(&collection(&mapped))
}

fn polygon_on_map(polygon: Geometry<'_>) -> Result<Wkb> {
    let rings = || polygon.rings().into_iter().flatten().filter(|ring| !ring.is_empty());
    let is_drawn =
        |(from, to): (Xy, Xy)| to[0].abs() <= 180.0 && eastward(from, to) == to[0] - from[0];
    if rings().flat_map(edges).all(is_drawn) {
        return Ok(polygon.into());
    }
    let mut holes = rings().map(enclosed).collect::<Result<Vec<_>>>()?;
    let shell = holes.remove(0);
    if holes.is_empty() { Ok(shell) } else { combine(Overlay::Difference, &shell, &union(&holes)?) }
}

/// What one ring encloses. It is unrolled on an endless map, and each lap is clipped to the world.
fn enclosed(ring: Coords<'_>) -> Result<Wkb> {
    let pole = enclosed_pole(ring);
    let mut path: Vec<Xy> =
        ring.positions().skip(1).map(|[x, y]| [super::wrap_longitude(x), y]).collect();
    if let Some(pole) = pole {
        // From the vertex that is nearest to the pole, the way there crosses no edge.
        let nearest =
            (0..path.len()).max_by(|&a, &b| (path[a][1] * pole).total_cmp(&(path[b][1] * pole)));
        path.rotate_left(nearest.unwrap_or(0));
    }
    path.extend(path.first().copied());
    let mut laps = vec![0.0];
    for (index, &[from, to]) in path.array_windows().enumerate() {
        laps.push(laps[index] + ((from[0] + eastward(from, to) - to[0]) / 360.0).round());
    }
    let (least, most) =
        laps.iter().fold((0.0, 0.0), |(least, most), lap| (lap.min(least), lap.max(most)));
    limit::vertices((2.0 * (most - least) + 3.0) * path.len() as f64, "untangle the ring")?;
    let shifted = |shift: f64| {
        path.iter().zip(&laps).map(move |([x, y], lap)| Coord::xy(x + 360.0 * (lap + shift), *y))
    };
    let frame = construct::rectangle([-180.0, -90.0], [180.0, 90.0]);
    let clip = |shell: Vec<Coord>| {
        combine(Overlay::Intersection, &Wkb::polygon(Dimensions::Xy, shell), &frame)
    };
    let Some(pole) = pole else {
        let shifts = (-most as i64..=-least as i64).map(|shift| shift as f64);
        return union(
            &shifts.map(|shift| clip(shifted(shift).collect())).collect::<Result<Vec<_>>>()?,
        );
    };
    let turn = laps[laps.len() - 1];
    let most_laps = (most - least) as i64 + 1;
    let mut shell: Vec<Coord> =
        (-most_laps..=most_laps).flat_map(|lap| shifted(lap as f64 * turn)).collect();
    let first = shell[0];
    let last = shell[shell.len() - 1];
    shell.extend([Coord::xy(last.x, pole), Coord::xy(first.x, pole), first]);
    clip(shell)
}

pub(super) fn collection(members: &[Wkb]) -> Wkb {
    Wkb::collection(Kind::GeometryCollection, Dimensions::Xy, members)
}

/// One polygon, or else a multipolygon, of the polygons in `mixed`.
fn polygons_of(mixed: &Wkb) -> Result<Wkb> {
    let mut parts = mixed.view()?.parts();
    parts.retain(|part| part.kind() == Kind::Polygon);
    Ok(extract::simplest(&parts).unwrap_or_else(|| Wkb::empty(Kind::Polygon, Dimensions::Xy)))
}

/// An overlay in which a ring that touches itself, as one along a pole or a seam may, is repaired.
pub(super) fn repaired_overlay(operation: Overlay, a: &Wkb, b: &Wkb) -> Result<Wkb> {
    let [a, b] = [a, b].map(|operand| Operand::new(operand.view()?, InvalidGeometry::Repair));
    operation.apply(&a?, &b?, None)
}

pub(super) fn combine(operation: Overlay, a: &Wkb, b: &Wkb) -> Result<Wkb> {
    polygons_of(&repaired_overlay(operation, a, b)?)
}

pub(super) fn union(polygons: &[Wkb]) -> Result<Wkb> {
    polygons_of(&overlay::unary_union(collection(polygons).view()?, None, InvalidGeometry::Repair)?)
}
