//! The values that each function is called with.
//!
//! Coordinates are valid as longitude and latitude. Most are uneven, so that few answers hang on a tie.

use craton_geometry::{Geometry, Kind, validity};
use craton_types::Edges;
use datafusion::common::ScalarValue;

use crate::calls;

pub const SHAPES: &[&str] = &[
    "POINT(1.5 2.25)",
    "POINT(-3.1 7.3)",
    "POINT Z (4.2 1.1 30)",
    "POINT M (0.3 0.4 2)",
    "POINT ZM (6.1 5.2 12 0.25)",
    "LINESTRING(-1.2 0.3, 1.5 2.25, 3.1 2.4, 3.1 2.4, 5.3 6.7, 9.4 5.2)",
    "LINESTRING(0.7 0.2, 5.1 0.9, 2.3 4.6, 0.7 0.2)",
    "LINESTRING(0.2 5.1, 4.3 8.6, 4.9 4.7, 0.6 8.2)",
    "LINESTRING Z (-0.6 3.3 10, 2.9 1.2 11.5, 7.7 3.9 16)",
    "LINESTRING M (1.1 -1.3 0, 2.2 3.8 1, 6.3 4.4 4, 7.1 8.3 0.5)",
    "LINESTRING ZM (8.2 0.4 1 -2, 4.4 3.1 2 0.5, 3.6 9.3 4 6)",
    "POLYGON((0.1 0.6, 7.3 -0.4, 8.1 6.2, 4.2 4.9, 0.9 7.6, 0.1 0.6), (2.1 1.4, 2.6 3.3, 4.7 1.9, 2.1 1.4))",
    "POLYGON((1 1, 1 4, 3 4, 3 1, 1 1))",
    "POLYGON Z ((2.4 2.7 5, 9.1 3.6 6, 5.6 8.8 9, 2.4 2.7 5))",
    "POLYGON M ((-2.3 -1.7 0, -1.4 3.2 1, 2.8 0.1 3, -2.3 -1.7 0))",
    "POLYGON ZM ((5.2 -2.1 1 0, 9.6 -1.2 2 1, 8.7 2.6 3 2, 6.4 1.7 4 3, 5.2 -2.1 1 0))",
    "POLYGON((0.4 0.5, 6.6 5.4, 6.2 0.8, 0.8 6.1, 0.4 0.5))",
    "MULTIPOINT((1.5 2.25), (8.3 7.1), (2.7 6.4), (1.5 2.25), (5.9 -0.8))",
    "MULTIPOINT Z ((3.4 3.7 1), (-1.8 5.6 2))",
    "MULTIPOINT ZM ((0.9 8.9 1 2), (7.4 2.2 3 0.25), (4.6 5.8 5 6))",
    "MULTILINESTRING((-0.9 6.3, 3.3 5.5), (3.3 5.5, 6.8 7.9, 8.9 4.1), (5.4 -1.1, 4.1 2.1))",
    "MULTILINESTRING M ((0.5 1.6 0, 3.9 0.7 3), (6.7 6.1 1, 9.3 8.4 2))",
    "MULTIPOLYGON(((-1.1 -0.7, 2.6 -0.2, 1.3 3.5, -1.1 -0.7)), ((4.5 3.2, 4.8 7.4, 9.2 6.6, 8.4 2.9, 4.5 3.2)))",
    "MULTIPOLYGON Z (((0.3 4.2 1, 3.7 6.9 2, -0.4 9.1 3, 0.3 4.2 1)))",
    "GEOMETRYCOLLECTION(POINT(9.7 9.2), LINESTRING(-2.2 2.8, 2.5 8.1), POLYGON((3.2 0.3, 7.8 1.4, 5.7 5.1, 3.2 0.3)))",
    "GEOMETRYCOLLECTION ZM (MULTIPOINT ZM ((2.2 9.4 1 2)), GEOMETRYCOLLECTION ZM (LINESTRING ZM (6.9 9.6 1 0, 9.8 1.8 2 3)))",
    "GEOMETRYCOLLECTION(LINESTRING EMPTY, LINESTRING(-2.6 4.4, 1.9 4.8))",
    "POINT EMPTY",
    "LINESTRING EMPTY",
    "POLYGON EMPTY",
    "MULTIPOINT EMPTY",
    "MULTILINESTRING EMPTY",
    "MULTIPOLYGON EMPTY",
    "GEOMETRYCOLLECTION EMPTY",
    "POINT Z EMPTY",
    "LINESTRING M EMPTY",
];

