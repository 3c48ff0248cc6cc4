//! Quoted paths, and the calls whose arguments are all constants, as in `read('a.csv', header => false)`.

use std::collections::HashSet;
use std::ops::ControlFlow;

use craton_dialect::syntax::normalized;
use craton_dialect::walk::Walk;
use craton_types::{READ_FUNCTION, TableCall, TableFunctions};
use datafusion::common::{Result, TableReference};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{Ident, Query, Statement, TableFactor, VisitorMut};

use super::arguments::read_call;
use super::declared_columns::declare_columns;
use crate::placeholders::placeholder;
use crate::syntax::only_ident;
use crate::visiting::{Step, to_result, to_step};

/// Replaces each quoted path and each call of one of `functions` with a placeholder, and returns each
/// placeholder's key and call. Equal calls share a placeholder.
///
/// A name in double quotes is a path if it looks like one and is no table's name. The calls that take
/// tables must have been [extracted](crate::extract_calls_of_tables) already.
pub fn extract_constant_calls(
    statement: &mut Statement,
    functions: &TableFunctions,
    state: &SessionState,
) -> Result<Vec<(String, TableCall)>> {
    let mut extractor =
        Extractor { functions, state, calls: Vec::new(), common_tables: HashSet::new() };
    to_result(statement.walk_mut(&mut extractor))?;
    Ok(extractor.calls)
}

struct Extractor<'a> {
    functions: &'a TableFunctions,
    state: &'a SessionState,
    calls: Vec<(String, TableCall)>,
    /// The names of the common tables that the walk has met.
    common_tables: HashSet<String>,
}

impl Extractor<'_> {
    fn extract(&mut self, factor: &mut TableFactor) -> Result<()> {
        declare_columns(factor)?;
        let (Some(call), TableFactor::Table { name, args, .. }) = (self.call_of(factor)?, factor)
        else {
            return Ok(());
        };
        let earlier = self.calls.iter().position(|(_, known)| *known == call);
        let key = format!("file {}", earlier.unwrap_or(self.calls.len()));
        *name = placeholder(&key);
        *args = None;
        if earlier.is_none() {
            self.calls.push((key, call));
        }
        Ok(())
    }

    fn call_of(&self, factor: &TableFactor) -> Result<Option<TableCall>> {
        if let TableFactor::Table { name, args: None, .. } = factor {
            return Ok(only_ident(name).filter(|name| self.is_path(name)).map(|path| TableCall {
                function: READ_FUNCTION.to_owned(),
                arguments: vec![path.value.as_str().into()],
                options: Vec::new(),
            }));
        }
        let Some((function, written)) = read_call(factor, self.functions)? else { return Ok(None) };
        let mut call = TableCall::new(function);
        for argument in written {
            let value = argument.evaluate(self.state)?;
            call.push(argument.name, value);
        }
        Ok(Some(call))
    }

    fn is_path(&self, ident: &Ident) -> bool {
        let is_table = || {
            let schema = self.state.schema_for_ref(TableReference::bare(ident.value.as_str()));
            self.common_tables.contains(&ident.value)
                || schema.is_ok_and(|schema| schema.table_exist(&ident.value))
        };
        match ident.quote_style {
            Some('\'') => true,
            Some(_) => ident.value.contains(['.', '/', '*']) && !is_table(),
            None => false,
        }
    }
}

impl VisitorMut for Extractor<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Step {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.common_tables.extend(tables.map(|table| normalized(&table.alias.name)));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Step {
        to_step(self.extract(factor))
    }
}
