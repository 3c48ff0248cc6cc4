//! Planning set operations, `VALUES` and shared common tables, which the binder has made derived tables.
//!
//! DataFusion settles a union's types only after the query around it has been planned with those of the
//! first operand, and its `EXCEPT ALL` and `INTERSECT ALL` do not count copies.

use std::sync::Arc;

use craton_dialect::DialectPlanner;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema, Result, plan_datafusion_err, plan_err};
use datafusion::functions::core::expr_fn::{coalesce, least};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::functions_nested::range::range_udf;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::type_coercion::binary::type_union_coercion;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, Union, Values, cast, ident,
    lit, when,
};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier, TableFactor};

use crate::syntax::{self, derived};

/// The alias of a common table's query, if the table is used more than once.
pub(crate) const SHARED: &str = "shared common table";
/// The alias of a subquery that is used as a value.
pub(crate) const VALUE: &str = "scalar subquery";

/// Plans the derived tables that [`bind_names`](crate::bind_names) leaves.
#[derive(Debug)]
pub struct DerivedTables {
    /// Decides common types and casts.
    pub dialect: DialectPlanner,
    /// Makes every copy of a plan give the same rows.
    pub share: fn(LogicalPlan) -> LogicalPlan,
    /// Makes the columns of a plan nullable.
    pub nullable: fn(LogicalPlan) -> Result<LogicalPlan>,
    /// Removes the unique keys that DataFusion wrongly infers for a plan.
    pub without_keys: fn(LogicalPlan) -> Result<LogicalPlan>,
}

