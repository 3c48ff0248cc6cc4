//! Recognizing the conditions that an index can serve, for joins and for pruning.

use std::sync::Arc;

use craton_geometry::Predicate;
use craton_index::Metric;
use craton_types::{Crs, Edges, GeometryType};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::{self, Expr, ExprSchemable, Operator, ScalarUDF, lit};
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;

use crate::PredicateUdf;
use crate::declare::{Flag, is_text};
use crate::distance_model::DistanceModel;
pub use crate::distance_model::{Figure, distance_probes};
use crate::expr::{PointRole, point_role};
pub use crate::radius::RadiusRule;
use crate::udf::{self, DeclaredUdf};

/// Why `ST_KNN` is refused wherever it does not choose the pairs of a join.
pub const MISPLACED_NEAREST: &str = "it must be a condition of an inner or left join, with one geometry from each table, and not under OR, NOT or CASE\n\
    help: for the rows nearest to one place, use ORDER BY ST_Distance(place, geometry) LIMIT k";

/// What must hold between two geometries.
#[derive(Debug, Clone, PartialEq)]
pub enum Relation {
    /// A named predicate, other than `Disjoint`.
    Topological(Predicate),
    /// The same between geographies, on the sphere.
    Spherical(Predicate),
    /// They are no further apart than a radius.
    Within(Metric, RadiusRule),
    /// The first is among the `k` nearest to the second.
    Nearest(Metric, usize),
}

impl Relation {
    /// How it measures distance, if it does.
    pub fn metric(&self) -> Option<&Metric> {
        match self {
            Self::Topological(_) | Self::Spherical(_) => None,
            Self::Within(metric, _) | Self::Nearest(metric, _) => Some(metric),
        }
    }

    /// Its named predicate, if it is one.
    pub fn predicate(&self) -> Option<Predicate> {
        match self {
            Self::Topological(predicate) | Self::Spherical(predicate) => Some(*predicate),
            Self::Within(..) | Self::Nearest(..) => None,
        }
    }

    /// A named predicate with its operands swapped. Any other relation stays as it is.
    pub fn converse(self) -> Self {
        match self {
            Self::Topological(predicate) => Self::Topological(predicate.converse()),
            Self::Spherical(predicate) => Self::Spherical(predicate.converse()),
            by_distance => by_distance,
        }
    }
}

/// A condition between two operands, each a geometry or the x and y of a point.
#[derive(Debug, Clone)]
pub struct Condition {
    /// What must hold.
    pub relation: Relation,
    /// The operands, in the relation's order.
    pub operands: [Vec<PhysicalExprRef>; 2],
    /// The radius of [`Relation::Within`].
    pub radius: Option<PhysicalExprRef>,
}

/// The functions of distance that the planner knows, under any of their aliases.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Measure {
    Distance(Option<Figure>),
    Within(Option<Figure>),
    Nearest,
}

fn measure_of(function: &ScalarUDF) -> Option<Measure> {
    let measures = [
        ("ST_Distance", Measure::Distance(None)),
        ("ST_DistanceSphere", Measure::Distance(Some(Figure::Sphere))),
        ("ST_DistanceSpheroid", Measure::Distance(Some(Figure::Spheroid))),
        ("ST_DWithin", Measure::Within(None)),
        ("ST_DWithin_Spheroid", Measure::Within(Some(Figure::Spheroid))),
        ("ST_KNN", Measure::Nearest),
    ];
    measures
        .into_iter()
        .find(|(name, _)| DeclaredUdf::is_alias_of(function, name))
        .map(|(_, measure)| measure)
}

/// The two sides of an inequality, the lesser first.
fn lesser_first<T>(left: T, op: Operator, right: T) -> Option<(T, T)> {
    match op {
        Operator::Lt | Operator::LtEq => Some((left, right)),
        Operator::Gt | Operator::GtEq => Some((right, left)),
        _ => None,
    }
}

/// Whether [`Condition::recognize`] may take `condition`, once it is a physical expression.
pub fn is_indexable(condition: &Expr) -> bool {
    match condition {
        Expr::ScalarFunction(call) => {
            PredicateUdf::indexable(&call.func).is_some()
                || matches!(measure_of(&call.func), Some(Measure::Within(_)))
        }
        Expr::BinaryExpr(logical_expr::BinaryExpr { left, op, right }) => {
            lesser_first(left, *op, right).is_some_and(|(lesser, _)| as_distance(lesser).is_some())
        }
        _ => false,
    }
}

