//! One variable as a raster. Each band is a slice of it, at one index of every other dimension.

use std::ops::Range;

use craton_gdal::Dataset;
use craton_raster::{Grid, Pixel, Window};
use craton_storage::StoredFile;
use craton_types::Crs;
use datafusion::arrow::datatypes::ArrowNativeType;
use datafusion::common::Result;

use super::layout::Layout;
use super::{BlockCache, Contents, Position, Variable};
use crate::raster::band::Band;
use crate::raster::curvilinear::Curvilinear;

const MAX_BANDS: usize = 1 << 22;
/// Rows and small chunks are read together until they have about this many cells.
const LEAST_BLOCK_CELLS: usize = 1 << 15;
/// A chunk with more cells than the square of this is read in squares.
const MAX_BLOCK_SIDE: usize = 1 << 13;

pub(crate) struct Slices {
    variable: Variable,
    layout: Layout,
    pub band: Band,
    pub band_count: usize,
    pub size: [u32; 2],
    /// The columns and rows that are read at once.
    pub block: [u32; 2],
    pub crs: Option<Crs>,
}

impl Slices {
    /// The variable `asked`, or else the file's only raster. `crs` replaces the file's.
    pub fn open(file: &Contents<'_>, asked: Option<&str>, crs: Option<Crs>) -> Result<Self> {
        let variable = asked.map_or_else(|| only_raster(file), |name| file.named(name))?;
        let error = |why: &str| {
            file.stored.error(format!("{} {why}\nhelp: read it as a table", variable.name()))
        };
        let Some(band) = (if variable.shape.len() >= 2 { variable.band.clone() } else { None })
        else {
            return Err(error("is no raster, which has numbers in two dimensions or more"));
        };
        if variable.cells() == 0 {
            return Err(error("has no cells"));
        }
        if variable.shape.iter().any(|(_, length)| i32::try_from(*length).is_err()) {
            return Err(error("is too long for a raster"));
        }
        let position = Position::on_own_grid(file, variable, crs.as_ref())?;
        let layout = Layout::of(file, variable, position.as_ref())?;
        let size = layout.dimensions.map(|dimension| variable.shape[dimension].1);
        let band_count = variable.cells() / (size[0] * size[1]);
        if band_count > MAX_BANDS {
            return Err(error(&format!("has over {MAX_BANDS} bands")));
        }
        let _log = file.dataset.gdal().log();
        let chunk = file.array(variable).and_then(|array| array.chunk_shape());
        Ok(Self {
            block: block_of(size, layout.dimensions, chunk.as_deref()).map(|side| side as u32),
            size: size.map(|side| side as u32),
            crs: position.map_or(crs, |position| position.crs),
            variable: variable.clone(),
            layout,
            band,
            band_count,
        })
    }

    pub fn grid(&self) -> &Grid {
        &self.layout.grid
    }

    pub fn curvilinear(&self) -> Option<&Curvilinear> {
        self.layout.curvilinear.as_ref()
    }

    /// Reads a window of the band with this number, whose pixels have the size of `T`.
    pub fn read<T: Pixel + ArrowNativeType>(
        &self,
        (stored, dataset): (&StoredFile, &Dataset),
        cache: &mut BlockCache,
        number: usize,
        window: Window,
        out: &mut Vec<T>,
    ) -> Result<()> {
        let [width, height] = window.size();
        out.resize(width * height, T::default());
        let left = (window.start[0] as usize + self.layout.first_column) % self.size[0] as usize;
        let before_end = width.min(self.size[0] as usize - left);
        // The runs of stored columns, each with its offset in the window.
        let runs = [(left..left + before_end, 0), (0..width - before_end, before_end)];
        let top =
            if self.layout.is_flipped { self.size[1] - window.end[1] } else { window.start[1] };
        let wanted = top as usize..top as usize + height;
        let is_transposed = self.layout.dimensions[0] < self.layout.dimensions[1];
        for rows in self.blocks_along(1, &wanted) {
            let blocks = runs.iter().flat_map(|(run, offset)| {
                self.blocks_along(0, run).map(move |columns| (columns, run, *offset))
            });
            for (columns, run, offset) in blocks {
                let bits = cache.get([number, columns.start, rows.start], || {
                    let ranges = self.ranges(number, [columns.clone(), rows.clone()]);
                    self.variable.read_bits(stored, dataset, &ranges)
                })?;
                let bits: &[T] = bits.typed_data();
                let first = columns.start.max(run.start);
                let count = columns.end.min(run.end) - first;
                for row in rows.start.max(wanted.start)..rows.end.min(wanted.end) {
                    let line = if self.layout.is_flipped {
                        wanted.end - 1 - row
                    } else {
                        row - wanted.start
                    };
                    let to = &mut out[line * width + offset + first - run.start..][..count];
                    let [x, y] = [first - columns.start, row - rows.start];
                    if is_transposed {
                        let from = bits[x * rows.len() + y..].iter().step_by(rows.len());
                        to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
                    } else {
                        to.copy_from_slice(&bits[y * columns.len() + x..][..count]);
                    }
                }
            }
        }
        Ok(())
    }

