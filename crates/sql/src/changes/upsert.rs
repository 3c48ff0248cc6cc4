//! `INSERT ... ON CONFLICT`, as a `MERGE` of the rows that the plain `INSERT` would add.

use craton_dialect::syntax::normalized;
use datafusion::common::{Result, internal_err, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    ConflictTarget, Insert, MergeAction, MergeClause, MergeClauseKind, MergeUpdateExpr, OnConflict,
    OnConflictAction, OnInsert, OutputClause, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    Statement,
};

use super::ChangedTable;
use crate::syntax::quoted;

/// The name by which the `MERGE` knows the rows to insert, which have all the table's columns.
pub const PROPOSED_ROWS: &str = "__proposed";

/// An `INSERT` that has `ON CONFLICT`.
#[derive(Debug)]
pub struct Upsert {
    /// The same statement without that clause or `RETURNING`.
    pub plain: Statement,
    insert: Insert,
    clause: OnConflict,
}

fn insert_in(statement: &mut Statement) -> Option<&mut Insert> {
    match statement {
        Statement::Insert(insert) => Some(insert),
        Statement::Query(outer) => match &mut *outer.body {
            SetExpr::Insert(inner) => insert_in(inner),
            _ => None,
        },
        _ => None,
    }
}

impl Upsert {
    /// Reads `statement`, if it is one.
    pub fn of(statement: &Statement) -> Option<Self> {
        let Some(Statement::Insert(insert @ Insert { on: Some(OnInsert::OnConflict(clause)), .. })) =
            super::inner_change(statement)
        else {
            return None;
        };
        let mut plain = statement.clone();
        let own = insert_in(&mut plain)?;
        own.on = None;
        own.returning = None;
        Some(Self { plain, insert: insert.clone(), clause: clause.clone() })
    }

    /// The `MERGE` from [`PROPOSED_ROWS`]. The columns at `drawn` take the next numbers of their sequences.
    pub fn into_merge(self, table: &dyn ChangedTable, drawn: &[usize]) -> Result<Statement> {
        let names: Vec<String> =
            table.column_names().iter().map(|name| quoted(name).to_string()).collect();
        let name = super::changed_table(&self.plain)?;
        let alias = quoted(name.as_ref().map_or("", |name| name.table()));
        let equal = |column: &usize| format!("{alias}.{0} = excluded.{0}", names[*column]);
        let matches = |key: &Vec<usize>| key.iter().map(equal).collect::<Vec<_>>().join(" AND ");
        let conditions: Vec<String> = self.arbiters(table)?.iter().map(matches).collect();
        let value = |(column, name)| {
            if drawn.contains(&column) { "DEFAULT".to_owned() } else { format!("excluded.{name}") }
        };
        let sql = format!(
            "MERGE INTO placeholder AS {alias} USING {PROPOSED_ROWS} AS excluded ON {} WHEN NOT MATCHED THEN INSERT VALUES ({})",
            if conditions.is_empty() { "false".to_owned() } else { conditions.join(" OR ") },
            names.iter().enumerate().map(value).collect::<Vec<_>>().join(", ")
        );
        let Statement::Merge(mut merge) = craton_dialect::parser(&sql)?.parser.parse_statement()?
        else {
            return internal_err!("an upsert made no MERGE");
        };
        if let OnConflictAction::DoUpdate(update) = self.clause.action {
            merge.clauses.push(MergeClause {
                when_token: AttachedToken::empty(),
                clause_kind: MergeClauseKind::Matched,
                predicate: update.selection,
                action: MergeAction::Update(MergeUpdateExpr {
                    update_token: AttachedToken::empty(),
                    assignments: update.assignments,
                    update_predicate: None,
                    delete_predicate: None,
                }),
            });
        }
        merge.output = self.insert.returning.map(|select_items| {
            let own = |item| match item {
                SelectItem::Wildcard(options) => SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(alias.clone().into()),
                    options,
                ),
                other => other,
            };
            let select_items = select_items.into_iter().map(own).collect();
            OutputClause::Returning { returning_token: AttachedToken::empty(), select_items }
        });
        let mut statement = self.plain;
        match &mut statement {
            Statement::Query(outer) => *outer.body = SetExpr::Merge(Statement::Merge(merge)),
            plain => *plain = Statement::Merge(merge),
        }
        Ok(statement)
    }

    /// The columns of each key whose conflicts the clause takes.
    fn arbiters(&self, table: &dyn ChangedTable) -> Result<Vec<Vec<usize>>> {
        let mut keys = table.keys();
        match &self.clause.conflict_target {
            None if self.clause.action == OnConflictAction::DoNothing => {}
            None => {
                return not_impl_err!("DO UPDATE without a key\nhelp: write ON CONFLICT (columns)");
            }
            Some(ConflictTarget::OnConstraint(name)) => {
                let name = name.0.last().and_then(|part| part.as_ident()).map(normalized);
                keys.retain(|(own, _)| Some(*own) == name.as_deref());
            }
            Some(ConflictTarget::Columns(names)) => {
                let wanted =
                    names.iter().map(|name| table.position(name)).collect::<Result<Vec<_>>>()?;
                keys.retain(|(_, own)| {
                    own.iter().all(|it| wanted.contains(it))
                        && wanted.iter().all(|it| own.contains(it))
                });
            }
        }
        if keys.is_empty() && self.clause.conflict_target.is_some() {
            return plan_err!(
                "the table has no key that ON CONFLICT names\nhelp: add a PRIMARY KEY or UNIQUE"
            );
        }
        Ok(keys.into_iter().map(|(_, columns)| columns.to_vec()).collect())
    }
}