/// The members of lists, and the rows of aggregates and windows, as indices into [`SHAPES`].
/// An index beyond its end is NULL.
const GROUPS: &[&[usize]] = &[
    &[0],
    &[0, 1, 17, 0],
    &[1, 99, 0],
    &[5, 6, 7, 20],
    &[6],
    &[11, 12, 22],
    &[12, 29],
    &[0, 5, 11, 24],
    &[2, 8, 18],
    &[13, 23],
    &[3, 9],
    &[4, 10, 15],
    &[12, 16],
    &[27, 28],
    &[99],
];

const SRID: i64 = 4326;

/// One argument, as both engines take it.
#[derive(Clone)]
pub struct Input {
    pub sql: String,
    pub value: ScalarValue,
    /// The words by which the list of differences may speak of it.
    pub tags: Vec<&'static str>,
}

fn tags(shape: Option<&str>) -> Vec<&'static str> {
    let Some(shape) = shape else { return vec!["NULL"] };
    let wkb = calls::wkb(shape);
    let geometry = Geometry::parse(&wkb).unwrap();
    let mut tags = Vec::from_iter(
        geometry.parts().iter().map(|part| ["point", "line", "polygon"][part.dimension()]),
    );
    let traits = [
        ("EMPTY", geometry.is_empty()),
        ("EMPTY member", !geometry.is_empty() && shape.contains("EMPTY")),
        ("self-crossing", shape == SHAPES[7]),
        ("repeated vertex", shape == SHAPES[5]),
        ("warped", shape == SHAPES[15]),
        ("Z", geometry.dimensions().has_z()),
        ("M", geometry.dimensions().has_m()),
        ("multi", geometry.kind().member().is_some()),
        ("collection", geometry.kind() == Kind::GeometryCollection),
        ("invalid", validity::invalid_reason(geometry).unwrap().is_some()),
    ];
    tags.extend(traits.iter().filter(|(_, holds)| *holds).map(|(tag, _)| tag));
    tags
}

fn shape(text: Option<&str>, srid: i64, edges: Edges) -> Input {
    let type_name = if edges == Edges::Planar { "geometry" } else { "geography" };
    let literal = text.map_or("NULL".to_owned(), |text| format!("'SRID={srid};{text}'"));
    let tags = [tags(text), vec![type_name]].concat();
    Input {
        sql: format!("{literal}::{type_name}"),
        value: calls::geometry(text, srid, edges),
        tags,
    }
}

fn all_shapes() -> impl Iterator<Item = Option<&'static str>> {
    SHAPES.iter().copied().map(Some).chain([None])
}

/// Every shape and NULL, as geometry or geography.
pub fn shapes(edges: Edges) -> Vec<Input> {
    all_shapes().map(|text| shape(text, SRID, edges)).collect()
}

/// A geometry of unknown CRS.
pub fn unreferenced() -> Input {
    let mut input = shape(Some(SHAPES[5]), 0, Edges::Planar);
    input.tags.push("unknown CRS");
    input
}

/// Each group as a list.
pub fn groups() -> Vec<Input> {
    let group = |indices: &&[usize]| {
        let texts: Vec<_> = indices.iter().map(|index| SHAPES.get(*index).copied()).collect();
        let members: Vec<_> = texts.iter().map(|text| shape(*text, SRID, Edges::Planar)).collect();
        let sql: Vec<_> = members.iter().map(|member| member.sql.clone()).collect();
        let tags = members.into_iter().flat_map(|member| member.tags).collect();
        let value = calls::geometries(&texts, SRID);
        Input { sql: format!("ARRAY[{}]", sql.join(", ")), value, tags }
    };
    GROUPS.iter().map(group).collect()
}

fn text(text: Option<&str>, type_name: &str, tags: Vec<&'static str>) -> Input {
    let literal = text.map_or("NULL".to_owned(), |text| format!("'{text}'"));
    Input { sql: format!("{literal}::{type_name}"), value: ScalarValue::from(text), tags }
}

