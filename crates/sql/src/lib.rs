//! Parsing SQL, and rewriting its syntax tree wherever DataFusion's SQL planner has no hook.
//!
//! Each step is a function of the tree alone, or of the tree and a catalog. `craton`'s planner calls them in order.

mod aggregates;
mod alterations;
mod binder;
mod chains;
mod changes;
mod column_notes;
mod conditions;
mod constants;
mod copy;
mod declarations;
mod derived;
mod dialect;
mod limits;
mod maintenance;
mod named_arguments;
mod output_names;
mod parameters;
mod parser;
mod pivot_values;
mod placeholders;
mod set_variable;
mod spellings;
mod summary;
mod syntax;
mod table_calls;
#[cfg(test)]
mod tests;
mod types;
mod variables;
mod visiting;

pub use aggregates::resolve_aggregates;
pub use alterations::{AlterStep, Alteration, StatementIndex, truncated_tables};
pub use binder::{Catalog, bind_names, uses_every_column};
pub use changes::{CHANGED_TABLE, ROW_NUMBER, RowChange};
pub use column_notes::{ColumnNotes, Identity, NotesByColumn};
pub use conditions::{KNOWN_COLUMNS, KNOWN_ROW, TableUse, rows_that_may_pass};
pub use constants::fold_type_arguments;
pub use copy::CopyTarget;
pub use declarations::{refuse_unenforced_rules, take_identities};
pub use derived::DerivedTables;
pub use dialect::{SqlTypePlanner, mark_expressions, rewrite_expressions, with_dialect};
pub use maintenance::no_op_notice;
pub use named_arguments::place_named_arguments;
pub use output_names::name_output_columns;
pub use parameters::{bind_parameters, parameter_names};
pub use parser::{ParsedStatement, parse_statements};
pub use pivot_values::{MAX_PIVOT_COLUMNS, list_pivot_values, pivot_values_query};
pub use placeholders::PlannedRelations;
pub use set_variable::variable_assignment;
pub use table_calls::{
    Argument, ExtractedTable, ParsedCall, extract_calls_of_tables, extract_constant_calls,
};
pub use types::{DECLARED_KIND, rewrite_geometry_casts};
pub use variables::Variables;
