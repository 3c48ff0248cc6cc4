//! Turning any geometry of GDAL's into WKB of points, lines and polygons.

use std::ffi::c_int;
use std::ptr::{null, null_mut};

use crate::api::{Api, Handle, SUCCESS};
use crate::error::{Error, Result};
use crate::library::Gdal;
use crate::memory::Owned;

/// WKB's codes for types of geometry.
const POLYGON: u32 = 3;
const MULTI_POLYGON: u32 = 6;
const GEOMETRY_COLLECTION: u32 = 7;
const POLYHEDRAL_SURFACE: u32 = 15;
const TIN: u32 = 16;
const TRIANGLE: u32 = 17;
const LITTLE_ENDIAN: u8 = 1;

/// A reusable buffer for one geometry as ISO WKB, with its curves linearized and its surfaces as polygons.
#[derive(Default)]
pub struct LinearWkb {
    bytes: Vec<u8>,
    /// Whether any geometry so far had arcs, or was a TIN or a polyhedral surface.
    pub is_approximate: bool,
}

impl LinearWkb {
    /// The last geometry that it was given.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Reads WKB of any type, and says whether GDAL could parse it.
    pub fn read(&mut self, wkb: &[u8]) -> Result<bool> {
        let gdal = Gdal::for_vectors()?;
        let api = &gdal.api;
        let _log = gdal.quiet();
        let mut geometry = null_mut();
        // SAFETY: GDAL reads no more of the WKB than its length, and gives the geometry away.
        unsafe {
            let code =
                api.OGR_G_CreateFromWkbEx(wkb.as_ptr(), null_mut(), &mut geometry, wkb.len());
            match Owned::new(geometry, api.OGR_G_DestroyGeometry) {
                Some(geometry) if code == SUCCESS => {
                    self.replace(api, geometry.get()).map(|()| true)
                }
                _ => Ok(false),
            }
        }
    }

    /// # Safety
    ///
    /// `geometry` is alive.
    pub(crate) unsafe fn replace(&mut self, api: &Api, geometry: Handle) -> Result<()> {
        self.bytes.clear();
        // SAFETY: as the caller promises.
        unsafe { self.append(api, geometry) }
    }

    /// # Safety
    ///
    /// `geometry` is alive.
    unsafe fn append(&mut self, api: &Api, geometry: Handle) -> Result<()> {
        const ONLY_REAL_ARCS: c_int = 1;
        let start = self.bytes.len();
        // SAFETY: a geometry owns its members, GDAL gives the linearized copy away, and the buffer
        // has the room that GDAL asks for.
        unsafe {
            let kind = api.OGR_GT_Flatten(api.OGR_G_GetGeometryType(geometry));
            let code_of = |kind: u32| {
                let dimensions = api.OGR_G_Is3D(geometry) + 2 * api.OGR_G_IsMeasured(geometry);
                (kind + 1000 * dimensions.cast_unsigned()).to_le_bytes()
            };
            if let GEOMETRY_COLLECTION | POLYHEDRAL_SURFACE | TIN = kind {
                let is_surface = kind != GEOMETRY_COLLECTION;
                let count = api.OGR_G_GetGeometryCount(geometry);
                self.is_approximate |= is_surface;
                self.bytes.push(LITTLE_ENDIAN);
                self.bytes.extend(code_of(if is_surface { MULTI_POLYGON } else { kind }));
                self.bytes.extend(count.to_le_bytes());
                return (0..count).try_for_each(|member| {
                    self.append(api, api.OGR_G_GetGeometryRef(geometry, member))
                });
            }
            let mut linear = None;
            if api.OGR_GT_IsNonLinear(kind) != 0 {
                self.is_approximate |= api.OGR_G_HasCurveGeometry(geometry, ONLY_REAL_ARCS) != 0;
                let copy = api.OGR_G_GetLinearGeometry(geometry, 0.0, null());
                linear = Owned::new(copy, api.OGR_G_DestroyGeometry);
            }
            // A curve that GDAL cannot linearize stays one, and is refused when it is parsed.
            let written = linear.as_ref().map_or(geometry, Owned::get);
            self.bytes.resize(start + api.OGR_G_WkbSizeEx(written), 0);
            let out = self.bytes[start..].as_mut_ptr();
            if api.OGR_G_ExportToIsoWkb(written, LITTLE_ENDIAN.into(), out) != SUCCESS {
                return Err(Error::cannot("write the geometry as WKB"));
            }
            if kind == TRIANGLE {
                self.bytes[start + 1..start + 5].copy_from_slice(&code_of(POLYGON));
            }
        }
        Ok(())
    }
}
