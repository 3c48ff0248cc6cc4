//! Building GeoParquet's `geo` metadata, from a summary of the geometries that were written.

use craton_geometry::edit::Winding;
use craton_geometry::wkb::read_plain_point;
use craton_geometry::{Bounded, Bounds, Dimensions, Geometry, Kind};
use craton_types::{Edges, GeometryType, geoarrow, query_error};
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;
use serde_json::{Map, Value, json};

use super::WriterContext;
use crate::scan::main_geometry;

/// The extent, types and orientation of some geometries of a column.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    bounds: Bounds,
    /// A bit for each kind in each of the four sets of dimensions.
    types: u32,
    /// Whether all shells run counterclockwise, and all holes the other way.
    is_counterclockwise: bool,
}

impl Summary {
    pub const EMPTY: Self = Self { bounds: Bounds::EMPTY, types: 0, is_counterclockwise: true };

    /// Adds a column of WKB, and calls `each_box` with every row's bounding box. That of a NULL is
    /// empty.
    pub fn add(&mut self, wkb: &ArrayRef, mut each_box: impl FnMut(Bounds)) -> Result<()> {
        for bytes in wkb.as_binary_view() {
            let mut bounds = Bounds::EMPTY;
            if let Some(bytes) = bytes {
                let (kind, dimensions);
                (kind, dimensions, bounds) =
                    match read_plain_point(bytes).filter(|[x, y]| (x + y).is_finite()) {
                        Some(point) => (Kind::Point, Dimensions::Xy, Bounds::of_point(point)),
                        None => {
                            let geometry = Geometry::reopen(bytes).map_err(query_error)?;
                            self.is_counterclockwise = self.is_counterclockwise
                                && Winding::Counterclockwise.holds_for(geometry);
                            (geometry.kind(), geometry.dimensions(), Bounded::new(geometry).bounds)
                        }
                    };
                self.types |= 1 << (8 * dimensions as u32 + kind as u32);
                self.bounds = self.bounds.union(&bounds);
            }
            each_box(bounds);
        }
        Ok(())
    }

    pub fn merge(&mut self, other: Self) {
        self.bounds = self.bounds.union(&other.bounds);
        self.types |= other.types;
        self.is_counterclockwise &= other.is_counterclockwise;
    }

    pub fn bounds(self) -> Bounds {
        self.bounds
    }

    pub fn types(self) -> impl Iterator<Item = (Kind, Dimensions)> + Clone {
        let all = [Dimensions::Xy, Dimensions::Xyz, Dimensions::Xym, Dimensions::Xyzm];
        let all = all.into_iter().flat_map(|dimensions| Kind::ALL.map(|kind| (kind, dimensions)));
        all.filter(move |(kind, dimensions)| {
            self.types >> (8 * *dimensions as u32 + *kind as u32) & 1 == 1
        })
    }
}

/// One geometry column of a file that is being written.
pub(crate) struct GeometryColumn {
    pub index: usize,
    pub name: String,
    pub geometry: GeometryType,
    pub projjson: Value,
    epoch: Option<f64>,
    /// The name of its covering: the column that holds its bounding boxes.
    pub covering: Option<String>,
}

/// The geometry columns, the main one first.
pub(crate) fn columns(
    WriterContext { schema, target, .. }: &WriterContext<'_>,
) -> Result<Vec<GeometryColumn>> {
    let mut columns = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        let Some(geometry) = geoarrow::type_of(field)? else { continue };
        let projjson = geometry.crs.as_ref().map_or(Ok(Value::Null), |crs| crs.to_projjson())?;
        columns.push(GeometryColumn {
            index,
            name: field.name().clone(),
            geometry,
            projjson,
            epoch: target.options.inherited.epochs.get(field.name()).copied(),
            covering: None,
        });
    }
    let main = main_geometry(schema)?.map(|(index, _)| index);
    columns.sort_by_key(|column| Some(column.index) != main);
    Ok(columns)
}

/// A version of the GeoParquet specification.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Version {
    V1_1,
    /// It needs Parquet's own geometry types.
    V2_0,
}

/// The `geo` entry, if there is any geometry. `summaries` is empty where they are not known.
pub(crate) fn metadata(
    columns: &[GeometryColumn],
    summaries: &[Summary],
    version: Version,
) -> Option<String> {
    let describe = |(index, column): (usize, &GeometryColumn)| {
        let summary = summaries.get(index).copied().unwrap_or(Summary::EMPTY);
        // Version 1.1 has no names for M, and an empty list promises nothing.
        let has_m = summary.types().any(|(_, dimensions)| dimensions.has_m());
        let name = |(kind, dimensions): (Kind, Dimensions)| {
            format!("{}{}", kind.name(), ["", " Z", " M", " ZM"][dimensions as usize])
        };
        let types: Vec<String> = if has_m && version == Version::V1_1 {
            Vec::new()
        } else {
            summary.types().map(name).collect()
        };
        let mut about = json!({"encoding": "WKB", "geometry_types": types, "crs": column.projjson});
        let corners = [summary.bounds.min, summary.bounds.max].concat();
        let is_planar = column.geometry.edges == Edges::Planar;
        // Planar is the default, but BigQuery is reported to take a missing value for spherical.
        about["edges"] = if is_planar { "planar" } else { "spherical" }.into();
        if is_planar && corners.iter().all(|ordinate| ordinate.is_finite()) {
            about["bbox"] = corners.into();
        }
        let has_polygons =
            summary.types().any(|(kind, _)| matches!(kind, Kind::Polygon | Kind::MultiPolygon));
        if is_planar && has_polygons && summary.is_counterclockwise {
            about["orientation"] = "counterclockwise".into();
        }
        if let Some(epoch) = column.epoch {
            about["epoch"] = epoch.into();
        }
        if let Some(covering) = &column.covering {
            let paths = BOX_MEMBERS.map(|member| (member.to_owned(), json!([covering, member])));
            about["covering"] = json!({"bbox": Map::from_iter(paths)});
        }
        (column.name.clone(), about)
    };
    let described: Map<_, _> = columns.iter().enumerate().map(describe).collect();
    let version = if version == Version::V1_1 { "1.1.0" } else { "2.0.0" };
    Some(
        json!({"version": version, "primary_column": columns.first()?.name, "columns": described})
            .to_string(),
    )
}

pub(crate) const BOX_MEMBERS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

/// Whether the column at `index` is geometry, but not the main one.
pub(crate) fn is_other_geometry(schema: &Schema, index: usize) -> bool {
    let is_geometry = schema
        .fields()
        .get(index)
        .is_some_and(|field| geoarrow::type_of(field).is_ok_and(|it| it.is_some()));
    is_geometry
        && main_geometry(schema).is_ok_and(|main| main.is_some_and(|(main, _)| main != index))
}
