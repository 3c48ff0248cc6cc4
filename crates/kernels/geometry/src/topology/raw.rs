//! The GEOS operations that the `geos` crate does not wrap, through GEOS's C interface.
//!
//! Each takes and returns WKB, so no pointer leaves this file. GEOS reports a failure by returning
//! null, after passing the message to the context's handler.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use geos::sys::{self, GEOSContextHandle_t, GEOSGeometry};

use super::convert::{acceptable_wkb, narrow};
use crate::{Bounded, Coord, Dimensions, Geometry, GeometryError, Result, Wkb, limit, wkb};

thread_local! {
    static LAST_ERROR: RefCell<String> = const { RefCell::new(String::new()) };
}

unsafe extern "C" fn record_error(message: *const c_char, _: *mut c_void) {
    // SAFETY: GEOS passes a NUL-terminated message that outlives this call.
    LAST_ERROR.set(unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned());
}

fn last_error() -> GeometryError {
    crate::interrupt::check();
    GeometryError::new(LAST_ERROR.take().trim_end())
}

/// A GEOS context, and the geometries made in it, which live as long as it does.
struct Context {
    handle: GEOSContextHandle_t,
    owned: Vec<*mut GEOSGeometry>,
}

impl Context {
    fn new() -> Self {
        // SAFETY: the handle is fresh, and the handler ignores its user data.
        unsafe {
            let handle = sys::GEOS_init_r();
            sys::GEOSContext_setErrorMessageHandler_r(handle, Some(record_error), null_mut());
            Self { handle, owned: Vec::new() }
        }
    }

    /// Takes over what a GEOS function has just returned.
    fn own(&mut self, geometry: *mut GEOSGeometry) -> Result<*const GEOSGeometry> {
        if geometry.is_null() {
            return Err(last_error());
        }
        self.owned.push(geometry);
        Ok(geometry)
    }

    fn read(&mut self, geometry: Geometry<'_>) -> Result<*const GEOSGeometry> {
        limit::coordinates(geometry)?;
        let wkb = acceptable_wkb(geometry);
        // SAFETY: GEOS reads `wkb` within its length, and keeps no pointer to it.
        self.own(unsafe { sys::GEOSGeomFromWKB_buf_r(self.handle, wkb.as_ptr(), wkb.len()) })
    }

    /// Takes over what a GEOS function has just returned, and copies it out.
    fn write(&mut self, geometry: *mut GEOSGeometry, dimensions: Dimensions) -> Result<Wkb> {
        let geometry = self.own(geometry)?;
        let mut size = 0;
        let mut canonical = Vec::new();
        // SAFETY: the geometry is owned. The buffer has `size` bytes, and is freed after its last use.
        unsafe {
            let writer = sys::GEOSWKBWriter_create_r(self.handle);
            let buffer = sys::GEOSWKBWriter_write_r(self.handle, writer, geometry, &mut size);
            sys::GEOSWKBWriter_destroy_r(self.handle, writer);
            if buffer.is_null() {
                return Err(last_error());
            }
            let read = wkb::read(std::slice::from_raw_parts(buffer, size), &mut canonical);
            sys::GEOSFree_r(self.handle, buffer.cast());
            read?;
        }
        narrow(Wkb(canonical), dimensions)
    }

