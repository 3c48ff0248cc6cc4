//! The `craton` command.

mod engine;
mod sql;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A spatial query engine.
#[derive(Parser)]
#[command(name = "craton", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    engine: engine::EngineOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Run SQL, in which a quoted path is a table
    Sql(sql::SqlCommand),
}

/// Why a command failed.
enum Failure {
    Engine(craton::Error),
    Other(String),
}

impl From<craton::Error> for Failure {
    fn from(error: craton::Error) -> Self {
        Self::Engine(error)
    }
}

fn main() -> ExitCode {
    let Arguments { command, engine } = Arguments::parse();
    // The engine reports a panic as the query's error.
    if std::env::var_os("CRATON_DEBUG").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let outcome = match command {
        Command::Sql(command) => engine.run(|session| command.run(session)),
    };
    let report = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Engine(error)) if error.is_closed_pipe() => return ExitCode::SUCCESS,
        Err(Failure::Engine(error)) => {
            error.help().map_or_else(|| error.to_string(), |help| format!("{error}\nhelp: {help}"))
        }
        Err(Failure::Other(cause)) => cause,
    };
    // If standard error is closed too, the exit code is all that is left to say.
    let _ = writeln!(io::stderr(), "error: {report}");
    ExitCode::FAILURE
}
