//! Seeded property tests against flood filling, point location and GEOS.

use std::collections::BTreeMap;

use craton_geometry::overlay::clip;
use craton_geometry::{
    Bounds, Coord, Dimensions, Geometry, Kind, Location, Result, Wkb, WkbWriter, locate, measure,
    validity,
};
use craton_raster::{
    Connectivity, Coverage, Polygons, Regions, Rings, Runs, Shaper, Stitcher, Tiling,
};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

/// Leaves corners as they are.
struct InPixels(usize);

impl Shaper for InPixels {
    fn max_corners(&self) -> usize {
        self.0
    }

    fn write(&mut self, rings: &Rings, wkb: &mut Vec<u8>, ends: &mut Vec<usize>) -> Result<bool> {
        let mut out = WkbWriter::new(wkb, Dimensions::Xy);
        out.header(Kind::MultiPolygon);
        out.count(rings.polygons().len());
        for polygon in rings.polygons() {
            out.header(Kind::Polygon);
            out.count(polygon.len());
            for ring in polygon.map(|ring| rings.ring(ring)) {
                out.path(
                    ring.iter().chain(&ring[..1]).map(|[x, y]| Coord::xy((*x).into(), (*y).into())),
                );
            }
        }
        ends.push(wkb.len());
        Ok(rings.corners.len() <= self.0)
    }
}

/// Pixels of value 0 are no data.
struct Raster {
    size: [u32; 2],
    pixels: Vec<u8>,
}

/// Each row's first pixel, value and WKB, in order.
type Found = Vec<([u32; 2], u64, Vec<u8>)>;

impl Raster {
    fn random(rng: &mut StdRng) -> Self {
        let size = [*[1, 7, 20, 90].choose(rng).unwrap(), rng.random_range(1..16)];
        let values = rng.random_range(2..5);
        let keeps = rng.random_range(0.0..0.8);
        let mut last = 1;
        let pixel = |_| {
            last = if rng.random_bool(keeps) { last } else { rng.random_range(0..values) };
            last
        };
        Self { size, pixels: (0..size[0] * size[1]).map(pixel).collect() }
    }

    fn at(&self, [x, y]: [u32; 2]) -> u8 {
        self.pixels[(y * self.size[0] + x) as usize]
    }

    /// Each pixel that has data, with the first pixel of its region.
    fn flood(&self, connectivity: Connectivity) -> BTreeMap<[u32; 2], [u32; 2]> {
        let mut firsts = BTreeMap::new();
        for first in (0..self.size[1]).flat_map(|y| (0..self.size[0]).map(move |x| [x, y])) {
            let mut stack = vec![first];
            while let Some(pixel @ [x, y]) = stack.pop() {
                let is_inside = x < self.size[0] && y < self.size[1];
                if is_inside
                    && self.at(pixel) == self.at(first)
                    && self.at(pixel) != 0
                    && !firsts.contains_key(&pixel)
                {
                    firsts.insert(pixel, first);
                    let steps = (0..9).map(|step| (step % 3 - 1, step / 3 - 1));
                    let steps = steps
                        .filter(|(dx, dy)| dx * dy == 0 || connectivity == Connectivity::Eight);
                    stack
                        .extend(steps.map(|(dx, dy)| {
                            [x.wrapping_add_signed(dx), y.wrapping_add_signed(dy)]
                        }));
                }
            }
        }
        firsts
    }

    fn polygonize(
        &self,
        tile: [u32; 2],
        connectivity: Connectivity,
        max_corners: usize,
        rng: &mut StdRng,
    ) -> Found {
        let tiling = Tiling { raster: self.size, tile };
        let mut stitcher = Stitcher::new(tiling, connectivity);
        let mut found = Found::new();
        let mut tiles: Vec<u64> = (0..tiling.count()).collect();
        tiles.shuffle(rng);
        for tile in tiles {
            let window = tiling.window(tile);
            let mut runs = Runs::default();
            let columns = |y| (window.start[0]..window.end[0]).map(move |x| self.at([x, y]));
            let pixels: Vec<u8> = (window.start[1]..window.end[1]).flat_map(columns).collect();
            if rng.random() {
                runs.add(window, &pixels, Some(&pixels), Some)
            } else {
                runs.add(window, &pixels, None, |value| (value != 0).then_some(value))
            }
            let mut regions = Regions::new(&runs, connectivity);
            let stitched = stitcher.add(tile, &regions.take_open(&tiling, tile));
            let mut polygons = Polygons::new(regions, stitched, connectivity);
            while let rows =
                polygons.next_rows(&mut InPixels(max_corners), 3, usize::MAX / 2).unwrap()
                && !rows.ends.is_empty()
            {
                let starts = [0].into_iter().chain(rows.ends.iter().copied());
                let wkbs =
                    starts.zip(&rows.ends).map(|(start, end)| rows.wkb[start..*end].to_vec());
                found.extend(
                    rows.first_pixels
                        .iter()
                        .zip(&rows.values)
                        .zip(wkbs)
                        .map(|((first, value), wkb)| (*first, *value, wkb)),
                );
            }
        }
        assert!(stitcher.is_done());
        found.sort();
        found
    }
}

