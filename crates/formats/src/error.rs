//! Errors in the contents of a file: parse errors, and values that do not fit an inferred schema.

use std::fmt;

use craton_geometry::GeometryError;
use datafusion::common::DataFusionError;

/// A value, key or CRS that the columns inferred from a sample cannot hold.
///
/// It is raised as [`DataFusionError::External`]. Planning again with
/// [`Inference::AllRows`](craton_types::Inference::AllRows) removes the cause.
#[derive(Debug, Clone)]
pub struct SchemaMismatch {
    message: String,
}

impl From<String> for SchemaMismatch {
    fn from(message: String) -> Self {
        Self { message }
    }
}

impl fmt::Display for SchemaMismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SchemaMismatch {}

/// An error at a byte position. Parsers count no lines: the line is worked out only to report one.
#[derive(Debug)]
pub struct ParseError(Box<Details>);

#[derive(Debug, Default)]
struct Details {
    position: usize,
    column: Option<String>,
    cause: String,
    help: Option<String>,
    is_mismatch: bool,
    /// For a schema mismatch, the start of the value that does not fit.
    found: Option<String>,
}

impl ParseError {
    #[cold]
    pub fn new(cause: impl Into<String>) -> Self {
        Self(Box::new(Details { cause: cause.into(), ..Details::default() }))
    }

    /// A schema mismatch: an error that inferring the schema from all rows would have avoided.
    #[cold]
    pub fn mismatch(cause: impl Into<String>) -> Self {
        let help = "to find the columns from every row, add infer => 'all' to read(...)";
        let mut error = Self::new(cause).help(help);
        error.0.is_mismatch = true;
        error
    }

    /// A schema mismatch for the value `text`. `context` ends the message, as in "with a repeated
    /// key".
    #[cold]
    pub fn mismatched_value(text: &str, context: &str) -> Self {
        let found = excerpt(text);
        let mut error = Self::mismatch(format!("found {found} {context}"));
        error.0.found = Some(found);
        error
    }

    /// Marks the error as a schema mismatch if `is_sampled`, since inference from all rows may
    /// remove its cause.
    pub fn mismatch_if(mut self, is_sampled: bool) -> Self {
        self.0.is_mismatch |= is_sampled;
        self
    }

    /// The start of the value that does not fit, if this error is about one.
    pub fn found(&self) -> Option<String> {
        self.0.found.clone()
    }

    /// Sets the position within the text being parsed.
    pub fn at(mut self, position: usize) -> Self {
        self.0.position = position;
        self
    }

    pub fn column(mut self, name: &str) -> Self {
        self.0.column = Some(name.escape_debug().to_string());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub fn position(&self) -> usize {
        self.0.position
    }

    /// The column, if there is one, and the cause.
    pub fn into_parts(self) -> (String, String) {
        (self.0.column.unwrap_or_default(), self.0.cause)
    }

    /// The error to report, given a `location` such as `shops.csv line 74`.
    pub fn into_error(self, location: &str) -> DataFusionError {
        let Details { column, cause, help, is_mismatch, .. } = *self.0;
        let column = column.map(|name| format!(", column {name}")).unwrap_or_default();
        let help = help.map(|help| format!("\nhelp: {help}")).unwrap_or_default();
        let message = format!("{location}{column}: {cause}{help}");
        if is_mismatch {
            DataFusionError::External(Box::new(SchemaMismatch { message }))
        } else {
            DataFusionError::Execution(message)
        }
    }
}

impl From<GeometryError> for ParseError {
    #[cold]
    fn from(error: GeometryError) -> Self {
        Self::new(error.to_string())
    }
}

/// The start of a value, quoted and on one line.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
