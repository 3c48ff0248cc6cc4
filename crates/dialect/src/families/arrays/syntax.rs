//! The operators and subscripts of arrays, as calls that are planned once their types are known.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, ArrayElemTypeDef, BinaryOperator, DataType, Expr, FunctionArguments, Query,
    SetExpr, Subscript, TableFactor, Value,
};

use super::compare::{ANY, CONTAINS, OPERATORS, OVERLAPS};
use super::members::{LEAVES, OR_EMPTY, SECTION, SUBSCRIPT};
use super::{CONCATENATE, rows};
use crate::syntax::negate_if;
use crate::syntax::{argument_of, arguments, call, name_of, take, text, unwrapped};

pub(super) fn rewrite(expr: &mut Expr) -> Result<()> {
    if let Some(condition) = rows::expand(expr)? {
        *expr = condition;
        return Ok(());
    }
    let is_all = matches!(expr, Expr::AllOp { .. });
    match expr {
        Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right }
            if !matches!(unwrapped(right), Expr::Subquery(_)) =>
        {
            *expr = quantified(take(left), compare_op, take(right), is_all)?;
        }
        Expr::BinaryOp { left, op, right } => {
            let (kernel, first, second) = match op {
                BinaryOperator::AtArrow => (&CONTAINS, left, right),
                BinaryOperator::ArrowAt => (&CONTAINS, right, left),
                BinaryOperator::PGOverlap => (&OVERLAPS, left, right),
                BinaryOperator::StringConcat if may_be_array(left) || may_be_array(right) => {
                    (&CONCATENATE, left, right)
                }
                _ => return Ok(()),
            };
            *expr = call(kernel.name(), [take(first), take(second)]);
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            *expr = subscripted(take(root), std::mem::take(access_chain))?;
        }
        // Within `ARRAY[...]`, DataFusion forgets the outer queries' columns and tables.
        Expr::Array(array) if !array.elem.iter().all(is_literal) => {
            *expr = call("make_array", std::mem::take(&mut array.elem));
        }
        Expr::Function(function) if name_of(function) == "array" => {
            if let FunctionArguments::Subquery(query) = &function.args {
                *expr = array_of_rows(query.clone())?;
            }
        }
        Expr::Function(function) if name_of(function) == "unnest" => {
            arguments(function).into_iter().for_each(unnest_wholly);
        }
        _ => {}
    }
    Ok(())
}

/// Makes `FROM unnest(array)` give the values beneath all of the array's dimensions.
pub fn rewrite_table(table: &mut TableFactor) {
    if let TableFactor::UNNEST { array_exprs, .. } = table {
        array_exprs.iter_mut().for_each(unnest_wholly);
    }
}

/// Has `unnest` take all dimensions apart, except that in `unnest(unnest(a))` the inner takes one.
fn unnest_wholly(array: &mut Expr) {
    if let Some(inner) = argument_of("unnest", array)
        && let Some(whole) = argument_of(LEAVES.name(), inner)
    {
        *inner = take(whole);
    }
    if argument_of(LEAVES.name(), array).is_none() {
        *array = call(LEAVES.name(), [take(array)]);
    }
}

/// The name of the type beneath all the dimensions of an array's.
pub(crate) fn innermost(element: &ArrayElemTypeDef) -> Option<&DataType> {
    let ArrayElemTypeDef::SquareBracket(element, _) = element else { return None };
    if let DataType::Array(inner) = &**element { innermost(inner) } else { Some(element) }
}

/// `ARRAY(query)`, which is empty where the query has no rows.
fn array_of_rows(rows: Box<Query>) -> Result<Expr> {
    let sql = "SELECT array_agg(member) FROM (SELECT 1) AS members(member)";
    let mut query = crate::grammar::parser(sql)?.parser.parse_query()?;
    if let SetExpr::Select(select) = &mut *query.body
        && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        *subquery = rows;
    }
    Ok(call(OR_EMPTY.name(), [Expr::Subquery(query)]))
}

fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::UnaryOp { expr, .. } => is_literal(expr),
        other => matches!(other, Expr::Value(_)),
    }
}

/// Whether a literal is an array if it is joined to one.
fn may_be_array(expr: &Expr) -> bool {
    let Expr::Value(literal) = expr else { return false };
    match &literal.value {
        Value::SingleQuotedString(text) => text.trim_start().starts_with('{'),
        other => *other == Value::Null,
    }
}

/// `value op ALL (array)` is `NOT (value negation ANY (array))`.
fn quantified(value: Expr, op: &BinaryOperator, array: Expr, is_all: bool) -> Result<Expr> {
    let name = if *op == BinaryOperator::NotEq { "!=".to_owned() } else { op.to_string() };
    let Some(position) = OPERATORS.iter().position(|operator| operator.to_string() == name) else {
        return not_impl_err!("ANY and ALL do not take the operator {op}");
    };
    let operator = OPERATORS[position ^ usize::from(is_all)].to_string();

    match array {
        // Only an array of literals is still in this form.
        Expr::Array(array) if operator == "=" && !array.elem.is_empty() => {
            let mut test =
                Expr::InList { expr: Box::new(value), list: array.elem, negated: is_all };
            crate::families::rewrite_syntax(&mut test)?;
            Ok(test)
        }
        array => Ok(negate_if(is_all, call(ANY.name(), [value, array, text(operator)]))),
    }
}

/// DataFusion counts a negative subscript from the end, and needs both bounds of a slice.
fn subscripted(mut root: Expr, chain: Vec<AccessExpr>) -> Result<Expr> {
    let number = |number: i64| Expr::value(Value::Number(number.to_string(), false));
    let is_slice = |access: &AccessExpr| {
        matches!(access, AccessExpr::Subscript(Subscript::Slice { stride: None, .. }))
    };
    let are_subscripts =
        |pair: &[AccessExpr]| pair.iter().all(|access| matches!(access, AccessExpr::Subscript(_)));
    if chain.windows(2).any(|pair| are_subscripts(pair) && pair.iter().any(is_slice)) {
        return not_impl_err!(
            "a slice of several dimensions is not supported\n\
             help: to take a member of a slice, write (array[2:3])[1]"
        );
    }
    let mut pending = Vec::new();
    for access in chain {
        let (kernel, bounds) = match access {
            AccessExpr::Subscript(Subscript::Index { index }) if !is_key(&index) => {
                (&SUBSCRIPT, vec![index])
            }
            AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
                let first = lower_bound.unwrap_or_else(|| number(1));
                (&SECTION, vec![first, upper_bound.unwrap_or_else(|| number(i32::MAX.into()))])
            }
            other => {
                pending.push(other);
                continue;
            }
        };
        let array = accessed(root, std::mem::take(&mut pending));
        root = call(kernel.name(), [array].into_iter().chain(bounds));
    }
    Ok(accessed(root, pending))
}

fn is_key(index: &Expr) -> bool {
    matches!(index, Expr::Value(key) if matches!(key.value, Value::SingleQuotedString(_)))
}

/// `root` with the accesses that DataFusion plans itself.
fn accessed(root: Expr, access_chain: Vec<AccessExpr>) -> Expr {
    if access_chain.is_empty() {
        return root;
    }
    let names = access_chain.iter().map(|access| match access {
        AccessExpr::Dot(Expr::Identifier(name)) => Some(name),
        _ => None,
    });
    if let Expr::Identifier(first) = &root
        && let Some(names) = [Some(first)].into_iter().chain(names).collect::<Option<Vec<_>>>()
    {
        return Expr::CompoundIdentifier(names.into_iter().cloned().collect());
    }
    Expr::CompoundFieldAccess { root: Box::new(root), access_chain }
}
