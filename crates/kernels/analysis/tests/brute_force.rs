//! Each operation against the plainest way to get its answer, on seeded random input.

use arrow_array::{BinaryViewArray, Int32Array};
use craton_analysis::cluster::{self, Adjacency};
use craton_analysis::dissolve;
use craton_geometry::geodesy::{Ellipsoid, Surface};
use craton_geometry::overlay::unary_union;
use craton_geometry::{
    Coord, Dimensions, Geometry, InvalidGeometry, Wkb, Xy, construct, distance, measure, topology,
    validity,
};
use craton_index::{Metric, Probes, ThreadPool};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

fn views(geometries: &[Wkb]) -> Vec<Geometry<'_>> {
    geometries.iter().map(|geometry| geometry.view().unwrap()).collect()
}

fn polygon(corners: &[Xy]) -> Wkb {
    let ring = corners.iter().chain(&corners[..1]).map(|[x, y]| Coord::xy(*x, *y));
    Wkb::polygon(Dimensions::Xy, ring)
}

/// Squares and half squares of a grid with gaps, so that rings pinch, nest and touch at corners.
fn tiles(random: &mut StdRng, side: u32) -> Vec<Wkb> {
    let share = random.random_range(0.4..1.0);
    let mut tiles = Vec::new();
    for [x, y] in (0..side * side).map(|cell| [cell % side, cell / side].map(f64::from)) {
        let [a, b, c, d] = [[x, y], [x + 1.0, y], [x + 1.0, y + 1.0], [x, y + 1.0]];
        let pieces = match random.random_range(0..3) {
            0 => vec![polygon(&[a, b, c, d])],
            1 => vec![polygon(&[a, b, c]), polygon(&[a, d, c])],
            _ => vec![polygon(&[a, b, b, d]), polygon(&[b, c, d])],
        };
        tiles.extend(pieces.into_iter().filter(|_| random.random_bool(share)));
    }
    tiles
}

/// A rectangle that may cross tiles, lie within one, cover some, or run along their edges.
fn intruder(random: &mut StdRng, side: u32) -> Wkb {
    let min = [(); 2].map(|()| f64::from(random.random_range(0..4 * side)) / 4.0);
    construct::rectangle(min, min.map(|end| end + f64::from(random.random_range(1..10)) / 4.0))
}

fn union(polygons: &[Wkb], threads: usize) -> Wkb {
    dissolve::union(&views(polygons), None, InvalidGeometry::Error, &ThreadPool::new(threads))
        .unwrap()
        .unwrap()
}

#[test]
fn dissolve_gives_the_points_that_overlay_does() {
    let mut random = StdRng::seed_from_u64(1);
    for case in 0..300 {
        let mut polygons = tiles(&mut random, 9);
        let intruders = [0, 0, 1, 2, 40][case % 5];
        polygons.extend((0..intruders).map(|_| intruder(&mut random, 9)));
        let all = construct::collect(&views(&polygons));
        let expected = unary_union(all.view().unwrap(), None, InvalidGeometry::Error).unwrap();
        let found = union(&polygons, 1);
        let found = found.view().unwrap();
        let expected = expected.view().unwrap();
        assert_eq!(validity::invalid_reason(found).unwrap(), None, "case {case}");
        let matrix = topology::relate(found, expected).unwrap();
        assert!(topology::matrix_matches(&matrix, "T*F**FFF*").unwrap(), "case {case}");
    }
}

#[test]
fn dissolve_does_not_depend_on_threads_or_order() {
    let mut random = StdRng::seed_from_u64(2);
    for intruders in [3, 1500] {
        let mut polygons = tiles(&mut random, 45);
        polygons.extend((0..intruders).map(|_| intruder(&mut random, 45)));
        let expected = union(&polygons, 1);
        polygons.shuffle(&mut random);
        assert!(union(&polygons, 3) == expected);
    }
}

fn scattered(random: &mut StdRng, count: usize) -> (Vec<Xy>, Vec<Wkb>) {
    let mut position = |_| [(); 2].map(|()| f64::from(random.random_range(-20..20)) / 2.0);
    let positions: Vec<_> = (0..count).map(&mut position).collect();
    let points = positions.iter().map(|[x, y]| Wkb::point(Dimensions::Xy, Coord::xy(*x, *y)));
    let points = points.collect();
    (positions, points)
}

/// The clusters by DBSCAN's definition, given which rows are near each other.
fn dbscan(rows: usize, least: usize, is_near: impl Fn(usize, usize) -> bool) -> Int32Array {
    let near = |a: usize| (0..rows).filter(|b| is_near(a, *b)).collect::<Vec<_>>();
    let near: Vec<_> = (0..rows).map(near).collect();
    let cores_near = |a: usize| near[a].iter().copied().filter(|b| near[*b].len() >= least);
    let mut labels: Vec<_> = (0..rows).collect();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for core in (0..rows).filter(|a| near[*a].len() >= least) {
            let label = cores_near(core).map(|other| labels[other]).min().unwrap();
            has_changed |= std::mem::replace(&mut labels[core], label) != label;
        }
    }
    let mut seen = Vec::new();
    let mut number = |core: usize| {
        seen.extend((!seen.contains(&labels[core])).then_some(labels[core]));
        seen.iter().position(|label| *label == labels[core]).unwrap() as i32
    };
    (0..rows).map(|a| cores_near(a).next().map(&mut number)).collect()
}

