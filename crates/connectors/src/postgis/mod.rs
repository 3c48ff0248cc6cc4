//! PostgreSQL and PostGIS as a source and a sink, by binary `COPY`.
//!
//! `address` reads a connection string as libpq does, and `connection` opens it. `relation` describes
//! a table or a query, `provider` plans its scan and `exec` runs that. `sink` and `load` write.

mod address;
mod conditions;
mod connection;
mod exec;
mod load;
mod password_file;
mod provider;
mod quoting;
mod relation;
mod sink;
mod spatial_ref_sys;
mod table_function;
mod tls;
mod typmod;

pub use sink::PostgisSinkFactory;
pub use table_function::PostgisFunction;
