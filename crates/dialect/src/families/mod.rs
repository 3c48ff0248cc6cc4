//! The rules for each family of types, and the order in which they are consulted.
//!
//! A [`TypeFamily`] is consulted at four points: when a session starts, on the syntax of each
//! expression, on each type's name, and on each expression as soon as it has been planned, when the
//! types of its operands are known.
//!
//! The rules are mutually recursive, because types contain each other. To cast an array of timestamps
//! to text, the rules for arrays build a cast of its members, and hand that to all the families again.

pub(crate) mod arrays;
mod family;
mod json;
pub(crate) mod macros;
pub(crate) mod numbers;
pub(crate) mod planner;
mod spatial;
mod text;
pub(crate) mod time;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::sql::sqlparser::ast;

use self::family::TypeFamily;
use crate::sets;

/// The families, in the order in which they are consulted.
const FAMILIES: [&dyn TypeFamily; 6] = [
    &spatial::Spatial,
    &json::Json,
    &arrays::Arrays,
    &time::Times,
    &text::Texts,
    &numbers::Numbers,
];

/// Adds the dialect's functions and rules to a session that has DataFusion's defaults.
pub fn install(builder: &mut SessionStateBuilder) {
    FAMILIES.iter().for_each(|family| family.install(builder));
}

/// Rewrites the syntax of one expression, whose operands have been rewritten already.
pub fn rewrite_syntax(expr: &mut ast::Expr) -> Result<()> {
    if macros::expand(expr)? {
        return Ok(());
    }
    sets::keep_lists(expr);
    FAMILIES.iter().try_for_each(|family| family.rewrite_syntax(expr))?;
    sets::unnest_call(expr);
    Ok(())
}

/// The Arrow type that a type's name stands for, or `None` where DataFusion's choice is right.
pub fn plan_type(sql_type: &ast::DataType) -> Result<Option<DataType>> {
    FAMILIES.iter().find_map(|family| family.plan_type(sql_type).transpose()).transpose()
}
