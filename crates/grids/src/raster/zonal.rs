//! Zonal statistics weighted by exact coverage, and the values of a band at points.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use craton_geometry::{Bounded, Geometry, InvalidGeometry, Xy};
use craton_raster::{Coverage, Grid, Pixel, Span, Window};
use craton_types::{Crs, query_error};
use datafusion::common::{Result, exec_err};

use super::Raster;
use super::band::Band;
use super::file::{Pixels, Reader, with_pixel};
use super::zones::{ZoneTransform, valid_zone};

/// No more than about this many pixels are read at once.
const WINDOW_PIXELS: usize = 1 << 18;

/// Sums over the covered pixels that have data, each weighted by its covered share.
#[derive(Default)]
pub(super) struct Totals {
    pub count: f64,
    pub sum: f64,
    pub range: Option<[f64; 2]>,
    /// The value that covers most. A tie goes to the greatest.
    pub majority: Option<f64>,
}

/// A raster, with the handles that no thread is using. They keep the blocks that they have read.
pub(super) struct Sampler {
    pub raster: Arc<Raster>,
    /// The longitude of its western side, if it has longitudes, which repeat.
    west: Option<f64>,
    /// The width and height that zones cover. A grid that goes more than once round repeats its first columns.
    size: [u32; 2],
    idle: Mutex<Vec<Reader>>,
}

impl Sampler {
    pub fn new(raster: Raster) -> Self {
        let mut size = raster.size;
        let is_geographic = raster.crs.as_ref().is_some_and(Crs::is_geographic);
        if is_geographic && !raster.grid.is_rotated() {
            let [x, y] = raster.grid.to_world([0.0; 2]);
            let [a, b] = [x - 360.0, x + 360.0].map(|again| raster.grid.to_pixel([again, y])[0]);
            size[0] = size[0].min(a.max(b).round().max(1.0) as u32);
        }
        let extent = raster.bounds_of([0.0; 2], size.map(f64::from));
        Self {
            west: is_geographic.then_some(extent.min[0]),
            size,
            raster: Arc::new(raster),
            idle: Mutex::default(),
        }
    }

    fn with_reader<T>(&self, work: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reader = idle().pop();
        let reader = reader.map_or_else(|| self.raster.reader(), Ok)?;
        let result = work(&reader);
        idle().push(reader);
        result
    }

    /// The totals of each of `areas`, which `transform` takes to the raster's CRS if they are in another.
    pub fn totals(
        &self,
        band: usize,
        areas: &[&[u8]],
        transform: Option<&ZoneTransform<'_>>,
        policy: InvalidGeometry,
        with_majority: bool,
    ) -> Result<Vec<Totals>> {
        self.raster.check_grid()?;
        let about = self.raster.band(band)?;
        self.with_reader(|reader| {
            with_pixel!(about, Bits => {
                let mut coverage = Coverage::default();
                let mut pixels = Pixels::<Bits>::default();
                let totals = |wkb: &&[u8]| {
                    let mended = valid_zone(wkb, policy)?;
                    let wkb = mended.as_ref().map_or(*wkb, |mended| &mended.0);
                    let moved = transform.map(|transform| transform.apply(wkb)).transpose()?;
                    let wkb = moved.as_ref().map_or(wkb, |moved| &moved.0);
                    let mut accumulator = ZoneAccumulator { band: about, totals: Totals::default(), shares: with_majority.then(HashMap::default) };
                    self.cover(wkb, &mut coverage, |spans| accumulator.add_spans(spans, &mut pixels, |window, out| reader.read(band, window, out)))?;
                    Ok(accumulator.finish())
                };
                areas.iter().map(totals).collect()
            })
        })
    }

