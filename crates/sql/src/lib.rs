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
mod sequences;
mod set_variable;
mod snapshots;
mod spellings;
mod stored_views;
mod summary;
mod syntax;
mod table_calls;
#[cfg(test)]
mod tests;
mod types;
mod variables;
mod visiting;

pub use aggregates::resolve_aggregates;
pub use alterations::{AlterStep, Alteration, DefinitionIndex, altered_table, truncated_tables};
pub use binder::{Catalog, alternate_name, bind_names, uses_every_column};
pub use changes::{
    Action, ActionKind, Assigned, CHANGED_TABLE, ChangedTable, PROPOSED_ROWS, RowChange, Upsert,
    change_verb, changed_table,
};
pub use column_notes::{ColumnNotes, NotesByColumn};
pub use conditions::{KNOWN_COLUMNS, KNOWN_ROW, TableUse, rows_that_may_pass};
pub use constants::fold_type_arguments;
pub use copy::CopyTarget;
pub use declarations::{Declaration, DeclaredColumn, DeclaredKey, Identity, created_table};
pub use derived::DerivedTables;
pub use dialect::{SqlTypePlanner, mark_expressions, rewrite_expressions, with_dialect};
pub use maintenance::{Compaction, NO_INDEX_NEEDED, expiry_time, no_op_notice};
pub use named_arguments::place_named_arguments;
pub use output_names::{may_hold_secret, name_output_columns};
pub use parameters::{bind_parameters, parameter_names, replace_parameters};
pub use parser::{ParsedStatement, explained, parse_expression, parse_statements, with_explained};
pub use pivot_values::{MAX_PIVOT_COLUMNS, list_pivot_values, pivot_values_query};
pub use placeholders::PlannedRelations;
pub use sequences::{SequenceCall, sequence_name};
pub use set_variable::variable_assignment;
pub use snapshots::{EarlierTable, extract_earlier_tables};
pub use spellings::expand_catalog_calls;
pub use stored_views::{qualify_tables, view_sql, view_statement};
pub use syntax::select_value;
pub use table_calls::{
    Argument, ExtractedTable, ParsedCall, extract_calls_of_tables, extract_constant_calls,
};
pub use types::{DECLARED_KIND, rewrite_geometry_casts};
pub use variables::Variables;
