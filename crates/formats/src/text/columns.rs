//! The columns of a table of text files.

use std::collections::HashSet;

use craton_types::{Crs, GeometryType};
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::{Result, plan_err};
use serde::{Deserialize, Serialize};

use super::inference::{InferredSchema, Names};
use super::nested_type::NestedType;
use super::warnings::column_warning;
use crate::names::free_name;

/// The name of the geometry column, which no text format supplies.
pub const GEOMETRY: &str = "geometry";

/// The most columns that a table may have.
pub const MAX_COLUMNS: usize = 16_384;

/// What a column holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnType {
    /// `true` and `false`.
    Boolean,
    /// Integers of 64 bits.
    Integer,
    /// Doubles, and the integers that a double holds exactly.
    Double,
    /// Dates.
    Date,
    /// Dates with a time of day.
    Timestamp {
        /// Whether the values have time zones, and so are instants. Such a column's zone is UTC.
        is_instant: bool,
        /// Whether some value has digits that microseconds would lose.
        has_nanoseconds: bool,
    },
    /// Any value, as it is written.
    Text,
    /// Text that is a JSON array or object.
    Json,
    /// Text, because the sample held no value to infer a type from. A later number or date is a
    /// schema mismatch, so that numbers are never compared as text merely because they came late.
    Untyped,
    /// The geometry.
    Geometry,
}

impl ColumnType {
    /// The Arrow type. For a geometry it has no CRS.
    pub(super) fn scalar_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp { is_instant, has_nanoseconds } => DataType::Timestamp(
                if has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
                is_instant.then(|| "UTC".into()),
            ),
            Self::Text | Self::Json | Self::Untyped => DataType::Utf8View,
            Self::Geometry => GeometryType::default().data_type(),
        }
    }
}

/// Where in a record a column's values are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnBinding {
    /// Under the header or key with this index in [`Columns::names`].
    Named(usize),
    FeatureId,
    Geometry,
    /// In each file's own field for x (0) or y (1). The scan produces this column, but the table
    /// hides it.
    Ordinate(usize),
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub binding: ColumnBinding,
    pub column_type: ColumnType,
    /// The list or struct that a column of arrays or objects is read as, in place of JSON text.
    pub nested_type: Option<NestedType>,
    /// The bytes of the sample's values that an Arrow array holds outside its fixed-width views.
    pub heap_bytes: u64,
}

impl Column {
    /// The estimated size in Arrow of the sample's `rows` values.
    pub fn sample_bytes(&self, rows: u64) -> u64 {
        match self.column_type {
            ColumnType::Boolean => rows / 8,
            ColumnType::Date => rows * 4,
            ColumnType::Integer | ColumnType::Double | ColumnType::Timestamp { .. } => rows * 8,
            _ => rows * 16 + self.heap_bytes,
        }
    }
}

/// The columns that a scan can produce.
#[derive(Debug)]
pub struct Columns {
    pub list: Vec<Column>,
    /// The headers or keys that the sample has.
    pub names: Names,
    /// The columns of `list` that hold x and y, if the geometry is a point made from two.
    pub point: Option<[usize; 2]>,
    /// The columns of `list` whose letters, such as `W` and `S`, give that x and y their signs.
    pub hemispheres: [Option<super::geometry::Hemispheres>; 2],
    pub crs: Option<Crs>,
    /// Whether the user named the CRS.
    pub crs_is_given: bool,
}

impl Columns {
    /// A column for each name in `inferred`. The geometry is added later.
    pub fn named(inferred: &InferredSchema) -> Result<Self> {
        if inferred.profiles.len() > MAX_COLUMNS {
            return plan_err!("the table has more than the limit of {MAX_COLUMNS} columns");
        }
        let column = |(index, name): (usize, &str)| Column {
            name: name.to_owned(),
            binding: ColumnBinding::Named(index),
            column_type: inferred.profiles[index].column_type(inferred.is_partial),
            nested_type: NestedType::nested(&inferred.profiles[index], inferred.is_partial),
            heap_bytes: inferred.profiles[index].bytes,
        };
        let list = inferred.names.iter().enumerate().map(column).collect();
        Ok(Self {
            list,
            names: inferred.names.clone(),
            point: None,
            hemispheres: [None, None],
            crs: None,
            crs_is_given: false,
        })
    }

