//! GeoParquet's description of geometry columns, which Arrow and ORC files borrow.

use craton_types::{Crs, Edges, GeometryType};
use datafusion::common::{Result, exec_datafusion_err};
use serde_json::Value;

/// The key of that description in a file's metadata.
pub(crate) const GEO_KEY: &str = "geo";

/// The parsed `geo` entry. It is JSON null for a file that has none.
#[derive(Debug, Default)]
pub(crate) struct GeoMetadata(Value);

impl GeoMetadata {
    pub fn parse(text: Option<&str>) -> Result<Self> {
        let geo = text.map(serde_json::from_str).transpose();
        let geo = geo.map_err(|cause| {
            exec_datafusion_err!("its GeoParquet metadata is not JSON: {cause}")
        })?;
        Ok(Self(geo.unwrap_or_default()))
    }

    pub fn is_primary(&self, column: &str) -> bool {
        self.0["primary_column"] == column
    }

    pub fn epoch(&self, column: &str) -> Option<f64> {
        self.0["columns"][column]["epoch"].as_f64()
    }

    /// Whether a column is a geography whose polygons have their insides on the left of their rings.
    pub fn is_oriented(&self, column: &str) -> bool {
        let about = &self.0["columns"][column];
        Edges::named(about["edges"].as_str()) == Edges::Spherical
            && about["orientation"] == "counterclockwise"
    }

    /// Whether a column is declared to hold only points.
    pub fn has_only_points(&self, column: &str) -> bool {
        let types = self.0["columns"][column]["geometry_types"].as_array();
        types.is_some_and(|types| {
            !types.is_empty() && types.iter().all(|name| name == "Point" || name == "Point Z")
        })
    }

    /// The one type that a column is declared to hold, as PostGIS spells it: `PointZ` for `Point Z`.
    pub fn only_kind(&self, column: &str) -> Option<String> {
        match &self.0["columns"][column]["geometry_types"].as_array()?[..] {
            [only] => Some(only.as_str()?.replace(' ', "")),
            _ => None,
        }
    }

    /// The range of a column along `axis` over the whole file, from its `bbox`.
    pub fn extent(&self, column: &str, axis: usize) -> Option<[f64; 2]> {
        let ends = self.0["columns"][column]["bbox"]
            .as_array()
            .filter(|ends| [4, 6].contains(&ends.len()))?;
        Some([ends[axis].as_f64()?, ends[ends.len() / 2 + axis].as_f64()?])
    }

    /// The paths of the columns that hold each row's least and greatest value along `axis`.
    pub fn covering(&self, column: &str, axis: usize) -> Option<[Vec<&str>; 2]> {
        let paths = &self.0["columns"][column]["covering"]["bbox"];
        let [min, max] = [["xmin", "xmax"], ["ymin", "ymax"]][axis].map(|end| {
            paths[end].as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>()
        });
        Some([min?, max?])
    }

    /// Whether `name` is the covering of some geometry column: a struct of its bounding boxes.
    pub fn is_covering(&self, name: &str) -> bool {
        let mut columns =
            self.0["columns"].as_object().into_iter().flat_map(|columns| columns.keys());
        columns.any(|column| {
            self.covering(column, 0)
                .is_some_and(|[path, _]| matches!(path[..], [root, _] if root == name))
        })
    }

    /// The paths of the sides of every covering.
    pub fn covering_sides(&self) -> impl Iterator<Item = Vec<&str>> {
        let columns = self.0["columns"].as_object().into_iter().flat_map(|columns| columns.keys());
        columns
            .flat_map(|column| [0, 1].map(|axis| self.covering(column, axis)))
            .flatten()
            .flatten()
    }

    /// The type and the encoding of a geometry column.
    pub fn type_of(&self, name: &str) -> Result<Option<(GeometryType, String)>> {
        let Some(column) = self.0["columns"].get(name) else { return Ok(None) };
        let crs = match column.get("crs") {
            None => Some(Crs::lon_lat()),
            Some(Value::Null) => None,
            Some(projjson) => Crs::from_projjson(projjson)?,
        };
        let geometry = GeometryType { crs, edges: Edges::named(column["edges"].as_str()) };
        Ok(Some((geometry, column["encoding"].as_str().unwrap_or("WKB").to_owned())))
    }
}
