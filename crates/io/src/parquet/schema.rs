//! One schema for several Parquet files.

use std::collections::HashMap;
use std::sync::Arc;

use craton_functions::{Crs, GeometryType};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::type_coercion::binary::type_union_resolution;
use parquet::file::statistics::Statistics;

use super::file::ParquetFile;

/// A column, and the first file that has it.
struct Column<'a> {
    field: Field,
    geometry: Option<GeometryType>,
    file: &'a ParquetFile,
}

/// The columns of all `files`, matched by name, and the geometry type of each that holds WKB.
///
/// Types widen where no value is lost by it. `crs` replaces that of every geometry column.
pub(super) fn merge(
    files: &[Arc<ParquetFile>],
    crs: Option<&Crs>,
) -> Result<(SchemaRef, Vec<Option<GeometryType>>)> {
    let (mut columns, mut places) = (Vec::<Column<'_>>::new(), HashMap::new());
    for file in files {
        for column in columns_of(file, crs).map_err(|cause| file.fault(cause.message()))? {
            let place = *places.entry(column.field.name().clone()).or_insert(columns.len());
            match columns.get_mut(place) {
                Some(merged) => merged.widen(&column)?,
                None => columns.push(column),
            }
        }
    }
    for column in columns.iter().filter(|column| column.field.data_type().is_floating()) {
        files.iter().try_for_each(|file| check_fits_double(file, column.field.name()))?;
    }
    let (fields, geometries): (Vec<_>, _) =
        columns.into_iter().map(|column| (column.field, column.geometry)).unzip();
    Ok((Arc::new(Schema::new(fields)), geometries))
}

fn columns_of<'a>(file: &'a ParquetFile, crs: Option<&Crs>) -> Result<Vec<Column<'a>>> {
    let column = |field: &Arc<Field>| {
        let relabel = |geometry: GeometryType| GeometryType {
            crs: crs.cloned().or(geometry.crs),
            ..geometry
        };
        let geometry = file.geometry_columns.type_of(field)?.map(relabel);
        Ok(Column {
            field: Field::new(field.name(), field.data_type().clone(), true),
            geometry,
            file,
        })
    };
    file.schema().fields().iter().map(column).collect()
}

impl Column<'_> {
    fn widen(&mut self, other: &Self) -> Result<()> {
        let conflict = |ours: String, theirs: String, help: &str| {
            let (name, first, second) =
                (self.field.name(), &self.file.object.location, &other.file.object.location);
            plan_err!("column {name} is {ours} in /{first} but {theirs} in /{second}\nhelp: {help}")
        };
        if let (Some(ours), Some(theirs)) = (&self.geometry, &other.geometry)
            && (ours.unify(theirs).is_err() || ours.edges != theirs.edges)
        {
            return conflict(
                ours.to_string(),
                theirs.to_string(),
                "read them apart, and convert one with ST_Transform",
            );
        }
        let (ours, theirs) = (self.field.data_type(), other.field.data_type());
        let Some(wider) = wider_type(ours, theirs) else {
            return conflict(
                ours.to_string(),
                theirs.to_string(),
                "read them apart, cast, and combine with UNION ALL",
            );
        };
        self.field.set_data_type(wider);
        self.geometry = match (self.geometry.take(), &other.geometry) {
            (Some(ours), Some(theirs)) => Some(ours.unify(theirs)?),
            (ours, theirs) => ours.or_else(|| theirs.clone()),
        };
        Ok(())
    }
}

fn wider_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let is_scalar =
        |data_type: &DataType| data_type.is_primitive() || *data_type == DataType::Boolean;
    match (a, b) {
        _ if a == b || b.is_null() => Some(a.clone()),
        _ if a.is_null() => Some(b.clone()),
        (text, other) | (other, text) if text.is_string() => is_scalar(other).then(|| text.clone()),
        (float, other) | (other, float) if float.is_floating() => {
            (other.is_floating() || other.is_integer()).then_some(DataType::Float64)
        }
        _ => type_union_resolution(&[a.clone(), b.clone()]),
    }
}

/// Refuses to widen a file's integers to doubles unless its statistics show that none is rounded.
fn check_fits_double(file: &ParquetFile, name: &str) -> Result<()> {
    const LARGEST_EXACT: u64 = 1 << f64::MANTISSA_DIGITS;
    let chunks = file.groups().iter().flat_map(|group| group.columns());
    let mut chunks = chunks.filter(|chunk| chunk.column_type() == parquet::basic::Type::INT64);
    let is_exact = |chunk: &parquet::file::metadata::ColumnChunkMetaData| match chunk.statistics() {
        Some(Statistics::Int64(range)) => range
            .min_opt()
            .into_iter()
            .chain(range.max_opt())
            .all(|end| end.unsigned_abs() <= LARGEST_EXACT),
        _ => false,
    };
    if chunks.all(|chunk| chunk.column_path().parts() != [name] || is_exact(chunk)) {
        return Ok(());
    }
    Err(file.fault(format!(
        "column {name} holds integers that could be rounded as the doubles of the other files\n\
             help: read the files apart, cast, and combine with UNION ALL"
    )))
}