impl RelationPlanner for DerivedTables {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let PlannedRelation { plan, alias } = match self.plan_own(relation, context)? {
            RelationPlanning::Planned(planned) => *planned,
            RelationPlanning::Original(mut relation) => {
                // `context.plan` calls this planner again. With no alias, the relation then goes on to the others.
                let alias = match &mut *relation {
                    TableFactor::Derived { alias, .. }
                    | TableFactor::Table { alias, args: None, .. } => alias.take(),
                    _ => None,
                };
                if alias.is_none() {
                    return Ok(RelationPlanning::Original(relation));
                }
                PlannedRelation::new(context.plan(*relation)?, alias)
            }
        };
        let plan = (self.without_keys)(plan)?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

fn is_own(body: &SetExpr) -> bool {
    use SetQuantifier::{All, Distinct, None};
    matches!(
        body,
        SetExpr::Values(_) | SetExpr::SetOperation { set_quantifier: All | Distinct | None, .. }
    )
}

impl DerivedTables {
    fn plan_own(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        // The binder has put in `alias.at` the name for the column of `unnest`, in case it has only one.
        if let TableFactor::UNNEST { alias, .. } = &mut relation
            && let Some(mut alias) = alias.take_if(|alias| alias.at.is_some())
        {
            let plan = context.plan(relation)?;
            if let Some(name) = alias.at.take()
                && plan.schema().fields().len() == 1
            {
                alias.columns.push(syntax::column_alias(&name.value));
            }
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
                plan,
                Some(alias),
            ))));
        }
        let TableFactor::Derived { subquery, alias, .. } = &mut relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let name = alias.as_ref().map(|alias| alias.name.value.as_str());
        let plan = if name == Some(SHARED) {
            let plan = context.plan(derived(syntax::take_query(subquery), None))?;
            craton_types::check_plan_size(&plan)?;
            (self.share)(plan)
        } else if name == Some(craton_dialect::SUMMARY) {
            let rows = context.plan(derived(syntax::take_query(subquery), None))?;
            crate::summary::plan(rows, &self.dialect)?
        } else if name == Some(VALUE) {
            (self.nullable)(context.plan(derived(syntax::take_query(subquery), None))?)?
        } else if syntax::is_bare(subquery) && is_own(&subquery.body) {
            self.set(syntax::take_body(&mut subquery.body), context)?
        } else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.take()))))
    }

    fn set(&self, body: SetExpr, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
        let (operator, quantifier) = match body {
            SetExpr::Values(values) => return self.values(values, context),
            SetExpr::SetOperation { op, set_quantifier, .. } if is_own(&body) => {
                (op, set_quantifier)
            }
            other => return context.plan(derived(syntax::query(other), None)),
        };
        // A chain of unions is one union, however long it is.
        let mut operands = Vec::new();
        let mut unseen = vec![(body, true)];
        while let Some((next, is_top)) = unseen.pop() {
            match next {
                SetExpr::SetOperation { left, right, op, set_quantifier }
                    if is_top
                        || (op, operator, set_quantifier)
                            == (SetOperator::Union, SetOperator::Union, quantifier) =>
                {
                    unseen.extend([(*right, false), (*left, false)]);
                }
                operand => operands.push(self.set(operand, context)?),
            }
        }
        let operands = self.align(operands, operator)?;
        let keeps_copies = quantifier == SetQuantifier::All;
        match operator {
            SetOperator::Union if keeps_copies => union(operands)?.build(),
            SetOperator::Union => union(operands)?.distinct()?.build(),
            _ => by_counting(operands, operator == SetOperator::Intersect, keeps_copies),
        }
    }

    /// The operands, with each column in the type that they have in common and under the first operand's name.
    fn align(&self, operands: Vec<LogicalPlan>, operator: SetOperator) -> Result<Vec<LogicalPlan>> {
        let first = Arc::clone(operands[0].schema());
        let width = first.fields().len();
        if let Some(other) = operands.iter().find(|plan| plan.schema().fields().len() != width) {
            let other = other.schema().fields().len();
            return plan_err!("the queries of a {operator} have {width} and {other} columns");
        }
        let mut types = Vec::new();
        for index in 0..width {
            let values = operands.iter().map(|plan| match plan {
                LogicalPlan::Projection(Projection { expr, .. }) => {
                    let value = expr[index].clone().unalias();
                    stand_in(&value, plan.schema().field(index).data_type())
                }
                _ => of_type(plan.schema().field(index).data_type()),
            });
            types.push(self.common_type(values, &operator.to_string())?);
        }
        let aligned = |plan: LogicalPlan| {
            let mut columns = Vec::new();
            for (index, column) in plan.schema().columns().into_iter().enumerate() {
                let value = self.cast(column.into(), &types[index], plan.schema())?;
                columns.push(value.alias(first.field(index).name()));
            }
            Projection::try_new(columns, Arc::new(plan)).map(LogicalPlan::Projection)
        };
        operands.into_iter().map(aligned).collect()
    }

    fn values(
        &self,
        values: ast::Values,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        let schema = DFSchema::empty();
        let mut rows = Vec::new();
        for row in values.rows {
            let row = row.content.into_iter().map(|value| context.sql_to_expr(value, &schema));
            rows.push(row.collect::<Result<Vec<_>>>()?);
        }
        let width = rows.first().map_or(0, Vec::len);
        if rows.iter().any(|row| row.len() != width) {
            return plan_err!("the rows of VALUES differ in length");
        }
        let mut fields = Vec::new();
        for index in 0..width {
            let cells = rows.iter().map(|row| Ok(row[index].to_field(&schema)?.1));
            let cells = cells.collect::<Result<Vec<_>>>()?;
            let values =
                rows.iter().zip(&cells).map(|(row, it)| stand_in(&row[index], it.data_type()));
            let data_type = self.common_type(values, "VALUES")?;
            for (row, cell) in rows.iter_mut().zip(&cells) {
                if *cell.data_type() != data_type {
                    row[index] = self.cast(std::mem::take(&mut row[index]), &data_type, &schema)?;
                }
            }
            let mut field = Field::new(format!("column{}", index + 1), data_type, true);
            if cells.iter().all(|cell| cell.metadata() == cells[0].metadata()) {
                field.set_metadata(cells[0].metadata().clone());
            }
            fields.push(field);
        }
        let schema =
            Arc::new(DFSchema::from_unqualified_fields(fields.into(), Default::default())?);
        Ok(LogicalPlan::Values(Values { schema, values: rows }))
    }

    /// The type that values have in common, by the rule of `coalesce`: a quoted literal takes on the
    /// type of the others.
    fn common_type(&self, values: impl Iterator<Item = Expr>, clause: &str) -> Result<DataType> {
        let schema = DFSchema::empty();
        let mut kinds: Vec<(DataType, Expr)> = Vec::new();
        for value in values {
            let data_type = value.get_type(&schema)?;
            let is_alike = |(known, other): &(DataType, Expr)| {
                *known == data_type && other.as_literal().is_some() == value.as_literal().is_some()
            };
            if !data_type.is_null() && !kinds.iter().any(is_alike) {
                kinds.push((data_type, value));
            }
        }
        let Some((first, _)) = kinds.first() else { return Ok(DataType::Null) };
        if kinds.iter().all(|(other, _)| other == first) {
            return Ok(first.clone());
        }
        let is_quoted = |(data_type, value): &&(DataType, Expr)| {
            data_type.is_string() && value.as_literal().is_some()
        };
        let typed: Vec<_> = kinds.iter().filter(|kind| !is_quoted(kind)).collect();
        if let [(only, _)] = typed[..] {
            return Ok(only.clone());
        }
        // DataFusion would take a number for a count of days or ticks.
        let find = |is: fn(&DataType) -> bool| typed.iter().map(|(of, _)| of).find(|of| is(of));
        if let (Some(number), Some(time)) =
            (find(DataType::is_numeric), find(DataType::is_temporal))
        {
            return plan_err!("a column of {clause} cannot hold both {number} and {time}");
        }
        if !typed.iter().any(|(data_type, _)| data_type.is_string()) {
            let first = coalesce(typed.iter().map(|(_, value)| value.clone()).collect());
            let planned = self.dialect.plan_expr(first, &schema);
            if let Ok(data_type) = planned.and_then(|first| first.get_type(&schema)) {
                return Ok(data_type);
            }
        }
        kinds.iter().try_fold(first.clone(), |common, (other, _)| {
            type_union_coercion(&common, other).ok_or_else(|| {
                plan_datafusion_err!("a column of {clause} cannot hold both {common} and {other}")
            })
        })
    }

    fn cast(&self, value: Expr, to: &DataType, schema: &DFSchema) -> Result<Expr> {
        match value.get_type(schema)? {
            from if from == *to => Ok(value),
            _ if value.as_literal().is_some_and(ScalarValue::is_null) => {
                Ok(lit(ScalarValue::try_new_null(to)?))
            }
            _ => self.dialect.plan_expr(cast(value, to.clone()), schema),
        }
    }
}

