//! Rows as a vector tile.

use craton_analysis::vector_tile::{Layer, Value};
use craton_geometry::{Geometry, limit};
use craton_macros::sql_function;
use craton_types::{GeometryType, query_error, unwrap_wkb};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, ListArray, StructArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type, UInt64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use crate::declare::{Argument, Call, ParameterType};

/// A whole column of lists of rows.
#[derive(Debug, Clone)]
struct RowLists<'a>(&'a ListArray);

impl<'a> Argument<'a> for RowLists<'a> {
    const TYPE: ParameterType = ParameterType::RowList;
    type Column = &'a ListArray;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        call.array(position).as_list()
    }

    fn value(lists: &Self::Column, _: usize) -> Result<Self> {
        Ok(Self(lists))
    }
}

/// The rows as one layer of a Mapbox Vector Tile. `row` is a table's name or a struct. Its first
/// geometry column, or the one named, must be in tile coordinates: see `ST_AsMVTGeom`. The column
/// `id_name` gives the features' ids, and every other column a property. The defaults are `'default'`
/// and 4096. Join layers with `||`.
#[sql_function(
    names("ST_AsMVT"),
    aggregate = InOrder,
    columns,
    example(
        "encode(ST_AsMVT(t, 'a'), 'hex') FROM (SELECT ST_Point(25, 17) AS geometry) t",
        "1a110a01611207180122030932222880207802"
    )
)]
fn st_asmvt(
    row: RowLists<'_>,
    name: Option<&str>,
    extent: Option<i64>,
    geometry_name: Option<&str>,
    id_name: Option<&str>,
) -> Result<BinaryViewArray> {
    let extent = limit::between("the extent", extent.unwrap_or(4096), 1, i32::MAX.into());
    let extent = extent.map_err(query_error)? as u32;
    let columns = Columns::of(row.0.values().as_struct(), geometry_name, id_name)?;
    let tile = |ends: &[i32]| {
        let mut layer = Layer::default();
        (ends[0]..ends[1]).try_for_each(|row| columns.add(row as usize, &mut layer))?;
        Ok(Some(layer.finish(name.unwrap_or("default"), extent, &columns.keys)))
    };
    row.0.value_offsets().windows(2).map(tile).collect()
}

struct Columns<'a> {
    geometries: BinaryViewArray,
    ids: Option<ArrayRef>,
    keys: Vec<&'a str>,
    properties: Vec<ArrayRef>,
}

impl<'a> Columns<'a> {
    fn of(
        rows: &'a StructArray,
        geometry_name: Option<&str>,
        id_name: Option<&str>,
    ) -> Result<Self> {
        let mut columns: Vec<_> = rows.column_names().into_iter().zip(rows.columns()).collect();
        let mut take = |kind: &str, name: Option<&str>, is_kind: fn(&DataType) -> bool| {
            let position = columns.iter().position(|(own_name, column)| {
                is_kind(column.data_type()) && name.is_none_or(|name| name == *own_name)
            });
            position.map(|position| columns.remove(position).1).ok_or_else(|| {
                let named = name.map_or(String::new(), |name| format!(" named {name:?}"));
                exec_datafusion_err!("the row has no {kind} column{named}")
            })
        };
        let geometries =
            take("geometry", geometry_name, |of_type| GeometryType::of(of_type).is_some())?;
        let ids =
            id_name.map(|name| take("integer", Some(name), DataType::is_integer)).transpose()?;
        let property = |(name, column): &(&str, &ArrayRef)| {
            let to = match column.data_type() {
                same @ (DataType::Boolean | DataType::Float32 | DataType::UInt64) => same.clone(),
                integer if integer.is_integer() => DataType::Int64,
                number if number.is_numeric() => DataType::Float64,
                other if other.is_nested() || other.is_binary() => {
                    return exec_err!(
                        "a tile cannot hold the column {name}\n\
                         help: leave it out, or make it a number, a boolean or text"
                    );
                }
                _ => DataType::Utf8View,
            };
            Ok(cast(column, &to)?)
        };
        Ok(Self {
            geometries: unwrap_wkb(geometries)?,
            // A negative id becomes NULL, and its feature has none, as in PostGIS.
            ids: ids.map(|ids| cast(ids, &DataType::UInt64)).transpose()?,
            keys: columns.iter().map(|(name, _)| *name).collect(),
            properties: columns.iter().map(property).collect::<Result<_>>()?,
        })
    }

    fn add(&self, row: usize, layer: &mut Layer) -> Result<()> {
        if self.geometries.is_null(row) {
            return Ok(());
        }
        let ids = self.ids.as_ref().filter(|ids| ids.is_valid(row));
        let id = ids.map(|ids| ids.as_primitive::<UInt64Type>().value(row));
        let present = self.properties.iter().enumerate().filter(|(_, column)| column.is_valid(row));
        let properties = present.map(|(key, column)| (key, value_at(column, row)));
        let geometry = Geometry::parse(self.geometries.value(row));
        geometry.and_then(|geometry| layer.add(id, geometry, properties)).map_err(query_error)
    }
}

fn value_at(column: &ArrayRef, row: usize) -> Value<'_> {
    match column.data_type() {
        DataType::Boolean => Value::Boolean(column.as_boolean().value(row)),
        DataType::Float32 => Value::Float(column.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => Value::Double(column.as_primitive::<Float64Type>().value(row)),
        DataType::UInt64 => Value::Unsigned(column.as_primitive::<UInt64Type>().value(row)),
        DataType::Int64 => Value::Signed(column.as_primitive::<Int64Type>().value(row)),
        _ => Value::Text(column.as_string_view().value(row)),
    }
}
