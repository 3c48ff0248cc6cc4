//! Building logical plans, without the name resolution that DataFusion's builder adds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{
    Column, DFSchema, DFSchemaRef, FunctionalDependencies, JoinType, NullEquality, Result,
};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, EmptyRelation, Expr, Filter, Join, JoinConstraint, LogicalPlan,
    Projection, Sort, SortExpr, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, lit,
};

/// A number that no other call in this process returns. Later calls return greater numbers.
pub(crate) fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A column whose name no other has.
pub(crate) fn new_column() -> Column {
    Column::new_unqualified(format!("__{}", unique_number()))
}

/// `expr` under a new name, and the column that it then is.
pub(crate) fn named(expr: Expr) -> (Expr, Expr) {
    let column = new_column();
    (expr.unalias().alias(&column.name), column.into())
}

/// Does as [`named`] for each expression.
pub(crate) fn all_named(exprs: impl IntoIterator<Item = Expr>) -> (Vec<Expr>, Vec<Expr>) {
    exprs.into_iter().map(named).unzip()
}

/// `schema`, with nothing known of which columns determine others.
pub(crate) fn keyless(schema: &DFSchemaRef) -> DFSchemaRef {
    let bare =
        DFSchema::clone(schema).with_functional_dependencies(FunctionalDependencies::empty());
    // Only a dependency that names a column out of range is refused.
    bare.map_or_else(|_| Arc::clone(schema), Arc::new)
}

pub(crate) fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

pub(crate) fn project(
    input: LogicalPlan,
    exprs: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Projection::try_new(exprs.into_iter().collect(), Arc::new(input)).map(LogicalPlan::Projection)
}

/// `input` with a further column for each expression, and those columns.
pub(crate) fn extend(
    input: LogicalPlan,
    exprs: impl IntoIterator<Item = Expr>,
) -> Result<(LogicalPlan, Vec<Expr>)> {
    let (computed, added) = all_named(exprs);
    if added.is_empty() {
        return Ok((input, added));
    }
    let all = columns(input.schema()).into_iter().chain(computed);
    Ok((project(input, all)?, added))
}

/// `values` over `input`, under the names of `schema`.
pub(crate) fn project_as(
    input: LogicalPlan,
    values: impl IntoIterator<Item = Expr>,
    schema: &DFSchema,
) -> Result<LogicalPlan> {
    let rename = |(value, column): (Expr, Column)| match value {
        Expr::Column(same) if same == column => Expr::Column(same),
        value => value.unalias().alias_qualified(column.relation, column.name),
    };
    project(input, values.into_iter().zip(schema.columns()).map(rename))
}

pub(crate) fn filter(
    input: LogicalPlan,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

pub(crate) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    join_type: JoinType,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<Join> {
    Join::try_new(
        Arc::new(left),
        Arc::new(right),
        Vec::new(),
        conjunction(conditions),
        join_type,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    )
}

/// The cross join of `inputs`. With no inputs, it is one row of no columns.
pub(crate) fn product(inputs: impl IntoIterator<Item = LogicalPlan>) -> Result<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    let first = inputs.next().unwrap_or_else(one_row);
    inputs.try_fold(first, |all, next| join(all, next, JoinType::Inner, []).map(LogicalPlan::Join))
}

/// The one row of a query that has no `FROM`.
pub(crate) fn one_row() -> LogicalPlan {
    let schema = Arc::new(DFSchema::empty());
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema })
}

/// All the conditions of a join.
pub(crate) fn conditions_of(join: &Join) -> Vec<Expr> {
    let equalities = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    let others = join.filter.iter().flat_map(split_conjunction).cloned();
    equalities.chain(others).filter(|condition| *condition != lit(true)).collect()
}

/// `plan`, with the columns that `original` has and in their order.
pub(crate) fn with_columns_of(original: &LogicalPlan, plan: LogicalPlan) -> Result<LogicalPlan> {
    let wanted = columns(original.schema());
    if columns(plan.schema()) == wanted { Ok(plan) } else { project(plan, wanted) }
}

pub(crate) fn aggregate(
    input: LogicalPlan,
    keys: Vec<Expr>,
    aggregates: Vec<Expr>,
) -> Result<LogicalPlan> {
    Aggregate::try_new(Arc::new(input), keys, aggregates).map(LogicalPlan::Aggregate)
}

pub(crate) fn window(input: LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Window::try_new(calls, Arc::new(input)).map(LogicalPlan::Window)
}

/// `rows` with a further column that numbers them, and that column.
pub(crate) fn numbered(rows: LogicalPlan) -> Result<(LogicalPlan, Column)> {
    // The frame means nothing to this function. It keeps DataFusion from taking two such calls for one.
    let start = WindowFrameBound::Preceding(unique_number().into());
    let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
    call.params.window_frame =
        WindowFrame::new_bounds(WindowFrameUnits::Rows, start, WindowFrameBound::CurrentRow);
    let number = new_column();
    Ok((window(rows, vec![Expr::from(call).alias(&number.name)])?, number))
}

pub(crate) fn sort(input: LogicalPlan, keys: Vec<SortExpr>, fetch: Option<usize>) -> LogicalPlan {
    LogicalPlan::Sort(Sort { expr: keys, input: Arc::new(input), fetch })
}

/// Whether any part of `expr` passes `test`. It does not look inside subqueries.
pub(crate) fn contains(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(test(part))).unwrap_or(false)
}

/// Whether some value could make this one operation fail.
pub(crate) fn is_fallible(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryExpr(BinaryExpr { op, .. }) => op.is_numerical_operators(),
        Expr::Cast(_) | Expr::ScalarFunction(_) => expr.any_column_refs() || expr.contains_outer(),
        Expr::Negative(_) => true,
        _ => false,
    }
}

/// Rewrites every part of every expression in `plan` and its subqueries, from the leaves up, and
/// keeps the names of all columns. `rewrite` is given the schema of the operator's inputs.
pub(crate) fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            let rewritten = expr.transform_up(|part| rewrite(part, &schema))?;
            Ok(rewritten.update_data(|expr| name.restore(expr)))
        })
    })
    .data()
}
