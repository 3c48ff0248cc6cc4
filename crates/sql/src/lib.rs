//! Rewrites of a statement's syntax tree, for what DataFusion's SQL planner has no hook for.

mod aggregates;
mod column_case;
mod constants;
mod copy;
mod output_names;
mod parameters;
mod relations;
mod spellings;
mod types;

pub use aggregates::resolve_aggregates;
pub use column_case::{Catalog, match_column_case};
pub use constants::fold_type_arguments;
pub use copy::{CopyTarget, parse_statements};
pub use output_names::name_output_columns;
pub use parameters::{bind_parameters, parameter_names};
pub use relations::{
    FileFunction, FileReference, PlannedRelations, extract_files, uses_every_column,
};
pub use types::GeometryTypePlanner;
pub use types::rewrite_geometry_casts;

use std::ops::ControlFlow;

use datafusion::common::Result;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident, ObjectName,
};

/// A step of a walk over the syntax tree, which an error ends.
type Step = ControlFlow<DataFusionError>;

fn to_step(result: Result<()>) -> Step {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn to_result(step: Step) -> Result<()> {
    step.break_value().map_or(Ok(()), Err)
}

/// The name that an identifier stands for: lower case unless it is quoted.
fn normalized(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

/// A plain call of a function.
fn call(name: &str, args: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: args.into_iter().map(|arg| FunctionArg::Unnamed(arg.into())).collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
