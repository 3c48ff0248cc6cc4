//! The real kernel against the CPU path. Without a card, it runs on Mesa's lavapipe.

#[path = "../../index/tests/globe/mod.rs"]
mod globe;
#[path = "../../index/tests/scenes/mod.rs"]
mod scenes;

use std::process::Command;
use std::sync::Arc;

use arrow_array::{Array, BinaryViewArray, Float64Array};
use craton_geometry::{Dimensions, Predicate, Wkb, Xy, text};
use craton_gpu::{Gpu, GpuError, GpuResults, ResidentIndex, SubmissionQueue};
use craton_index::{
    GeometryIndex, IndexBuilder, Matcher, Pairs, Probes, Strategy, ThreadPool, Tuning,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use scenes::*;

const PLENTY: usize = 1 << 30;

fn index_of(areas: &BinaryViewArray) -> Arc<GeometryIndex> {
    let mut builder = IndexBuilder::default();
    builder.append(areas).unwrap();
    Arc::new(builder.finish(Strategy::Cells, &ThreadPool::new(3)))
}

fn upload(index: &GeometryIndex, memory_limit: usize) -> Arc<ResidentIndex> {
    let gpu = Gpu::shared().expect("the tests need a GPU, or the package mesa-vulkan-drivers");
    Arc::new(ResidentIndex::new(gpu, index, memory_limit).unwrap())
}

fn as_xy(points: &[Xy]) -> Probes {
    let [x, y] = [0, 1].map(|axis| points.iter().map(|point| point[axis]).collect());
    Probes::Points(x, y)
}

fn parsed(texts: &[Option<&str>]) -> BinaryViewArray {
    let read = |text: &str| {
        let mut wkb = Vec::new();
        text::read(text, &mut wkb).unwrap();
        Wkb(wkb)
    };
    column(&texts.iter().map(|text| text.map(read)).collect::<Vec<_>>())
}

fn rectangle([left, bottom]: Xy, [right, top]: Xy) -> Option<Wkb> {
    let ring = closed(vec![[left, bottom], [right, bottom], [right, top], [left, top]]);
    Some(area_wkb(&[vec![ring]], Dimensions::Xy))
}

fn scattered(seed: u64, count: usize, [min, max]: [Xy; 2]) -> Vec<Xy> {
    let rng = &mut StdRng::seed_from_u64(seed);
    (0..count).map(|_| [0, 1].map(|axis| rng.random_range(min[axis]..max[axis]))).collect()
}

/// The sorted pairs that `step` finds when it is called until it has taken `rows` rows.
fn all_pairs(rows: usize, mut step: impl FnMut(usize, &mut Pairs) -> usize) -> Vec<(u32, u32)> {
    let mut pairs = Pairs::default();
    let mut next = 0;
    while next < rows {
        next = step(next, &mut pairs);
    }
    let mut pairs: Vec<_> = pairs.probing.into_iter().zip(pairs.indexed).collect();
    pairs.sort_unstable();
    pairs
}

/// Checks the verdicts against the CPU alone, and returns the number of pairs.
fn assert_agree(
    index: &Arc<GeometryIndex>,
    predicate: Predicate,
    probes: &Probes,
    results: &GpuResults,
) -> usize {
    let tuning = Tuning { expected_probes: 0, memory_limit: 1 << 24 };
    let matcher = &mut Matcher::new(Arc::clone(index), predicate, tuning);
    let rows = probes.len();
    let expected = all_pairs(rows, |row, pairs| matcher.find_pairs(probes, row, pairs).unwrap());
    let found =
        all_pairs(rows, |row, pairs| results.find_pairs(matcher, probes, row, pairs).unwrap());
    assert!(found == expected, "{predicate:?}: {} pairs for {}", found.len(), expected.len());
    assert!(results.find_any(matcher, probes).unwrap() == matcher.find_any(probes).unwrap());
    expected.len()
}

fn verdicts_on(resident: &Arc<ResidentIndex>, probes: &Probes) -> GpuResults {
    let mut queue = SubmissionQueue::new(Arc::clone(resident));
    queue.push(probes).unwrap();
    queue.finish().unwrap();
    queue.pop().unwrap()
}

/// The seeds go round the unit square, degrees, projected metres, and a speck at ten million.
fn check_scenes(make_areas: AreaMaker, seeds: u64) {
    let mut on_boundaries = 0;
    let mut doubtful = 0;
    let mut total = 0;
    for seed in 0..seeds {
        let (areas, points) = scene(seed, make_areas);
        let index = index_of(&areas);
        // A tight limit leaves the cells coarse, so that more points are tested against edges.
        let tight = if areas.get_buffer_memory_size() < 1 << 16 { 1 << 16 } else { PLENTY };
        let resident = upload(&index, if seed % 3 == 0 { tight } else { PLENTY });
        let probes =
            if seed % 5 == 0 { Probes::Wkb(point_column(&points)) } else { as_xy(&points) };
        let results = verdicts_on(&resident, &probes);
        assert_agree(&index, Predicate::Contains, &probes, &results);
        assert_agree(&index, Predicate::Intersects, &probes, &results);
        on_boundaries += assert_agree(&index, Predicate::Touches, &probes, &results);
        doubtful += results.doubtful_rows();
        total += points.len();
    }
    assert!(on_boundaries > 10 * seeds as usize, "the points must exercise the boundary");
    assert!(4 * doubtful < 3 * total, "the GPU settled only {} of {total}", total - doubtful);
}

#[test]
fn points_beside_arcs_agree_on_the_sphere() {
    let mut doubtful = 0;
    let mut total = 0;
    for seed in 0..36 {
        let (areas, points) = globe::points_in_areas(seed);
        let index = Arc::new(GeometryIndex::on_sphere(&areas).unwrap());
        if ResidentIndex::can_serve(&index, Predicate::Contains) {
            let probes = Probes::Wkb(points);
            let results = verdicts_on(&upload(&index, PLENTY), &probes);
            assert_agree(&index, Predicate::Contains, &probes, &results);
            assert_agree(&index, Predicate::Intersects, &probes, &results);
            doubtful += results.doubtful_rows();
            total += probes.len();
        }
    }
    assert!(total > 10_000 && 10 * doubtful < 9 * total, "{doubtful} of {total} were in doubt");
}

#[test]
fn boundaries_and_their_neighbours_agree_on_valid_areas() {
    check_scenes(valid_areas, 40);
}

#[test]
fn boundaries_and_their_neighbours_agree_on_tangled_areas() {
    check_scenes(tangled_areas, 40);
}

#[test]
fn boundaries_and_their_neighbours_agree_on_detailed_areas() {
    check_scenes(detailed_areas, 4);
}

/// The kernel's doubt must cover its rounding, at every distance from an edge of every length.
#[test]
fn points_a_few_units_from_slanted_edges_agree() {
    for (seed, (origin, size)) in (0..).zip([([-73.9, 40.7], 0.3), ([3.5e6, 9.1e6], 4e5)]) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut areas = Vec::new();
        let mut points = Vec::new();
        for halvings in 0..26 {
            let centre = origin.map(|at| at + size * rng.random_range(-1.0..1.0));
            let reach = size * 0.5_f64.powi(halvings);
            let corners =
                [(); 3].map(|()| centre.map(|at| at + reach * rng.random_range(-1.0..1.0)));
            for step in 0..3000 {
                let from = corners[step % 3];
                let to = corners[(step + 1) % 3];
                let along = rng.random::<f64>();
                let gap = size * 0.5_f64.powi(rng.random_range(20..34));
                let on_edge = [0, 1].map(|axis| from[axis] + along * (to[axis] - from[axis]));
                points.push(on_edge.map(|at| at + gap * rng.random_range(-1.0..1.0)));
            }
            areas.push(Some(area_wkb(&[vec![closed(corners.to_vec())]], Dimensions::Xy)));
        }
        let index = index_of(&column(&areas));
        let probes = as_xy(&points);
        let results = verdicts_on(&upload(&index, PLENTY), &probes);
        assert_agree(&index, Predicate::Contains, &probes, &results);
        assert!((points.len() / 10..points.len() * 9 / 10).contains(&results.doubtful_rows()));
    }
}

