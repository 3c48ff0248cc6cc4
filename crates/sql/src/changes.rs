//! `INSERT`, `UPDATE`, `DELETE` and `MERGE`, as a query that finds rows and the actions to take on them.
//!
//! Since that is an ordinary query, it may have any shape.

mod insert;
mod merge;
mod upsert;

use craton_dialect::syntax::{name_of, normalized};
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Delete, Expr, FromTable, Ident, ObjectName, Query, SelectItem,
    SetExpr, Statement, TableFactor, TableObject, TableWithJoins, Update, UpdateTableFromKind,
};

pub use self::upsert::{PROPOSED_ROWS, Upsert};
use crate::syntax::{self, named, only_ident, qualified, quoted, table_alias, unjoined};

/// The name by which the queries of a [`RowChange`] know the table.
pub const CHANGED_TABLE: &str = "__changed";

/// What a statement needs to know of the table that it changes.
pub trait ChangedTable {
    /// The name of the further column that tells the table's rows apart.
    fn row_number(&self) -> &str;
    /// The names of its columns.
    fn column_names(&self) -> Vec<&str>;
    /// The position of the column that `name` means.
    fn position(&self, name: &Ident) -> Result<usize>;
    /// The name and the columns of each of its keys.
    fn keys(&self) -> Vec<(&str, &[usize])>;
    /// The SQL of a column's default.
    fn default_of(&self, column: usize) -> Option<&str>;
    /// The name of a column's sequence, if it has one.
    fn sequence_of(&self, column: usize) -> Option<String>;
}

/// A statement that changes rows.
#[derive(Debug)]
pub struct RowChange {
    /// What is done to the rows that the query finds. Only a `MERGE` has several actions.
    pub actions: Vec<Action>,
    /// The query's column of row numbers. It is NULL in a row to insert.
    pub row_number: Option<usize>,
    /// The query's column that has the index of each row's action, or NULL for none.
    pub choice: Option<usize>,
    /// The query of `RETURNING`, which reads the changed rows as [`CHANGED_TABLE`].
    pub returning: Option<Query>,
}

/// One thing that is done to rows.
#[derive(Debug)]
pub struct Action {
    /// Which it is.
    pub kind: ActionKind,
    /// The value of each of the table's columns: afterwards, or in a row that is deleted, before.
    pub values: Vec<Assigned>,
}

/// What is done to a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActionKind {
    /// It is added.
    Insert,
    /// It is replaced.
    Update,
    /// It is removed.
    Delete,
}

/// Where a column's value comes from. A number is the position of one of the query's columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Assigned {
    /// It is the one that the row had.
    Kept(usize),
    /// The statement gives it.
    Given(usize),
    /// The statement gives it, except that NULL stands for the next number of the column's sequence.
    GivenOrNext(usize),
    /// It is the column's default, or the next number of its sequence.
    Default,
}

/// The change inside `statement`, past any `WITH`.
fn inner_change(statement: &Statement) -> Option<&Statement> {
    match statement {
        Statement::Insert(_)
        | Statement::Update(_)
        | Statement::Delete(_)
        | Statement::Merge(_) => Some(statement),
        Statement::Query(outer) => match &*outer.body {
            SetExpr::Insert(inner)
            | SetExpr::Update(inner)
            | SetExpr::Delete(inner)
            | SetExpr::Merge(inner) => Some(inner),
            _ => None,
        },
        _ => None,
    }
}

/// If `statement` changes rows: its first word, and whether it has `RETURNING`.
pub fn change_verb(statement: &Statement) -> Option<(&'static str, bool)> {
    Some(match inner_change(statement)? {
        Statement::Insert(insert) => ("INSERT", insert.returning.is_some()),
        Statement::Update(update) => ("UPDATE", update.returning.is_some()),
        Statement::Delete(delete) => ("DELETE", delete.returning.is_some()),
        Statement::Merge(merge) => ("MERGE", merge.output.is_some()),
        _ => return None,
    })
}

/// The table whose rows `statement` changes, if it is such a statement.
pub fn changed_table(statement: &Statement) -> Result<Option<TableReference>> {
    let target = match inner_change(statement) {
        Some(Statement::Insert(insert)) => match &insert.table {
            TableObject::TableName(name) => unjoined(syntax::table(name.clone())),
            other => return not_impl_err!("inserting into {other}"),
        },
        Some(Statement::Update(update)) => update.table.clone(),
        Some(Statement::Delete(delete)) => deleted_from(delete)?,
        Some(Statement::Merge(merge)) => unjoined(merge.table.clone()),
        _ => return Ok(None),
    };
    Ok(Some(Target::of(target)?.name))
}

