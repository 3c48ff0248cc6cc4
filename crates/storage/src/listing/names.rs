//! Deciding which names in a folder are data, and warning of skipped ones that might be.

use std::collections::HashSet;
use std::path::Path;

use datafusion::common::{Result, plan_err};
use glob::Pattern;

use super::is_glob;
use crate::format::Format;
use crate::markers::{LEDGER_FOLDER, UNFINISHED_MARKER};
use crate::redact::shown;

/// Files that describe the data beside them in a folder, or are read along with it.
const SIDECAR_EXTENSIONS: [&str; 23] = [
    "cpg",
    "crc",
    "csvt",
    "gfs",
    "gpkg-shm",
    "gpkg-wal",
    "html",
    "md",
    "msk",
    "ovr",
    "pdf",
    "prj",
    "qix",
    "qmd",
    "qml",
    "qpj",
    "sbn",
    "sbx",
    "schema",
    "shx",
    "tfw",
    "xsd",
    "gpkg-journal",
];
/// These are sidecars beside a data file of their name, but can be tables by themselves.
const SUSPECT_EXTENSIONS: [&str; 2] = ["dbf", "xml"];

/// The folders that Craton, Hadoop, Spark, Hive, Impala, Delta and macOS keep beside data.
const SCRATCH_FOLDERS: [&str; 8] = [
    LEDGER_FOLDER,
    "_temporary",
    "_logs",
    "_scratchdir",
    "_impala_insert_staging",
    "_change_data",
    "_symlink_format_manifest",
    "__MACOSX",
];
/// Transaction logs, which list the files beside them that belong to the table.
const LOG_FOLDERS: [&str; 2] = ["_delta_log", "_spark_metadata"];
const MARKERS: [&str; 4] = [UNFINISHED_MARKER, "_SUCCESS", "_metadata", "_common_metadata"];
const MARKER_STARTS: [&str; 2] = ["_committed_", "_started_"];
const NOTE_STARTS: [&str; 3] = ["readme", "license", "licence"];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Data,
    /// Known to hold no rows, and skipped silently.
    Ignored,
    /// Skipped with a warning, since it might hold rows.
    Suspect,
    Log,
}

fn role(name: &str, is_folder: bool) -> Role {
    if name.starts_with('.') || (is_folder && SCRATCH_FOLDERS.contains(&name)) {
        return Role::Ignored;
    }
    if is_folder {
        return if LOG_FOLDERS.contains(&name) { Role::Log } else { Role::Data };
    }
    let lower = name.to_lowercase();
    let (stem, extension) = lower.rsplit_once('.').unwrap_or((&lower, ""));
    let is_marker =
        MARKERS.contains(&name) || MARKER_STARTS.iter().any(|start| name.starts_with(start));
    let is_seam = name.starts_with("_b") && extension == "seam";
    if SUSPECT_EXTENSIONS.contains(&extension) {
        Role::Suspect
    } else if SIDECAR_EXTENSIONS.contains(&extension) || is_seam {
        Role::Ignored
    } else if Format::of_path(name).is_some() || name.contains('=') {
        Role::Data
    } else if is_marker || NOTE_STARTS.contains(&stem) {
        Role::Ignored
    } else if name.starts_with('_') || NOTE_STARTS.iter().any(|start| lower.starts_with(start)) {
        Role::Suspect
    } else {
        Role::Data
    }
}

/// Filters the names that one path finds, and remembers the skipped ones that the user should hear
/// of.
#[derive(Default)]
pub(super) struct NameFilter(Vec<(String, Role)>);

impl NameFilter {
    /// Whether to read the file or folder that `path` ends in.
    pub fn passes(&mut self, path: &str, is_folder: bool) -> bool {
        let role = role(path.rsplit('/').next().unwrap_or(path), is_folder);
        if matches!(role, Role::Suspect | Role::Log)
            && self.0.last().is_none_or(|(last, _)| last != path)
        {
            self.0.push((path.to_owned(), role));
        }
        role == Role::Data
    }

    pub fn passes_local(&mut self, path: &Path) -> bool {
        self.passes(&path.to_string_lossy(), path.is_dir())
    }

    /// Refuses a folder with a transaction log, unless `path` is a glob that selects the files by
    /// their extension.
    pub fn check_logs(&self, path: &str) -> Result<()> {
        let last = path.rsplit('/').next().unwrap_or(path);
        let has_extension = is_glob(path) && Format::of_path(last).is_some();
        for (found, _) in self.0.iter().filter(|(_, role)| *role == Role::Log) {
            let mut names = found.rsplit('/');
            let log = names.next().unwrap_or_default();
            let folder = names.next().unwrap_or_default();
            // The folder of a table may itself have a name such as `trips.parquet`.
            let names_folder = Pattern::new(last).is_ok_and(|pattern| pattern.matches(folder))
                && !path.contains(&format!("{folder}/"));
            if !has_extension || names_folder {
                return plan_err!(
                    "{}: Craton does not follow {folder}/{log}, so it would read rows that were deleted or never committed\n\
                     help: export the table, or name its files with a glob such as '{folder}/**/*.parquet' to read them all",
                    shown(path)
                );
            }
        }
        Ok(())
    }

    /// The warnings for `table`, given the paths of the files that were kept.
    pub fn warnings<'a>(mut self, table: &str, kept: impl Iterator<Item = &'a str>) -> Vec<String> {
        const NAMES_SHOWN: usize = 3;
        fn file_name(path: &str) -> &str {
            path.rsplit('/').next().unwrap_or(path)
        }
        fn stem(path: &str) -> &str {
            file_name(path).split('.').next().unwrap_or_default()
        }
        if self.0.is_empty() {
            return Vec::new();
        }
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
        self.0.dedup();
        let stems: HashSet<&str> = kept.map(stem).collect();
        let suspects = self.0.iter().filter(|(_, role)| *role == Role::Suspect);
        let mut warnings = Vec::new();
        let strays: Vec<&str> = suspects
            .map(|(path, _)| file_name(path))
            .filter(|name| !stems.contains(stem(name)))
            .collect();
        if !strays.is_empty() {
            let names = strays[..strays.len().min(NAMES_SHOWN)].join(", ");
            let rest = strays.len().saturating_sub(NAMES_SHOWN);
            let rest = if rest > 0 { format!(" and {rest} more") } else { String::new() };
            warnings.push(format!(
                "{table}: left out {names}{rest}\nhelp: to read such a file, name it, as in read(path, format => 'csv')"
            ));
        }
        warnings
    }
}