#[test]
fn few_ordinary_points_are_left_to_the_cpu() {
    for (seed, make_areas) in [(1, valid_areas as AreaMaker), (2, valid_areas), (1, detailed_areas)]
    {
        let index = index_of(&scene(seed, make_areas).0);
        let probes = as_xy(&scattered(seed, 50_000, [index.extent().min, index.extent().max]));
        let results = verdicts_on(&upload(&index, PLENTY), &probes);
        assert!(assert_agree(&index, Predicate::Contains, &probes, &results) > 1000);
        assert!(results.doubtful_rows() < 10, "{} were in doubt", results.doubtful_rows());
    }
}

#[test]
fn two_hundred_thousand_polygons_agree() {
    let squares = scattered(3, 200_000, [[0.0; 2], [1000.0; 2]]);
    let squares: Vec<_> =
        squares.iter().map(|&[x, y]| rectangle([x, y], [x + 2.0, y + 2.0])).collect();
    let index = index_of(&column(&squares));
    let probes = as_xy(&scattered(4, 50_000, [[0.0; 2], [1000.0; 2]]));
    let results = verdicts_on(&upload(&index, PLENTY), &probes);
    assert!(assert_agree(&index, Predicate::Contains, &probes, &results) > 30_000);
    assert!(results.doubtful_rows() < 10);
}

/// Twenty deep, the lists run out of room. Three hundred deep, the leaves are too long to scan.
#[test]
fn overlaps_too_deep_for_the_gpu_go_to_the_cpu() {
    for (depth, count) in [(20, 5000), (300, 2000)] {
        let nested = (0..depth).map(|level| f64::from(level) * 1e-4);
        let nested: Vec<_> = nested.map(|gap| rectangle([-gap; 2], [1.0 + gap; 2])).collect();
        let index = index_of(&column(&nested));
        let probes = as_xy(&scattered(5, count, [[0.0; 2], [1.0; 2]]));
        let results = verdicts_on(&upload(&index, PLENTY), &probes);
        let pairs = assert_agree(&index, Predicate::Contains, &probes, &results);
        assert_eq!(pairs, depth as usize * count);
        assert!(results.doubtful_rows() > count / 2);
    }
}

