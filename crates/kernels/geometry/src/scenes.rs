//! Random shapes for property tests.

use std::f64::consts::TAU;

use geos::Geom;
use rand::Rng;
use rand::rngs::StdRng;

use crate::topology::to_geos;
use crate::{Coord, Dimensions, Kind, Wkb};

pub(crate) type Ring = Vec<Coord>;

fn closed(mut ring: Ring) -> Ring {
    ring.push(ring[0]);
    ring
}

/// A ring on a small lattice, which often touches, crosses or runs along itself and others.
pub(crate) fn lattice_ring(random: &mut StdRng) -> Ring {
    let count = random.random_range(1..7);
    let mut ordinate = || f64::from(random.random_range(0..7));
    closed((0..count).map(|_| Coord::xy(ordinate(), ordinate())).collect())
}

/// A ring of any size round a centre near the others', which runs either way and seldom crosses itself.
pub(crate) fn ragged_ring(random: &mut StdRng, vertices: u32) -> Ring {
    let [x, y] = [(); 2].map(|()| random.random_range(2.0..4.0));
    let radius = 0.1 * 60_f64.powf(random.random());
    let start = random.random_range(0.0..TAU);
    let way = if random.random() { TAU } else { -TAU };
    let vertex = |step: u32| {
        let turned = (f64::from(step) + random.random_range(0.0..1.02)) / f64::from(vertices);
        let (sin, cos) = (start + way * turned).sin_cos();
        let distance = radius * random.random_range(0.7..1.0);
        Coord::xy(x + distance * cos, y + distance * sin)
    };
    closed((0..vertices).map(vertex).collect())
}

pub(crate) fn multipolygon(polygons: &[Vec<Ring>]) -> Wkb {
    Wkb::build(Dimensions::Xy, |writer| {
        writer.header(Kind::MultiPolygon);
        writer.count(polygons.len());
        for rings in polygons {
            writer.header(Kind::Polygon);
            writer.count(rings.len());
            rings.iter().for_each(|ring| writer.path(ring.iter().copied()));
        }
    })
}

/// A valid multipolygon. Many have holes or two parts, and some lie on the lattice.
pub(crate) fn valid_area(random: &mut StdRng) -> Wkb {
    let counts = [[1, 0], [1, 0], [2, 0], [1, 1], [2, 1]][random.random_range(0..5)];
    let vertices = [0, 5, 9, 40][random.random_range(0..4)];
    loop {
        let mut ring = || {
            if vertices == 0 && counts == [1, 0] {
                lattice_ring(random)
            } else {
                ragged_ring(random, vertices.max(4))
            }
        };
        let polygons = counts
            .iter()
            .filter(|count| **count > 0)
            .map(|count| (0..*count).map(|_| ring()).collect());
        let area = multipolygon(&polygons.collect::<Vec<_>>());
        if to_geos(area.view().unwrap()).unwrap().is_valid().unwrap() {
            return area;
        }
    }
}
