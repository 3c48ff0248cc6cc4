//! Fitting appended rows to the columns that their target has already.
//!
//! Columns are matched by name, and put in the target's order. A number or a time takes the
//! target's type if that keeps its value. Any other difference is an error.

use std::sync::Arc;

use craton_storage::Format;
use craton_types::{GeometryType, geoarrow, type_name};
use datafusion::arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_err, plan_err};

use super::{CsvGeometry, Target};

/// How much the types that a reader finds say about those that were written.
#[derive(Clone, Copy, PartialEq)]
enum Typing {
    /// They are the same.
    Exact,
    /// The format holds as text whatever it has no type for.
    Coerced,
    /// They are inferred from the values, so only the names can be compared.
    Inferred,
}

impl Typing {
    fn of(format: Format) -> Self {
        match format.family() {
            Format::Parquet | Format::Arrow => Self::Exact,
            Format::Csv | Format::GeoJson => Self::Inferred,
            _ => Self::Coerced,
        }
    }
}

/// Gives batches the columns of the target that they are appended to.
pub(crate) struct Conformer {
    /// The columns as they are appended.
    pub schema: SchemaRef,
    /// For each of those, its index in the query's rows.
    sources: Vec<usize>,
    target: String,
}

impl Conformer {
    /// Matches the query's columns `own` with the target's columns `old`. Geometry is GeoArrow in both.
    pub fn new(own: &Schema, old: &Schema, target: &Target) -> Result<Self> {
        let name = &target.name;
        let typing = Typing::of(target.format);
        let mut sources = Vec::new();
        let mut fields = Vec::new();
        for old_field in old.fields() {
            let is_key = target.options.partition_by.contains(old_field.name());
            let typing = if is_key { Typing::Exact } else { typing };
            match counterpart(old_field, old, own).filter(|index| !sources.contains(index)) {
                Some(index) => {
                    sources.push(index);
                    fields.push(fitted(own.field(index), old_field, typing, target)?);
                }
                None if typing == Typing::Inferred && is_derived(old_field, target) => {}
                None => {
                    let column = old_field.name();
                    return plan_err!(
                        "{name} has a column {column}, which the new rows lack\nhelp: add it, as in NULL AS {column}"
                    );
                }
            }
        }
        for (index, field) in own.fields().iter().enumerate() {
            if sources.contains(&index) {
                continue;
            }
            // A CSV column that holds only NULLs is not recognized as geometry.
            if !(target.format.family() == Format::Csv && is_geometry(field)) {
                return plan_err!(
                    "{name} has no column {}\nhelp: leave it out, or write a new target",
                    field.name()
                );
            }
            sources.push(index);
            fields.push(Field::clone(field));
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, own.metadata().clone()));
        Ok(Self { schema, sources, target: name.clone() })
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let column = |(field, index): (&FieldRef, &usize)| self.column(batch.column(*index), field);
        let columns = self.schema.fields().iter().zip(&self.sources).map(column);
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_>>()?)?)
    }

    fn column(&self, own: &ArrayRef, field: &Field) -> Result<ArrayRef> {
        let wanted = field.data_type();
        if own.data_type() == wanted {
            return Ok(Arc::clone(own));
        }
        if own.data_type().is_null() {
            return Ok(new_null_array(wanted, own.len()));
        }
        let fitted = cast(own, wanted)?;
        let back = cast(&fitted, own.data_type())?;
        if *back == **own {
            return Ok(fitted);
        }
        let row = (0..own.len()).find(|row| *back.slice(*row, 1) != *own.slice(*row, 1));
        exec_err!(
            "column {} of {} is {}, which cannot hold {}\nhelp: cast or round the new values",
            field.name(),
            self.target,
            type_name(wanted),
            array_value_to_string(own, row.unwrap_or_default())?
        )
    }
}

fn geometry_type(field: &Field) -> Option<GeometryType> {
    geoarrow::type_of(field).ok().flatten()
}

fn is_geometry(field: &Field) -> bool {
    geometry_type(field).is_some()
}

