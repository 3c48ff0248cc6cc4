//! `UPDATE` and `DELETE`, as the queries that find the rows to change.

use craton_dialect::syntax::normalized;
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    AssignmentTarget, Delete, Expr, FromTable, Ident, ObjectName, Query, SetExpr, Statement,
    TableFactor, TableWithJoins, Update, UpdateTableFromKind, Value,
};

use crate::syntax::{self, named, only_ident, qualified, quoted, table_alias};

/// The name by which the query of a [`RowChange`] knows the table, with [`ROW_NUMBER`] as a further column.
pub const CHANGED_TABLE: &str = "__changed";
/// Each row's position in the table that is changed.
pub const ROW_NUMBER: &str = "__row_number";

/// An `UPDATE` or a `DELETE`.
#[derive(Debug)]
pub struct RowChange {
    /// The table to change.
    pub table: TableReference,
    /// The columns to set, each with whether it takes its default. `None` deletes the rows.
    pub assigned: Option<Vec<(Ident, bool)>>,
}

impl RowChange {
    /// If `statement` is an `UPDATE` or a `DELETE`: the query that finds its rows, and the change to make
    /// to them. The query gives each row's number, perhaps more than once, and then its new values.
    pub fn of(statement: &Statement) -> Result<Option<(Query, Self)>> {
        match statement {
            Statement::Update(update) => Self::update(update.clone()).map(Some),
            Statement::Delete(delete) => Self::delete(delete.clone()).map(Some),
            Statement::Query(outer) => {
                let (SetExpr::Update(inner) | SetExpr::Delete(inner)) = &*outer.body else {
                    return Ok(None);
                };
                let mut change = Self::of(inner)?;
                if let Some((query, _)) = &mut change {
                    query.with.clone_from(&outer.with);
                }
                Ok(change)
            }
            _ => Ok(None),
        }
    }

    fn update(update: Update) -> Result<(Query, Self)> {
        let Update {
            table,
            assignments,
            from,
            selection,
            returning: None,
            output: None,
            or: None,
            ..
        } = update
        else {
            return not_impl_err!("RETURNING or OR in an UPDATE");
        };
        if update.limit.is_some() || !update.order_by.is_empty() {
            return not_impl_err!("ORDER BY or LIMIT in an UPDATE\nhelp: put it in a subquery");
        }
        let mut assigned = Vec::new();
        let mut values = Vec::new();
        for assignment in assignments {
            let pairs = match (assignment.target, assignment.value) {
                (AssignmentTarget::ColumnName(name), value) => vec![(name, value)],
                (AssignmentTarget::Tuple(names), Expr::Tuple(row)) if names.len() == row.len() => {
                    names.into_iter().zip(row).collect()
                }
                (names, _) => return not_impl_err!("setting {names} to other than as many values"),
            };
            for (name, value) in pairs {
                let Some(column) = only_ident(&name) else {
                    return plan_err!(
                        "cannot set {name}\nhelp: name one whole column, without its table"
                    );
                };
                let is_default = matches!(&value, Expr::Identifier(word)
                    if word.quote_style.is_none() && normalized(word) == "default");
                assigned.push((column.clone(), is_default));
                values.push(if is_default { Expr::value(Value::Null) } else { value });
            }
        }
        let others = match from {
            Some(UpdateTableFromKind::BeforeSet(all) | UpdateTableFromKind::AfterSet(all)) => all,
            None => Vec::new(),
        };
        let (table, query) = rows_to_change(table, others, selection, values)?;
        Ok((query, Self { table, assigned: Some(assigned) }))
    }

    fn delete(delete: Delete) -> Result<(Query, Self)> {
        let Delete { from, using, selection, returning: None, output: None, .. } = delete else {
            return not_impl_err!("RETURNING in a DELETE");
        };
        if delete.limit.is_some() || !delete.order_by.is_empty() {
            return not_impl_err!("ORDER BY or LIMIT in a DELETE\nhelp: put it in a subquery");
        }
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
        let (Ok([table]), []) = (<[_; 1]>::try_from(from), &delete.tables[..]) else {
            return not_impl_err!(
                "a DELETE from several tables\nhelp: name the others after USING"
            );
        };
        let (table, query) = rows_to_change(table, using.unwrap_or_default(), selection, vec![])?;
        Ok((query, Self { table, assigned: None }))
    }
}

/// The table that `target` names, and the query of the numbers and `values` of its rows to change.
pub(crate) fn rows_to_change(
    mut target: TableWithJoins,
    others: Vec<TableWithJoins>,
    selection: Option<Expr>,
    values: Vec<Expr>,
) -> Result<(TableReference, Query)> {
    let (TableFactor::Table { name, alias, args: None, sample: None, .. }, []) =
        (&mut target.relation, &target.joins[..])
    else {
        return not_impl_err!(
            "changing {target}\nhelp: name one table, and others after FROM or USING"
        );
    };
    let written = std::mem::replace(name, ObjectName::from(quoted(CHANGED_TABLE)));
    let table = object_name_to_table_reference(written, true)?;
    let alias = normalized(&alias.get_or_insert_with(|| table_alias(table.table(), &[])).name);
    let columns = std::iter::once(qualified(&alias, ROW_NUMBER)).chain(values);
    let projection = columns.enumerate().map(|(index, value)| named(value, &format!("__{index}")));
    let from = std::iter::once(target).chain(others).collect();
    Ok((table, syntax::query(syntax::select(projection.collect(), from, selection))))
}
