//! The steps that any table has. Each is a statement over the frame, which SQL knows as `this`.

use std::collections::HashMap;

use craton_types::{GeometryType, type_name};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_datafusion_err;
use datafusion::scalar::ScalarValue;

use super::{Frame, quoted};
use crate::{Result, Statement};

impl Frame {
    /// The same frame, for a next step whose SQL has a parameter `$name` for each of these values.
    pub fn bind(&self, parameters: HashMap<String, ScalarValue>) -> Self {
        Self { parameters, ..self.clone() }
    }

    /// The given columns. Each is a column's exact name, or SQL such as `ST_Area(geometry) AS area`.
    pub async fn select(&self, columns: &[&str]) -> Result<Self> {
        self.step(&format!("SELECT {} FROM this", self.list(columns)), Vec::new()).await
    }

    /// The frame with columns added or replaced, each given as a name and an expression.
    pub async fn assign(&self, columns: &[(&str, &str)]) -> Result<Self> {
        self.assign_bound(columns, Vec::new()).await
    }

    /// The rows for which `condition` holds.
    pub async fn filter(&self, condition: &str) -> Result<Self> {
        self.filter_bound(condition, Vec::new()).await
    }

    /// Does as [`Self::filter`] for a condition with the parameters `$1` to `$n`.
    pub async fn filter_bound(&self, condition: &str, values: Vec<ScalarValue>) -> Result<Self> {
        self.step(&format!("SELECT * FROM this WHERE ({condition}\n)"), values).await
    }

    /// The rows in order of `keys`, each a column's exact name or SQL such as `area DESC`.
    pub async fn sort(&self, keys: &[&str]) -> Result<Self> {
        self.step(&format!("SELECT * FROM this ORDER BY {}", self.list(keys)), Vec::new()).await
    }

    /// Up to `count` rows: the first if the frame is sorted, and otherwise any.
    pub async fn limit(&self, count: usize) -> Result<Self> {
        self.build([self], move |[plan]| plan.limit(0, Some(count.min(i64::MAX as usize)))).await
    }

    /// A row for each value of the columns or expressions `by`, with `aggregates` such as
    /// `count(*) AS n`. With nothing in `by`, all rows are one group.
    ///
    /// Aggregates such as `first_value` and `array_agg` take the rows of a sorted frame in its order.
    pub async fn aggregate(&self, by: &[&str], aggregates: &[&str]) -> Result<Self> {
        let indices: Vec<String> = (1..=by.len()).map(|index| index.to_string()).collect();
        let groups =
            if by.is_empty() { String::new() } else { format!("GROUP BY {}", indices.join(", ")) };
        let columns = self.list(&[by, aggregates].concat());
        self.step(&format!("SELECT {columns} FROM this {groups}"), Vec::new()).await
    }

    pub(super) async fn assign_bound(
        &self,
        columns: &[(&str, &str)],
        values: Vec<ScalarValue>,
    ) -> Result<Self> {
        let mut replaced = Vec::new();
        let mut added = String::new();
        for (name, expression) in columns {
            let column = format!("({expression}\n) AS {}", quoted(name));
            if self.has_column(name) {
                replaced.push(column)
            } else {
                added += &format!(", {column}");
            }
        }
        let replace = if replaced.is_empty() {
            String::new()
        } else {
            format!("REPLACE ({})", replaced.join(", "))
        };
        self.step(&format!("SELECT * {replace}{added} FROM this"), values).await
    }

    pub(super) async fn step(&self, sql: &str, values: Vec<ScalarValue>) -> Result<Self> {
        let statement = if self.parameters.is_empty() || !values.is_empty() {
            Statement::parse(sql)?.bind(values)?
        } else {
            Statement::parse(sql)?.bind_named(&self.parameters)?
        };
        let tables = vec![("this".to_owned(), self.clone())];
        let next = Self::sql(&self.session, statement, tables).await?;
        Ok(self.with_query(next.query))
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.own_schema().has_column_with_unqualified_name(name)
    }

    /// All its columns as a list in SQL.
    pub(super) fn column_list(&self) -> String {
        self.names().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
    }

    /// SQL for the column `name` of this frame, known as `table`, whose values are not distinct exactly
    /// where pandas' are equal. So NaN becomes NULL, and -0 becomes 0.
    pub(super) fn key(&self, table: &str, name: &str) -> Result<String> {
        let column = format!("{table}.{}", quoted(name));
        Ok(if self.own_schema().field_with_unqualified_name(name)?.data_type().is_floating() {
            format!("CASE WHEN {column} = 0 THEN 0 ELSE nanvl({column}, NULL) END")
        } else {
            column
        })
    }

    /// Refuses a column `name` and a column `other_name` of `other` if SQL would make one's values into
    /// something else to let them meet, as it does a number beside text, or if their CRSs differ.
    pub(super) fn check_alike(&self, name: &str, other: &Self, other_name: &str) -> Result<()> {
        let own = self.own_schema().field_with_unqualified_name(name)?.data_type();
        let other = other.own_schema().field_with_unqualified_name(other_name)?.data_type();
        if let (Some(own), Some(other)) = (GeometryType::of(own), GeometryType::of(other)) {
            own.unify(&other)?;
        }
        if own.is_null() || other.is_null() || family(own) == family(other) {
            return Ok(());
        }
        let own = type_name(own);
        let other = type_name(other);
        Err(plan_datafusion_err!(
            "column {name} is {own} in one frame, and {other_name} is {other} in another\n\
             help: convert one, so that they have the same type"
        )
        .into())
    }

    /// Names and expressions as a list in SQL. A line break follows each expression, to end any comment in it.
    fn list(&self, items: &[&str]) -> String {
        let sql =
            |item: &&str| if self.has_column(item) { quoted(item) } else { format!("{item}\n") };
        items.iter().map(sql).collect::<Vec<_>>().join(", ")
    }
}

/// A name for the types whose values can meet those of `data_type` and stay what they are.
fn family(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Dictionary(_, values) => family(values),
        DataType::Timestamp(_, Some(_)) => "instant",
        text if text.is_string() => "text",
        number if number.is_numeric() => "number",
        time if time.is_temporal() => "time",
        _ => "other",
    }
}
