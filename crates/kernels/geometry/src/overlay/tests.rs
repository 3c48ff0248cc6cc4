//! Seeded property tests: the overlays that need no GEOS agree with it.

use geos::Geom;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{Operand, Overlay, crossing, unary_union};
use crate::scenes::{lattice_ring, multipolygon, valid_area};
use crate::topology::{from_geos, relate, to_geos};
use crate::{
    Bounded, Coord, Dimensions, Geometry, InvalidGeometry, Predicate, Wkb, construct, edit,
    measure, text,
};

const OPERATIONS: [Overlay; 4] =
    [Overlay::Intersection, Overlay::Union, Overlay::Difference, Overlay::SymDifference];

fn operand(wkb: &Wkb) -> Operand<'_> {
    Operand::new(wkb.view().unwrap(), InvalidGeometry::Error).unwrap()
}

fn by_geos(operation: Overlay, a: &Operand<'_>, b: &Operand<'_>) -> geos::Geometry {
    operation.in_geos(a.in_geos().unwrap(), b.in_geos().unwrap(), None).unwrap()
}

fn normalized(geometry: Geometry<'_>) -> Wkb {
    // Where the boxes are apart GEOS keeps the operands as they are, repeats and all.
    let mut copy = to_geos(edit::remove_repeated(geometry, 0.0).view().unwrap()).unwrap();
    copy.normalize().unwrap();
    from_geos(&copy).unwrap()
}

#[test]
fn areas_that_only_cross_give_the_rings_that_geos_does() {
    let random = &mut StdRng::seed_from_u64(7);
    let mut answered = 0;
    for case in 0..1500 {
        let areas = [valid_area(random), valid_area(random)];
        let [a, b] = areas.each_ref().map(operand);
        for operation in OPERATIONS {
            let sides = [&a, &b].map(|operand| operand.area().unwrap().unwrap());
            let Some(found) = crossing::overlay(operation, sides) else { continue };
            let found = found.view().unwrap();
            assert!(to_geos(found).unwrap().is_valid().unwrap(), "case {case}");
            let expected = from_geos(&by_geos(operation, &a, &b)).unwrap();
            let [found, expected] = [found, expected.view().unwrap()].map(normalized);
            assert_eq!(found.0.len(), expected.0.len(), "case {case}, {operation:?}");
            for (found, expected) in
                found.view().unwrap().coords().iter().zip(expected.view().unwrap().coords())
            {
                assert!(
                    (found.x - expected.x).hypot(found.y - expected.y) < 1e-14,
                    "case {case}, {operation:?}"
                );
            }
            answered += 1;
        }
        let copies = [&a, &b].map(|operand| operand.in_geos().unwrap());
        assert_eq!(
            relate(a.geometry(), b.geometry()).unwrap(),
            copies[0].relate(copies[1]).unwrap()
        );
        let overlap =
            Predicate::Overlaps.holds(&Bounded::new(a.geometry()), &Bounded::new(b.geometry()));
        assert_eq!(overlap.unwrap(), copies[0].overlaps(copies[1]).unwrap());
    }
    assert!(answered > 5000, "{answered}");
}

#[test]
fn a_crossing_that_rounds_past_a_vertex_leaves_the_result_valid() {
    let random = &mut StdRng::seed_from_u64(8);
    for _ in 0..2000 {
        // Lattice shapes that touch, moved apart or into each other by the last digit or so.
        let mut nudged = || {
            let mut ring = lattice_ring(random);
            let mut nudge = |at: f64| {
                (at + 1.0) / 3.0 * (1.0 + f64::from(random.random_range(-1..2)) * f64::EPSILON)
            };
            ring.iter_mut().for_each(|at| *at = Coord::xy(nudge(at.x), nudge(at.y)));
            *ring.last_mut().unwrap() = ring[0];
            Wkb::polygon(Dimensions::Xy, ring)
        };
        let areas = std::iter::repeat_with(&mut nudged).filter(|area| operand(area).area().is_ok());
        let areas: Vec<_> = areas.take(2).collect();
        assert_valid_and_as_large_as_in_geos(&areas, 1e-9);
    }
}

fn assert_valid_and_as_large_as_in_geos(areas: &[Wkb], tolerance: f64) {
    let a = operand(&areas[0]);
    let b = operand(&areas[1]);
    for operation in OPERATIONS {
        let found = to_geos(operation.apply(&a, &b, None).unwrap().view().unwrap()).unwrap();
        let error = found.area().unwrap() - by_geos(operation, &a, &b).area().unwrap();
        assert!(
            found.is_valid().unwrap() && error.abs() < tolerance,
            "{operation:?}: {:?}",
            found.to_wkt()
        );
    }
}

#[test]
fn rings_that_touch_and_slivers_that_turn_over_give_valid_results() {
    let frame = "POLYGON((-5 -5,-5 15,15 15,15 -5,-5 -5))";
    for pair in [
        [
            frame,
            "MULTIPOLYGON(((0 0,10 0,10 10,0 10,0 0),(2 2,8 2,8 8,2 8,2 2)),((2 2,5 3,3 5,2 2)))",
        ],
        [frame, "POLYGON((0 0,10 0,10 10,0 10,0 0),(0 0,5 2,2 5,0 0))"],
        [frame, "MULTIPOLYGON(((0 0,5 2,10 0,5 4,0 0)),((0 0,5 -2,10 0,5 -4,0 0)))"],
        [
            "POLYGON((500000 5000000,500010 5000000,500010 5000009,500002.3000000003 5000009,\
             500005.2 5000001.8,500002.3 5000009,500000 5000009,500000 5000000))",
            "POLYGON((499999 5000008,500011 5000005.1,500011 5000012,499999 5000012,499999 5000008))",
        ],
    ] {
        let areas = pair.map(|wkt| Wkb::appended(|out| _ = text::read(wkt, out).unwrap()));
        assert_valid_and_as_large_as_in_geos(&areas, 1e-6);
    }
}

#[test]
fn many_parts_in_no_order_need_no_geos() {
    let squares = |shift: f64| {
        let square = |index: u32| {
            let [x, y] = [index * 7919 % 2003 % 45, index * 7919 % 2003 / 45]
                .map(|at| f64::from(at) + shift);
            vec![construct::rectangle([x, y], [x + 0.5, y + 0.5]).view().unwrap().coords()]
        };
        multipolygon(&Vec::from_iter((0..2003).map(square)))
    };
    let areas = [squares(0.0), squares(0.25)];
    let [a, b] = areas.each_ref().map(operand);
    let union = Overlay::Union.without_geos(&a, &b).unwrap().unwrap();
    assert_eq!(measure::area(union.view().unwrap()), 2003.0 * (0.5 - 0.0625));
}

#[test]
fn points_give_the_points_that_geos_does() {
    let random = &mut StdRng::seed_from_u64(9);
    for _ in 0..500 {
        let points = [(); 2].map(|()| Wkb::multipoint(Dimensions::Xy, &lattice_ring(random)));
        let [a, b] = points.each_ref().map(operand);
        for operation in OPERATIONS {
            let found = operation.apply(&a, &b, None).unwrap();
            let expected = from_geos(&by_geos(operation, &a, &b)).unwrap();
            let [found, expected] =
                [&found, &expected].map(|points| normalized(points.view().unwrap()));
            assert_eq!(found, expected, "{operation:?}");
        }
        let expected = from_geos(&a.in_geos().unwrap().unary_union().unwrap()).unwrap();
        assert_eq!(unary_union(a.geometry(), None, InvalidGeometry::Error).unwrap(), expected);
    }
}
