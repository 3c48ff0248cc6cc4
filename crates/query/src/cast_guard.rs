//! Refusing any cast that would relabel one CRS as another.

use craton_functions::expr;
use craton_types::GeometryType;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, TryCast};
use datafusion::optimizer::AnalyzerRule;

use crate::plans::rewrite_expressions;

/// Checks the casts that type coercion leaves in `CASE`, `UNION`, `=`, `INSERT` and the like.
///
/// DataFusion unifies structs whose fields differ only in name, as the labels of two CRSs do.
/// The rule also makes a cast from geometry to text give WKT, and to binary give WKB.
#[derive(Debug)]
pub(crate) struct GuardGeometryCasts;

impl AnalyzerRule for GuardGeometryCasts {
    fn name(&self) -> &str {
        "guard_geometry_casts"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        rewrite_expressions(plan, guard)
    }
}

fn guard(mut cast: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    // These cast their default value themselves.
    if let Expr::WindowFunction(call) = &cast
        && let ("lag" | "lead", [value, _, default]) = (call.fun.name(), &call.params.args[..])
    {
        check(&default.get_type(schema)?, &value.get_type(schema)?)?;
    }
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        &mut cast
    else {
        return Ok(Transformed::no(cast));
    };
    // The columns of a scan's own filters are not among its inputs.
    let Ok(from) = value.get_type(schema) else { return Ok(Transformed::no(cast)) };
    let to = field.data_type();
    check(&from, to)?;
    let encode = match GeometryType::of(&from) {
        Some(_) if to.is_string() => expr::as_exact_text,
        Some(_) if to.is_binary() => expr::as_binary,
        _ => return Ok(Transformed::no(cast)),
    };
    **value = encode(std::mem::take(value));
    Ok(Transformed::yes(cast))
}

fn check(from: &DataType, to: &DataType) -> Result<()> {
    if let (Some(from), Some(to)) = (GeometryType::of(from), GeometryType::of(to)) {
        let is_safe = from == to || from == GeometryType::default();
        return if is_safe { Ok(()) } else { plan_err!("{}", to.mismatch(&from)) };
    }
    match (from, to) {
        (DataType::Struct(from), DataType::Struct(to)) => (from.iter())
            .filter_map(|from| Some((from, to.find(from.name())?.1)))
            .try_for_each(|(from, to)| check(from.data_type(), to.data_type())),
        _ => item_type(from).zip(item_type(to)).map_or(Ok(()), |(from, to)| check(from, to)),
    }
}

fn item_type(data_type: &DataType) -> Option<&DataType> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView, Map};
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            Some(item.data_type())
        }
        FixedSizeList(item, _) | Map(item, _) => Some(item.data_type()),
        _ => None,
    }
}
