//! Esri's JSON for features, which every ArcGIS server writes.

use craton_geometry::geojson::Json;
use craton_geometry::{Coord, Coords, Dimensions, GeometryError, Kind, Result, WkbWriter};
use craton_types::Crs;

use super::feature::FeatureVisitor;
use super::records::Members;
use crate::error::ParseError;
use crate::shapefile::rings::write_polygons;
use crate::text::columns::GEOMETRY;
use crate::text::crs_member::CrsMembers;
use crate::text::inference::InferredSchema;
use crate::text::profile::{ColumnProfile, LexicalForm, Width};
use crate::value::{Time, TimePart, Value};

/// A visitor that takes geometries in other grammars than GeoJSON's.
pub trait EsriVisitor: FeatureVisitor {
    /// Consumes a geometry, whose WKB `read` writes.
    fn geometry_by<'j, T: Default>(
        &mut self,
        json: &mut Json<'j>,
        read: impl FnOnce(&mut Json<'j>, &mut Vec<u8>) -> Result<T>,
    ) -> Result<T, ParseError>;
}

/// What the top-level members of an Esri file declare about its features.
#[derive(Debug, Default)]
pub struct Header {
    /// The name of each field, and a value of its type.
    fields: Vec<(String, Value)>,
    has_z: bool,
    has_m: bool,
    /// Whether it declares fields, and no geometry.
    pub is_table: bool,
    /// Whether the server had more features than it gave.
    pub is_one_page: bool,
}

impl Header {
    pub fn read(members: &Members<'_>) -> Self {
        let declared: Vec<serde_json::Value> =
            serde_json::from_str(members.get("fields").unwrap_or_default()).unwrap_or_default();
        let field = |field: &serde_json::Value| {
            let value = match field["type"].as_str()?.strip_prefix("esriFieldType")? {
                "Geometry" => return None,
                "OID" | "SmallInteger" | "Integer" | "BigInteger" => Value::Integer(0),
                "Single" | "Double" => Value::Double(0.0),
                "Date" | "TimestampOffset" => {
                    Value::Time(Time { time_part: TimePart::Utc, ..Time::of_day(0) })
                }
                "DateOnly" => Value::Time(Time::of_day(0)),
                _ => Value::Text,
            };
            Some((field["name"].as_str()?.to_owned(), value))
        };
        let is_set = |key: &str| members.get(key) == Some("true");
        Self {
            fields: declared.iter().filter_map(field).collect(),
            has_z: is_set("hasZ"),
            has_m: is_set("hasM"),
            is_table: !declared.is_empty() && members.get("geometryType").is_none(),
            is_one_page: is_set("exceededTransferLimit"),
        }
    }

    pub fn crs(members: &Members<'_>, crs_is_given: bool) -> Result<Option<Crs>, ParseError> {
        let member = members.get("spatialReference").filter(|member| names_crs(member));
        member.map_or(Ok(None), |member| CrsMembers::new(crs_is_given).read_if_new(member))
    }

    /// Adds the declared fields to `inferred`, so that those without values have their types too.
    pub fn declare(&self, inferred: &mut InferredSchema) {
        for (likely, (name, value)) in self.fields.iter().enumerate() {
            let index = inferred.index_of(name, likely);
            LexicalForm::of(*value)
                .into_iter()
                .for_each(|form| inferred.profiles[index].count(form, 0, ""));
        }
    }

    /// Applies the declared type to the column `name` if that is a date or text, and says whether
    /// it was.
    pub fn resolve(&self, name: &str, profile: &mut ColumnProfile) -> bool {
        match self.fields.iter().find(|(own, _)| own == name).map(|(_, value)| *value) {
            Some(instant @ Value::Time(Time { time_part: TimePart::Utc, .. })) => {
                profile.resolve(|form| match form {
                    LexicalForm::Number(number) if number.width == Width::Integer => {
                        LexicalForm::of(instant).unwrap_or(form)
                    }
                    other => other,
                })
            }
            Some(Value::Time(_)) => {}
            Some(Value::Text) => profile.make_text(),
            _ => return false,
        }
        true
    }

    /// The dimensions of the geometry at `json`, which may exceed those that the file declares, and
    /// any CRS that it names. Errors are ignored here, since parsing the geometry reports them.
    pub fn dimensions<'j>(&self, mut json: Json<'j>) -> (Dimensions, Option<&'j str>) {
        let mut has_z = self.has_z;
        let mut has_m = self.has_m;
        let mut ordinates = 2;
        let mut crs = None;
        let _ = json.object::<GeometryError>(|json, key| {
            match (key.decode(&mut String::new()), json.value()?) {
                (_, "null" | "false") => {}
                ("z" | "hasZ", _) => has_z = true,
                ("m" | "hasM", _) => has_m = true,
                ("spatialReference", member) => crs = Some(member).filter(|it| names_crs(it)),
                ("points" | "paths" | "rings", lists) => {
                    let first_position = lists.split(']').next().unwrap_or_default();
                    ordinates = 1 + first_position.matches(',').count();
                }
                _ => {}
            }
            Ok(())
        });
        (Dimensions::new(has_z || ordinates > 2 + usize::from(has_m), has_m || ordinates > 3), crs)
    }
}

/// ArcGIS writes `{"wkid": null}` for an unknown CRS.
fn names_crs(member: &str) -> bool {
    member.contains(|c: char| matches!(c, '1'..='9'))
}

/// Consumes a feature. `describe` looks ahead at its geometry, and gives the dimensions and any
/// CRS.
pub fn read<'j>(
    json: &mut Json<'j>,
    visitor: &mut impl EsriVisitor,
    describe: impl Fn(Json<'j>) -> (Dimensions, Option<&'j str>),
) -> Result<(), ParseError> {
    let mut scratch = String::new();
    json.object(|json, member| match member.decode(&mut String::new()) {
        _ if json.take_null() => Ok(()),
        "attributes" => json.object(|json, key| {
            let key = key.decode(&mut scratch);
            visitor.property(key, json).map_err(|error| error.column(key))
        }),
        "geometry" => {
            let (dimensions, crs) = describe(*json);
            crs.map_or(Ok(()), |member| visitor.crs(member))?;
            visitor
                .geometry_by(json, |json, wkb| geometry(json, &mut WkbWriter::new(wkb, dimensions)))
                .map_err(|error| error.column(GEOMETRY))
        }
        _ => Ok(json.value().map(drop)?),
    })?;
    visitor.end_feature();
    Ok(())
}

fn geometry(json: &mut Json<'_>, out: &mut WkbWriter<'_>) -> Result<()> {
    let start = out.end();
    let dimensions = out.dimensions();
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

/// The packed ordinates of a list of positions. A missing Z or M is 0.
fn sequence(json: &mut Json<'_>, dimensions: Dimensions) -> Result<Vec<u8>> {
    let mut packed = Vec::new();
    let mut out = WkbWriter::new(&mut packed, dimensions);
    json.array::<GeometryError>(|json| {
        let mut ordinates = [0.0; 4];
        json.expect(b'[')?;
        ordinates[0] = json.finite_number()?;
        json.expect(b',')?;
        ordinates[1] = json.finite_number()?;
        for index in 2.. {
            if !json.continues(b']')? {
                break;
            }
            let too_long = || GeometryError::new("a position must have 2 to 4 numbers");
            *ordinates.get_mut(index).ok_or_else(too_long)? = ordinate(json)?;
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
