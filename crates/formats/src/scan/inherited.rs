//! The GeoParquet metadata that a result inherits from its files: the main geometry, and coordinate
//! epochs.
//!
//! A type cannot hold these facts, and DataFusion drops the metadata of fields. So they are looked
//! up again in the files that a plan scans, by the names of its columns.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use craton_types::{GeometryType, geoarrow};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use crate::columns::FileColumn;
use crate::scan;

/// The key under which an exported schema's metadata names its main geometry.
const MAIN_KEY: &str = "craton:main_geometry";

/// What the files that a plan reads declare about its geometry columns.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct InheritedMetadata {
    /// The geometry column to use where only one can be. It is the one named `geometry`, or else
    /// the first. If that is a file's secondary column and the result has the file's primary one
    /// too, it is the primary one.
    pub main_geometry: Option<String>,
    /// The coordinate epoch of each column that has one, as a decimal year.
    pub(crate) epochs: BTreeMap<String, f64>,
}

impl InheritedMetadata {
    /// Collects the metadata from the files that `plan` scans.
    pub fn of(plan: &LogicalPlan) -> Self {
        let geometries = plan.schema().fields().iter();
        let geometries: Vec<(&String, GeometryType)> = geometries
            .filter_map(|field| Some((field.name(), GeometryType::of(field.data_type())?)))
            .collect();
        let usual = choose_main(&geometries, None, |(name, _)| name).map(|(name, _)| *name);
        let is_in_result = |column: &&FileColumn| {
            geometries.iter().any(|(name, geometry)| {
                *name == column.field.name()
                    && column.geometry.as_ref().is_some_and(|own| own.crs == geometry.crs)
            })
        };
        let mut inherited = Self { main_geometry: usual.cloned(), epochs: BTreeMap::new() };
        let _ = scan::for_each_node(plan, &mut |node| {
            let Some(table) = scan::table_of(node) else { return };
            let columns = table.declared_columns().iter().filter(|it| it.geometry.is_some());
            let primary = columns.clone().find(|column| {
                column.is_primary && geometries.iter().any(|(name, _)| *name == column.field.name())
            });
            if let Some(primary) = primary
                && columns.clone().any(|column| Some(column.field.name()) == usual)
            {
                inherited.main_geometry = Some(primary.field.name().clone());
            }
            let epoch = |column: &FileColumn| Some((column.field.name().clone(), column.epoch?));
            inherited.epochs.extend(columns.filter(is_in_result).filter_map(epoch));
        });
        inherited
    }

    /// Records the main geometry in the metadata of an exported `schema`.
    pub fn mark(&self, schema: SchemaRef) -> SchemaRef {
        let Some(name) = &self.main_geometry else { return schema };
        let metadata = HashMap::from([(MAIN_KEY.to_owned(), name.clone())]);
        Arc::new(Schema::new_with_metadata(schema.fields().clone(), metadata))
    }
}

/// The rule for the main geometry: the one named `preferred`, which is `geometry` by default, or
/// else the first.
fn choose_main<'a, T>(
    geometries: &'a [T],
    preferred: Option<&str>,
    name_of: impl Fn(&'a T) -> &'a str,
) -> Option<&'a T> {
    let preferred = preferred.unwrap_or("geometry");
    geometries.iter().find(|column| name_of(column) == preferred).or(geometries.first())
}

/// The index and type of the main geometry in an exported `schema`, whose geometry is GeoArrow. It
/// follows any [mark](InheritedMetadata::mark).
pub(crate) fn main_geometry(schema: &Schema) -> Result<Option<(usize, GeometryType)>> {
    let mut geometries = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        if let Some(geometry) = geoarrow::type_of(field)? {
            geometries.push((index, geometry));
        }
    }
    let marked = schema.metadata().get(MAIN_KEY).map(String::as_str);
    Ok(choose_main(&geometries, marked, |(index, _)| schema.field(*index).name()).cloned())
}
