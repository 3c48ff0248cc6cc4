//! Joining two frames on a spatial predicate.

use std::collections::HashSet;
use std::str::FromStr;

use craton_types::GeometryType;
use datafusion::common::{Column, DFSchema, JoinType, plan_datafusion_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{Expr, lit};

use super::{Distance, Frame, Relation};
use crate::distance::check_bare_distance;
use crate::{Error, Result};

/// The names by which a join knows its inputs.
pub(super) const LEFT: &str = "left";
pub(super) const RIGHT: &str = "right";

/// Which rows a join keeps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum How {
    /// The pairs.
    #[default]
    Inner,
    /// Those, and each left row that has no match.
    Left,
    /// Those, and each right row that has no match. The result has the right frame's geometry.
    Right,
    /// Once, each left row that has a match.
    Semi,
    /// Each left row that has none.
    Anti,
}

impl FromStr for How {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "inner" => Self::Inner,
            "left" => Self::Left,
            "right" => Self::Right,
            "semi" => Self::Semi,
            "anti" => Self::Anti,
            _ => plan_err!(
                "a join cannot be {name:?}\nhelp: it is inner, left, right, semi or anti"
            )?,
        })
    }
}

/// The options of [`Frame::spatial_join`].
#[derive(Debug, Clone)]
pub struct SpatialJoin {
    /// What the left geometry must be to the right.
    pub relation: Relation,
    /// Which rows are kept.
    pub how: How,
    /// Columns that must also be equal in both frames. The result has each once.
    pub equal: Vec<String>,
    /// What follows an underscore in the left and the right name of a column that both frames have.
    pub suffixes: [String; 2],
}

impl SpatialJoin {
    /// An inner join on `relation` alone, with the suffixes `left` and `right`.
    pub fn on(relation: Relation) -> Self {
        let suffixes = [LEFT, RIGHT].map(str::to_owned);
        Self { relation, how: How::Inner, equal: Vec::new(), suffixes }
    }
}

impl Frame {
    /// Pairs the rows whose geometries are related, through an index and in no fixed order.
    ///
    /// As in GeoPandas, the result has the columns of both frames but the geometry of only one. On
    /// longitude and latitude, a distance must have a unit.
    pub async fn spatial_join(&self, right: &Self, join: SpatialJoin) -> Result<Self> {
        let SpatialJoin { relation, how, equal, suffixes } = join;
        let (geometries, geometry_type) = self.geometries_with(right)?;
        if let Relation::DWithin(Distance::Number(distance)) = relation {
            check_bare_distance(distance, &geometry_type)?;
        }
        let (function, distance) = relation.call();
        let operands = [column(LEFT, &geometries[0]), column(RIGHT, &geometries[1])];
        let operands = operands.into_iter().chain(distance.map(lit)).collect();
        let mut conditions = vec![self.session.datafusion().udf(&function)?.call(operands)];
        conditions.extend(equal.iter().map(|name| column(LEFT, name).eq(column(RIGHT, name))));

        let (kept, lost) = if how == How::Right { (1, 0) } else { (0, 1) };
        let mut left_out = [Vec::new(), Vec::new()];
        left_out[lost] = equal.into_iter().chain([geometries[lost].clone()]).collect();
        let join_type = match how {
            How::Inner => JoinType::Inner,
            How::Left => JoinType::Left,
            How::Right => JoinType::Right,
            How::Semi => JoinType::LeftSemi,
            How::Anti => JoinType::LeftAnti,
        };
        let chosen_geometry = Some(geometries[kept].clone());
        let joined = self.build([self, right], move |[left, right]| {
            let right = right.alias(RIGHT)?.build()?;
            let joined = left.alias(LEFT)?.join_on(right, join_type, conditions.clone())?;
            let columns = joined_columns(joined.schema(), &left_out, &suffixes, &geometries[kept])?;
            joined.project(columns.into_iter().map(|(name, column)| Expr::from(column).alias(name)))
        });
        Ok(Self { chosen_geometry, ..joined.await? })
    }

    /// The names of the two frames' geometries, and the type in which they meet.
    pub(super) fn geometries_with(&self, right: &Self) -> Result<([String; 2], GeometryType)> {
        let (own, own_type) = self.geometry()?;
        let (other, other_type) = right.geometry()?;
        Ok(([own, other].map(str::to_owned), own_type.unify(&other_type)?))
    }
}

pub(super) fn column(side: &str, name: &str) -> Expr {
    Expr::Column(Column::new(Some(side), name))
}

/// The columns of the two sides of `joined`, less those `left_out` of each, under their new names.
/// The result's `geometry` keeps its name.
pub(super) fn joined_columns(
    joined: &DFSchema,
    left_out: &[Vec<String>; 2],
    suffixes: &[String; 2],
    geometry: &str,
) -> Result<Vec<(String, Column)>, DataFusionError> {
    let mut sources = Vec::new();
    let mut columns = Vec::new();
    for (table, field) in joined.iter() {
        let side = [LEFT, RIGHT].iter().position(|side| Some(*side) == table.map(|it| it.table()));
        if let Some(side) = side.filter(|side| !left_out[*side].contains(field.name())) {
            sources.push((side, field.name().as_str()));
            columns.push(Column::from((table, field)));
        }
    }
    let with_underscore =
        |suffix: &String| if suffix.is_empty() { String::new() } else { format!("_{suffix}") };
    let geometry = left_out.iter().position(Vec::is_empty).map(|side| (side, geometry));
    let names = joined_names(&sources, &suffixes.each_ref().map(with_underscore), geometry)?;
    Ok(names.into_iter().zip(columns).collect())
}

/// The name in a join's result of each of `columns`, which are given by their side, 0 or 1, and their
/// name. A name that both sides have gets its side's suffix, except in the column that is `exempt`.
pub(super) fn joined_names(
    columns: &[(usize, &str)],
    suffixes: &[String; 2],
    exempt: Option<(usize, &str)>,
) -> Result<Vec<String>, DataFusionError> {
    let mut names = Vec::new();
    let mut taken = HashSet::new();
    for &(side, own) in columns {
        let mut name = own.to_owned();
        if columns.contains(&(1 - side, own)) && exempt != Some((side, own)) {
            name += &suffixes[side];
        }
        if !taken.insert(name.clone()) {
            return Err(plan_datafusion_err!(
                "the join would have two columns named {name}\nhelp: rename one, or choose other suffixes"
            ));
        }
        names.push(name);
    }
    Ok(names)
}
