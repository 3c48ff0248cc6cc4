//! The calls that have whole tables as arguments, as in `FROM overlay(parcels, 'zones.gpkg')`.
//!
//! Such a call may read common tables. So those that it can see are taken out of the statement before
//! it is, and all their readers share one plan.

use std::ops::ControlFlow;

use craton_dialect::syntax::normalized;
use craton_dialect::walk::Walk;
use craton_types::TableFunctions;
use datafusion::common::{Result, not_impl_err};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    Cte, ObjectName, Query, Statement, TableFactor, Visitor, VisitorMut, With,
};

use super::arguments::{Argument, ParsedCall, read_call};
use crate::syntax::{self, derived, only_ident, quoted, select_from, star, table_alias};
use crate::visiting::{Step, to_result, to_step};

/// A part of a statement that must be planned before it.
#[derive(Debug)]
pub enum ExtractedTable {
    /// The query of a common table.
    Common(Box<Statement>),
    /// A call of a table function.
    Call(ParsedCall),
}

/// Takes out the calls of `functions` that have a table as an argument, and the common tables that they
/// can see. Returns each with the name by which the statement now reads it. Each may read those before
/// it. The names are numbered from `first_number`.
pub fn extract_calls_of_tables(
    statement: &mut Statement,
    functions: &TableFunctions,
    first_number: usize,
    state: &SessionState,
) -> Result<Vec<(String, ExtractedTable)>> {
    let mut extractor = Extractor {
        functions,
        first_number,
        state,
        in_scope: Vec::new(),
        enclosing: Vec::new(),
        extracted: Vec::new(),
    };
    to_result(statement.walk_mut(&mut extractor))?;
    Ok(extractor.extracted)
}

struct Extractor<'a> {
    functions: &'a TableFunctions,
    first_number: usize,
    state: &'a SessionState,
    /// The common tables in scope whose queries have been taken out, outermost first.
    in_scope: Vec<Cte>,
    /// How many of those were in scope outside each enclosing query.
    enclosing: Vec<usize>,
    extracted: Vec<(String, ExtractedTable)>,
}

impl Extractor<'_> {
    /// Whether `table` is a call that has a table as an argument.
    fn takes_table(&self, table: &TableFactor) -> bool {
        matches!(read_call(table, self.functions), Ok(Some((_, arguments)))
            if arguments.iter().any(|argument| argument.table.is_some()))
    }

    fn has_call(&self, query: &Query) -> bool {
        has_table(query, &|table| self.takes_table(table))
    }

    /// Records an extracted part, and returns the name that now stands for it.
    fn take(&mut self, part: ExtractedTable) -> ObjectName {
        let name = format!("table {} of a call", self.first_number + self.extracted.len());
        let table = ObjectName::from(vec![quoted(&name)]);
        self.extracted.push((name, part));
        table
    }

    /// The rows of `table`, as a statement that needs nothing around it.
    fn standing_alone(&self, table: TableFactor) -> Statement {
        let mut visible: Vec<Cte> = Vec::new();
        for common in &self.in_scope {
            visible.retain(|outer| normalized(&outer.alias.name) != normalized(&common.alias.name));
            visible.push(common.clone());
        }
        let with = (!visible.is_empty()).then(|| with(visible, false));
        Statement::Query(Box::new(Query { with, ..all_of(table) }))
    }

    fn take_common_table(&mut self, common: &mut Cte, may_recur: bool) -> Result<()> {
        let own_name = normalized(&common.alias.name);
        let is_itself = |table: &TableFactor| {
            matches!(table, TableFactor::Table { name, args: None, .. }
                if only_ident(name).is_some_and(|name| normalized(name) == own_name))
        };
        let query = if may_recur && has_table(&common.query, &is_itself) {
            if self.has_call(&common.query) {
                return not_impl_err!(
                    "a table function of whole tables in the recursive query {own_name}\n\
                     help: call it in a common table of its own, before that one"
                );
            }
            let itself = syntax::table(ObjectName::from(vec![common.alias.name.clone()]));
            Query { with: Some(with(vec![common.clone()], true)), ..all_of(itself) }
        } else {
            syntax::take_query(&mut common.query)
        };
        let statement = self.standing_alone(derived(query, None));
        *common.query =
            all_of(syntax::table(self.take(ExtractedTable::Common(Box::new(statement)))));
        self.in_scope.push(common.clone());
        Ok(())
    }

    fn take_call(&mut self, factor: &mut TableFactor) -> Result<()> {
        let Some((function, written)) = read_call(factor, self.functions)? else { return Ok(()) };
        if written.iter().all(|argument| argument.table.is_none()) {
            return Ok(());
        }
        let mut arguments = Vec::new();
        for mut argument in written {
            let value = match argument.table.take() {
                Some(table) => Argument::Table(Box::new(self.standing_alone(table))),
                None => Argument::Constant(argument.evaluate(self.state)?),
            };
            arguments.push((argument.name, value));
        }
        let TableFactor::Table { name, alias, args, .. } = factor else { return Ok(()) };
        alias.get_or_insert_with(|| table_alias(&function, &[]));
        *args = None;
        *name = self.take(ExtractedTable::Call(ParsedCall { function, arguments }));
        Ok(())
    }
}

impl VisitorMut for Extractor<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Step {
        self.enclosing.push(self.in_scope.len());
        if query.with.is_some()
            && self.has_call(query)
            && let Some(with) = &mut query.with
        {
            for common in &mut with.cte_tables {
                to_step(self.take_common_table(common, with.recursive))?;
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Step {
        self.in_scope.truncate(self.enclosing.pop().unwrap_or_default());
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Step {
        to_step(self.take_call(factor))
    }
}

/// Whether any table in `query`, at any depth, passes `test`.
fn has_table(query: &Query, test: &dyn Fn(&TableFactor) -> bool) -> bool {
    struct Finder<'a>(&'a dyn Fn(&TableFactor) -> bool);

    impl Visitor for Finder<'_> {
        type Break = ();

        fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
            if (self.0)(table) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }

    query.walk(&mut Finder(test)).is_break()
}

fn with(cte_tables: Vec<Cte>, recursive: bool) -> With {
    With { with_token: AttachedToken::empty(), recursive, cte_tables }
}

fn all_of(table: TableFactor) -> Query {
    syntax::query(select_from(vec![star()], table))
}