    /// The stored columns, or rows, of each block that has some of `wanted`.
    fn blocks_along(
        &self,
        axis: usize,
        wanted: &Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let step = self.block[axis] as usize;
        let length = self.size[axis] as usize;
        let starts = (wanted.start / step * step..wanted.end).step_by(step);
        starts.map(move |start| start..length.min(start + step))
    }

    /// The range of each dimension in a block. From one band to the next, the last changes fastest.
    fn ranges(&self, number: usize, block: [Range<usize>; 2]) -> Vec<Range<usize>> {
        let mut ranges = self.variable.whole();
        let mut rest = number - 1;
        for (dimension, range) in ranges.iter_mut().enumerate().rev() {
            if let Some(axis) = self.layout.dimensions.iter().position(|own| *own == dimension) {
                *range = block[axis].clone();
            } else {
                let index = rest % range.len();
                rest /= range.len();
                *range = index..index + 1;
            }
        }
        ranges
    }
}

fn only_raster<'a>(file: &'a Contents<'_>) -> Result<&'a Variable> {
    let is_raster = |variable: &&Variable| {
        let is_bounds = ["bnds", "bounds"].iter().any(|end| variable.name().ends_with(end));
        variable.shape.len() >= 2
            && variable.band.is_some()
            && !is_bounds
            && !file.is_ancillary(variable)
    };
    let mut rasters: Vec<&Variable> = file.variables.iter().filter(is_raster).collect();
    if rasters.iter().any(|variable| variable.axis.is_none()) {
        rasters.retain(|variable| variable.axis.is_none());
    }
    let names: Vec<String> = rasters.iter().map(|variable| variable.path.join("/")).collect();
    match rasters[..] {
        [only] => Ok(only),
        [] => Err(file.stored.error("it has no band\nhelp: read it as a table")),
        _ => Err(file.stored.error(format!(
            "its rasters are {}\nhelp: choose one, as in variable => '{first}', or '{}#{first}' in an RS_ function",
            names.join(", "),
            file.stored.file_name,
            first = names[0],
        ))),
    }
}

/// The width and height of a block, which is made of whole chunks, or else of whole stored rows.
fn block_of(size: [usize; 2], dimensions: [usize; 2], chunk: Option<&[usize]>) -> [usize; 2] {
    let slower = usize::from(dimensions[1] < dimensions[0]);
    let mut block = size;
    block[slower] = 1;
    if let Some(chunk) = chunk {
        block = dimensions.map(|dimension| chunk[dimension]);
    }
    let cells = block[0].saturating_mul(block[1]);
    // More chunks that span many bands would cost far more than the cells that they give.
    let spans_bands = chunk.is_some_and(|chunk| {
        (0..chunk.len()).any(|other| !dimensions.contains(&other) && chunk[other] > 1)
    });
    if cells > MAX_BLOCK_SIDE * MAX_BLOCK_SIDE {
        block = block.map(|side| side.min(MAX_BLOCK_SIDE));
    } else if !spans_bands {
        block[slower] *= LEAST_BLOCK_CELLS.div_ceil(cells);
    }
    [0, 1].map(|axis| block[axis].min(size[axis]))
}
