//! `ALTER TABLE`. The rows are written again only if a step gives a column new values.

use std::sync::Arc;

use craton_catalog::{Contents, Definition, Entry, Found, Name, Table};
use craton_dialect::syntax::normalized;
use craton_sql::{AlterStep, Assigned, DefinitionIndex};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::Ident;

use super::Target;
use super::change::value_of;
use super::column::{Defaults, position, required_position};
use super::constraints::{KeyCheck, check_no_null};
use super::create::{NewColumns, add_key, check_defaults};
use super::objects::already_exists;
use super::writing::{self, Instructions};
use crate::context::StatementContext;
use crate::views;

/// A planned `ALTER TABLE`.
pub(crate) struct AlterPlan {
    pub target: Target,
    pub steps: Vec<AlterStep>,
    /// The columns that the steps declare, each by itself.
    pub definitions: Vec<NewColumns>,
    /// The rows as they are before any step: their numbers, their columns, and the values of `USING`.
    pub query: LogicalPlan,
    pub defaults: Defaults,
}

/// The table as the steps so far have left it.
struct Altered {
    name: Name,
    definition: Definition,
    /// Where each column's values come from.
    values: Vec<Assigned>,
}

impl AlterPlan {
    /// Alters the table.
    pub async fn run(self, context: &StatementContext, contents: &mut Contents) -> Result<()> {
        let target = &self.target;
        target.check_writable(context)?;
        let old = &target.table;
        let mut altered = Altered {
            name: target.name.clone(),
            definition: old.definition.clone(),
            values: (1..=old.definition.columns.len()).map(Assigned::Kept).collect(),
        };
        for step in &self.steps {
            self.apply(step, &mut altered)?;
        }
        let Altered { name, definition, values } = altered;
        if definition.columns.is_empty() {
            return not_impl_err!("a table without columns\nhelp: use DROP TABLE");
        }
        check_defaults(context, &definition, &self.defaults)?;
        if name != target.name || shape(&definition) != shape(&old.definition) {
            self.refuse_dependent_views(context, contents)?;
        }
        let has_new_values =
            definition.columns.iter().zip(&values).any(|(column, value)| match value {
                Assigned::Kept(_) => false,
                Assigned::Default => column.default.is_some() || column.sequence.is_some(),
                _ => true,
            });
        let table = if has_new_values {
            self.rewritten(context, definition, &values).await?
        } else {
            self.redefined(context, definition).await?
        };
        let lifetime = target.lifetime;
        contents.remove(&Found {
            name: target.name.clone(),
            entry: Entry::Table(Arc::clone(old)),
            lifetime,
        });
        if let Some(other) = contents.find(&name).filter(|_| name != target.name) {
            return Err(already_exists(&other));
        }
        contents.put(Found { name, entry: Entry::Table(Arc::new(table)), lifetime });
        Ok(())
    }

    /// A view is planned from its text at each use. So it would read other columns afterwards, where
    /// PostgreSQL's keeps those that it had.
    fn refuse_dependent_views(
        &self,
        context: &StatementContext,
        contents: &Contents,
    ) -> Result<()> {
        let name = &self.target.name;
        match views::readers_of(context, contents, name).first() {
            None => Ok(()),
            Some(view) => not_impl_err!(
                "altering {name}, which the view {} reads\nhelp: drop the view, and create it again afterwards",
                view.name
            ),
        }
    }

    /// The same rows under a new definition, whose new rules they must keep.
    async fn redefined(&self, context: &StatementContext, definition: Definition) -> Result<Table> {
        let old = &self.target.table.definition;
        let was_required = |id| old.columns.iter().any(|it| it.id == id && !it.field.is_nullable());
        let required =
            definition.columns.iter().filter(|it| !it.field.is_nullable() && !was_required(it.id));
        let required: Vec<_> = required.cloned().collect();
        let mut lenient = definition.clone();
        for column in lenient.columns.iter_mut().filter(|it| required.contains(it)) {
            column.field.set_nullable(true);
        }
        if !required.is_empty() {
            let lenient = self.target.table.redefined(lenient)?;
            for column in &required {
                check_no_null(context, &lenient, column).await?;
            }
        }
        let table = self.target.table.redefined(definition)?;
        let ids = |definition: &Definition, columns: &[usize]| -> Vec<_> {
            columns.iter().map(|column| definition.columns[*column].id).collect()
        };
        for key in &table.definition.keys {
            if old
                .keys
                .iter()
                .all(|it| ids(old, &it.columns) != ids(&table.definition, &key.columns))
            {
                KeyCheck::of_all_rows(key).run(context, &table).await?;
            }
        }
        Ok(table)
    }

