//! Coordinate reference systems and the operations between them, as PROJ has them.
//!
//! Nothing here prints or leaves a report in the caller's log.

use std::ffi::c_int;
use std::ptr::{null, null_mut};

use crate::api::{Api, Handle, SUCCESS, Text};
use crate::error::{Error, Result};
use crate::library::Gdal;
use crate::memory::{Owned, borrow_array, c_string, copy_text};

/// PROJ's definition of a CRS.
///
/// In one that is made from text, x is longitude or easting whatever the official order of its axes.
pub struct SpatialRef {
    gdal: &'static Gdal,
    handle: Owned,
}

impl SpatialRef {
    /// # Safety
    ///
    /// `handle` is null, or a CRS that `gdal` gave away.
    pub(crate) unsafe fn new(gdal: &'static Gdal, handle: Handle) -> Option<Self> {
        // SAFETY: as the caller promises.
        Some(Self { gdal, handle: unsafe { Owned::new(handle, gdal.api.OSRRelease) }? })
    }

    /// # Safety
    ///
    /// `handle` is null, or a live CRS of `gdal`.
    pub(crate) unsafe fn copy_of(gdal: &'static Gdal, handle: Handle) -> Option<Self> {
        // SAFETY: as the caller promises, and GDAL gives the copy away.
        unsafe { if handle.is_null() { None } else { Self::new(gdal, gdal.api.OSRClone(handle)) } }
    }

    /// Its handle, which only the GDAL that made it can use.
    pub(crate) fn handle_in(&self, gdal: &Gdal) -> Result<Handle> {
        if std::ptr::eq(self.gdal, gdal) {
            Ok(self.handle.get())
        } else {
            Err(Error::cannot("use a CRS that another copy of it made"))
        }
    }

    /// The CRS of PROJ's database that has this authority and code.
    pub fn from_code(authority: &str, code: &str) -> Result<Self> {
        Self::from_user_input(&format!("urn:ogc:def:crs:{authority}::{code}"))
    }

    /// Reads a PROJJSON object.
    pub fn from_projjson(text: &str) -> Result<Self> {
        if text.starts_with('{') { Self::from_user_input(text) } else { Err(unreadable()) }
    }

    /// GDAL's general reader also takes file names and URLs, so it must get only what cannot be one.
    fn from_user_input(text: &str) -> Result<Self> {
        Self::import(text, |api| api.OSRSetFromUserInput)
    }

    /// Reads a PROJ string, such as `+proj=utm +zone=33`.
    pub fn from_proj_string(text: &str) -> Result<Self> {
        Self::import(text, |api| api.OSRImportFromProj4)
    }

    /// Reads any dialect of WKT.
    pub fn from_wkt(text: &str) -> Result<Self> {
        let gdal = Gdal::for_vectors()?;
        let text = c_string(text)?;
        let _log = gdal.quiet();
        // SAFETY: the text outlives the call, and GDAL gives the CRS away.
        let crs = unsafe { Self::new(gdal, gdal.api.OSRNewSpatialReference(text.as_ptr())) };
        crs.map(Self::with_east_first).ok_or_else(unreadable)
    }

    fn import(
        text: &str,
        reader: fn(&Api) -> unsafe extern "C" fn(Handle, Text) -> c_int,
    ) -> Result<Self> {
        let crs = Self::from_wkt("")?;
        let text = c_string(text)?;
        // SAFETY: the CRS is alive, and the text outlives the call.
        let code = crs.call(|api, handle| unsafe { reader(api)(handle, text.as_ptr()) });
        if code == SUCCESS { Ok(crs.with_east_first()) } else { Err(unreadable()) }
    }

    fn with_east_first(self) -> Self {
        const TRADITIONAL_GIS_ORDER: c_int = 0;
        // SAFETY: the CRS is alive.
        self.call(|api, crs| unsafe { api.OSRSetAxisMappingStrategy(crs, TRADITIONAL_GIS_ORDER) });
        self
    }

    /// Runs `function` on its handle, and discards what GDAL reports meanwhile.
    fn call<T>(&self, function: impl FnOnce(&Api, Handle) -> T) -> T {
        let _log = self.gdal.quiet();
        function(&self.gdal.api, self.handle.get())
    }

    fn test(&self, predicate: unsafe extern "C" fn(Handle) -> c_int) -> bool {
        // SAFETY: the CRS is alive, and each predicate takes only that.
        self.call(|_, crs| unsafe { predicate(crs) }) != 0
    }

