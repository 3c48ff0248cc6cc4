//! The union of many geometries.
//!
//! Neighbouring polygons usually share edges vertex for vertex, and dropping those edges is far
//! cheaper than overlay. [`shared_edges`] does that as far as it can prove it right, and
//! [`cascade`] overlays whatever is left.

mod cascade;
mod rings;
mod shared_edges;

use std::borrow::Cow;

use craton_geometry::overlay::unary_union;
use craton_geometry::{
    Bounded, Bounds, Dimensions, Geometry, InvalidGeometry, Kind, Result, Wkb, construct, extract,
    topology, validity,
};
use craton_index::ThreadPool;

use crate::key_of;

/// With fewer vertices, one call of GEOS costs little, and orders them as it does for PostGIS.
const LEAST_VERTICES_TO_DIVIDE: usize = 100;
const LEAST_VERTICES_FOR_THREADS: usize = 5_000;

/// One valid polygon that is not empty, with neither Z nor M.
#[derive(Clone)]
struct Polygon<'a> {
    wkb: Cow<'a, [u8]>,
    bounds: Bounds,
}

impl Polygon<'_> {
    fn view(&self) -> Result<Geometry<'_>> {
        Geometry::parse(&self.wkb)
    }

    /// Copies of the polygons in `valid`.
    fn parts_of(valid: &Wkb) -> Result<Vec<Self>> {
        let copy = |part: Geometry<'_>| Self {
            wkb: Cow::Owned(part.bytes().to_vec()),
            bounds: Bounded::new(part).bounds,
        };
        Ok(valid.view()?.parts().into_iter().filter(is_polygon).map(copy).collect())
    }
}

fn is_polygon(part: &Geometry<'_>) -> bool {
    part.kind() == Kind::Polygon && !part.is_empty()
}

/// The points of all `geometries`, snapped to a grid if `grid_size` is above 0. It is `None` if
/// there is no geometry, and does not depend on their order.
///
/// Each point, line and polygon is held to `policy`, but they may overlap one another.
pub fn union(
    geometries: &[Geometry<'_>],
    grid_size: Option<f64>,
    policy: InvalidGeometry,
    pool: &ThreadPool,
) -> Result<Option<Wkb>> {
    let parts = distinct_parts(geometries)?;
    if parts.is_empty() {
        let highest = geometries.iter().max_by_key(|empty| (empty.kind() as u8, empty.bytes()));
        return Ok(highest.map(|empty| Wkb::from(*empty)));
    }
    let in_one_call = |parts: &[Geometry<'_>]| {
        unary_union(construct::collect(parts).view()?, grid_size, policy).map(Some)
    };
    let vertex_count: usize = parts.iter().map(|part| part.geometry.coord_count()).sum();
    let views: Vec<_> = parts.iter().map(|part| part.geometry).collect();
    if vertex_count < LEAST_VERTICES_TO_DIVIDE
        || grid_size.is_some_and(|size| size.is_nan() || size > 0.0)
        || construct::widest(&views) != Dimensions::Xy
    {
        return in_one_call(&views);
    }
    let pool = pool.only_if(vertex_count >= LEAST_VERTICES_FOR_THREADS);
    let (polygons, others): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|part| is_polygon(&part.geometry));
    let (merged, rest) = shared_edges::merge(valid_polygons(&polygons, policy, pool)?)?;
    let polygons = cascade::overlay(merged, cascade::union(rest, pool)?, pool)?;
    let mut parts = polygons.iter().map(Polygon::view).collect::<Result<Vec<_>>>()?;
    if others.is_empty() {
        let collapsed = || Wkb::empty(Kind::Polygon, Dimensions::Xy);
        return Ok(Some(extract::simplest(&parts).unwrap_or_else(collapsed)));
    }
    parts.extend(others.iter().map(|other| other.geometry));
    in_one_call(&parts)
}

/// The points, lines and polygons that are not empty, from west to east.
fn distinct_parts<'a>(geometries: &[Geometry<'a>]) -> Result<Vec<Bounded<'a>>> {
    let mut parts = Vec::with_capacity(geometries.len());
    for geometry in geometries {
        geometry.for_each_part(&mut |part| parts.push(Bounded::new(part)));
    }
    parts.iter().try_for_each(Bounded::check_finite)?;
    parts.retain(|part| !part.bounds.is_empty());
    parts.sort_unstable_by(|a, b| {
        let rest = |part: &Bounded<'a>| (key_of(part.bounds.min), part.geometry.bytes());
        a.bounds.min[0].total_cmp(&b.bounds.min[0]).then_with(|| rest(a).cmp(&rest(b)))
    });
    parts.dedup_by_key(|part| part.geometry.bytes());
    Ok(parts)
}

fn valid_polygons<'a>(
    polygons: &[Bounded<'a>],
    policy: InvalidGeometry,
    pool: &ThreadPool,
) -> Result<Vec<Polygon<'a>>> {
    let repairs = pool.map(polygons, |polygon| {
        let repair = |_| topology::from_geos(&validity::operand(polygon.geometry, policy)?);
        validity::invalid_reason(polygon.geometry)?.map(repair).transpose()
    });
    let mut valid = Vec::with_capacity(polygons.len());
    for (Bounded { geometry, bounds, .. }, repair) in polygons.iter().zip(repairs) {
        match repair? {
            None => valid.push(Polygon { wkb: Cow::Borrowed(geometry.bytes()), bounds: *bounds }),
            Some(repaired) => valid.extend(Polygon::parts_of(&repaired)?),
        }
    }
    Ok(valid)
}
