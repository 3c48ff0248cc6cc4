//! The only calls into PROJ, which is reached through GDAL. Its network access is kept off.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::{Result, plan_datafusion_err, plan_err};

use gdal::spatial_ref::{AxisMappingStrategy, CoordTransform, SpatialRef};

use super::Crs;
use crate::GdalLog;

static FILES_ARE_BARRED: AtomicBool = AtomicBool::new(false);

impl Crs {
    /// From now on, the whole process refuses a definition that has PROJ open a file that it names.
    pub fn bar_files() {
        FILES_ARE_BARRED.store(true, Ordering::Relaxed);
    }
}

/// Whether a definition names a grid, an init file or a model, or has an escape that could hide one.
fn names_a_file(definition: &str) -> bool {
    const SIGNS: [&str; 8] =
        ["init=", "grids", "file=", "model=", "parameterfile", "proj-based", "\"value\":\"", "\\"];
    let text: String = definition.to_lowercase().split_whitespace().collect();
    let text = text.replace("nadgrids=@null+", "").replace("\\\"", "");
    SIGNS.iter().any(|sign| text.contains(sign))
}

/// Gives PROJ's reading of `crs`, with x as longitude or easting, to `inspect`.
pub(super) fn inspect<T>(crs: &Crs, inspect: impl FnOnce(&SpatialRef) -> T) -> Result<T> {
    let _quiet = GdalLog::start();
    let text = crs.as_str();
    if FILES_ARE_BARRED.load(Ordering::Relaxed) && names_a_file(text) {
        return plan_err!(
            "the CRS {crs} names a file, which this server does not allow\nhelp: give its code"
        );
    }
    // GDAL's general reader also takes file names and URLs, so it gets only what cannot be one.
    let (opened, fault) = match crs.code() {
        Some((authority, code)) => (
            SpatialRef::from_definition(&format!("urn:ogc:def:crs:{authority}::{code}")),
            "is not in PROJ's database\nhelp: check the code, or give the CRS as WKT or PROJJSON",
        ),
        None if text.starts_with('{') => {
            (SpatialRef::from_definition(text), "is not PROJJSON that PROJ can read")
        }
        None if text.starts_with('+') => {
            (SpatialRef::from_proj4(text), "is not a PROJ string that PROJ can read")
        }
        None => (SpatialRef::from_wkt(text), "is not WKT that PROJ can read"),
    };
    let mut reference = opened.map_err(|_| plan_datafusion_err!("the CRS {crs} {fault}"))?;
    reference.set_axis_mapping_strategy(AxisMappingStrategy::TraditionalGisOrder);
    Ok(inspect(&reference))
}

/// The code that `reference` itself carries.
pub(super) fn code_of(reference: &SpatialRef) -> Option<Crs> {
    // SAFETY: the code is null, or a string that lives as long as `reference`.
    let code = unsafe {
        let code = gdal_sys::OSRGetAuthorityCode(reference.to_c_hsrs(), std::ptr::null());
        (!code.is_null()).then(|| CStr::from_ptr(code))?
    };
    Crs::from_code(&reference.auth_name()?, code.to_str().ok()?)
}

/// The code of the CRS in PROJ's database that `reference` defines, whatever its order of axes.
///
/// A look-alike is not enough: a projection on an unnamed datum must not gain a datum's shift.
pub(super) fn identify(reference: &SpatialRef) -> Option<Crs> {
    // PROJ's confidence that two are equivalent, and that their names are alike too.
    const EQUIVALENT: c_int = 70;
    const NAMED_ALIKE: c_int = 90;
    let candidates = matches(reference).into_iter().filter(|(candidate, confidence)| {
        let is_equivalent =
            || *confidence >= EQUIVALENT || is_same_projection(reference, candidate);
        *confidence >= NAMED_ALIKE || (has_same_datum(reference, candidate) && is_equivalent())
    });
    let codes =
        candidates.filter_map(|(candidate, confidence)| Some((code_of(&candidate)?, confidence)));
    let best =
        codes.min_by_key(|(code, confidence)| (-confidence, !code.as_str().starts_with("EPSG:")));
    best.map(|(code, _)| code)
}

