//! Esri's JSON for features, which every ArcGIS server writes.

use craton_geometry::geojson::Json;
use craton_geometry::{Coord, Coords, Dimensions, GeometryError, Kind, Result, WkbWriter};

use super::decode::Decoder;
use super::feature::FeatureVisitor;
use crate::shapefile::rings::write_polygons;
use crate::text::columns::GEOMETRY;
use crate::text::fault::Fault;

/// Consumes a feature whose positions have `dimensions`.
pub fn read(
    json: &mut Json<'_>,
    decoder: &mut Decoder<'_>,
    dimensions: Dimensions,
) -> Result<(), Fault> {
    let mut scratch = String::new();
    json.object(|json, member| match member.decode(&mut String::new()) {
        _ if json.take_null() => Ok(()),
        "attributes" => json.object(|json, key| {
            let key = key.decode(&mut scratch);
            decoder.property(key, json).map_err(|fault| fault.column(key))
        }),
        "geometry" => decoder
            .geometry_by(json, |json, wkb| geometry(json, &mut WkbWriter::new(wkb, dimensions)))
            .map_err(|fault| fault.column(GEOMETRY)),
        _ => Ok(json.value().map(drop)?),
    })?;
    decoder.end_feature();
    Ok(())
}

fn geometry(json: &mut Json<'_>, out: &mut WkbWriter<'_>) -> Result<()> {
    let (start, dimensions) = (out.end(), out.dimensions());
    let mut point = Coord { x: f64::NAN, y: f64::NAN, ..Coord::default() };
    json.object(|json, key| {
        match key.decode(&mut String::new()) {
            "x" => point.x = ordinate(json)?,
            "y" => point.y = ordinate(json)?,
            "z" => point.z = ordinate(json)?,
            "m" => point.m = ordinate(json)?,
            "points" | "paths" | "rings" if out.end() > start => {
                return Err(GeometryError::new("a geometry has its coordinates twice"));
            }
            "points" => {
                let points = sequence(json, dimensions)?;
                let points = Coords::new(&points, dimensions);
                out.header(Kind::MultiPoint);
                out.count(points.len());
                points.iter().for_each(|point| out.point(point));
            }
            name @ ("paths" | "rings") => {
                let mut parts = Vec::new();
                json.array(|json| sequence(json, dimensions).map(|part| parts.push(part)))?;
                let parts = parts.iter().filter(|part| !part.is_empty());
                let parts: Vec<_> = parts.map(|part| Coords::new(part, dimensions)).collect();
                if name == "rings" { write_polygons(&parts, out) } else { write_lines(&parts, out) }
            }
            "curvePaths" | "curveRings" | "binaryPatches" | "xmin" => {
                return Err(GeometryError::new("expected points, paths or rings"));
            }
            _ => _ = json.value()?,
        }
        Ok(())
    })?;
    if out.end() == start {
        out.point(if point.x.is_nan() || point.y.is_nan() { Coord::EMPTY } else { point });
    }
    Ok(())
}

fn write_lines(lines: &[Coords<'_>], out: &mut WkbWriter<'_>) {
    if lines.len() != 1 {
        out.header(Kind::MultiLineString);
        out.count(lines.len());
    }
    for line in lines {
        out.header(Kind::LineString);
        out.sequence(*line);
    }
}

/// The packed ordinates of a list of positions. One that leaves out its Z or M has 0.
fn sequence(json: &mut Json<'_>, dimensions: Dimensions) -> Result<Vec<u8>> {
    let mut packed = Vec::new();
    let mut out = WkbWriter::new(&mut packed, dimensions);
    json.array::<GeometryError>(|json| {
        let mut ordinates = [0.0; 4];
        json.expect(b'[')?;
        ordinates[0] = json.finite_number()?;
        json.expect(b',')?;
        ordinates[1] = json.finite_number()?;
        for place in 2.. {
            if !json.continues(b']')? {
                break;
            }
            let too_long = || GeometryError::new("a position must have 2 to 4 numbers");
            *ordinates.get_mut(place).ok_or_else(too_long)? = ordinate(json)?;
        }
        out.ordinates(&ordinates[..dimensions.count()]);
        Ok(())
    })?;
    Ok(packed)
}

/// A number, or NaN for `null` and `"NaN"`.
fn ordinate(json: &mut Json<'_>) -> Result<f64> {
    let mut ahead = *json;
    if matches!(json.peek(), Some(b'n' | b'"')) && matches!(ahead.value()?, "null" | "\"NaN\"") {
        *json = ahead;
        return Ok(f64::NAN);
    }
    json.finite_number()
}
