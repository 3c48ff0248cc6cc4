//! The geometries of a file that declares its columns, as canonical WKB.

use craton_geometry::Geometry;
use craton_geometry::geodesy::append_left_of_rings;
use craton_types::builders::{BatchHint, ColumnBuilder, ViewBuilder};
use craton_types::{GeometryType, query_error};
use datafusion::arrow::array::{Array, ArrayRef, BinaryViewArray};
use datafusion::common::Result;

use super::native;
use crate::columns::FileColumn;

/// Decodes the `stored` values of `column`, whose type is `geometry`.
pub(super) fn canonical_wkb(
    stored: &ArrayRef,
    column: &FileColumn,
    geometry: &GeometryType,
) -> Result<BinaryViewArray> {
    let wkb = match column.native {
        Some(kind) => native::to_wkb(stored, kind)?,
        None => geometry.decode(stored)?,
    };
    if !column.is_oriented {
        return Ok(wkb);
    }
    let mut rewritten = ViewBuilder::<Vec<u8>>::new(BatchHint { rows: wkb.len(), source: None });
    for value in &wkb {
        match value {
            Some(bytes) => rewritten
                .push_with(|out| append_left_of_rings(Geometry::parse(bytes)?, out))?
                .map_err(query_error)?,
            None => rewritten.push_null(),
        }
    }
    Ok(rewritten.into_array())
}