    /// The text that `write` stores, which GDAL gives away even when it fails.
    fn export(&self, write: impl FnOnce(&Api, Handle, &mut Text) -> c_int) -> Option<String> {
        self.call(|api, crs| {
            let mut text = null();
            let code = write(api, crs, &mut text);
            // SAFETY: the text is null, or a string that is ours to free.
            let copy = unsafe {
                let copy = copy_text(text);
                api.VSIFree(text.cast_mut().cast());
                copy
            };
            if code == SUCCESS { copy } else { None }
        })
    }

    /// It as WKT 1, if that can hold it.
    pub fn to_wkt(&self) -> Option<String> {
        // SAFETY: the CRS is alive.
        self.export(|api, crs, out| unsafe { api.OSRExportToWkt(crs, out) })
    }

    /// It as Esri's dialect of WKT, which a Shapefile's `.prj` holds.
    pub fn into_esri_wkt(self) -> Option<String> {
        // SAFETY: the CRS is alive, and is ours to change.
        let code = self.call(|api, crs| unsafe { api.OSRMorphToESRI(crs) });
        if code == SUCCESS { self.to_wkt() } else { None }
    }

    /// It as a PROJ string, if that can hold it.
    pub fn to_proj_string(&self) -> Option<String> {
        // SAFETY: the CRS is alive.
        self.export(|api, crs, out| unsafe { api.OSRExportToProj4(crs, out) })
    }

    /// It as PROJJSON.
    pub fn to_projjson(&self) -> Option<String> {
        // SAFETY: the CRS is alive.
        self.export(|api, crs, out| unsafe { api.OSRExportToPROJJSON(crs, out, null()) })
    }

    /// Its name.
    pub fn name(&self) -> Option<String> {
        // SAFETY: the CRS is alive, and owns the name.
        self.call(|api, crs| unsafe { copy_text(api.OSRGetName(crs)) })
    }

    /// The authority and the code that the definition itself carries.
    pub fn code(&self) -> Option<(String, String)> {
        // SAFETY: the CRS is alive, and each string is copied before the next call.
        self.call(|api, crs| unsafe {
            let authority = copy_text(api.OSRGetAuthorityName(crs, null()))?;
            Some((authority, copy_text(api.OSRGetAuthorityCode(crs, null()))?))
        })
    }

    /// Whether its coordinates are angles.
    pub fn is_geographic(&self) -> bool {
        self.test(self.gdal.api.OSRIsGeographic)
    }

    /// Whether its angles are derived from those of another CRS, as with a rotated pole.
    pub fn is_derived_geographic(&self) -> bool {
        self.test(self.gdal.api.OSRIsDerivedGeographic)
    }

    /// Whether it is a map projection.
    pub fn is_projected(&self) -> bool {
        self.test(self.gdal.api.OSRIsProjected)
    }

    /// Whether x, y and z are measured from the centre of the Earth.
    pub fn is_geocentric(&self) -> bool {
        self.test(self.gdal.api.OSRIsGeocentric)
    }

    /// Whether it has heights and nothing else.
    pub fn is_only_vertical(&self) -> bool {
        self.test(self.gdal.api.OSRIsVertical) && !self.test(self.gdal.api.OSRIsCompound)
    }

    /// Whether the two have the same datum, prime meridian and angular unit.
    pub fn has_same_datum(&self, other: &Self) -> bool {
        let Ok(other) = other.handle_in(self.gdal) else { return false };
        // SAFETY: both are alive.
        self.call(|api, crs| unsafe { api.OSRIsSameGeogCS(crs, other) }) != 0
    }

    /// The number of its axes.
    pub fn axis_count(&self) -> usize {
        // SAFETY: the CRS is alive.
        self.call(|api, crs| unsafe { api.OSRGetAxesCount(crs) }) as usize
    }

    /// The radians in its unit of angle.
    pub fn angular_unit(&self) -> f64 {
        // SAFETY: the CRS is alive, and the unit's name need not be asked for.
        self.call(|api, crs| unsafe { api.OSRGetAngularUnits(crs, null_mut()) })
    }

    /// The metres in its unit of length.
    pub fn linear_unit(&self) -> f64 {
        // SAFETY: the CRS is alive, and the unit's name need not be asked for.
        self.call(|api, crs| unsafe { api.OSRGetLinearUnits(crs, null_mut()) })
    }

    /// The semi-major and semi-minor axes of its ellipsoid, in metres.
    pub fn semi_axes(&self) -> Option<[f64; 2]> {
        let mut major_code = SUCCESS;
        let mut minor_code = SUCCESS;
        // SAFETY: the CRS is alive.
        let axes = self.call(|api, crs| unsafe {
            [api.OSRGetSemiMajor(crs, &mut major_code), api.OSRGetSemiMinor(crs, &mut minor_code)]
        });
        (major_code == SUCCESS && minor_code == SUCCESS).then_some(axes)
    }

