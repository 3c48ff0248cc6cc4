//! The error that ends a command.

use std::fmt;

use crate::signals::StopSignal;

/// Why a command failed. Its text ends with a line of help, where there is one.
pub enum CommandError {
    /// An error from the engine.
    Engine(craton::Error),
    /// A message of the command's own.
    Other(String),
    /// A signal stopped the command.
    Stopped(StopSignal),
}

impl CommandError {
    pub fn other(cause: impl ToString) -> Self {
        Self::Other(cause.to_string())
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Stopped(signal) => signal.exit_code(),
            Self::Engine(_) | Self::Other(_) => 1,
        }
    }
}

impl fmt::Display for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Engine(error) => match error.help() {
                Some(help) => write!(f, "{error}\nhelp: {help}"),
                None => error.fmt(f),
            },
            Self::Other(message) => message.fmt(f),
            Self::Stopped(signal) => signal.fmt(f),
        }
    }
}

impl From<craton::Error> for CommandError {
    fn from(error: craton::Error) -> Self {
        Self::Engine(error)
    }
}

impl From<datafusion::error::DataFusionError> for CommandError {
    fn from(error: datafusion::error::DataFusionError) -> Self {
        Self::Engine(error.into())
    }
}
