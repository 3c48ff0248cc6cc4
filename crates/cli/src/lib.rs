//! The `craton` command, as a library so that the Python package can install it too.

mod cluster;
mod console;
mod convert;
mod engine;
mod file_options;
mod info;
mod jobs;
mod load;
mod polygonize;
mod sql;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

/// The exit code by which shells know Ctrl-C.
const INTERRUPTED: u8 = 130;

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
    /// Show the columns, rows, CRS and extent of files, and of each layer
    Info(info::InfoCommand),
    /// Convert files to another format
    Convert(convert::ConvertCommand),
    /// Turn rasters into polygons. To a folder, it can be stopped and run again
    Polygonize(polygonize::PolygonizeCommand),
    /// Show the progress and the failures of a job
    Jobs(jobs::JobsCommand),
    /// Load files into a database
    #[command(subcommand)]
    Load(load::LoadCommand),
    #[command(flatten)]
    Cluster(cluster::ClusterCommand),
}

/// Why a command failed.
enum Failure {
    Engine(craton::Error),
    Other(String),
    Interrupted,
}

impl From<craton::Error> for Failure {
    fn from(error: craton::Error) -> Self {
        Self::Engine(error)
    }
}

/// Runs a command line, whose first word is the program's name. Returns its exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { command, engine } = Arguments::parse_from(arguments);
    // The engine reports a panic as the query's error.
    if std::env::var_os("CRATON_DEBUG").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let outcome = match command {
        Command::Sql(command) => engine.run(|session, console| command.run(session, console)),
        Command::Info(command) => engine.run(|session, console| command.run(session, console)),
        Command::Polygonize(command) => {
            engine.run(|session, console| command.run(session, console))
        }
        Command::Cluster(command) => command.run(engine),
        Command::Jobs(command) => engine.run(|session, _| command.run(session)),
        Command::Load(command) => engine.run(|session, console| command.run(session, console)),
        Command::Convert(command) => engine.run(|session, console| command.run(session, console)),
    };
    match outcome {
        Ok(()) => return 0,
        Err(Failure::Engine(error)) if error.is_closed_pipe() => return 0,
        Err(Failure::Interrupted) => return INTERRUPTED,
        Err(Failure::Engine(error)) => console::say("error", &console::with_help(&error)),
        Err(Failure::Other(cause)) => console::say("error", &cause),
    }
    1
}
