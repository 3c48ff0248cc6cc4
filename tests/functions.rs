//! What is generated from the functions' declarations.

use craton::ErrorKind;
use craton::arrow::datatypes::DataType;
use craton_functions::{Function, reference, scalar_functions};
use craton_geometry::Geometry;
use craton_types::{Edges, GeometryType, unwrap_wkb};
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::calls;
use crate::postgis::SHAPES;
use crate::support::{root, session, try_run};

#[tokio::test(flavor = "multi_thread")]
async fn examples_give_their_results() {
    let session = session();
    let mut failures = Vec::new();
    for (sql, expected) in Function::all().flat_map(|function| function.examples) {
        let sql = sql.replace("'examples/", &format!("'{}/examples/", root().display()));
        match try_run(&session, &format!("SELECT {sql}")).await {
            Ok(rows) if rows == [[*expected]] => {}
            Ok(rows) => failures.push(format!("{sql}\n  gave {rows:?}, not {expected}")),
            Err(error) => failures.push(format!("{sql}\n  failed: {error}")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn routines_lists_every_name() {
    let listed =
        try_run(&session(), "SELECT routine_name FROM information_schema.routines").await.unwrap();
    for name in Function::all().flat_map(|function| function.names) {
        assert!(listed.contains(&vec![name.to_lowercase()]), "{name}");
    }
}

#[test]
fn the_reference_page_is_current() {
    let path = root().join("docs/functions.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, reference::markdown()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference::markdown(), "run `make docs`");
}

const RING: &str = "LINESTRING(0 0, 1 0, 0 1, 0 0)";
const H3_CELL: i64 = 0x0882_8308_281f_ffff;
const H3_BASE_CELL: i64 = 0x0800_1fff_ffff_ffff;

const ODD_SHAPES: &[&str] = &[
    "POINT(NaN 1)",
    "LINESTRING(0 0, Infinity 1, 2 2)",
    "LINESTRING(1 1, 1 1)",
    RING,
    "LINESTRING Z (0 0 NaN, 1 1 1e308)",
    "LINESTRING M (0 0 0, 1 1 1)",
    "LINESTRING M (0 0 NaN, 1 1 1e308, 2 0 -1e308)",
    "POLYGON((0 0, 1e308 0, -1e308 1e308, 0 0))",
    "POLYGON((0 0, 1e100 0, -1e100 1e100, 0 0))",
    "POLYGON((0 0, 1e-300 0, 0 1e-300, 0 0))",
    "POLYGON((1 1, 1 1, 1 1, 1 1))",
    "POLYGON((0 0, 4 0, NaN NaN, 0 4, 0 0))",
    "MULTIPOINT(EMPTY, (1 1))",
    "GEOMETRYCOLLECTION(POINT EMPTY, MULTIPOLYGON(EMPTY, ((0 0, 1 0, 0 1, 0 0))))",
    // A line of one vertex, and a polygon whose one ring has none.
    "01020000000100000000000000000000000000000000000000",
    "01030000000100000000000000",
];

/// Values for one parameter, from the ordinary to the absurd.
fn awkward_values(of_type: &str) -> Vec<ScalarValue> {
    // Each is what some function expects.
    let words = [
        "0",
        "8828308281fffff",
        "8001fffffffffff",
        "212101212",
        "5 km",
        "NDR",
        "Geometry",
        "round",
        "km^2",
        "km",
        "<Point><coordinates>1,2</coordinates></Point>",
        "method=linework",
        r#"SPHEROID["", 6e6, 300]"#,
        r#"{"type": "Point", "coordinates": [1, 2]}"#,
    ];
    let shapes = [SHAPES[0], SHAPES[10], SHAPES[11], SHAPES[16]]
        .into_iter()
        .chain(ODD_SHAPES.iter().copied())
        .map(Some);
    let integers = [1, 0, -1, 5, 1 << 40, H3_CELL, i64::MAX, i64::MIN, H3_BASE_CELL, 2];
    match of_type {
        "geometry" => {
            let known = [(SHAPES[0], 4326), (SHAPES[10], 4326), (SHAPES[11], 3857), (RING, 32631)];
            let known =
                known.map(|(shape, srid)| calls::geometry(Some(shape), srid, Edges::Planar));
            shapes.map(|shape| calls::geometry(shape, 0, Edges::Planar)).chain(known).collect()
        }
        "geography" => shapes.map(|shape| calls::geometry(shape, 4326, Edges::Spherical)).collect(),
        "geometry list" => {
            let lists = shapes.map(|shape| calls::geometries(&[Some(SHAPES[12]), shape], 0));
            [calls::geometries(&[Some(RING)], 0)].into_iter().chain(lists).collect()
        }
        "double" => {
            [0.5, 0.0, -1.0, f64::NAN, f64::INFINITY, 1e100, -1e300, 1e-300].map(Into::into).into()
        }
        "distance" => {
            let with_units = ["5 km", "-5 km", "1e300 m", "1e-300 m", "0 m", "NaN m"];
            awkward_values("double").into_iter().chain(with_units.map(Into::into)).collect()
        }
        // TWKB: a point, and then wild counts, ordinates and nesting.
        "binary" => [
            vec![1, 0, 2, 4],
            vec![],
            vec![3, 0, 1, 255, 255, 255, 255, 15],
            [vec![2, 0, 3], [[255; 9].as_slice(), &[1]].concat().repeat(6)].concat(),
            [7, 0, 1].repeat(10_000),
        ]
        .map(|bytes| ScalarValue::Binary(Some(bytes)))
        .into(),
        "integer" | "cell" => integers.map(Into::into).into(),
        "bigint list" => integers
            .map(|number| {
                ScalarValue::List(ScalarValue::new_list_nullable(
                    &[number.into()],
                    &DataType::Int64,
                ))
            })
            .into(),
        "boolean" => [true, false].map(Into::into).into(),
        "crs" => vec![4326_i64.into()],
        _ => ["", "POINT(1 2)", "quad_segs=99999999999", "NaN m", "é"]
            .iter()
            .chain(&words)
            .map(|text| (*text).into())
            .collect(),
    }
}

fn is_scalar(function: &&Function) -> bool {
    scalar_functions().any(|udf| udf.name().eq_ignore_ascii_case(function.names[0]))
}

/// Each call must end, with an error or with well-formed results, and each form must give some result.
#[test]
fn awkward_arguments_never_panic() {
    let mut random = StdRng::seed_from_u64(3);
    // Only a join can answer `ST_KNN`, and none of the texts names a file.
    let mut functions: Vec<_> = Function::all()
        .filter(is_scalar)
        .filter(|function| function.names[0] != "ST_KNN" && !function.reads_files)
        .collect();
    assert!(functions.len() > 250, "only {} scalar functions were found", functions.len());
    functions.sort_by_cached_key(|function| function.syntax(function.names[0]).to_lowercase());
    let mut never_answered = Vec::new();
    for function in functions {
        let name = function.names[0].to_lowercase();
        let types = calls::parameter_types(function);
        let pools: Vec<_> = types.iter().map(|of_type| awkward_values(of_type)).collect();
        let mut answers = 0;
        let longest = pools.iter().map(Vec::len).max().unwrap_or(0);
        let turns = pools.iter().map(Vec::len).fold(3, usize::saturating_mul).min(400);
        // A form that needs several particular values at once gets more turns to draw them.
        for turn in 0..50 * turns {
            if turn >= turns && answers > 0 {
                break;
            }
            // At first the values of each type take turns beside the first of every other type.
            let varied = types.get(turn / longest.max(1));
            let step = turn % longest.max(1);
            let pick = |(pool, of_type): (&Vec<ScalarValue>, &String)| match varied {
                Some(varied) if varied == of_type => pool[step % pool.len()].clone(),
                Some(_) => pool[0].clone(),
                None => pool.choose(&mut random).unwrap().clone(),
            };
            let arguments: Vec<_> = pools.iter().zip(&types).map(pick).collect();
            let result = match calls::call(&name, &arguments) {
                Ok(result) => result,
                Err(DataFusionError::Plan(_) | DataFusionError::Execution(_)) => continue,
                Err(error) => panic!("{name}{arguments:?} gave {error}"),
            };
            answers += 1;
            if GeometryType::of(result.data_type()).is_some() {
                let wkb = unwrap_wkb(&result).unwrap();
                let error = wkb.iter().flatten().find_map(|bytes| Geometry::parse(bytes).err());
                assert!(error.is_none(), "{name}{arguments:?} gave {error:?}");
            }
        }
        if answers == 0 {
            never_answered.push(function.syntax(function.names[0]));
        }
    }
    assert!(never_answered.is_empty(), "no arguments reach:\n{}", never_answered.join("\n"));
}

/// The same for the aggregates and window functions of geometry, which only a query can call.
#[tokio::test]
async fn awkward_groups_never_panic() {
    let session = session();
    let is_of_geometry = |function: &&Function| {
        calls::parameter_types(function).first().is_some_and(|first| first == "geometry")
    };
    let functions: Vec<_> =
        Function::all().filter(|function| !is_scalar(function)).filter(is_of_geometry).collect();
    assert!(functions.len() > 15, "only {} functions of groups were found", functions.len());
    for function in functions {
        let name = function.names[0];
        let constant = |of_type: &String| match of_type.as_str() {
            "boolean" => ", true",
            "integer" => ", 2",
            _ => ", 0.5",
        };
        let constants: String =
            calls::parameter_types(function)[1..].iter().map(constant).collect();
        let over = if function.syntax(name).contains("OVER") { "OVER ()" } else { "" };
        let mut answers = 0;
        for shape in ODD_SHAPES.iter().chain(&["POLYGON((0 0, 1 0, 0 1, 0 0))"]) {
            let sql = format!(
                "SELECT {name}(g::geometry{constants}) {over}
                 FROM (VALUES ('{shape}'), ('{shape}'), (NULL)) t(g)"
            );
            match try_run(&session, &sql).await {
                Ok(_) => answers += 1,
                Err(error) => assert!(
                    matches!(error.kind(), ErrorKind::Plan | ErrorKind::Execution),
                    "{sql} gave {error}"
                ),
            }
        }
        assert!(answers > 0, "no group reaches {name}");
    }
}
