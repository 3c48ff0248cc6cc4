//! Buffers and offset curves.

use std::f64::consts::TAU;
use std::str::FromStr;
use std::sync::OnceLock;

use geos::{BufferParams, CapStyle, Geom, JoinStyle};

use crate::topology::{finite_to_geos, from_geos_as};
use crate::{
    Dimensions, Geometry, GeometryError, Kind, Result, Wkb, WkbWriter, Xy, extract, limit, options,
};

/// The most segments that may stand for a quarter of a circle.
pub const MAX_QUAD_SEGS: i64 = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Side {
    Both,
    Left,
    Right,
}

/// The shape of a buffer's ends and corners. It is read from text such as `endcap=flat quad_segs=4`.
#[derive(Debug, Clone, Copy)]
pub struct Style {
    quad_segs: i32,
    cap: CapStyle,
    join: JoinStyle,
    mitre_limit: f64,
    side: Side,
}

impl Default for Style {
    fn default() -> Self {
        let cap = CapStyle::Round;
        let join = JoinStyle::Round;
        Self { quad_segs: 8, cap, join, mitre_limit: 5.0, side: Side::Both }
    }
}

impl Style {
    /// The number of segments in a quarter of a circle.
    pub(crate) fn quad_segs(self) -> i64 {
        self.quad_segs.into()
    }

    /// Whether the buffer is all that lies within the distance, and no more.
    pub(crate) fn is_round(self) -> bool {
        (self.cap, self.join, self.side) == (CapStyle::Round, JoinStyle::Round, Side::Both)
    }

    /// The style with `count` segments to a quarter of a circle. Fewer than one count as one.
    pub fn with_quad_segs(self, count: i64) -> Result<Self> {
        let quad_segs = limit::between("quad_segs", count.max(1), 1, MAX_QUAD_SEGS)? as i32;
        Ok(Self { quad_segs, ..self })
    }
}

impl FromStr for Style {
    type Err = GeometryError;

    fn from_str(text: &str) -> Result<Self> {
        const ALLOWED: &str = "quad_segs=N, endcap=round|flat|square, join=round|mitre|bevel, \
                               mitre_limit=N and side=both|left|right";
        let mut style = Self::default();
        let mut quad_segs = style.quad_segs.into();
        options::read(text, ALLOWED, |key, value| {
            match (key, value) {
                ("quad_segs", _) => quad_segs = value.parse().ok()?,
                ("endcap", "round") => style.cap = CapStyle::Round,
                ("endcap", "flat" | "butt") => style.cap = CapStyle::Flat,
                ("endcap", "square") => style.cap = CapStyle::Square,
                ("join", "round") => style.join = JoinStyle::Round,
                ("join", "mitre" | "miter") => style.join = JoinStyle::Mitre,
                ("join", "bevel") => style.join = JoinStyle::Bevel,
                ("mitre_limit" | "miter_limit", _) => style.mitre_limit = value.parse().ok()?,
                ("side", "both") => style.side = Side::Both,
                ("side", "left") => style.side = Side::Left,
                ("side", "right") => style.side = Side::Right,
                _ => return None,
            }
            Some(())
        })?;
        limit::not_negative("mitre_limit", style.mitre_limit)?;
        style.with_quad_segs(quad_segs)
    }
}

/// The area within `distance` of `geometry`. A negative distance shrinks polygons. It has no M, and
/// has Z only at a distance of 0, where the vertices stay in place.
pub fn buffer(geometry: Geometry<'_>, distance: f64, style: Style) -> Result<Wkb> {
    let disc = geometry.as_point().and_then(|center| disc(center.position(), distance, style));
    disc.map_or_else(|| buffer_in_geos(geometry, distance, style), Ok)
}

fn buffer_in_geos(geometry: Geometry<'_>, distance: f64, style: Style) -> Result<Wkb> {
    let distance = limit::finite("the distance", distance)?;
    check_size(geometry, style)?;
    let distance = if style.side == Side::Right { -distance } else { distance };
    let area = match style.side {
        Side::Both => grow(geometry, distance, style, false)?,
        // GEOS gives a polygon back unchanged when asked for its outer side, so only lines have sides.
        _ => {
            let grow = |part: Geometry<'_>| grow(part, distance, style, part.dimension() == 1);
            let mut areas = geometry.parts().into_iter().map(grow).collect::<Result<Vec<_>>>()?;
            match areas.len() {
                1 => areas.remove(0),
                _ => geos::Geometry::create_geometry_collection(areas)?.unary_union()?,
            }
        }
    };
    if area.is_empty()? {
        return Ok(Wkb::empty(Kind::Polygon, Dimensions::Xy));
    }
    from_geos_as(&area, Dimensions::new(distance == 0.0 && geometry.dimensions().has_z(), false))
}

