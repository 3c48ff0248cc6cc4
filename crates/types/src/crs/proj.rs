//! Asking PROJ about a CRS. Everything here loads GDAL, through which PROJ is reached.

use craton_gdal::{CoordinateOperation, Gdal, SpatialRef};
use datafusion::common::{Result, plan_datafusion_err, plan_err};

use super::{Crs, FileBan};
use crate::error::gdal_error;

impl Crs {
    /// The numbers of EPSG's CRSs, in ascending order.
    pub fn epsg_codes() -> Result<Vec<i32>> {
        craton_gdal::epsg_codes().map_err(gdal_error)
    }
}

/// An error that says what to install if there is no PROJ to ask about `crs`.
///
/// Call it before anything that tolerates a CRS which PROJ cannot read, so that the lack of PROJ is
/// never taken for an answer.
pub(super) fn require(crs: &Crs) -> Result<()> {
    Gdal::for_vectors().map(drop).map_err(|cause| plan_datafusion_err!("the CRS {crs}: {cause}"))
}

/// PROJ's reading of `crs`, with x as longitude or easting.
pub(super) fn open(crs: &Crs) -> Result<SpatialRef> {
    let text = crs.as_str();
    if FileBan::forbids(text) {
        return plan_err!(
            "the CRS {crs} names a file, which this server does not allow\nhelp: give its code"
        );
    }
    require(crs)?;
    let (opened, problem) = match crs.code() {
        Some((authority, code)) => (
            SpatialRef::from_code(authority, code),
            "is not in PROJ's database\nhelp: check the code, or give the CRS as WKT or PROJJSON",
        ),
        None if text.starts_with('{') => {
            (SpatialRef::from_projjson(text), "is not PROJJSON that PROJ can read")
        }
        None if text.starts_with('+') => {
            (SpatialRef::from_proj_string(text), "is not a PROJ string that PROJ can read")
        }
        None => (SpatialRef::from_wkt(text), "is not WKT that PROJ can read"),
    };
    opened.map_err(|_| plan_datafusion_err!("the CRS {crs} {problem}"))
}

/// The code that `reference` itself carries.
pub(super) fn code_of(reference: &SpatialRef) -> Option<Crs> {
    let (authority, code) = reference.code()?;
    Crs::from_code(&authority, &code)
}

/// The code of the CRS in PROJ's database that `reference` defines, whatever its order of axes.
///
/// A look-alike is not enough: a projection on an unnamed datum must not gain a datum's shift.
pub(super) fn identify(reference: &SpatialRef) -> Option<Crs> {
    // PROJ's confidence that two are equivalent, and that their names are alike too.
    const EQUIVALENT: i32 = 70;
    const NAMED_ALIKE: i32 = 90;
    let candidates = reference.matches().into_iter().filter(|(candidate, confidence)| {
        let is_equivalent =
            || *confidence >= EQUIVALENT || is_same_projection(reference, candidate);
        *confidence >= NAMED_ALIKE || (reference.has_same_datum(candidate) && is_equivalent())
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
    let text = reference.to_proj_string().unwrap_or_default();
    let own = text.split_whitespace().filter(|it| !OF_DATUMS.iter().any(|key| it.starts_with(key)));
    let axes = reference.semi_axes().unwrap_or_default().map(|axis| format!("{axis:.2}"));
    own.map(str::to_owned).chain(axes).collect()
}

/// PROJ strings leave out the order of the axes.
fn is_same_projection(a: &SpatialRef, b: &SpatialRef) -> bool {
    [a, b].iter().all(|reference| reference.is_projected() && reference.axis_count() == 2)
        && a.to_proj_string().is_some_and(|a| b.to_proj_string().is_some_and(|b| a == b))
}

/// The coordinate operation that PROJ chooses from one CRS to another.
pub(super) fn operation(from: &Crs, to: &Crs) -> Result<CoordinateOperation> {
    let source = open(from)?;
    let target = open(to)?;
    let unknown = || plan_datafusion_err!("PROJ knows no way from {from} to {to}");
    // PROJ would take a CRS of heights alone for one of latitude and longitude.
    if source.is_only_vertical() || target.is_only_vertical() {
        return Err(unknown());
    }
    CoordinateOperation::new(&source, &target).map_err(|_| unknown())
}
