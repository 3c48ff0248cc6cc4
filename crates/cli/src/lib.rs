//! The `craton` command, as a library so that the Python package can install it too.

mod cluster;
mod command_line;
mod console;
mod convert;
mod engine;
mod error;
mod file_options;
mod info;
mod jobs;
mod load;
mod log;
mod map;
mod polygonize;
mod serve;
mod shell;
mod signals;
mod sql;

pub use crate::command_line::main;