fn grow(
    geometry: Geometry<'_>,
    distance: f64,
    style: Style,
    is_one_sided: bool,
) -> Result<geos::Geometry> {
    let parameters = BufferParams::builder()
        .quadrant_segments(style.quad_segs)
        .end_cap_style(style.cap)
        .join_style(style.join)
        .mitre_limit(style.mitre_limit)
        .single_sided(is_one_sided)
        .build()?;
    let mut copy = finite_to_geos(geometry)?;
    // Of one side of a line that crosses itself, GEOS keeps only the largest piece.
    if is_one_sided && !copy.is_simple()? {
        copy = copy.node()?;
    }
    Ok(copy.buffer_with_params(distance, &parameters)?)
}

/// Refuses a buffer that could have too many vertices, since each input vertex may become a whole
/// circle.
fn check_size(geometry: Geometry<'_>, style: Style) -> Result<()> {
    const FINE: i32 = 64;
    if style.quad_segs > FINE {
        let count = 4.0 * f64::from(style.quad_segs) * geometry.coord_count() as f64;
        limit::vertices(count, "give a smaller quad_segs")?;
    }
    Ok(())
}

/// The vertices that GEOS gives a circle of radius 1, clockwise from the x axis and back to it.
fn unit_circle(quad_segs: usize) -> Option<&'static [Xy]> {
    static CIRCLES: [OnceLock<Vec<Xy>>; 129] = [const { OnceLock::new() }; 129];
    let vertex = |step: usize| {
        let (sin, cos) = (-(step as f64) * (TAU / (4 * quad_segs) as f64)).sin_cos();
        [cos, sin].map(|ordinate| if ordinate.abs() < 5e-16 { 0.0 } else { ordinate })
    };
    Some(
        CIRCLES.get(quad_segs)?.get_or_init(|| (0..4 * quad_segs).chain([0]).map(vertex).collect()),
    )
}

/// The buffer of a point, where it is certain to be the plain circle that GEOS starts from.
#[inline]
fn disc([x, y]: Xy, radius: f64, style: Style) -> Option<Wkb> {
    // Far above the spacing of doubles, so that rounding cannot merge or reorder vertices.
    let is_resolved = radius > 1e-9 * (x.abs() + y.abs()) && (1e-100..1e100).contains(&radius);
    if !is_resolved || style.cap != CapStyle::Round || style.side != Side::Both {
        return None;
    }
    let circle = unit_circle(style.quad_segs as usize)?;
    let mut bytes = Vec::with_capacity(13 + 16 * circle.len());
    let mut writer = WkbWriter::new(&mut bytes, Dimensions::Xy);
    writer.header(Kind::Polygon);
    writer.count(1);
    writer.count(circle.len());
    let start = bytes.len();
    bytes.resize(start + 16 * circle.len(), 0);
    let vertices = bytes[start..].as_chunks_mut::<8>().0.as_chunks_mut::<2>().0;
    for (vertex, [cos, sin]) in vertices.iter_mut().zip(circle) {
        *vertex = [x + radius * cos, y + radius * sin].map(f64::to_le_bytes);
    }
    Some(Wkb(bytes))
}

/// The lines moved `distance` to their left, without Z or M. They keep their direction.
pub fn offset_curve(lines: Geometry<'_>, distance: f64, style: Style) -> Result<Wkb> {
    if limit::finite("the distance", distance)? == 0.0 || lines.is_empty() {
        return Ok(lines.into());
    }
    if let Some(other) = lines.parts().iter().find(|part| part.kind() != Kind::LineString) {
        return Err(other.is_not("lines"));
    }
    check_size(lines, style)?;
    let Style { quad_segs, join, mitre_limit, .. } = style;
    let curves = finite_to_geos(lines)?.offset_curve(distance, quad_segs, join, mitre_limit)?;
    let curves = from_geos_as(&curves, Dimensions::Xy)?;
    Ok(extract::simplest(&curves.view()?.parts()).unwrap_or(curves))
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::Coord;

    #[test]
    fn a_disc_is_what_geos_gives() {
        let mut random = StdRng::seed_from_u64(1);
        let mut compared = 0;
        for _ in 0..1000 {
            let mut number =
                || random.random_range(-1.0..1.0) * 10_f64.powi(random.random_range(-6..8));
            let center = Coord::xy(number(), number());
            let radius = number().abs();
            let style = Style::default().with_quad_segs(random.random_range(1..=128)).unwrap();
            let Some(direct) = disc(center.position(), radius, style) else { continue };
            let point = Wkb::point(Dimensions::Xy, center);
            let general = buffer_in_geos(point.view().unwrap(), radius, style).unwrap();
            let [direct, general] = [direct, general].map(|disc| disc.view().unwrap().coords());
            assert_eq!(direct.len(), general.len(), "{center:?} {radius} {style:?}");
            // A C++ compiler may fuse the multiplication and the addition.
            let rounding = f64::EPSILON * (center.x.abs() + center.y.abs() + radius);
            let agree =
                |(a, b): (&Coord, &Coord)| (a.x - b.x).abs().max((a.y - b.y).abs()) <= rounding;
            assert!(direct.iter().zip(&general).all(agree), "{center:?} {radius} {style:?}");
            compared += 1;
        }
        assert!(compared > 800);
    }
}
