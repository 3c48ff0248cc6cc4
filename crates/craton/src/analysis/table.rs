//! A table that is the argument of an analysis, and what the analysis reads of it.

use craton_types::GeometryType;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};

/// A column of a result.
#[derive(Clone)]
pub(super) struct Output {
    /// Its name in the operator, which no user's column can clash with.
    pub source: String,
    /// Its name for the user.
    pub name: String,
}

/// One of a function's tables.
pub(super) struct Table {
    plan: LogicalPlan,
    /// What its columns' names in the operator start with.
    prefix: &'static str,
    /// The position of the geometry that is analysed.
    geometry: usize,
    pub geometry_type: GeometryType,
    /// The positions of the columns of numbers that are analysed.
    values: Vec<usize>,
}

impl Table {
    /// The rows of `plan`, with the geometry that is `chosen` or else its main one.
    pub fn new(plan: LogicalPlan, prefix: &'static str, chosen: Option<&str>) -> Result<Self> {
        let main = craton_formats::InheritedMetadata::of(&plan).main_geometry;
        let Some(name) = chosen.or(main.as_deref()) else {
            return plan_err!(
                "the {prefix} table has no geometry column\nhelp: make one, as with ST_Point(lon, lat, 4326)"
            );
        };
        let geometry = position(&plan, name)?;
        let Some(geometry_type) = GeometryType::of(plan.schema().field(geometry).data_type())
        else {
            return plan_err!("column {name} is no geometry\nhelp: cast it with ::geometry");
        };
        Ok(Self { plan, prefix, geometry, geometry_type, values: Vec::new() })
    }

    /// Adds a column of numbers to those that are analysed, and returns its name as the table spells it.
    pub fn add_value(&mut self, name: &str) -> Result<String> {
        let index = position(&self.plan, name)?;
        let field = self.plan.schema().field(index);
        if !(field.data_type().is_numeric() || field.data_type().is_null()) {
            return plan_err!("column {name} holds no numbers\nhelp: cast it to double precision");
        }
        self.values.push(index);
        Ok(field.name().clone())
    }

    fn output(&self, index: usize) -> Output {
        let name = self.plan.schema().field(index).name().clone();
        Output { source: format!("{} column {index}", self.prefix), name }
    }

    /// All its columns.
    pub fn columns(&self) -> Vec<Output> {
        (0..self.plan.schema().fields().len()).map(|index| self.output(index)).collect()
    }

    /// Its geometry, as it was given.
    pub fn geometry(&self) -> Output {
        self.output(self.geometry)
    }

    /// The position of the geometry among its columns.
    pub fn geometry_index(&self) -> usize {
        self.geometry
    }

    /// Its columns but the geometry.
    pub fn attributes(&self) -> Vec<Output> {
        let mut columns = self.columns();
        columns.remove(self.geometry);
        columns
    }

    /// Its attributes, with `suffix` after the names that those of `other` have too.
    pub fn attributes_beside(&self, other: &Self, suffix: &str) -> Vec<Output> {
        let mut attributes = self.attributes();
        let others = other.attributes();
        for attribute in &mut attributes {
            if others.iter().any(|other| other.name == attribute.name) {
                attribute.name += suffix;
            }
        }
        attributes
    }

    /// The operator's input: the geometry, the values, and those of its columns that `outputs` has.
    pub fn into_input(self, outputs: &[Output]) -> Result<LogicalPlan> {
        let column = |index| Expr::Column(Column::from(self.plan.schema().qualified_field(index)));
        let mut columns = vec![column(self.geometry).alias(format!("{} geometry", self.prefix))];
        for (number, index) in self.values.iter().enumerate() {
            let name = format!("{} value {number}", self.prefix);
            columns.push(cast(column(*index), DataType::Float64).alias(name));
        }
        for (index, own) in self.columns().into_iter().enumerate() {
            if outputs.iter().any(|output| output.source == own.source) {
                columns.push(column(index).alias(own.source));
            }
        }
        LogicalPlanBuilder::from(self.plan).project(columns)?.build()
    }
}

/// The position of the column that is spelled as `name`, or else of the only one that is so in another case.
fn position(plan: &LogicalPlan, name: &str) -> Result<usize> {
    let names: Vec<&str> =
        plan.schema().fields().iter().map(|field| field.name().as_str()).collect();
    if let Some(index) = names.iter().position(|known| *known == name) {
        return Ok(index);
    }
    let mut alike = (0..names.len()).filter(|index| names[*index].eq_ignore_ascii_case(name));
    match (alike.next(), alike.next()) {
        (Some(index), None) => Ok(index),
        _ => plan_err!("there is no column {name}\nhelp: the columns are {}", names.join(", ")),
    }
}
