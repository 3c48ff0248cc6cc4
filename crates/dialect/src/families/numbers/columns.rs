//! Columns that take their type from their first rows: those of `CREATE TABLE AS` and of recursion.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{DataType, Int8Type};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, cast, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::sql::sqlparser::ast::{self, SelectItem, SetExpr};

use super::casts::{NUMERIC_COLUMN, cast_to, convert};
use super::digits::Rounding;
use super::exact::{Exact, map_exact, shape_of};
use super::function::Function;
use super::spellings::is_bare_numeric;
use crate::families::family::Scope;
use crate::families::planner::DialectPlanner;
use crate::syntax::{call, take};

pub(super) static FUNCTIONS: &[&Function] = &[
    &CAST_EXACTLY,
    &WITHIN_SCALE,
    // This function marks a cast to `numeric` that gives a column its type. Planning removes it.
    &Function {
        takes_only_numbers: false,
        returns: |types| types[0].clone(),
        ..Function::new("numeric_column", 1, |args| Ok(Arc::clone(&args[0])))
    },
];

/// `cast_exactly(value, NULL of the target type)` fails where it would round.
static CAST_EXACTLY: Function = Function {
    returns: |types| types[1].clone(),
    ..Function::new("cast_exactly", 2, cast_exactly)
};

/// `within_scale(value, scale, name of a column)` is the value. It fails if that has more decimals.
static WITHIN_SCALE: Function = Function {
    takes_only_numbers: false,
    returns: |types| types[0].clone(),
    ..Function::new("within_scale", 3, |args| {
        let scale = args[1].as_primitive::<Int8Type>().value(0);
        check_scale(&args[0], scale, &array_value_to_string(&args[2], 0)?)?;
        Ok(Arc::clone(&args[0]))
    })
};

/// The scale to which a column of this type, or of arrays of it, would round its values.
/// [`NUMERIC_COLUMN`] has none, since it refuses a value that would lose digits.
pub fn rounding_scale(data_type: &DataType) -> Option<i8> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            rounding_scale(item.data_type())
        }
        other if *other == NUMERIC_COLUMN => None,
        other => shape_of(other).map(|(_, scale)| scale),
    }
}

/// Casts `value` to `target`, the type of the table's `column`, and fails where that would round it.
pub fn cast_without_rounding(
    mut value: Expr,
    target: &DataType,
    column: &str,
    dialect: &DialectPlanner,
    schema: &DFSchema,
) -> Result<Expr> {
    let plan_cast = |value: Expr, to: &DataType| dialect.plan_expr(cast(value, to.clone()), schema);
    let Some(scale) = rounding_scale(target) else { return plan_cast(value, target) };
    let checked = |value: Expr| WITHIN_SCALE.call([value, lit(scale), lit(column)]);
    if !target.is_decimal() {
        if value.get_type(schema)?.is_string() {
            value = plan_cast(value, &DataType::new_list(DataType::Utf8View, true))?;
        }
        return plan_cast(checked(value), target);
    }
    // The check goes inside the planned cast, where a literal has all its digits and a float has 15.
    Ok(match plan_cast(value, target)? {
        Expr::ScalarFunction(mut planned) if planned.name() == "cast_number" => {
            planned.args[0] = checked(std::mem::take(&mut planned.args[0]));
            Expr::ScalarFunction(planned)
        }
        lossless => lossless,
    })
}

fn check_scale(values: &ArrayRef, scale: i8, column: &str) -> Result<()> {
    match values.data_type() {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let lists = compute::cast(values, &DataType::List(Arc::clone(item)))?;
            for members in lists.as_list::<i32>().iter().flatten() {
                check_scale(&members, scale, column)?;
            }
            return Ok(());
        }
        other if !other.is_numeric() && !other.is_string() => return Ok(()),
        _ => {}
    }
    let are_kept: Vec<Option<bool>> =
        map_exact(values, |_, x| Some(x.rescale(scale.into(), Rounding::TowardsZero)?.equals(x)))?;
    let Some(row) = are_kept.iter().position(|is_kept| *is_kept == Some(false)) else {
        return Ok(());
    };
    exec_err!(
        "the column {column} would round {}, as it took the scale {scale} from the query that made it\n\
         help: make room for more decimals with ALTER TABLE ... ALTER COLUMN {column} TYPE numeric",
        array_value_to_string(values, row)?
    )
}

