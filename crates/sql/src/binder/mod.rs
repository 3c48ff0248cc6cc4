//! Binding names as PostgreSQL does.
//!
//! The binder works out which columns each name can see, and rewrites the statement so that
//! DataFusion can read it in only one way. Afterwards:
//!
//! - Each column's name is quoted as that column is spelled.
//! - No table has the name of one in an enclosing query, and a reference to an enclosing query names
//!   its table. So a column's qualified name identifies it wherever a subquery is later moved.
//! - Every subquery's columns have distinct names.
//! - There is no `USING`, natural join, named window, `TABLESAMPLE`, `count(t.*)`, pivot or `COLUMNS`.
//! - A function in `FROM` is a lateral subquery, unless it is one of DataFusion's table functions.
//! - Set operations, `VALUES` and shared common tables are derived tables, which
//!   [`DerivedTables`](crate::DerivedTables) plans.

mod aliases;
mod expansions;
mod expressions;
mod extras;
mod from;
mod functions;
mod implicit_columns;
mod inserts;
mod json_records;
mod lambdas;
mod numerics;
mod ordering;
mod pivots;
mod scope;
mod select_list;
mod windows;

use std::collections::{HashMap, HashSet};

use craton_dialect::syntax::normalized;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, TableReference, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    Cte, Distinct, LimitClause, ObjectName, OrderBy, Query, Select, SelectItem, SetExpr,
    SetQuantifier, Statement, With,
};

pub use self::implicit_columns::uses_every_column;
use self::scope::{Column, Scope, forget_scales};
pub use self::select_list::alternate_name;
use self::select_list::{Output, Purpose};
use crate::column_notes::{ColumnNotes, NotesByColumn};
use crate::derived::SHARED;
use crate::placeholders::PlannedRelations;
use crate::syntax::{self, derived, select_from, star, table_alias};

/// The tables that a statement may name.
#[derive(Debug, Default)]
pub struct Catalog {
    /// Files and views, by their placeholders' keys.
    pub planned: PlannedRelations,
    /// The key of each view.
    pub views: HashMap<TableReference, String>,
    /// The notes on the columns of each view that was planned from its statement.
    pub view_notes: HashMap<TableReference, NotesByColumn>,
    /// The columns of each table. One that a database holds has a key among the views too.
    pub tables: HashMap<TableReference, SchemaRef>,
    /// The names of the table functions that DataFusion plans.
    table_functions: HashSet<String>,
    /// The names of the aggregates.
    aggregates: HashSet<String>,
}

impl Catalog {
    /// A catalog that has no table yet, and knows the functions of `state`.
    pub fn new(state: &SessionState) -> Self {
        let table_functions = state.table_functions().keys().cloned().collect();
        let aggregates = state.aggregate_functions().keys().cloned().collect();
        Self { table_functions, aggregates, ..Self::default() }
    }

    fn is_aggregate(&self, name: &str) -> bool {
        self.aggregates.contains(name)
            || craton_dialect::is_aggregate_macro(name)
            || craton_functions::aggregate::meaning(name, 1).is_some_and(|it| it.is_aggregate)
    }

    /// Makes `name` stand for `plan`.
    pub fn add_view(&mut self, name: TableReference, plan: LogicalPlan) -> Result<()> {
        let key = format!("view {name}");
        self.planned
            .0
            .insert(key.clone(), LogicalPlanBuilder::from(plan).alias(name.clone())?.build()?);
        self.views.insert(name, key);
        Ok(())
    }
}

/// Binds the names of a statement, and points each view at its placeholder. Returns the notes on the
/// columns of the table or view that it may create.
///
/// An unquoted name matches in any letter case. The exact spelling wins, then the lower-case one, and
/// a name that fits several others is an error.
pub fn bind_names(statement: &mut Statement, catalog: &Catalog) -> Result<NotesByColumn> {
    let mut binder = Binder {
        catalog,
        common_tables: Vec::new(),
        scopes: Vec::new(),
        aliases: 0,
        depth: 0,
        last_subquery: None,
    };
    let columns = match statement {
        Statement::Query(query) => binder.query(query, Role::Result)?,
        Statement::CreateTable(table) => match &mut table.query {
            Some(rows) if table.columns.is_empty() => binder.query(rows, Role::Subquery)?,
            _ => {
                binder.visit(table)?;
                let names = table.columns.iter().map(|column| normalized(&column.name));
                return Ok(names.map(|name| (name, ColumnNotes::default())).collect());
            }
        },
        Statement::CreateView(view) if view.columns.is_empty() => {
            binder.query(&mut view.query, Role::Subquery)?
        }
        Statement::Insert(insert) => binder.insert(insert).map(|()| Vec::new())?,
        other => binder.visit(other).map(|()| Vec::new())?,
    };
    Ok(columns.iter().map(|column| (column.name.clone(), column.notes())).collect())
}

/// What a query's rows are for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// They go to the user, so two columns may have one name.
    Result,
    Subquery,
}

struct CommonTable {
    name: String,
    /// Its name in the plan, which no other common table in scope has.
    alias: String,
    columns: Vec<Column>,
    uses: usize,
}

