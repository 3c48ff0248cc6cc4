//! PostGIS's operators, and the conversions to geometry that need no cast.
//!
//! An operator becomes a predicate or a distance of envelopes, which joins index and scans prune by.

use craton_functions::expr::{as_xy, call as function};
use craton_functions::signatures::struct_fields;
use craton_types::{Edges, GeometryType, JsonType};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, FunctionArguments, Value};

use crate::families::family::{Scope, TypeFamily};
use crate::grammar::SPATIAL_OPERATORS;
use crate::kernel::{Kernel, register};
use crate::syntax::{call, name_of, take, text, text_of, unwrapped};

static OPERATOR: Kernel = Kernel::placeholder("spatial_operator(a, b, symbol)");

/// Converts a value as assigning it to a column would. The second argument has that column's type.
static ASSIGNED: Kernel = Kernel::placeholder("as_assigned(value, model)");

/// The predicates that hold only where the boxes of their operands meet.
const NEED_BOXES_TO_MEET: [&str; 9] = [
    "st_intersects",
    "st_contains",
    "st_containsproperly",
    "st_within",
    "st_covers",
    "st_coveredby",
    "st_touches",
    "st_crosses",
    "st_overlaps",
];

/// The types of geometry, as `ST_GeometryType` spells them after `ST_`.
const TYPE_NAMES: [&str; 7] = [
    "Point",
    "LineString",
    "Polygon",
    "MultiPoint",
    "MultiLineString",
    "MultiPolygon",
    "GeometryCollection",
];

/// The function into which the rules for arrays have already rewritten `&&`.
const BOXES_MEET: &str = "array_overlaps";

pub(crate) struct Spatial;

impl TypeFamily for Spatial {
    fn install(&self, builder: &mut SessionStateBuilder) {
        register(builder, &[&OPERATOR, &ASSIGNED]);
    }

    fn rewrite_syntax(&self, expr: &mut ast::Expr) -> Result<()> {
        check_type_comparison(expr)?;
        let ast::Expr::BinaryOp { left, op, right } = expr else { return Ok(()) };
        match op {
            BinaryOperator::Custom(symbol) if SPATIAL_OPERATORS.contains(&symbol.as_str()) => {
                *expr = call(OPERATOR.name(), [take(left), take(right), text(symbol)]);
            }
            BinaryOperator::And => drop_implied_box_test(left, right),
            _ => {}
        }
        Ok(())
    }

    fn plan_expr(&self, mut expr: Expr, scope: &Scope<'_>) -> Result<Expr> {
        let is_geometry = |operand: &Expr| geometry_of(operand, scope).is_some();
        match &mut expr {
            Expr::ScalarFunction(call) => {
                if let Some(planned) = plan_call(call, scope)? {
                    return Ok(planned);
                }
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op:
                    op @ (Operator::RegexMatch
                    | Operator::BitwiseShiftLeft
                    | Operator::BitwiseShiftRight),
                right,
            }) if is_geometry(left) || is_geometry(right) => {
                return plan_operator(left, &op.to_string(), right, scope);
            }
            Expr::Cast(Cast { expr: value, field }) => convert(value, field.data_type(), scope),
            _ => {}
        }
        Ok(expr)
    }
}

/// Refuses to compare a geometry's type with a name in another spelling, which would never match.
fn check_type_comparison(expr: &ast::Expr) -> Result<()> {
    match expr {
        ast::Expr::BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::NotEq, right }
        | ast::Expr::IsDistinctFrom(left, right)
        | ast::Expr::IsNotDistinctFrom(left, right) => {
            check_type_name(left, right)?;
            check_type_name(right, left)
        }
        ast::Expr::InList { expr: value, list, .. } => {
            list.iter().try_for_each(|item| check_type_name(value, item))
        }
        ast::Expr::Case { operand: Some(value), conditions, .. } => {
            conditions.iter().try_for_each(|branch| check_type_name(value, &branch.condition))
        }
        _ => Ok(()),
    }
}

fn check_type_name(value: &ast::Expr, literal: &ast::Expr) -> Result<()> {
    let (ast::Expr::Function(called), Some(given)) =
        (unwrapped(value), text_of(unwrapped(literal)))
    else {
        return Ok(());
    };
    let lower = given.to_ascii_lowercase();
    let bare = lower.strip_prefix("st_").unwrap_or(&lower);
    let Some(kind) = TYPE_NAMES.iter().find(|kind| kind.eq_ignore_ascii_case(bare)) else {
        return Ok(());
    };
    let prefixed = format!("ST_{kind}");
    let capitals = kind.to_ascii_uppercase();
    match name_of(called).as_str() {
        "st_geometrytype" if given != prefixed => plan_err!(
            "ST_GeometryType never gives '{given}'\nhelp: compare it with '{prefixed}', or GeometryType(g) with '{capitals}'"
        ),
        "geometrytype" if given != capitals => plan_err!(
            "GeometryType never gives '{given}'\nhelp: compare it with '{capitals}', or ST_GeometryType(g) with '{prefixed}'"
        ),
        _ => Ok(()),
    }
}

fn geometry_of(expr: &Expr, scope: &Scope<'_>) -> Option<GeometryType> {
    GeometryType::of(&scope.value_type(expr))
}

