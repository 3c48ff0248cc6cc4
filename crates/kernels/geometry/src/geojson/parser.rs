//! The grammar of a GeoJSON geometry object.

use super::Json;
use crate::error::excerpt;
use crate::{Coord, Dimensions, GeometryError, Kind, MAX_NESTING, Result, WkbWriter};

/// Consumes a geometry object and appends its canonical WKB, as [`read`](super::read) does.
///
/// Gives the JSON text of the object's `crs` member, or of its members', which must all be the same.
pub fn read_next<'a>(json: &mut Json<'a>, out: &mut Vec<u8>) -> Result<Option<&'a str>> {
    let start = *json;
    let length = out.len();
    let mut dimensions = Dimensions::Xy;
    loop {
        match object(json, &mut WkbWriter::new(out, dimensions), 0) {
            Ok(crs) => return Ok(crs),
            Err(Stop::Invalid(error)) => return Err(error),
            Err(Stop::Needs(wider)) => dimensions = wider,
        }
        *json = start;
        out.truncate(length);
    }
}

/// The kind that the value of a `type` member names, in any letter case.
///
/// Earth Engine also has the type `LinearRing`, which is a closed line.
pub fn kind_named(name: &str) -> Option<Kind> {
    let standard = Kind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name));
    standard.or_else(|| name.eq_ignore_ascii_case("LinearRing").then_some(Kind::LineString))
}

/// Why writing stopped.
enum Stop {
    Invalid(GeometryError),
    /// A position has more ordinates than are being written. GeoJSON declares none, so parsing
    /// starts with two and starts over, which nearly always happens at the first position.
    Needs(Dimensions),
}

impl From<GeometryError> for Stop {
    fn from(error: GeometryError) -> Self {
        Self::Invalid(error)
    }
}

#[cold]
fn invalid(cause: impl Into<String>) -> Stop {
    Stop::Invalid(GeometryError::new(cause))
}

fn object<'a>(
    json: &mut Json<'a>,
    writer: &mut WkbWriter<'_>,
    depth: usize,
) -> Result<Option<&'a str>, Stop> {
    const NO_TYPE: &str = "a geometry has no \"type\" member that names a GeoJSON geometry type";
    const TWICE: &str = "a geometry has its coordinates twice";
    let mut declared = None;
    let mut written = None;
    let mut crs = None;
    let mut has_coordinates = false;
    json.object(|json, key| {
        let (kind, is_member_list) = match key.decode(&mut String::new()) {
            "type" => {
                declared = Some(kind(json)?);
                return Ok(());
            }
            "crs" => return note_crs(&mut crs, Some(json.value()?)),
            // Even where they are passed over, or each would look ahead for the type again.
            "coordinates" if std::mem::replace(&mut has_coordinates, true) => {
                return Err(invalid(TWICE));
            }
            "coordinates" => {
                (declared.or_else(|| kind_ahead(*json)).ok_or_else(|| invalid(NO_TYPE))?, false)
            }
            "geometries" => (declared.unwrap_or(Kind::GeometryCollection), true),
            _ => return Ok(json.value().map(drop)?),
        };
        if is_member_list != (kind == Kind::GeometryCollection) {
            return Ok(json.value().map(drop)?);
        }
        if written.replace(kind).is_some() {
            return Err(invalid(TWICE));
        }
        note_crs(&mut crs, geometry(json, writer, kind, depth)?)
    })?;
    match (declared, written) {
        (None, _) => Err(invalid(NO_TYPE)),
        (Some(Kind::GeometryCollection), None) => {
            Err(invalid("a GeometryCollection has no \"geometries\" member"))
        }
        (Some(kind), None) => Err(invalid(format!("a {} has no \"coordinates\"", kind.name()))),
        _ if declared != written => Err(invalid("a geometry has members of two types")),
        _ => Ok(crs),
    }
}

/// Keeps the `crs` member that an object or one of its members has. A geometry has one CRS.
fn note_crs<'a>(crs: &mut Option<&'a str>, found: Option<&'a str>) -> Result<(), Stop> {
    let Some(found) = found.filter(|found| *found != "null") else { return Ok(()) };
    let tokens = |member: &'a str| member.bytes().filter(|byte| !byte.is_ascii_whitespace());
    match crs.replace(found) {
        Some(other) if !tokens(other).eq(tokens(found)) => {
            Err(invalid(format!("a geometry has two crs members, {other:.80} and {found:.80}")))
        }
        _ => Ok(()),
    }
}

