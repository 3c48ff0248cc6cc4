//! The differences that `docs/postgis.md` lists, and which of them have been seen.

use crate::support::root;

/// One difference of one function, from a row of the page's tables.
struct Entry {
    function: String,
    difference: String,
    /// Any one of these must describe an argument. With none, the entry is for every input.
    inputs: Vec<String>,
    /// The versions of PostGIS that show it.
    versions: Vec<String>,
    /// The number of its row, whose differences are stale only if no function of the row shows them.
    row: usize,
    is_seen: bool,
}

pub struct Listed {
    entries: Vec<Entry>,
    /// The versions of PostGIS for which the page is exact.
    checked_versions: Vec<String>,
}

fn items(cell: &str) -> Vec<String> {
    let items = cell.split(',').map(|item| item.trim().trim_matches('`').to_owned());
    items.filter(|item| !item.is_empty()).collect()
}

impl Listed {
    pub fn read() -> Self {
        let page = std::fs::read_to_string(root().join("docs/postgis.md")).unwrap();
        let versions = page.split_once("exact for PostGIS ").unwrap().1.split_once(". ").unwrap().0;
        let checked_versions = items(&versions.replace(" and ", ","));
        let mut entries = Vec::new();
        for (row, line) in page.lines().enumerate().filter(|(_, line)| line.starts_with("| `")) {
            let [_, functions, inputs, differences, reason, versions, _] =
                line.split('|').collect::<Vec<_>>()[..]
            else {
                panic!("expected five cells in {line}");
            };
            assert!(!reason.trim().is_empty(), "no reason in {line}");
            let versions =
                if versions.trim().is_empty() { checked_versions.clone() } else { items(versions) };
            for function in items(&functions.to_lowercase()) {
                entries.extend(items(differences).into_iter().map(|difference| Entry {
                    function: function.clone(),
                    difference,
                    inputs: items(inputs),
                    versions: versions.clone(),
                    row,
                    is_seen: false,
                }));
            }
        }
        Self { entries, checked_versions }
    }

    /// Whether the page lists this difference, for arguments that `tags` describe.
    pub fn explains(
        &mut self,
        function: &str,
        difference: &str,
        tags: &[&str],
        version: &str,
    ) -> bool {
        let is_checked = self.checked_versions.iter().any(|checked| checked == version);
        let mut is_listed = false;
        for entry in &mut self.entries {
            if (entry.function == function && entry.difference == difference)
                && (entry.inputs.is_empty()
                    || entry.inputs.iter().any(|tag| tags.contains(&tag.as_str())))
                && (!is_checked || entry.versions.iter().any(|listed| listed == version))
            {
                (entry.is_seen, is_listed) = (true, true);
            }
        }
        is_listed
    }

    /// The functions and the differences that a row names for `version`, but that were not seen.
    pub fn stale(&self, version: &str) -> Vec<String> {
        let mut stale = Vec::new();
        for row in self.entries.chunk_by(|a, b| a.row == b.row) {
            let names = |entry: &Entry| [entry.function.clone(), entry.difference.clone()];
            let seen: Vec<_> = row.iter().filter(|entry| entry.is_seen).flat_map(names).collect();
            let due =
                row.iter().filter(|entry| entry.versions.iter().any(|listed| listed == version));
            let unseen = due.flat_map(names).filter(|name| !seen.contains(name));
            stale.extend(unseen.map(|name| {
                format!("docs/postgis.md line {}: {name} was not seen", row[0].row + 1)
            }));
        }
        stale.sort();
        stale.dedup();
        stale
    }
}
