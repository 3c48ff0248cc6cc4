//! The errors of this crate.

/// The result of a call into GDAL.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why GDAL could not do something. The text is written for users.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No GDAL could be loaded, or the one that was lacks a driver. The text says what to install.
    /// This says nothing about the input, so it must never be taken for a damaged file or an unknown CRS.
    #[error("{0}")]
    Unavailable(String),
    /// GDAL tried, and failed.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn cannot(action: &str) -> Self {
        Self::Failed(format!("GDAL cannot {action}"))
    }
}
