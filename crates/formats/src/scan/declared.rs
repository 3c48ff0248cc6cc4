//! What GeoParquet's metadata says of a table besides its types, and which a result inherits.
//!
//! A type cannot hold these facts, and DataFusion drops the metadata of fields. So they are found
//! again in the files that a plan scans, by the names of its columns.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use craton_types::GeometryType;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SubqueryAlias};

use crate::columns::FileColumn;
use crate::scan;

/// The key under which an exported schema's metadata names its main geometry.
const MAIN_KEY: &str = "craton:main_geometry";

/// What the files that a plan reads declare of its geometry columns.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Declared {
    /// The column to use where only one can be. It is the one named `geometry`, or else the first,
    /// unless that is a file's secondary column and the result has the primary one too.
    pub main_geometry: Option<String>,
    /// The coordinate epoch of each column that has one, as a decimal year.
    pub(crate) epochs: BTreeMap<String, f64>,
}

impl Declared {
    /// Looks into the scans of `plan`.
    pub fn of(plan: &LogicalPlan) -> Self {
        let geometries = plan.schema().fields().iter();
        let geometries: Vec<(&String, GeometryType)> = geometries
            .filter_map(|field| Some((field.name(), GeometryType::of(field.data_type())?)))
            .collect();
        let usual = geometries.iter().map(|(name, _)| *name).min_by_key(|name| *name != "geometry");
        let is_in_result = |column: &&FileColumn| {
            geometries.iter().any(|(name, geometry)| {
                *name == column.field.name()
                    && column.geometry.as_ref().is_some_and(|own| own.crs == geometry.crs)
            })
        };
        let mut declared = Self { main_geometry: usual.cloned(), epochs: BTreeMap::new() };
        let _ = scan::for_each_node(plan, &mut |node| {
            let Some(table) = scan::table_of(node) else { return };
            let columns = table.declared_columns().iter().filter(|it| it.geometry.is_some());
            let primary = columns.clone().find(|column| {
                column.is_primary && geometries.iter().any(|(name, _)| *name == column.field.name())
            });
            if let Some(primary) = primary
                && columns.clone().any(|column| Some(column.field.name()) == usual)
            {
                declared.main_geometry = Some(primary.field.name().clone());
            }
            let epoch = |column: &FileColumn| Some((column.field.name().clone(), column.epoch?));
            declared.epochs.extend(columns.filter(is_in_result).filter_map(epoch));
        });
        declared
    }

    /// An exported `schema` that says which geometry is the main one.
    pub fn mark(&self, schema: SchemaRef) -> SchemaRef {
        let Some(name) = &self.main_geometry else { return schema };
        let metadata = HashMap::from([(MAIN_KEY.to_owned(), name.clone())]);
        Arc::new(Schema::new_with_metadata(schema.fields().clone(), metadata))
    }

    /// The name of the geometry to prefer in a `schema` that may have been marked.
    pub fn preferred_in(schema: &Schema) -> &str {
        schema.metadata().get(MAIN_KEY).map_or("geometry", String::as_str)
    }
}

/// The plan of a table with the covering columns that it hides added at its end, if it has any.
pub fn with_coverings(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::SubqueryAlias(SubqueryAlias { input, alias, .. }) = plan else {
        return Ok(None);
    };
    let LogicalPlan::Projection(shown) = &**input else { return Ok(None) };
    let Some(table) = scan::table_of(&shown.input) else { return Ok(None) };
    let coverings = table.declared_columns().iter().filter(|column| {
        matches!(column.field.data_type(), DataType::Struct(_))
            && !shown.schema.has_column_with_unqualified_name(column.field.name())
    });
    let coverings: Vec<Expr> = coverings
        .map(|column| Column::new(Some(alias.clone()), column.field.name()).into())
        .collect();
    if coverings.is_empty() {
        return Ok(None);
    }
    let all = shown.expr.iter().cloned().chain(coverings);
    let scan = LogicalPlanBuilder::from(Arc::clone(&shown.input));
    scan.project(all)?.alias(alias.clone())?.build().map(Some)
}
