//! Topological relations.

use craton_geometry::{Geometry, Predicate, Result, crossing_direction, limit, measure, topology};
use craton_macros::sql_function;

/// Whether the two share any point. This and the other named predicates also take geography, and are exact on the sphere.
#[sql_function(
    names("ST_Intersects"),
    edges = Any,
    example("ST_Intersects('LINESTRING(0 0, 2 2)', 'POINT(1 1)')", "true"),
    example("ST_Intersects('LINESTRING(170 0, -170 0)'::geography, 'POINT(180 0)')", "true")
)]
const INTERSECTS: Predicate = Predicate::Intersects;

/// Whether the two share no point. A join on it cannot use an index.
#[sql_function(
    names("ST_Disjoint"),
    edges = Any,
    example("ST_Disjoint('LINESTRING(0 0, 2 2)', 'POINT(1 0)')", "true")
)]
const DISJOINT: Predicate = Predicate::Disjoint;

/// Whether all of `b` lies in `a`, and some of it in the interior of `a`. A polygon does not
/// contain a point on its boundary.
#[sql_function(
    names("ST_Contains"),
    edges = Any,
    example("ST_Contains(ST_MakeEnvelope(0, 0, 2, 2), ST_Point(1, 1))", "true"),
    example("ST_Contains(ST_MakeEnvelope(0, 0, 2, 2), ST_Point(2, 1))", "false")
)]
const CONTAINS: Predicate = Predicate::Contains;

/// Whether `b` contains `a`.
#[sql_function(
    names("ST_Within"),
    edges = Any,
    example("ST_Within(ST_Point(1, 1), ST_MakeEnvelope(0, 0, 2, 2))", "true")
)]
const WITHIN: Predicate = Predicate::Within;

/// Whether all of `b` lies in the interior of `a`.
#[sql_function(
    names("ST_ContainsProperly"),
    edges = Any,
    example("ST_ContainsProperly(ST_MakeEnvelope(0, 0, 2, 2), 'LINESTRING(1 1, 2 1)')", "false")
)]
const CONTAINS_PROPERLY: Predicate = Predicate::ContainsProperly;

/// Whether all of `a` lies in the interior of `b`.
#[sql_function(
    names("ST_WithinProperly"),
    edges = Any,
    example("ST_WithinProperly('LINESTRING(1 1, 2 1)', ST_MakeEnvelope(0, 0, 3, 3))", "true")
)]
const WITHIN_PROPERLY: Predicate = Predicate::WithinProperly;

/// Whether all of `b` lies in `a` or on its boundary.
#[sql_function(
    names("ST_Covers"),
    edges = Any,
    example("ST_Covers(ST_MakeEnvelope(0, 0, 2, 2), ST_Point(2, 1))", "true")
)]
const COVERS: Predicate = Predicate::Covers;

/// Whether `b` covers `a`.
#[sql_function(
    names("ST_CoveredBy"),
    edges = Any,
    example("ST_CoveredBy(ST_Point(2, 1), ST_MakeEnvelope(0, 0, 2, 2))", "true")
)]
const COVERED_BY: Predicate = Predicate::CoveredBy;

/// Whether the two meet, but their interiors do not.
#[sql_function(
    names("ST_Touches"),
    edges = Any,
    example("ST_Touches(ST_MakeEnvelope(0, 0, 1, 1), ST_MakeEnvelope(1, 0, 2, 1))", "true")
)]
const TOUCHES: Predicate = Predicate::Touches;

/// Whether the interiors meet in something of lower dimension than the higher of the two, and
/// neither covers the other.
#[sql_function(
    names("ST_Crosses"),
    edges = Any,
    example("ST_Crosses('LINESTRING(0 0, 2 2)', 'LINESTRING(0 2, 2 0)')", "true")
)]
const CROSSES: Predicate = Predicate::Crosses;

/// Whether the two have the same dimension, share a part of that dimension, and neither covers the
/// other.
#[sql_function(
    names("ST_Overlaps"),
    edges = Any,
    example("ST_Overlaps(ST_MakeEnvelope(0, 0, 2, 2), ST_MakeEnvelope(1, 1, 3, 3))", "true")
)]
const OVERLAPS: Predicate = Predicate::Overlaps;

