//! `INSERT`. DataFusion plans its rows, since it gives each value of `VALUES` its own column's type.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Insert, ObjectName, SetExpr, Statement, TableObject, Value, With,
};

use super::{
    Action, ActionKind, Assigned, ChangedTable, RowChange, Target, inserted_columns, is_default,
};
use crate::parser::parse_expression;
use crate::syntax::{self, derived, named, quoted, select_from, star, unjoined};

pub(super) fn plan(
    mut insert: Insert,
    with: Option<With>,
    table: &dyn ChangedTable,
) -> Result<(Statement, RowChange)> {
    if insert.on.is_some() {
        return not_impl_err!("ON DUPLICATE KEY\nhelp: use ON CONFLICT");
    }
    if insert.overwrite || insert.replace_into || insert.or.is_some() {
        return not_impl_err!("replacing rows by an INSERT\nhelp: use ON CONFLICT");
    }
    let TableObject::TableName(name) = &insert.table else {
        return not_impl_err!("this form of INSERT");
    };
    let relation = syntax::table(name.clone());
    let returning = Target::of(unjoined(relation))?.returning(insert.returning.take(), false)?;

    let names = table.column_names();
    let mut values = vec![Assigned::Default; names.len()];
    let columns = match insert.source.as_deref_mut().map(|source| &mut *source.body) {
        Some(SetExpr::Values(listed)) => {
            let width = listed.rows.first().map_or(0, |row| row.content.len());
            let columns = inserted_columns(&insert.columns, width, table)?;
            if let Some(row) = listed.rows.iter().find(|row| row.content.len() != columns.len()) {
                let given = row.content.len();
                return plan_err!(
                    "a row of the INSERT has {given} values for {} columns",
                    columns.len()
                );
            }
            for (index, column) in columns.iter().enumerate() {
                let cells = listed.rows.iter_mut().map(|row| &mut row.content[index]).collect();
                values[*column] = fill_defaults(cells, *column, table)?;
            }
            columns
        }
        Some(_) => {
            let columns = inserted_columns(&insert.columns, names.len(), table)?;
            for column in &columns {
                values[*column] = Assigned::Given(*column);
            }
            columns
        }
        // `DEFAULT VALUES` is one row that leaves out every column.
        None => {
            let row =
                syntax::select(vec![named(Expr::value(Value::Null), "unused")], Vec::new(), None);
            insert.source = Some(Box::new(syntax::query(row)));
            vec![0]
        }
    };
    insert.columns =
        columns.iter().map(|column| ObjectName::from(quoted(names[*column]))).collect();
    if let (Some(source), Some(_)) = (&mut insert.source, &with) {
        if source.with.is_some() {
            **source =
                syntax::query(select_from(vec![star()], derived(syntax::take_query(source), None)));
        }
        source.with = with;
    }
    let actions = vec![Action { kind: ActionKind::Insert, values }];
    Ok((
        Statement::Insert(insert),
        RowChange { actions, row_number: None, choice: None, returning },
    ))
}

/// Replaces each `DEFAULT` among one column's `cells`, as DataFusion does not know that word.
fn fill_defaults(
    cells: Vec<&mut Expr>,
    column: usize,
    table: &dyn ChangedTable,
) -> Result<Assigned> {
    let (defaults, given): (Vec<_>, Vec<_>) =
        cells.into_iter().partition(|it| is_default(it, column, table));
    let null = Expr::value(Value::Null);
    let (filler, assigned) = match table.default_of(column) {
        _ if defaults.is_empty() => return Ok(Assigned::Given(column)),
        _ if given.is_empty() => (null, Assigned::Default),
        Some(sql) => (parse_expression(sql)?, Assigned::Given(column)),
        None if table.sequence_of(column).is_none() => (null, Assigned::Given(column)),
        None if given.iter().any(|cell| **cell == null) => {
            return plan_err!("the column {} cannot be NULL", table.column_names()[column]);
        }
        None => (null, Assigned::GivenOrNext(column)),
    };
    for cell in defaults {
        cell.clone_from(&filler);
    }
    Ok(assigned)
}
