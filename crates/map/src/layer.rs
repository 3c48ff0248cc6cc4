//! Cutting a query down to what a map needs of it, and reading its batches.

use std::sync::Arc;

use craton::Query;
use craton_functions::expr;
use craton_geometry::{Geometry, Kind};
use craton_types::{Crs, Edges, GeometryType, Transformation, unwrap_wkb};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Column, Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, cast, lit};
use datafusion::prelude::DataFrame;

use crate::options::MapOptions;

const LONGITUDES: [&str; 3] = ["longitude", "lon", "lng"];
const LATITUDES: [&str; 2] = ["latitude", "lat"];
/// The names under which a point's ordinates are carried up through a plan.
const XY: [&str; 2] = ["__map_x", "__map_y"];
/// Great circles are drawn to within this many metres.
const ARC_METRES: f64 = 100.0;

pub struct Layer {
    /// A query whose columns are the geometry, or x and y, and then perhaps the value.
    pub query: Query,
    pub value_name: Option<String>,
    pub reader: Reader,
}

/// Turns a layer's batches into geometry in the map's CRS.
#[derive(Clone)]
pub struct Reader {
    transformation: Option<Transformation>,
    has_value: bool,
    /// Whether points are drawn one by one in their values' colours, rather than counted.
    pub colors_points: bool,
}

#[derive(Clone)]
pub enum Geometries {
    /// NULL is NaN.
    Points([ScalarBuffer<f64>; 2]),
    Wkb(BinaryViewArray),
}

pub struct Shapes {
    pub geometries: Geometries,
    /// `Float64` or `Utf8`.
    pub values: Option<ArrayRef>,
}

/// Where a query has its geometry.
#[derive(Clone)]
enum GeometrySource {
    Geometry(String, GeometryType),
    LonLat([String; 2]),
}