/// What stands for `value` when a common type is chosen: a literal as it is, and otherwise only its type.
/// A number counts only by its type too, since its digits say nothing of other values of that type.
fn stand_in(value: &Expr, data_type: &DataType) -> Expr {
    if value.as_literal().is_some() && !data_type.is_numeric() {
        value.clone()
    } else {
        of_type(data_type)
    }
}

/// An expression of which nothing is known but its type.
fn of_type(data_type: &DataType) -> Expr {
    let field = Arc::new(Field::new("value", data_type.clone(), true));
    Expr::OuterReferenceColumn(field, Column::new_unqualified("value"))
}

fn union(operands: Vec<LogicalPlan>) -> Result<LogicalPlanBuilder> {
    let union = Union::try_new_with_loose_types(operands.into_iter().map(Arc::new).collect())?;
    Ok(LogicalPlan::Union(union).into())
}

/// `INTERSECT` or `EXCEPT`, from how many copies of each row the two operands have.
fn by_counting(
    operands: Vec<LogicalPlan>,
    is_intersection: bool,
    keeps_copies: bool,
) -> Result<LogicalPlan> {
    const IS_LEFT: &str = "__is_left";
    const COPIES: &str = "__copies";
    let columns: Vec<Expr> = operands[0].schema().columns().into_iter().map(Expr::from).collect();
    let mut tagged = Vec::new();
    for (plan, tag) in operands.into_iter().zip([Some(true), None]) {
        let tag = lit(ScalarValue::Boolean(tag)).alias(IS_LEFT);
        let all = columns.iter().cloned().chain([tag]);
        tagged.push(LogicalPlanBuilder::from(plan).project(all)?.build()?);
    }
    let counts = [count(ident(IS_LEFT)).alias("__left"), count(lit(1)).alias("__both")];
    let counted = union(tagged)?.aggregate(columns.clone(), counts)?;
    let left = ident("__left");
    let right = ident("__both") - left.clone();
    let copies = match (is_intersection, keeps_copies) {
        (true, _) => least(vec![left, right]),
        (false, true) => left - right,
        (false, false) => when(right.eq(lit(0i64)), left).otherwise(lit(0i64))?,
    };
    let mut rows = counted.filter(copies.clone().gt(lit(0i64)))?;
    if keeps_copies {
        let repeats = range_udf().call(vec![copies]).alias(COPIES);
        rows = rows.project(columns.iter().cloned().chain([repeats]))?.unnest_column(COPIES)?;
    }
    rows.project(columns)?.build()
}
