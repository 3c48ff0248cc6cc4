//! PostgreSQL's meaning of numbers, times, text, arrays, JSON and spatial operators, where DataFusion
//! has none or has chosen another.
//!
//! Each of those is a [`Domain`], which is consulted at four points: when a session starts, on
//! the syntax of each expression, on each type's name, and on each expression as soon as it has been
//! planned, when the types of its operands are known.

mod arrays;
mod domain;
mod grammar;
mod json;
mod kernel;
mod macros;
mod numbers;
mod planner;
pub mod sets;
mod spatial;
pub mod syntax;
mod text;
mod time;
pub mod walk;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::sql::sqlparser::ast;

pub use crate::arrays::rewrite_table;
use crate::domain::Domain;
pub use crate::grammar::{SUMMARY, complete_select, parser};
pub use crate::macros::is_aggregate_macro;
pub use crate::numbers::{NUMERIC_COLUMN, cast_without_rounding, declare_numerics, rounding_scale};
pub use crate::planner::{DialectPlanner, mark_for_planning};
pub use crate::time::{
    instants_as_text, instants_in_zone, intervals_as, is_whole_field_column, respell_time_zone,
};

/// In the order in which they are consulted.
const DOMAINS: [&dyn Domain; 6] = [
    &spatial::Spatial,
    &json::Json,
    &arrays::Arrays,
    &time::Times,
    &text::Texts,
    &numbers::Numbers,
];

/// Adds the dialect's functions and rules to a session that has DataFusion's defaults.
pub fn install(builder: &mut SessionStateBuilder) {
    DOMAINS.iter().for_each(|domain| domain.install(builder));
}

/// Rewrites the syntax of one expression, whose operands have been rewritten already.
pub fn rewrite_syntax(expr: &mut ast::Expr) -> Result<()> {
    if macros::expand(expr)? {
        return Ok(());
    }
    sets::keep_lists(expr);
    DOMAINS.iter().try_for_each(|domain| domain.rewrite_syntax(expr))?;
    sets::unnest_call(expr);
    Ok(())
}

/// The Arrow type that a type's name stands for, or `None` where DataFusion's choice is right.
pub fn plan_type(sql_type: &ast::DataType) -> Result<Option<DataType>> {
    DOMAINS.iter().find_map(|domain| domain.plan_type(sql_type).transpose()).transpose()
}