/// The arguments of a call of a distance function, and the figure that the function is named for.
pub fn as_distance(expr: &Expr) -> Option<(&[Expr], Option<Figure>)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let Measure::Distance(figure) = measure_of(&call.func)? else { return None };
    Some((&call.args, figure))
}

/// Refuses a number that `ST_Distance` on `input` is compared with, if it cannot be in its units.
pub fn check_compared_distance(input: &GeometryType, bound: f64) -> Result<()> {
    match input.edges {
        Edges::Planar => DistanceModel::in_plane(input).radius_rule.check(bound.max(0.0)),
        Edges::Spherical => Ok(()),
    }
}

/// The arguments of a call of `ST_KNN`.
pub fn as_nearest(expr: &Expr) -> Option<&[Expr]> {
    let Expr::ScalarFunction(call) = expr else { return None };
    (measure_of(&call.func)? == Measure::Nearest).then_some(&call.args)
}

/// The call of `ST_KNN` that pairs `query` with the `k` rows of `object` for which `distance` is
/// least, if there is one. `distance` is between the two, which read `schema`.
pub fn nearest_by(
    distance: &Expr,
    [query, object]: [&Expr; 2],
    k: usize,
    schema: &DFSchema,
) -> Option<Expr> {
    let ([_, _, options @ ..], figure) = as_distance(distance)? else { return None };
    let is_geography = |operand: &Expr| {
        let geometry = operand.get_type(schema).ok().as_ref().and_then(GeometryType::of);
        geometry.is_some_and(|geometry| geometry.edges == Edges::Spherical)
    };
    let ranking = match (figure, options.first().map(Expr::as_literal)) {
        // A constant radius changes no ranking.
        (Some(Figure::Sphere), None | Some(Some(_))) => lit("sphere"),
        (Some(Figure::Spheroid), None) => lit("spheroid"),
        (None, None) => lit(is_geography(query) || is_geography(object)),
        (None, Some(Some(ScalarValue::Boolean(Some(use_spheroid))))) => lit(*use_spheroid),
        _ => return None,
    };
    Some(udf::call("st_knn", vec![query.clone(), object.clone(), lit(k as u64), ranking]))
}

impl Condition {
    /// The condition that `expr`, over `schema`, is or implies.
    pub fn recognize(expr: &PhysicalExprRef, schema: &Schema) -> Result<Option<Self>> {
        let comparison = expr
            .downcast_ref::<BinaryExpr>()
            .and_then(|it| lesser_first(it.left(), *it.op(), it.right()));
        let (call, bound) =
            comparison.map_or((expr, None), |(lesser, greater)| (lesser, Some(greater)));
        let Some(call) = call.downcast_ref::<ScalarFunctionExpr>() else { return Ok(None) };
        if is_volatile(expr) {
            return Ok(None);
        }
        if let (Some((predicate, edges)), None) = (PredicateUdf::indexable(call.fun()), bound) {
            let (first, second) = call.args().split_at(1);
            let operands = [first.to_vec(), second.to_vec()];
            return Ok(Some(Self {
                relation: match edges {
                    Edges::Planar => Relation::Topological(predicate),
                    Edges::Spherical => Relation::Spherical(predicate),
                },
                operands,
                radius: None,
            }));
        }
        let (Some(measure), [a, b, rest @ ..]) = (measure_of(call.fun()), call.args()) else {
            return Ok(None);
        };
        let [Some(a_type), Some(b_type)] =
            [a.data_type(schema)?, b.data_type(schema)?].each_ref().map(GeometryType::of)
        else {
            return Ok(None);
        };
        let input = a_type.unify(&b_type)?;
        let (radius, options) = match (measure, bound, rest) {
            (Measure::Distance(_), Some(bound), options) => (bound, options),
            (Measure::Within(_) | Measure::Nearest, None, [radius, options @ ..]) => {
                (radius, options)
            }
            _ => return Ok(None),
        };
        let (Measure::Distance(figure) | Measure::Within(figure)) = measure else {
            let metric = nearest_distance_model(&input, options.first())?.metric;
            return Ok(Some(Self {
                relation: Relation::Nearest(metric, count_of(radius)?),
                operands: [b, a].map(|operand| vec![Arc::clone(operand)]),
                radius: None,
            }));
        };
        let use_spheroid = match options.first().map(literal) {
            None => None,
            Some(Some(ScalarValue::Boolean(Some(flag)))) => Some(Flag(*flag)),
            Some(_) => return Ok(None),
        };
        let distance_model = match figure {
            Some(figure) => DistanceModel::on_figure(figure, &input)?,
            None if bound.is_none() && is_text(&radius.data_type(schema)?) => {
                DistanceModel::with_unit(&input)?
            }
            None if input.edges == Edges::Spherical => {
                DistanceModel::on_ground(&input, use_spheroid)?
            }
            None => DistanceModel::in_plane(&input),
        };
        let rule = if bound.is_some() { RadiusRule::Compared } else { distance_model.radius_rule };
        Ok(Some(Self {
            relation: Relation::Within(distance_model.metric, rule),
            operands: [a, b].map(|operand| vec![Arc::clone(operand)]),
            radius: Some(Arc::clone(radius)),
        }))
    }

