//! Comparing arrays with each other, and values with their members.

use std::collections::HashSet;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, UInt64Array, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr, cast, col, lit};

use super::elementwise::evaluate;
use super::lists::{Lists, as_array, leaf_of, unify};
use crate::kernel::{Args, Kernel, TEXT, Types};

/// About how many comparisons `ANY` makes at a time.
const PAIRS_PER_STEP: usize = 1 << 16;

/// The operators that `ANY` and `ALL` take. They come in pairs of an operator and its negation.
pub(super) const OPERATORS: [Operator; 14] = {
    use Operator::*;
    [
        Eq,
        NotEq,
        Lt,
        GtEq,
        Gt,
        LtEq,
        LikeMatch,
        NotLikeMatch,
        ILikeMatch,
        NotILikeMatch,
        RegexMatch,
        RegexNotMatch,
        RegexIMatch,
        RegexNotIMatch,
    ]
};

pub(super) static KERNELS: [&Kernel; 4] = [&ANY, &CONTAINS, &OVERLAPS, &ORDER];

/// `value operator ANY (array)`. Its arguments are those three and the time zone.
pub(super) static ANY: Kernel = Kernel::new(
    "any_member(value, array, operator, zone), or value = ANY (array)",
    |given| {
        let [value, array, _, _] = given else { return None };
        let mut types = vec![value.clone(), as_array(array)?];
        // The casts between geometries must be in the plan, where their CRSs are checked.
        if value.is_nested() || value.is_null() || leaf_of(array).0.is_null() {
            types = unify(&types)?;
        }
        Some(([types, vec![TEXT; 2]].concat(), DataType::Boolean))
    },
    any,
)
.with_shortcut(|args| as_in_list(args).or_else(|| as_likes(args)));

/// Equality with a constant array is a list for `IN`, which is hashed, and by which a scan prunes.
fn as_in_list(args: &[Expr]) -> Option<Expr> {
    let [value, array, operator, _] = args else { return None };
    if operator.as_literal()?.try_as_str()? != Some("=") {
        return None;
    }
    let lists = Lists::of_leaves(&array.as_literal()?.to_array().ok()?).ok()?;
    let members = lists.range(0)?.map(|position| {
        let member = ScalarValue::try_from_array(lists.values(), position).ok();
        member.filter(|member| !member.is_null()).map(lit)
    });
    Some(value.clone().in_list(members.collect::<Option<_>>()?, false))
}

/// `LIKE` with each pattern of a constant array, so that a pattern is compiled once for a batch.
fn as_likes(args: &[Expr]) -> Option<Expr> {
    let [value, array, operator, _] = args else { return None };
    let (negated, ignores_case) = match operator_named(operator.as_literal()?.try_as_str()??)? {
        Operator::LikeMatch => (false, false),
        Operator::NotLikeMatch => (true, false),
        Operator::ILikeMatch => (false, true),
        Operator::NotILikeMatch => (true, true),
        _ => return None,
    };
    let lists = Lists::of_leaves(&array.as_literal()?.to_array().ok()?).ok()?;
    if value.is_volatile() || !lists.values().data_type().is_string() {
        return None;
    }
    let likes = lists.range(0)?.map(|position| {
        let pattern = ScalarValue::try_from_array(lists.values(), position).ok()?;
        let pattern = Box::new(lit(pattern.cast_to(&TEXT).ok()?));
        let text = Box::new(cast(value.clone(), TEXT));
        Some(Expr::Like(Like::new(negated, text, pattern, None, ignores_case)))
    });
    any_of(&likes.collect::<Option<Vec<_>>>()?)
}

/// A balanced `OR`, which is shallow however many conditions it has.
fn any_of(conditions: &[Expr]) -> Option<Expr> {
    if conditions.len() < 2 {
        return conditions.first().cloned();
    }
    let (left, right) = conditions.split_at(conditions.len() / 2);
    Some(any_of(left)?.or(any_of(right)?))
}

fn operator_named(name: &str) -> Option<Operator> {
    OPERATORS.into_iter().find(|operator| operator.to_string() == name)
}

