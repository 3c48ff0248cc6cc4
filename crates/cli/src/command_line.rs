//! Parses the command line, and runs the subcommand that it names.

use std::ffi::OsString;
use std::io::IsTerminal;

use clap::{Parser, Subcommand};

use crate::engine::Threads;
use crate::error::CommandError;
use crate::signals::StopSignal;
use crate::{
    cluster, console, convert, engine, info, jobs, load, map, polygonize, serve, shell, sql,
};

/// A spatial query engine. With no command, it is a SQL shell.
#[derive(Parser)]
#[command(name = "craton", version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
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
    /// Draw the results of queries as a PNG
    Map(map::MapCommand),
    /// Answer psql, JDBC and other PostgreSQL clients
    Serve(serve::ServeCommand),
    #[command(flatten)]
    Cluster(cluster::ClusterCommand),
}

impl Command {
    fn run(self, engine: engine::EngineOptions) -> Result<(), CommandError> {
        match self {
            Self::Sql(command) => engine.run(|session, console| command.run(session, console)),
            Self::Info(command) => engine.run(|session, console| command.run(session, console)),
            Self::Polygonize(command) => {
                engine.run(|session, console| command.run(session, console))
            }
            Self::Map(command) => engine.run(|session, console| command.run(session, console)),
            Self::Serve(command) => {
                command.check_apart_from(engine.tls.as_deref())?;
                engine.run_until(StopSignal::ALL, Threads::Network, |session, console| {
                    command.run(session, console)
                })
            }
            Self::Cluster(command) => command.run(engine),
            Self::Jobs(command) => engine.run(|session, _| command.run(session)),
            Self::Load(command) => engine.run(|session, console| command.run(session, console)),
            Self::Convert(command) => engine.run(|session, console| command.run(session, console)),
        }
    }
}

/// Runs a command line, whose first word is the program's name. Returns its exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { command, engine } = Arguments::parse_from(arguments);
    // The engine reports a panic as the query's error, so the default hook would only repeat it.
    if std::env::var_os("CRATON_DEBUG").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let outcome = match command {
        Some(command) => command.run(engine),
        // At a terminal, Ctrl-C stops only the statement.
        None if std::io::stdin().is_terminal() => {
            engine.run_until(&[StopSignal::Terminated], Threads::Network, shell::run)
        }
        None => engine.run_until(StopSignal::ALL, Threads::Network, shell::run),
    };
    match outcome {
        Ok(()) => 0,
        Err(CommandError::Engine(error)) if error.is_closed_pipe() => 0,
        Err(error) => {
            console::print_error(&error);
            error.exit_code()
        }
    }
}
