//! `MERGE`, as a join of its source with its target that numbers each row by the first clause it meets.

use std::ops::ControlFlow;

use craton_dialect::syntax::normalized;
use craton_dialect::walk::{visit_expressions, visit_expressions_mut};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Join, JoinConstraint, JoinOperator, Merge, MergeAction,
    MergeClauseKind, MergeInsertExpr, MergeInsertKind, OutputClause, Query, TableFactor,
    TableWithJoins, Value,
};

use super::{
    Action, ActionKind, Assigned, ChangedTable, Outputs, RowChange, Target, inserted_columns,
};
use crate::syntax::{self, derived, named, number, qualified, quoted, star, table_alias, unjoined};

/// The column that is true in each row of the source, and so NULL where the join found none.
const IN_SOURCE: &str = "__in_source";

pub(super) fn plan(merge: Merge, table: &dyn ChangedTable) -> Result<(Query, RowChange)> {
    use MergeClauseKind::{Matched, NotMatched, NotMatchedBySource, NotMatchedByTarget};
    let target = Target::of(unjoined(merge.table))?;
    let has = |wanted: &[MergeClauseKind]| {
        merge.clauses.iter().any(|it| wanted.contains(&it.clause_kind))
    };
    let keeps_source = has(&[NotMatched, NotMatchedByTarget]);
    let keeps_target = has(&[NotMatchedBySource]);
    let source_name = name_of(&merge.source);
    let mut source = merge.source;
    let mut in_source = Expr::value(Value::Boolean(true));
    if keeps_target {
        let alias = source_name.clone().unwrap_or_else(|| "__source".to_owned());
        let marked = syntax::select_from(vec![star(), named(in_source, IN_SOURCE)], source);
        source = derived(syntax::query(marked), Some(table_alias(&alias, &[])));
        in_source = Expr::IsNotNull(Box::new(qualified(&alias, IN_SOURCE)));
    }
    let row_number = || Box::new(qualified(&target.alias, table.row_number()));
    // In a clause for rows that have no match, the target's columns are not in scope.
    let of_source = |value: Expr| match &source_name {
        Some(name) => qualify_shared_names(value, name, table),
        None => value,
    };
    let mut conditions = Vec::new();
    for (index, clause) in merge.clauses.iter().enumerate() {
        let predicate = clause.predicate.clone().map(|it| Expr::Nested(Box::new(it)));
        let (side, predicate) = match clause.clause_kind {
            Matched => (and(Expr::IsNotNull(row_number()), Some(in_source.clone())), predicate),
            NotMatched | NotMatchedByTarget => {
                (Expr::IsNull(row_number()), predicate.map(of_source))
            }
            NotMatchedBySource => {
                (Expr::IsFalse(Box::new(Expr::Nested(Box::new(in_source.clone())))), predicate)
            }
        };
        conditions.push(CaseWhen { condition: and(side, predicate), result: number(index) });
    }
    let choice = case(None, conditions);

    let mut outputs = Outputs::new(&target, table);
    let mut actions = Vec::new();
    for (index, clause) in merge.clauses.into_iter().enumerate() {
        let guard = |value: Expr| match value {
            // These cannot fail, and a literal must stay one to take its column's type.
            Expr::Value(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_) => value,
            result => {
                case(Some(choice.clone()), vec![CaseWhen { condition: number(index), result }])
            }
        };
        actions.push(match clause.action {
            MergeAction::Delete { .. } => {
                Action { kind: ActionKind::Delete, values: outputs.kept() }
            }
            MergeAction::Update(update)
                if update.update_predicate.is_none() && update.delete_predicate.is_none() =>
            {
                outputs.update(update.assignments, &guard)?
            }
            MergeAction::Insert(insert) => {
                inserted(insert, &mut outputs, &|value| guard(of_source(value)))?
            }
            other => {
                return not_impl_err!(
                    "{other} in a MERGE\nhelp: put its condition after WHEN ... AND"
                );
            }
        });
    }
    let choice = Some(outputs.push(choice));
    let returning = match merge.output {
        None => None,
        Some(OutputClause::Returning { select_items, .. }) => {
            target.returning(Some(select_items), true)?
        }
        Some(_) => return not_impl_err!("OUTPUT in a MERGE\nhelp: use RETURNING"),
    };
    let join = match (keeps_source, keeps_target) {
        (false, false) => JoinOperator::Inner,
        (true, false) => JoinOperator::LeftOuter,
        (false, true) => JoinOperator::RightOuter,
        (true, true) => JoinOperator::FullOuter,
    };
    let join_operator = join(JoinConstraint::On(*merge.on));
    let joins = vec![Join { relation: target.relation.relation, global: false, join_operator }];
    let query = outputs.query(vec![TableWithJoins { relation: source, joins }], None);
    Ok((query, RowChange { actions, row_number: Some(0), choice, returning }))
}

fn inserted(
    insert: MergeInsertExpr,
    outputs: &mut Outputs<'_>,
    guard: &dyn Fn(Expr) -> Expr,
) -> Result<Action> {
    let row = match insert.kind {
        MergeInsertKind::Values(mut listed)
            if listed.rows.len() == 1 && insert.insert_predicate.is_none() =>
        {
            listed.rows.remove(0).content
        }
        other => return not_impl_err!("INSERT {other} in a MERGE\nhelp: give one row of VALUES"),
    };
    let columns = inserted_columns(&insert.columns, row.len(), outputs.table)?;
    if columns.len() != row.len() {
        return plan_err!(
            "the INSERT of the MERGE has {} values for {} columns",
            row.len(),
            columns.len()
        );
    }
    let mut values = vec![Assigned::Default; outputs.table.column_names().len()];
    for (column, value) in columns.into_iter().zip(row) {
        values[column] = outputs.assign(column, value, guard);
    }
    Ok(Action { kind: ActionKind::Insert, values })
}

/// The name by which the statement can qualify the source's columns.
fn name_of(source: &TableFactor) -> Option<String> {
    match source {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } => Some(normalized(&alias.name)),
        TableFactor::Table { name, args: None, .. } => {
            name.0.last()?.as_ident().filter(|name| name.quote_style != Some('\'')).map(normalized)
        }
        _ => None,
    }
}

/// `value` with each bare name that the target has too qualified by `source`. A value that has a
/// subquery is left as it is, since a name there may mean the subquery's own column.
fn qualify_shared_names(mut value: Expr, source: &str, table: &dyn ChangedTable) -> Expr {
    let stop_at_subquery = |expr: &Expr| match expr {
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    if visit_expressions(&value, stop_at_subquery).is_continue() {
        let _ = visit_expressions_mut(&mut value, |expr| {
            if let Expr::Identifier(name) = expr
                && table.position(name).is_ok()
            {
                *expr = Expr::CompoundIdentifier(vec![quoted(source), name.clone()]);
            }
            ControlFlow::<()>::Continue(())
        });
    }
    value
}

fn and(left: Expr, right: Option<Expr>) -> Expr {
    match right {
        Some(right) => {
            Expr::BinaryOp { left: Box::new(left), op: BinaryOperator::And, right: Box::new(right) }
        }
        None => left,
    }
}

fn case(operand: Option<Expr>, conditions: Vec<CaseWhen>) -> Expr {
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: operand.map(Box::new),
        conditions,
        else_result: None,
    }
}
