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
    /// At most this far apart. A bare number is in the units of the CRS.
    DWithin(Distance),
}

impl Relation {
    /// The relation that GeoPandas calls `name`. Only `dwithin` has a distance.
    pub fn named(name: &str, distance: Option<Distance>) -> Result<Self> {
        use Relation::*;
        let plain = [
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
        ];
        let refusal = match (plain.iter().find(|relation| relation.name() == name), distance) {
            (Some(relation), None) => return Ok(relation.clone()),
            (None, Some(distance)) if name == "dwithin" => return Ok(DWithin(distance)),
            (None, None) if name == "dwithin" => "dwithin needs a distance".to_owned(),
            (Some(_), Some(_)) => format!("{name} takes no distance\nhelp: use dwithin"),
            (None, _) => {
                let names = plain.each_ref().map(Self::name).join(", ");
                format!("there is no predicate {name:?}\nhelp: they are {names} and dwithin")
            }
        };
        Err(plan_datafusion_err!("{refusal}").into())
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Intersects => "intersects",
            Self::Contains => "contains",
            Self::ContainsProperly => "contains_properly",
            Self::Within => "within",
            Self::Covers => "covers",
            Self::CoveredBy => "covered_by",
            Self::Touches => "touches",
            Self::Crosses => "crosses",
            Self::Overlaps => "overlaps",
            Self::Equals => "equals",
            Self::DWithin(_) => "dwithin",
        }
    }

    /// The SQL function, and any argument that follows its two geometries.
    pub(super) fn call(&self) -> (String, Option<ScalarValue>) {
        let distance =
            if let Self::DWithin(distance) = self { Some(distance.clone()) } else { None };
        (format!("st_{}", self.name().replace('_', "")), distance.map(Into::into))
    }
}
