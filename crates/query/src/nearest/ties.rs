//! Ranking equally near rows in the same way whichever columns a query reads.
//!
//! Rows reach a join in no fixed order, so they can only be told apart by what they hold. The join
//! ranks them by a hash of the geometry, and then by a hash of every column of the table beneath any
//! select lists. That is taken before the optimizer drops the columns that nothing else reads.

use std::sync::Arc;

use craton_functions::condition::{MISPLACED_NEAREST, as_nearest};
use datafusion::arrow::array::UInt64Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, plan_err};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    ColumnarValue, Expr, Filter, Join, LogicalPlan, Projection, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, SubqueryAlias, Volatility, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};

use super::fencing::reads_only;
use super::placeholders::NearestMeasure;
use crate::fence::Fence;
use crate::hashing::{FIBONACCI_MULTIPLIER, hash_columns};
use crate::plans::{self, with_columns_of};

/// Gives each fenced join on `ST_KNN` its tie-breaking key and its placeholders. It refuses any
/// other call of `ST_KNN`, which the optimizer could otherwise move into a join whose rows it has
/// changed.
#[derive(Debug)]
pub(crate) struct BreakNearestTies;

impl AnalyzerRule for BreakNearestTies {
    fn name(&self) -> &str {
        "break_nearest_ties"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_down_with_subqueries(|node| {
            if let Some(keyed) = keyed_join(&node)? {
                return with_columns_of(&node, keyed).map(Transformed::yes);
            }
            node.apply_expressions(|expr| expr.apply(refuse_nearest))?;
            Ok(Transformed::no(node))
        })
        .data()
    }
}

fn refuse_nearest(expr: &Expr) -> Result<TreeNodeRecursion> {
    match expr {
        Expr::ScalarFunction(call) if call.func.inner().is::<TiesBy>() => {
            Ok(TreeNodeRecursion::Jump)
        }
        _ if as_nearest(expr).is_some() => plan_err!("ST_KNN: {MISPLACED_NEAREST}"),
        _ => Ok(TreeNodeRecursion::Continue),
    }
}

/// If `node` is a fenced join on `ST_KNN`, the same with the key.
fn keyed_join(node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Join(join @ Join { filter: Some(filter), .. }) = node else { return Ok(None) };
    let conditions = split_conjunction(filter);
    let (Some([_, object, ..]), Some(left), Some(right)) =
        (as_nearest(conditions[0]), Fence::inside(&join.left), Fence::inside(&join.right))
    else {
        return Ok(None);
    };
    let [queries, objects] = if reads_only(object, right) { [left, right] } else { [right, left] };
    let placeholders = NearestMeasure::positions_in(objects);
    let columns = objects.schema().columns();
    let shows_only_geometry = columns.iter().enumerate().all(|(position, column)| {
        object.try_as_col() == Some(column) || placeholders.contains(&Some(position))
    });
    let objects = if shows_only_geometry { objects.clone() } else { with_key(objects)? };
    let key = (!shows_only_geometry).then(|| last_column(&objects));
    let [distance, rank] = placeholders.map(|position| Some(columns[position?].clone().into()));
    let extras = [key, distance, rank].map(|column| column.unwrap_or_else(|| lit(false)));
    let ties_by = ScalarUDF::from(TiesBy(Signature::variadic_any(Volatility::Immutable)));
    let nearest = ties_by.call([conditions[0].clone()].into_iter().chain(extras).collect());
    let filter = conjunction([nearest].into_iter().chain(conditions[1..].iter().copied().cloned()));

    // The queries go on the left, where a filter that reads no column, as `random() < 0.5`, is pushed.
    let [left, right] = [queries.clone(), objects].map(|input| Fence::around(input, Vec::new()));
    let kind = if join.join_type == JoinType::Inner { JoinType::Inner } else { JoinType::Left };
    filter.iter().try_for_each(|filter| filter.apply(refuse_nearest).map(drop))?;
    Ok(Some(LogicalPlan::Join(plans::join(left, right, kind, filter)?)))
}

