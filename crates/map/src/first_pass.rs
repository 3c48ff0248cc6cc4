//! The first pass over a layer, which finds its extent and statistics. For most layers it is the
//! only one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use craton_geometry::{Bounded, Bounds, Geometry, Xy, wkb};
use craton_types::query_error;
use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::common::Result;

use crate::density::Points;
use crate::frame::{EVERYWHERE, is_drawable};
use crate::grid::range_of;
use crate::layer::{Geometries, Layer, Reader, Shapes, Value, is_points};
use crate::values::Values;

/// A layer whose shapes take more than this is run again instead of being held.
const MAX_HELD_BYTES: usize = 64 << 20;
pub struct FirstPass {
    reader: Reader,
    window: Bounds,
    pub bounds: Bounds,
    /// The points that are drawn by their density.
    pub points: Points,
    /// The number of all other geometries.
    pub shapes: u64,
    /// The batches that hold those other geometries, unless they are too large to keep.
    pub held: Option<Vec<Shapes>>,
    held_bytes: Arc<AtomicUsize>,
    pub values: Values,
}

impl FirstPass {
    /// Runs the layer's query. What lies wholly outside `window` is passed over.
    pub async fn of(layer: &Layer, size: [u32; 2], window: Option<Bounds>) -> craton::Result<Self> {
        let reader = layer.reader.clone();
        let held_bytes = Arc::new(AtomicUsize::new(0));
        let start = move || Self {
            reader: reader.clone(),
            window: window.unwrap_or(EVERYWHERE),
            bounds: Bounds::EMPTY,
            points: Points::new(size),
            shapes: 0,
            held: Some(Vec::new()),
            held_bytes: Arc::clone(&held_bytes),
            values: Values::default(),
        };
        let parts = layer.query.clone().fold(start.clone(), Self::add).await?;
        Ok(parts.into_iter().reduce(Self::merge).unwrap_or_else(start))
    }

    fn merge(mut self, other: Self) -> Self {
        self.bounds = self.bounds.union(&other.bounds);
        self.points.merge(other.points);
        self.shapes += other.shapes;
        self.held = self.held.zip(other.held).map(|(mut held, more)| {
            held.extend(more);
            held
        });
        other.values.numbers.into_iter().for_each(|numbers| self.values.add_numbers(numbers));
        other
            .values
            .categories
            .iter()
            .for_each(|(name, count)| self.values.add_category(name, *count));
        self.values.has_missing |= other.values.has_missing;
        self
    }

    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        let shapes = self.reader.read(&batch)?;
        let before = self.shapes;
        match &shapes.geometries {
            Geometries::Points([x, y]) if self.reader.colors_points => {
                for (row, (x, y)) in x.iter().zip(y).enumerate() {
                    self.add_shape(Bounds::of_point([*x, *y]), shapes.value(row));
                }
            }
            Geometries::Points([x, y]) => self.add_points(x, y),
            Geometries::Wkb(column) => {
                let [mut x, mut y] = [(); 2].map(|()| Vec::with_capacity(column.len()));
                let mut push = |point: Xy| {
                    x.push(point[0]);
                    y.push(point[1]);
                };
                let counts_points = !self.reader.colors_points;
                for (row, bytes) in column.iter().enumerate() {
                    let Some(bytes) = bytes else { continue };
                    if counts_points && let Some(point) = wkb::read_plain_point(bytes) {
                        push(point);
                        continue;
                    }
                    let geometry = Geometry::reopen(bytes).map_err(query_error)?;
                    if counts_points && is_points(geometry) {
                        geometry.for_each_sequence(|it| it.positions().for_each(&mut push))
                    } else {
                        self.add_shape(Bounded::new(geometry).bounds, shapes.value(row))
                    }
                }
                self.add_points(&x, &y);
            }
        }
        if self.shapes > before {
            self.hold(shapes);
        }
        Ok(())
    }

    fn add_shape(&mut self, bounds: Bounds, value: Value<'_>) {
        if is_drawable(&bounds) && self.window.intersects(&bounds) {
            self.bounds = self.bounds.union(&bounds);
            self.shapes += 1;
            self.values.add(value);
        }
    }

    fn add_points(&mut self, x: &[f64], y: &[f64]) {
        let bounds = range_of(x).zip(range_of(y));
        match bounds.map(|(x, y)| Bounds { min: [x[0], y[0]], max: [x[1], y[1]] }) {
            Some(bounds) if self.window.covers(&bounds) => {
                self.bounds = self.bounds.union(&bounds);
                self.points.add(x, y, bounds);
            }
            _ if x.is_empty() => {}
            _ => {
                let is_inside =
                    |(x, y): &(&f64, &f64)| self.window.covers(&Bounds::of_point([**x, **y]));
                let (x, y): (Vec<f64>, Vec<f64>) = x.iter().zip(y).filter(is_inside).unzip();
                self.add_points(&x, &y);
            }
        }
    }

    fn hold(&mut self, mut shapes: Shapes) {
        let Some(held) = &mut self.held else { return };
        let bytes = match &mut shapes.geometries {
            Geometries::Points([x, _]) => 2 * x.inner().len(),
            Geometries::Wkb(column) => {
                // A few rows could otherwise keep whole pages of a file alive.
                *column = column.gc();
                column.get_buffer_memory_size()
            }
        };
        let bytes =
            bytes + shapes.values.as_ref().map_or(0, |values| values.get_buffer_memory_size());
        if self.held_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > MAX_HELD_BYTES {
            self.held = None;
        } else {
            held.push(shapes)
        }
    }
}
