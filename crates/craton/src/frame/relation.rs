//! What must hold between two geometries.

use craton_types::{Crs, Edges, GeometryType};
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::scalar::ScalarValue;

use crate::Result;

/// How far apart.
#[derive(Debug, Clone, PartialEq)]
pub enum Distance {
    /// A bare number.
    Number(f64),
    /// A distance on the ground, such as `500 m` or `2 mi`.
    WithUnit(String),
}

impl From<Distance> for ScalarValue {
    fn from(distance: Distance) -> Self {
        match distance {
            Distance::Number(number) => number.into(),
            Distance::WithUnit(text) => text.into(),
        }
    }
}

/// Whether a bare distance would be in degrees.
pub(crate) fn is_in_degrees(geometry: &GeometryType) -> bool {
    geometry.edges == Edges::Planar && geometry.crs.as_ref().is_some_and(Crs::is_geographic)
}

/// Refuses a bare `distance` on longitude and latitude, where it might mean degrees or metres.
pub(crate) fn check_bare_distance(
    distance: f64,
    geometry: &GeometryType,
) -> datafusion::common::Result<()> {
    if is_in_degrees(geometry) {
        return plan_err!(
            "the geometry is in longitude and latitude, so the distance {distance} needs a unit\n\
             help: write it as in '500 m' or '2 km', or project the geometry first"
        );
    }
    Ok(())
}

/// A predicate that an index can serve. Each is the SQL function of its name.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Relation {
    Intersects,
    Contains,
    ContainsProperly,
    Within,
    Covers,
    CoveredBy,
    Touches,
    Crosses,
    Overlaps,
    Equals,
    /// At most this far apart. A bare number is in the units of the CRS, and a join refuses one on
    /// longitude and latitude.
    DWithin(Distance),
}

/// Each relation that has no distance, by the name that GeoPandas has for it.
static NAMES: [(&str, Relation); 10] = [
    ("intersects", Relation::Intersects),
    ("contains", Relation::Contains),
    ("contains_properly", Relation::ContainsProperly),
    ("within", Relation::Within),
    ("covers", Relation::Covers),
    ("covered_by", Relation::CoveredBy),
    ("touches", Relation::Touches),
    ("crosses", Relation::Crosses),
    ("overlaps", Relation::Overlaps),
    ("equals", Relation::Equals),
];
const DWITHIN: &str = "dwithin";

impl Relation {
    /// The relation that GeoPandas calls `name`. Only `dwithin` has a distance.
    pub fn named(name: &str, distance: Option<Distance>) -> Result<Self> {
        let refusal = match (NAMES.iter().find(|(known, _)| *known == name), distance) {
            (Some((_, relation)), None) => return Ok(relation.clone()),
            (None, Some(distance)) if name == DWITHIN => return Ok(Self::DWithin(distance)),
            (None, None) if name == DWITHIN => format!("{name} needs a distance"),
            (Some(_), Some(_)) => format!("{name} takes no distance\nhelp: use {DWITHIN}"),
            (None, _) => {
                let names = NAMES.each_ref().map(|(name, _)| *name).join(", ");
                format!("there is no predicate {name:?}\nhelp: they are {names} and {DWITHIN}")
            }
        };
        Err(plan_datafusion_err!("{refusal}").into())
    }

    /// The SQL function, and any argument that follows its two geometries.
    pub(super) fn call(&self) -> (String, Option<ScalarValue>) {
        let name = NAMES.iter().find(|(_, own)| own == self).map_or(DWITHIN, |(name, _)| name);
        let distance =
            if let Self::DWithin(distance) = self { Some(distance.clone()) } else { None };
        (format!("st_{}", name.replace('_', "")), distance.map(Into::into))
    }
}
