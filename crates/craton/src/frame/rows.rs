//! The steps that choose, repeat or stack whole rows. Each gives its rows in pandas' order.

use std::collections::HashMap;

use craton_types::GeometryType;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_datafusion_err;

use super::{Frame, quoted};
use crate::{Result, Statement};

/// Which of several equal rows [`Frame::drop_duplicates`] keeps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Keep {
    /// The one that comes first.
    #[default]
    First,
    /// The one that comes last.
    Last,
    /// None of them.
    Neither,
}

impl Frame {
    /// The rows of `frames`, one frame after another. Columns are matched by name, and are NULL in the
    /// rows of a frame that lacks them.
    pub async fn concat(frames: &[Self]) -> Result<Self> {
        let Some(first) = frames.first() else {
            return Err(plan_datafusion_err!("concat needs at least one frame").into());
        };
        let names = names_in(frames)?;
        // Inside the union the columns go by their positions, so no name can clash with a sort key.
        let mut tables = Vec::new();
        let mut operands = Vec::new();
        for (part, frame) in frames.iter().enumerate() {
            let (numbered, position) = frame.numbered().await?;
            let mut columns = format!("{part} AS part, {position} AS ordinal");
            for (index, name) in names.iter().enumerate() {
                let value = if frame.has_column(name) { quoted(name) } else { "NULL".to_owned() };
                columns += &format!(", {value} AS c{index}");
            }
            operands.push(format!("SELECT {columns} FROM t{part}"));
            tables.push((format!("t{part}"), numbered));
        }
        let outputs = names.iter().enumerate();
        let outputs: Vec<_> =
            outputs.map(|(index, name)| format!("u.c{index} AS {}", quoted(name))).collect();
        let outputs = outputs.join(", ");
        let union = union_of(&operands);
        let sql = format!("SELECT {outputs} FROM ({union}) u ORDER BY u.part, u.ordinal");
        let all = Self::sql(&first.session, Statement::parse(&sql)?, tables).await?;
        let chosen_geometry = frames.iter().find_map(Self::geometry_name).map(str::to_owned);
        Ok(Self { chosen_geometry, ..all })
    }

    /// The rows that are distinct in the columns `subset`, or in all if it is empty.
    /// NULL and NaN equal each other, and geometries are equal if their coordinates are.
    pub async fn drop_duplicates(&self, subset: &[&str], keep: Keep) -> Result<Self> {
        let all: Vec<&str> = self.names().map(String::as_str).collect();
        let subset = if subset.is_empty() { all.as_slice() } else { subset };
        let keys = subset.iter().map(|name| self.key("this", name));
        let keys = keys.collect::<Result<Vec<_>>>()?.join(", ");
        let (numbered, position) = self.numbered().await?;
        let rank = match keep {
            Keep::First => format!("row_number() OVER (PARTITION BY {keys} ORDER BY {position})"),
            Keep::Last => {
                format!("row_number() OVER (PARTITION BY {keys} ORDER BY {position} DESC)")
            }
            Keep::Neither => format!("count(*) OVER (PARTITION BY {keys})"),
        };
        let columns = self.column_list();
        let name = quoted(&self.unused_name("rank"));
        let sql = format!(
            "SELECT {columns} FROM (SELECT *, {rank} AS {name} FROM this) ranked
             WHERE {name} = 1 ORDER BY {position}"
        );
        numbered.step(&sql, Vec::new()).await
    }

    /// Up to `count` rows, drawn without replacement and in random order. The same `seed` draws the
    /// same rows of a frame whose order is fixed.
    pub async fn sample(&self, count: usize, seed: u64) -> Result<Self> {
        let (numbered, position) = self.numbered().await?;
        let columns = self.column_list();
        let count = count.min(i64::MAX as usize);
        let sql = format!(
            "SELECT {columns} FROM this ORDER BY md5('{seed} ' || {position}::text) LIMIT {count}"
        );
        numbered.step(&sql, Vec::new()).await
    }

    /// A row for each member of the lists or geometries in `column`, by default the frame's geometry.
    ///
    /// As in pandas, a list that is empty or NULL leaves one row with NULL. As in GeoPandas, a NULL
    /// geometry or an empty collection leaves none, and a collection inside another stays whole.
    pub async fn explode(&self, column: Option<&str>) -> Result<Self> {
        let name = match column {
            Some(name) => name,
            None => self.geometry()?.0,
        };
        let field = self.own_schema().field_with_unqualified_name(name)?;
        let is_list = matches!(
            field.data_type(),
            DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..)
        );
        let whole = quoted(name);
        let [index, member] = ["ordinal", "member"].map(|name| quoted(&self.unused_name(name)));
        let (members, count, part) = if is_list {
            (whole.clone(), format!("greatest(array_length({whole}, 1), 1)"), member.clone())
        } else if GeometryType::of(field.data_type()).is_some() {
            let count = format!(
                "CASE WHEN ST_IsCollection({whole}) THEN ST_NumGeometries({whole})
                      WHEN {whole} IS NULL THEN 0 ELSE 1 END"
            );
            // ST_GeometryN would take quadratic time, so it is left for what ST_Dump takes apart further.
            let part = format!(
                "CASE WHEN NOT ST_IsCollection({whole}) THEN {whole}
                      WHEN cardinality({member}['path']) = 1 AND {member}['path'][1] = {index}
                        THEN {member}['geom']
                      ELSE ST_GeometryN({whole}, {index}::integer) END"
            );
            (format!("ST_Dump({whole})"), count, part)
        } else {
            return Err(plan_datafusion_err!(
                "column {name} holds neither geometries nor lists\nhelp: make a list of it first"
            )
            .into());
        };
        let output =
            |own: &String| if own == name { format!("{part} AS {whole}") } else { quoted(own) };
        let columns = self.names().map(output).collect::<Vec<_>>().join(", ");
        let (numbered, position) = self.numbered().await?;
        let sql = format!(
            "SELECT {columns} FROM (
               SELECT *, unnest({members}) AS {member}, unnest(range(1, {count} + 1)) AS {index}
               FROM this) members
             WHERE {index} IS NOT NULL ORDER BY {position}, {index}"
        );
        numbered.step(&sql, Vec::new()).await
    }
}

/// The name of each column that any of `frames` has, if its types there are alike.
fn names_in(frames: &[Frame]) -> Result<Vec<&String>> {
    let mut names = Vec::new();
    let mut typed = HashMap::new();
    for frame in frames {
        for field in frame.own_schema().fields() {
            let name = field.name();
            if !names.contains(&name) {
                names.push(name);
            }
            if !field.data_type().is_null() {
                typed.entry(name).or_insert(frame).check_alike(name, frame, name)?;
            }
        }
    }
    Ok(names)
}

/// The `UNION ALL` of one or more queries, as a balanced tree, since planning recurses into it.
fn union_of(operands: &[String]) -> String {
    if let [only] = operands {
        return only.clone();
    }
    let (first, second) = operands.split_at(operands.len() / 2);
    format!("({}) UNION ALL ({})", union_of(first), union_of(second))
}
