//! PostGIS's catalogs: `spatial_ref_sys`, `geometry_columns` and `geography_columns`.

use std::sync::Arc;

use craton_functions::expr;
use craton_sql::DECLARED_KIND;
use craton_types::{Crs, Edges, GeometryType};
use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, col, lit};
use datafusion::prelude::SessionContext;

/// The names of a table's catalog, its schema and itself, and the table.
type NamedTable = ([String; 3], Arc<dyn TableProvider>);

/// Each table and view of the session.
pub(crate) async fn all_tables(context: &SessionContext) -> Result<Vec<NamedTable>> {
    let mut tables: Vec<NamedTable> = Vec::new();
    for catalog_name in context.catalog_names() {
        let Some(catalog) = context.catalog(&catalog_name) else { continue };
        for schema_name in catalog.schema_names() {
            let Some(schema) = catalog.schema(&schema_name) else { continue };
            for table_name in schema.table_names() {
                let Some(table) = schema.table(&table_name).await? else { continue };
                tables.push(([catalog_name.clone(), schema_name.clone(), table_name], table));
            }
        }
    }
    tables.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(tables)
}

/// The rows of the catalog that has this name, if one has.
pub(crate) async fn open(
    name: &TableReference,
    context: &SessionContext,
) -> Result<Option<LogicalPlan>> {
    let rows = match name.table() {
        _ if name.schema().is_some_and(|schema| schema != "public") => return Ok(None),
        "spatial_ref_sys" => return spatial_ref_sys(context).map(Some),
        "geometry_columns" => columns_with(Edges::Planar, "f_geometry_column", context).await?,
        "geography_columns" => {
            columns_with(Edges::Spherical, "f_geography_column", context).await?
        }
        _ => return Ok(None),
    };
    Ok(Some(context.read_batch(rows)?.into_unoptimized_plan()))
}

/// The definitions are computed columns, so only those of the rows that a query keeps are looked up.
fn spatial_ref_sys(context: &SessionContext) -> Result<LogicalPlan> {
    let codes: ArrayRef = Arc::new(Int32Array::from(Crs::epsg_codes()?));
    let codes = context.read_batch(RecordBatch::try_from_iter([("srid", codes)])?)?;
    let definitions =
        ["srtext", "proj4text"].map(|name| expr::call(name, vec![col("srid")]).alias(name));
    let identity = [col("srid"), lit("EPSG").alias("auth_name"), col("srid").alias("auth_srid")];
    LogicalPlanBuilder::from(codes.into_unoptimized_plan())
        .project(identity.into_iter().chain(definitions))?
        .build()
}

/// The columns of the session's tables and views whose geometry has this kind of edges.
async fn columns_with(
    edges: Edges,
    heading: &str,
    context: &SessionContext,
) -> Result<RecordBatch> {
    let mut found = Vec::new();
    let catalog = context.catalog("craton");
    for schema_name in catalog.as_ref().map(|it| it.schema_names()).unwrap_or_default() {
        let Some(schema) = catalog.as_ref().and_then(|it| it.schema(&schema_name)) else {
            continue;
        };
        for table_name in schema.table_names() {
            let Some(table) = schema.table(&table_name).await? else { continue };
            for field in table.schema().fields() {
                if let Some(geometry) =
                    GeometryType::of(field.data_type()).filter(|it| it.edges == edges)
                {
                    let names = [schema_name.clone(), table_name.clone(), field.name().clone()];
                    let kind =
                        field.metadata().get(DECLARED_KIND).map_or("Geometry", String::as_str);
                    found.push((names, geometry.srid().unwrap_or(0), kind.to_owned()));
                }
            }
        }
    }
    found.sort();
    let names = |index: usize| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(found.iter().map(|(names, ..)| &names[index])))
    };
    let each = |text: &str| -> ArrayRef { Arc::new(StringArray::from(vec![text; found.len()])) };
    let kinds = found.iter().map(|(.., kind)| kind.as_str());
    let dimensions = |kind: &str| (2 + kind.len() - kind.trim_end_matches(['Z', 'M']).len()) as i32;
    // PostGIS lists a geometry's kind in capitals, and leaves its Z to `coord_dimension`.
    let listed = |kind: &str| match edges {
        Edges::Planar => kind.trim_end_matches("ZM").trim_end_matches('Z').to_uppercase(),
        Edges::Spherical => kind.to_owned(),
    };
    Ok(RecordBatch::try_from_iter([
        ("f_table_catalog", each("craton")),
        ("f_table_schema", names(0)),
        ("f_table_name", names(1)),
        (heading, names(2)),
        ("coord_dimension", Arc::new(Int32Array::from_iter_values(kinds.clone().map(dimensions)))),
        ("srid", Arc::new(Int32Array::from_iter_values(found.iter().map(|(_, srid, _)| *srid)))),
        ("type", Arc::new(StringArray::from_iter_values(kinds.map(listed)))),
    ])?)
}
