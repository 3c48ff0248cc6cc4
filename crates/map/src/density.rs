//! Points, drawn as dots if they are few and by their density if they are many.

use craton_geometry::{Bounds, Xy};
use tiny_skia::{Pixmap, PremultipliedColorU8};

use crate::colors::Ramp;
use crate::frame::Frame;
use crate::grid::Grid;
use crate::legend::{Key, counted};
use crate::options::MapOptions;
use crate::painter::{Style, dot};
use crate::palette::Scale;

/// Up to this many points are kept as they are, and so fall exactly into their pixels.
const MAX_KEPT: usize = 200_000;
/// Up to this many points are drawn as dots.
const MAX_DOTS: usize = 20_000;
/// The colours are spread over all but this share of the pixels that have points, since one place
/// that thousands of rows default to would leave the rest in one colour.
const SATURATED_SHARE: f64 = 0.001;
const SHADES: usize = 256;

pub struct Points {
    count: u64,
    kept: [Vec<f64>; 2],
    kept_bounds: Bounds,
    grid: Grid,
}

impl Points {
    pub fn new(size: [u32; 2]) -> Self {
        Self {
            count: 0,
            kept: Default::default(),
            kept_bounds: Bounds::EMPTY,
            grid: Grid::new(size),
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Adds points, all of which lie within `bounds`.
    pub fn add(&mut self, x: &[f64], y: &[f64], bounds: Bounds) {
        self.count += x.len() as u64;
        if self.count > MAX_KEPT as u64 {
            self.flush();
            return self.grid.add(x, y, bounds);
        }
        self.kept[0].extend_from_slice(x);
        self.kept[1].extend_from_slice(y);
        self.kept_bounds = self.kept_bounds.union(&bounds);
    }

    fn flush(&mut self) {
        let [x, y] = std::mem::take(&mut self.kept);
        self.grid.add(&x, &y, self.kept_bounds);
    }

    pub fn merge(&mut self, other: Self) {
        let [x, y] = &other.kept;
        self.count += other.count - x.len() as u64;
        self.grid.merge(&other.grid);
        self.add(x, y, other.kept_bounds);
    }

    fn kept(&self) -> impl Iterator<Item = Xy> {
        self.kept[0].iter().zip(&self.kept[1]).map(|(x, y)| [*x, *y])
    }

    fn to_pixels(&self, frame: Frame) -> Vec<f32> {
        let mut pixels = self.grid.to_pixels(frame);
        self.kept()
            .filter_map(|point| frame.pixel_of(point))
            .for_each(|index| pixels[index] += 1.0);
        pixels
    }
}

/// Paints the points, and gives their entry in the legend.
pub fn paint(
    points: Points,
    canvas: &mut Pixmap,
    frame: Frame,
    options: &MapOptions,
    style: &Style,
) -> Option<Key> {
    if points.count == 0 {
        return None;
    }
    let label = counted(points.count, "point");
    if points.count <= MAX_DOTS as u64 {
        let mut color = style.theme.dot;
        color.apply_opacity(0.75);
        // Their order of arrival would otherwise show in the rounding where they overlap.
        let mut dots: Vec<Xy> = points.kept().collect();
        dots.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
        dots.into_iter().for_each(|point| dot(canvas, frame, point, points.count, color));
        return Some(Key::Swatches { title: None, entries: vec![(label, color)] });
    }
    let pixels = points.to_pixels(frame);
    let mut filled: Vec<f32> = pixels.iter().copied().filter(|count| *count > 0.0).collect();
    let rank = ((filled.len() as f64 * SATURATED_SHARE) as usize).min(filled.len().checked_sub(1)?);
    let (above, most, _) = filled.select_nth_unstable_by(rank, |a, b| b.total_cmp(a));
    // Two digits are enough for a legend.
    let step = 10f32.powf(most.log10().floor() - 1.0).max(1.0);
    let top = ((*most / step).ceil() * step).max(2.0);
    let ramp = Ramp {
        palette: options.palette.unwrap_or(style.theme.density_palette),
        is_dark: options.is_dark,
        scale: options.scale.unwrap_or(Scale::Log),
        range: [1.0, top.into()],
        is_open_ended: above.iter().any(|count| *count > top),
    };
    let shades: [_; SHADES] = std::array::from_fn(|shade| {
        ramp.color_at(shade as f64 / (SHADES - 1) as f64).premultiply().to_color_u8()
    });
    let fraction = ramp.fraction();
    for (pixel, count) in
        canvas.pixels_mut().iter_mut().zip(pixels).filter(|(_, count)| *count > 0.0)
    {
        let shade = shades[(fraction(count.into()) * (SHADES - 1) as f64) as usize];
        *pixel = if count >= 1.0 { shade } else { mix(*pixel, shade, count.sqrt()) };
    }
    Some(Key::Ramp { title: format!("Points per pixel, of {label}"), ramp, missing: None })
}

/// `share` of one opaque colour over another.
fn mix(
    under: PremultipliedColorU8,
    over: PremultipliedColorU8,
    share: f32,
) -> PremultipliedColorU8 {
    let blend = |channel: fn(PremultipliedColorU8) -> u8| {
        (f32::from(channel(under)) * (1.0 - share) + f32::from(channel(over)) * share) as u8
    };
    let [red, green, blue] =
        [PremultipliedColorU8::red, PremultipliedColorU8::green, PremultipliedColorU8::blue]
            .map(blend);
    PremultipliedColorU8::from_rgba(red, green, blue, u8::MAX).unwrap_or(over)
}
