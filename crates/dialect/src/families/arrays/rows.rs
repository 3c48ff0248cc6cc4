//! Row values, such as `(a, b) < (c, d)`, which are compared member by member.
//!
//! DataFusion would compare them as structs, in which NULL equals NULL.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
use datafusion::sql::sqlparser::ast::{BinaryOperator, DataType, Expr, Value};

use crate::balanced::balanced;
use crate::syntax::arguments;
use crate::syntax::name_of;
use crate::syntax::negate_if;

/// The condition that a test of rows stands for, or `None` if `expr` is no such test.
pub(super) fn expand(expr: &mut Expr) -> Result<Option<Expr>> {
    let is_distinct = matches!(expr, Expr::IsDistinctFrom(..));
    Ok(match expr {
        Expr::BinaryOp { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right } => {
            pairs(left, right)?.map(|pairs| compare(pairs, op)).transpose()?
        }
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
            let Some(pairs) = pairs(left, right)? else { return Ok(None) };
            let same = pairs.into_iter().map(|(left, right)| {
                rewritten(Expr::IsNotDistinctFrom(Box::new(left), Box::new(right)))
            });
            Some(negate_if(is_distinct, join(same.collect::<Result<_>>()?, &And)))
        }
        Expr::IsNull(row) => members(row).map(|row| test_each(row, Expr::IsNull)),
        Expr::IsNotNull(row) => members(row).map(|row| test_each(row, Expr::IsNotNull)),
        Expr::InList { expr: row, list, negated } => {
            if members(row).is_none() {
                return Ok(None);
            }
            let tests = list.drain(..).map(|other| operation(Expr::clone(row), Eq, other));
            Some(negate_if(*negated, join(tests.collect::<Result<_>>()?, &Or)))
        }
        Expr::Between { expr: row, negated, low, high } => {
            if members(row).is_none() {
                return Ok(None);
            }
            let above = operation(Expr::clone(row), GtEq, Expr::clone(low))?;
            let below = operation(Expr::clone(row), LtEq, Expr::clone(high))?;
            Some(negate_if(*negated, join(vec![above, below], &And)))
        }
        Expr::Cast { expr: row, data_type: DataType::Text | DataType::Varchar(_), .. } => {
            if members(row).is_none() {
                return Ok(None);
            }
            return not_impl_err!("a row cannot be cast to text\nhelp: use concat_ws(',', a, b)");
        }
        _ => None,
    })
}

/// The members of `(a, b)` or `ROW(a, b)`.
fn members(expr: &mut Expr) -> Option<Vec<Expr>> {
    let members: Vec<Expr> = match expr {
        Expr::Nested(inner) => return members(inner),
        Expr::Tuple(members) => members.clone(),
        Expr::Function(call) if name_of(call) == "row" => {
            arguments(call).into_iter().map(|member| member.clone()).collect()
        }
        _ => return None,
    };
    (!members.is_empty()).then_some(members)
}

fn pairs(left: &mut Expr, right: &mut Expr) -> Result<Option<Vec<(Expr, Expr)>>> {
    let Some((left, right)) = members(left).zip(members(right)) else { return Ok(None) };
    if left.len() != right.len() {
        return plan_err!("rows of {} and {} values cannot be compared", left.len(), right.len());
    }
    Ok(Some(left.into_iter().zip(right).collect()))
}

fn compare(mut pairs: Vec<(Expr, Expr)>, op: &BinaryOperator) -> Result<Expr> {
    let strict = match op {
        Lt | LtEq => Lt,
        Gt | GtEq => Gt,
        _ => {
            let tests = pairs.into_iter().map(|(left, right)| operation(left, op.clone(), right));
            return Ok(join(tests.collect::<Result<_>>()?, if *op == Eq { &And } else { &Or }));
        }
    };
    // Each pair adds levels to the condition.
    const MAX_ORDERED: usize = 250;
    if pairs.len() > MAX_ORDERED {
        return plan_err!("rows of more than {MAX_ORDERED} values cannot be compared by {op}");
    }
    let (left, right) = pairs.remove(0);
    if pairs.is_empty() {
        return operation(left, op.clone(), right);
    }
    let settles = operation(left.clone(), strict, right.clone())?;
    let ties = join(vec![operation(left, Eq, right)?, compare(pairs, op)?], &And);
    Ok(join(vec![settles, ties], &Or))
}

fn test_each(row: Vec<Expr>, test: fn(Box<Expr>) -> Expr) -> Expr {
    join(row.into_iter().map(Box::new).map(test).collect(), &And)
}

fn operation(left: Expr, op: BinaryOperator, right: Expr) -> Result<Expr> {
    rewritten(Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) })
}

fn rewritten(mut expr: Expr) -> Result<Expr> {
    crate::families::rewrite_syntax(&mut expr)?;
    Ok(expr)
}

/// Joins one or more conditions.
fn join(conditions: Vec<Expr>, op: &BinaryOperator) -> Expr {
    let both = |left, right| {
        let (left, right) = (Box::new(left), Box::new(right));
        Expr::Nested(Box::new(Expr::BinaryOp { left, op: op.clone(), right }))
    };
    balanced(conditions, &both).unwrap_or_else(|| Expr::value(Value::Null))
}
