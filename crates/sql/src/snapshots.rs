//! The tables that a statement reads as they were in an earlier snapshot.

use std::ops::ControlFlow;

use craton_dialect::syntax::cast;
use craton_dialect::walk::Walk;
use craton_dialect::{AT_TIME, AT_VERSION};
use datafusion::common::{Result, TableReference};
use datafusion::error::DataFusionError;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    DataType, Expr, ObjectName, Statement, TableFactor, TimezoneInfo, VisitorMut,
};

use crate::syntax::{quoted, table_alias};
use crate::visiting::{Step, to_result, to_step};

/// `table AT (VERSION => value)` or `table AT (TIMESTAMP => value)`.
#[derive(Debug)]
pub struct EarlierTable {
    /// The name that the statement now has for it.
    pub placeholder: String,
    /// The table.
    pub name: TableReference,
    /// Whether `value` is an instant, and not the number of a snapshot.
    pub is_time: bool,
    /// The constant that picks the snapshot.
    pub value: Expr,
}

/// Gives each such table in `statement` a name of its own, numbered from `first_number`.
pub fn extract_earlier_tables(
    statement: &mut Statement,
    first_number: usize,
) -> Result<Vec<EarlierTable>> {
    let mut extractor = Extractor { first_number, tables: Vec::new() };
    to_result(statement.walk_mut(&mut extractor))?;
    Ok(extractor.tables)
}

struct Extractor {
    first_number: usize,
    tables: Vec<EarlierTable>,
}

impl VisitorMut for Extractor {
    type Break = DataFusionError;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Step {
        let TableFactor::Table { name, alias, with_hints, .. } = factor else {
            return ControlFlow::Continue(());
        };
        let [Expr::BinaryOp { left, right, .. }] = &with_hints[..] else {
            return ControlFlow::Continue(());
        };
        let data_type = match left.to_string().as_str() {
            AT_VERSION => DataType::BigInt(None),
            AT_TIME => DataType::Timestamp(None, TimezoneInfo::WithTimeZone),
            _ => return ControlFlow::Continue(()),
        };
        let is_time = matches!(data_type, DataType::Timestamp(..));
        let value = cast(Expr::clone(right), data_type);
        with_hints.clear();
        let placeholder = format!("__earlier_{}", self.first_number + self.tables.len());
        let written = std::mem::replace(name, ObjectName::from(quoted(&placeholder)));
        to_step(object_name_to_table_reference(written, true).map(|name| {
            alias.get_or_insert_with(|| table_alias(name.table(), &[]));
            self.tables.push(EarlierTable { placeholder, name, is_time, value });
        }))
    }
}