fn clusters(geometries: &[Wkb], adjacency: &Adjacency, least: usize) -> Int32Array {
    let column = BinaryViewArray::from_iter_values(geometries.iter().map(|wkb| &wkb.0));
    cluster::by_density(&Probes::Wkb(column).into(), adjacency, least).unwrap()
}

#[test]
fn dbscan_of_points_follows_its_definition() {
    let mut random = StdRng::seed_from_u64(3);
    for case in 0..100 {
        let (positions, points) = scattered(&mut random, 120);
        let reach = [0.0, 0.5, 1.0, 1.5, 2.5][case % 5];
        let least = case % 7;
        let is_near = |a: usize, b: usize| measure::distance(positions[a], positions[b]) <= reach;
        let found = clusters(&points, &Adjacency::Within(Metric::Planar, reach), least);
        assert_eq!(found, dbscan(points.len(), least, is_near), "case {case}");
    }
}

/// Crowds of points whose nearest members are about the distance apart, on the ground by a pole and
/// across the antimeridian.
#[test]
fn dbscan_of_crowds_follows_its_definition() {
    let mut random = StdRng::seed_from_u64(5);
    let ellipsoid = Ellipsoid::WGS84;
    for case in 0..12 {
        let (step, latitude) = [(1.0, 0.0), (1.4, 45.0), (40.0, 88.5)][case % 3];
        let position = |row: usize| {
            let [x, y] = [(); 2].map(|()| random.random_range(0.0..0.1));
            let longitude = 179.0 + step * (x + (row % 3) as f64);
            [(longitude + 180.0) % 360.0 - 180.0, latitude + y + (row % 2) as f64]
        };
        let positions: Vec<Xy> = (0..150).map(position).collect();
        let point = |[x, y]: &Xy| Wkb::point(Dimensions::Xy, Coord::xy(*x, *y));
        let points: Vec<_> = positions.iter().map(point).collect();
        let least = [1, 28][case % 2];
        let reach = random.random_range(0.9..0.93);
        let is_near = |a: usize, b: usize| measure::distance(positions[a], positions[b]) <= reach;
        let found = clusters(&points, &Adjacency::Within(Metric::Planar, reach), least);
        assert_eq!(found, dbscan(points.len(), least, is_near), "case {case}");

        let metres = reach * 111_000.0;
        let is_near = |a: usize, b: usize| ellipsoid.distance(positions[a], positions[b]) <= metres;
        let on_ground =
            Adjacency::Within(Metric::Geodetic(Surface::of_geography(ellipsoid)), metres);
        assert_eq!(
            clusters(&points, &on_ground, least),
            dbscan(points.len(), least, is_near),
            "case {case}"
        );
    }
}

#[test]
fn dbscan_of_shapes_follows_its_definition() {
    let mut random = StdRng::seed_from_u64(6);
    for case in 0..12 {
        let sliver = |random: &mut StdRng| {
            let x = f64::from(random.random_range(0..400)) / 4.0;
            polygon(&[[x, 0.0], [x + 100.0, 100.0], [x + 100.25, 100.0]])
        };
        let shape = |_| if case % 2 == 0 { intruder(&mut random, 20) } else { sliver(&mut random) };
        let shapes: Vec<_> = (0..120).map(shape).collect();
        let all = views(&shapes);
        let least = case % 4 + 1;
        let (adjacency, reach) = match case % 3 {
            0 => (Adjacency::Intersects, 0.0),
            _ => (Adjacency::Within(Metric::Planar, 0.3), 0.3),
        };
        let is_near = |a: usize, b: usize| distance::between(all[a], all[b]).unwrap() <= reach;
        assert_eq!(
            clusters(&shapes, &adjacency, least),
            dbscan(all.len(), least, is_near),
            "case {case}"
        );
    }
}

#[test]
fn kmeans_leaves_each_point_with_its_nearest_mean() {
    let mut random = StdRng::seed_from_u64(4);
    for count in 1..40 {
        let (positions, points) = scattered(&mut random, 200);
        let most_radius = (count % 3 == 0).then_some(3.0);
        let clusters = cluster::by_means(&views(&points), count, most_radius).unwrap();
        let clusters: Vec<_> = clusters.into_iter().map(|it| it.unwrap() as usize).collect();
        let mut sums = vec![[0.0; 3]; clusters.iter().max().unwrap() + 1];
        for ([x, y], cluster) in positions.iter().zip(&clusters) {
            let [sum_x, sum_y, size] = sums[*cluster];
            sums[*cluster] = [sum_x + x, sum_y + y, size + 1.0];
        }
        assert!(sums.len() == count || (most_radius.is_some() && sums.len() > count));
        for (position, cluster) in positions.iter().zip(clusters) {
            let gap = |[x, y, size]: &[f64; 3]| measure::distance(*position, [x / size, y / size]);
            let least = sums.iter().map(gap).fold(most_radius.unwrap_or(f64::MAX), f64::min);
            assert!(gap(&sums[cluster]) <= least + 1e-9, "{count} clusters");
        }
    }
}
