//! What the sampled records hold.

use std::collections::HashMap;

use craton_functions::Crs;

use super::columns::ColumnType;
use super::value::Value;

/// The findings over some records. Surveys of pieces and of files merge into one of the table.
#[derive(Debug, Default, Clone)]
pub struct Survey {
    pub names: Names,
    /// The values under each of `names`.
    pub seen: Vec<Seen>,
    /// The values of the features' own `id` members.
    pub feature_ids: Seen,
    /// The size of the geometry's WKB.
    pub geometry_bytes: u64,
    /// Each CRS that the records declare.
    pub crs: Vec<Crs>,
    pub rows: u64,
    /// The length of the records' text.
    pub text_bytes: u64,
    /// Whether the file has records that were not surveyed.
    pub is_partial: bool,
}

impl Survey {
    /// The surveys as one.
    pub fn of_all<'a>(surveys: impl IntoIterator<Item = &'a Survey>) -> Self {
        let mut all = Self::default();
        surveys.into_iter().for_each(|survey| all.merge(survey));
        all
    }

    /// The index of `name`, which is added if it is new.
    #[inline]
    pub fn index_of(&mut self, name: &str, likely: usize) -> usize {
        self.names.find(name, likely).unwrap_or_else(|| {
            self.seen.push(Seen::default());
            self.names.push(name)
        })
    }

    pub fn declare(&mut self, crs: &Crs) {
        if !self.crs.contains(crs) {
            self.crs.push(crs.clone());
        }
    }

    pub fn merge(&mut self, other: &Survey) {
        for (likely, (name, seen)) in other.names.iter().zip(&other.seen).enumerate() {
            let index = self.index_of(name, likely);
            self.seen[index].merge(*seen);
        }
        self.feature_ids.merge(other.feature_ids);
        other.crs.iter().for_each(|crs| self.declare(crs));
        self.geometry_bytes += other.geometry_bytes;
        self.rows += other.rows;
        self.text_bytes += other.text_bytes;
        self.is_partial |= other.is_partial;
    }
}

/// The kinds of value in a column.
#[derive(Debug, Default, Clone, Copy)]
pub struct Seen {
    kinds: u8,
    /// The length of the values' text.
    pub bytes: u64,
}

impl Seen {
    const MISSING: u8 = 1;
    const BOOLEAN: u8 = 2;
    const INTEGER: u8 = 4;
    /// An integer that a double would round.
    const LONG_INTEGER: u8 = 8;
    const DOUBLE: u8 = 16;
    const TEXT: u8 = 32;
    const NESTED: u8 = 64;

    #[inline]
    pub fn add(&mut self, value: Value, text: &str) {
        self.bytes += text.len() as u64;
        self.kinds |= match value {
            Value::Null => 0,
            Value::Missing => Self::MISSING,
            Value::Boolean(_) => Self::BOOLEAN,
            Value::Integer(_) if value.as_double().is_some() => Self::INTEGER,
            Value::Integer(_) => Self::LONG_INTEGER,
            Value::Double(_) => Self::DOUBLE,
            Value::Nested => Self::NESTED,
            Value::Text => Self::TEXT,
        };
    }

    pub fn merge(&mut self, other: Seen) {
        self.kinds |= other.kinds;
        self.bytes += other.bytes;
    }

    pub fn is_empty(self) -> bool {
        self.kinds == 0
    }

    pub fn has_numbers(self) -> bool {
        self.kinds & (Self::INTEGER | Self::DOUBLE) != 0
    }

    /// The narrowest type that holds every value seen.
    pub fn column_type(self, is_partial: bool) -> ColumnType {
        let only = |kinds: u8| self.kinds & !(kinds | Self::MISSING) == 0;
        if only(0) {
            if is_partial { ColumnType::Unseen } else { ColumnType::Text }
        } else if only(Self::BOOLEAN) {
            ColumnType::Boolean
        } else if only(Self::INTEGER | Self::LONG_INTEGER) {
            ColumnType::Integer
        } else if only(Self::INTEGER | Self::DOUBLE) {
            ColumnType::Double
        } else if only(Self::NESTED) {
            ColumnType::Json
        } else {
            ColumnType::Text
        }
    }
}

/// Distinct names, in the order in which they were met.
#[derive(Debug, Default, Clone)]
pub struct Names {
    list: Vec<String>,
    indices: HashMap<String, usize>,
}

impl Names {
    /// The index of `name`. Records mostly repeat one order, so `likely` is tried before hashing.
    #[inline]
    pub fn find(&self, name: &str, likely: usize) -> Option<usize> {
        if self.list.get(likely).is_some_and(|listed| listed == name) {
            return Some(likely);
        }
        self.indices.get(name).copied()
    }

    /// Adds a name that is not there yet, and gives its index.
    fn push(&mut self, name: &str) -> usize {
        self.indices.insert(name.to_owned(), self.list.len());
        self.list.push(name.to_owned());
        self.list.len() - 1
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.list.iter().map(String::as_str)
    }
}

/// `name`, or if that is taken the first free one of `name_2`, `name_3` and so on.
pub fn free_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut candidate = name.to_owned();
    for number in 2_usize.. {
        if !is_taken(&candidate) {
            break;
        }
        candidate = format!("{name}_{number}");
    }
    candidate
}
