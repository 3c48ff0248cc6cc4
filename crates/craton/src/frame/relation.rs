//! What must hold between two geometries.

use datafusion::common::plan_datafusion_err;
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
        let message = match (NAMES.iter().find(|(known, _)| *known == name), distance) {
            (Some((_, relation)), None) => return Ok(relation.clone()),
            (None, Some(distance)) if name == DWITHIN => return Ok(Self::DWithin(distance)),
            (None, None) if name == DWITHIN => format!("{name} needs a distance"),
            (Some(_), Some(_)) => format!("{name} takes no distance\nhelp: use {DWITHIN}"),
            (None, _) => {
                let names = NAMES.each_ref().map(|(name, _)| *name).join(", ");
                format!("there is no predicate {name:?}\nhelp: they are {names} and {DWITHIN}")
            }
        };
        Err(plan_datafusion_err!("{message}").into())
    }

    /// The SQL function, and any argument that follows its two geometries.
    pub(super) fn call(&self) -> (String, Option<ScalarValue>) {
        let name = NAMES.iter().find(|(_, own)| own == self).map_or(DWITHIN, |(name, _)| name);
        let distance =
            if let Self::DWithin(distance) = self { Some(distance.clone()) } else { None };
        (format!("st_{}", name.replace('_', "")), distance.map(Into::into))
    }
}