impl RowChange {
    /// The statement to plan, and the change to make with its rows. That statement is a query, which
    /// reads the table as [`CHANGED_TABLE`], or else an `INSERT`, whose rows have the table's columns.
    pub fn of(statement: &Statement, table: &dyn ChangedTable) -> Result<(Statement, Self)> {
        let with = match statement {
            Statement::Query(outer) => outer.with.clone(),
            _ => None,
        };
        let (mut query, change) = match inner_change(statement).cloned() {
            Some(Statement::Insert(insert)) => return insert::plan(insert, with, table),
            Some(Statement::Update(update)) => Self::update(update, table)?,
            Some(Statement::Delete(delete)) => Self::delete(delete, table)?,
            Some(Statement::Merge(merge)) => merge::plan(merge, table)?,
            _ => return plan_err!("the statement changes no rows"),
        };
        query.with = with;
        Ok((Statement::Query(Box::new(query)), change))
    }

    fn update(update: Update, table: &dyn ChangedTable) -> Result<(Query, Self)> {
        if update.or.is_some() || update.output.is_some() {
            return not_impl_err!("OR or OUTPUT in an UPDATE");
        }
        if update.limit.is_some() || !update.order_by.is_empty() {
            return not_impl_err!("ORDER BY or LIMIT in an UPDATE\nhelp: put it in a subquery");
        }
        let others = match update.from {
            Some(UpdateTableFromKind::BeforeSet(all) | UpdateTableFromKind::AfterSet(all)) => all,
            None => Vec::new(),
        };
        let target = Target::of(update.table)?;
        let mut outputs = Outputs::new(&target, table);
        let action = outputs.update(update.assignments, &|value| value)?;
        let returning = target.returning(update.returning, !others.is_empty())?;
        let query = outputs
            .query(std::iter::once(target.relation).chain(others).collect(), update.selection);
        Ok((query, Self { actions: vec![action], row_number: Some(0), choice: None, returning }))
    }

    fn delete(delete: Delete, table: &dyn ChangedTable) -> Result<(Query, Self)> {
        if delete.limit.is_some() || !delete.order_by.is_empty() || delete.output.is_some() {
            return not_impl_err!(
                "ORDER BY, LIMIT or OUTPUT in a DELETE\nhelp: put it in a subquery"
            );
        }
        let target = Target::of(deleted_from(&delete)?)?;
        let others = delete.using.unwrap_or_default();
        let outputs = Outputs::new(&target, table);
        let action = Action { kind: ActionKind::Delete, values: outputs.kept() };
        let returning = target.returning(delete.returning, !others.is_empty())?;
        let query = outputs
            .query(std::iter::once(target.relation).chain(others).collect(), delete.selection);
        Ok((query, Self { actions: vec![action], row_number: Some(0), choice: None, returning }))
    }
}

fn deleted_from(delete: &Delete) -> Result<TableWithJoins> {
    let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
    let ([table], []) = (&from[..], &delete.tables[..]) else {
        return not_impl_err!("a DELETE from several tables\nhelp: name the others after USING");
    };
    Ok(table.clone())
}

/// The table that a statement changes, as its query names it.
pub(crate) struct Target {
    name: TableReference,
    alias: String,
    /// [`CHANGED_TABLE`] under that alias.
    pub relation: TableWithJoins,
}

impl Target {
    pub fn of(mut relation: TableWithJoins) -> Result<Self> {
        let shown = relation.to_string();
        let (TableFactor::Table { name, alias, args: None, sample: None, with_hints, .. }, []) =
            (&mut relation.relation, &relation.joins[..])
        else {
            return not_impl_err!(
                "changing {shown}\nhelp: name one table, and others after FROM or USING"
            );
        };
        if !with_hints.is_empty() {
            return plan_err!("an earlier snapshot of {name} cannot be changed");
        }
        let written = std::mem::replace(name, ObjectName::from(quoted(CHANGED_TABLE)));
        let name = object_name_to_table_reference(written, true)?;
        let alias = normalized(&alias.get_or_insert_with(|| table_alias(name.table(), &[])).name);
        Ok(Self { name, alias, relation })
    }