fn kind(json: &mut Json<'_>) -> Result<Kind> {
    let mut scratch = String::new();
    let name = json.string()?.decode(&mut scratch);
    kind_named(name).ok_or_else(|| {
        GeometryError::new(format!("expected a GeoJSON geometry type, found {}", excerpt(name)))
    })
}

/// The type that follows the coordinates at the cursor, as it does where keys are sorted.
///
/// Coordinates hold no strings, so the next quote opens the next key. The answer can be wrong only
/// for an invalid object, and the caller checks it on reaching the member.
fn kind_ahead(mut json: Json<'_>) -> Option<Kind> {
    json.jump_to_quote();
    while json.key().ok()?.decode(&mut String::new()) != "type" {
        json.value().ok()?;
        json.expect(b',').ok()?;
    }
    kind(&mut json).ok()
}

/// Writes a geometry from the value of its `coordinates` or `geometries` member, and gives the `crs`
/// member of those geometries.
fn geometry<'a>(
    json: &mut Json<'a>,
    writer: &mut WkbWriter<'_>,
    kind: Kind,
    depth: usize,
) -> Result<Option<&'a str>, Stop> {
    if kind.is_collection() && depth == MAX_NESTING {
        return Err(invalid(format!("collections are nested more than {MAX_NESTING} levels deep")));
    }
    writer.header(kind);
    if kind == Kind::Point {
        let mut ahead = *json;
        if json.take_null() {
            writer.coord(Coord::EMPTY);
        } else if ahead.take(b'[') && ahead.take(b']') {
            *json = ahead;
            writer.coord(Coord::EMPTY);
        } else {
            writer.coord(position(json, writer.dimensions())?);
        }
        return Ok(None);
    }
    let index = writer.reserve_count();
    let mut count = 0;
    let mut crs = None;
    if !json.take_null() {
        json.array::<Stop>(|json| {
            match (kind, kind.member()) {
                (Kind::LineString, _) => writer.coord(position(json, writer.dimensions())?),
                (Kind::Polygon, _) if !ring(json, writer)? => return Ok(()),
                (Kind::Polygon, _) => {}
                (_, Some(member)) => _ = geometry(json, writer, member, depth + 1)?,
                (_, None) => note_crs(&mut crs, object(json, writer, depth + 1)?)?,
            }
            count += 1;
            Ok(())
        })?;
    }
    writer.set_count(index, count);
    Ok(crs)
}

/// Writes a ring, closed, and gives true. A ring without positions is left out.
fn ring(json: &mut Json<'_>, writer: &mut WkbWriter<'_>) -> Result<bool, Stop> {
    json.expect(b'[')?;
    if json.take(b']') {
        return Ok(false);
    }
    let dimensions = writer.dimensions();
    let index = writer.reserve_count();
    let first = position(json, dimensions)?;
    writer.coord(first);
    let mut last = first;
    let mut count = 1;
    while json.continues(b']')? {
        last = position(json, dimensions)?;
        writer.coord(last);
        count += 1;
    }
    if (last.x, last.y) != (first.x, first.y) {
        writer.coord(first);
        count += 1;
    }
    writer.set_count(index, count);
    Ok(true)
}

#[inline]
fn position(json: &mut Json<'_>, dimensions: Dimensions) -> Result<Coord, Stop> {
    const WRONG_LENGTH: &str = "a position must have 2 to 4 numbers";
    json.expect(b'[')?;
    let x = json.finite_number()?;
    if !json.continues(b']')? {
        return Err(invalid(WRONG_LENGTH));
    }
    let mut coord = Coord::xy(x, json.finite_number()?);
    if !json.continues(b']')? {
        return Ok(coord);
    }
    if !dimensions.has_z() {
        return Err(Stop::Needs(Dimensions::Xyz));
    }
    coord.z = json.finite_number()?;
    if !json.continues(b']')? {
        return Ok(coord);
    }
    if !dimensions.has_m() {
        return Err(Stop::Needs(Dimensions::Xyzm));
    }
    coord.m = json.finite_number()?;
    if json.continues(b']')? { Err(invalid(WRONG_LENGTH)) } else { Ok(coord) }
}
