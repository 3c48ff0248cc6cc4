//! What must hold of any geometry that a parser has accepted.

use craton_geometry::{
    Bounded, Bounds, ByteOrder, Geometry, Result, Xy, geojson, geojson_writer, measure, svg, text,
    validity, wkb, wkt,
};

/// Runs a parser that appends to a buffer. If it accepts, checks its geometry and gives the WKB.
pub fn check_parser<T>(parse: impl FnOnce(&mut Vec<u8>) -> Result<T>) -> Option<(Vec<u8>, T)> {
    const EARLIER: &[u8] = b"an earlier row";
    let mut out = EARLIER.to_vec();
    let outcome = parse(&mut out);
    let written = out.strip_prefix(EARLIER).expect("a parser only appends");
    match outcome {
        Ok(found) => {
            check_geometry(Geometry::parse(written).expect("a parser writes canonical WKB"));
            Some((written.to_vec(), found))
        }
        Err(error) => {
            let message = error.to_string();
            assert!(message.len() < 2000 && !message.contains('\n'), "not one line: {message}");
            None
        }
    }
}

/// An SRID in the header is the whole geometry's. One that is not positive stands for none.
pub fn check_srid(of_header: Option<i32>, of_whole: Option<i32>) {
    if let Some(srid) = of_header {
        assert_eq!(of_whole, (srid > 0).then_some(srid));
    }
}

fn check_geometry(geometry: Geometry<'_>) {
    check_measures(geometry);
    check_wkb(geometry);
    check_wkt(geometry);
    check_geojson(geometry);
    svg::write(geometry, true, 3, &mut String::new());
    // GEOS may refuse it, but must not crash or hang.
    _ = validity::invalid_reason(geometry);
}

fn check_measures(geometry: Geometry<'_>) {
    let all = positions(geometry);
    assert_eq!(all.len(), geometry.coord_count());
    assert_eq!(all.is_empty(), geometry.parts().is_empty());
    let bounds = Bounded::new(geometry).bounds;
    let centroid = measure::centroid(geometry);
    let sizes = [measure::length(geometry), measure::perimeter(geometry), measure::area(geometry)];
    if all.as_flattened().iter().all(|ordinate| ordinate.abs() < 1e50) {
        assert!(all.iter().all(|position| bounds.covers(&Bounds::of_point(*position))));
        assert!(sizes.iter().all(|size| size.is_finite()), "{sizes:?}");
        assert!(centroid.is_none_or(|at| at.iter().all(|it| it.is_finite())), "{centroid:?}");
    }
}

fn check_wkb(geometry: Geometry<'_>) {
    let mut extended = Vec::new();
    wkb::write_extended(geometry, Some(4326), &mut extended);
    for (dialect, srid) in [(geometry.bytes().to_vec(), None), (extended, Some(4326))] {
        for order in [ByteOrder::LittleEndian, ByteOrder::BigEndian] {
            let mut again = Vec::new();
            let found = wkb::read(&order.apply(geometry, dialect.clone()), &mut again).unwrap();
            assert_eq!((&again[..], found), (geometry.bytes(), srid));
        }
    }
}

fn check_wkt(geometry: Geometry<'_>) {
    let iso = |geometry: Geometry<'_>, decimals| {
        let mut printed = String::new();
        wkt::write(geometry, decimals, &mut printed);
        printed
    };
    let read = |printed: &str| {
        let mut again = Vec::new();
        text::read(printed, &mut again).unwrap_or_else(|error| panic!("{printed}: {error}"));
        again
    };
    let exact = iso(geometry, None);
    let mut extended = String::new();
    wkt::write_extended(geometry, Some(4326), None, &mut extended);
    // Extended WKT has no tag for Z, so an empty geometry loses it.
    for printed in [&exact, &extended].into_iter().take(if geometry.is_empty() { 1 } else { 2 }) {
        let again = read(printed);
        let again = Geometry::parse(&again).unwrap();
        assert_eq!(iso(again, None), exact);
        for (new, old) in again.coords().into_iter().zip(geometry.coords()) {
            let [new, old] = [new, old].map(|coord| coord.ordinates(geometry.dimensions()));
            assert!(new.zip(old).all(|(new, old)| new == old || (new.is_nan() && old.is_nan())));
        }
    }
    read(&iso(geometry, Some(2)));
}

fn check_geojson(geometry: Geometry<'_>) {
    let mut printed = String::new();
    let mut again = Vec::new();
    if geojson_writer::write(geometry, None, &mut printed).is_err() {
        let ordinates = geometry.coords().into_iter().flat_map(|at| [at.x, at.y, at.z]);
        assert!(ordinates.into_iter().any(|ordinate| !ordinate.is_finite()));
        return;
    }
    serde_json::from_str::<serde::de::IgnoredAny>(&printed).expect("GeoJSON is strict JSON");
    geojson::read(&printed, &mut again).unwrap_or_else(|error| panic!("{printed}: {error}"));
    let again = Geometry::parse(&again).unwrap();
    assert_eq!((again.kind(), positions(again)), (geometry.kind(), positions(geometry)));
}

fn positions(geometry: Geometry<'_>) -> Vec<Xy> {
    geometry.coords().into_iter().map(|coord| coord.position()).collect()
}
