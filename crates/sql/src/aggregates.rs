//! Aggregates that have a scalar function's name, as in `ST_Union(g)` beside `ST_Union(a, b)`.
//!
//! DataFusion takes such a name for the scalar function, and only the arguments' types can tell
//! which is meant. The one hook of its planner that sees both an expression and the types is that for
//! binary operators, so the call is wrapped in an operator that exists only to be planned away.

use std::ops::ControlFlow;
use std::sync::Arc;

use craton_dialect::syntax::{name_of, normalized};
use craton_dialect::walk::{Walk, visit_expressions_mut};
use craton_functions::aggregate::meaning;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, internal_err, plan_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{self as logical, ExprSchemable, ScalarUDF, lit};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, GroupByExpr, Ident, ObjectName, Query, Select, SelectItem, SetExpr,
    Statement, Value, VisitorMut,
};

use crate::visiting::{to_result, to_step};

/// `call OP 'name'`: the aggregate, unless only the scalar function of that name takes its arguments.
const PREFER_AGGREGATE: &str = "prefer aggregate to";
/// `call OP 'name'`: the scalar function of that name if it takes the arguments, else the aggregate.
const PREFER_SCALAR: &str = "prefer scalar";
/// `NULL OP 'name'`: the column of that name, or else the columns of that table as a struct.
const ROW_OF: &str = "row of";

/// Makes each call of an aggregate or a window function resolve to it, whichever of its names it uses.
///
/// `ST_Collect(array_agg(g))` and its like become the aggregate too, which makes no lists. Where one
/// call would suit both, as `ST_Extent(g)` does, it is the aggregate wherever PostGIS allows one.
pub fn resolve_aggregates(statement: &mut Statement, state: &mut SessionState) -> Result<()> {
    to_result(visit_expressions_mut(statement, |expr| match expr {
        Expr::Function(call) => to_step(rewrite_call(call, state)),
        _ => ControlFlow::Continue(()),
    }))?;
    let mut marker = AmbiguousCallMarker { state, scalars: Vec::new() };
    let _ = statement.walk_mut(&mut marker);
    let planner = MarkPlanner { scalars: marker.scalars };
    state.register_expr_planner(Arc::new(planner))
}

fn list_of(call: &mut Function) -> Option<&mut FunctionArgumentList> {
    match &mut call.args {
        FunctionArguments::List(list) => Some(list),
        _ => None,
    }
}

fn rename(call: &mut Function, name: &str) {
    call.name = ObjectName::from(vec![Ident::new(name)]);
}

fn mark(left: Expr, operator: &str, name: String) -> Expr {
    Expr::Nested(Box::new(Expr::BinaryOp {
        left: Box::new(left),
        op: BinaryOperator::Custom(operator.to_owned()),
        right: Box::new(Expr::value(Value::SingleQuotedString(name))),
    }))
}

/// Rewrites one call as far as its syntax alone decides what it means.
fn rewrite_call(call: &mut Function, state: &SessionState) -> Result<()> {
    let name = name_of(call);
    let has_over = call.over.is_some();
    let has_suffix = call.filter.is_some() || has_over;
    let Some(list) = list_of(call) else { return Ok(()) };
    let Some(meaning) = meaning(&name, list.args.len()) else { return Ok(()) };
    let is_scalar_too = state.scalar_functions().contains_key(&name);
    if !(meaning.is_aggregate || has_over || is_scalar_too) {
        return plan_err!(
            "{} is a window function\nhelp: write OVER () after it",
            meaning.own_name
        );
    }
    let is_plain = !has_suffix && list.duplicate_treatment.is_none() && list.clauses.is_empty();
    let Some(FunctionArg::Unnamed(first)) = list.args.first_mut() else { return Ok(()) };
    match first {
        FunctionArgExpr::Expr(Expr::Identifier(table)) if meaning.takes_row => {
            *first = mark(Expr::value(Value::Null), ROW_OF, normalized(table)).into();
        }
        FunctionArgExpr::QualifiedWildcard(table) if meaning.takes_row => {
            let table = table.0.last().and_then(|part| part.as_ident()).map(normalized);
            *first = mark(Expr::value(Value::Null), ROW_OF, table.unwrap_or_default()).into();
        }
        FunctionArgExpr::Expr(Expr::Function(inner))
            if is_plain
                && meaning.is_aggregate
                && is_scalar_too
                && name_of(inner) == "array_agg" =>
        {
            let mut inner = Function { null_treatment: None, ..inner.clone() };
            if let Some(inner_list) = list_of(&mut inner).filter(|list| list.args.len() == 1) {
                inner_list.args.extend(list.args.drain(1..));
                *call = inner;
                rename(call, meaning.own_name);
            }
        }
        _ if !is_plain => rename(call, meaning.own_name),
        _ => {}
    }
    Ok(())
}

/// Marks the calls that could be an aggregate or a scalar function, in the clauses where an aggregate may stand.
struct AmbiguousCallMarker<'a> {
    state: &'a SessionState,
    /// The scalar functions that marks name.
    scalars: Vec<Arc<ScalarUDF>>,
}