#[test]
fn burning_the_polygons_gives_the_raster_at_any_tile_size() {
    for seed in 0..120 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let raster = Raster::random(rng);
        let connectivity = [Connectivity::Four, Connectivity::Eight][seed as usize % 2];
        let max_corners = *[usize::MAX, usize::MAX, 4, 30].choose(rng).unwrap();
        let found = raster.polygonize(raster.size, connectivity, max_corners, rng);
        let firsts = raster.flood(connectivity);
        let mut burnt = BTreeMap::new();
        for (first, value, wkb) in &found {
            let polygon = Geometry::parse(wkb).unwrap();
            let count = burnt.len();
            assert_eq!(validity::invalid_reason(polygon).unwrap(), None, "seed {seed}");
            for (&pixel, _) in firsts.iter().filter(|(_, own)| *own == first) {
                if locate::in_area(polygon, pixel.map(|at| f64::from(at) + 0.5))
                    == Location::Interior
                {
                    assert_eq!(
                        (burnt.insert(pixel, *first), u64::from(raster.at(pixel))),
                        (None, *value),
                        "seed {seed}"
                    );
                }
            }
            assert_eq!(measure::area(polygon), (burnt.len() - count) as f64, "seed {seed}");
        }
        assert_eq!(burnt, firsts, "seed {seed}");
        assert!(
            max_corners < usize::MAX || found.is_sorted_by(|a, b| a.0 < b.0),
            "seed {seed} cuts a region"
        );
        for tile in [[1, 1], [2, 3], [5, 4], [70, 2]] {
            assert!(
                raster.polygonize(tile, connectivity, max_corners, rng) == found,
                "seed {seed}, {tile:?}"
            );
        }
    }
}

#[test]
fn coverage_is_the_area_that_geos_clips() {
    const SIZE: [u32; 2] = [9, 7];
    for seed in 0..60 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let centre = [rng.random_range(-2..11), rng.random_range(-2..9)].map(f64::from);
        let turn = if seed % 2 == 0 { 1.0 } else { -1.0 };
        let mut ring = |radius: f64| -> Vec<Coord> {
            let vertex = |step| {
                let angle = turn * f64::from(step) * std::f64::consts::TAU / 8.0;
                let max_gap = radius * rng.random_range(0.7..1.0);
                // Many vertices fall on the lines between pixels.
                let [x, y] =
                    [angle.cos(), angle.sin()].map(|part| (part * max_gap * 2.0).round() / 2.0);
                Coord::xy(centre[0] + x, centre[1] + y)
            };
            let ring: Vec<Coord> = (0..8).map(vertex).collect();
            [&ring[..], &ring[..1]].concat()
        };
        let area = Wkb::build(Dimensions::Xy, |out| {
            out.header(Kind::Polygon);
            out.count(2);
            [7.0, 2.5].into_iter().for_each(|radius| out.path(ring(radius)));
        });
        let area = area.view().unwrap();
        let mut shares = BTreeMap::new();
        for span in Coverage::default().of(area, SIZE, |position| position, false) {
            shares.extend((span.run.start..span.run.end).map(|x| ([x, span.run.y], span.share)));
        }
        for pixel in (0..SIZE[0] + 1).flat_map(|x| (0..SIZE[1]).map(move |y| [x, y])) {
            let square =
                Bounds { min: pixel.map(f64::from), max: pixel.map(|at| f64::from(at + 1)) };
            let expected = if pixel[0] < SIZE[0] {
                measure::area(clip(area, square).unwrap().view().unwrap())
            } else {
                0.0
            };
            assert!(
                (shares.get(&pixel).unwrap_or(&0.0) - expected).abs() < 1e-9,
                "seed {seed}, {pixel:?}"
            );
            assert_eq!(shares.contains_key(&pixel), expected > 1e-9, "seed {seed}, {pixel:?}");
        }
    }
}