/// Every shape and NULL as WKT, or as WKB.
pub fn encoded(is_binary: bool) -> Vec<Input> {
    let encode = |shape: Option<&str>| match if is_binary { shape.map(calls::wkb) } else { None } {
        None => {
            let tags = [tags(shape), vec!["geometry"]].concat();
            text(shape, if is_binary { "bytea" } else { "text" }, tags)
        }
        Some(wkb) => {
            let digits: String = wkb.iter().map(|byte| format!("{byte:02x}")).collect();
            let sql = format!("'\\x{digits}'::bytea");
            Input { sql, value: ScalarValue::Binary(Some(wkb)), tags: tags(shape) }
        }
    };
    all_shapes().map(encode).collect()
}

/// Some TWKB: with Z and M, boxes, sizes and ids, in a collection, with an open ring, empty and cut off.
pub fn twkb() -> Vec<Input> {
    let input = |digits: &str| {
        let byte = |at: usize| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
        let bytes = (0..digits.len()).step_by(2).map(byte).collect();
        let sql = format!("'\\x{digits}'::bytea");
        Input { sql, value: ScalarValue::Binary(Some(bytes)), tags: Vec::new() }
    };
    [
        "21086b1428d804c03e",
        "21086a1428f02e",
        "010b690b04000500d804000405d804",
        "04070b02040404020a0c02040404",
        "07031d0208040603010306020004000204021200020309060406040206060404",
        "050002000202040404",
        "1600010103000004000304",
        "011801",
        "0200030000",
    ]
    .map(input)
    .into()
}

const GML: &[&str] = &[
    r#"<gml:Point srsName="EPSG:3857"><gml:coordinates>1.5,2,3</gml:coordinates></gml:Point>"#,
    r#"<gml:Point srsName="urn:ogc:def:crs:EPSG::4326"><gml:pos>1 2</gml:pos></gml:Point>"#,
    r#"<Point srsName="urn:ogc:def:crs:EPSG::3035"><pos srsDimension="3">1 2 3</pos></Point>"#,
    r#"<Point srsName="urn:x-ogc:def:crs:EPSG:6.6:32633"><coord><X>1</X><Y>2</Y></coord></Point>"#,
    r#"<Point srsName="http://www.opengis.net/gml/srs/epsg.xml#4326"><pos>1 2</pos></Point>"#,
    r#"<LineString><coordinates cs=";" ts="/" decimal=",">1,5;2/3;4</coordinates></LineString>"#,
    "<LineString><!-- Z is dropped --><coordinates>0,0,1 1,0</coordinates></LineString>",
    "<Curve><segments><LineStringSegment><posList>0 0 1 1</posList></LineStringSegment>\
     <LineStringSegment><posList>1 1 2 0</posList></LineStringSegment></segments></Curve>",
    "<MultiSurface><surfaceMember><Polygon>\
     <exterior><LinearRing><posList>0 0 9 0 0 9 0 0</posList></LinearRing></exterior>\
     <interior><LinearRing><posList>1 1 1 2 2 1 1 1</posList></LinearRing></interior>\
     </Polygon></surfaceMember></MultiSurface>",
    "<MultiGeometry><geometryMember><MultiPoint><pointMember><Point><pos>1 2</pos></Point>\
     </pointMember></MultiPoint></geometryMember></MultiGeometry>",
    "<Polygon><exterior><LinearRing><posList>0 0 9 0 9 9 0 9</posList></LinearRing></exterior></Polygon>",
    "<MultiPoint/>",
    "<Point><pos>1 two</pos></Point>",
    "<Point><pos>1 2</pos>",
];

const KML: &[&str] = &[
    "<Point><altitudeMode>absolute</altitudeMode><coordinates> 1,2,3 </coordinates></Point>",
    "<LineString><coordinates>0, 0  1,-1e-3</coordinates></LineString>",
    "<Polygon><outerBoundaryIs><LinearRing><coordinates>0,0 1,0 1,1 0,1</coordinates></LinearRing>\
     </outerBoundaryIs></Polygon>",
    "<MultiGeometry><Point><coordinates>1,2,3</coordinates></Point>\
     <Point><coordinates>4,5</coordinates></Point></MultiGeometry>",
    "<MultiGeometry><Point><coordinates>1,2</coordinates></Point>\
     <LineString><coordinates>4,5 6,7</coordinates></LineString></MultiGeometry>",
    "<MultiGeometry><extrude>0</extrude><altitudeMode>clampToGround</altitudeMode>\
     <Point><coordinates>1,2</coordinates></Point><Point><coordinates>3,4</coordinates></Point>\
     </MultiGeometry>",
    "<Placemark/>",
];

