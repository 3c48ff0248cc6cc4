//! The filters that can be pushed down to a server, in a form that is common to all services.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A constant that a column is compared with.
#[derive(Debug, Clone, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Constant {
    Boolean(bool),
    Integer(i64),
    /// It is finite.
    Double(f64),
    Text(String),
    /// Seconds since 1970, in UTC.
    Time(i64),
}

impl Constant {
    /// How it compares with one of its own kind.
    pub fn order(&self, other: &Self) -> Option<Ordering> {
        let is_same_kind = std::mem::discriminant(self) == std::mem::discriminant(other);
        if is_same_kind { self.partial_cmp(other) } else { None }
    }
}

/// As a literal of standard SQL.
impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Double(value) => f.write_str(&format!("{value:?}").to_uppercase()),
            Self::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Self::Time(seconds) => {
                let time = chrono::DateTime::from_timestamp(*seconds, 0).unwrap_or_default();
                write!(f, "TIMESTAMP '{}'", time.naive_utc())
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::Unequal => "<>",
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Greater => ">",
            Self::AtLeast => ">=",
        }
    }
}

/// A test of one value. As in SQL, NULL passes none but [`Test::IsNull`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Test {
    Compare(Comparison, Constant),
    In(Vec<Constant>),
    NotIn(Vec<Constant>),
    IsNull,
    IsNotNull,
}

impl Test {
    pub fn constants(&self) -> &[Constant] {
        match self {
            Self::Compare(_, constant) => std::slice::from_ref(constant),
            Self::In(list) | Self::NotIn(list) => list,
            Self::IsNull | Self::IsNotNull => &[],
        }
    }

    /// Whether a server that ignores letter case or trailing spaces can only pass more rows.
    pub fn survives_collation(&self) -> bool {
        matches!(self, Self::Compare(Comparison::Equal, _) | Self::In(_))
            || self.texts().count() == 0
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.constants().iter().filter_map(|constant| match constant {
            Constant::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }
}

/// A condition. It has no negation, so one that passes too many rows is safe anywhere in a filter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Filter {
    /// A test of the column that the service knows by this name.
    Test(String, Test),
    All(Vec<Filter>),
    Any(Vec<Filter>),
}

impl Filter {
    /// Whether some row may pass, given that `may_meet` tells which tests of `column` its value may
    /// pass.
    pub fn may_pass(&self, column: &str, may_meet: &impl Fn(&Test) -> bool) -> bool {
        match self {
            Self::Test(name, test) => name != column || may_meet(test),
            Self::All(parts) => parts.iter().all(|part| part.may_pass(column, may_meet)),
            Self::Any(parts) => parts.iter().any(|part| part.may_pass(column, may_meet)),
        }
    }
}

/// All of `filters` in the SQL that ArcGIS and CQL2 share, with each name between two of `quote`.
pub fn as_sql(filters: &[Filter], quote: &str) -> String {
    joined(filters, " AND ", quote)
}

fn joined(filters: &[Filter], separator: &str, quote: &str) -> String {
    let list =
        |list: &[Constant]| list.iter().map(Constant::to_string).collect::<Vec<_>>().join(", ");
    let one = |filter: &Filter| match filter {
        Filter::All(parts) => format!("({})", joined(parts, " AND ", quote)),
        Filter::Any(parts) => format!("({})", joined(parts, " OR ", quote)),
        Filter::Test(name, test) => {
            let test = match test {
                Test::Compare(how, constant) => format!("{} {constant}", how.symbol()),
                Test::In(constants) => format!("IN ({})", list(constants)),
                Test::NotIn(constants) => format!("NOT IN ({})", list(constants)),
                Test::IsNull => "IS NULL".to_owned(),
                Test::IsNotNull => "IS NOT NULL".to_owned(),
            };
            format!("{quote}{name}{quote} {test}")
        }
    };
    filters.iter().map(one).collect::<Vec<_>>().join(separator)
}

/// Whether a name from a service can stand in SQL as it is.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_alphanumeric() || "_.".contains(letter))
}

/// The features that a request is for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    /// The features pass all of these filters.
    pub filters: Vec<Filter>,
    /// The features meet this box: the least x and y, then the greatest.
    pub window: Option<[f64; 4]>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.filters.is_empty() && self.window.is_none()
    }

    /// Those of the features whose `column` passes `tests`.
    pub fn narrowed(&self, column: &str, tests: impl IntoIterator<Item = Test>) -> Self {
        let more = tests.into_iter().map(|test| Filter::Test(column.to_owned(), test));
        Self { filters: self.filters.iter().cloned().chain(more).collect(), window: self.window }
    }

    /// The box's numbers, between commas.
    pub fn window_text(&self) -> Option<String> {
        Some(self.window?.map(|side| side.to_string()).join(","))
    }
}