    /// Copies and frees text that a GEOS function has just returned.
    ///
    /// # Safety
    /// `text` must be null, or a string of GEOS's that is not used again.
    unsafe fn take_text(&self, text: *mut c_char) -> Result<String> {
        if text.is_null() {
            return Err(last_error());
        }
        // SAFETY: GEOS ends its strings with NUL, and this one is freed after its last use.
        unsafe {
            let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
            sys::GEOSFree_r(self.handle, text.cast());
            Ok(copy)
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each pointer came from GEOS, is held only here, and is not used again.
        unsafe {
            self.owned.iter().for_each(|owned| sys::GEOSGeom_destroy_r(self.handle, *owned));
            sys::GEOS_finish_r(self.handle);
        }
    }
}

/// Calls `operation` with a live context and a live copy of `geometry`, which it must not keep.
/// It returns a new geometry, or null.
fn apply(
    geometry: Geometry<'_>,
    operation: impl FnOnce(GEOSContextHandle_t, *const GEOSGeometry) -> *mut GEOSGeometry,
) -> Result<Wkb> {
    let mut context = Context::new();
    let input = context.read(geometry)?;
    let result = operation(context.handle, input);
    context.write(result, geometry.dimensions())
}

/// The DE-9IM matrix of the two, where `rule` says which ends of lines are their boundary: 1 for
/// those that an odd number share, 2 for all, 3 for shared ones and 4 for the others.
pub fn relate_by_rule(a: Geometry<'_>, b: Geometry<'_>, rule: i64) -> Result<String> {
    let rule = limit::between("the boundary rule", rule, 1, 4)? as c_int;
    let mut context = Context::new();
    let a = context.read(a)?;
    let b = context.read(b)?;
    // SAFETY: both inputs are owned, and the result is a new string or null.
    unsafe { context.take_text(sys::GEOSRelateBoundaryNodeRule_r(context.handle, a, b, rule)) }
}

/// Why a geometry is not valid, in words alone, and where. With `allows_inverted_rings`, a ring may touch itself
/// to form a hole.
pub fn invalid_reason(
    geometry: Geometry<'_>,
    allows_inverted_rings: bool,
) -> Result<Option<(String, Wkb)>> {
    if !Bounded::new(geometry).is_finite {
        let is_wild = |coord: &Coord| !(coord.x.is_finite() && coord.y.is_finite());
        let location = geometry.coords().into_iter().find(is_wild).unwrap_or(Coord::EMPTY);
        return Ok(Some(("Invalid Coordinate".to_owned(), Wkb::point(Dimensions::Xy, location))));
    }
    let mut context = Context::new();
    let mut reason = null_mut();
    let mut location = null_mut();
    let geos = context.handle;
    let input = context.read(geometry)?;
    let flags = allows_inverted_rings;
    // SAFETY: the input is owned. `reason` and `location` outlive the call, and are then a new string and
    // a new geometry, or null on failure.
    unsafe {
        match sys::GEOSisValidDetail_r(geos, input, flags.into(), &mut reason, &mut location) {
            1 => Ok(None),
            _ => {
                let dimensions = Dimensions::new(geometry.dimensions().has_z(), false);
                Ok(Some((context.take_text(reason)?, context.write(location, dimensions)?)))
            }
        }
    }
}

/// The triangles that make up the polygons, with no vertex added.
pub fn triangulate(polygons: Geometry<'_>) -> Result<Wkb> {
    // SAFETY: see `apply`.
    apply(polygons, |geos, input| unsafe {
        sys::GEOSConstrainedDelaunayTriangulation_r(geos, input)
    })
}

/// A concave hull that covers the polygons themselves, not only their vertices.
pub fn hull_of_polygons(polygons: Geometry<'_>, ratio: f64, allows_holes: bool) -> Result<Wkb> {
    // SAFETY: see `apply`.
    apply(polygons, |geos, input| unsafe {
        sys::GEOSConcaveHullOfPolygons_r(geos, input, ratio, 0, allows_holes.into())
    })
}

/// A radius, from the centre out, of the largest circle that avoids `obstacles` and has its centre
/// in `boundary`, or else in their convex hull.
pub(crate) fn largest_empty_circle(
    obstacles: Geometry<'_>,
    boundary: Option<Geometry<'_>>,
    tolerance: f64,
) -> Result<Wkb> {
    let mut context = Context::new();
    let input = context.read(obstacles)?;
    let boundary = boundary.map_or(Ok(null()), |boundary| context.read(boundary))?;
    // SAFETY: both inputs are owned, and the boundary may be null.
    let radius =
        unsafe { sys::GEOSLargestEmptyCircle_r(context.handle, input, boundary, tolerance) };
    context.write(radius, obstacles.dimensions())
}

/// The centre and radius of the smallest circle round a geometry that is not empty.
pub(crate) fn bounding_circle(geometry: Geometry<'_>) -> Result<(Wkb, f64)> {
    let mut context = Context::new();
    let mut radius = 0.0;
    let mut center = null_mut();
    let geos = context.handle;
    let input = context.read(geometry)?;
    // SAFETY: the input is owned, and the two places outlive the call.
    let circle = unsafe { sys::GEOSMinimumBoundingCircle_r(geos, input, &mut radius, &mut center) };
    context.own(circle)?;
    Ok((context.write(center, Dimensions::Xy)?, radius))
}

/// For each member, the edges that keep the collection from being a coverage.
pub(crate) fn coverage_invalid_edges(coverage: Geometry<'_>, gap_width: f64) -> Result<Wkb> {
    apply(coverage, |geos, input| {
        let mut edges = null_mut();
        // SAFETY: see `apply`. `edges` outlives the call, and stays null on failure.
        unsafe { sys::GEOSCoverageIsValid_r(geos, input, gap_width, &mut edges) };
        edges
    })
}

/// The collection with each shared edge simplified once.
pub(crate) fn coverage_simplify(
    coverage: Geometry<'_>,
    tolerance: f64,
    keeps_boundary: bool,
) -> Result<Wkb> {
    // SAFETY: see `apply`.
    apply(coverage, |geos, input| unsafe {
        sys::GEOSCoverageSimplifyVW_r(geos, input, tolerance, keeps_boundary.into())
    })
}

/// The collection made a coverage. With a negative `snapping_distance`, GEOS chooses one.
pub(crate) fn coverage_clean(
    polygons: Geometry<'_>,
    snapping_distance: f64,
    gap_width: f64,
) -> Result<Wkb> {
    // SAFETY: see `apply`. The parameters are destroyed after their last use.
    apply(polygons, |geos, input| unsafe {
        let parameters = sys::GEOSCoverageCleanParams_create_r(geos);
        sys::GEOSCoverageCleanParams_setSnappingDistance_r(geos, parameters, snapping_distance);
        sys::GEOSCoverageCleanParams_setGapMaximumWidth_r(geos, parameters, gap_width);
        let cleaned = sys::GEOSCoverageCleanWithParams_r(geos, input, parameters);
        sys::GEOSCoverageCleanParams_destroy_r(geos, parameters);
        cleaned
    })
}
