//! Finding a table's columns, showing them to the binder, and assigning values to them.

use std::collections::HashMap;
use std::sync::Arc;

use craton_catalog::{Column, Definition};
use craton_dialect::DialectPlanner;
use craton_dialect::syntax::normalized;
use craton_functions::expr;
use craton_sql::{ColumnNotes, DECLARED_KIND};
use craton_types::GeometryType;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{
    Constraint, Constraints, DFSchema, FunctionalDependencies, Result, plan_datafusion_err,
};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, cast, lit,
};
use datafusion::sql::sqlparser::ast::Ident;

/// Planned defaults, by their SQL.
pub(crate) type Defaults = HashMap<String, Expr>;

fn noted_field(column: &Column) -> Field {
    let notes =
        ColumnNotes { has_free_scale: column.has_free_scale, alternate: column.alternate.clone() };
    notes.attach_to(column.field.clone())
}

/// A table's columns, as the binder should see them.
pub(crate) fn noted_schema(definition: &Definition) -> SchemaRef {
    Arc::new(Schema::new(definition.columns.iter().map(noted_field).collect::<Vec<_>>()))
}

/// A scan of a table, whose fields tell the binder the other names of its columns.
pub(super) fn with_notes(scan: LogicalPlan, definition: &Definition) -> Result<LogicalPlan> {
    if definition.columns.iter().all(|column| column.alternate.is_none()) {
        return Ok(scan);
    }
    let mut columns: Vec<Expr> = scan.schema().columns().into_iter().map(Expr::from).collect();
    for (value, column) in columns.iter_mut().zip(&definition.columns) {
        let notes = noted_field(column).metadata().into();
        *value = std::mem::take(value).alias_with_metadata(column.name(), Some(notes));
    }
    LogicalPlanBuilder::from(scan).project(columns)?.build()
}

/// A scan of a table, over which `GROUP BY` its primary key may select its other columns.
pub(crate) fn with_primary_key(scan: LogicalPlan, definition: &Definition) -> Result<LogicalPlan> {
    let Some(key) = definition.primary_key() else { return Ok(scan) };
    let key = Constraints::new_unverified(vec![Constraint::PrimaryKey(key.columns.clone())]);
    let dependencies =
        FunctionalDependencies::new_from_constraints(Some(&key), definition.columns.len());
    let schema = DFSchema::clone(scan.schema()).with_functional_dependencies(dependencies)?;
    Ok(LogicalPlan::Projection(Projection::new_from_schema(Arc::new(scan), Arc::new(schema))))
}

/// `value` in the type of `column`. It is rounded only to a scale that was declared.
pub(super) fn convert(
    column: &Column,
    value: Expr,
    dialect: &DialectPlanner,
    schema: &DFSchema,
) -> Result<Expr> {
    let target = column.field.data_type();
    if value.get_type(schema)? == *target {
        Ok(value)
    } else if column.has_free_scale {
        craton_dialect::cast_without_rounding(value, target, column.name(), dialect, schema)
    } else {
        dialect.plan_expr(cast(value, target.clone()), schema)
    }
}

/// Does as [`convert`], and refuses a geometry of another kind than the column was declared with.
pub(super) fn assign(
    column: &Column,
    value: Expr,
    dialect: &DialectPlanner,
    schema: &DFSchema,
) -> Result<Expr> {
    let value = convert(column, value, dialect, schema)?;
    Ok(match column.field.metadata().get(DECLARED_KIND) {
        Some(kind) if GeometryType::of(column.field.data_type()).is_some() => {
            expr::call("st_requiretype", vec![value, lit(kind)])
        }
        _ => value,
    })
}

/// The position of the column that `name` means. As in a query, the exact spelling wins, then the
/// lower-case one, then any letter case, and then PostgreSQL's name for a computed column.
pub(super) fn position(columns: &[Column], name: &Ident) -> Option<usize> {
    let folded = normalized(name);
    let spelled = |spelling: &str| columns.iter().position(|column| column.name() == spelling);
    let is_alike = |column: &Column| {
        name.quote_style.is_none() && column.name().to_lowercase() == name.value.to_lowercase()
    };
    let is_alternate = |column: &Column| column.alternate.as_ref() == Some(&folded);
    spelled(&name.value)
        .or_else(|| spelled(&folded))
        .or_else(|| columns.iter().position(is_alike))
        .or_else(|| columns.iter().position(is_alternate))
}

/// Does as [`position`], and fails if there is no such column.
pub(super) fn required_position(columns: &[Column], name: &Ident) -> Result<usize> {
    position(columns, name).ok_or_else(|| {
        let names: Vec<&str> = columns.iter().map(Column::name).collect();
        plan_datafusion_err!(
            "there is no column {name}\nhelp: the columns are {}",
            names.join(", ")
        )
    })
}
