//! What is generated from the functions' declarations.

use craton_functions::{Edges, Function, GeometryType, reference, unwrap_wkb};
use craton_geometry::Geometry;
use datafusion::common::ScalarValue;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::calls;
use crate::postgis::SHAPES;
use crate::support::{root, session, try_run};

#[tokio::test]
async fn examples_give_their_results() {
    let (session, mut failures) = (session(), Vec::new());
    for (sql, expected) in Function::all().flat_map(|function| function.examples) {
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

/// Values for one parameter, from the ordinary to the absurd.
fn awkward_values(of_type: &str) -> Vec<ScalarValue> {
    let odd_shapes = [
        "POINT(NaN 1)",
        "LINESTRING(0 0, Infinity 1, 2 2)",
        "LINESTRING(1 1, 1 1)",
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
    let shapes =
        [SHAPES[0], SHAPES[10], SHAPES[11], SHAPES[16]].into_iter().chain(odd_shapes).map(Some);
    match of_type {
        "geometry" => shapes.map(|shape| calls::geometry(shape, 0, Edges::Planar)).collect(),
        "geography" => shapes.map(|shape| calls::geometry(shape, 4326, Edges::Spherical)).collect(),
        "geometry list" => {
            shapes.map(|shape| calls::geometries(&[Some(SHAPES[12]), shape], 0)).collect()
        }
        "double" => {
            [0.5, 0.0, -1.0, f64::NAN, f64::INFINITY, 1e100, -1e300, 1e-300].map(Into::into).into()
        }
        "integer" => [1, 0, -1, 5, 1 << 40, i64::MAX, i64::MIN].map(Into::into).into(),
        "boolean" => [true, false].map(Into::into).into(),
        "crs" => vec![4326_i64.into()],
        _ => ["", "POINT(1 2)", "quad_segs=99999999999", "NaN m", "é"].map(Into::into).into(),
    }
}

/// Each call must end, with an error or with well-formed results.
#[test]
fn awkward_arguments_never_panic() {
    let mut random = StdRng::seed_from_u64(3);
    let mut functions: Vec<_> = Function::all().collect();
    functions.sort_by_cached_key(|function| function.syntax(function.names[0]).to_lowercase());
    for function in functions {
        let name = function.names[0].to_lowercase();
        let pools: Vec<_> = calls::parameter_types(function)
            .iter()
            .map(|of_type| awkward_values(of_type))
            .collect();
        for _ in 0..pools.iter().map(Vec::len).fold(3, usize::saturating_mul).min(400) {
            let arguments: Vec<_> =
                pools.iter().map(|pool| pool.choose(&mut random).unwrap().clone()).collect();
            let Ok(result) = calls::call(&name, &arguments) else { continue };
            if GeometryType::of(result.data_type()).is_some() {
                let wkb = unwrap_wkb(&result).unwrap();
                let fault = wkb.iter().flatten().find_map(|bytes| Geometry::parse(bytes).err());
                assert!(fault.is_none(), "{name}{arguments:?} gave {fault:?}");
            }
        }
    }
}
