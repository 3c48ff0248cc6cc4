//! The page: a title, the map, and a legend beneath it.

use tiny_skia::{Color, Paint, Pixmap, Rect, Transform};

use crate::colors::{Coloring, Ramp, Theme};
use crate::painter::{Style, solid};
use crate::palette::Scale;
use crate::text::Line;

/// A narrow map gets a page of this width, so that its legend fits.
const MIN_PAGE_WIDTH: u32 = 400;

/// One entry of a legend.
pub enum Key {
    Ramp { title: String, ramp: Ramp, missing: Option<Color> },
    Swatches { title: Option<String>, entries: Vec<(String, Color)> },
}

impl Key {
    /// Plain shapes have an entry only if they are all that the map shows.
    pub fn of_shapes(value_name: Option<&str>, style: &Style) -> Option<Self> {
        let title = value_name.map(str::to_owned);
        let theme = &style.theme;
        Some(match &style.coloring {
            Coloring::Plain if style.is_backdrop || style.is_overlay => return None,
            Coloring::Plain => Self::Swatches {
                title: None,
                entries: vec![(counted(style.count, "shape"), theme.accent)],
            },
            Coloring::Numbers { ramp, has_missing } => Self::Ramp {
                title: title?,
                ramp: *ramp,
                missing: has_missing.then_some(theme.neutral),
            },
            Coloring::Categories(entries, has_others) => {
                let other = has_others.then(|| ("other".to_owned(), theme.neutral));
                Self::Swatches { title, entries: entries.iter().cloned().chain(other).collect() }
            }
        })
    }
}

/// As in "1,250 points".
pub fn counted(count: u64, noun: &str) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{} {noun}{}", groups.join(","), if count == 1 { "" } else { "s" })
}

/// Something to draw, once the height of the page is known.
enum Element {
    Text(Line, [f32; 2], Color),
    Box([f32; 4], Color),
}

struct Layout<'a> {
    theme: &'a Theme,
    /// The height of ordinary text, by which all else is measured.
    em: f32,
    width: f32,
    marks: Vec<Element>,
    /// How far down the marks reach.
    bottom: f32,
}

pub fn compose(map: &Pixmap, title: Option<&str>, keys: &[Key], theme: &Theme) -> Pixmap {
    let width = map.width().max(MIN_PAGE_WIDTH);
    let em = (width.max(map.height()) as f32 / 75.0).clamp(14.0, width as f32 / 26.0).round();
    let mut layout = Layout { theme, em, width: width as f32, marks: Vec::new(), bottom: 0.0 };
    if let Some(title) = title {
        let line = Line::new(title, 1.7 * em, layout.width - 2.0 * em);
        layout.marks.push(Element::Text(line, [1.5 * em, 2.6 * em], theme.ink));
        layout.bottom = (3.2 * em).round();
    }
    let top = layout.bottom as usize;
    layout.bottom += map.height() as f32;
    for key in keys {
        match key {
            Key::Ramp { title, ramp, missing } => layout.ramp(title, ramp, *missing),
            Key::Swatches { title, entries } => layout.swatches(title.as_deref(), entries),
        }
    }
    let height = layout.bottom + if keys.is_empty() { 0.0 } else { 1.2 * em };
    let mut page = Pixmap::new(width, height as u32).expect("its sides are within limits");
    page.fill(theme.background);
    let left = (width - map.width()) as usize / 2;
    let columns = map.width() as usize;
    for (to, from) in
        page.pixels_mut().chunks_mut(width as usize).skip(top).zip(map.pixels().chunks(columns))
    {
        to[left..left + columns].copy_from_slice(from);
    }
    for mark in layout.marks {
        match mark {
            Element::Text(line, origin, color) => line.draw(&mut page, origin, color),
            Element::Box([x, y, width, height], color) => {
                let paint = Paint { anti_alias: false, ..solid(color) };
                let rect = Rect::from_xywh(x.round(), y.round(), width.round(), height.round());
                rect.into_iter()
                    .for_each(|rect| page.fill_rect(rect, &paint, Transform::identity(), None));
            }
        }
    }
    page
}

