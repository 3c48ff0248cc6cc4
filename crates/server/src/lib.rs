//! The PostgreSQL wire protocol, by which a session is PostGIS to its clients.
//!
//! `pgwire` supplies the messages, TLS and SCRAM. The loop over the messages is Craton's own, since
//! that of `pgwire` holds a prepared statement's whole result in memory, and cannot cancel a query
//! once its rows have begun.

// The futures of a statement nest deeply.
#![recursion_limit = "256"]

mod backend;
mod catalog;
mod command;
mod connection;
mod copy;
mod error;
mod explain;
mod listener;
mod loading;
mod login;
mod options;
mod parameters;
mod prepared;
mod query_log;
mod results;
mod served;
mod settings;
mod sql;
mod stopping;
mod transaction;
mod types;
mod wire;

pub use listener::Server;
pub use login::random_password;
pub use options::{ServerOptions, TlsFiles};
