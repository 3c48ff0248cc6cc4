//! Importing the geometry of Arrow batches that a program passes in.

use craton_types::geoarrow::replace_columns;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Field;
use datafusion::common::{Result, exec_datafusion_err};

use super::stored_geometry::canonical_wkb;
use crate::columns::FileColumn;
use crate::geo_metadata::{GEO_KEY, GeoMetadata};

/// The batch with each GeoArrow or GeoParquet geometry in the engine's own type. Canonical WKB is
/// checked but not copied, and other columns stay as they are.
pub fn import_geometry(batch: &RecordBatch) -> Result<RecordBatch> {
    let geo = GeoMetadata::parse(batch.schema_ref().metadata().get(GEO_KEY).map(String::as_str))?;
    replace_columns(batch, &|field, array| {
        let column = FileColumn::of_field(field, &geo, None)?;
        let Some(geometry) = &column.geometry else { return Ok(None) };
        let wkb = canonical_wkb(array, &column, geometry);
        let name = field.name();
        let wkb =
            wkb.map_err(|cause| exec_datafusion_err!("column {name}: {}", cause.message()))?;
        Ok(Some((Field::new(name, geometry.data_type(), true), geometry.wrap(wkb))))
    })
}
