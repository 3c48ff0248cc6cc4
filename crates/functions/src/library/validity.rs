//! Whether a geometry obeys the rules of Simple Features, and making it do so.

use std::borrow::Cow;

use craton_geometry::topology::raw;
use craton_geometry::validity::{self, Repair};
use craton_geometry::{Geometry, Result, Wkb};
use craton_macros::sql_function;

use crate::declare::{Edited, Parsed, record};

/// Whether it is well formed: its coordinates are finite, no ring crosses itself or another, and so on.
#[sql_function(
    names("ST_IsValid"),
    example("ST_IsValid('POLYGON((0 0, 2 2, 2 0, 0 2, 0 0))')", "false")
)]
fn st_isvalid(geometry: Geometry<'_>) -> Result<bool> {
    Ok(validity::invalid_reason(geometry)?.is_none())
}

/// Why and where it is not valid, or `Valid Geometry`.
#[sql_function(
    names("ST_IsValidReason"),
    example("ST_IsValidReason('POLYGON((0 0, 2 2, 2 0, 0 2, 0 0))')", "Self-intersection[1 1]")
)]
fn st_isvalidreason(geometry: Geometry<'_>) -> Result<Cow<'static, str>> {
    Ok(validity::invalid_reason(geometry)?.map_or("Valid Geometry".into(), Cow::Owned))
}

/// Whether it is well formed, where with `flags` 1 a ring may touch itself to form a hole, as Esri's software allows.
#[sql_function(
    names("ST_IsValid"),
    example("ST_IsValid('POLYGON((0 0, 9 0, 0 9, 0 0, 1 2, 2 1, 0 0))', 1)", "true")
)]
fn st_isvalid_flagged(geometry: Geometry<'_>, flags: i64) -> Result<bool> {
    Ok(raw::invalid_reason(geometry, flags & 1 == 1)?.is_none())
}

/// The reason without the place, with `flags` as for `ST_IsValid`.
#[sql_function(
    names("ST_IsValidReason"),
    example(
        "ST_IsValidReason('POLYGON((0 0, 9 0, 0 9, 0 0, 1 2, 2 1, 0 0))', 0)",
        "Ring Self-intersection"
    )
)]
fn st_isvalidreason_flagged(geometry: Geometry<'_>, flags: i64) -> Result<String> {
    Ok(raw::invalid_reason(geometry, flags & 1 == 1)?
        .map_or_else(|| "Valid Geometry".to_owned(), |(reason, _)| reason))
}

record!(Detail in DetailColumn as "{valid boolean, reason text, location geometry}" {
    valid: bool,
    reason: Option<String>,
    location: Option<Wkb>,
});

/// Whether it is valid, and if not, why and where. `flags` is as for `ST_IsValid`.
#[sql_function(
    names("ST_IsValidDetail"),
    example("ST_IsValidDetail('POLYGON((0 0, 2 2, 2 0, 0 2, 0 0))')['location']", "POINT(1 1)")
)]
fn st_isvaliddetail(geometry: Geometry<'_>, flags: Option<i64>) -> Result<Detail> {
    let allows_inverted_rings = flags.unwrap_or(0) & 1 == 1;
    let invalid_reason = if st_isvalid(geometry)? {
        None
    } else {
        raw::invalid_reason(geometry, allows_inverted_rings)?
    };
    let (reason, location) = invalid_reason.unzip();
    Ok(Detail { valid: reason.is_none(), reason, location })
}

/// A valid form of the geometry. The default, `method=linework`, keeps every vertex, and may give a
/// collection. `method=structure keepcollapsed=false` keeps polygons polygons.
#[sql_function(
    names("ST_MakeValid"),
    example("ST_Area(ST_MakeValid('POLYGON((0 0, 2 2, 2 0, 0 2, 0 0))'))", "2.0"),
    example(
        "ST_MakeValid('LINESTRING(1 1, 1 1)', 'method=structure keepcollapsed=false')",
        "LINESTRING EMPTY"
    )
)]
fn st_makevalid(geometry: Geometry<'_>, params: Option<Parsed<Repair>>) -> Result<Edited<'_>> {
    Ok(params.unwrap_or_default().0.apply(geometry)?.map_or(Edited::Same(geometry), Edited::New))
}

/// Whether it never crosses or touches itself, but for lines meeting at their ends.
#[sql_function(
    names("ST_IsSimple"),
    example("ST_IsSimple('LINESTRING(0 0, 2 2, 2 0, 0 2)')", "false")
)]
fn st_issimple(geometry: Geometry<'_>) -> Result<bool> {
    validity::is_simple(geometry)
}

/// Whether a line is closed and simple.
#[sql_function(names("ST_IsRing"), example("ST_IsRing('LINESTRING(0 0, 1 0, 0 1, 0 0)')", "true"))]
fn st_isring(line: Geometry<'_>) -> Result<bool> {
    Ok(!line.is_empty() && line.expect_line()?.is_closed() && st_issimple(line)?)
}
