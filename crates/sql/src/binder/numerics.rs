//! Columns that are PostgreSQL's `numeric`, though they are held as doubles.
//!
//! The dialect tells such a number from a float by the expression that made it, which it cannot see
//! through a subquery. So a column that is sure to be one is marked where it is used, and `round` then
//! takes its halves away from zero.

use craton_dialect::syntax::{
    argument_of, arguments, call, name_of, plain_arguments, take, unwrapped,
};
use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::sql::sqlparser::ast::BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, DataType, ExactNumberInfo, Expr, Function, FunctionArguments, TableFactor,
    TableFunctionArgs, UnaryOperator, Value,
};

use super::Binder;
use super::scope::Column;

/// The function by which the dialect knows a `numeric`.
const MARK: &str = "numeric_value";

/// The kinds of number that are not floats. An operation on two kinds gives the later kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ExactKind {
    Integer,
    /// A `numeric` that is known by its type.
    Decimal,
    /// A `numeric` that may be held as a double.
    Numeric,
}

impl ExactKind {
    pub fn of_type(data_type: &ArrowType) -> Option<Self> {
        let decimal = data_type.is_decimal().then_some(Self::Decimal);
        data_type.is_integer().then_some(Self::Integer).or(decimal)
    }

    /// The kind of the result where values of these kinds meet, if none may be a float.
    pub fn of_all(kinds: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        match kinds.into_iter().try_fold(None, |most, kind| Some(most.max(Some(kind?))))?? {
            Self::Integer => Some(Self::Integer),
            _ => Some(Self::Numeric),
        }
    }
}

/// Whether the function of this name gives a `numeric` when its arguments are.
fn keeps_numeric(function: &str) -> bool {
    const FUNCTIONS: [&str; 12] = [
        "abs", "avg", "coalesce", "greatest", "least", "max", "min", "mod", "nullif", "round",
        "sum", "trunc",
    ];
    FUNCTIONS.contains(&function)
}