    fn returning(&self, items: Option<Vec<SelectItem>>, has_others: bool) -> Result<Option<Query>> {
        let Some(items) = items else { return Ok(None) };
        if has_others && items.iter().any(|item| matches!(item, SelectItem::Wildcard(_))) {
            let alias = &self.alias;
            return not_impl_err!(
                "RETURNING the columns of other tables\nhelp: write RETURNING {alias}.*"
            );
        }
        Ok(Some(syntax::query(syntax::select(items, vec![self.relation.clone()], None))))
    }
}

/// The select list of a query that finds rows: their numbers, their columns, and then other values.
pub(crate) struct Outputs<'a> {
    table: &'a dyn ChangedTable,
    values: Vec<Expr>,
}

impl<'a> Outputs<'a> {
    pub fn new(target: &Target, table: &'a dyn ChangedTable) -> Self {
        let names = std::iter::once(table.row_number()).chain(table.column_names());
        Self { table, values: names.map(|name| qualified(&target.alias, name)).collect() }
    }

    /// Adds a value, and returns its position.
    pub fn push(&mut self, value: Expr) -> usize {
        self.values.push(value);
        self.values.len() - 1
    }

    /// The values of a row that stays as it is.
    pub fn kept(&self) -> Vec<Assigned> {
        (1..=self.table.column_names().len()).map(Assigned::Kept).collect()
    }

    pub fn query(self, from: Vec<TableWithJoins>, selection: Option<Expr>) -> Query {
        let values = self.values.into_iter().enumerate();
        let projection = values.map(|(index, value)| named(value, &format!("__{index}")));
        syntax::query(syntax::select(projection.collect(), from, selection))
    }

    fn assign(&mut self, column: usize, value: Expr, guard: &dyn Fn(Expr) -> Expr) -> Assigned {
        if is_default(&value, column, self.table) {
            return Assigned::Default;
        }
        Assigned::Given(self.push(guard(value)))
    }

    /// The action of `SET`. `guard` wraps each value so that only the rows of this action compute it.
    fn update(
        &mut self,
        assignments: Vec<Assignment>,
        guard: &dyn Fn(Expr) -> Expr,
    ) -> Result<Action> {
        let mut values = self.kept();
        for assignment in assignments {
            let pairs = match (assignment.target, assignment.value) {
                (AssignmentTarget::ColumnName(name), value) => vec![(name, value)],
                (AssignmentTarget::Tuple(names), Expr::Tuple(row)) if names.len() == row.len() => {
                    names.into_iter().zip(row).collect()
                }
                (names, _) => return not_impl_err!("setting {names} to other than as many values"),
            };
            for (name, value) in pairs {
                let column = position_of(&name, self.table)?;
                if !matches!(values[column], Assigned::Kept(_)) {
                    return plan_err!("the column {name} is set twice");
                }
                values[column] = self.assign(column, value, guard);
            }
        }
        Ok(Action { kind: ActionKind::Update, values })
    }
}

fn position_of(name: &ObjectName, table: &dyn ChangedTable) -> Result<usize> {
    match only_ident(name) {
        Some(column) => table.position(column),
        None => plan_err!("cannot set {name}\nhelp: name one whole column, without its table"),
    }
}

/// The columns that take `count` inserted values: those in `names`, or else the first ones.
fn inserted_columns(
    names: &[ObjectName],
    count: usize,
    table: &dyn ChangedTable,
) -> Result<Vec<usize>> {
    let mut columns = Vec::new();
    for name in names {
        let column = position_of(name, table)?;
        if columns.contains(&column) {
            return plan_err!("the column {name} is named twice");
        }
        columns.push(column);
    }
    if names.is_empty() {
        columns.extend(0..count.min(table.column_names().len()));
    }
    Ok(columns)
}

/// Whether `value` is the word `DEFAULT`, or `nextval` of the column's own sequence.
fn is_default(value: &Expr, column: usize, table: &dyn ChangedTable) -> bool {
    match value {
        Expr::Identifier(word) => word.quote_style.is_none() && normalized(word) == "default",
        Expr::Function(call) if name_of(call) == "nextval" => {
            let own = table.sequence_of(column);
            own.is_some_and(|own| crate::sequences::names_sequence(call, &own))
        }
        _ => false,
    }
}
