//! Remote feature collections as tables: Earth Engine, ArcGIS and OGC API Features. Loading
//! files into BigQuery, and reading and writing PostGIS, are here too.
//!
//! Each service is an `Api`, which words requests and reads their replies. All else is shared.
//! Opening a table fetches its columns. Planning a scan asks how many rows pass its filters, and
//! cuts them into chunks. Running it fetches the chunks a few at a time, and checks the rows
//! against that count.

mod access;
mod api;
mod arcgis;
mod bigquery;
mod chunk;
mod client;
mod earth_engine;
mod earth_engine_login;
mod exec;
mod fetch;
mod filter;
mod hub;
mod ogc;
mod options;
mod planning;
mod postgis;
mod provider;
mod pushdown;
mod service;
mod table;
mod table_function;
#[cfg(test)]
mod tests;

pub use bigquery::{BigQueryLoad, LoadEvent};
pub use hub::resolve_download;
pub use postgis::{PostgisFunction, PostgisSinkFactory};
pub use service::Service;
