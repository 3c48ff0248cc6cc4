//! The PostgreSQL wire protocol.
//!
//! `pgwire` supplies the messages, TLS and SCRAM. The loop over the messages is Craton's own, since
//! that of `pgwire` holds a prepared statement's whole result in memory, and cannot cancel a query
//! once its rows have begun.

mod backend;
mod catalog;
mod command;
mod connection;
mod error;
mod listener;
mod login;
mod numerics;
mod options;
mod prepared;
mod query_log;
mod served;
mod settings;
mod values;

pub use listener::Server;
pub use login::random_password;
pub use options::{ServerOptions, TlsFiles};
