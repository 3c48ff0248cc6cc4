//! Errors as the protocol carries them, each with its SQLSTATE.

use std::error::Error as _;
use std::fmt;

use datafusion::error::DataFusionError;
use pgwire::error::{ErrorInfo, PgWireError};

pub const NOT_SUPPORTED: &str = "0A000";
pub const PROTOCOL_VIOLATION: &str = "08P01";
pub const INVALID_VALUE: &str = "22023";
pub const NOT_ALLOWED: &str = "42501";
pub const SYNTAX_ERROR: &str = "42601";
pub const BAD_COPY_DATA: &str = "22P04";
pub const NO_SUCH_TABLE: &str = "42P01";
pub const PLANNING_FAILED: &str = "42000";
pub const CANCELED: &str = "57014";

pub type Result<T, E = ServerError> = std::result::Result<T, E>;

/// An error, as the protocol sends it in place of a result.
#[derive(Debug)]
pub struct ServerError(pub Box<ErrorInfo>);

/// Builds an error or a notice. `text` is one line with the cause, and perhaps a line of help.
pub fn report(severity: &str, code: &str, text: &str) -> ErrorInfo {
    // A NUL would end the field, and what follows it would be taken for others.
    let text = text.replace('\0', "\u{fffd}");
    let (cause, help) = text.split_once("\nhelp: ").map_or((&*text, None), |(a, b)| (a, Some(b)));
    let mut report = ErrorInfo::new(severity.to_owned(), code.to_owned(), cause.to_owned());
    report.hint = help.map(str::to_owned);
    report
}

impl ServerError {
    pub fn new(code: &str, text: impl AsRef<str>) -> Self {
        Self(Box::new(report("ERROR", code, text.as_ref())))
    }

    /// An error that ends the connection.
    pub fn fatal(code: &str, text: &str) -> Self {
        Self(Box::new(report("FATAL", code, text)))
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.hint.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for ServerError {}

/// An error of the server's own functions and tables passes through the engine with its SQLSTATE.
impl From<ServerError> for DataFusionError {
    fn from(error: ServerError) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<craton::Error> for ServerError {
    fn from(error: craton::Error) -> Self {
        if let Some(own) = error.external::<Self>() {
            return Self::new(&own.0.code, own.to_string());
        }
        let help = error.help().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
        if let Some(broken) = error.external::<craton::CatalogError>() {
            return Self::new(broken.sqlstate, format!("{error}{help}"));
        }
        let source = error.source().and_then(|source| source.downcast_ref::<DataFusionError>());
        let code = match source.map(|source| source.iter().next().unwrap_or(source).find_root()) {
            Some(DataFusionError::SQL(..)) => SYNTAX_ERROR,
            Some(DataFusionError::SchemaError(..)) => "42703",
            Some(DataFusionError::Plan(_)) => PLANNING_FAILED,
            Some(DataFusionError::NotImplemented(_)) => NOT_SUPPORTED,
            Some(DataFusionError::ResourcesExhausted(_)) => "53200",
            Some(DataFusionError::Internal(_)) => "XX000",
            _ => "22000",
        };
        Self::new(code, format!("{error}{help}"))
    }
}

impl From<DataFusionError> for ServerError {
    fn from(error: DataFusionError) -> Self {
        craton::Error::from(error).into()
    }
}

impl From<PgWireError> for ServerError {
    fn from(error: PgWireError) -> Self {
        Self(Box::new(error.into()))
    }
}

impl From<std::io::Error> for ServerError {
    fn from(error: std::io::Error) -> Self {
        PgWireError::from(error).into()
    }
}

#[cfg(test)]
#[test]
fn help_becomes_the_hint_and_no_nul_is_sent() {
    let report = report("ERROR", SYNTAX_ERROR, "a\0b\nhelp: try c");
    assert_eq!(report.message, "a\u{fffd}b");
    assert_eq!(report.hint.as_deref(), Some("try c"));
}
