//! What a band holds under polygons and at points.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use craton_functions::{Crs, query_error};
use craton_geometry::{Bounded, Geometry, Xy};
use craton_raster::{Coverage, Pixel, Span, Window};
use datafusion::common::{Result, exec_err};

use super::Raster;
use super::band::Band;
use super::file::{Pixels, Reader, with_pixel};
use super::zones::Placement;

/// No more than about this many pixels are read at once.
const WINDOW_PIXELS: usize = 1 << 18;

/// Sums over the covered pixels that have data, each weighted by its covered share.
#[derive(Default)]
pub(super) struct Totals {
    pub count: f64,
    pub sum: f64,
    pub range: Option<[f64; 2]>,
    /// The greatest of the values that cover most.
    pub majority: Option<f64>,
}

/// A raster, with the handles that no thread is using. They keep the blocks that they have read.
pub(super) struct Sampler {
    pub raster: Arc<Raster>,
    /// Longitudes repeat after this many columns.
    turn: Option<f64>,
    idle: Mutex<Vec<Reader>>,
}

impl Sampler {
    pub fn new(raster: Raster) -> Self {
        let [_, across, skew_x, _, skew_y, _] = raster.affine.0;
        let is_geographic =
            raster.crs.as_ref().is_some_and(Crs::is_geographic) && [skew_x, skew_y] == [0.0; 2];
        Self {
            turn: is_geographic.then(|| 360.0 / across.abs()),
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

    /// The width and height that count. A grid that goes more than once round repeats its first columns.
    fn size(&self) -> [u32; 2] {
        let [width, height] = self.raster.size;
        [self.turn.map_or(width, |turn| width.min(turn.round().max(1.0) as u32)), height]
    }

    /// The totals of each of `areas`, which `placement` takes to the raster's CRS if they are in another.
    pub fn totals(
        &self,
        band: usize,
        areas: &[&[u8]],
        placement: Option<&Placement<'_>>,
        with_majority: bool,
    ) -> Result<Vec<Totals>> {
        let about = self.raster.band(band)?;
        self.with_reader(|reader| {
            with_pixel!(about, Bits => {
                let (mut coverage, mut pixels) = (Coverage::default(), Pixels::<Bits>::default());
                let totals = |wkb: &&[u8]| {
                    let moved = placement.map(|placement| placement.place(wkb)).transpose()?;
                    let wkb = moved.as_ref().map_or(*wkb, |moved| &moved.0);
                    let mut gatherer = Gatherer { band: about, totals: Totals::default(), shares: with_majority.then(HashMap::default) };
                    self.cover(wkb, &mut coverage, |spans| gatherer.add_spans(spans, &mut pixels, |window, out| reader.read(band, window, out)))?;
                    Ok(gatherer.finish())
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
        let (area, affine) =
            (Bounded::new(Geometry::parse(wkb).map_err(query_error)?), self.raster.affine);
        area.check_finite().map_err(query_error)?;
        if area.bounds.is_empty() {
            return Ok(());
        }
        if area.geometry.dimension() < 2 {
            return exec_err!(
                "a zone must be a polygon, not a {}\nhelp: for points, use RS_Value",
                area.geometry.kind().name()
            );
        }
        if ![area.bounds.min, area.bounds.max]
            .map(|corner| affine.to_pixel(corner))
            .as_flattened()
            .iter()
            .all(|at| at.abs() < 1e15)
        {
            return exec_err!("a zone lies too far from the raster to be placed on it");
        }
        let turns = if self.turn.is_some() { &[0.0, -1.0, 1.0][..] } else { &[0.0] };
        let columns = [area.bounds.min, area.bounds.max].map(|corner| affine.to_pixel(corner)[0]);
        for shift in turns.iter().map(|turns| turns * self.turn.unwrap_or(0.0)) {
            let is_apart = columns.iter().all(|x| x + shift <= 0.0)
                || columns.iter().all(|x| x + shift >= self.size()[0].into());
            if self.turn.is_none() || !is_apart {
                let to_pixel = |position| {
                    let [x, y] = affine.to_pixel(position);
                    [x + shift, y]
                };
                visit(coverage.of(
                    area.geometry,
                    self.size(),
                    to_pixel,
                    affine.determinant() < 0.0,
                ))?;
            }
        }
        Ok(())
    }

    /// The value at each of `points`, which are in the raster's CRS. A pixel holds its first sides.
    pub fn values(&self, band: usize, points: &[Option<Xy>]) -> Result<Vec<Option<f64>>> {
        let (about, size) = (self.raster.band(band)?, self.size());
        let pixel = |(row, point): (usize, &Option<Xy>)| {
            let [x, y] = self.raster.affine.to_pixel((*point)?);
            let x = self
                .turn
                .filter(|_| x < 0.0 || x >= size[0].into())
                .map_or(x, |turn| x.rem_euclid(turn));
            ((0.0..size[0].into()).contains(&x) && (0.0..size[1].into()).contains(&y))
                .then_some(([x as u32, y as u32], row))
        };
        let mut wanted: Vec<([u32; 2], usize)> =
            points.iter().enumerate().filter_map(pixel).collect();
        let square = |[x, y]: [u32; 2]| [y / 64, x / 64];
        wanted.sort_unstable_by_key(|(pixel, _)| square(*pixel));
        let (mut values, value_of) = (vec![None; points.len()], about.value_of());
        self.with_reader(|reader| {
            with_pixel!(about, Bits => {
                let mut pixels = Pixels::<Bits>::default();
                for near in wanted.chunk_by(|a, b| square(a.0) == square(b.0)) {
                    let window = window_of(near.iter().map(|([x, y], _)| ([*x, x + 1], *y)));
                    reader.read(band, window, &mut pixels)?;
                    for &([x, y], row) in near {
                        let place = (y - window.start[1]) as usize * window.size()[0] + (x - window.start[0]) as usize;
                        let is_shown = pixels.mask().is_none_or(|mask| mask[place] != 0);
                        values[row] = value_of(Into::into(pixels.bits[place])).filter(|_| is_shown).map(|bits| about.unpacked(bits));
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

struct Gatherer<'a> {
    band: &'a Band,
    totals: Totals,
    /// How much each value covers, if that is wanted.
    shares: Option<HashMap<u64, f64, foldhash::fast::FixedState>>,
}

impl Gatherer<'_> {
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
            let places = first..first + (run.end - run.start) as usize;
            let Some(mask) = pixels.mask() else {
                self.add(&pixels.bits[places], *share);
                continue;
            };
            places
                .filter(|place| mask[*place] != 0)
                .for_each(|place| self.add(&pixels.bits[place..=place], *share));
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
        (totals.count, totals.sum) =
            (totals.count + share * count as f64, totals.sum + share * sum);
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
        let [scale, offset] = self.band.packing.unwrap_or([1.0, 0.0]);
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
    let (mut count, mut sums, mut mins, mut maxes) =
        (0, [0.0; LANES], [f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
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