impl GeometrySource {
    fn of(query: &Query) -> Result<Self> {
        let schema = query.own_schema();
        let main = query.main_geometry();
        let fields = || schema.fields().iter();
        let geometries =
            fields().filter_map(|field| Some((field.name(), GeometryType::of(field.data_type())?)));
        if let Some((name, of_type)) =
            geometries.min_by_key(|(name, _)| Some(*name) != main.as_ref())
        {
            return Ok(Self::Geometry(name.clone(), of_type));
        }
        let find = |names: &[&str]| fields().find(|field| is_among(field.name(), names));
        match (find(&LONGITUDES), find(&LATITUDES)) {
            (Some(x), Some(y)) => Ok(Self::LonLat([x.name().clone(), y.name().clone()])),
            _ => plan_err!(
                "the query has no geometry to draw\nhelp: select one, such as ST_Point(x, y)"
            ),
        }
    }
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// The layers, and the CRS that they are drawn in.
pub fn plan(
    queries: Vec<Query>,
    options: &MapOptions,
) -> craton::Result<(Vec<Layer>, Option<Crs>)> {
    let mut layers = Vec::new();
    let mut map_crs = options.crs.clone();
    for query in queries {
        let schema = query.own_schema();
        let source = GeometrySource::of(&query)?;
        let crs = match &source {
            GeometrySource::Geometry(_, of_type) => of_type.crs.clone(),
            GeometrySource::LonLat(_) => Some(Crs::lon_lat()),
        };
        if crs.is_none() && options.crs.is_some() {
            let help = "name it, as in ST_Point(lon, lat, 4326) or ST_SetSRID(geometry, 4326)";
            return Err(plan_datafusion_err!(
                "a geometry of unknown CRS cannot be projected\nhelp: {help}"
            )
            .into());
        }
        map_crs = map_crs.or(crs.clone());
        let ends = crs.as_ref().zip(map_crs.as_ref()).filter(|(from, to)| from != to);
        let transformation = ends.map(|(from, to)| Transformation::new(from, to)).transpose()?;

        let chosen = options.color_by.as_deref().and_then(|name| {
            let found = schema.fields().iter().filter(|field| is_among(field.name(), &[name]));
            found.min_by_key(|field| field.name() != name).map(|field| field.name().clone())
        });
        let numbers = schema.fields().iter().filter(|field| field.data_type().is_numeric());
        let value_name = match &numbers.collect::<Vec<_>>()[..] {
            [only] if options.color_by.is_none() => Some(only.name().clone()),
            _ => chosen.clone(),
        };
        let value = value_name.clone();
        let colors_points = chosen.is_some();
        let query =
            query.then(move |frame| select(frame, &source, value.as_deref(), colors_points))?;
        let has_value = query.own_schema().field_with_name("value").is_ok();

        let reader = Reader { transformation, has_value, colors_points };
        layers.push(Layer { query, value_name: if has_value { value_name } else { None }, reader });
    }
    if let Some(name) = &options.color_by
        && !layers.iter().any(|layer| layer.reader.colors_points)
    {
        return Err(plan_datafusion_err!("there is no column {name} to colour by").into());
    }
    Ok((layers, map_crs))
}

fn select(
    mut frame: DataFrame,
    source: &GeometrySource,
    value: Option<&str>,
    colors_points: bool,
) -> Result<DataFrame> {
    // Columns are found by name, since a text file whose schema is inferred again may have more of
    // them.
    let schema = frame.schema().clone();
    let find = |name: &str| {
        let found = schema.iter().find(|(_, field)| field.name() == name);
        found.ok_or_else(|| plan_datafusion_err!("there is no column {name}"))
    };
    let as_xy = |xy: [Expr; 2]| {
        xy.into_iter().zip(XY).map(|(it, name)| cast(it, DataType::Float64).alias(name)).collect()
    };
    let mut columns: Vec<Expr> = match source {
        GeometrySource::LonLat([x, y]) => as_xy([find(x)?.into(), find(y)?.into()]),
        GeometrySource::Geometry(name, of_type) => {
            let column = Column::from(find(name)?);
            match with_xy(frame.logical_plan(), schema.index_of_column(&column)?)? {
                Some(plan) => {
                    frame = DataFrame::new(frame.into_parts().0, plan);
                    as_xy(XY.map(unqualified))
                }
                None if of_type.edges == Edges::Spherical => {
                    let tessellate = frame.registry().udf("st_tessellategeom")?;
                    vec![tessellate.call(vec![column.into(), lit(ARC_METRES)]).alias("geometry")]
                }
                None => vec![Expr::from(column).alias("geometry")],
            }
        }
    };
    if let Some(name) = value
        && (colors_points || columns.len() == 1)
    {
        let column = find(name)?;
        let as_type = match column.1.data_type() {
            number if number.is_numeric() => DataType::Float64,
            nested if nested.is_nested() => {
                return plan_err!(
                    "the column {name} cannot colour a map\nhelp: choose numbers or text"
                );
            }
            _ => DataType::Utf8,
        };
        columns.push(cast(column.into(), as_type).alias("value"));
    }
    frame.select(columns)
}

fn unqualified(name: &str) -> Expr {
    Column::new_unqualified(name).into()
}

/// If the column at `index` is only built from an x and a y, the plan with those as two more
/// columns. The points are then never built, unless the query itself needs them.
fn with_xy(plan: &LogicalPlan, index: usize) -> Result<Option<LogicalPlan>> {
    match plan {
        LogicalPlan::Projection(Projection { expr: items, input, .. }) => {
            let point = items[index].clone().unalias();
            let (xy, input) = match (expr::as_xy(&point), &point) {
                (Some(xy), _) => (xy.map(Expr::clone), Arc::clone(input)),
                (None, Expr::Column(column)) => {
                    match with_xy(input, input.schema().index_of_column(column)?)? {
                        Some(input) => (XY.map(unqualified), Arc::new(input)),
                        None => return Ok(None),
                    }
                }
                _ => return Ok(None),
            };
            let xy = xy.into_iter().zip(XY).map(|(ordinate, name)| ordinate.alias(name));
            let projection = Projection::try_new(items.iter().cloned().chain(xy).collect(), input)?;
            Ok(Some(LogicalPlan::Projection(projection)))
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) | LogicalPlan::Limit(_) => {
            let input = with_xy(plan.inputs()[0], index)?;
            input.map(|input| plan.with_new_exprs(plan.expressions(), vec![input])).transpose()
        }
        _ => Ok(None),
    }
}

impl Reader {
    pub fn read(&self, batch: &RecordBatch) -> Result<Shapes> {
        let (columns, value) =
            batch.columns().split_at(batch.num_columns() - usize::from(self.has_value));
        let geometries = match (columns, &self.transformation) {
            ([x, y], None) => Geometries::Points([x, y].map(ordinates)),
            ([x, y], Some(transformation)) => {
                let [mut x, mut y] = [x, y].map(|column| ordinates(column).to_vec());
                let halves = x.iter_mut().zip(&mut y).filter(|(x, y)| x.is_nan() || y.is_nan());
                halves.for_each(|(x, y)| (*x, *y) = (f64::NAN, f64::NAN));
                transformation.points(&mut x, &mut y)?;
                Geometries::Points([x.into(), y.into()])
            }
            (_, None) => Geometries::Wkb(unwrap_wkb(&columns[0])?),
            (_, Some(to_map)) => Geometries::Wkb(to_map.geometries(&unwrap_wkb(&columns[0])?)?),
        };
        Ok(Shapes { geometries, values: value.first().cloned() })
    }
}

fn ordinates(column: &ArrayRef) -> ScalarBuffer<f64> {
    let numbers = column.as_primitive::<Float64Type>();
    match numbers.null_count() {
        0 => numbers.values().clone(),
        _ => numbers.iter().map(|number| number.unwrap_or(f64::NAN)).collect(),
    }
}

/// What colours a row.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Missing,
    Number(f64),
    Category(&'a str),
}

impl Shapes {
    pub fn value(&self, row: usize) -> Value<'_> {
        let Some(values) = self.values.as_ref().filter(|values| values.is_valid(row)) else {
            return Value::Missing;
        };
        match values.as_primitive_opt::<Float64Type>().map(|numbers| numbers.value(row)) {
            Some(number) if number.is_finite() => Value::Number(number),
            Some(_) => Value::Missing,
            None => Value::Category(values.as_string::<i32>().value(row)),
        }
    }
}

pub fn is_points(geometry: Geometry<'_>) -> bool {
    matches!(geometry.kind(), Kind::Point | Kind::MultiPoint)
}

#[cfg(test)]
mod tests {
    use datafusion::physical_plan::displayable;

    use super::*;

    #[tokio::test]
    async fn points_from_x_and_y_are_never_built() {
        let session = craton::Session::new().unwrap();
        let view =
            "CREATE VIEW pings AS SELECT i, ST_Point(i, i % 7, 4326) AS g FROM range(9) t(i)";
        let airports = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/data/airports.csv");
        session.sql(view).await.unwrap();
        for sql in
            ["SELECT * FROM pings WHERE i > 2 LIMIT 5", &format!("SELECT * FROM '{airports}'")]
        {
            let query = session.sql(sql).await.unwrap();
            let source = GeometrySource::of(&query).unwrap();
            let query = query.then(move |frame| select(frame, &source, None, false)).unwrap();
            let plan = query.physical_plan().await.unwrap();
            let plan = displayable(plan.as_ref()).indent(true).to_string();
            assert!(plan.contains(XY[0]) && !plan.contains("st_point"), "{plan}");
        }
    }
}
