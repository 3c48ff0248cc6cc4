//! Reading GeoJSON geometry objects, straight from text to WKB.

mod json;
mod parser;

pub use json::{Json, JsonString, MAX_JSON_NESTING};
pub use parser::{kind_named, read_next};

use crate::Result;

/// Appends the canonical WKB of a GeoJSON geometry object.
///
/// Members may come in any order, and an open ring is closed. A third ordinate is Z and a fourth
/// is M; where only some positions have one, the others get 0. It returns the JSON text of the
/// `crs` member, if there is one.
///
/// ```
/// use craton_geometry::{Geometry, Kind, geojson};
///
/// let mut wkb = Vec::new();
/// geojson::read(r#"{"type": "LineString", "coordinates": [[0, 0], [3, 4]]}"#, &mut wkb)?;
/// assert_eq!(Geometry::parse(&wkb)?.kind(), Kind::LineString);
/// # Ok::<(), craton_geometry::GeometryError>(())
/// ```
pub fn read<'a>(text: &'a str, out: &mut Vec<u8>) -> Result<Option<&'a str>> {
    let mut json = Json::new(text, 0);
    let crs = read_next(&mut json, out)?;
    json.expect_end().map(|()| crs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text;

    fn from_geojson(text: &str) -> Result<Vec<u8>> {
        let mut wkb = Vec::new();
        read(&text.replace('\'', "\""), &mut wkb).map(|_| wkb)
    }

    #[test]
    fn gives_the_same_bytes_as_wkt() {
        for (kind, coordinates, wkt) in [
            ("Point", "[1.5, -2e1]", "POINT(1.5 -20)"),
            ("Point", "[]", "POINT EMPTY"),
            ("Point", "[1,2,3,4]", "POINT ZM (1 2 3 4)"),
            ("LineString", "[[0,0],[1,1,5]]", "LINESTRING Z (0 0 0, 1 1 5)"),
            ("LineString", "null", "LINESTRING EMPTY"),
            ("Polygon", "[[[0,0],[4,0],[0,4]]]", "POLYGON((0 0, 4 0, 0 4, 0 0))"),
            ("Polygon", "[[]]", "POLYGON EMPTY"),
            ("MultiPoint", "[[1,2],[]]", "MULTIPOINT((1 2), EMPTY)"),
            ("MultiLineString", "[ [ [0,0] , [1,1] ] ]", "MULTILINESTRING((0 0, 1 1))"),
            ("MultiPolygon", "[[[[0,0],[4,0],[0,4],[0,0]]]]", "MULTIPOLYGON(((0 0,4 0,0 4,0 0)))"),
        ] {
            let mut expected = Vec::new();
            text::read(wkt, &mut expected).unwrap();
            for object in [
                format!("{{'type': '{kind}', 'coordinates': {coordinates}}}"),
                format!("{{'coordinates': {coordinates}, 'x': {{'type': 1}}, 'type': '{kind}'}}"),
            ] {
                assert_eq!(from_geojson(&object).unwrap(), expected, "{object}");
            }
        }
    }

    #[test]
    fn a_collection_has_one_set_of_dimensions() {
        let mut expected = Vec::new();
        text::read("GEOMETRYCOLLECTION Z (POINT Z (1 2 0), POINT Z (3 4 5))", &mut expected)
            .unwrap();
        let object = "{'geometries': [{'type': 'Point', 'coordinates': [1, 2]},
            {'type': 'Point', 'coordinates': [3, 4, 5]}], 'type': 'GeometryCollection'}";
        assert_eq!(from_geojson(object).unwrap(), expected);
    }

    #[test]
    fn errors_name_the_cause() {
        let nested = "{'type': 'GeometryCollection', 'geometries': [".repeat(100);
        let nested_member = format!("{{'bbox': {}", "[".repeat(1000));
        for (object, cause) in [
            ("{'type': 'Point', 'coordinates': [1]}", "2 to 4 numbers"),
            ("{'type': 'Point', 'coordinates': [1, 2, 3, 4, 5]}", "2 to 4 numbers"),
            ("{'type': 'Point', 'coordinates': [1, 'oops']}", "oops"),
            ("{'type': 'Point', 'coordinates': [1, 1e999]}", "finite number"),
            ("{'type': 'Point', 'coordinates': [1, 2], 'coordinates': [1, 2]}", "twice"),
            ("{'coordinates': [], 'coordinates': [], 'type': 'GeometryCollection'}", "twice"),
            ("{'type': 'Point', 'coordinates': [1, 2], 'type': 'Polygon'}", "two types"),
            ("{'type': 'Point', 'coordinates': [1, 2]} 7", "the end"),
            ("{'type': 'Point'}", "no \"coordinates\""),
            ("{'coordinates': [1, 2]}", "no \"type\""),
            ("{'type': 'Circle'}", "Circle"),
            (&nested, "nested"),
            (&nested_member, "nested"),
        ] {
            let message = from_geojson(object).unwrap_err().to_string();
            assert!(message.contains(cause), "{object}: {message}");
        }
    }

    #[test]
    fn every_prefix_of_an_object_is_refused() {
        let object = r"{'coordinates': [[0, 1e2], [-1.5, 2]], 'é': '\u00e9', 'type': 'LineString'}";
        assert!(from_geojson(object).is_ok());
        for (end, _) in object.char_indices() {
            assert!(from_geojson(&object[..end]).is_err(), "{}", &object[..end]);
        }
    }
}
