//! The sphere's topology against the plane's, through the gnomonic projection, and against its own laws.

mod scenes;

use std::f64::consts::TAU;

use craton_geometry::geodesy::{EdgeModel, Ellipsoid, world};
use craton_geometry::overlay::Overlay;
use craton_geometry::{
    Bounded, Bounds, Coord, Dimensions, InvalidGeometry, Kind, Location, Predicate, Wkb, Xy,
    distance, edit, extract, hull, locate, topology, validity,
};
use craton_sphere::{
    Chords, Geography, Operand, bounds, canonical, convex_hull, defect, make_valid, overlay,
    to_plane, union_all,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use scenes::{CENTRES, anywhere, lattice, on_globe, ragged_polygon, read, shape_from};

const OPERATIONS: [Overlay; 4] =
    [Overlay::Intersection, Overlay::Union, Overlay::Difference, Overlay::SymDifference];

fn prepare(wkb: &Wkb) -> Geography {
    Geography::new(wkb.view().unwrap()).unwrap()
}

fn show(wkb: &Wkb) -> String {
    let view = wkb.view().unwrap();
    let mut paths: Vec<Vec<Xy>> = Vec::new();
    view.for_each_sequence(|path| paths.push(path.positions().collect()));
    format!("{:?}{paths:?}", view.kind())
}

fn area(wkb: &Wkb) -> f64 {
    Ellipsoid::SPHERE.area(wkb.view().unwrap()).unwrap() / Ellipsoid::SPHERE.parameters()[0].powi(2)
}

fn is_valid(wkb: &Wkb) -> bool {
    defect(wkb.view().unwrap()).is_ok_and(|defect| defect.is_none())
}

fn apply(operation: Overlay, a: &Wkb, b: &Wkb) -> Wkb {
    let [first, second] =
        [a, b].map(|wkb| Operand::new(wkb.view().unwrap(), InvalidGeometry::Error).unwrap());
    overlay(operation, &first, &second)
        .unwrap_or_else(|error| panic!("{error}: {} {}", show(a), show(b)))
}

/// The valid shapes among those through the lattice, many of them larger than a hemisphere or round a pole.
fn global_shape(random: &mut StdRng) -> Wkb {
    // Rounding decides which side of an exact hemisphere is the smaller, and a ring that comes to a pole twice may
    // wind round it more than once, which gives it no meaningful area.
    let is_clear = |shape: &Wkb| {
        let mut is_clear = true;
        shape.view().unwrap().for_each_sequence(|path| {
            let at_pole = |pole: f64| path.positions().skip(1).filter(|at| at[1] == pole).count();
            let is_half = path.len() > 3
                && (area(&Wkb::polygon(Dimensions::Xy, path.iter())) - TAU).abs() < 1e-9;
            is_clear &= !is_half && at_pole(90.0) < 2 && at_pole(-90.0) < 2;
        });
        is_clear
    };
    std::iter::repeat_with(|| shape_from(random, &lattice()))
        .find(|it| is_valid(it) && is_clear(it))
        .unwrap()
}

/// Checks the four operations by where they leave `probes`, by their areas and by their validity.
fn check_overlays(a: &Wkb, b: &Wkb, probes: &[Xy]) {
    let results = OPERATIONS.map(|operation| apply(operation, a, b));
    let case = format!("{} {}", show(a), show(b));
    let [a_prepared, b_prepared] = [a, b].map(prepare);
    for (index, result) in results.iter().enumerate() {
        assert_eq!(
            defect(result.view().unwrap()).unwrap(),
            None,
            "{index}: {case} {}",
            show(result)
        );
        let prepared = prepare(result);
        for &probe in probes {
            let [in_a, in_b, found] = [&a_prepared, &b_prepared, &prepared]
                .map(|it| it.locate(probe) != Location::Exterior);
            let expected = [in_a && in_b, in_a || in_b, in_a && !in_b, in_a != in_b][index];
            assert_eq!(found, expected, "{index} at {probe:?}: {case} {}", show(result));
        }
    }
    // Only an overlap that is thinner than rounding may vanish.
    let matrix = a_prepared.relate(&b_prepared);
    let is_empty = results[0].view().unwrap().is_empty();
    assert!(
        is_empty != Predicate::Intersects.holds_in(&matrix) || matrix.starts_with('2'),
        "{case}"
    );
    let [shared, either, only_a, one] = results.each_ref().map(area);
    for error in
        [shared + either - area(a) - area(b), shared + only_a - area(a), shared + one - either]
    {
        assert!(error.abs() < 1e-11, "{error}: {case}");
    }
}

#[test]
fn matrices_predicates_and_validity_are_those_of_the_gnomonic_plane() {
    let random = &mut StdRng::seed_from_u64(1);
    let mut matrices = std::collections::BTreeSet::new();
    for case in 0..6000 {
        let pool = [(); 7].map(|()| [(); 2].map(|()| random.random_range(-1.0..1.0)));
        let plane = [(); 2].map(|()| match case % 10 {
            0 => ragged_polygon(random),
            _ => shape_from(random, &pool),
        });
        let scale = [1e-6, 1e-2, 1.0, 3.0][case % 4];
        let globe = plane.each_ref().map(|it| on_globe(it, CENTRES[case % CENTRES.len()], scale));
        let [a, b] = plane.each_ref().map(|wkb| wkb.view().unwrap());
        let are_valid = [a, b].map(|it| validity::invalid_reason(it).unwrap().is_none());
        let shown = || format!("{} {}", show(&globe[0]), show(&globe[1]));
        assert_eq!(globe.each_ref().map(is_valid), are_valid, "{}", shown());
        if are_valid == [true; 2] {
            let [first, second] = globe.each_ref().map(prepare);
            // A collection gets the plane's exact matrix. GEOS's misses the end of a line beside some points.
            let [a, b] = plane.each_ref().map(|it| {
                Wkb::collection(Kind::GeometryCollection, Dimensions::Xy, std::slice::from_ref(it))
            });
            let matrix = topology::relate(a.view().unwrap(), b.view().unwrap()).unwrap();
            assert_eq!(first.relate(&second), matrix, "{}", shown());
            for predicate in Predicate::ALL {
                assert_eq!(
                    first.holds(predicate, &second),
                    predicate.holds_in(&matrix),
                    "{predicate:?} {}",
                    shown()
                );
            }
            matrices.insert(matrix);
        }
    }
    assert!(matrices.len() > 100, "{}", matrices.len());
}

#[test]
fn turning_and_mirroring_the_globe_changes_no_matrix() {
    let random = &mut StdRng::seed_from_u64(2);
    for _ in 0..1500 {
        let shapes = [(); 2].map(|()| global_shape(random));
        let [a, b] = shapes.each_ref().map(prepare);
        let matrix = a.relate(&b);
        let shown = format!("{} {}", show(&shapes[0]), show(&shapes[1]));
        for predicate in Predicate::ALL {
            assert_eq!(
                a.holds(predicate, &b),
                predicate.holds_in(&matrix),
                "{predicate:?} {shown}"
            );
        }
        let [first, second] =
            shapes.each_ref().map(|it| bounds(&Bounded::new(it.view().unwrap())).unwrap());
        assert!(first.intersects(&second) || a.holds(Predicate::Disjoint, &b), "{shown}");
        let turn = f64::from(random.random_range(-360..360));
        let mirror = if random.random() { 1.0 } else { -1.0 };
        let moved =
            |wkb: &Wkb| edit::map(wkb.view().unwrap(), |at| Coord::xy(at.x + turn, at.y * mirror));
        let [a, b] = shapes.each_ref().map(|shape| prepare(&moved(shape)));
        assert_eq!(a.relate(&b), matrix, "{turn} {mirror} {shown}");
    }
}

#[test]
fn points_are_inside_where_their_distance_is_zero_and_within_the_bounds() {
    let random = &mut StdRng::seed_from_u64(3);
    let mut large = 0;
    for _ in 0..1500 {
        let shape = global_shape(random);
        let prepared = prepare(&shape);
        let view = shape.view().unwrap();
        let covering = bounds(&Bounded::new(view)).unwrap();
        large += usize::from(area(&shape) > 6.3);
        for probe in [(); 20].map(|()| anywhere(random)) {
            let point = read(&format!("POINT({} {})", probe[0], probe[1]));
            let distance = Ellipsoid::SPHERE.distance_between(view, point.view().unwrap()).unwrap();
            let is_inside = prepared.locate(probe) == Location::Interior;
            assert_eq!(is_inside, distance == Some(0.0), "{probe:?} {}", show(&shape));
            assert!(!is_inside || covering.covers(&Bounds::of_point(canonical(probe))));
        }
    }
    assert!(large > 0);
}

#[test]
fn boundaries_and_seams() {
    let antarctica = "POLYGON((-180 -90,-180 -80,-60 -75,60 -70,180 -80,180 -90,-180 -90))";
    let cut = "MULTIPOLYGON(((170 0,180 0,180 9,170 0)),((-180 0,-170 0,-180 9,-180 0)))";
    let band = "POLYGON((-180 -9,-60 -9,60 -9,180 -9,180 9,60 9,-60 9,-180 9,-180 -9))";
    let globe = "POLYGON((-180 -90,-180 90,180 90,180 -90,-180 -90))";
    let square = "POLYGON((10 0,20 0,20 50,10 50,10 0))";
    for (area, point, location) in [
        (square, [10.0, 33.3], Location::Boundary),
        (square, [10_f64.next_down(), 33.3], Location::Exterior),
        (square, [370.0, 33.3], Location::Boundary),
        (square, [12.345, 0.0], Location::Boundary),
        (square, [15.0, 50.0], Location::Interior),
        (square, [15.0, 50.1], Location::Interior),
        (square, [15.0, 50.11], Location::Exterior),
        (antarctica, [180.0, -85.0], Location::Interior),
        (antarctica, [33.0, -90.0], Location::Interior),
        (antarctica, [-180.0, -80.0], Location::Boundary),
        (cut, [180.0, 4.0], Location::Interior),
        (cut, [180.0, 9.0], Location::Boundary),
        (band, [180.0, 0.0], Location::Interior),
        (band, [0.0, 90.0], Location::Exterior),
        (globe, [180.0, 0.0], Location::Interior),
        (globe, [0.0, 90.0], Location::Interior),
        ("POLYGON((0 0,90 0,0 90,0 0))", [-120.0, 90.0], Location::Boundary),
    ] {
        assert!(is_valid(&read(area)), "{area}");
        assert_eq!(prepare(&read(area)).locate(point), location, "{area} {point:?}");
    }
    assert!(
        prepare(&read(cut))
            .holds(Predicate::Equals, &prepare(&read("POLYGON((170 0,-170 0,180 9,170 0))")))
    );
    assert_eq!(prepare(&read(globe)).relate(&prepare(&world())), "2FFFFFFFF");
    let random = &mut StdRng::seed_from_u64(4);
    let probes = [(); 200].map(|()| anywhere(random));
    let areas = [antarctica, cut, band, globe, square].map(read);
    areas.iter().for_each(|a| areas.iter().for_each(|b| check_overlays(a, b, &probes)));
    assert!(Geography::new(read("LINESTRING(10 20,-170 -20)").view().unwrap()).is_err());
    assert!(!is_valid(&read("POLYGON((90 -30,-180 30,0 -60,-90 0,90 -30))")));
    assert!(Geography::new(read("POINT(0 91)").view().unwrap()).is_err());
}

#[test]
fn overlays_of_shapes_all_over_the_globe() {
    let random = &mut StdRng::seed_from_u64(5);
    for case in 0..800 {
        let [a, b] = [(); 2].map(|()| global_shape(random));
        let a = if case % 3 == 0 { apply(Overlay::Difference, &world(), &a) } else { a };
        check_overlays(&a, &b, &[(); 20].map(|()| anywhere(random)));
    }
}

#[test]
fn overlays_stay_valid_where_edges_nearly_coincide() {
    let random = &mut StdRng::seed_from_u64(6);
    for case in 0..180 {
        let centre = CENTRES[case % CENTRES.len()];
        let scale = [1e-5, 1e-2, 1.0, 2.0][case % 4];
        let [a, b] = [(); 2].map(|()| on_globe(&ragged_polygon(random), centre, scale));
        let probes = [(); 20].map(|()| {
            let [x, y] = [(); 2].map(|()| random.random_range(-1.5..1.5));
            on_globe(&read(&format!("POINT({x} {y})")), centre, scale).view().unwrap().coords()[0]
                .position()
        });
        check_overlays(&a, &b, &probes);
        // The crossings of a result are rounded, so its edges run within a nanometre of those that it came from.
        let shared = apply(Overlay::Intersection, &a, &b);
        check_overlays(&a, &shared, &probes);
        check_overlays(&apply(Overlay::Difference, &b, &shared), &a, &probes);
    }
}

#[test]
fn unions_of_many_and_repairs_keep_their_points() {
    let random = &mut StdRng::seed_from_u64(7);
    let mut repairs = 0;
    for _ in 0..200 {
        let drawn = std::iter::repeat_with(|| shape_from(random, &lattice()));
        let shapes: Vec<_> =
            drawn.filter(|it| Geography::new(it.view().unwrap()).is_ok()).take(5).collect();
        let views: Vec<_> = shapes.iter().map(|shape| shape.view().unwrap()).collect();
        let shown: Vec<_> = shapes.iter().map(show).collect();
        let union = union_all(&views, InvalidGeometry::Repair).unwrap();
        let repaired = make_valid(views[0]).unwrap();
        assert_eq!(repaired.is_none(), is_valid(&shapes[0]));
        repairs += usize::from(repaired.is_some());
        let repaired = repaired.unwrap_or_else(|| shapes[0].clone());
        assert!(is_valid(&union) && is_valid(&repaired), "{shown:?}");
        for probe in [(); 20].map(|()| anywhere(random)) {
            let holds = |wkb: &Wkb| prepare(wkb).locate(probe) == Location::Interior;
            assert_eq!(holds(&union), shapes.iter().any(holds), "{probe:?} {shown:?}");
            assert_eq!(holds(&repaired), holds(&shapes[0]), "{probe:?} {shown:?}");
        }
    }
    assert!(repairs > 20);
}

#[test]
fn hulls_are_those_of_the_gnomonic_plane() {
    let random = &mut StdRng::seed_from_u64(8);
    for case in 0..900 {
        let pool = [(); 7].map(|()| [(); 2].map(|()| random.random_range(-1.0..1.0)));
        let plane = if case % 2 == 0 { ragged_polygon(random) } else { shape_from(random, &pool) };
        let place = |wkb: &Wkb| {
            on_globe(wkb, CENTRES[case % CENTRES.len()], [1e-6, 1.0, 50.0, 0.01, 9.0][case % 5])
        };
        let expected = place(&hull::convex(&[plane.view().unwrap()]).unwrap().unwrap());
        let vertices = Wkb::multipoint(Dimensions::Xy, &place(&plane).view().unwrap().coords());
        let found = convex_hull(vertices.view().unwrap()).unwrap().unwrap();
        assert!(
            prepare(&found).holds(Predicate::Equals, &prepare(&expected)),
            "{}",
            show(&vertices)
        );
    }
    let outside = apply(Overlay::Difference, &world(), &read("POLYGON((0 0,1 0,0 1,0 0))"));
    for shape in [read("MULTIPOINT(0 -9,120 -9,-120 -9,0 90)"), outside] {
        assert_eq!(convex_hull(shape.view().unwrap()).unwrap().unwrap().0, world().0);
    }
}

#[test]
fn straight_edges_keep_within_their_margin_of_the_arcs() {
    let random = &mut StdRng::seed_from_u64(9);
    let mut followed = 0;
    for _ in 0..150 {
        let scale = 10_f64.powf(random.random_range(-3.0..0.0));
        let shape = on_globe(&ragged_polygon(random), anywhere(random), scale);
        let bounded = Bounded::new(shape.view().unwrap());
        let covering = bounds(&bounded).unwrap();
        let dense = Ellipsoid::SPHERE.segmentize(bounded.geometry, scale * 1e6).unwrap();
        let on_arcs = dense.view().unwrap().coords().into_iter().map(Coord::position);
        let on_arcs: Vec<_> = on_arcs.collect();
        assert!(
            on_arcs
                .iter()
                .all(|at| covering.widened(1e-12).covers(&Bounds::of_point(canonical(*at))))
        );
        if Chords::can_follow(&bounded, &covering) {
            followed += 1;
            let chords = Chords::new(bounded.geometry, &covering);
            let margin = chords.deviations().0 / random.random_range(1.0..20.0);
            let mut rings = Vec::new();
            extract::append_boundary(chords.within(margin).view().unwrap(), &mut rings).unwrap();
            let rings = Wkb(rings);
            let rings = Bounded::new(rings.view().unwrap());
            assert!(
                on_arcs
                    .iter()
                    .all(|at| distance::squared_to_point(&rings, *at) <= 2.0 * margin * margin)
            );
        }
    }
    assert!(followed > 100);
}

#[test]
fn shapes_in_the_plane_hold_the_same_points_and_have_the_same_length() {
    let random = &mut StdRng::seed_from_u64(10);
    for _ in 0..150 {
        let shape = global_shape(random);
        let view = shape.view().unwrap();
        let flat = to_plane(view, 2000.0).unwrap();
        let flat = flat.view().unwrap();
        let corners = Bounded::new(flat).bounds;
        assert!(corners.min[0] >= -180.0 && corners.max[0] <= 180.0, "{}", show(&shape));
        let back = EdgeModel::Straight.densify(flat, 2000.0).unwrap();
        let [before, after] = [view, back.view().unwrap()]
            .map(|it| Ellipsoid::SPHERE.length_of(it, Kind::LineString, false).unwrap());
        assert!((before - after).abs() <= 1e-3 * before, "{}", show(&shape));
        let prepared = prepare(&shape);
        let probes = [(); 100].map(|()| anywhere(random));
        let misses =
            probes.iter().filter(|at| locate::in_area(flat, **at) != prepared.locate(**at));
        assert!(misses.count() <= 1, "{}", show(&shape));
    }
}
