//! The bridge to GEOS, which decides the topology of general geometries.

mod convert;
pub mod raw;

pub use convert::{apply, finite_to_geos, from_geos, from_geos_as, to_geos};
use geos::PreparedGeometry;
pub use geos::{self, Geom};

use crate::edge_index::EdgeIndex;
use crate::{Bounded, Geometry, GeometryError, Kind, Location, Predicate, Result, limit, locate};

self_cell::self_cell!(
    struct PreparedCell {
        owner: geos::Geometry,
        #[covariant]
        dependent: PreparedGeometry,
    }
);

/// A geometry made ready to be tested against many others.
///
/// GEOS builds its indexes on first use, without locks. The methods take `&mut self` so that
/// threads cannot share one.
pub struct Prepared(PreparedCell);

impl Prepared {
    /// Prepares `geometry`, whose coordinates must be finite.
    pub fn new(geometry: Geometry<'_>) -> Result<Self> {
        Ok(Self(PreparedCell::try_new(to_geos(geometry)?, |owner| PreparedGeometry::new(owner))?))
    }

    /// Whether `predicate` holds between this geometry and `other`, neither being empty.
    pub fn holds(&mut self, predicate: Predicate, other: Geometry<'_>) -> Result<bool> {
        let this = self.0.borrow_dependent();
        let other = to_geos(other)?;
        Ok(match predicate {
            Predicate::Intersects => this.intersects(&other),
            Predicate::Disjoint => this.disjoint(&other),
            Predicate::Contains => this.contains(&other),
            Predicate::Within => this.within(&other),
            Predicate::ContainsProperly => this.contains_properly(&other),
            Predicate::WithinProperly => this.relate_pattern(&other, "TFF*FF***"),
            Predicate::Covers => this.covers(&other),
            Predicate::CoveredBy => this.covered_by(&other),
            Predicate::Touches => this.touches(&other),
            Predicate::Crosses => this.crosses(&other),
            Predicate::Overlaps => this.overlaps(&other),
            Predicate::Equals => this.relate_pattern(&other, "T*F**FFF*"),
        }?)
    }
}

/// The DE-9IM matrix of `a` and `b`, row by row.
pub fn relate(a: Geometry<'_>, b: Geometry<'_>) -> Result<String> {
    let first = Bounded::new(a);
    let second = Bounded::new(b);
    first.check_finite()?;
    second.check_finite()?;
    if [first, second]
        .iter()
        .all(|operand| operand.geometry.kind().is_area() && !operand.bounds.is_empty())
    {
        let edge_indexes = [a, b].map(EdgeIndex::new);
        if let Some(matrix) = edge_indexes[0].with(a).matrix_of_areas(edge_indexes[1].with(b)) {
            return Ok(matrix.to_owned());
        }
    }
    if [a, b].iter().any(|operand| operand.kind() == Kind::GeometryCollection)
        && !first.bounds.is_empty()
        && !second.bounds.is_empty()
    {
        limit::coordinates(a).and(limit::coordinates(b))?;
        let edge_indexes = [a, b].map(EdgeIndex::new);
        return Ok(edge_indexes[0].with(a).relate(edge_indexes[1].with(b)));
    }
    // Points are located as the predicates locate them, also where a multipolygon's parts overlap.
    let located = |area: &Bounded<'_>, point: &Bounded<'_>, matrices: [&str; 3]| {
        let applies = area.geometry.kind().is_area()
            && point.geometry.kind() == Kind::Point
            && area.bounds.intersects(&point.bounds);
        applies.then(|| match locate::in_area(area.geometry, point.bounds.min) {
            Location::Interior => matrices[0].to_owned(),
            Location::Boundary => matrices[1].to_owned(),
            Location::Exterior => matrices[2].to_owned(),
        })
    };
    if let Some(matrix) = located(&first, &second, ["0F2FF1FF2", "FF20F1FF2", "FF2FF10F2"])
        .or_else(|| located(&second, &first, ["0FFFFF212", "F0FFFF212", "FF0FFF212"]))
    {
        return Ok(matrix);
    }
    Ok(to_geos(a)?.relate(&to_geos(b)?)?)
}

/// Whether a DE-9IM `matrix` fits `pattern`, which is nine of `T`, `F`, `*`, `0`, `1` and `2`.
pub fn matrix_matches(matrix: &str, pattern: &str) -> Result<bool> {
    let check = |text: &str, what: &str, allowed: &str| {
        let is_allowed = |symbol: char| allowed.contains(symbol.to_ascii_uppercase());
        if text.len() == 9 && text.chars().all(is_allowed) {
            return Ok(());
        }
        let text = crate::error::excerpt(text);
        Err(GeometryError::new(format!("a DE-9IM {what} is nine of {allowed:?}, not {text}")))
    };
    check(matrix, "matrix", "F012")?;
    check(pattern, "pattern", "TF*012")?;
    Ok(matrix.bytes().zip(pattern.bytes()).all(|(found, wanted)| match wanted {
        b'*' => true,
        b'T' | b't' => found.is_ascii_digit(),
        _ => found.eq_ignore_ascii_case(&wanted),
    }))
}
