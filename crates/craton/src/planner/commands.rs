//! Planning the statements that make and change tables and views.

use std::sync::Arc;

use craton_catalog::{Found, Lifetime};
use craton_sql::{
    Alteration, Assigned, CHANGED_TABLE, ChangedTable, Compaction, Declaration, PROPOSED_ROWS,
    RowChange, SequenceCall, Upsert,
};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, TableReference, internal_err, not_impl_err};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast;

use super::pipeline::{Inputs, Pipeline};
use super::{Plan, with_write};
use crate::command::Command;
use crate::tables::{
    self, AlterPlan, ChangePlan, ChangeSink, CreatePlan, Defaults, NewColumns, SequencePlan, Target,
};
use crate::views;

fn standard(statement: ast::Statement) -> Statement {
    Statement::Statement(Box::new(statement))
}

impl Pipeline<'_> {
    /// Plans `statement`, if it is about tables and views and changes no rows.
    pub(super) async fn plan_definition(
        &self,
        statement: &ast::Statement,
        inputs: &Inputs,
    ) -> Result<Option<Command>> {
        if let Some(call) = SequenceCall::of(statement)? {
            let arguments = self.plan_select(call.arguments.clone(), inputs).await?;
            return Ok(Some(Command::Sequence(SequencePlan::new(
                self.context,
                self.contents,
                call,
                arguments,
            )?)));
        }
        if let Some(compaction) = Compaction::of(statement) {
            return Ok(Some(Command::Compact(compaction)));
        }
        if let Some(time) = craton_sql::expiry_time(statement)? {
            return Ok(Some(Command::ExpireSnapshots(self.evaluate_time(time).await?)));
        }
        if let Some(create) = craton_sql::created_table(statement) {
            return self.plan_create_table(create, inputs).await.map(Some);
        }
        if let Some((name, if_exists)) = craton_sql::altered_table(statement)? {
            if if_exists && self.contents.find(&self.context.full_name(&name)?).is_none() {
                return Ok(Some(Command::Nothing(None)));
            }
            return self.plan_alter(statement, &name, inputs).await.map(Some);
        }
        match statement {
            ast::Statement::CreateView(view) => {
                self.plan_create_view(view.clone(), inputs).await.map(Some)
            }
            ast::Statement::CreateDatabase { .. } => {
                not_impl_err!("CREATE DATABASE\nhelp: open or make one with --database FILE")
            }
            other => {
                Ok(tables::is_definition(other)
                    .then(|| Command::Definition(Box::new(other.clone()))))
            }
        }
    }

    async fn plan_select(&self, query: ast::Query, inputs: &Inputs) -> Result<LogicalPlan> {
        Ok(self.plan(standard(ast::Statement::Query(Box::new(query))), inputs, 0).await?.0)
    }

    /// Plans the defaults that have this SQL.
    async fn plan_defaults(&self, all: Vec<String>) -> Result<Defaults> {
        let mut defaults = Defaults::new();
        for sql in all {
            let query = craton_sql::select_value(craton_sql::parse_expression(&sql)?);
            let plan = self.plan_select(query, &Vec::new()).await?;
            let mut nodes = 0;
            plan.apply_with_subqueries(|_| {
                nodes += 1;
                Ok(TreeNodeRecursion::Continue)
            })?;
            // A plain value is a projection over one empty row.
            let value = match plan {
                LogicalPlan::Projection(mut row) if nodes == 2 => row.expr.remove(0).unalias(),
                _ => {
                    return not_impl_err!(
                        "the default {sql}\nhelp: a default is one value, computed from no table"
                    );
                }
            };
            defaults.insert(sql, value);
        }
        Ok(defaults)
    }

    async fn plan_columns(
        &self,
        mut create: ast::CreateTable,
        inputs: &Inputs,
    ) -> Result<NewColumns> {
        let declaration = Declaration::take(&mut create)?;
        create.temporary = false;
        let (plan, notes) =
            self.plan(standard(ast::Statement::CreateTable(create)), inputs, 0).await?;
        let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) = plan else {
            return internal_err!("CREATE TABLE made no table");
        };
        Ok(NewColumns { rows: Arc::unwrap_or_clone(table.input), notes, declaration })
    }

    async fn plan_create_table(
        &self,
        create: ast::CreateTable,
        inputs: &Inputs,
    ) -> Result<Command> {
        let name = object_name_to_table_reference(create.name.clone(), true)?;
        let flags = [create.if_not_exists, create.or_replace];
        let Some((name, lifetime)) =
            tables::place_of_new(self.context, self.contents, &name, create.temporary, flags)?
        else {
            return Ok(Command::Nothing(None));
        };
        let columns = self.plan_columns(create, inputs).await?;
        let defaults =
            columns.declaration.columns.iter().filter_map(|column| column.default.clone());
        let defaults = self.plan_defaults(defaults.collect()).await?;
        Ok(Command::CreateTable(CreatePlan { name, lifetime, columns, defaults }))
    }

    async fn plan_create_view(
        &self,
        mut view: ast::CreateView,
        inputs: &Inputs,
    ) -> Result<Command> {
        if view.materialized {
            return not_impl_err!(
                "CREATE MATERIALIZED VIEW\nhelp: use CREATE TABLE name AS SELECT"
            );
        }
        let name = object_name_to_table_reference(view.name.clone(), true)?;
        let read = views::names_in(&view.query);
        let is_input = |name: &TableReference| {
            inputs.iter().any(|(own, _)| own.eq_ignore_ascii_case(name.table()))
        };
        let reads_inputs = read.iter().any(is_input);
        let is_own = |name: &TableReference| {
            self.find(name).is_some_and(|it| it.lifetime == Lifetime::Session)
        };
        let mut is_temporary = std::mem::take(&mut view.temporary);
        let may_be_stored = !is_temporary && self.contents.default_lifetime() == Lifetime::Stored;
        if may_be_stored && (reads_inputs || read.iter().any(is_own)) {
            is_temporary = true;
            let notice = format!(
                "the view {name} is temporary, because it reads what ends with the session"
            );
            self.context.query.warnings().push(notice);
        }
        let flags = [std::mem::take(&mut view.if_not_exists), view.or_replace];
        let Some((name, lifetime)) =
            tables::place_of_new(self.context, self.contents, &name, is_temporary, flags)?
        else {
            return Ok(Command::Nothing(None));
        };
        if self
            .contents
            .find(&name)
            .is_some_and(|old| old.lifetime == Lifetime::Stored && Target::of(old).is_ok())
        {
            return not_impl_err!("replacing the table {name} by a view\nhelp: DROP TABLE first");
        }
        let (plan, _) =
            self.plan(standard(ast::Statement::CreateView(view.clone())), inputs, 0).await?;
        let LogicalPlan::Ddl(DdlStatement::CreateView(create)) = plan else {
            return internal_err!("CREATE VIEW made no view");
        };
        let entry =
            views::entry_of(&view, Arc::unwrap_or_clone(create.input), lifetime, reads_inputs)?;
        Ok(Command::CreateView(Found { name, entry, lifetime }))
    }

    async fn plan_alter(
        &self,
        statement: &ast::Statement,
        name: &TableReference,
        inputs: &Inputs,
    ) -> Result<Command> {
        let target = Target::find(self.context, self.contents, name)?;
        let alteration = Alteration::of(statement, &target)?;
        let mut defaults = alteration.new_defaults();
        let mut definitions = Vec::new();
        for create in alteration.definitions {
            let new = self.plan_columns(create, inputs).await?;
            defaults
                .extend(new.declaration.columns.iter().filter_map(|column| column.default.clone()));
            definitions.push(new);
        }
        let defaults = self.plan_defaults(defaults).await?;
        let mut inputs = inputs.clone();
        inputs.push((CHANGED_TABLE.to_owned(), target.numbered_scan().await?));
        let query = self.plan_select(alteration.query, &inputs).await?;
        Ok(Command::AlterTable(AlterPlan {
            target,
            steps: alteration.steps,
            definitions,
            query,
            defaults,
        }))
    }

    /// Plans the defaults that `change` gives to columns.
    async fn plan_defaults_of(&self, change: &RowChange, target: &Target) -> Result<Defaults> {
        let mut defaults = Vec::new();
        for action in &change.actions {
            let defaulted =
                (0..action.values.len()).filter(|it| action.values[*it] == Assigned::Default);
            defaults.extend(
                defaulted.filter_map(|column| target.default_of(column)).map(str::to_owned),
            );
        }
        self.plan_defaults(defaults).await
    }

    /// The `MERGE` that does what `upsert` does. The rows that it reads are added to `inputs`.
    async fn as_merge(
        &self,
        upsert: Upsert,
        target: &Target,
        inputs: &mut Inputs,
    ) -> Result<ast::Statement> {
        let definition = &target.table.definition;
        let (insert, change) = RowChange::of(&upsert.plain, target)?;
        let defaults = self.plan_defaults_of(&change, target).await?;
        let (LogicalPlan::Dml(insert), _) = self.plan(standard(insert), inputs, 0).await? else {
            return internal_err!("an INSERT has no target");
        };
        let rows = tables::inserted_rows(insert, definition, &self.context.dialect())?;
        let (rows, drawn) = tables::proposed_rows(
            self.context,
            definition,
            rows,
            &change.actions[0].values,
            &defaults,
        )?;
        inputs.push((PROPOSED_ROWS.to_owned(), rows));
        upsert.into_merge(target, &drawn)
    }

    /// Plans `statement`, if it is or explains an `INSERT`, an `UPDATE`, a `DELETE` or a `MERGE`.
    pub(super) async fn plan_change(
        &self,
        statement: &Statement,
        inputs: &Inputs,
    ) -> Result<Option<Plan>> {
        let Some(inner) = craton_sql::explained(statement) else { return Ok(None) };
        let Some(name) = craton_sql::changed_table(inner)? else { return Ok(None) };
        let target = Target::find(self.context, self.contents, &name)?;
        let mut inputs = inputs.clone();
        let (finder, change) = match Upsert::of(inner) {
            Some(upsert) => {
                RowChange::of(&self.as_merge(upsert, &target, &mut inputs).await?, &target)?
            }
            None => RowChange::of(inner, &target)?,
        };
        let with_table = |table| [inputs.clone(), vec![(CHANGED_TABLE.to_owned(), table)]].concat();
        let defaults = self.plan_defaults_of(&change, &target).await?;
        let mut returning = None;
        if let Some(query) = change.returning.clone() {
            returning = Some(
                self.plan_select(query, &with_table(ChangePlan::returned_rows(&target)?)).await?,
            );
        }

        let inputs = match change.row_number {
            Some(_) => with_table(target.numbered_scan().await?),
            None => inputs.clone(),
        };
        let (plan, _) =
            self.plan(craton_sql::with_explained(statement, finder), &inputs, 0).await?;
        let (plan, sink) = with_write(plan, |found| {
            let rows = match found {
                LogicalPlan::Dml(insert) => {
                    tables::inserted_rows(insert, &target.table.definition, &self.context.dialect())
                }
                query => Ok(query),
            };
            std::future::ready(
                rows.and_then(|rows| {
                    ChangeSink::plan(self.context, &target, &change, rows, &defaults)
                }),
            )
        })
        .await?;
        Ok(Some(match plan {
            LogicalPlan::Explain(_) => Plan::Query(Box::new(self.context.frame(plan))),
            _ => Command::Change(ChangePlan { plan, sink, returning }).into(),
        }))
    }
}
