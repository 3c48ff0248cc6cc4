//! The definitions of EPSG:4326, so that the commonest files are read and written without GDAL.
//! Loading it and opening PROJ's database would also take longer than reading a small file does.

use serde_json::{Value, json};

/// What Esri's software and GDAL write in a Shapefile's `.prj`.
pub(super) const ESRI_WKT: &str = concat!(
    r#"GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137.0,298.257223563]],"#,
    r#"PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]]"#,
);

/// OGC's WKT 1, less the members in [`OPTIONAL_MEMBERS`].
const OGC_WKT: &str = concat!(
    r#"GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],"#,
    r#"PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]"#,
);

const OPTIONAL_MEMBERS: [&str; 7] = [
    r#",AUTHORITY["EPSG","7030"]"#,
    r#",AUTHORITY["EPSG","6326"]"#,
    r#",AUTHORITY["EPSG","8901"]"#,
    r#",AUTHORITY["EPSG","9108"]"#,
    r#",AUTHORITY["EPSG","9122"]"#,
    r#",AUTHORITY["EPSG","4326"]"#,
    r#",AXIS["Latitude",NORTH],AXIS["Longitude",EAST]"#,
];

/// Whether `text` is one of its two usual forms in WKT 1, apart from spaces and the spelling of numbers.
/// PROJ is left to identify any other form.
pub(super) fn is_its_wkt(text: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let own = OPTIONAL_MEMBERS.iter().fold(squeezed(text), |text, member| text.replace(member, ""));
    let is_same = |(a, b): (&str, &str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        // A degree is written with anything from 15 to 18 digits.
        (Ok(a), Ok(b)) => (a - b).abs() <= 1e-14 * b.abs(),
        _ => a == b,
    };
    let tokens: Vec<&str> = own.split(['[', ']', ',']).collect();
    [ESRI_WKT, OGC_WKT].map(squeezed).iter().any(|usual| {
        let usual: Vec<&str> = usual.split(['[', ']', ',']).collect();
        tokens.len() == usual.len() && tokens.iter().copied().zip(usual).all(is_same)
    })
}

/// Its PROJJSON.
pub(super) fn projjson() -> Value {
    let axis = |name: &str, abbreviation: &str, direction: &str| json!({"name": name, "abbreviation": abbreviation, "direction": direction, "unit": "degree"});
    json!({
        "type": "GeographicCRS",
        "name": "WGS 84",
        "datum": {
            "type": "GeodeticReferenceFrame",
            "name": "World Geodetic System 1984",
            "ellipsoid": {"name": "WGS 84", "semi_major_axis": 6378137, "inverse_flattening": 298.257223563},
        },
        "coordinate_system": {
            "subtype": "ellipsoidal",
            "axis": [axis("Geodetic latitude", "Lat", "north"), axis("Geodetic longitude", "Lon", "east")],
        },
        "id": {"authority": "EPSG", "code": 4326},
    })
}

#[cfg(test)]
mod tests {
    use craton_gdal::SpatialRef;

    use super::super::{Crs, proj};
    use super::{ESRI_WKT, OGC_WKT, is_its_wkt};

    #[test]
    fn proj_agrees_with_what_is_recognized_without_it() {
        let own = || SpatialRef::from_code("EPSG", "4326").unwrap();
        assert_eq!(own().into_esri_wkt().unwrap(), ESRI_WKT);
        let longer =
            ESRI_WKT.replace("0.0174532925199433", "0.017453292519943295").replace(".0,", ", ");
        for text in [ESRI_WKT, OGC_WKT, &longer, &own().to_wkt().unwrap()] {
            assert!(is_its_wkt(text), "{text}");
            assert_eq!(
                proj::identify(&SpatialRef::from_wkt(text).unwrap()),
                Some(Crs::lon_lat()),
                "{text}"
            );
        }
    }

    #[test]
    fn a_near_miss_is_left_to_proj() {
        for (own, other) in [
            ("298.257223563", "298.257222101"),
            ("\"Greenwich\",0.0", "\"Greenwich\",2.337"),
            ("D_WGS_1984", "D_Unknown"),
            ("0.0174532925199433]", "0.0174532925199433],AUTHORITY[\"EPSG\",\"4979\"]"),
        ] {
            assert!(!is_its_wkt(&ESRI_WKT.replace(own, other)), "{other}");
        }
    }
}