struct Binder<'a> {
    catalog: &'a Catalog,
    common_tables: Vec<CommonTable>,
    /// The enclosing `FROM` clauses, innermost last.
    scopes: Vec<Scope>,
    /// How many names for tables have been made up.
    aliases: usize,
    /// How deep the visitor is inside a subquery that has been bound already, and that it must skip.
    depth: usize,
    /// The kind of number in the first column of the subquery that the walk bound last.
    last_subquery: Option<numerics::ExactKind>,
}

impl Binder<'_> {
    /// Binds a query, and returns its columns.
    fn query(&mut self, query: &mut Query, role: Role) -> Result<Vec<Column>> {
        fetch_as_limit(query)?;
        let enclosing = self.common_tables.len();
        let mut is_recursive = Vec::new();
        if let Some(with) = &mut query.with {
            for table in &mut with.cte_tables {
                is_recursive.push(self.common_table(table, with.recursive)?);
            }
        }
        let is_set = matches!(*query.body, SetExpr::SetOperation { .. } | SetExpr::Values(_));
        if is_set || (matches!(*query.body, SetExpr::Query(_)) && query.order_by.is_some()) {
            select_all_of(&mut query.body);
        }
        let mut renaming = None;
        let mut columns = match &mut *query.body {
            SetExpr::Select(select) => {
                let outputs = self.select(select, query.order_by.as_mut(), role)?;
                renaming = self.hide_aliases(select, &outputs);
                let shown = outputs.into_iter().filter(|output| output.purpose != Purpose::SortKey);
                shown.map(|output| output.column).collect()
            }
            SetExpr::Query(inner) => self.query(inner, role)?,
            other => self.visit(other).map(|()| Vec::new())?,
        };
        self.visit(&mut query.limit_clause)?;
        if let Some((projection, alias)) = renaming {
            let mut inner = syntax::take_query(query);
            query.with = inner.with.take();
            query.pipe_operators = std::mem::take(&mut inner.pipe_operators);
            *query.body = select_from(projection, derived(inner, Some(table_alias(&alias, &[]))));
        }
        if !query.pipe_operators.is_empty() {
            let aliases = std::mem::replace(&mut columns, vec![Column::unknown()]);
            self.scopes.push(Scope { aliases, ..Scope::default() });
            self.visit(&mut query.pipe_operators)?;
            self.scopes.pop();
        }

        let tables = query.with.iter_mut().flat_map(|with| &mut with.cte_tables);
        let defined = self.common_tables.drain(enclosing..);
        for ((table, defined), is_recursive) in tables.zip(defined).zip(is_recursive) {
            if defined.uses > 1 + usize::from(is_recursive) {
                if is_recursive {
                    nest_recursion(table);
                }
                mark(&mut table.query, SHARED);
            }
        }
        Ok(columns)
    }

    /// Binds a common table, brings it into scope, and returns whether it reads itself.
    fn common_table(&mut self, table: &mut Cte, may_recur: bool) -> Result<bool> {
        let name = normalized(&table.alias.name);
        let is_taken = self.common_tables.iter().any(|other| other.name == name);
        let alias = if is_taken { self.new_alias(&name) } else { name.clone() };
        table.alias.name = syntax::quoted(&alias);
        fetch_as_limit(&mut table.query)?;
        let is_bare = syntax::is_bare(&table.query);
        let (true, SetExpr::SetOperation { left, right, .. }) = (may_recur, &mut *table.query.body)
        else {
            let columns = self.query(&mut table.query, Role::Subquery)?;
            let columns = from::renamed(columns, &mut table.alias);
            self.common_tables.push(CommonTable { name, alias, columns, uses: 0 });
            return Ok(false);
        };
        let mut columns = self.operand(left)?;
        forget_scales(&mut columns);
        let columns = from::renamed(columns, &mut table.alias);
        self.common_tables.push(CommonTable { name, alias, columns, uses: 0 });
        self.operand(right)?;
        let is_recursive = self.common_tables.last().is_some_and(|table| table.uses > 0);
        if is_recursive && !is_bare {
            return not_impl_err!(
                "WITH, ORDER BY or LIMIT in a recursive query\nhelp: put it in the query that reads this one"
            );
        }
        if !is_recursive {
            select_all_of(&mut table.query.body);
        }
        Ok(is_recursive)
    }

    /// Binds an operand of a union that DataFusion plans itself.
    fn operand(&mut self, operand: &mut SetExpr) -> Result<Vec<Column>> {
        if matches!(operand, SetExpr::SetOperation { .. } | SetExpr::Values(_)) {
            select_all_of(operand);
        }
        self.set(operand)
    }

    /// Binds the body of a derived table, or an operand of a set operation.
    fn set(&mut self, body: &mut SetExpr) -> Result<Vec<Column>> {
        use SetQuantifier::{AllByName, ByName, DistinctByName};
        match body {
            SetExpr::Select(_) => {
                let mut query = syntax::query(syntax::take_body(body));
                let columns = self.query(&mut query, Role::Subquery)?;
                *body = *query.body;
                Ok(columns)
            }
            SetExpr::Query(query) => self.query(query, Role::Subquery),
            SetExpr::SetOperation {
                left,
                right,
                set_quantifier: ByName | AllByName | DistinctByName,
                ..
            } => {
                let mut columns = self.operand(left)?;
                for column in self.operand(right)? {
                    if !columns.iter().any(|known| known.name == column.name) {
                        columns.push(column);
                    }
                }
                forget_scales(&mut columns);
                Ok(columns)
            }
            SetExpr::SetOperation { left, right, .. } => {
                let mut columns = self.set(left)?;
                for (column, other) in columns.iter_mut().zip(self.set(right)?) {
                    column.exactness =
                        numerics::ExactKind::of_all([column.exactness, other.exactness]);
                }
                forget_scales(&mut columns);
                Ok(columns)
            }
            SetExpr::Values(values) => {
                self.visit(values)?;
                let count = values.rows.first().map_or(0, |row| row.content.len());
                let column = |index: usize| {
                    let cells = values.rows.iter().filter_map(|row| row.content.get(index));
                    let exactness = self.common_exactness(cells.clone());
                    let has_scale = numerics::have_one_scale(cells);
                    Column { exactness, has_scale, ..Column::named(format!("column{}", index + 1)) }
                };
                Ok((0..count).map(column).collect())
            }
            other => self.visit(other).map(|()| vec![Column::unknown()]),
        }
    }

    fn select(
        &mut self,
        select: &mut Select,
        order_by: Option<&mut OrderBy>,
        role: Role,
    ) -> Result<Vec<Output>> {
        let windows = windows::definitions(std::mem::take(&mut select.named_window))?;
        self.scopes.push(Scope { windows, ..Scope::default() });
        self.grouped_pivot(select)?;
        for tables in &mut select.from {
            self.joined_tables(tables)?;
        }
        self.expand_items(&mut select.projection)?;
        self.substitute_aliases(select)?;
        self.visit(&mut select.selection)?;
        let mut outputs = self.select_list(&mut select.projection)?;

        // These clauses may name an alias of the select list, where no input has that name.
        let aliased = select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(Column::named(normalized(alias))),
            _ => None,
        });
        self.scope().aliases = aliased.collect();
        self.group_by(&mut select.group_by, &outputs)?;
        self.visit(&mut select.having)?;
        ordering::group_for_having(select);
        self.visit(&mut select.qualify)?;
        self.visit(&mut select.distribute_by)?;
        let distinct_on = match &mut select.distinct {
            Some(Distinct::On(keys)) => &mut keys[..],
            _ => &mut [],
        };
        self.ordering(distinct_on, order_by, &mut outputs)?;

        let scope = self.scopes.pop().unwrap_or_default();
        from::add_columns(&mut select.from, &mut scope.relations.iter());
        select_list::spell_out(&mut select.projection, &mut outputs, &scope, role)?;
        select_list::name_unnests(&mut select.projection, &outputs);
        Ok(outputs)
    }

    /// The innermost scope.
    fn scope(&mut self) -> &mut Scope {
        if self.scopes.is_empty() {
            self.scopes.push(Scope::default());
        }
        let last = self.scopes.len() - 1;
        &mut self.scopes[last]
    }

    /// A name for a table that no other has.
    fn new_alias(&mut self, stem: &str) -> String {
        self.aliases += 1;
        format!("{stem}__{}", self.aliases)
    }
}

