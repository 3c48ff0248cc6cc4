//! `CREATE TABLE`.

use std::sync::Arc;

use craton_catalog::{Column, Contents, Definition, Entry, Found, Key, Lifetime, Name, Sequence};
use craton_sql::{Declaration, DeclaredKey, Identity, NotesByColumn};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, Result, not_impl_err, plan_err};
use datafusion::logical_expr::LogicalPlan;

use super::column::{Defaults, assign, required_position};
use super::writing::{self, Instructions};
use crate::context::StatementContext;

/// Columns that a statement declares or computes.
pub(crate) struct NewColumns {
    /// The plan of their rows, of which there may be none.
    pub rows: LogicalPlan,
    pub notes: NotesByColumn,
    pub declaration: Declaration,
}

impl NewColumns {
    /// The columns whose types are in `schema`. One that has no notes was computed in a way that the
    /// binder cannot see.
    pub(super) fn columns(&self, schema: &Schema) -> Result<Vec<Column>> {
        let mut columns: Vec<Column> = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            if columns.iter().any(|earlier| earlier.name() == field.name()) {
                return plan_err!("a table cannot have two columns called {}", field.name());
            }
            let declared = self.declaration.columns.get(index).cloned().unwrap_or_default();
            let notes = self.notes.get(field.name());
            let may_round = craton_dialect::rounding_scale(field.data_type()).is_some();
            columns.push(Column {
                default: declared.default,
                sequence: declared
                    .identity
                    .map(|it| Sequence { last: 0, is_always: it == Identity::Always }),
                max_length: declared.max_length,
                has_free_scale: may_round && notes.is_none_or(|notes| notes.has_free_scale),
                alternate: notes.and_then(|notes| notes.alternate.clone()),
                ..Column::new(Field::clone(field).with_nullable(!declared.is_required))
            });
        }
        Ok(columns)
    }
}

/// Adds a key to the definition of the table `table`. The columns of a primary key become `NOT NULL`.
pub(super) fn add_key(definition: &mut Definition, table: &str, key: &DeclaredKey) -> Result<()> {
    let position = |name| required_position(&definition.columns, name);
    let columns: Vec<usize> = key.columns.iter().map(position).collect::<Result<_>>()?;
    if columns.is_empty()
        || (1..columns.len()).any(|index| columns[..index].contains(&columns[index]))
    {
        return plan_err!("a key needs one or more columns, and each only once");
    }
    let names: Vec<&str> =
        columns.iter().map(|column| definition.columns[*column].name()).collect();
    let stem = if key.is_primary {
        format!("{table}_pkey")
    } else {
        format!("{table}_{}_key", names.join("_"))
    };
    let is_taken = |name: &str| definition.keys.iter().any(|other| other.name == name);
    let name = match &key.name {
        Some(name) if is_taken(name) => return plan_err!("the key {name} already exists"),
        Some(name) => name.clone(),
        None => craton_formats::free_name(&stem, is_taken),
    };
    if key.is_primary {
        if definition.primary_key().is_some() {
            return plan_err!("the table has a primary key already");
        }
        for column in &columns {
            definition.columns[*column].field.set_nullable(false);
        }
    }
    definition.keys.push(Key { name, columns, is_primary: key.is_primary });
    Ok(())
}

/// Refuses a new default that could never be a value of its column.
pub(super) fn check_defaults(
    context: &StatementContext,
    definition: &Definition,
    defaults: &Defaults,
) -> Result<()> {
    for column in &definition.columns {
        if let Some(default) = column.default.as_ref().and_then(|sql| defaults.get(sql)) {
            assign(column, default.clone(), &context.dialect(), &DFSchema::empty())?;
        }
    }
    Ok(())
}

/// A planned `CREATE TABLE`.
pub(crate) struct CreatePlan {
    pub name: Name,
    pub lifetime: Lifetime,
    pub columns: NewColumns,
    pub defaults: Defaults,
}

impl CreatePlan {
    /// Creates the table, and returns the number of its rows.
    pub async fn run(self, context: &StatementContext, contents: &mut Contents) -> Result<u64> {
        let Self { name, lifetime, columns: new, defaults } = self;
        context.catalog.check_writable(lifetime)?;
        let rows = context.frame(new.rows.clone());
        let task = Arc::new(rows.task_ctx());
        let plan = rows.create_physical_plan().await?;
        let mut definition = Definition {
            columns: new.columns(&plan.schema())?,
            metadata: plan.schema().metadata().clone(),
            ..Definition::default()
        };
        if definition.columns.is_empty() && lifetime == Lifetime::Stored {
            return not_impl_err!("a table without columns in a database\nhelp: declare one");
        }
        for key in &new.declaration.keys {
            add_key(&mut definition, &name.name, key)?;
        }
        check_defaults(context, &definition, &defaults)?;
        let empty = contents.new_table(&name, lifetime, definition)?;
        let instructions = Instructions::insert_all(&empty.definition, Vec::new());
        let rows = craton_formats::execute_in_order(plan, Arc::clone(&task))?;
        let written = writing::write(context, &task, &empty, &instructions, rows).await?;
        super::add_new(
            contents,
            Found { name, entry: Entry::Table(Arc::new(written.table)), lifetime },
        );
        Ok(written.count)
    }
}
