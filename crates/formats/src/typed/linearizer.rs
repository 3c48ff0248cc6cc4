//! Curves and surfaces, which are read as lines and polygons.

use std::sync::Arc;

use craton_gdal::LinearWkb;
use craton_geometry::wkb;
use craton_storage::StoredFile;
use craton_types::Warnings;
use datafusion::arrow::array::{ArrayRef, AsArray, BinaryViewBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};

use crate::input::Input;

const NOT_LINEAR: &str = "the geometry has curves or is a surface\n\
    help: to read it as lines and polygons, leave out linearize => false";

/// Applies the option `linearize` to curves and surfaces.
#[derive(Debug, Clone)]
pub(crate) struct Linearizer {
    asked: Option<bool>,
    warnings: Arc<Warnings>,
}

impl Linearizer {
    pub fn new(input: &Input<'_>) -> Self {
        Self { asked: input.options.linearize, warnings: Arc::clone(&input.warnings) }
    }

    /// Decides whether a curve or surface in `file` may be linearized. Unless the user has chosen,
    /// it is allowed with a warning.
    pub fn allow(&self, file: &StoredFile) -> Result<(), &'static str> {
        match self.asked {
            Some(false) => return Err(NOT_LINEAR),
            Some(true) => {}
            None => self.warnings.push(format!(
                "{}: its curves are read as short straight edges, and its surfaces as polygons\n\
                 help: linearize => true does so quietly, and linearize => false refuses them",
                file.name
            )),
        }
        Ok(())
    }

    /// A column of WKB with its curves and surfaces replaced. Any other value stays as it is.
    pub(super) fn column(&self, stored: &ArrayRef, file: &StoredFile) -> Result<ArrayRef> {
        if !stored.data_type().is_binary() {
            return Ok(Arc::clone(stored));
        }
        let mut column = BinaryViewBuilder::with_capacity(stored.len());
        let mut linear = LinearWkb::default();
        let mut scratch = Vec::new();
        for value in cast(stored, &DataType::BinaryView)?.as_binary_view() {
            scratch.clear();
            let is_replaced = match value {
                // Most collections hold no curve, and so need no GDAL.
                Some(bytes) if may_be_curved(bytes) && wkb::read(bytes, &mut scratch).is_err() => {
                    linear.read(bytes).map_err(|cause| {
                        file.error(format!("it has a curve or a surface: {cause}"))
                    })?
                }
                _ => false,
            };
            column.append_option(if is_replaced { Some(linear.bytes()) } else { value });
        }
        if linear.is_approximate {
            self.allow(file).map_err(|cause| exec_datafusion_err!("{cause}"))?;
        }
        Ok(Arc::new(column.finish()))
    }
}

/// Whether the WKB's type code is GeometryCollection or higher, in either byte order.
fn may_be_curved(wkb: &[u8]) -> bool {
    const GEOMETRY_COLLECTION: u16 = 7;
    let code = match *wkb {
        [0, _, _, high, low, ..] | [1, low, high, ..] => u16::from_le_bytes([low, high]),
        _ => return false,
    };
    code % 1000 >= GEOMETRY_COLLECTION
}
