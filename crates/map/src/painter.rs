//! Painting lines, polygons and single points.

use std::sync::Arc;

use craton_geometry::{Bounded, Geometry, Shape, Xy};
use craton_types::query_error;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use tiny_skia::{
    Color, FillRule, LineCap, LineJoin, Paint, PathBuilder, Pixmap, Stroke, Transform,
};

use crate::colors::{Coloring, Theme};
use crate::frame::{Frame, is_drawable};
use crate::layer::{Geometries, Reader, Shapes, is_points};

/// Among more polygons than this, outlines would hide the colours.
const MAX_OUTLINED: u64 = 10_000;
/// A vertex that is nearer than this to the last, in pixels, changes nothing that can be seen.
const MIN_STEP: f64 = 0.3;
/// Paths are cut off this many pixels outside the picture, where no stroke can reach into it.
const OVERHANG: f64 = 32.0;

pub struct Style {
    pub coloring: Coloring,
    pub theme: Theme,
    /// Whether it is the first of several layers.
    pub is_backdrop: bool,
    /// Whether it lies over another layer.
    pub is_overlay: bool,
    /// The number of its shapes. The more they are, the finer they are drawn.
    pub count: u64,
}

pub struct Painter {
    canvas: Pixmap,
    frame: Frame,
    style: Arc<Style>,
    reader: Reader,
    /// Scratch space for the vertices of one line or ring, in pixels.
    vertices: [Vec<Xy>; 2],
}

pub fn solid(color: Color) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color(color);
    paint
}

fn faded(mut color: Color, opacity: f32) -> Color {
    color.apply_opacity(opacity);
    color
}

/// Paints one of `count` points.
pub fn dot(canvas: &mut Pixmap, frame: Frame, point: Xy, count: u64, color: Color) {
    let radius = (12.0 / (count as f32).powf(0.25)).min(4.0) * frame.magnification();
    let [x, y] = frame.to_pixels(point).map(|ordinate| ordinate as f32);
    match frame.pixel_of(point) {
        Some(index) if radius < 0.6 => {
            canvas.pixels_mut()[index] = color.premultiply().to_color_u8()
        }
        Some(_) => PathBuilder::from_circle(x, y, radius).iter().for_each(|circle| {
            canvas.fill_path(circle, &solid(color), FillRule::Winding, Transform::identity(), None);
        }),
        None => {}
    }
}

impl Painter {
    pub fn new(canvas: Pixmap, frame: Frame, style: Arc<Style>, reader: Reader) -> Self {
        Self { canvas, frame, style, reader, vertices: Default::default() }
    }

    pub fn finish(self) -> Pixmap {
        self.canvas
    }

    pub fn paint_batch(&mut self, batch: RecordBatch) -> Result<()> {
        self.paint(&self.reader.read(&batch)?)
    }

    /// Paints all but the points that are drawn by their density.
    pub fn paint(&mut self, shapes: &Shapes) -> Result<()> {
        let style = Arc::clone(&self.style);
        let color_of = |row| style.coloring.color_of(shapes.value(row), &style.theme);
        match &shapes.geometries {
            Geometries::Points([x, y]) => {
                (0..x.len()).for_each(|row| self.point([x[row], y[row]], color_of(row)));
            }
            Geometries::Wkb(column) => {
                for (row, bytes) in column.iter().enumerate() {
                    let Some(bytes) = bytes else { continue };
                    let geometry = Geometry::reopen(bytes).map_err(query_error)?;
                    if self.reader.colors_points || !is_points(geometry) {
                        let color = color_of(row);
                        geometry.for_each_part(&mut |part| self.part(part, color));
                    }
                }
            }
        }
        Ok(())
    }

    fn point(&mut self, point: Xy, color: Option<Color>) {
        dot(
            &mut self.canvas,
            self.frame,
            point,
            self.style.count,
            color.unwrap_or(self.style.theme.dot),
        );
    }