    /// Shows `visit` the pixels that the area covers: on the globe, once for each turn in which it does.
    fn cover(
        &self,
        wkb: &[u8],
        coverage: &mut Coverage,
        mut visit: impl FnMut(&[Span]) -> Result<()>,
    ) -> Result<()> {
        let area = Bounded::new(Geometry::parse(wkb).map_err(query_error)?);
        area.check_finite().map_err(query_error)?;
        if area.bounds.is_empty() {
            return Ok(());
        }
        let grid = &self.raster.grid;
        let corners = [area.bounds.min, area.bounds.max];
        if !corners
            .map(|corner| grid.to_pixel(corner))
            .as_flattened()
            .iter()
            .all(|at| at.abs() < 1e15)
        {
            return exec_err!("a zone lies too far from the raster to be placed on it");
        }
        let shifts = if self.west.is_some() { &[0.0, -360.0, 360.0][..] } else { &[0.0] };
        for &shift in shifts {
            let columns = corners.map(|[x, y]| grid.to_pixel([x + shift, y])[0]);
            let is_apart = columns.iter().all(|x| *x <= 0.0)
                || columns.iter().all(|x| *x >= self.size[0].into());
            if is_apart && !grid.is_rotated() {
                continue;
            }
            visit(if let Grid::Regular(affine) = *grid {
                let to_pixel = |[x, y]: Xy| affine.to_pixel([x + shift, y]);
                coverage.of(area.geometry, self.size, to_pixel, grid.is_mirrored())
            } else {
                let bent = grid.in_pixels(area.geometry, shift);
                coverage.of(bent.view().map_err(query_error)?, self.size, |pixel| pixel, false)
            })?;
        }
        Ok(())
    }

    /// The column and row of the pixel at `position`. A pixel holds its first sides.
    fn pixel_at(&self, position @ [x, y]: Xy) -> Option<[u32; 2]> {
        if let Some(cells) = self.raster.curvilinear() {
            return cells.cell_at(position);
        }
        let at = |position: Xy| {
            let pixel = self.raster.grid.to_pixel(position);
            let is_inside =
                |axis: usize| (0.0..self.raster.size[axis].into()).contains(&pixel[axis]);
            (is_inside(0) && is_inside(1)).then(|| pixel.map(|at| at as u32))
        };
        at(position).or_else(|| at([self.west? + (x - self.west?).rem_euclid(360.0), y]))
    }

    /// The value at each of `points`, which are in the raster's CRS.
    pub fn values(&self, band: usize, points: &[Option<Xy>]) -> Result<Vec<Option<f64>>> {
        let about = self.raster.band(band)?;
        let pixel = |(row, point): (usize, &Option<Xy>)| Some((self.pixel_at((*point)?)?, row));
        let mut wanted: Vec<([u32; 2], usize)> =
            points.iter().enumerate().filter_map(pixel).collect();
        let square = |[x, y]: [u32; 2]| [y / 64, x / 64];
        wanted.sort_unstable_by_key(|(pixel, _)| square(*pixel));
        let mut values = vec![None; points.len()];
        let value_of = about.value_of();
        self.with_reader(|reader| {
            with_pixel!(about, Bits => {
                let mut pixels = Pixels::<Bits>::default();
                for near in wanted.chunk_by(|a, b| square(a.0) == square(b.0)) {
                    let window = window_of(near.iter().map(|([x, y], _)| ([*x, x + 1], *y)));
                    reader.read(band, window, &mut pixels)?;
                    for &([x, y], row) in near {
                        let index = (y - window.start[1]) as usize * window.size()[0] + (x - window.start[0]) as usize;
                        let is_shown = pixels.mask().is_none_or(|mask| mask[index] != 0);
                        values[row] = if is_shown { value_of(Into::into(pixels.bits[index])).map(|bits| about.unpacked(bits)) } else { None };
                    }
                }
                Ok(values)
            })
        })
    }
}

/// The window round some stretches of rows.
fn window_of(stretches: impl Iterator<Item = ([u32; 2], u32)>) -> Window {
    stretches.fold(
        Window { start: [u32::MAX; 2], end: [0; 2] },
        |Window { start, end }, ([left, right], y)| Window {
            start: [start[0].min(left), start[1].min(y)],
            end: [end[0].max(right), end[1].max(y + 1)],
        },
    )
}

struct ZoneAccumulator<'a> {
    band: &'a Band,
    totals: Totals,
    /// How much each value covers, if that is wanted.
    shares: Option<HashMap<u64, f64, foldhash::fast::FixedState>>,
}

