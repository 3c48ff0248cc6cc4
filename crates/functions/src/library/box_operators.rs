//! What the operators of boxes are made of.
//!
//! PostGIS compares boxes whose edges are rounded outwards to 32-bit floats, and so do these.

use craton_geometry::{Bounded, Bounds, Geometry, construct};
use craton_macros::sql_function;

/// The least box with edges of 32 bits that holds `bounds`.
fn rounded(bounds: Bounds) -> Bounds {
    let down = |edge: f64| {
        if f64::from(edge as f32) > edge { (edge as f32).next_down() } else { edge as f32 }
    };
    Bounds {
        min: bounds.min.map(|it| down(it).into()),
        max: bounds.max.map(|it| (-down(-it)).into()),
    }
}

fn append_box(geometry: Geometry<'_>, change: fn(Bounds) -> Bounds, out: &mut Vec<u8>) {
    match Bounded::new(geometry).bounds {
        bounds if bounds.is_empty() => out.extend_from_slice(geometry.bytes()),
        bounds => construct::append_envelope(change(bounds), out),
    }
}

/// The envelope as the operators see it: rounded outwards to 32-bit floats. `a ~ b` is whether that
/// of `a` covers that of `b`, `a @ b` the converse, `a ~= b` whether they are equal, and `a <#> b` their distance.
#[sql_function(
    names("geometry_box"),
    example("ST_XMax(geometry_box(ST_Point(16777217, 0)))", "16777218.0")
)]
fn geometry_box(geometry: Geometry<'_>, out: &mut Vec<u8>) {
    append_box(geometry, rounded, out);
}

/// The places whose rounded boxes meet that of `geometry`. `a && b` is whether the exact envelope of
/// `a` meets this for `b`.
#[sql_function(
    names("geometry_reach"),
    example("ST_Point(16777217, 0) && ST_Point(16777218, 0)", "true")
)]
fn geometry_reach(geometry: Geometry<'_>, out: &mut Vec<u8>) {
    let expanded = |bounds| {
        let Bounds { min, max } = rounded(bounds);
        Bounds {
            min: min.map(|edge| f64::from((edge as f32).next_down()).next_up()),
            max: max.map(|edge| f64::from((edge as f32).next_up()).next_down()),
        }
    };
    append_box(geometry, expanded, out);
}

/// No relation holds for an empty geometry.
fn holds(a: Bounds, b: Bounds, relation: fn(Bounds, Bounds) -> bool) -> bool {
    !a.is_empty() && !b.is_empty() && relation(rounded(a), rounded(b))
}

/// `a << b`: whether the box of `a` lies wholly to the left of that of `b`.
#[sql_function(names("geometry_left"), example("ST_Point(0, 0) << ST_Point(1, 0)", "true"))]
fn geometry_left(a: Bounds, b: Bounds) -> bool {
    holds(a, b, |a, b| a.max[0] < b.min[0])
}

/// `a &< b`: whether the box of `a` reaches no further right than that of `b`.
#[sql_function(names("geometry_overleft"), example("ST_Point(1, 0) &< ST_Point(1, 5)", "true"))]
fn geometry_overleft(a: Bounds, b: Bounds) -> bool {
    holds(a, b, |a, b| a.max[0] <= b.max[0])
}

/// `a >> b`: whether the box of `a` lies wholly to the right of that of `b`.
#[sql_function(names("geometry_right"), example("ST_Point(2, 0) >> ST_Point(1, 0)", "true"))]
fn geometry_right(a: Bounds, b: Bounds) -> bool {
    holds(a, b, |a, b| a.min[0] > b.max[0])
}

/// `a &> b`: whether the box of `a` reaches no further left than that of `b`.
#[sql_function(names("geometry_overright"), example("ST_Point(1, 0) &> ST_Point(1, 5)", "true"))]
fn geometry_overright(a: Bounds, b: Bounds) -> bool {
    holds(a, b, |a, b| a.min[0] >= b.min[0])
}

/// `a <<| b`: whether the box of `a` lies wholly below that of `b`.
#[sql_function(names("geometry_below"), example("ST_Point(0, 0) <<| ST_Point(0, 1)", "true"))]
fn geometry_below(a: Bounds, b: Bounds) -> bool {
    holds(a, b, |a, b| a.max[1] < b.min[1])
}

/// `a &<| b`: whether the box of `a` reaches no higher than that of `b`.
#[sql_function(names("geometry_overbelow"), example("ST_Point(0, 1) &<| ST_Point(5, 1)", "true"))]
fn geometry_overbelow(a: Bounds, b: Bounds) -> bool {
    holds(a, b, |a, b| a.max[1] <= b.max[1])
}

/// `a |>> b`: whether the box of `a` lies wholly above that of `b`.
#[sql_function(names("geometry_above"), example("ST_Point(0, 2) |>> ST_Point(0, 1)", "true"))]
fn geometry_above(a: Bounds, b: Bounds) -> bool {
    holds(a, b, |a, b| a.min[1] > b.max[1])
}

/// `a |&> b`: whether the box of `a` reaches no lower than that of `b`.
#[sql_function(names("geometry_overabove"), example("ST_Point(0, 1) |&> ST_Point(5, 1)", "true"))]
fn geometry_overabove(a: Bounds, b: Bounds) -> bool {
    holds(a, b, |a, b| a.min[1] >= b.min[1])
}