#[test]
fn rows_that_are_not_plain_points_agree() {
    let square = "POLYGON((-1 -1, 1 -1, 1 1, -1 1, -1 -1))";
    let index = index_of(&parsed(&[None, Some("POLYGON EMPTY"), Some(square)]));
    let resident = upload(&index, PLENTY);
    let x = vec![None, Some(0.0), Some(f64::NAN), Some(f64::INFINITY), Some(0.0)];
    let y = vec![Some(0.0), None, Some(0.0), Some(0.0), Some(0.0)];
    let shapes = [
        None,
        Some("POINT EMPTY"),
        Some("POINT Z(0.1 0.2 7)"),
        Some("LINESTRING(-5 0, 5 0)"),
        Some("MULTIPOINT(7 7, 8 8)"),
        Some("POINT(1 0)"),
    ];
    for (probes, pairs, doubtful) in [
        (Probes::Points(Float64Array::from(x), Float64Array::from(y)), 1, 0),
        (Probes::Wkb(parsed(&shapes)), 3, 3),
        (as_xy(&[]), 0, 0),
    ] {
        let results = verdicts_on(&resident, &probes);
        assert_eq!(assert_agree(&index, Predicate::Intersects, &probes, &results), pairs);
        assert_eq!(results.doubtful_rows(), doubtful);
    }
}

#[test]
fn extents_that_units_cannot_resolve_agree() {
    let points = as_xy(&[[0.0, 0.0], [0.0, 0.5], [0.5, 0.5], [1e-320, 1e-320], [1e300, -1e300]]);
    for areas in [
        vec![rectangle([0.0, 0.0], [0.0, 1.0])],
        vec![rectangle([0.0; 2], [1e-310; 2])],
        vec![rectangle([0.0; 2], [1.0; 2]), rectangle([-1e308; 2], [1e308; 2])],
        vec![rectangle([0.0; 2], [1.0; 2]), rectangle([1e30; 2], [2e30; 2])],
    ] {
        let index = index_of(&column(&areas));
        let results = verdicts_on(&upload(&index, PLENTY), &points);
        assert!(assert_agree(&index, Predicate::Covers, &points, &results) > 0);
    }
}

#[test]
fn lanes_on_several_threads_give_each_batch_its_own_verdicts() {
    let index = index_of(&scene(1, valid_areas).0);
    let resident = upload(&index, PLENTY);
    let extent = index.extent();
    let stream = |thread: u64| {
        let sizes = [1, 700, SubmissionQueue::CAPACITY, 0, 9000, 3, 64, 5000, 2];
        let batches = (thread * 100..).zip(sizes);
        let batches: Vec<_> = batches
            .map(|(seed, rows)| as_xy(&scattered(seed, rows, [extent.min, extent.max])))
            .collect();
        let mut queue = SubmissionQueue::new(Arc::clone(&resident));
        for (position, batch) in batches.iter().enumerate() {
            queue.push(batch).unwrap();
            if position > 3 {
                queue.submit().unwrap();
            }
        }
        queue.finish().unwrap();
        for batch in &batches {
            assert_agree(&index, Predicate::Intersects, batch, &queue.pop().unwrap());
        }
        assert!(queue.pop().is_none());
    };
    ThreadPool::new(3).map(&[1, 2, 3], |thread| stream(*thread));
}

#[test]
fn an_index_over_the_limit_is_refused() {
    let index = index_of(&scene(0, detailed_areas).0);
    let error = ResidentIndex::new(Gpu::shared().unwrap(), &index, 100_000).unwrap_err();
    assert!(matches!(error, GpuError::TooLarge { allowed: 100_000, .. }), "{error}");
}

#[test]
fn a_lost_device_is_a_fault_at_every_step() {
    let index = index_of(&column(&[rectangle([0.0; 2], [1.0; 2])]));
    let gpu = Arc::new(Gpu::open().unwrap());
    let probes = as_xy(&[[0.5, 0.5]]);
    let resident = Arc::new(ResidentIndex::new(Arc::clone(&gpu), &index, PLENTY).unwrap());
    let [mut fresh, mut pending, mut submitted] =
        [(); 3].map(|()| SubmissionQueue::new(resident.clone()));
    pending.push(&probes).unwrap();
    submitted.push(&probes).and_then(|()| submitted.submit()).unwrap();
    gpu.close();
    let uploaded = ResidentIndex::new(gpu, &index, PLENTY).map(drop);
    for outcome in [fresh.push(&probes), pending.submit(), submitted.finish(), uploaded] {
        assert!(matches!(outcome, Err(GpuError::Failed(_))), "{outcome:?}");
    }
}

#[test]
fn the_benchmark_finds_the_same_pairs_on_both_devices() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_craton-gpu-bench"));
    let output = command.args(["--millions", "0.05", "--threads", "2"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let table = String::from_utf8(output.stdout).unwrap();
    assert_eq!(table.lines().filter(|line| line.ends_with("% |")).count(), 3, "{table}");
}