    /// Whether the expression that it came from must still be tested on the pairs found.
    pub fn is_only_implied(&self) -> bool {
        matches!(self.relation, Relation::Within(_, RadiusRule::Compared))
    }
}

fn literal(expr: &PhysicalExprRef) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

fn count_of(k: &PhysicalExprRef) -> Result<usize> {
    match literal(k).and_then(|k| k.to_string().parse().ok()) {
        Some(k) => Ok(k),
        None => plan_err!("ST_KNN: k must be a constant of zero or more, not {k}"),
    }
}

/// How `ST_KNN` ranks geometries of type `input`, given its fourth argument.
fn nearest_distance_model(
    input: &GeometryType,
    option: Option<&PhysicalExprRef>,
) -> Result<DistanceModel> {
    let option = option.map(literal);
    let use_spheroid = match (option, option.flatten().and_then(|it| it.try_as_str()?)) {
        (None, _) => input.crs.as_ref().map_or(Ok(false), Crs::try_is_geographic)?,
        (Some(Some(ScalarValue::Boolean(Some(flag)))), _) => *flag,
        (_, Some("sphere")) => return DistanceModel::on_figure(Figure::Sphere, input),
        (_, Some("spheroid")) => return DistanceModel::on_figure(Figure::Spheroid, input),
        _ => {
            return plan_err!(
                "ST_KNN: the fourth argument must be true, false, 'sphere' or 'spheroid'"
            );
        }
    };
    if use_spheroid || input.edges == Edges::Spherical {
        return DistanceModel::on_ground(input, Some(Flag(use_spheroid)));
    }
    Ok(DistanceModel::in_plane(input))
}

/// The x and y of an expression that only builds a point from them.
pub fn as_xy(geometry: &PhysicalExprRef) -> Option<[PhysicalExprRef; 2]> {
    let call = geometry.downcast_ref::<ScalarFunctionExpr>()?;
    if is_volatile(geometry) {
        return None;
    }
    let are_present = |args: &[PhysicalExprRef]| {
        args.iter().all(|arg| literal(arg).is_some_and(|value| !value.is_null()))
    };
    match (point_role(call.fun())?, call.args()) {
        (PointRole::FromXy, [x, y, rest @ ..]) if are_present(rest) => {
            Some([Arc::clone(x), Arc::clone(y)])
        }
        (PointRole::Relabels, [inner, rest @ ..]) if are_present(rest) => as_xy(inner),
        _ => None,
    }
}

/// The column whose WKB an expression only decodes, relabels or takes the envelope of. Its bounding box is
/// that of the expression.
pub fn as_stored_wkb(geometry: &PhysicalExprRef) -> Option<&Column> {
    let Some(call) = geometry.downcast_ref::<ScalarFunctionExpr>() else {
        return geometry.downcast_ref();
    };
    let is = |name| DeclaredUdf::is_alias_of(call.fun(), name);
    let keeps_box =
        ["ST_GeomFromWKB", "ST_ToGeography", "ST_SetSRID", "ST_Envelope"].into_iter().any(is);
    if keeps_box { as_stored_wkb(call.args().first()?) } else { None }
}