impl Layout<'_> {
    fn left(&self) -> f32 {
        1.5 * self.em
    }

    fn heading(&mut self, title: &str) {
        self.bottom += 1.6 * self.em;
        let line = Line::new(title, self.em, self.width - 2.0 * self.left());
        self.marks.push(Element::Text(line, [self.left(), self.bottom], self.theme.ink));
    }

    fn ramp(&mut self, title: &str, ramp: &Ramp, missing: Option<Color>) {
        self.heading(title);
        let em = self.em;
        let left = self.left();
        let top = self.bottom + 0.55 * self.em;
        let length = (self.width - 10.0 * em).min(24.0 * em).round();
        for step in (0..length as u32).map(|step| step as f32) {
            let color = ramp.color_at(f64::from(step / (length - 1.0)));
            self.marks.push(Element::Box([left + step, top, 1.0, 0.75 * em], color));
        }
        self.bottom = top + 2.1 * em;
        // The ends come first, so that it is the ticks between them that give way.
        let fraction = ramp.fraction();
        let mut taken = Vec::<[f32; 2]>::new();
        let [least, most] = ramp.range;
        let unit = (most / 2.0 - least / 2.0).min(most.abs().max(least.abs()));
        for number in [most, least].into_iter().chain(ticks(ramp)) {
            let more = if ramp.is_open_ended && number == most { "+" } else { "" };
            let label = short(number, if ramp.scale == Scale::Log { number } else { unit });
            let line = Line::new(&format!("{label}{more}"), 0.9 * em, self.width);
            let x = left + fraction(number) as f32 * (length - 1.0);
            let start = (x - line.width / 2.0).max(left);
            let span = [start - 0.35 * em, start + line.width + 0.35 * em];
            if taken.iter().all(|other| span[1] < other[0] || other[1] < span[0]) {
                taken.push(span);
                self.marks.push(Element::Box(
                    [x, top + 0.75 * em, (em / 16.0).max(1.0), 0.3 * em],
                    self.theme.faint_ink,
                ));
                self.marks.push(Element::Text(line, [start, self.bottom], self.theme.faint_ink));
            }
        }
        if let Some(color) = missing {
            self.swatch(
                Line::new("no value", 0.9 * em, self.width),
                color,
                [left + length + 2.0 * em, top + 0.7 * em],
            );
        }
    }

    fn swatches(&mut self, title: Option<&str>, entries: &[(String, Color)]) {
        title.into_iter().for_each(|title| self.heading(title));
        let mut x = f32::INFINITY;
        for (name, color) in entries {
            let line = Line::new(name, 0.9 * self.em, 16.0 * self.em);
            let length = line.width + 2.6 * self.em;
            if x + length > self.width {
                x = self.left();
                self.bottom += 1.5 * self.em;
            }
            self.swatch(line, *color, [x, self.bottom]);
            x += length;
        }
    }

    fn swatch(&mut self, name: Line, color: Color, [x, baseline]: [f32; 2]) {
        let side = 0.75 * self.em;
        self.marks.push(Element::Box([x, baseline - 0.7 * self.em, side, side], color));
        self.marks.push(Element::Text(name, [x + 1.15 * self.em, baseline], self.theme.faint_ink));
    }
}

/// Round numbers within the ramp's range, the roundest first.
fn ticks(ramp: &Ramp) -> Vec<f64> {
    let [least, most] = ramp.range;
    let power = |number: f64| number.log10().floor() as i32;
    let ticks: Vec<f64> = match ramp.scale {
        Scale::Log => {
            let leads: &[f64] = if most / least > 2000.0 { &[1.0] } else { &[1.0, 3.0] };
            let decades = |lead: &'static f64| {
                (power(least)..=power(most)).map(move |it| lead * 10f64.powi(it))
            };
            leads.iter().flat_map(decades).collect()
        }
        Scale::Linear => {
            let rough = most / 6.0 - least / 6.0;
            let steps = [1.0, 2.0, 5.0, 10.0].map(|lead| lead * 10f64.powi(power(rough)));
            let step = steps.into_iter().find(|step| *step >= rough).unwrap_or(rough);
            (0..7).map(|index| ((least / step).ceil() + f64::from(index)) * step).collect()
        }
    };
    ticks.into_iter().filter(|tick| least < *tick && *tick < most).collect()
}

/// `number` to three digits of `unit`, as in 1.25M.
fn short(number: f64, unit: f64) -> String {
    if number == 0.0 {
        return "0".to_owned();
    }
    if !(1e-4..1e15).contains(&number.abs()) {
        return format!("{number:.1e}").replace(".0e", "e");
    }
    let unit = if unit > 0.0 { unit } else { number.abs() };
    let sizes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let fits = |(size, _): &(f64, &str)| number.abs() >= size.max(1e4) && unit >= size / 10.0;
    let (size, suffix) = sizes.into_iter().find(fits).unwrap_or((1.0, ""));
    let decimals = (2.0 - (unit / size).log10().floor()).clamp(0.0, 12.0) as usize;
    let digits = format!("{:.decimals$}", number / size);
    let digits =
        if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{suffix}")
}

#[cfg(test)]
mod tests {
    use super::{counted, short};

    #[test]
    fn numbers_are_short_but_tell_their_range() {
        assert_eq!(counted(1_250_000, "point"), "1,250,000 points");
        assert_eq!(short(1_254_321.0, 1e6), "1.25M");
        assert_eq!(short(2019.0, 5.0), "2019");
        assert_eq!(short(100_002.5, 3.0), "100002.5");
        assert_eq!(short(-0.30000000000000004, 1.0), "-0.3");
        assert_eq!(short(2e-7, 1e-7), "2e-7");
    }
}