fn plan_call(call: &mut ScalarFunction, scope: &Scope<'_>) -> Result<Option<Expr>> {
    let is_json = |value: &Expr| JsonType::of(&scope.value_type(value)).is_some();
    Ok(match (call.func.name(), &mut call.args[..]) {
        ("spatial_operator", [a, b, symbol]) => {
            let symbol = crate::kernel::quoted(symbol).unwrap_or_default();
            Some(plan_operator(a, symbol, b, scope)?)
        }
        (BOXES_MEET, [a, b]) if geometry_of(a, scope).or(geometry_of(b, scope)).is_some() => {
            Some(plan_operator(a, "&&", b, scope)?)
        }
        ("as_assigned", [value, model]) => {
            convert(value, &scope.value_type(model), scope);
            if let (Some(column), Some(given)) =
                (geometry_of(model, scope), geometry_of(value, scope))
                && given.crs.is_some()
                && given != column
            {
                return plan_err!("{}", column.mismatch(&given));
            }
            Some(std::mem::take(value))
        }
        ("st_geomfromgeojson", [value, ..]) if is_json(value) => {
            scope.convert(value, &DataType::Utf8View)?;
            None
        }
        ("st_togeometry" | "st_togeography", [value, ..]) if is_json(value) => {
            scope.convert(value, &DataType::Utf8View)?;
            *value = function("st_geomfromgeojson", vec![std::mem::take(value)]);
            None
        }
        ("st_asgeojson", [row, options @ ..])
            if struct_fields(&scope.value_type(row)).is_some() =>
        {
            Some(crate::families::json::plan_feature(row, options, scope)?)
        }
        _ => None,
    })
}

fn plan_operator(a: &Expr, symbol: &str, b: &Expr, scope: &Scope<'_>) -> Result<Expr> {
    let operands = vec![a.clone(), b.clone()];
    let mut types = operands.iter().filter_map(|operand| geometry_of(operand, scope));
    if types.any(|geometry| geometry.edges == Edges::Spherical) {
        if symbol == "<->" {
            // PostGIS measures this one on the sphere.
            return Ok(function("st_distance", [operands, vec![lit(false)]].concat()));
        }
        return plan_err!(
            "the operator {symbol} compares boxes in the plane, and cannot take a geography\n\
             help: use ST_Intersects, or cast with ::geometry"
        );
    }
    // One operand keeps its exact envelope where that gives the same answer, so that its scan can prune.
    let of = |name: &str, operand: &Expr| function(name, vec![operand.clone()]);
    let exact = |it| of("st_envelope", it);
    let rounded = |it| of("geometry_box", it);
    let name = match symbol {
        "&&" => {
            let is_constant = !a.any_column_refs() && !a.contains_outer();
            let (a, b) = if is_constant || as_xy(b).is_some() && b.any_column_refs() {
                (b, a)
            } else {
                (a, b)
            };
            return Ok(function("st_intersects", vec![exact(a), of("geometry_reach", b)]));
        }
        "~" => return Ok(function("st_covers", vec![rounded(a), exact(b)])),
        "@" => return Ok(function("st_coveredby", vec![exact(a), rounded(b)])),
        "~=" => return Ok(function("st_equals", vec![rounded(a), rounded(b)])),
        "<#>" => return Ok(function("st_distance", vec![rounded(a), rounded(b)])),
        "<->" => "st_distance",
        "<<" => "geometry_left",
        "&<" => "geometry_overleft",
        ">>" => "geometry_right",
        "&>" => "geometry_overright",
        "<<|" => "geometry_below",
        "&<|" => "geometry_overbelow",
        "|>>" => "geometry_above",
        "|&>" => "geometry_overabove",
        _ => return plan_err!("there is no operator {symbol}"),
    };
    Ok(function(name, operands))
}

/// Reads text or bytes that are to be a geometry, and makes a geometry the geography that it is to be.
fn convert(value: &mut Expr, to: &DataType, scope: &Scope<'_>) {
    let Some(to) = GeometryType::of(to) else { return };
    let from = scope.value_type(value);
    let is_planar = GeometryType::of(&from).is_some_and(|from| from.edges == Edges::Planar);
    let is_encoded = from.is_string() || from.is_binary();
    let name = match to.edges {
        Edges::Planar if is_encoded => "st_togeometry",
        Edges::Spherical if is_encoded || is_planar => "st_togeography",
        _ => return,
    };
    let crs = to.crs.map(|crs| lit(crs.as_str()));
    *value = function(name, [std::mem::take(value)].into_iter().chain(crs).collect());
}

/// Drops the box test from `a && b AND ST_Intersects(a, b)`, where it would cost more than it saves.
/// `earlier` is the conjunction of all that comes before `last`.
fn drop_implied_box_test(earlier: &mut ast::Expr, last: &mut ast::Expr) {
    if operands_of(last, &[BOXES_MEET]).or(operands_of(last, &NEED_BOXES_TO_MEET)).is_none() {
        return;
    }
    let mut rest = Some(earlier);
    while let Some(conjunction) = rest.take() {
        let other = match conjunction {
            ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                rest = Some(&mut **left);
                &mut **right
            }
            first => first,
        };
        if implies(last, other) {
            *other = ast::Expr::value(Value::Boolean(true));
        } else if implies(other, last) {
            *last = ast::Expr::value(Value::Boolean(true));
        }
    }
}

fn implies(predicate: &ast::Expr, box_test: &ast::Expr) -> bool {
    match (operands_of(predicate, &NEED_BOXES_TO_MEET), operands_of(box_test, &[BOXES_MEET])) {
        (Some([a, b]), Some(boxes)) => boxes == [a, b] || boxes == [b, a],
        _ => false,
    }
}

/// The two arguments, if `expr` calls one of these functions.
fn operands_of<'a>(expr: &'a ast::Expr, names: &[&str]) -> Option<[&'a ast::FunctionArg; 2]> {
    let ast::Expr::Function(call) = unwrapped(expr) else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    let [a, b] = &list.args[..] else { return None };
    names.contains(&name_of(call).as_str()).then_some([a, b])
}