    /// A table of a new definition, with the rows written again as `values` say.
    async fn rewritten(
        &self,
        context: &StatementContext,
        definition: Definition,
        values: &[Assigned],
    ) -> Result<Table> {
        let old = &self.target.table;
        let empty = Table { definition: old.definition.clone(), rows: old.rows.clear() }
            .redefined(definition)?;
        let mut outputs = Vec::new();
        let mut drawn = Vec::new();
        for (index, (column, assigned)) in empty.definition.columns.iter().zip(values).enumerate() {
            // A change of type may give values even to a column that is `GENERATED ALWAYS`.
            let plain = craton_catalog::Column { sequence: None, ..column.clone() };
            let value = value_of(context, &plain, *assigned, &self.query, &self.defaults)?;
            outputs.push(value.alias(format!("value {index}")));
            drawn.extend(column.sequence.filter(|_| *assigned == Assigned::Default).map(|_| index));
        }
        let rows =
            context.frame(LogicalPlanBuilder::from(self.query.clone()).project(outputs)?.build()?);
        let task = Arc::new(rows.task_ctx());
        let rows = craton_formats::execute_in_order(
            rows.create_physical_plan().await?,
            Arc::clone(&task),
        )?;
        let instructions = Instructions::insert_all(&empty.definition, drawn);
        let written = writing::write(context, &task, &empty, &instructions, rows).await?;
        if written.count != old.rows.count().await? {
            return plan_err!("each row needs one value for each column");
        }
        Ok(written.table)
    }

    /// The one column that a step declares.
    fn declared(&self, index: DefinitionIndex) -> Result<craton_catalog::Column> {
        let new = &self.definitions[index];
        Ok(new.columns(new.rows.schema().as_arrow())?.remove(0))
    }

    fn apply(&self, step: &AlterStep, altered: &mut Altered) -> Result<()> {
        let Altered { name: table, definition, values } = altered;
        let index_of =
            |definition: &Definition, name: &Ident| required_position(&definition.columns, name);
        match step {
            AlterStep::AddColumn { name, if_not_exists, definition: declared } => {
                if position(&definition.columns, name).is_none() {
                    definition.columns.push(self.declared(*declared)?);
                    values.push(Assigned::Default);
                    for key in &self.definitions[*declared].declaration.keys {
                        add_key(definition, &table.name, key)?;
                    }
                } else if !if_not_exists {
                    return plan_err!("the column {} already exists", normalized(name));
                }
            }
            AlterStep::DropColumn { name, if_exists } => {
                if !if_exists || position(&definition.columns, name).is_some() {
                    let index = index_of(definition, name)?;
                    definition.remove_column(index);
                    values.remove(index);
                }
            }
            AlterStep::SetType { name, definition: declared, value } => {
                let index = index_of(definition, name)?;
                let declared = self.declared(*declared)?;
                let column = &mut definition.columns[index];
                if column.sequence.is_some() && !declared.field.data_type().is_integer() {
                    return plan_err!(
                        "the column {name} has a sequence, and so must be an integer"
                    );
                }
                column.field = declared
                    .field
                    .with_name(column.name())
                    .with_nullable(column.field.is_nullable());
                column.id = None;
                column.max_length = declared.max_length;
                column.has_free_scale = false;
                values[index] = Assigned::Given(*value);
            }
            AlterStep::SetDefault(name, default) => {
                let index = index_of(definition, name)?;
                if values[index] == Assigned::Default {
                    return not_impl_err!(
                        "adding the column {name} and altering its default at once"
                    );
                }
                definition.columns[index].default.clone_from(default);
                // A `serial` column's sequence was its default, and so goes with it.
                definition.columns[index].sequence = None;
            }
            AlterStep::SetNullable(name, is_nullable) => {
                let index = index_of(definition, name)?;
                if *is_nullable
                    && definition.primary_key().is_some_and(|key| key.columns.contains(&index))
                {
                    return plan_err!(
                        "the column {name} is in the primary key, and cannot be NULL"
                    );
                }
                definition.columns[index].field.set_nullable(*is_nullable);
            }
            AlterStep::AddKey { key, if_not_exists } => {
                let exists =
                    definition.keys.iter().any(|other| Some(&other.name) == key.name.as_ref());
                if !(exists && *if_not_exists) {
                    add_key(definition, &table.name, key)?;
                }
            }
            AlterStep::DropKey { name, if_exists } => {
                if !if_exists && definition.keys.iter().all(|key| key.name != *name) {
                    return plan_err!("the table has no constraint {name}");
                }
                definition.keys.retain(|key| key.name != *name);
            }
            AlterStep::RenameColumn(name, new_name) => {
                let index = index_of(definition, name)?;
                if definition.columns.iter().any(|column| column.name() == new_name) {
                    return plan_err!("the column {new_name} already exists");
                }
                let column = &mut definition.columns[index];
                column.field = column.field.clone().with_name(new_name);
                column.alternate = None;
            }
            AlterStep::RenameTable(new_name) => table.name.clone_from(new_name),
        }
        Ok(())
    }
}

/// What a view sees of a table's columns.
fn shape(definition: &Definition) -> Vec<(Option<i64>, &str)> {
    definition.columns.iter().map(|column| (column.id, column.name())).collect()
}
