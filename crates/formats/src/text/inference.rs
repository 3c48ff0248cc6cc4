//! Schema inference: the names, value profiles and CRSs that some records have.

use std::collections::HashMap;

use craton_types::Crs;

use super::profile::ColumnProfile;

/// What has been inferred from some records. Those of chunks merge into one for the file, and those
/// of files into one for the table.
#[derive(Debug, Default, Clone)]
pub struct InferredSchema {
    pub names: Names,
    /// The profile of the values under each of `names`.
    pub profiles: Vec<ColumnProfile>,
    /// The values of the features' own `id` members.
    pub feature_ids: ColumnProfile,
    /// The size of the geometry's WKB.
    pub geometry_bytes: u64,
    /// Each CRS that the records declare.
    pub crs: Vec<Crs>,
    /// The first few members of features that are neither properties nor geometry, for a warning.
    pub left_out: Vec<String>,
    pub rows: u64,
    /// The length of the records' text.
    pub text_bytes: u64,
    /// Whether the file has records that inference did not read.
    pub is_partial: bool,
}

impl InferredSchema {
    /// Merges several schemas into one.
    pub fn of_all<'a>(schemas: impl IntoIterator<Item = &'a InferredSchema>) -> Self {
        let mut all = Self::default();
        schemas.into_iter().for_each(|inferred| all.merge(inferred));
        all
    }

    /// The index of `name`, which is added if it is new. `likely` is the index to try first.
    #[inline]
    pub fn index_of(&mut self, name: &str, likely: usize) -> usize {
        self.names.find(name, likely).unwrap_or_else(|| {
            self.profiles.push(ColumnProfile::default());
            self.names.push(name)
        })
    }

    pub fn declare(&mut self, crs: &Crs) {
        if !self.crs.contains(crs) {
            self.crs.push(crs.clone());
        }
    }

    pub fn leave_out(&mut self, member: &str) {
        if self.left_out.len() < 5 && !self.left_out.iter().any(|known| known == member) {
            self.left_out.push(member.to_owned());
        }
    }

    pub fn merge(&mut self, other: &InferredSchema) {
        for (likely, (name, profile)) in other.names.iter().zip(&other.profiles).enumerate() {
            let index = self.index_of(name, likely);
            self.profiles[index].merge(profile);
        }
        self.feature_ids.merge(&other.feature_ids);
        other.left_out.iter().for_each(|member| self.leave_out(member));
        other.crs.iter().for_each(|crs| self.declare(crs));
        self.geometry_bytes += other.geometry_bytes;
        self.rows += other.rows;
        self.text_bytes += other.text_bytes;
        self.is_partial |= other.is_partial;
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

    pub fn get(&self, index: usize) -> &str {
        &self.list[index]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.list.iter().map(String::as_str)
    }
}