    /// A name like `name` that no column has in any letter case.
    pub fn free_name(&self, name: &str) -> String {
        free_name(name, |name| self.list.iter().any(|c| c.name.eq_ignore_ascii_case(name)))
    }

    /// Drops each column `a` that holds only NULLs, if flattening has made columns such as `a.b`.
    pub fn drop_empty_parents(&mut self, inferred: &InferredSchema) {
        let parents = inferred
            .names
            .iter()
            .flat_map(|name| name.match_indices('.').map(|(end, _)| &name[..end]));
        let parents: HashSet<&str> = parents.collect();
        let is_empty = |column: &Column| matches!(column.binding, ColumnBinding::Named(name) if inferred.profiles[name].is_empty());
        self.list.retain(|column| !(is_empty(column) && parents.contains(column.name.as_str())));
    }

    /// Renames any column that has the geometry's name.
    pub fn make_room_for_geometry(&mut self) {
        if let Some(index) = self.list.iter().position(|column| column.name == GEOMETRY) {
            self.list[index].name = self.free_name(GEOMETRY);
        }
    }

    /// Puts the column of the features' own ids first.
    pub fn add_feature_id(&mut self, column_type: ColumnType, heap_bytes: u64) {
        let is_free = self.free_name("id") == "id";
        let name = self.free_name(if is_free { "id" } else { "feature_id" });
        self.list.insert(
            0,
            Column {
                name,
                binding: ColumnBinding::FeatureId,
                column_type,
                nested_type: None,
                heap_bytes,
            },
        );
    }

    /// Puts the column of the features' geometry last.
    pub fn add_feature_geometry(&mut self, heap_bytes: u64) {
        self.make_room_for_geometry();
        let name = GEOMETRY.to_owned();
        let column_type = ColumnType::Geometry;
        self.list.push(Column {
            name,
            binding: ColumnBinding::Geometry,
            column_type,
            nested_type: None,
            heap_bytes,
        });
    }

    /// The warning, if any, for a query that reads each column.
    pub fn warnings(&self, inferred: &InferredSchema) -> Vec<Option<String>> {
        let of = |column: &Column| match column.binding {
            ColumnBinding::Named(index) => {
                column_warning(&column.name, column.column_type, &inferred.profiles[index])
            }
            _ => None,
        };
        self.list.iter().map(of).collect()
    }

    pub fn geometry_type(&self) -> GeometryType {
        GeometryType::planar(self.crs.clone())
    }

    pub fn schema(&self) -> Schema {
        let field = |column: &Column| {
            if let Some(nested_type) = &column.nested_type {
                return Field::new(&column.name, nested_type.data_type(), true);
            }
            let data_type = match column.column_type {
                ColumnType::Geometry => self.geometry_type().data_type(),
                scalar => scalar.scalar_type(),
            };
            let marks = (column.column_type == ColumnType::Json).then_some(craton_types::JSON_MARK);
            let marks = marks.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
            Field::new(&column.name, data_type, true).with_metadata(marks.collect())
        };
        Schema::new(self.list.iter().map(field).collect::<Vec<_>>())
    }
}

/// The CRS that all the named files share, if any has one. Two different CRSs are an error.
pub fn common_crs<'a>(mut found: impl Iterator<Item = (&'a str, &'a Crs)>) -> Result<Option<Crs>> {
    let Some((file, crs)) = found.next() else { return Ok(None) };
    match found.find(|(_, other)| *other != crs) {
        None => Ok(Some(crs.clone())),
        Some((other_file, other)) => plan_err!(
            "a column has one CRS, but {file} has {crs} and {other_file} has {other}\n\
             help: read the data of each CRS by itself, and bring them together with ST_Transform"
        ),
    }
}
