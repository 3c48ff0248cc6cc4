//! Keeping PROJ from opening the files that a CRS definition names.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

static BANS: AtomicUsize = AtomicUsize::new(0);

/// While one exists, no definition that names a file is given to PROJ.
///
/// It covers the whole process, because DataFusion resolves a call's result type, and so its CRS,
/// without saying for which session.
#[derive(Debug)]
pub(crate) struct FileBan(());

impl FileBan {
    pub fn new() -> Self {
        BANS.fetch_add(1, SeqCst);
        Self(())
    }

    /// Whether `definition` must be refused now.
    pub(super) fn forbids(definition: &str) -> bool {
        BANS.load(SeqCst) > 0 && names_a_file(definition)
    }
}

impl Drop for FileBan {
    fn drop(&mut self) {
        BANS.fetch_sub(1, SeqCst);
    }
}

/// Whether a definition names a grid, an init file or a model, or has an escape that could hide one.
fn names_a_file(definition: &str) -> bool {
    const SIGNS: [&str; 8] =
        ["init=", "grids", "file=", "model=", "parameterfile", "proj-based", "\"value\":\"", "\\"];
    let text: String = definition.to_lowercase().split_whitespace().collect();
    let text = text.replace("nadgrids=@null+", "").replace("\\\"", "");
    SIGNS.iter().any(|sign| text.contains(sign))
}
