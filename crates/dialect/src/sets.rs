//! Set-returning functions, which give rows.
//!
//! Each is computed as a list, and a call becomes `unnest` of that list. Directly beneath a subscript
//! or a function of lists, where rows would mean nothing, it stays the list.

use craton_functions::signatures;
use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, Ident, ObjectName};

use crate::kernel::Kernel;
use crate::syntax::{argument_of, arguments, call, name_of, take};

/// `rows_of(list)` gives the members of a list's first dimension as rows.
pub const ROWS_OF: &str = "rows_of";

/// A function that returns its argument, and keeps that a list if it is a call of a set-returning
/// function.
pub(crate) static ARRAY_OF_ROWS: Kernel = Kernel::placeholder("array_of_rows(list)");

/// The functions whose lists have another name.
const RENAMED: [(&str, &str); 3] = [
    (ROWS_OF, "array_of_rows"),
    ("string_to_table", "string_to_array"),
    ("regexp_split_to_table", "regexp_split_to_array"),
];

const SAME_NAME: [&str; 16] = [
    "generate_series",
    "generate_subscripts",
    "json_array_elements",
    "json_array_elements_text",
    "json_each",
    "json_each_text",
    "json_object_keys",
    "regexp_matches",
    "st_dump",
    "st_dumppoints",
    "st_dumprings",
    "st_dumpsegments",
    "st_hexagongrid",
    "st_squaregrid",
    "st_subdivide",
    "st_subdivideexplode",
];

/// Whether the function that has this lower-case name gives rows.
pub fn returns_rows(name: &str) -> bool {
    SAME_NAME.contains(&as_json(name).as_str()) || RENAMED.iter().any(|(rows, _)| *rows == name)
}

/// The names of the columns, if the function that has this lower-case name gives records.
pub fn record_fields(name: &str) -> Option<Vec<String>> {
    match as_json(name).as_str() {
        "json_each" | "json_each_text" => Some(vec!["key".to_owned(), "value".to_owned()]),
        _ => signatures::record_fields(name),
    }
}

/// The name of a function's one column, where the alias of its table does not replace it.
pub fn fixed_column(name: &str) -> Option<&'static str> {
    as_json(name).starts_with("json_array_elements").then_some("value")
}

/// The name of a function of `jsonb` as that of its twin for `json`.
pub fn as_json(name: &str) -> String {
    name.replacen("jsonb_", "json_", 1)
}

/// If `expr` takes lists, undoes [`unnest_call`] on its operands, so that they are lists and not
/// rows.
pub(crate) fn keep_lists(expr: &mut Expr) {
    match expr {
        Expr::CompoundFieldAccess { root, access_chain } => {
            if let Some(AccessExpr::Subscript(_)) = access_chain.first() {
                keep_list(root, false);
            }
        }
        Expr::Function(function) => {
            let name = name_of(function);
            let args = arguments(function);
            let count = args.len();
            for (position, arg) in args.into_iter().enumerate() {
                if takes_list(&name, position, count) {
                    keep_list(arg, name == ARRAY_OF_ROWS.name());
                }
            }
        }
        _ => {}
    }
}

/// Makes a call of a set-returning function into `unnest` of its list.
pub(crate) fn unnest_call(expr: &mut Expr) {
    let Expr::Function(function) = expr else { return };
    let name = name_of(function);
    if let Some((_, list)) = RENAMED.iter().find(|(rows, _)| *rows == name) {
        function.name = ObjectName::from(vec![Ident::new(*list)]);
    }
    if returns_rows(&name) {
        *expr = call("unnest", [take(expr)]);
    }
}

fn takes_list(name: &str, position: usize, count: usize) -> bool {
    match name {
        "array_prepend" => return position == 1,
        "array_append" | "array_position" | "array_positions" | "array_remove"
        | "array_replace" => {
            return position == 0;
        }
        _ => {}
    }
    name.starts_with("array_")
        || name.starts_with("list_")
        || matches!(name, "unnest" | "cardinality" | "flatten" | "empty")
        || signatures::takes_list(name, position, count)
}

/// An `unnest` that the user wrote is left alone: the rules of arrays have wrapped its argument. So are
/// the rows of `regexp_matches`, which are arrays themselves, unless `is_forced`.
fn keep_list(expr: &mut Expr, is_forced: bool) {
    if let Expr::Nested(inner) = expr {
        return keep_list(inner, is_forced);
    }
    if let Some(list) = argument_of("unnest", expr)
        && let Expr::Function(function) = list
        && is_list_of_rows(&name_of(function))
        && (is_forced || name_of(function) != "regexp_matches")
    {
        *expr = take(list);
    }
}

fn is_list_of_rows(name: &str) -> bool {
    SAME_NAME.contains(&name) || RENAMED.iter().any(|(_, list)| *list == name)
}
