//! Unifying the schemas of several files, and adapting each file's batches to the result.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use craton_functions::expr;
use craton_storage::StoredFile;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Field, Float64Type, Schema, SchemaRef,
};
use datafusion::common::nested_struct::cast_column;
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::type_coercion::binary::type_union_resolution;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use super::Linearizer;
use super::stored_geometry::canonical_wkb;
use crate::columns::FileColumn;
use crate::input::Input;

const CAST_HELP: &str = "read the files apart, cast, and combine with UNION ALL";

/// The columns of all files. Geometry is scanned as validated WKB, and a projection above the scan
/// gives it its type, so that filters work on plain columns.
#[derive(Debug)]
pub(crate) struct UnifiedSchema {
    pub schema: SchemaRef,
    pub columns: Vec<FileColumn>,
    indices: HashMap<String, usize>,
    linearizer: Linearizer,
}

impl UnifiedSchema {
    /// Matches columns by name, and widens types where that loses no value. The option `crs`
    /// replaces the CRS of every geometry column.
    pub fn new<'a>(
        files: impl Iterator<Item = (&'a str, &'a [FileColumn])>,
        input: &Input<'_>,
    ) -> Result<Self> {
        let mut unified = Vec::<(FileColumn, &str)>::new();
        let mut indices = HashMap::new();
        for (file, columns) in files {
            let mut names = HashSet::new();
            for column in columns {
                let name = column.field.name();
                if !names.insert(name) {
                    return plan_err!(
                        "{file} has two columns named {name}\nhelp: write it again with names that differ"
                    );
                }
                let mut column = column.clone();
                if let Some(geometry) = &mut column.geometry {
                    geometry.crs = input.options.crs.clone().or(geometry.crs.take());
                    column.field.set_data_type(DataType::BinaryView);
                }
                let table_index =
                    *indices.entry(column.field.name().clone()).or_insert(unified.len());
                match unified.get_mut(table_index) {
                    Some((known, first)) => {
                        if known.epoch.take_if(|epoch| Some(*epoch) != column.epoch).is_some() {
                            input.warnings.push(format!(
                                "column {name} has another coordinate epoch in {file} than in {first}"
                            ));
                        }
                        widen((known, first), (&column, file))?
                    }
                    None => unified.push((column, file)),
                }
            }
        }
        let columns: Vec<FileColumn> = unified.into_iter().map(|(column, _)| column).collect();
        let fields: Vec<Field> = columns.iter().map(|column| column.field.clone()).collect();
        let schema = Arc::new(Schema::new(fields));
        Ok(Self { schema, columns, indices, linearizer: Linearizer::new(input) })
    }

    /// The index in the table of the column `name`.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.indices.get(name).copied()
    }

    /// Projects `scan` to the table as users see it: geometry gets its type, and coverings are
    /// hidden. Any columns after the files' own pass through.
    pub fn visible(&self, scan: LogicalPlanBuilder) -> Result<LogicalPlan> {
        if self.columns.iter().all(|column| column.geometry.is_none()) {
            return scan.build();
        }
        let visible = |(table_index, scanned): (usize, datafusion::common::Column)| match self
            .columns
            .get(table_index)
        {
            Some(FileColumn { is_covering: true, .. }) => None,
            Some(FileColumn { geometry: Some(geometry), .. }) => {
                let decoded = expr::decode(Expr::Column(scanned.clone()), geometry);
                Some(decoded.alias(scanned.name))
            }
            _ => Some(Expr::Column(scanned)),
        };
        let columns: Vec<Expr> =
            scan.schema().columns().into_iter().enumerate().filter_map(visible).collect();
        let qualifier = scan.schema().qualified_field(0).0.cloned();
        qualifier.into_iter().try_fold(scan.project(columns)?, LogicalPlanBuilder::alias)?.build()
    }

    /// The adapter that reads the table's columns at `column_indices` from a file that has
    /// `columns`.
    pub fn adapter(
        &self,
        column_indices: &[usize],
        file: &Arc<StoredFile>,
        columns: &[FileColumn],
    ) -> Result<SchemaAdapter> {
        let slots: HashMap<usize, usize> = column_indices
            .iter()
            .enumerate()
            .map(|(slot, table_index)| (*table_index, slot))
            .collect();
        let mut adapter = SchemaAdapter {
            stored: Vec::new(),
            sources: column_indices.iter().map(|_| None).collect(),
            schema: Arc::new(self.schema.project(column_indices)?),
            file: Arc::clone(file),
            linearizer: self.linearizer.clone(),
        };
        for (index, column) in columns.iter().enumerate() {
            let Some(table_index) = self.index_of(column.field.name()) else { continue };
            if let Some(slot) = slots.get(&table_index) {
                let geometry = self.columns[table_index].geometry.clone();
                adapter.sources[*slot] =
                    Some((adapter.stored.len(), FileColumn { geometry, ..column.clone() }));
                adapter.stored.push(index);
            }
        }
        Ok(adapter)
    }
}

