//! Finding the files of one Shapefile.
//!
//! If a writer was killed before it had renamed all its new files, the rest are read from its
//! staging folder. A running writer replaces the `.shp` before any sidecar, so a reader that opens
//! the `.shp` last cannot mix two versions.

use std::path::Path;
use std::sync::Arc;

use craton_storage::staging::{Committed, Pending};
use craton_storage::{Location, StoredFile};
use datafusion::common::Result;

/// A `.prj` or `.cpg` is a line or two.
const MAX_SIDECAR_BYTES: u64 = 1 << 20;

/// The `.shp` of a Shapefile and its sidecar files.
pub(super) struct Components<'a> {
    listed: &'a Arc<StoredFile>,
    replacement: Option<(&'a Path, Committed)>,
}

impl<'a> Components<'a> {
    pub fn of(listed: &'a Arc<StoredFile>) -> Self {
        let replacement = match &listed.location {
            Location::Local(path) => Committed::of(path).map(|committed| (&**path, committed)),
            _ => None,
        };
        Self { listed, replacement }
    }

    pub fn shp(&self) -> Result<Arc<StoredFile>> {
        match self.replacement.as_ref().and_then(|(path, committed)| committed.pending(path)) {
            Some(Pending::Move(new)) => self.staged(&new),
            _ => Ok(Arc::clone(self.listed)),
        }
    }

    pub async fn sidecar(&self, extension: &str) -> Result<Option<Arc<StoredFile>>> {
        let pending = self.replacement.as_ref().and_then(|(path, committed)| {
            let spellings = [extension.to_owned(), extension.to_uppercase()];
            spellings.iter().find_map(|spelling| committed.pending(&path.with_extension(spelling)))
        });
        match pending {
            Some(Pending::Move(new)) => self.staged(&new).map(Some),
            Some(Pending::Removal) => Ok(None),
            None => self.listed.sidecar(extension).await,
        }
    }

    /// The text of a sidecar, unless it is missing or blank.
    pub async fn text(&self, extension: &str) -> Result<Option<String>> {
        let Some(file) = self.sidecar(extension).await? else { return Ok(None) };
        let bytes = file.read(0..MAX_SIDECAR_BYTES).await?;
        let text = encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned();
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    fn staged(&self, path: &Path) -> Result<Arc<StoredFile>> {
        StoredFile::on_disk(path, None, &self.listed.location.access())
            .map(Arc::new)
            .map_err(|cause| self.listed.error(cause))
    }
}