/// Makes the columns that `rows` casts to `numeric` wide enough for the fractions of later rows.
pub fn declare_numerics(rows: &mut SetExpr) {
    match rows {
        SetExpr::Select(select) => {
            for item in &mut select.projection {
                if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item
                {
                    declare(expr);
                }
            }
        }
        SetExpr::Values(values) => {
            values.rows.iter_mut().flat_map(|row| row.iter_mut()).for_each(declare);
        }
        SetExpr::Query(query) => declare_numerics(&mut query.body),
        SetExpr::SetOperation { left, .. } => declare_numerics(left),
        _ => {}
    }
}

fn declare(expr: &mut ast::Expr) {
    match expr {
        ast::Expr::Nested(inner) => declare(inner),
        ast::Expr::Cast { data_type, .. } if is_bare_numeric(data_type) => {
            *expr = call("numeric_column", [take(expr)]);
        }
        _ => {}
    }
}

/// A double has no fixed scale already, and a decimal with more digits than the column keeps them.
pub(super) fn plan(value: Expr, scope: &Scope<'_>) -> Expr {
    match scope.type_of(&value).as_ref().and_then(shape_of) {
        Some((precision, scale @ 0..=19)) if i16::from(precision) - i16::from(scale) <= 20 => {
            cast_to(value, &NUMERIC_COLUMN)
        }
        _ => value,
    }
}

fn cast_exactly(args: &[ArrayRef]) -> Result<ArrayRef> {
    let converted = convert(&args[0], args[1].data_type())?;
    let kept: Vec<Option<Exact>> = map_exact(&converted, |_, x| Some(x))?;
    let same: Vec<Option<bool>> = map_exact(&args[0], |row, x| Some(kept[row]?.equals(x)))?;
    if same.contains(&Some(false)) {
        return exec_err!(
            "a recursive term gives a number with more decimals than its column's type has\n\
             help: cast the column in the first term, to numeric or double precision"
        );
    }
    Ok(converted)
}

/// Refuses the values that DataFusion would cut as it casts a recursive term to the first one's types.
#[derive(Debug)]
pub(super) struct ExactRecursion;

impl AnalyzerRule for ExactRecursion {
    fn name(&self) -> &str {
        "exact_recursion"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let guarded = plan.transform_up_with_subqueries(|node| {
            let LogicalPlan::RecursiveQuery(mut query) = node else {
                return Ok(Transformed::no(node));
            };
            if let LogicalPlan::Projection(term) = query.recursive_term.as_ref() {
                query.recursive_term = Arc::new(LogicalPlan::Projection(guard(term.clone())?));
            }
            Ok(Transformed::yes(LogicalPlan::RecursiveQuery(query)))
        });
        Ok(guarded?.data)
    }
}

/// Guards the casts that DataFusion added to a recursive term. Any cast that the user wrote, and
/// that may round, has become a function by now.
fn guard(mut term: Projection) -> Result<Projection> {
    for (position, expr) in term.expr.iter_mut().enumerate() {
        let Expr::Cast(cast) = expr.clone().unalias_nested().data else { continue };
        let source = cast.expr.get_type(term.input.schema().as_ref())?;
        let target = cast.field.data_type();
        let places = |of: &DataType| shape_of(of).map_or(0, |(_, scale)| scale);
        let may_round = source.is_floating() || places(&source) > places(target);
        // A column of `numeric` rounds only past the digits that a double has.
        if may_round && (target.is_integer() || target.is_decimal()) {
            let exact = if *target == NUMERIC_COLUMN {
                cast_to(*cast.expr, target)
            } else {
                CAST_EXACTLY.call([*cast.expr, lit(ScalarValue::try_new_null(target)?)])
            };
            let (relation, field) = term.schema.qualified_field(position);
            *expr = exact.alias_qualified(relation.cloned(), field.name());
        }
    }
    Ok(term)
}