fn last_column(plan: &LogicalPlan) -> Expr {
    plan.schema().qualified_field(plan.schema().fields().len() - 1).into()
}

/// `plan` with one more column: a hash of the whole row that each of its rows is selected from.
fn with_key(plan: &LogicalPlan) -> Result<LogicalPlan> {
    let keyed = |input: &LogicalPlan| with_key(input).map(Arc::new);
    match plan {
        LogicalPlan::Projection(Projection { expr, input, .. }) => {
            let input = keyed(input)?;
            let exprs = expr.iter().cloned().chain([last_column(&input)]).collect();
            Projection::try_new(exprs, input).map(LogicalPlan::Projection)
        }
        LogicalPlan::SubqueryAlias(SubqueryAlias { input, alias, .. }) => {
            SubqueryAlias::try_new(keyed(input)?, alias.clone()).map(LogicalPlan::SubqueryAlias)
        }
        LogicalPlan::Filter(Filter { predicate, input, .. }) => {
            Filter::try_new(predicate.clone(), keyed(input)?).map(LogicalPlan::Filter)
        }
        _ => {
            let mut columns: Vec<_> = plan.schema().columns().into_iter().map(Expr::from).collect();
            let hash =
                if columns.is_empty() { lit(0_u64) } else { RowHash::udf().call(columns.clone()) };
            columns.push(hash.alias(format!("__row_hash_{}", plans::unique_number())));
            Projection::try_new(columns, Arc::new(plan.clone())).map(LogicalPlan::Projection)
        }
    }
}

/// The columns of the neighbours' table that [`BreakNearestTies`] attached to a join's condition.
#[derive(Default)]
pub(crate) struct NearestColumns<'a> {
    /// The key that ranks rows of equal geometry.
    pub tie_break: Option<&'a PhysicalExprRef>,
    /// The placeholder for each neighbour's distance.
    pub distance: Option<&'a PhysicalExprRef>,
    /// The placeholder for each neighbour's rank.
    pub rank: Option<&'a PhysicalExprRef>,
}

/// Takes a join's condition out of any wrapper that [`BreakNearestTies`] gave it.
pub(crate) fn unwrap_condition(
    condition: &PhysicalExprRef,
) -> (&PhysicalExprRef, NearestColumns<'_>) {
    if let Some(call) = condition.downcast_ref::<ScalarFunctionExpr>()
        && call.fun().inner().is::<TiesBy>()
        && let [nearest, key, distance, rank] = call.args()
    {
        let [tie_break, distance, rank] =
            [key, distance, rank].map(|column| (!column.is::<Literal>()).then_some(column));
        return (nearest, NearestColumns { tie_break, distance, rank });
    }
    (condition, NearestColumns::default())
}

/// `ties_by(ST_KNN(...), key, distance, rank)` keeps three columns in the plan until the spatial
/// join takes them. A literal stands for a column that is absent.
#[derive(Debug, PartialEq, Eq, Hash)]
struct TiesBy(Signature);

impl ScalarUDFImpl for TiesBy {
    fn name(&self) -> &str {
        "ties_by"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}

/// A hash of its arguments, which is the same in every run.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct RowHash(Signature);

impl RowHash {
    pub const NAME: &str = "row_hash";

    pub fn udf() -> ScalarUDF {
        Self(Signature::variadic_any(Volatility::Immutable)).into()
    }
}

impl ScalarUDFImpl for RowHash {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::UInt64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut hashes = vec![0_u64; call.number_rows];
        // Hashed together, the columns would skip NULLs, and not tell `(NULL, 1)` from `(1, NULL)`.
        for column in call.args {
            let own = hash_columns(&[column.into_array(call.number_rows)?])?;
            for (hash, own) in hashes.iter_mut().zip(own) {
                *hash = (hash.rotate_left(29) ^ own).wrapping_mul(FIBONACCI_MULTIPLIER);
            }
        }
        Ok(ColumnarValue::Array(Arc::new(UInt64Array::from(hashes))))
    }
}