impl AmbiguousCallMarker<'_> {
    /// The aggregate's own name and the scalar function, if `call` could be either.
    fn candidates(&self, call: &mut Function) -> Option<(&'static str, Arc<ScalarUDF>)> {
        let name = name_of(call);
        let meaning = meaning(&name, list_of(call)?.args.len()).filter(|it| it.is_aggregate)?;
        Some((meaning.own_name, Arc::clone(self.state.scalar_functions().get(&name)?)))
    }

    fn is_aggregate(&self, call: &Function) -> bool {
        let name = name_of(call);
        call.over.is_none()
            && self.state.aggregate_functions().contains_key(&name)
            && !self.state.scalar_functions().contains_key(&name)
    }

    /// Whether an aggregate in the select list would leave no column ungrouped.
    fn may_aggregate(&self, select: &mut Select) -> bool {
        let is_grouped =
            !matches!(&select.group_by, GroupByExpr::Expressions(by, _) if by.is_empty());
        let mut has_column = select.projection.iter().any(|item| {
            matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
        });
        let hides =
            |call: &mut Function| self.is_aggregate(call) || self.candidates(call).is_some();
        walk(&mut select.projection, hides, |expr| {
            has_column |= matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        });
        is_grouped || !has_column
    }

    fn mark_calls(&mut self, clause: &mut impl Walk, may_aggregate: bool) {
        let mut scalars = Vec::new();
        walk(
            clause,
            |call| self.is_aggregate(call),
            |expr| {
                if let Expr::Function(call) = expr
                    && let Some((own_name, scalar)) = self.candidates(call)
                {
                    rename(call, own_name);
                    let operator = if may_aggregate { PREFER_AGGREGATE } else { PREFER_SCALAR };
                    let call = std::mem::replace(expr, Expr::value(Value::Null));
                    *expr = mark(call, operator, scalar.name().to_owned());
                    scalars.push(scalar);
                }
            },
        );
        self.scalars.extend(scalars);
    }
}

impl VisitorMut for AmbiguousCallMarker<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let SetExpr::Select(select) = &mut *query.body {
            let may_aggregate = self.may_aggregate(select);
            self.mark_calls(&mut query.order_by, may_aggregate);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let may_aggregate = self.may_aggregate(select);
        self.mark_calls(&mut select.projection, may_aggregate);
        self.mark_calls(&mut select.having, may_aggregate);
        self.mark_calls(&mut select.qualify, may_aggregate);
        ControlFlow::Continue(())
    }
}

/// Visits expressions from the inside out, except in subqueries and in calls that `hides` picks.
fn walk(
    clause: &mut impl Walk,
    hides: impl Fn(&mut Function) -> bool,
    visit: impl FnMut(&mut Expr),
) {
    struct Traversal<H, V> {
        hides: H,
        visit: V,
        /// How many of the queries and expressions around the current one are hidden.
        hidden: usize,
    }

    impl<H: Fn(&mut Function) -> bool, V: FnMut(&mut Expr)> VisitorMut for Traversal<H, V> {
        type Break = ();

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.hidden += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.hidden -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            if self.hidden > 0
                || if let Expr::Function(call) = expr { (self.hides)(call) } else { false }
            {
                self.hidden += 1;
            }
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            match self.hidden {
                0 => (self.visit)(expr),
                _ => self.hidden -= 1,
            }
            ControlFlow::Continue(())
        }
    }

    let _ = clause.walk_mut(&mut Traversal { hides, visit, hidden: 0 });
}

#[derive(Debug)]
struct MarkPlanner {
    scalars: Vec<Arc<ScalarUDF>>,
}

impl ExprPlanner for MarkPlanner {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let (BinaryOperator::Custom(operator), Some(ScalarValue::Utf8(Some(name)))) =
            (&raw.op, raw.right.as_literal())
        else {
            return Ok(PlannerResult::Original(raw));
        };
        Ok(PlannerResult::Planned(match operator.as_str() {
            PREFER_AGGREGATE => self.choose(raw.left, name, true, schema)?,
            PREFER_SCALAR => self.choose(raw.left, name, false, schema)?,
            ROW_OF => row_of(name, schema)?,
            _ => return Ok(PlannerResult::Original(raw)),
        }))
    }
}

impl MarkPlanner {
    fn choose(
        &self,
        aggregate: logical::Expr,
        name: &str,
        may_aggregate: bool,
        schema: &DFSchema,
    ) -> Result<logical::Expr> {
        let scalar = self.scalars.iter().find(|scalar| scalar.name() == name);
        let (logical::Expr::AggregateFunction(call), Some(scalar)) = (&aggregate, scalar) else {
            return internal_err!("{name} was not planned as an aggregate");
        };
        let args = &call.params.args;
        let scalar = scalar.call(args.clone());
        let types = args.iter().map(|arg| arg.get_type(schema)).collect::<Result<Vec<_>>>()?;
        // Text in a later argument is a geometry, unless it is a distance with a unit.
        let is_option = |(arg, of): (&logical::Expr, &DataType)| {
            let text = arg.as_literal().and_then(|literal| literal.try_as_str()?);
            of.is_numeric() || text.is_some_and(|text| craton_types::parse_length(text).is_ok())
        };
        let suits_aggregate = !types[0].is_list() && args.iter().zip(&types).skip(1).all(is_option);
        let may_aggregate = may_aggregate && find_aggregate_exprs(args).is_empty();
        let is_aggregate = suits_aggregate && (may_aggregate || scalar.get_type(schema).is_err());
        Ok(if is_aggregate { aggregate } else { scalar })
    }
}

fn row_of(name: &str, schema: &DFSchema) -> Result<logical::Expr> {
    let columns = schema.columns();
    if let Some(column) = columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)) {
        return Ok(column.clone().into());
    }
    let is_its = |column: &Column| column.relation.as_ref().is_some_and(|it| it.table() == name);
    let own = columns.into_iter().filter(is_its);
    let fields: Vec<_> = own.flat_map(|column| [lit(&column.name), column.into()]).collect();
    if fields.is_empty() {
        return plan_err!("there is no table or column {name}");
    }
    Ok(named_struct(fields))
}