/// The figure of the earth, the unit and any projection of `reference`, with nothing of its datum.
pub(super) fn parameters(reference: &SpatialRef) -> Vec<String> {
    const OF_DATUMS: [&str; 6] =
        ["+datum", "+ellps", "+towgs84", "+nadgrids", "+geoid", "+no_defs"];
    let text = reference.to_proj4().unwrap_or_default();
    let own = text.split_whitespace().filter(|it| !OF_DATUMS.iter().any(|key| it.starts_with(key)));
    let axes = [reference.semi_major(), reference.semi_minor()]
        .map(|axis| format!("{:.2}", axis.unwrap_or_default()));
    own.map(str::to_owned).chain(axes).collect()
}

/// PROJ strings leave out the order of the axes.
fn is_same_projection(a: &SpatialRef, b: &SpatialRef) -> bool {
    [a, b].iter().all(|reference| reference.is_projected() && reference.axes_count() == 2)
        && a.to_proj4().is_ok_and(|a| b.to_proj4().is_ok_and(|b| a == b))
}

fn has_same_datum(a: &SpatialRef, b: &SpatialRef) -> bool {
    // SAFETY: both handles are alive.
    unsafe { gdal_sys::OSRIsSameGeogCS(a.to_c_hsrs(), b.to_c_hsrs()) != 0 }
}

/// The entries of PROJ's database that resemble `reference`, each with a confidence up to 100.
fn matches(reference: &SpatialRef) -> Vec<(SpatialRef, c_int)> {
    let mut count = 0;
    let mut confidences = std::ptr::null_mut();
    // SAFETY: GDAL returns two arrays of `count` items, which are copied and then freed as it says.
    unsafe {
        let options = std::ptr::null_mut();
        let found =
            gdal_sys::OSRFindMatches(reference.to_c_hsrs(), options, &mut count, &mut confidences);
        let copy = |at| Some((SpatialRef::from_c_obj(*found.add(at)).ok()?, *confidences.add(at)));
        let copies = (0..count as usize).filter_map(copy).collect();
        gdal_sys::OSRFreeSRSArray(found);
        gdal_sys::VSIFree(confidences.cast());
        copies
    }
}

/// PROJ's way from one CRS to another. It takes `&mut self`, because threads cannot share it.
pub(super) struct Operation(CoordTransform);

// SAFETY: GDAL attaches a transformation to the calling thread's PROJ context each time that it is
// used or destroyed, so it may move between threads while only one holds it.
unsafe impl Send for Operation {}

impl Operation {
    pub fn new(from: &Crs, to: &Crs) -> Result<Self> {
        let make = |from: &SpatialRef, to: &SpatialRef| {
            // PROJ would take a CRS of heights alone for one of latitude and longitude.
            let is_vertical = [from, to].iter().any(|end| end.is_vertical() && !end.is_compound());
            (!is_vertical).then(|| CoordTransform::new(from, to).ok()).flatten()
        };
        let made = inspect(from, |from| inspect(to, |to| make(from, to)))??;
        made.map(Self).ok_or_else(|| plan_datafusion_err!("PROJ knows no way from {from} to {to}"))
    }

    /// Transforms points in place, leaving an x that is not finite where it cannot. `z` may be empty.
    pub fn apply(&mut self, x: &mut [f64], y: &mut [f64], z: &mut [f64]) {
        const CHUNK: usize = 1024;
        assert!(x.len() == y.len() && (z.is_empty() || z.len() == x.len()));
        let _quiet = GdalLog::start();
        let mut z = z.chunks_mut(CHUNK);
        for (x, y) in x.chunks_mut(CHUNK).zip(y.chunks_mut(CHUNK)) {
            let mut succeeded: [c_int; CHUNK] = [0; CHUNK];
            // SAFETY: each array has at least the given number of items, and z may be null.
            unsafe {
                gdal_sys::OCTTransformEx(
                    self.0.to_c_hct(),
                    x.len() as c_int,
                    x.as_mut_ptr(),
                    y.as_mut_ptr(),
                    z.next().map_or(std::ptr::null_mut(), <[f64]>::as_mut_ptr),
                    succeeded.as_mut_ptr(),
                );
            }
            x.iter_mut().zip(succeeded).filter(|(_, ok)| *ok == 0).for_each(|(x, _)| *x = f64::NAN);
        }
    }
}
