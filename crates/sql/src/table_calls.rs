//! Table functions whose arguments are whole tables, as in `FROM overlay(parcels, 'zones.gpkg')`.
//!
//! A call's columns depend on the types of its tables' columns, and names cannot be bound without them.
//! So each call is taken out of its statement and planned first, as a view is. A call may read common
//! tables, so those that it can see are taken out before it, and all their readers share one plan.

use std::ops::ControlFlow;

use craton_dialect::walk::Walk;
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    Cte, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Query,
    Statement, TableFactor, TableFunctionArgs, Value, Visitor, VisitorMut, With,
};

use crate::constants::evaluate_as_written;
use crate::relations::only_ident;
use crate::syntax::{self, derived, quoted, select_from, star, table_alias};
use crate::{Step, normalized, to_result, to_step};

/// A part of a statement that must be planned before it.
#[derive(Debug)]
pub enum TakenTable {
    /// The query of a common table.
    Common(Box<Statement>),
    /// A call of a table function.
    Call(TableCall),
}

/// A call of a table function whose arguments are tables.
#[derive(Debug)]
pub struct TableCall {
    /// The function's name in lower case.
    pub function: String,
    /// A query for each argument that has no name.
    pub tables: Vec<Statement>,
    /// The named arguments, with their names in lower case.
    pub options: Vec<(String, ScalarValue)>,
}

/// Takes out the calls of `functions`, and gives each part with the name by which the statement now
/// reads it. A part may read those before it. The names are numbered from `first_number`.
pub fn take_table_calls(
    statement: &mut Statement,
    functions: &[&str],
    first_number: usize,
    state: &SessionState,
) -> Result<Vec<(String, TakenTable)>> {
    let (in_sight, enclosing, taken) = Default::default();
    let mut taker = Taker { functions, first_number, state, in_sight, enclosing, taken };
    to_result(statement.walk_mut(&mut taker))?;
    Ok(taker.taken)
}

struct Taker<'a> {
    functions: &'a [&'a str],
    first_number: usize,
    state: &'a SessionState,
    /// The common tables whose queries have been taken out, outermost first.
    in_sight: Vec<Cte>,
    /// How many of those were in sight outside each enclosing query.
    enclosing: Vec<usize>,
    taken: Vec<(String, TakenTable)>,
}

impl Taker<'_> {
    /// The function's name, if `table` is a call of one of them.
    fn function_of(&self, table: &TableFactor) -> Option<String> {
        let TableFactor::Table { name, args: Some(_), .. } = table else { return None };
        only_ident(name).map(normalized).filter(|name| self.functions.contains(&name.as_str()))
    }

    fn has_call(&self, query: &Query) -> bool {
        has_table(query, &|table| self.function_of(table).is_some())
    }

    /// Notes a part, and returns the name that now stands for it.
    fn take(&mut self, part: TakenTable) -> ObjectName {
        let name = format!("table {} of a call", self.first_number + self.taken.len());
        let table = ObjectName::from(vec![quoted(&name)]);
        self.taken.push((name, part));
        table
    }

    /// The rows of `table`, as a statement that needs nothing round it.
    fn standing_alone(&self, table: TableFactor) -> Statement {
        let mut visible: Vec<Cte> = Vec::new();
        for common in &self.in_sight {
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
        *common.query = all_of(syntax::table(self.take(TakenTable::Common(Box::new(statement)))));
        self.in_sight.push(common.clone());
        Ok(())
    }

    fn take_call(&mut self, factor: &mut TableFactor) -> Result<()> {
        let Some(function) = self.function_of(factor) else { return Ok(()) };
        let TableFactor::Table { name, alias, args, .. } = factor else { return Ok(()) };
        let mut tables = Vec::new();
        let mut options = Vec::new();
        for argument in args.take().into_iter().flat_map(|call| call.args) {
            match &argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(table))
                    if let Some(table) = as_table(table) =>
                {
                    tables.push(self.standing_alone(table));
                }
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
                | FunctionArg::ExprNamed {
                    name: Expr::Identifier(name),
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } => {
                    let value = match value {
                        Expr::Identifier(column) => ScalarValue::from(column.value.as_str()),
                        constant => evaluate_as_written(constant, self.state)?,
                    };
                    options.push((name.value.to_ascii_lowercase(), value));
                }
                other => {
                    return plan_err!(
                        "{function} takes tables and then options by name, and {other} is neither\n\
                         help: a table is a name, a quoted path, or a query in brackets"
                    );
                }
            }
        }
        alias.get_or_insert_with(|| table_alias(&function, &[]));
        *name = self.take(TakenTable::Call(TableCall { function, tables, options }));
        Ok(())
    }
}

impl VisitorMut for Taker<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Step {
        self.enclosing.push(self.in_sight.len());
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
        self.in_sight.truncate(self.enclosing.pop().unwrap_or_default());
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

/// The table that an argument stands for: a name, a path, a query or a call of a table function.
fn as_table(argument: &Expr) -> Option<TableFactor> {
    Some(match argument {
        Expr::Nested(inner) => return as_table(inner),
        Expr::Subquery(query) => derived(Query::clone(query), None),
        Expr::Identifier(name) => syntax::table(vec![name.clone()].into()),
        Expr::CompoundIdentifier(names) => syntax::table(names.clone().into()),
        Expr::Value(value) => {
            let Value::SingleQuotedString(path) = &value.value else { return None };
            syntax::table(vec![Ident::with_quote('\'', path)].into())
        }
        Expr::Function(call) => {
            let FunctionArguments::List(list) = &call.args else { return None };
            let mut table = syntax::table(call.name.clone());
            if let TableFactor::Table { args, .. } = &mut table {
                *args = Some(TableFunctionArgs { args: list.args.clone(), settings: None });
            }
            table
        }
        _ => return None,
    })
}
