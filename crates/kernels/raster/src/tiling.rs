//! Windows, tiles and the geotransform of a raster.

use craton_geometry::Xy;

/// A rectangle of pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    /// Its first column and row.
    pub start: [u32; 2],
    /// One past its last column and row.
    pub end: [u32; 2],
}

impl Window {
    /// Its width and height.
    pub fn size(&self) -> [usize; 2] {
        [0, 1].map(|axis| (self.end[axis] - self.start[axis]) as usize)
    }
}

/// A raster cut into tiles, which are numbered row by row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tiling {
    /// The raster's width and height.
    pub raster: [u32; 2],
    /// A tile's width and height. The last in a row or column may be smaller.
    pub tile: [u32; 2],
}

impl Tiling {
    fn counts(&self) -> [u64; 2] {
        [0, 1].map(|axis| self.raster[axis].div_ceil(self.tile[axis]).into())
    }

    /// The number of tiles.
    pub fn count(&self) -> u64 {
        self.counts().iter().product()
    }

    fn pixel(&self, tile: u64) -> [u64; 2] {
        [tile % self.counts()[0], tile / self.counts()[0]]
    }

    /// The pixels of a tile.
    pub fn window(&self, tile: u64) -> Window {
        let start = [0, 1].map(|axis| self.pixel(tile)[axis] as u32 * self.tile[axis]);
        Window {
            start,
            end: [0, 1]
                .map(|axis| start[axis].saturating_add(self.tile[axis]).min(self.raster[axis])),
        }
    }

    /// The tile that is `step` columns and rows from `tile`.
    pub(crate) fn neighbour(&self, tile: u64, step: [i64; 2]) -> Option<u64> {
        let along = |axis: usize| {
            self.pixel(tile)[axis]
                .checked_add_signed(step[axis])
                .filter(|at| *at < self.counts()[axis])
        };
        Some(along(1)? * self.counts()[0] + along(0)?)
    }
}

/// A geotransform: the affine map from columns and rows to x and y, with its terms in GDAL's order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Affine(pub [f64; 6]);

impl Affine {
    /// The geotransform of a raster that is not georeferenced, whose x and y are its columns and
    /// rows.
    pub const PIXELS: Self = Self([0.0, 1.0, 0.0, 0.0, 0.0, 1.0]);

    /// The position in the CRS of some pixel coordinates. Whole numbers are the corners of pixels.
    #[inline]
    pub fn to_world(&self, [column, row]: Xy) -> Xy {
        let [x, across, skew_x, y, skew_y, down] = self.0;
        [x + column * across + row * skew_x, y + column * skew_y + row * down]
    }

    /// The signed area of a pixel, which is negative where north is up.
    pub fn determinant(&self) -> f64 {
        self.0[1] * self.0[5] - self.0[2] * self.0[4]
    }

    /// The pixel coordinates of a position.
    #[inline]
    pub fn to_pixel(&self, position: Xy) -> Xy {
        let [x, across, skew_x, y, skew_y, down] = self.0;
        let [dx, dy] = [position[0] - x, position[1] - y];
        if skew_x == 0.0 && skew_y == 0.0 {
            return [dx / across, dy / down];
        }
        [dx * down - dy * skew_x, dy * across - dx * skew_y]
            .map(|scaled| scaled / self.determinant())
    }
}