/// Makes `body` into `SELECT * FROM (body)`.
fn select_all_of(body: &mut SetExpr) {
    let table = derived(syntax::query(syntax::take_body(body)), None);
    *body = select_from(vec![star()], table);
}

/// Moves a recursive table inside its own query. DataFusion finds recursion only in a union that is
/// the whole of a common table, which can then have nothing around it.
fn nest_recursion(table: &mut Cte) {
    let name = ObjectName::from(table.alias.name.clone());
    let with = With {
        with_token: AttachedToken::empty(),
        recursive: true,
        cte_tables: vec![table.clone()],
    };
    *table.query =
        Query { with: Some(with), ..syntax::query(select_from(vec![star()], syntax::table(name))) };
}

/// Makes `query` into `SELECT * FROM (query) AS mark`, for [`DerivedTables`](crate::DerivedTables) to find.
fn mark(query: &mut Query, mark: &str) {
    let marked = derived(syntax::take_query(query), Some(table_alias(mark, &[])));
    *query = syntax::query(select_from(vec![star()], marked));
}

/// Makes `FETCH FIRST n ROWS ONLY` into `LIMIT n`.
fn fetch_as_limit(query: &mut Query) -> Result<()> {
    if query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties || fetch.percent) {
        return not_impl_err!(
            "FETCH with TIES or PERCENT\nhelp: filter by a window, as in QUALIFY rank() OVER (ORDER BY x) <= 3"
        );
    }
    let offset = match &query.limit_clause {
        Some(LimitClause::LimitOffset { limit: None, offset, .. }) => offset.clone(),
        Some(_) => return Ok(()),
        None => None,
    };
    if let Some(fetch) = query.fetch.take() {
        let limit = Some(fetch.quantity.unwrap_or(syntax::number(1)));
        query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    }
    Ok(())
}
