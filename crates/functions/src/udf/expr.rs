//! Building and recognizing geometry expressions.

use craton_types::{Crs, Edges, GeometryType};
use datafusion::logical_expr::{Expr, ScalarUDF, lit};

use super::DeclaredUdf;
pub use super::call;

fn with_crs(mut args: Vec<Expr>, crs: Option<&Crs>) -> Vec<Expr> {
    args.extend(crs.map(|crs| lit(crs.as_str())));
    args
}

/// The point at `x` and `y`.
pub fn point(x: Expr, y: Expr, crs: Option<&Crs>) -> Expr {
    call("st_point", with_crs(vec![x, y], crs))
}

/// The geometries that `encoded`, which is WKB or text, holds.
pub fn decode(encoded: Expr, as_type: &GeometryType) -> Expr {
    let name = match as_type.edges {
        Edges::Planar => "st_geomfromwkb",
        Edges::Spherical => "st_geogfromwkb",
    };
    call(name, with_crs(vec![encoded], as_type.crs.as_ref()))
}

/// The WKT of `geometry`, with every digit.
pub fn as_exact_text(geometry: Expr) -> Expr {
    call("st_astext", vec![geometry, lit(i32::MAX)])
}

/// The WKB of `geometry`.
pub fn as_binary(geometry: Expr) -> Expr {
    call("st_asbinary", vec![geometry])
}

/// `geometry` in another CRS.
pub fn transform(geometry: Expr, crs: &Crs) -> Expr {
    call("st_transform", with_crs(vec![geometry], Some(crs)))
}

/// How a function's result follows from its first arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PointRole {
    /// It is the point whose x and y are the first two arguments.
    FromXy,
    /// It is the first argument under another CRS.
    Relabels,
}

/// What `function` does to points, if the planner can see through it to plain x and y.
///
/// A call of `FromXy` with a third argument may have a Z, which no predicate looks at, but whose
/// NULL makes the point NULL. So look through it only when its further arguments are literals.
pub fn point_role(function: &ScalarUDF) -> Option<PointRole> {
    let is = |name| DeclaredUdf::is_alias_of(function, name);
    match () {
        () if is("ST_Point") || is("ST_MakePoint") || is("ST_GeogPoint") => Some(PointRole::FromXy),
        () if is("ST_SetSRID") || is("ST_ToGeography") => Some(PointRole::Relabels),
        () => None,
    }
}

/// The x and y of an expression that only builds a point from them.
pub fn as_xy(geometry: &Expr) -> Option<[&Expr; 2]> {
    let Expr::ScalarFunction(call) = geometry else { return None };
    let are_present = |args: &[Expr]| {
        args.iter().all(|arg| arg.as_literal().is_some_and(|value| !value.is_null()))
    };
    match (point_role(&call.func)?, &call.args[..]) {
        (PointRole::FromXy, [x, y, rest @ ..]) if are_present(rest) => Some([x, y]),
        (PointRole::Relabels, [inner, rest @ ..]) if are_present(rest) => as_xy(inner),
        _ => None,
    }
}
