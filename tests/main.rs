//! End-to-end tests, through the `craton` crate and the `craton` command.

mod command;
mod functions;
mod joins;
mod parquet_files;
mod plans;
mod sql_logic;
mod support;
