//! Rows as GeoJSON features.

use std::sync::Arc;

use craton_geometry::{Geometry, Wkb, geojson_writer};
use craton_types::Edges;
use craton_types::Warnings;
use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, exec_datafusion_err, plan_err};

use crate::export::json::{List, with_objects};
use crate::export::readable;
use crate::scan::main_geometry;
use crate::write::lon_lat::redrawn;

pub(crate) struct Features {
    /// Whether the features are in a FeatureCollection, and not each on a line.
    pub is_collection: bool,
    is_geography: bool,
    /// The text before the first feature.
    pub start: String,
    geometry: Option<usize>,
    warnings: Arc<Warnings>,
}

impl Features {
    /// A collection names any CRS other than longitude and latitude in a `crs` member, as GeoJSON
    /// did in 2008. GDAL reads that.
    pub fn new(schema: &Schema, is_collection: bool, warnings: Arc<Warnings>) -> Result<Self> {
        let geometry = main_geometry(schema)?;
        let is_geography =
            geometry.as_ref().is_some_and(|(_, of_type)| of_type.edges == Edges::Spherical);
        let mut member = String::new();
        match geometry.as_ref().map(|(_, geometry)| &geometry.crs) {
            Some(None) => warnings.push(
                "the geometry has no CRS, and readers will take GeoJSON for longitude and latitude\n\
                 help: name its CRS with ST_SetSRID or the crs option"
                    .to_owned(),
            ),
            Some(Some(crs)) if !crs.is_lon_lat() => {
                let code = if is_collection { crs.code() } else { None };
                let Some((authority, code)) = code else {
                    return plan_err!(
                        "this form of GeoJSON cannot name the CRS {crs}\n\
                         help: use ST_Transform(geometry, 4326) in SQL, --to-crs EPSG:4326 in convert, \
                         or --for bigquery in polygonize"
                    );
                };
                let name = format!("urn:ogc:def:crs:{authority}::{code}");
                member = format!("\"crs\":{},", serde_json::json!({"type": "name", "properties": {"name": name}}));
            }
            _ => {}
        }
        let start = format!("{{\"type\":\"FeatureCollection\",{member}\"features\":[");
        let start = if is_collection { start } else { String::new() };
        Ok(Self {
            is_collection,
            start,
            is_geography,
            geometry: geometry.map(|(index, _)| index),
            warnings,
        })
    }

    pub(super) fn print(&self, batch: &RecordBatch, list: List, out: &mut Vec<u8>) -> Result<()> {
        let mut properties = batch.clone();
        let column = self.geometry.map(|index| properties.remove_column(index));
        let column = column.as_ref().map(AsArray::as_binary_view);
        let mut text = String::new();
        let mut has_m = false;
        let mut has_lost_z = false;
        with_objects(&readable(&properties)?, |object| {
            list.print(batch.num_rows(), out, |row, out| {
                out.extend_from_slice(b"{\"type\":\"Feature\",\"properties\":");
                object(row, out);
                out.extend_from_slice(b",\"geometry\":");
                text.clear();
                let written = match column.filter(|column| column.is_valid(row)) {
                    Some(column) => Geometry::reopen(column.value(row)).and_then(|geometry| {
                        has_m |= geometry.dimensions().has_m();
                        let redrawn = if self.is_geography { redrawn(geometry)? } else { None };
                        has_lost_z |= redrawn.is_some() && geometry.dimensions().has_z();
                        let geometry = redrawn.as_ref().map_or(Ok(geometry), Wkb::view)?;
                        geojson_writer::write(geometry, None, &mut text)
                    }),
                    None => Ok(()),
                };
                written.map_err(|cause| {
                    exec_datafusion_err!("row {}: {cause}", list.rows_before + row as u64 + 1)
                })?;
                out.extend_from_slice(if text.is_empty() { b"null" } else { text.as_bytes() });
                out.push(b'}');
                Ok(())
            })
        })?;
        if has_lost_z {
            self.warnings.push("geographies were redrawn with GeoJSON's straight edges, which left out their Z values".to_owned());
        }
        if has_m {
            self.warnings
                .push("GeoJSON has no place for M values, so they were left out".to_owned());
        }
        Ok(())
    }
}
