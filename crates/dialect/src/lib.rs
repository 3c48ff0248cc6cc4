//! PostgreSQL's grammar, and its meaning of numbers, times, text, arrays, JSON and spatial
//! operators, where DataFusion has none or has chosen another.
//!
//! `grammar` parses a statement. `families` has the rules for each family of types.

pub mod balanced;
mod families;
mod grammar;
mod kernel;
pub mod sets;
pub mod syntax;
pub mod walk;

pub use crate::families::arrays::{cast_values, rewrite_table};
pub use crate::families::macros::is_aggregate_macro;
pub use crate::families::numbers::{
    NUMERIC_COLUMN, cast_without_rounding, declare_numerics, rounding_scale,
};
pub use crate::families::planner::{DialectPlanner, mark_for_planning};
pub use crate::families::time::{
    instants_as_text, instants_in_zone, intervals_as, is_whole_field_column, respell_time_zone,
};
pub use crate::grammar::{AT_TIME, AT_VERSION, SUMMARY, check_depth, complete_select, parser};

pub use crate::families::{install, plan_type, rewrite_syntax};
