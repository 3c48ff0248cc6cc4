//! Themes, and the colour of a value.

use tiny_skia::Color;

use crate::layer::Value;
use crate::options::MapOptions;
use crate::palette::{Palette, Scale};
use crate::values::{Numbers, Values};

/// The commonest categories get these, and all others share one.
const CATEGORY_COLORS: usize = 9;

#[derive(Clone)]
pub struct Theme {
    pub background: Color,
    pub ink: Color,
    pub faint_ink: Color,
    /// For lines and areas that no value colours.
    pub accent: Color,
    pub dot: Color,
    /// For backdrops, missing values and lesser categories.
    pub neutral: Color,
    pub density_palette: Palette,
    value_palette: Palette,
}

fn rgb(code: u32) -> Color {
    let [_, red, green, blue] = code.to_be_bytes();
    Color::from_rgba8(red, green, blue, u8::MAX)
}

fn opaque(color: colorous::Color) -> Color {
    Color::from_rgba8(color.r, color.g, color.b, u8::MAX)
}

impl Theme {
    pub fn new(is_dark: bool) -> Self {
        let [background, ink, faint_ink, accent, dot, neutral] = if is_dark {
            [0x0d1017, 0xeef0f4, 0x9aa3b2, 0x4cc2e8, 0xffb454, 0x39404e]
        } else {
            [0xffffff, 0x14181f, 0x4d5563, 0x2171b5, 0xd1342b, 0xd3d7de]
        }
        .map(rgb);
        let (density_palette, value_palette) = if is_dark {
            (Palette::INFERNO, Palette::VIRIDIS)
        } else {
            (Palette::MAGMA, Palette::OCEAN)
        };
        Self { background, ink, faint_ink, accent, dot, neutral, density_palette, value_palette }
    }
}

/// The colours of a range of numbers.
#[derive(Clone, Copy)]
pub struct Ramp {
    pub palette: Palette,
    pub is_dark: bool,
    pub scale: Scale,
    pub range: [f64; 2],
    /// Whether some numbers lie above the range.
    pub is_open_ended: bool,
}

impl Ramp {
    fn of(numbers: Numbers, options: &MapOptions, theme: &Theme) -> Self {
        let Numbers { min, max, least_positive, sum, count } = numbers;
        let is_skewed = min >= 0.0 && max > 100.0 * least_positive && sum / count < 0.1 * max;
        let scale = options.scale.unwrap_or(if is_skewed { Scale::Log } else { Scale::Linear });
        let scale = if max > 0.0 { scale } else { Scale::Linear };
        let has_both_signs =
            scale == Scale::Linear && min < 0.0 && (-max / min).log10().abs() < 0.7;
        let usual = if has_both_signs { Palette::DIVERGING } else { theme.value_palette };
        let palette = options.palette.unwrap_or(usual);
        let range = match scale {
            Scale::Log => [least_positive, max],
            _ if palette.starts_dark.is_none() && min < 0.0 => [min.min(-max), max.max(-min)],
            _ => [min, max],
        };
        Self { palette, is_dark: options.is_dark, scale, range, is_open_ended: false }
    }

    /// The function that gives a number's position on the ramp, from 0 to 1.
    pub fn fraction(&self) -> impl Fn(f64) -> f64 + use<> {
        let is_log = self.scale == Scale::Log;
        // Halves, so that the difference of any two numbers is finite.
        let warp = move |number: f64| {
            if is_log { number.max(f64::MIN_POSITIVE).ln() } else { number / 2.0 }
        };
        let [start, end] = self.range.map(warp);
        move |number| {
            if end > start { ((warp(number) - start) / (end - start)).clamp(0.0, 1.0) } else { 0.5 }
        }
    }

    /// High values stand out from the background, and the lowest still differ from it.
    pub fn color_at(&self, fraction: f64) -> Color {
        let contrast = if self.is_dark { 0.2 } else { 0.1 };
        let lifted = contrast + fraction * (1.0 - contrast);
        opaque(self.palette.gradient.eval_continuous(match self.palette.starts_dark {
            Some(starts_dark) if starts_dark == self.is_dark => lifted,
            Some(_) => 1.0 - lifted,
            None => 1.0 - fraction,
        }))
    }
}

/// How a layer's rows get their colours.
pub enum Coloring {
    Plain,
    Numbers {
        ramp: Ramp,
        has_missing: bool,
    },
    /// The commonest categories, and whether there are others.
    Categories(Vec<(String, Color)>, bool),
}

impl Coloring {
    pub fn new(values: &Values, options: &MapOptions, theme: &Theme) -> Self {
        if let Some(numbers) = values.numbers {
            return Self::Numbers {
                ramp: Ramp::of(numbers, options, theme),
                has_missing: values.has_missing,
            };
        }
        if values.categories.is_empty() {
            return Self::Plain;
        }
        let mut names: Vec<_> = values.categories.iter().collect();
        names.sort_by_key(|(name, count)| (std::cmp::Reverse(**count), *name));
        let has_others = values.has_missing || names.len() > CATEGORY_COLORS;
        let colors = colorous::TABLEAU10.into_iter().take(CATEGORY_COLORS).map(opaque);
        Self::Categories(
            names.into_iter().map(|(name, _)| name.clone()).zip(colors).collect(),
            has_others,
        )
    }

    /// `None` if no value colours the layer.
    pub fn color_of(&self, value: Value<'_>, theme: &Theme) -> Option<Color> {
        let color = match (self, value) {
            (Self::Plain, _) => return None,
            (Self::Numbers { ramp, .. }, Value::Number(it)) => {
                Some(ramp.color_at(ramp.fraction()(it)))
            }
            (Self::Categories(known, _), Value::Category(name)) => {
                known.iter().find(|(known, _)| known == name).map(|(_, color)| *color)
            }
            _ => None,
        };
        Some(color.unwrap_or(theme.neutral))
    }
}