impl Binder<'_> {
    /// The kind of an expression whose names are not yet bound, if it is sure to be an exact number.
    fn exactness(&mut self, expr: &Expr) -> Option<ExactKind> {
        match unwrapped(expr) {
            Expr::Value(value) => match &value.value {
                Value::Number(digits, _) if digits.parse::<i64>().is_ok() => {
                    Some(ExactKind::Integer)
                }
                other => matches!(other, Value::Number(..)).then_some(ExactKind::Numeric),
            },
            Expr::Cast { data_type, .. } => exactness_of_type(data_type),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => self.exactness(expr),
            Expr::BinaryOp { left, op: Plus | Minus | Multiply | Divide | Modulo, right } => {
                self.common_exactness([&**left, &**right])
            }
            Expr::Case { conditions, else_result, .. } => self.common_exactness(
                conditions.iter().map(|branch| &branch.result).chain(else_result.as_deref()),
            ),
            Expr::Function(function) => self.exactness_of_call(function),
            other => self.named_column(other)?.exactness,
        }
    }

    /// The kind of the result where `exprs` meet. A NULL takes the kind of the others.
    pub(super) fn common_exactness<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) -> Option<ExactKind> {
        let is_null = |expr: &Expr| matches!(expr, Expr::Value(it) if it.value == Value::Null);
        ExactKind::of_all(exprs.into_iter().filter(|it| !is_null(it)).map(|it| self.exactness(it)))
    }

    /// The kind of the values of a series in `FROM`.
    pub(super) fn exactness_of_series(&mut self, series: &TableFactor) -> Option<ExactKind> {
        match series {
            TableFactor::Table { args: Some(TableFunctionArgs { args, .. }), .. }
            | TableFactor::Function { args, .. } => self.common_exactness(plain_arguments(args)),
            _ => None,
        }
    }

    fn exactness_of_call(&mut self, function: &Function) -> Option<ExactKind> {
        let name = name_of(function);
        if name == "count" {
            return Some(ExactKind::Integer);
        }
        let (true, FunctionArguments::List(list)) = (keeps_numeric(&name), &function.args) else {
            return None;
        };
        let kind = self.common_exactness(plain_arguments(&list.args))?;
        match name.as_str() {
            "avg" => Some(ExactKind::Numeric),
            // An integer that is rounded gives a float.
            "round" | "trunc" => Some(kind).filter(|kind| *kind != ExactKind::Integer),
            _ => Some(kind),
        }
    }

    /// Whether an expression, whose names are not yet bound, keeps a declared scale. In PostgreSQL only a
    /// cast to `numeric(p, s)` does, and a plain reference to a column that has one.
    pub(super) fn has_scale(&mut self, expr: &Expr) -> bool {
        scaled_type(expr).is_some()
            || self.named_column(unwrapped(expr)).is_some_and(|column| column.has_scale)
    }

    fn named_column(&mut self, expr: &Expr) -> Option<Column> {
        let parts = match expr {
            Expr::Identifier(name) => vec![name.clone()],
            Expr::CompoundIdentifier(parts) => parts.clone(),
            _ => return None,
        };
        self.column(parts).ok().map(|(_, column)| column)
    }

    /// Marks each operand of `expr` that is a `numeric` column, if `expr` rounds it or computes with it.
    pub(super) fn mark_numerics(&mut self, expr: &mut Expr) {
        let operands = match expr {
            Expr::Cast { expr, .. } | Expr::UnaryOp { expr, .. } => vec![&mut **expr],
            Expr::BinaryOp { left, op: Plus | Minus | Multiply | Divide | Modulo, right } => {
                vec![&mut **left, &mut **right]
            }
            Expr::Case { conditions, else_result, .. } => {
                let results = conditions.iter_mut().map(|branch| &mut branch.result);
                results.chain(else_result.as_deref_mut()).collect()
            }
            Expr::Function(function) if keeps_numeric(&name_of(function)) => arguments(function),
            _ => return,
        };
        for operand in operands {
            let column = self.named_column(unwrapped(operand));
            let is_numeric = column.is_some_and(|it| it.exactness == Some(ExactKind::Numeric));
            if is_numeric || is_subquery(operand) {
                *operand = call(MARK, [take(operand)]);
            }
        }
    }

    /// A subquery is marked before its kind is known. This takes the mark off one that has just been
    /// bound, unless it is a `numeric`.
    pub(super) fn unmark_subquery(&self, expr: &mut Expr) {
        if self.last_subquery != Some(ExactKind::Numeric)
            && let Some(subquery) = argument_of(MARK, expr).filter(|it| is_subquery(it))
        {
            *expr = take(subquery);
        }
    }

    /// The kind of the item of a select list that has just been bound.
    pub(super) fn exactness_of_item(&mut self, written: &Expr) -> Option<ExactKind> {
        if is_subquery(written) { self.last_subquery } else { self.exactness(written) }
    }
}

fn is_subquery(expr: &Expr) -> bool {
    matches!(unwrapped(expr), Expr::Subquery(_))
}

fn exactness_of_type(data_type: &DataType) -> Option<ExactKind> {
    use DataType::{BigInt, Decimal, Int, Int2, Int4, Int8, Integer, Numeric, SmallInt};
    match data_type {
        SmallInt(_) | Int(_) | Integer(_) | BigInt(_) | Int2(_) | Int4(_) | Int8(_) => {
            Some(ExactKind::Integer)
        }
        bare if is_bare_numeric(bare) => Some(ExactKind::Numeric),
        other => matches!(other, Numeric(_) | Decimal(_)).then_some(ExactKind::Decimal),
    }
}

/// Whether each cell of a column of `VALUES` is a cast to the same `numeric(p, s)`.
pub(super) fn have_one_scale<'a>(mut cells: impl Iterator<Item = &'a Expr>) -> bool {
    let first = cells.next().and_then(scaled_type);
    first.is_some() && cells.all(|cell| scaled_type(cell) == first)
}

/// The type to which `expr` casts, if that is a `numeric(p, s)` or an array of one.
fn scaled_type(expr: &Expr) -> Option<&DataType> {
    let Expr::Cast { data_type, .. } = unwrapped(expr) else { return None };
    let mut member = data_type;
    while let DataType::Array(ArrayElemTypeDef::SquareBracket(inner, _)) = member {
        member = inner;
    }
    let is_decimal = matches!(member, DataType::Numeric(_) | DataType::Decimal(_));
    (is_decimal && !is_bare_numeric(member)).then_some(data_type)
}

fn is_bare_numeric(data_type: &DataType) -> bool {
    use ExactNumberInfo::None;
    matches!(data_type, DataType::Numeric(None) | DataType::Decimal(None))
}
