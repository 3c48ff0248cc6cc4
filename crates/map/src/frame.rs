//! The part of the plane that a map shows, and its pixels.

use craton_geometry::{Bounds, Xy};
use datafusion::common::{Result, plan_err};
use tiny_skia::Pixmap;

/// The margin round the data, as a share of its longer side.
const MARGIN: f64 = 0.02;
/// A map's shorter side is at least this share of its longer, unless its extent was given.
const MIN_ASPECT: f64 = 0.2;
/// Beyond this, differences of coordinates could overflow. Such a geometry is left out.
pub const MAX_ORDINATE: f64 = 1e150;

pub const EVERYWHERE: Bounds = Bounds { min: [-MAX_ORDINATE; 2], max: [MAX_ORDINATE; 2] };

#[derive(Debug, Clone, Copy)]
pub struct Frame {
    pub extent: Bounds,
    pub size: [usize; 2],
    /// Pixels for each unit of x and y.
    scale: Xy,
}

/// The box that a user has asked for.
pub fn window([west, south, east, north]: [f64; 4]) -> Result<Bounds> {
    let window = Bounds { min: [west, south], max: [east, north] };
    let sides = [east - west, north - south];
    if !(sides.iter().all(|side| *side > 1.0 / MAX_ORDINATE) && EVERYWHERE.covers(&window)) {
        return plan_err!("the extent has no area\nhelp: give it as west,south,east,north");
    }
    Ok(window)
}

/// `data` with a margin, and with room round a lone point or a straight line.
pub fn padded(data: Bounds) -> Bounds {
    let sides = [0, 1].map(|axis| data.max[axis] - data.min[axis]);
    let magnitude = data.min.iter().fold(1e-100, |most: f64, ordinate| most.max(ordinate.abs()));
    let longer = match sides[0].max(sides[1]) {
        0.0 => (magnitude * 1e-3).max(1.0),
        longer => longer.max(magnitude * 1e-9),
    };
    let pad = sides.map(|side| (longer * MIN_ASPECT - side).max(0.0) / 2.0 + longer * MARGIN);
    Bounds {
        min: [0, 1].map(|axis| data.min[axis] - pad[axis]),
        max: [0, 1].map(|axis| data.max[axis] + pad[axis]),
    }
}

impl Frame {
    /// The largest frame within `most` pixels. Degrees have their true shape at its middle latitude.
    pub fn new(extent: Bounds, is_degrees: bool, most: [u32; 2]) -> Self {
        let sides = [0, 1].map(|axis| extent.max[axis] - extent.min[axis]);
        let latitude = (extent.min[1] + sides[1] / 2.0).clamp(-85.0, 85.0);
        let shape =
            [sides[0] * if is_degrees { latitude.to_radians().cos() } else { 1.0 }, sides[1]];
        let zoom = (f64::from(most[0]) / shape[0]).min(f64::from(most[1]) / shape[1]);
        let size = shape.map(|side| ((side * zoom).round() as usize).max(1));
        Self { extent, size, scale: [0, 1].map(|axis| size[axis] as f64 / sides[axis]) }
    }

    /// The position of an ordinate in pixels, from the left or from the top.
    pub fn along(&self, axis: usize, ordinate: f64) -> f64 {
        self.scale[axis]
            * if axis == 0 { ordinate - self.extent.min[0] } else { self.extent.max[1] - ordinate }
    }

    pub fn to_pixels(self, [x, y]: Xy) -> Xy {
        [self.along(0, x), self.along(1, y)]
    }

    /// The index of the pixel that holds `point`.
    pub fn pixel_of(&self, point: Xy) -> Option<usize> {
        let [x, y] = self.to_pixels(point);
        let [width, height] = self.size;
        let is_inside = self.extent.covers(&Bounds::of_point(point));
        is_inside.then(|| (y as usize).min(height - 1) * width + (x as usize).min(width - 1))
    }

    /// The size of the picture as a multiple of the usual, by which strokes and dots grow.
    pub fn magnification(&self) -> f32 {
        (self.size[0].max(self.size[1]) as f32 / 1200.0).max(0.7)
    }

    /// A transparent picture.
    pub fn blank(&self) -> Pixmap {
        Pixmap::new(self.size[0] as u32, self.size[1] as u32).expect("its sides are within limits")
    }
}

pub fn is_drawable(bounds: &Bounds) -> bool {
    !bounds.is_empty() && EVERYWHERE.covers(bounds)
}
