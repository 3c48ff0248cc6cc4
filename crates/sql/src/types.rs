//! The type names `GEOMETRY` and `GEOGRAPHY`, in column definitions and casts.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use craton_dialect::syntax::{call, name_of, take, text};
use craton_dialect::walk::{Walk, visit_expressions_mut};
use craton_types::{Crs, Edges, GeometryType, TypeModifier};
use datafusion::arrow::datatypes::{Field, FieldRef};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{CastKind, DataType, Expr, Ident};

use crate::visiting::{to_result, to_step};

/// The key of the metadata in which a column keeps the kind that it was declared with, such as `PointZ`.
pub const DECLARED_KIND: &str = "craton:declared_kind";

/// Plans `GEOMETRY`, `GEOMETRY(4326)` and PostGIS's `GEOMETRY(Point, 4326)`, and `GEOGRAPHY` alike.
pub(crate) fn plan_geometry_type(sql_type: &DataType) -> Result<Option<FieldRef>> {
    Ok(geometry_type(sql_type)?.map(|(mut geometry, kind)| {
        if geometry.edges == Edges::Spherical {
            geometry.crs.get_or_insert_with(Crs::lon_lat);
        }
        let declared = kind.map(|kind| (DECLARED_KIND.to_owned(), kind.to_string()));
        Arc::new(
            Field::new("", geometry.data_type(), true)
                .with_metadata(declared.into_iter().collect::<HashMap<_, _>>()),
        )
    }))
}

/// The type that a name stands for, and the kind of geometry that it demands.
fn geometry_type(sql_type: &DataType) -> Result<Option<(GeometryType, Option<TypeModifier>)>> {
    let DataType::Custom(name, modifiers) = sql_type else { return Ok(None) };
    let edges = match name.to_string().to_ascii_lowercase().as_str() {
        "geometry" => Edges::Planar,
        "geography" => Edges::Spherical,
        _ => return Ok(None),
    };
    let modifiers: Vec<_> = modifiers.iter().map(|text| text.trim_matches(['\'', '"'])).collect();
    let (kind, crs) = match modifiers[..] {
        [] => (None, None),
        [kind] if kind.bytes().all(|byte| byte.is_ascii_alphabetic()) => (Some(kind), None),
        [crs] => (None, Some(crs)),
        [kind, crs] => (Some(kind), Some(crs)),
        _ => return plan_err!("{sql_type} is not a type\nhelp: write it as {name}(Point, 4326)"),
    };
    let kind = kind.map(str::parse).transpose().map_err(|cause| plan_datafusion_err!("{cause}"))?;
    Ok(Some((GeometryType { crs: crs.map(Crs::parse).transpose()?.flatten(), edges }, kind)))
}

/// Makes each cast to geometry or geography a function call. A cast has one fixed target type, and
/// would lose its operand's CRS. `geography(x)` is such a cast too, and a box is its polygon.
pub fn rewrite_geometry_casts(syntax: &mut impl Walk) -> Result<()> {
    to_result(visit_expressions_mut(syntax, |expr| match expr {
        Expr::Cast { .. } => to_step(rewrite(expr)),
        Expr::Function(function) => {
            let own = match name_of(function).as_str() {
                "geometry" => "ST_ToGeometry",
                "geography" => "ST_ToGeography",
                _ => return ControlFlow::Continue(()),
            };
            function.name = Ident::new(own).into();
            ControlFlow::Continue(())
        }
        _ => ControlFlow::Continue(()),
    }))
}

fn rewrite(cast: &mut Expr) -> Result<()> {
    let Expr::Cast { kind, expr: operand, data_type, .. } = cast else { return Ok(()) };
    if let DataType::Custom(name, _) = data_type
        && let name @ ("box2d" | "box3d") = name.to_string().to_ascii_lowercase().as_str()
    {
        *cast = call(name, [take(operand)]);
        return Ok(());
    }
    let Some((target, modifier)) = geometry_type(data_type)? else { return Ok(()) };
    let is_try = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
    let name = match (target.edges, is_try) {
        (Edges::Planar, false) => "ST_ToGeometry",
        (Edges::Planar, true) => "ST_TryToGeometry",
        (Edges::Spherical, false) => "ST_ToGeography",
        (Edges::Spherical, true) => "ST_TryToGeography",
    };
    let crs = target.crs.map(|crs| text(crs.as_str()));
    *cast = call(name, [take(operand)].into_iter().chain(crs));
    if let Some(modifier) = modifier {
        let name = if is_try { "ST_TryRequireType" } else { "ST_RequireType" };
        *cast = call(name, [take(cast), text(modifier)]);
    }
    Ok(())
}
