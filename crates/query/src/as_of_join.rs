//! `ASOF JOIN`: each left row with the right row of the same keys that is nearest before or after it.
//!
//! The rows of both sides are put together and sorted by key and time, and a window carries the last
//! right row's values on to the left rows that follow it. So the work is that of one sort.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{JoinType, Result, ScalarValue, exec_err, plan_err};
use datafusion::functions_aggregate::first_last::last_value_udaf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Join, LogicalPlan, Operator, ScalarUDF, Union, Volatility,
    WindowFrame, create_udf, lit,
};
use datafusion::optimizer::AnalyzerRule;

use crate::plans::{self, all_named, columns};

const MARK: &str = "__as_of_join";
const USAGE: &str = "the condition of an ASOF JOIN must be equalities and one inequality, each between its two sides";

/// The call that the binder wraps the join's condition in.
pub(crate) fn mark() -> ScalarUDF {
    let unplanned = Arc::new(|_: &[_]| exec_err!("{USAGE}"));
    create_udf(MARK, vec![DataType::Boolean], DataType::Boolean, Volatility::Immutable, unplanned)
}

#[derive(Debug)]
pub(crate) struct PlanAsOfJoins;

impl AnalyzerRule for PlanAsOfJoins {
    fn name(&self) -> &str {
        "plan_as_of_joins"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| match &node {
            LogicalPlan::Join(join @ Join { filter: Some(Expr::ScalarFunction(call)), .. })
                if call.name() == MARK =>
            {
                by_sorting(join, &call.args[0]).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        })
        .data()
    }
}

/// A comparison, with the operand of the join's left side first.
fn sides_of(condition: &Expr, join: &Join) -> Result<([Expr; 2], Operator)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
        return plan_err!("{USAGE}");
    };
    let reads = |expr: &Expr, side: &LogicalPlan| {
        expr.column_refs().iter().all(|it| side.schema().has_column(it))
    };
    match op.swap() {
        _ if reads(left, &join.left) && reads(right, &join.right) => {
            Ok(([*left.clone(), *right.clone()], *op))
        }
        Some(swapped) if reads(right, &join.left) && reads(left, &join.right) => {
            Ok(([*right.clone(), *left.clone()], swapped))
        }
        _ => plan_err!("{USAGE}"),
    }
}

fn by_sorting(join: &Join, condition: &Expr) -> Result<LogicalPlan> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    let comparisons = split_conjunction(condition).into_iter().map(|it| sides_of(it, join));
    let (keys, others): (Vec<_>, Vec<_>) =
        comparisons.collect::<Result<Vec<_>>>()?.into_iter().partition(|(_, op)| *op == Eq);
    let ([(time, op @ (Gt | GtEq | Lt | LtEq))], JoinType::Inner | JoinType::Left) =
        (&others[..], join.join_type)
    else {
        return plan_err!("{USAGE}");
    };

    // Each row has its keys, its time, whether it is of the right side, and the columns of both sides.
    let sides = [&*join.left, &*join.right];
    let mut operands = Vec::new();
    let mut names = Vec::new();
    for (side, input) in sides.into_iter().enumerate() {
        let compared: Vec<Expr> =
            keys.iter().map(|(key, _)| &key[side]).chain([&time[side]]).cloned().collect();
        let mut rows = input.clone();
        if side == 1 {
            rows = plans::filter(rows, compared.iter().cloned().map(Expr::is_not_null))?;
        }
        let mut values = [compared, vec![lit(side == 1)]].concat();
        for (owner, plan) in sides.into_iter().enumerate() {
            for column in columns(plan.schema()) {
                let null = ScalarValue::try_new_null(&column.get_type(plan.schema())?)?;
                values.push(if owner == side { column } else { lit(null) });
            }
        }
        if names.is_empty() {
            names = values.iter().map(|_| plans::new_column().name).collect();
        }
        let values = values.into_iter().zip(&names).map(|(value, name)| value.alias(name));
        operands.push(Arc::new(plans::project(rows, values)?));
    }
    let both = LogicalPlan::Union(Union::try_new_with_loose_types(operands)?);
    let mut partition = columns(both.schema());
    let right = partition.split_off(keys.len() + 2 + join.left.schema().fields().len());
    let left = partition.split_off(keys.len() + 2);
    let is_right = partition.remove(keys.len() + 1);
    let time = partition.remove(keys.len());

    // A right row of the very same time comes before the left one only if it may match.
    let order = vec![
        time.sort(matches!(op, Gt | GtEq), true),
        is_right.clone().sort(matches!(op, Gt | Lt), true),
    ];
    let carried = |value: Expr| {
        let mut call = WindowFunction::new(last_value_udaf(), vec![value]);
        call.params.partition_by.clone_from(&partition);
        call.params.order_by.clone_from(&order);
        call.params.window_frame = WindowFrame::new(Some(true));
        call.params.filter = Some(Box::new(is_right.clone()));
        Expr::from(call)
    };
    let (calls, mut matched) = all_named([is_right.clone()].into_iter().chain(right).map(carried));
    let is_matched = matched.remove(0).is_true();
    let kept = [Some(!is_right.clone()), (join.join_type == JoinType::Inner).then_some(is_matched)];
    let rows = plans::filter(plans::window(both, calls)?, kept.into_iter().flatten())?;
    plans::project_as(rows, [left, matched].concat(), &join.schema)
}