/// The values of a text parameter that does not stand for a geometry.
pub fn words(function: &str, index: usize, type_name: &str, is_crs: bool) -> Option<Vec<Input>> {
    let words: &[&'static str] = match (function, index) {
        _ if is_crs => &["EPSG:3857", "EPSG:4326", "+proj=utm +zone=31 +datum=WGS84"],
        _ if type_name == "spheroid" => &[r#"SPHEROID["WGS 84",6378137,298.257223563]"#],
        ("st_asbinary" | "st_asewkb" | "st_ashexewkb", 1) => &["NDR", "XDR", "xdr"],
        ("st_buffer" | "st_offsetcurve", 2) => &[
            "quad_segs=3",
            "endcap=flat join=bevel",
            "endcap=square join=mitre mitre_limit=2",
            "side=left",
            "side=right",
            "colour=red",
        ],
        ("st_makevalid", 1) => &["method=linework", "method=structure keepcollapsed=false"],
        ("st_relate", 2) | ("st_relatematch", 1) => &["T********", "FF*FF****", "0*F**F***"],
        ("st_relatematch", 0) => &["0FFFFF212", "FF2FF1212", "212101212"],
        ("st_geomfromgeohash" | "st_pointfromgeohash", 0) => &["s", "u4pruydq", "9qqj7nmxncgy"],
        ("st_geomfromgml" | "st_gmltosql", 0) => GML,
        ("st_aslatlontext", 1) => &["", "D.DDD C", "DDD° MM.MM", "C D M SS.S", "D S", "D D"],
        ("st_geomfromkml", 0) => KML,
        ("st_asgml", 5) => &["", "id=a"],
        ("st_asgml" | "st_askml", 2..) => &["gml", "", "a"],
        ("st_linefromencodedpolyline", 0) => &["_p~iF~ps|U_ulLnnqC_mqNvxq`@", "", "??"],
        ("st_geomfromgeojson", 0) => &[
            r#"{"type": "Point", "coordinates": [1, 2, 3]}"#,
            r#"{"type": "LineString", "coordinates": []}"#,
            r#"{"type": "MultiPolygon", "coordinates": [[[[0, 0], [1, 0], [0, 1], [0, 0]]]]}"#,
            r#"{"type": "GeometryCollection", "geometries": [{"type": "MultiPoint", "coordinates": [[1, 2]]}]}"#,
            r#"{"type": "Blob"}"#,
        ],
        _ => return None,
    };
    // An option is known by its name, as `side` is.
    let option = |word: &'static str| {
        Vec::from_iter(word.split_once('=').and_then(|(name, _)| name.rsplit(' ').next()))
    };
    Some(words.iter().map(|word| text(Some(word), type_name, option(word))).collect())
}

fn sign(number: f64) -> Vec<&'static str> {
    match number {
        0.0 => vec!["zero"],
        ..0.0 => vec!["negative"],
        _ => vec!["positive"],
    }
}

/// The values of a function's `nth` number. The first of each go together, then the second, and so on.
pub fn doubles(nth: usize, unit: f64) -> Vec<Input> {
    let nth = nth as f64;
    let double = |number: f64| Input {
        sql: format!("'{number}'::float8"),
        value: number.into(),
        tags: sign(number),
    };
    [0.3 + 0.4 * nth, 2.0 + nth, 0.0, -0.7 + nth, 1.0, 0.13]
        .map(|number| double(number * unit))
        .into()
}

/// As [`doubles`], for whole numbers.
pub fn integers(nth: usize, is_crs: bool) -> Vec<Input> {
    let nth = nth as i64;
    let numbers = if is_crs { vec![4326, 3857, 0] } else { vec![1, 2 + nth, 0, -1, 7 - nth, 3] };
    let numeral = |number: i64| {
        Vec::from_iter(["1", "2", "3"].into_iter().filter(|word| *word == number.to_string()))
    };
    let integer = |number: i64| Input {
        sql: format!("{number}"),
        value: number.into(),
        tags: [sign(number as f64), vec!["integer"], numeral(number)].concat(),
    };
    numbers.into_iter().map(integer).collect()
}

pub fn booleans() -> Vec<Input> {
    let boolean =
        |value: bool| Input { sql: value.to_string(), value: value.into(), tags: Vec::new() };
    [true, false, false, true, false].map(boolean).into()
}
