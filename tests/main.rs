//! End-to-end tests, through the `craton` crate and the `craton` command.

mod access_policy;
mod analysis;
mod calls;
mod cluster;
mod command;
mod functions;
mod gpu;
mod joins;
mod large_joins;
mod laws;
mod long_statements;
mod mutations;
mod parquet_files;
mod plans;
mod postgis;
mod pruning;
mod query_context;
mod sql_logic;
mod support;
mod text_files;
mod threads;
