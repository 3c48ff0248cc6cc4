//! Making columns of the members of structs.

use craton_types::GeometryType;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, when};

/// The plan with a column `a.b` for each member `b` of a struct `a`, at any depth.
pub(crate) fn structs(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut columns = Vec::new();
    for (qualifier, field) in plan.schema().iter() {
        let mut found = Vec::new();
        members(
            Expr::from((qualifier, field)),
            field.name().clone(),
            field.data_type(),
            &mut found,
        )?;
        columns.extend(found.into_iter().map(|(expr, name)| match expr {
            Expr::Column(_) => expr,
            member => member.alias_qualified(qualifier.cloned(), name),
        }));
    }
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}

fn members(
    value: Expr,
    name: String,
    data_type: &DataType,
    found: &mut Vec<(Expr, String)>,
) -> Result<()> {
    match data_type {
        DataType::Struct(fields) if GeometryType::of(data_type).is_none() => {
            fields.iter().try_for_each(|field| {
                // Under a NULL struct, a non-nullable member holds an arbitrary value.
                let member =
                    when(value.clone().is_not_null(), value.clone().field(field.name().as_str()))
                        .end()?;
                members(member, format!("{name}.{}", field.name()), field.data_type(), found)
            })
        }
        _ => {
            found.push((value, name));
            Ok(())
        }
    }
}