/// Whether the two are the same set of points, however their vertices are ordered. Any two empty
/// geometries are equal.
#[sql_function(
    names("ST_Equals"),
    edges = Any,
    example("ST_Equals('LINESTRING(0 0, 2 2)', 'LINESTRING(2 2, 1 1, 0 0)')", "true")
)]
const EQUALS: Predicate = Predicate::Equals;

/// The DE-9IM matrix of the two: the dimension in which the interior, boundary and exterior of `a`
/// each meet those of `b`.
#[sql_function(
    names("ST_Relate"),
    example("ST_Relate('POINT(1 1)', ST_MakeEnvelope(0, 0, 2, 2))", "0FFFFF212")
)]
fn st_relate(a: Geometry<'_>, b: Geometry<'_>) -> Result<String> {
    topology::relate(a, b)
}

/// The DE-9IM matrix, where `boundary_rule` says which ends of lines are their boundary: 1 for those that an odd
/// number of lines share, as usual, 2 for all, 3 for the shared ones and 4 for the others.
#[sql_function(
    names("ST_Relate"),
    example("ST_Relate('LINESTRING(0 0, 1 1, 1 0, 0 0)', 'POINT(0 0)', 2)", "FF10FFFF2")
)]
fn st_relate_by_rule(a: Geometry<'_>, b: Geometry<'_>, boundary_rule: i64) -> Result<String> {
    if boundary_rule == 1 {
        return topology::relate(a, b);
    }
    topology::raw::relate_by_rule(a, b, boundary_rule)
}

/// Whether the DE-9IM matrix of the two fits `pattern`. A join on it cannot use an index, so add
/// `ST_Intersects(a, b)` where the pattern implies it.
#[sql_function(
    names("ST_Relate"),
    example("ST_Relate('POINT(1 1)', ST_MakeEnvelope(0, 0, 2, 2), 'T*F**F***')", "true")
)]
fn st_relate_pattern(a: Geometry<'_>, b: Geometry<'_>, pattern: &str) -> Result<bool> {
    topology::matrix_matches(&topology::relate(a, b)?, pattern)
}

/// Whether a DE-9IM matrix fits `pattern`.
#[sql_function(
    names("ST_RelateMatch"),
    example("ST_RelateMatch('101202FFF', 'TTTTTTFFF')", "true")
)]
fn st_relatematch(matrix: &str, pattern: &str) -> Result<bool> {
    topology::matrix_matches(matrix, pattern)
}

/// Whether the two have the same type and the same vertices in the same order, with the same Z and M.
#[sql_function(
    names("ST_OrderingEquals"),
    edges = Any,
    example("ST_OrderingEquals('LINESTRING(0 0, 2 2)', 'LINESTRING(2 2, 0 0)')", "false")
)]
fn st_orderingequals(a: Geometry<'_>, b: Geometry<'_>) -> bool {
    a.bytes() == b.bytes() || (a.dimensions() == b.dimensions() && a.is_like(b, &|a, b| a == b))
}

/// Whether the two have the same type, and their vertices are in turn within `tolerance` in the plane.
#[sql_function(
    names("ST_EqualsExact"),
    example("ST_EqualsExact('LINESTRING(0 0, 2 2)', 'LINESTRING(0 0.1, 2 2)', 0.2)", "true")
)]
fn st_equalsexact(a: Geometry<'_>, b: Geometry<'_>, tolerance: f64) -> Result<bool> {
    let tolerance = limit::not_negative("the tolerance", tolerance)?;
    Ok(a.is_like(b, &|a, b| measure::distance(a.position(), b.position()) <= tolerance))
}

/// How line `b` crosses line `a`: 0 if it does not, and -1 or 1 if once, to the left or to the right. If it does
/// several times, it is -2 or 2 for the side on which `b` ends, or -3 or 3 for the way of the first crossing if it
/// ends on the side where it began.
#[sql_function(
    names("ST_LineCrossingDirection"),
    example("ST_LineCrossingDirection('LINESTRING(0 0, 0 2)', 'LINESTRING(-1 1, 1 1)')", "1")
)]
fn st_linecrossingdirection(a: Geometry<'_>, b: Geometry<'_>) -> Result<i32> {
    crossing_direction::between(a, b)
}
