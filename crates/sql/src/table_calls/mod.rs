//! Taking the calls of table functions out of a statement, so that they can be planned before it.
//!
//! Planning a call is asynchronous, as when it opens a file, and DataFusion's SQL planner is not. The
//! binder also needs a call's columns before it can resolve any name. So each call is replaced by a
//! name, which later stands for the call's plan.

mod arguments;
mod constant_calls;
mod declared_columns;
mod table_arguments;

pub use self::arguments::{Argument, ParsedCall};
pub use self::constant_calls::extract_constant_calls;
pub use self::table_arguments::{ExtractedTable, extract_calls_of_tables};