/// The index in `own` of the column that goes into `field`: the one of its name, or else the only
/// geometry that no other name claims.
fn counterpart(field: &Field, old: &Schema, own: &Schema) -> Option<usize> {
    let is_unclaimed = |it: &FieldRef| old.index_of(it.name()).is_err();
    let only = |is_wanted: &dyn Fn(&FieldRef) -> bool| {
        let mut found = (0..own.fields().len()).filter(|index| {
            is_unclaimed(&own.fields()[*index]) && is_wanted(&own.fields()[*index])
        });
        found.next().filter(|_| found.next().is_none())
    };
    let has_one_geometry = old.fields().iter().filter(|it| is_geometry(it)).count() == 1;
    (own.index_of(field.name()).ok())
        .or_else(|| only(&|it| it.name().eq_ignore_ascii_case(field.name())))
        .or_else(|| only(&|it| has_one_geometry && is_geometry(field) && is_geometry(it)))
}

/// Whether a text file's column may have been made by its reader or its writer from other columns.
fn is_derived(field: &Field, target: &Target) -> bool {
    let is_ordinate = ["longitude", "latitude", "x", "y"].contains(&field.name().as_str());
    is_geometry(field) || (is_ordinate && target.options.csv_geometry == Some(CsvGeometry::Xy))
}

/// The field as which the column `own` is appended to the column `old`.
fn fitted(own: &Field, old: &Field, typing: Typing, target: &Target) -> Result<Field> {
    let as_it_is = Ok(own.clone().with_name(old.name()).with_nullable(true));
    let as_the_old = Ok(old.clone().with_nullable(true));
    let refuse = |ours: &dyn std::fmt::Display, theirs: &dyn std::fmt::Display, help: &str| {
        let (column, name) = (old.name(), &target.name);
        plan_err!("column {column} is {theirs} in {name}, but {ours} in the new rows\nhelp: {help}")
    };
    let (own_type, old_type) = (own.data_type(), old.data_type());
    match (geometry_type(own), geometry_type(old)) {
        (Some(ours), Some(theirs)) => {
            // Few text formats record a CRS, and few formats of any kind record the edges.
            let is_unsure =
                typing == Typing::Inferred && (ours.crs.is_none() || theirs.crs.is_none());
            if ours.crs != theirs.crs && !is_unsure {
                return refuse(
                    &ours,
                    &theirs,
                    "give them its CRS with ST_Transform, or ST_SetSRID if it is unknown",
                );
            }
            if ours.edges != theirs.edges && typing == Typing::Exact {
                return refuse(&ours, &theirs, "cast them");
            }
            return as_it_is;
        }
        _ if typing == Typing::Inferred => return as_it_is,
        _ if own_type.is_null() => return as_the_old,
        (Some(_), None) if typing == Typing::Coerced && old_type.is_string() => return as_it_is,
        (Some(ours), None) => return refuse(&ours, &type_name(old_type), "cast them"),
        (None, Some(theirs)) => return refuse(&type_name(own_type), &theirs, "cast them"),
        (None, None) => {}
    }
    let has_own_type =
        own_type.is_integer() || own_type.is_floating() || *own_type == DataType::Boolean;
    match (own_type, old_type) {
        (DataType::Timestamp(..), DataType::Timestamp(..))
            if target.format == Format::GeoPackage =>
        {
            as_it_is
        }
        (DataType::Timestamp(_, ours), DataType::Timestamp(_, theirs))
            if ours.is_some() == theirs.is_some() =>
        {
            if typing == Typing::Exact {
                as_the_old
            } else {
                as_it_is
            }
        }
        _ if type_name(own_type) == type_name(old_type) => as_it_is,
        _ if own_type.is_numeric() && old_type.is_numeric() => as_the_old,
        _ if typing == Typing::Coerced && old_type.is_string() && !has_own_type => as_it_is,
        _ => refuse(&type_name(own_type), &type_name(old_type), "cast them"),
    }
}
