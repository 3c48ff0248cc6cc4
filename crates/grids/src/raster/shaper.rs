//! Rings of pixel corners as geometry in the raster's own CRS, and whether that fits in a row.

use craton_geometry::{Dimensions, Geometry, Kind, Result, WkbWriter, Xy, geojson_writer, wkt};
use craton_raster::{Grid, Rings, Shaper};

/// How an output writes geometry.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Encoding {
    #[default]
    Wkb,
    HexWkb,
    Wkt,
    GeoJson,
}

/// The room that a row has for its geometry.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RowLimit {
    bytes: usize,
    encoding: Encoding,
}

impl RowLimit {
    /// Of `row_bytes`, the file's name and the other columns take some.
    pub fn new(row_bytes: usize, encoding: Encoding, file_name: &str) -> Self {
        let others = match encoding {
            Encoding::Wkb => 32 + file_name.len(),
            _ => 192 + serde_json::Value::from(file_name).to_string().len(),
        };
        Self { bytes: row_bytes.saturating_sub(others), encoding }
    }

    /// Text can be shorter than WKB, but so seldom that a row is cut then too.
    pub fn max_vertices(self) -> usize {
        self.bytes / Dimensions::Xy.stride()
    }

    #[inline]
    pub fn holds(self, wkb: &[u8]) -> Result<bool> {
        /// A vertex takes at most 52 bytes of text, for 16 of WKB.
        const GROWTH: usize = 4;
        let mut text = String::new();
        match self.encoding {
            Encoding::Wkb => return Ok(wkb.len() <= self.bytes),
            Encoding::HexWkb => return Ok(2 * wkb.len() <= self.bytes),
            _ if GROWTH * wkb.len() <= self.bytes => {}
            Encoding::Wkt => wkt::write(Geometry::parse(wkb)?, None, &mut text),
            Encoding::GeoJson => geojson_writer::write(Geometry::parse(wkb)?, None, &mut text)?,
        }
        Ok(text.len() <= self.bytes)
    }
}

/// Writes a polygon, or a multipolygon if there are several, with `ring` writing each ring.
#[inline]
pub(crate) fn write_polygons(
    rings: &Rings,
    wkb: &mut Vec<u8>,
    mut ring: impl FnMut(usize, &mut Vec<u8>),
) {
    if rings.polygon_ends.len() > 1 {
        let mut out = WkbWriter::new(wkb, Dimensions::Xy);
        out.header(Kind::MultiPolygon);
        out.count(rings.polygon_ends.len());
    }
    for polygon in rings.polygons() {
        let mut out = WkbWriter::new(wkb, Dimensions::Xy);
        out.header(Kind::Polygon);
        out.count(polygon.len());
        polygon.for_each(|number| ring(number, wkb));
    }
}

#[inline]
fn write_rings(rings: &Rings, wkb: &mut Vec<u8>, is_mirrored: bool, to_world: impl Fn(Xy) -> Xy) {
    write_polygons(rings, wkb, |number, wkb| {
        let ring = rings.ring(number);
        WkbWriter::new(wkb, Dimensions::Xy).count(ring.len() + 1);
        let first = wkb.len();
        wkb.resize(first + 16 * (ring.len() + 1), 0);
        let vertices = wkb[first..].as_chunks_mut::<16>().0;
        for (index, corner) in ring.iter().enumerate() {
            let position = to_world(corner.map(f64::from)).map(f64::to_le_bytes);
            vertices[if is_mirrored { ring.len() - index } else { index }]
                .copy_from_slice(position.as_flattened());
        }
        let [from, to] = if is_mirrored { [ring.len(), 0] } else { [0, ring.len()] };
        vertices[to] = vertices[from];
    });
}

/// Shells run counterclockwise.
pub(crate) struct NativeShaper<'a> {
    pub grid: &'a Grid,
    pub limit: RowLimit,
}

impl Shaper for NativeShaper<'_> {
    fn max_corners(&self) -> usize {
        self.limit.max_vertices()
    }

    #[inline]
    fn write(&mut self, rings: &Rings, wkb: &mut Vec<u8>, ends: &mut Vec<usize>) -> Result<bool> {
        let start = wkb.len();
        let is_mirrored = self.grid.is_mirrored();
        // The kind of grid is told once for the polygon, and not for each corner.
        match self.grid {
            &Grid::Regular(affine) => {
                write_rings(rings, wkb, is_mirrored, |at| affine.to_world(at))
            }
            grid => write_rings(rings, wkb, is_mirrored, |at| grid.to_world(at)),
        }
        ends.push(wkb.len());
        self.limit.holds(&wkb[start..])
    }
}