impl ZoneAccumulator<'_> {
    fn add_spans<T: Pixel>(
        &mut self,
        spans: &[Span],
        pixels: &mut Pixels<T>,
        read: impl Fn(Window, &mut Pixels<T>) -> Result<()> + Copy,
    ) -> Result<()> {
        if spans.is_empty() {
            return Ok(());
        }
        let window =
            window_of(spans.iter().map(|span| ([span.run.start, span.run.end], span.run.y)));
        let [width, height] = window.size();
        if width * height > WINDOW_PIXELS && height > 1 {
            let (upper, lower) = spans.split_at(
                spans.partition_point(|span| span.run.y < window.start[1].midpoint(window.end[1])),
            );
            return [upper, lower]
                .into_iter()
                .try_for_each(|half| self.add_spans(half, pixels, read));
        }
        read(window, pixels)?;
        for Span { run, share } in spans {
            let first =
                (run.y - window.start[1]) as usize * width + (run.start - window.start[0]) as usize;
            let indices = first..first + (run.end - run.start) as usize;
            let Some(mask) = pixels.mask() else {
                self.add(&pixels.bits[indices], *share);
                continue;
            };
            indices
                .filter(|index| mask[*index] != 0)
                .for_each(|index| self.add(&pixels.bits[index..=index], *share));
        }
        Ok(())
    }

    #[inline]
    fn add<T: Pixel>(&mut self, pixels: &[T], share: f64) {
        use datafusion::arrow::datatypes::DataType;
        let value_of = self.band.value_of();
        // The choice of type is made once for the span, and not for each pixel.
        let (count, sum, [min, max]) = match self.band.data_type {
            DataType::Float32 => fold(pixels, value_of, |bits| f32::from_bits(bits as u32).into()),
            DataType::UInt8 | DataType::UInt16 | DataType::UInt32 => {
                fold(pixels, value_of, |bits| (bits as u32).into())
            }
            DataType::Int16 => fold(pixels, value_of, |bits| (bits as i16).into()),
            _ => fold(pixels, value_of, |bits| self.band.number(bits)),
        };
        if count == 0 {
            return;
        }
        let totals = &mut self.totals;
        totals.count += share * count as f64;
        totals.sum += share * sum;
        totals.range =
            Some(totals.range.map_or([min, max], |[least, most]| [least.min(min), most.max(max)]));
        if let Some(shares) = &mut self.shares {
            for same in pixels.chunk_by(|a, b| a == b) {
                value_of(same[0].into())
                    .into_iter()
                    .for_each(|bits| *shares.entry(bits).or_default() += share * same.len() as f64);
            }
        }
    }

    fn finish(self) -> Totals {
        let Totals { count, sum, range, .. } = self.totals;
        let [scale, offset] = self.band.scale_and_offset.unwrap_or([1.0, 0.0]);
        let range = range
            .map(|ends| ends.map(|end| end * scale + offset))
            .map(|[a, b]| [a.min(b), a.max(b)]);
        let shares = self
            .shares
            .into_iter()
            .flatten()
            .map(|(bits, share)| (share, self.band.unpacked(bits)));
        let majority = shares
            .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)))
            .map(|(_, value)| value);
        Totals { count, sum: sum * scale + count * offset, range, majority }
    }
}

/// The count, sum and range of the pixels that have data.
#[inline(always)]
fn fold<T: Pixel>(
    pixels: &[T],
    value_of: impl Fn(u64) -> Option<u64>,
    number: impl Fn(u64) -> f64,
) -> (usize, f64, [f64; 2]) {
    // Separate lanes, so that no sum or comparison waits for the last.
    const LANES: usize = 4;
    let mut count = 0;
    let mut sums = [0.0; LANES];
    let mut mins = [f64::INFINITY; LANES];
    let mut maxes = [f64::NEG_INFINITY; LANES];
    let mut add = |lane: usize, pixel: &T| {
        if let Some(value) = value_of((*pixel).into()).map(&number) {
            count += 1;
            sums[lane] += value;
            mins[lane] = if value < mins[lane] { value } else { mins[lane] };
            maxes[lane] = if value > maxes[lane] { value } else { maxes[lane] };
        }
    };
    let (blocks, rest) = pixels.as_chunks::<LANES>();
    blocks.iter().for_each(|block| (0..LANES).for_each(|lane| add(lane, &block[lane])));
    rest.iter().for_each(|pixel| add(0, pixel));
    (
        count,
        sums.iter().sum(),
        [
            mins.into_iter().fold(f64::INFINITY, f64::min),
            maxes.into_iter().fold(f64::NEG_INFINITY, f64::max),
        ],
    )
}