    /// The geographic CRS that it is built on.
    pub fn geographic_base(&self) -> Option<Self> {
        // SAFETY: the CRS is alive, and GDAL gives the new one away.
        self.call(|api, crs| unsafe { Self::new(self.gdal, api.OSRCloneGeogCS(crs)) })
    }

    /// The entries of PROJ's database that resemble it, each with a confidence of up to 100.
    pub fn matches(&self) -> Vec<(Self, i32)> {
        let mut count = 0;
        let mut confidences = null_mut();
        // SAFETY: GDAL returns two arrays of `count` items, which are copied and then freed as it says.
        self.call(|api, crs| unsafe {
            let found = api.OSRFindMatches(crs, null(), &mut count, &mut confidences);
            let pairs = borrow_array(found, count as usize)
                .iter()
                .zip(borrow_array(confidences, count as usize));
            let copies = pairs
                .filter_map(|(crs, confidence)| {
                    Some((Self::copy_of(self.gdal, *crs)?, *confidence))
                })
                .collect();
            api.OSRFreeSRSArray(found);
            api.VSIFree(confidences.cast());
            copies
        })
    }
}

fn unreadable() -> Error {
    Error::cannot("read the CRS")
}

/// The codes of all EPSG's CRSs in PROJ's database, in ascending order.
pub fn epsg_codes() -> Result<Vec<i32>> {
    let gdal = Gdal::for_vectors()?;
    let api = &gdal.api;
    let log = gdal.quiet();
    let mut count = 0;
    // SAFETY: GDAL returns null or `count` valid entries, which are copied before the list is freed.
    let mut codes: Vec<i32> = unsafe {
        let list = api.OSRGetCRSInfoListFromDatabase(c"EPSG".as_ptr(), null_mut(), &mut count);
        let entries = borrow_array(list, count as usize).iter();
        let codes = entries.filter_map(|entry| copy_text((**entry).code)?.parse().ok()).collect();
        api.OSRDestroyCRSInfoList(list);
        codes
    };
    log.check(!codes.is_empty(), "list the CRSs of PROJ's database")?;
    codes.sort_unstable();
    codes.dedup();
    Ok(codes)
}

/// PROJ's transformation from one CRS to another. Threads may pass it on, but not share it.
pub struct CoordinateOperation {
    gdal: &'static Gdal,
    handle: Owned,
}

// SAFETY: GDAL attaches a transformation to the calling thread's PROJ context each time that it is
// used or destroyed, so it may move between threads while only one holds it.
unsafe impl Send for CoordinateOperation {}

impl CoordinateOperation {
    /// The operation that PROJ chooses.
    pub fn new(from: &SpatialRef, to: &SpatialRef) -> Result<Self> {
        let to = to.handle_in(from.gdal)?;
        // SAFETY: both are alive. GDAL copies them, and gives the operation away.
        let handle = from.call(|api, from| unsafe {
            let operation = api.OCTNewCoordinateTransformation(from, to);
            Owned::new(operation, api.OCTDestroyCoordinateTransformation)
        });
        let handle = handle.ok_or_else(|| Error::cannot("transform between the two CRSs"))?;
        Ok(Self { gdal: from.gdal, handle })
    }

    /// Transforms points in place, and leaves an x that is not finite where it cannot.
    ///
    /// # Panics
    ///
    /// If the slices differ in length, except that `z` may be empty.
    pub fn apply(&mut self, x: &mut [f64], y: &mut [f64], z: &mut [f64]) {
        const CHUNK: usize = 1024;
        assert!(x.len() == y.len() && (z.is_empty() || z.len() == x.len()));
        let _log = self.gdal.quiet();
        let mut z = z.chunks_mut(CHUNK);
        for (x, y) in x.chunks_mut(CHUNK).zip(y.chunks_mut(CHUNK)) {
            let mut succeeded: [c_int; CHUNK] = [0; CHUNK];
            // SAFETY: each array has at least the given number of items, and z may be null.
            unsafe {
                self.gdal.api.OCTTransformEx(
                    self.handle.get(),
                    x.len() as c_int,
                    x.as_mut_ptr(),
                    y.as_mut_ptr(),
                    z.next().map_or(null_mut(), <[f64]>::as_mut_ptr),
                    succeeded.as_mut_ptr(),
                );
            }
            x.iter_mut().zip(succeeded).filter(|(_, ok)| *ok == 0).for_each(|(x, _)| *x = f64::NAN);
        }
    }
}
