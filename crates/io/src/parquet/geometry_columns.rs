//! Which columns of a Parquet file hold WKB, and in which CRS.

use std::sync::Arc;

use craton_functions::{Crs, Edges, GeometryType, geoarrow};
use datafusion::arrow::datatypes::Field;
use datafusion::common::{Result, exec_datafusion_err};
use parquet::basic::LogicalType;
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use serde_json::Value;

/// What a file's footer says about geometry.
#[derive(Debug)]
pub(super) struct GeometryColumns {
    footer: Arc<ParquetMetaData>,
    /// GeoParquet's `geo` entry, or null.
    geo: Value,
}

impl GeometryColumns {
    pub fn new(footer: Arc<ParquetMetaData>) -> Result<Self> {
        let geo = entry(footer.file_metadata(), "geo").map(serde_json::from_str).transpose();
        let geo = geo.map_err(|cause| {
            exec_datafusion_err!("its GeoParquet metadata is not JSON: {cause}")
        })?;
        Ok(Self { footer, geo: geo.unwrap_or_default() })
    }

    /// The range of a column along `axis` over the whole file, by GeoParquet.
    pub fn extent(&self, column: &str, axis: usize) -> Option<[f64; 2]> {
        let ends = self.geo["columns"][column]["bbox"]
            .as_array()
            .filter(|ends| [4, 6].contains(&ends.len()))?;
        Some([ends[axis].as_f64()?, ends[ends.len() / 2 + axis].as_f64()?])
    }

    /// The paths of the columns that hold each row's least and greatest value along `axis`.
    pub fn covering(&self, column: &str, axis: usize) -> Option<[Vec<&str>; 2]> {
        let paths = &self.geo["columns"][column]["covering"]["bbox"];
        let [min, max] = [["xmin", "xmax"], ["ymin", "ymax"]][axis].map(|end| {
            paths[end].as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>()
        });
        Some([min?, max?])
    }

    /// The column's geometry type, by GeoParquet, by Parquet's own types or by GeoArrow.
    ///
    /// GeoParquet comes first, because only it can tell an unknown CRS from the default one.
    pub fn type_of(&self, field: &Field) -> Result<Option<GeometryType>> {
        if !field.data_type().is_binary() {
            return Ok(None);
        }
        if let Some(column) = self.geo["columns"].get(field.name()) {
            let crs = match column.get("crs") {
                None => Some(Crs::lon_lat()),
                Some(Value::Null) => None,
                Some(projjson) => Crs::from_projjson(projjson)?,
            };
            return Ok(Some(GeometryType { crs, edges: Edges::named(column["edges"].as_str()) }));
        }
        let column = self
            .footer
            .file_metadata()
            .schema()
            .get_fields()
            .iter()
            .find(|column| column.name() == field.name());
        let (crs, edges) =
            match column.and_then(|column| column.get_basic_info().logical_type_ref()) {
                Some(LogicalType::Geometry(geometry)) => (&geometry.crs, Edges::Planar),
                Some(LogicalType::Geography(geography)) => (&geography.crs, Edges::Spherical),
                _ => return geoarrow::type_of(field),
            };
        let crs = match crs.as_deref().map(|crs| (crs, crs.strip_prefix("projjson:"))) {
            None | Some(("", _)) => Some(Crs::lon_lat()),
            Some((crs, None)) => Crs::parse(crs)?,
            Some((_, Some(key))) => {
                let missing = || exec_datafusion_err!("its footer lacks the CRS {key:?}");
                Crs::parse(entry(self.footer.file_metadata(), key).ok_or_else(missing)?)?
            }
        };
        Ok(Some(GeometryType { crs, edges }))
    }
}

fn entry<'a>(footer: &'a FileMetaData, key: &str) -> Option<&'a str> {
    footer.key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.as_deref()
}
