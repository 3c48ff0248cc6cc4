//! The crate's error type.

/// The result of an operation on geometry.
pub type Result<T, E = GeometryError> = std::result::Result<T, E>;

/// Why a geometry could not be read or used. The message is one line that names the cause.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct GeometryError(Box<str>);

impl GeometryError {
    /// An error with the given one-line cause.
    #[cold]
    pub fn new(cause: impl Into<String>) -> Self {
        Self(cause.into().into_boxed_str())
    }
}

impl From<geos::Error> for GeometryError {
    fn from(error: geos::Error) -> Self {
        // GEOS reports an interruption as an error like any other.
        crate::interrupt::check();
        match error {
            geos::Error::GeosError((_, Some(cause))) => Self::new(cause.trim_end()),
            other => Self::new(other.to_string()),
        }
    }
}

/// The start of a user's text, quoted and on one line, for an error message.
pub(crate) fn excerpt(text: &str) -> String {
    const SHOWN: usize = 60;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