fn any(args: &Args) -> Result<ArrayRef> {
    let name = args.text(2, 0).unwrap_or_default();
    let Some(operator) = operator_named(name) else {
        return exec_err!("ANY and ALL do not take the operator {name}");
    };
    let comparison = binary_expr(col("value"), operator, col("member"));
    let lists = Lists::of_leaves(args.array(1))?;
    let mut answers: Vec<_> = (0..args.rows).map(|row| lists.range(row).map(|_| false)).collect();
    let mut pairs = (0..args.rows)
        .flat_map(|row| lists.range(row).unwrap_or_default().map(move |position| (row, position)));
    loop {
        let pairs: Vec<(usize, usize)> = pairs.by_ref().take(PAIRS_PER_STEP).collect();
        if pairs.is_empty() {
            return args.collect::<BooleanArray, _>(|row| Ok(answers[row]));
        }
        let values = pairs.iter().map(|&(row, _)| args.index(0, row) as u64);
        let members = pairs.iter().map(|&(_, position)| position as u64);
        let columns = [
            ("value", take(args.array(0), &UInt64Array::from_iter_values(values), None)?),
            ("member", take(lists.values(), &UInt64Array::from_iter_values(members), None)?),
        ];
        let results = evaluate(comparison.clone(), &columns, args.text(3, 0))?;
        for (&(row, _), result) in pairs.iter().zip(results.as_boolean()) {
            if answers[row] != Some(true) && result != Some(false) {
                answers[row] = result;
            }
        }
    }
}

/// The operator `@>`.
pub(super) static CONTAINS: Kernel = Kernel::new(
    "array_includes(array, array), or array @> array",
    |given| two_arrays(given, DataType::Boolean),
    |args| share_members(args, |shared, all| shared == all),
);

/// The operator `&&`.
pub(super) static OVERLAPS: Kernel = Kernel::new(
    "array_overlaps(array, array), or array && array. For geometries, use ST_Intersects",
    |given| two_arrays(given, DataType::Boolean),
    |args| share_members(args, |shared, _| shared > 0),
);

/// -1, 0 or 1, as the first array sorts before, with or after the second. NULL members sort last.
pub(super) static ORDER: Kernel = Kernel::new(
    "array_order(array, array)",
    |given| two_arrays(given, DataType::Int32),
    |args| {
        let options = SortOptions { descending: false, nulls_first: false };
        let compare = make_comparator(args.array(0), args.array(1), options)?;
        args.collect::<Int32Array, _>(|row| {
            Ok((!args.has_null(row))
                .then(|| compare(args.index(0, row), args.index(1, row)) as i32))
        })
    },
);

fn two_arrays(given: &[DataType], result: DataType) -> Types {
    let [left, right] = given else { return None };
    Some((unify(&[as_array(left)?, as_array(right)?])?, result))
}

/// Calls `test` with how many of the second array's members are in the first, and how many it has.
/// A NULL member is in no array.
fn share_members(args: &Args, test: fn(usize, usize) -> bool) -> Result<ArrayRef> {
    let left = Lists::of_leaves(args.array(0))?;
    let right = Lists::of_leaves(args.array(1))?;
    let converter = RowConverter::new(vec![SortField::new(left.values().data_type().clone())])?;
    let left_keys = converter.convert_columns(std::slice::from_ref(left.values()))?;
    let right_keys = converter.convert_columns(std::slice::from_ref(right.values()))?;
    let nulls = left.values().logical_nulls();
    let mut members = HashSet::new();
    let mut hashed = 0..0;
    args.collect::<BooleanArray, _>(|row| {
        let Some((indices, sought)) = left.range(row).zip(right.range(row)) else {
            return Ok(None);
        };
        if indices != hashed {
            hashed = indices.clone();
            members.clear();
            let valid = indices.filter(|&at| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)));
            members.extend(valid.map(|position| left_keys.row(position)));
        }
        let shared = sought.clone().filter(|&position| members.contains(&right_keys.row(position)));
        Ok(Some(test(shared.count(), sought.len())))
    })
}
