//! Text rendering, in a font that is built in.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, GlyphId, OutlineCurve, ScaleFont};
use tiny_skia::{Color, FillRule, PathBuilder, Pixmap, Stroke, Transform};

use crate::painter::solid;

static FONT: LazyLock<FontRef<'static>> = LazyLock::new(|| {
    FontRef::try_from_slice(epaint_default_fonts::UBUNTU_LIGHT).expect("the font is built in")
});

/// A line of text, set at a height in pixels.
pub struct Line {
    /// Each glyph, and how far along the line it starts.
    glyphs: Vec<(GlyphId, f32)>,
    size: f32,
    pub width: f32,
}

impl Line {
    /// Text that is wider than `room` is cut short.
    pub fn new(text: &str, size: f32, room: f32) -> Self {
        let font = FONT.as_scaled(size);
        let mut line = Self { glyphs: Vec::new(), size, width: 0.0 };
        for letter in text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }) {
            let is_last = line.width + 1.5 * size > room;
            let glyph = font.glyph_id(if is_last { '…' } else { letter });
            line.width += line.glyphs.last().map_or(0.0, |(last, _)| font.kern(*last, glyph));
            line.glyphs.push((glyph, line.width));
            line.width += font.h_advance(glyph);
            if is_last {
                break;
            }
        }
        line
    }

    /// Draws it from `left` along `baseline`.
    pub fn draw(&self, page: &mut Pixmap, [left, baseline]: [f32; 2], color: Color) {
        let scale = FONT.as_scaled(self.size).h_scale_factor();
        let mut path = PathBuilder::new();
        for (glyph, start) in &self.glyphs {
            let to_page = |at: ab_glyph::Point| {
                (left + start + at.x * scale, baseline.round() - at.y * scale)
            };
            let mut pen = None;
            for curve in FONT.outline(*glyph).into_iter().flat_map(|outline| outline.curves) {
                let [from, a, b, to] = match curve {
                    OutlineCurve::Line(from, to) => [from, from, to, to],
                    OutlineCurve::Quad(from, bend, to) => {
                        let near = |end: ab_glyph::Point| {
                            ab_glyph::point(
                                (end.x + 2.0 * bend.x) / 3.0,
                                (end.y + 2.0 * bend.y) / 3.0,
                            )
                        };
                        [from, near(from), near(to), to]
                    }
                    OutlineCurve::Cubic(from, a, b, to) => [from, a, b, to],
                }
                .map(to_page);
                if pen.replace(to) != Some(from) {
                    path.move_to(from.0, from.1);
                }
                path.cubic_to(a.0, a.1, b.0, b.1, to.0, to.1);
            }
        }
        let Some(path) = path.finish() else { return };
        page.fill_path(&path, &solid(color), FillRule::Winding, Transform::identity(), None);
        // The font is too light to read by itself.
        let weight = Stroke { width: self.size / 50.0, ..Stroke::default() };
        page.stroke_path(&path, &solid(color), &weight, Transform::identity(), None);
    }
}
