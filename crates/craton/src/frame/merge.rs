//! Joining two frames on equal keys, as pandas does.

use std::str::FromStr;

use datafusion::common::{plan_datafusion_err, plan_err};

use super::join::joined_names;
use super::{Frame, quoted};
use crate::{Error, Result, Statement};

/// Which rows a merge keeps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MergeHow {
    /// The pairs whose keys are equal.
    #[default]
    Inner,
    /// Those, and each left row that has no match.
    Left,
    /// Those, and each right row that has no match.
    Right,
    /// Those, and each row of either frame that has no match.
    Outer,
    /// All pairs. It has no keys.
    Cross,
}

impl FromStr for MergeHow {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "inner" => Self::Inner,
            "left" => Self::Left,
            "right" => Self::Right,
            "outer" => Self::Outer,
            "cross" => Self::Cross,
            _ => plan_err!(
                "a merge cannot be {name:?}\nhelp: it is inner, left, right, outer or cross"
            )?,
        })
    }
}

/// The options of [`Frame::merge`].
#[derive(Debug, Clone)]
pub struct Merge {
    /// Each key's name in the left and the right frame. The result has a key once if those are the
    /// same. With none, the keys are the columns that both frames have.
    pub keys: Vec<[String; 2]>,
    /// Which rows are kept.
    pub how: MergeHow,
    /// What follows the left and the right name of any other column that both frames have.
    pub suffixes: [String; 2],
    /// Whether the rows are in pandas' order: that of the left frame, or in a right merge of the right
    /// one, or in an outer merge of the keys. Without it, a sort of the result is saved.
    pub keeps_order: bool,
}

impl Merge {
    /// An inner merge on columns that both frames have, with the suffixes `_x` and `_y`.
    pub fn on(keys: &[&str]) -> Self {
        Self {
            keys: keys.iter().map(|key| [*key; 2].map(str::to_owned)).collect(),
            how: MergeHow::Inner,
            suffixes: ["_x", "_y"].map(str::to_owned),
            keeps_order: true,
        }
    }
}

/// The names by which a merge knows its inputs.
const SIDES: [&str; 2] = ["l", "r"];

impl Frame {
    /// Pairs the rows whose keys are equal. As in pandas and unlike SQL, a key that is NULL or NaN
    /// matches each other such key.
    pub async fn merge(&self, right: &Self, terms: Merge) -> Result<Self> {
        let Merge { keys, how, suffixes, keeps_order } = terms;
        let keys = self.merge_keys(right, keys, how)?;
        let is_shared = |name: &str| keys.iter().any(|key| key[0] == name && key[1] == name);
        let mut conditions = Vec::new();
        let mut merged_keys = Vec::new();
        for [own, other] in &keys {
            self.check_alike(own, right, other)?;
            let own = self.key(SIDES[0], own)?;
            let other = right.key(SIDES[1], other)?;
            conditions.push(format!("({own} IS NOT DISTINCT FROM {other})"));
            merged_keys.push(format!("coalesce({own}, {other})"));
        }

        let own = self.names().map(|name| (0, name.as_str()));
        let others = right.names().filter(|name| !is_shared(name)).map(|name| (1, name.as_str()));
        let sources: Vec<(usize, &str)> = own.chain(others).collect();
        let names = joined_names(&sources, &suffixes, None)?;
        let output = |(&(side, name), new): (&(usize, &str), &String)| {
            let old = quoted(name);
            let new = quoted(new);
            match how {
                MergeHow::Right if is_shared(name) => format!("r.{old} AS {new}"),
                MergeHow::Outer if is_shared(name) => {
                    format!("coalesce(l.{old}, r.{old}) AS {new}")
                }
                _ => format!("{}.{old} AS {new}", SIDES[side]),
            }
        };
        let columns = sources.iter().zip(&names).map(output).collect::<Vec<_>>().join(", ");

        let on = conditions.join(" AND ");
        let join = match how {
            MergeHow::Inner => format!("JOIN r ON {on}"),
            MergeHow::Left => format!("LEFT JOIN r ON {on}"),
            MergeHow::Right => format!("RIGHT JOIN r ON {on}"),
            MergeHow::Outer => format!("FULL JOIN r ON {on}"),
            MergeHow::Cross => "CROSS JOIN r".to_owned(),
        };
        let mut sql = format!("SELECT {columns} FROM l {join}");
        let mut inputs = [self.clone(), right.clone()];
        if keeps_order {
            let (own, first) = self.numbered().await?;
            let (other, second) = right.numbered().await?;
            inputs = [own, other];
            sql += &match how {
                MergeHow::Right => format!(" ORDER BY r.{second}, l.{first}"),
                MergeHow::Outer => {
                    format!(" ORDER BY {}, l.{first}, r.{second}", merged_keys.join(", "))
                }
                _ => format!(" ORDER BY l.{first}, r.{second}"),
            };
        }
        let tables = SIDES.map(str::to_owned).into_iter().zip(inputs).collect();
        let merged = Self::sql(&self.session, Statement::parse(&sql)?, tables).await?;

        let geometries = [self.geometry_name(), right.geometry_name()];
        let index = sources.iter().position(|(side, name)| geometries[*side] == Some(*name));
        Ok(Self { chosen_geometry: index.map(|index| names[index].clone()), ..merged })
    }

    /// The keys that were given, or else the columns that both frames have.
    fn merge_keys(
        &self,
        right: &Self,
        mut keys: Vec<[String; 2]>,
        how: MergeHow,
    ) -> Result<Vec<[String; 2]>> {
        if how == MergeHow::Cross {
            if !keys.is_empty() {
                let help = "leave them out, or make it an inner merge";
                return Err(plan_datafusion_err!("a cross merge has no keys\nhelp: {help}").into());
            }
            return Ok(keys);
        }
        if keys.is_empty() {
            let shared = self.names().filter(|name| right.has_column(name));
            keys = shared.map(|name| [name.clone(), name.clone()]).collect();
        }
        if keys.is_empty() {
            let help = "name the keys of each";
            return Err(plan_datafusion_err!("the frames share no column\nhelp: {help}").into());
        }
        Ok(keys)
    }
}