fn widen(
    (known, first): (&mut FileColumn, &str),
    (other, second): (&FileColumn, &str),
) -> Result<()> {
    let conflict = |ours: &dyn std::fmt::Display, theirs: &dyn std::fmt::Display, help: &str| {
        let name = other.field.name();
        plan_err!("column {name} is {ours} in {first} but {theirs} in {second}\nhelp: {help}")
    };
    if let (Some(ours), Some(theirs)) = (&known.geometry, &other.geometry)
        && (ours.unify(theirs).is_err() || ours.edges != theirs.edges)
    {
        return conflict(ours, theirs, "read them apart, and convert one with ST_Transform");
    }
    let ours = known.field.data_type();
    let theirs = other.field.data_type();
    let Some(wider) = wider_type(ours, theirs) else { return conflict(ours, theirs, CAST_HELP) };
    known.field.set_data_type(wider);
    known.is_covering &= other.is_covering;
    known.geometry = match (known.geometry.take(), &other.geometry) {
        (Some(ours), Some(theirs)) => Some(ours.unify(theirs)?),
        (ours, theirs) => ours.or_else(|| theirs.clone()),
    };
    Ok(())
}

fn wider_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let is_scalar =
        |data_type: &DataType| data_type.is_primitive() || *data_type == DataType::Boolean;
    let has_zone = |data_type: &DataType| matches!(data_type, DataType::Timestamp(_, Some(_)));
    match (a, b) {
        _ if a == b || b.is_null() => Some(a.clone()),
        _ if a.is_null() => Some(b.clone()),
        (text, other) | (other, text) if text.is_string() => is_scalar(other).then(|| text.clone()),
        (float, other) | (other, float) if float.is_floating() => {
            (other.is_floating() || other.is_integer()).then_some(DataType::Float64)
        }
        // Times without a zone cannot be unified with instants, since their zone is unknown.
        _ if has_zone(a) != has_zone(b) => None,
        // A cast to the finer unit fails for a far date, whereas the coarser would drop digits.
        (DataType::Timestamp(ours, zone), DataType::Timestamp(theirs, other)) if zone == other => {
            Some(DataType::Timestamp(*ours.max(theirs), zone.clone()))
        }
        _ => type_union_resolution(&[a.clone(), b.clone()]),
    }
}

/// Adapts one file's batches to some of the table's columns.
pub(crate) struct SchemaAdapter {
    /// The file's columns that must be read, in ascending order.
    pub stored: Vec<usize>,
    /// For each column of the output, its index in `stored` and its description, if the file has
    /// it.
    sources: Vec<Option<(usize, FileColumn)>>,
    schema: SchemaRef,
    file: Arc<StoredFile>,
    linearizer: Linearizer,
}

impl SchemaAdapter {
    /// The stored columns in the table's order and types, with NULL for those that the file lacks.
    pub fn adapt(&self, batch: &RecordBatch, first_row: u64) -> Result<RecordBatch> {
        let column = |(field, source): (&Arc<Field>, &Option<(usize, FileColumn)>)| {
            let Some((index, column)) = source else {
                return Ok(new_null_array(field.data_type(), batch.num_rows()));
            };
            let stored = batch.column(*index);
            let convert = |values: &ArrayRef| match convert(values, column, field.data_type()) {
                Err(_) if column.geometry.is_some() => {
                    convert(&self.linearizer.column(values, &self.file)?, column, field.data_type())
                }
                converted => converted,
            };
            convert(stored).map_err(|cause| {
                let row = (0..stored.len()).find(|row| convert(&stored.slice(*row, 1)).is_err());
                let row = first_row + row.unwrap_or_default() as u64 + 1;
                self.file.error(format!("row {row}, column {}: {}", field.name(), cause.message()))
            })
        };
        let columns =
            self.schema.fields().iter().zip(&self.sources).map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
    }
}

fn convert(stored: &ArrayRef, column: &FileColumn, wanted: &DataType) -> Result<ArrayRef> {
    if let Some(geometry) = &column.geometry {
        return Ok(Arc::new(canonical_wkb(stored, column, geometry)?));
    }
    if stored.data_type() == wanted {
        return Ok(Arc::clone(stored));
    }
    if let Some(value) = first_rounded(stored, wanted)? {
        return exec_err!(
            "{value} would be rounded as the doubles of the other files\nhelp: {CAST_HELP}"
        );
    }
    cast_column(stored, wanted, &CastOptions { safe: false, ..CastOptions::default() })
}

/// An integer in `stored`, or in its lists and structs, that a cast to `wanted` would change.
fn first_rounded(stored: &ArrayRef, wanted: &DataType) -> Result<Option<i128>> {
    use DataType::{FixedSizeList, LargeList, List, Struct};
    match (stored.data_type(), wanted) {
        (own, _) if own.is_integer() && wanted.is_floating() => {
            let wide = DataType::Decimal128(20, 0);
            let [exact, floats] = [cast(stored, &wide)?, cast(stored, wanted)?];
            let floats = cast(&floats, &DataType::Float64)?;
            let pairs = (exact.as_primitive::<Decimal128Type>().iter())
                .zip(floats.as_primitive::<Float64Type>().values());
            Ok(pairs.filter_map(|(exact, float)| exact.filter(|it| *it != *float as i128)).next())
        }
        (
            List(own) | LargeList(own) | FixedSizeList(own, _),
            List(item) | LargeList(item) | FixedSizeList(item, _),
        ) => {
            let lists = cast(stored, &LargeList(Arc::clone(own)))?;
            let lists = lists.as_list::<i64>();
            let [start, end] = [0, lists.len()].map(|row| lists.offsets()[row] as usize);
            first_rounded(&lists.values().slice(start, end - start), item.data_type())
        }
        (Struct(_), Struct(fields)) => {
            let member = |field: &Arc<Field>| {
                let values = stored.as_struct().column_by_name(field.name())?;
                first_rounded(values, field.data_type()).transpose()
            };
            fields.iter().find_map(member).transpose()
        }
        _ => Ok(None),
    }
}
