//! The file that lists the rows which were skipped as bad.
//!
//! Planning finds those rows, and keeps their list in an unnamed temporary file. The file that the
//! user named is written only when the statement runs.

use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use craton_storage::{Listing, Location, SourceFile, shown, write_file};
use craton_types::{AccessPolicy, Warnings};
use datafusion::common::{Result, exec_datafusion_err, plan_err};

/// The columns of the list.
pub(crate) const HEADINGS: [&str; 5] = ["file", "line", "column", "cause", "text"];

/// Builds the list of rejects during planning.
pub(crate) struct RejectsWriter {
    path: String,
    access: AccessPolicy,
    rows: csv::Writer<BufWriter<File>>,
    /// The warnings to give once the list is written.
    pub notes: Vec<String>,
}

fn no_room(path: &str, cause: impl std::fmt::Display) -> datafusion::common::DataFusionError {
    exec_datafusion_err!(
        "cannot write {}: {cause}\nhelp: its rows wait in TMPDIR, which must have room",
        shown(path)
    )
}

impl RejectsWriter {
    pub fn new(path: &str, access: AccessPolicy) -> Result<Self> {
        let file = tempfile::tempfile().map_err(|cause| no_room(path, cause))?;
        let rows = csv::Writer::from_writer(BufWriter::new(file));
        let mut writer = Self { path: path.to_owned(), access, rows, notes: Vec::new() };
        writer.add(HEADINGS)?;
        Ok(writer)
    }

    pub fn add(&mut self, row: [&str; 5]) -> Result<()> {
        self.rows.write_record(row).map_err(|cause| no_room(&self.path, cause))
    }

    pub fn finish(self, warnings: Arc<Warnings>) -> Result<Rejects> {
        let Self { path, access, rows, notes } = self;
        let rows = rows.into_inner().map_err(|cause| no_room(&path, cause.error()))?;
        let rows = rows.into_inner().map_err(|cause| no_room(&path, cause.error()))?;
        Ok(Rejects { path, access, rows: Mutex::new(rows), notes, warnings })
    }
}

/// A complete list of rejects, which is written when its statement runs.
#[derive(Debug)]
pub struct Rejects {
    path: String,
    access: AccessPolicy,
    rows: Mutex<File>,
    notes: Vec<String>,
    warnings: Arc<Warnings>,
}

impl Rejects {
    /// Fails if the list would overwrite `target`, to which the statement writes its rows.
    pub async fn check_apart_from(&self, target: &Location) -> Result<()> {
        if is_same(&Location::parse(&self.path, &self.access).await?, target) {
            return plan_err!(
                "the option rejects names {}, which the statement writes\nhelp: name another file",
                shown(&self.path)
            );
        }
        Ok(())
    }

    /// Writes the file, unless it is one of the `sources` that the statement reads.
    pub async fn write(self: Arc<Self>, sources: &[SourceFile]) -> Result<()> {
        let location = Location::parse(&self.path, &self.access).await?;
        let is_overwritten = |source: &&SourceFile| {
            is_same(&source.archive.as_ref().unwrap_or(&source.file).location, &location)
        };
        if let Some(source) = sources.iter().find(is_overwritten) {
            return refuse(source);
        }
        let list = Arc::clone(&self);
        write_file(location, move |out| {
            let mut rows = list.rows.lock().unwrap_or_else(PoisonError::into_inner);
            rows.rewind()?;
            io::copy(&mut *rows, out).map(drop)
        })
        .await?;
        self.notes.iter().for_each(|note| self.warnings.push(note.clone()));
        Ok(())
    }
}

/// Removes from `listing` the rejects file at `path`, which a glob or a folder may have picked up
/// from an earlier run. It is an error if that file holds data instead.
pub(crate) async fn without_list(
    listing: &Listing,
    path: &str,
    access: &AccessPolicy,
) -> Result<Listing> {
    let location = Location::parse(path, access).await?;
    let (targets, sources): (Vec<_>, Vec<_>) = listing
        .sources
        .iter()
        .cloned()
        .partition(|source| is_same(&source.file.location, &location));
    let header = HEADINGS.join(",") + "\n";
    for target in &targets {
        if sources.is_empty()
            || target.file.read(0..header.len() as u64).await? != header.as_bytes()
        {
            return refuse(target);
        }
    }
    Ok(Listing { sources, ..listing.clone() })
}

fn refuse<T>(source: &SourceFile) -> Result<T> {
    plan_err!(
        "the option rejects would overwrite {}, which the statement reads\nhelp: name another file",
        source.archive.as_ref().unwrap_or(&source.file).name
    )
}

/// The canonical path of a file that need not exist yet.
fn resolved(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().or_else(|| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    })
}

/// Whether two locations are the same file, once links are resolved.
fn is_same(one: &Location, other: &Location) -> bool {
    match (one, other) {
        (Location::Local(one), Location::Local(other)) => {
            resolved(one).is_some_and(|one| Some(one) == resolved(other))
        }
        (Location::Local(_), _) | (_, Location::Local(_)) => false,
        _ => one.name() == other.name(),
    }
}
