//! The differences that `differences.md` lists, and which of them have been seen.

use std::collections::BTreeSet;

use crate::support::root;

const PAGE: &str = "tests/postgis/differences.md";

/// The heading of the last table, whose rows excuse nothing in the version that the others are exact for.
const OTHER_VERSIONS: &str = "## Other versions of PostGIS";

/// A row of the page's tables.
struct Row {
    line: usize,
    functions: Vec<String>,
    /// Every tag of one of these must describe the call. With none, the row is for every input.
    inputs: Vec<Vec<String>>,
    differences: Vec<String>,
    /// The functions and differences that it has explained.
    seen: BTreeSet<String>,
}

pub struct Listed {
    /// Whether the page lists just the differences from the server's version.
    is_exact: bool,
    rows: Vec<Row>,
}

fn items(cell: &str, separator: &str) -> Vec<String> {
    let items = cell.split(separator).map(|item| item.trim().trim_matches('`').to_owned());
    items.filter(|item| !item.is_empty()).collect()
}

impl Listed {
    /// The rows that apply to `version`.
    pub fn read(version: &str) -> Self {
        let page = std::fs::read_to_string(root().join(PAGE)).unwrap();
        let row = |(index, line): (usize, &str)| {
            let [_, functions, inputs, differences, reason, _] =
                line.split('|').collect::<Vec<_>>()[..]
            else {
                panic!("expected four cells in {line}");
            };
            assert!(!reason.trim().is_empty(), "no reason in {line}");
            Row {
                line: index + 1,
                functions: items(&functions.to_lowercase(), ","),
                inputs: items(inputs, ",").iter().map(|all| items(all, " + ")).collect(),
                differences: items(differences, ","),
                seen: BTreeSet::new(),
            }
        };
        assert!(page.contains("exact for PostGIS "), "the page names no version");
        let is_exact = page.contains(&format!("exact for {version}."));
        let lines = page.lines().take_while(|line| !(is_exact && *line == OTHER_VERSIONS));
        let rows = lines.enumerate().filter(|(_, line)| line.starts_with("| `ST_")).map(row);
        Self { is_exact, rows: rows.collect() }
    }

    /// Whether the page lists this difference, for a call that `tags` describe.
    pub fn explains(&mut self, function: &str, difference: &str, tags: &[&str]) -> bool {
        let describes = |all: &Vec<String>| all.iter().all(|tag| tags.contains(&tag.as_str()));
        let mut is_listed = false;
        for row in &mut self.rows {
            if row.differences.iter().any(|listed| listed == difference)
                && row.functions.iter().any(|listed| listed == function)
                && (row.inputs.is_empty() || row.inputs.iter().any(describes))
            {
                row.seen.extend([function, difference].map(str::to_owned));
                is_listed = true;
            }
        }
        is_listed
    }

    /// The functions and the differences that a row names, but that were not seen. Another
    /// version may well have mended some.
    pub fn stale(&self) -> Vec<String> {
        let mut stale = Vec::new();
        if !self.is_exact {
            return stale;
        }
        for row in &self.rows {
            let names = row.functions.iter().chain(&row.differences);
            stale.extend(
                names
                    .filter(|name| !row.seen.contains(*name))
                    .map(|name| format!("{PAGE} line {}: {name} was not seen", row.line)),
            );
        }
        stale
    }
}