    fn part(&mut self, part: Geometry<'_>, color: Option<Color>) {
        let bounds = Bounded::new(part).bounds;
        if !is_drawable(&bounds) || !self.frame.extent.intersects(&bounds) {
            return;
        }
        let style = Arc::clone(&self.style);
        let Style { theme, is_backdrop, is_overlay, count, .. } = &*style;
        let plain = if *is_backdrop { theme.neutral } else { theme.accent };
        let [left, bottom] = self.frame.to_pixels(bounds.min);
        let [right, top] = self.frame.to_pixels(bounds.max);
        let mut path = PathBuilder::new();
        match part.shape() {
            Shape::Point(_) => self.point(bounds.min, color),
            // Antialiasing would fade what is smaller than a pixel to nothing.
            _ if (right - left).max(bottom - top) < 1.0 => {
                if let Some(index) = self.frame.pixel_of(bounds.min) {
                    self.canvas.pixels_mut()[index] =
                        color.unwrap_or(plain).premultiply().to_color_u8();
                }
            }
            Shape::LineString(line) => {
                self.trace(line.positions(), false, &mut path);
                let width = (6.0 / (*count as f32).powf(0.25)).clamp(0.3, 2.0);
                let plain =
                    if *is_backdrop { faded(theme.faint_ink, 0.5) } else { faded(plain, 0.8) };
                path.finish()
                    .iter()
                    .for_each(|path| self.stroke(path, color.unwrap_or(plain), width));
            }
            Shape::Polygon(rings) => {
                rings.for_each(|ring| self.trace(ring.positions(), true, &mut path));
                let Some(path) = path.finish() else { return };
                let is_outlined = *count <= MAX_OUTLINED;
                let (fill, outline) = match color {
                    Some(color) => (Some(color), faded(theme.background, 0.8)),
                    None if *is_backdrop => (Some(faded(plain, 0.6)), faded(theme.faint_ink, 0.4)),
                    None if *is_overlay => (None, faded(theme.ink, 0.7)),
                    None => (Some(faded(plain, if is_outlined { 0.25 } else { 1.0 })), plain),
                };
                if let Some(fill) = fill {
                    // Without outlines, antialiasing would let the background show between
                    // neighbours.
                    let paint = Paint { anti_alias: is_outlined, ..solid(fill) };
                    self.canvas.fill_path(
                        &path,
                        &paint,
                        FillRule::EvenOdd,
                        Transform::identity(),
                        None,
                    );
                }
                if is_outlined || fill.is_none() {
                    self.stroke(&path, outline, (2.5 / (*count as f32).powf(0.25)).clamp(0.3, 1.0));
                }
            }
            Shape::Collection(_) => {}
        }
    }

    fn stroke(&mut self, path: &tiny_skia::Path, color: Color, width: f32) {
        let width = width * self.frame.magnification();
        let stroke = Stroke {
            width,
            line_cap: LineCap::Round,
            line_join: LineJoin::Round,
            ..Stroke::default()
        };
        self.canvas.stroke_path(path, &solid(color), &stroke, Transform::identity(), None);
    }

    /// Adds a line or a ring to `path`.
    fn trace(
        &mut self,
        positions: impl Iterator<Item = Xy>,
        is_ring: bool,
        path: &mut PathBuilder,
    ) {
        let [vertices, spare] = &mut self.vertices;
        vertices.clear();
        let is_apart = |a: &Xy, b: &Xy| (a[0] - b[0]).abs().max((a[1] - b[1]).abs()) >= MIN_STEP;
        for vertex in positions.map(|position| self.frame.to_pixels(position)) {
            if vertices.last().is_none_or(|last| is_apart(last, &vertex)) {
                vertices.push(vertex);
            }
        }
        if is_ring {
            vertices.extend(vertices.first().copied());
        }
        // A path is of `f32`, which is too coarse for the far ends of edges when zoomed in.
        for axis in 0..2 {
            for (limit, sign) in [(-OVERHANG, -1.0), (self.frame.size[axis] as f64 + OVERHANG, 1.0)]
            {
                if vertices.iter().any(|vertex| (vertex[axis] - limit) * sign > 0.0) {
                    clamp_to_side(vertices, axis, limit, sign, spare);
                    std::mem::swap(vertices, spare);
                }
            }
        }
        let Some((first, rest)) = vertices.split_first() else { return };
        path.move_to(first[0] as f32, first[1] as f32);
        rest.iter().for_each(|[x, y]| path.line_to(*x as f32, *y as f32));
        if is_ring {
            path.close();
        }
    }
}

/// One step of Sutherland-Hodgman clipping: the parts of a line that lie beyond `limit`, on the
/// side of `sign`, are flattened against it.
fn clamp_to_side(line: &[Xy], axis: usize, limit: f64, sign: f64, out: &mut Vec<Xy>) {
    let is_within = |vertex: &Xy| (vertex[axis] - limit) * sign <= 0.0;
    out.clear();
    out.extend(line.first().filter(|first| is_within(first)));
    for [a, b] in line.array_windows() {
        if is_within(a) != is_within(b) {
            let along = (limit - a[axis]) / (b[axis] - a[axis]);
            out.push(
                [0, 1].map(|it| if it == axis { limit } else { a[it] + (b[it] - a[it]) * along }),
            );
        }
        out.extend(Some(b).filter(|b| is_within(b)));
    }
    // The next cut needs a ring's last edge too.
    if line.first() == line.last() {
        out.extend(out.first().copied());
    }
}
