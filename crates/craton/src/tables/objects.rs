//! The statements that need no query: `DROP`, `TRUNCATE`, `COMMENT ON` and `CREATE SCHEMA`.

use std::sync::Arc;

use craton_catalog::{CatalogError, Contents, DEFAULT_SCHEMA, Entry, Found, Table, View};
use craton_dialect::syntax::normalized;
use craton_sql::ChangedTable;
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    CommentObject, ObjectName, ObjectNamePart, ObjectType, SchemaName, Statement, Truncate,
    TruncateIdentityOption,
};

use super::Target;
use crate::context::StatementContext;
use crate::views;

/// The schemas that PostgreSQL's clients expect to be the system's.
const RESERVED_SCHEMAS: [&str; 3] = ["information_schema", "pg_catalog", "pg_temp"];

pub(super) fn already_exists(found: &Found) -> DataFusionError {
    CatalogError::raise(
        CatalogError::EXISTS,
        format!("the {} {} already exists", kind_of(found), found.name),
    )
}

fn kind_of(found: &Found) -> &'static str {
    if matches!(found.entry, Entry::Table(_)) { "table" } else { "view" }
}

fn reference(name: &ObjectName) -> Result<TableReference> {
    object_name_to_table_reference(name.clone(), true)
}

/// Whether `statement` is one for [`run_definition`].
pub(crate) fn is_definition(statement: &Statement) -> bool {
    matches!(
        statement,
        Statement::Drop { .. }
            | Statement::Truncate(_)
            | Statement::Comment { .. }
            | Statement::CreateSchema { .. }
    )
}

/// Carries out a statement of this module.
pub(crate) fn run_definition(
    context: &StatementContext,
    contents: &mut Contents,
    statement: &Statement,
) -> Result<()> {
    let mut editor = Editor { context, contents };
    match statement {
        Statement::Drop { object_type, if_exists, names, cascade, .. } => {
            names.iter().try_for_each(|name| match object_type {
                ObjectType::Table => editor.drop_entry("table", name, *if_exists, *cascade),
                ObjectType::View => editor.drop_entry("view", name, *if_exists, *cascade),
                ObjectType::Schema => editor.drop_schema(name, *if_exists, *cascade),
                ObjectType::Index => editor.drop_index(name),
                other => not_impl_err!("DROP {other}"),
            })
        }
        Statement::Truncate(truncate) => editor.truncate(truncate),
        Statement::Comment { object_type, object_name, comment, .. } => {
            let comment = comment.clone().filter(|text| !text.is_empty());
            editor.comment(*object_type == CommentObject::Column, object_name, comment)
        }
        Statement::CreateSchema {
            schema_name: SchemaName::Simple(name),
            if_not_exists,
            with: None,
            options: None,
            default_collate_spec: None,
            clone: None,
        } => editor.create_schema(name, *if_not_exists),
        other => not_impl_err!("{other}"),
    }
}

struct Editor<'a> {
    context: &'a StatementContext,
    contents: &'a mut Contents,
}

impl Editor<'_> {
    fn find(&self, name: &ObjectName) -> Result<Option<Found>> {
        Ok(self.contents.find(&self.context.full_name(&reference(name)?)?))
    }

    /// Replaces a table by what `change` makes of it.
    fn edit(&mut self, target: &Target, change: impl FnOnce(&mut Table)) -> Result<()> {
        target.check_writable(self.context)?;
        let mut table = Table::clone(&target.table);
        change(&mut table);
        target.replace(self.contents, table);
        Ok(())
    }

    fn drop_entry(
        &mut self,
        kind: &str,
        name: &ObjectName,
        if_exists: bool,
        cascades: bool,
    ) -> Result<()> {
        match self.find(name)? {
            Some(found)
                if kind_of(&found) == kind || matches!(found.entry, Entry::Registered(_)) =>
            {
                self.remove(&found, cascades)
            }
            Some(found) => {
                let own = kind_of(&found);
                plan_err!("{} is a {own}\nhelp: use DROP {}", found.name, own.to_uppercase())
            }
            None if if_exists => Ok(()),
            None => plan_err!("there is no {kind} {} to drop", reference(name)?),
        }
    }

    /// Drops a table or a view, and if `cascades`, the views that read it.
    fn remove(&mut self, found: &Found, cascades: bool) -> Result<()> {
        self.context.catalog.check_writable(found.lifetime)?;
        let readers = if cascades {
            views::readers_of(self.context, self.contents, &found.name)
        } else {
            Vec::new()
        };
        self.contents.remove(found);
        readers.iter().try_for_each(|view| self.remove(view, true))
    }

    fn create_schema(&mut self, name: &ObjectName, if_not_exists: bool) -> Result<()> {
        let name = reference(name)?.table().to_owned();
        if self.contents.find_schema(&name).is_some() || RESERVED_SCHEMAS.contains(&name.as_str()) {
            return if if_not_exists {
                Ok(())
            } else {
                plan_err!("the schema {name} already exists")
            };
        }
        self.context.catalog.check_writable(self.contents.default_lifetime())?;
        self.contents.add_schema(name);
        Ok(())
    }

    fn drop_schema(&mut self, name: &ObjectName, if_exists: bool, cascades: bool) -> Result<()> {
        let name = reference(name)?;
        let Some(schema) = self.contents.find_schema(name.table()).map(str::to_owned) else {
            return if if_exists { Ok(()) } else { plan_err!("there is no schema {name} to drop") };
        };
        if schema == DEFAULT_SCHEMA {
            return not_impl_err!(
                "dropping the schema {DEFAULT_SCHEMA}\nhelp: drop its tables and views"
            );
        }
        self.context.catalog.check_writable(self.contents.default_lifetime())?;
        for found in self.contents.entries().iter().filter(|found| found.name.schema == schema) {
            if !cascades {
                return plan_err!(
                    "the schema {schema} has the {} {}\nhelp: add CASCADE",
                    kind_of(found),
                    found.name.name
                );
            }
            self.remove(found, true)?;
        }
        self.contents.remove_schema(&schema);
        Ok(())
    }

    /// Only a unique index is kept, as a key. Any other name is taken for an index that was never built.
    fn drop_index(&mut self, name: &ObjectName) -> Result<()> {
        let name = self.context.full_name(&reference(name)?)?;
        let tables =
            self.contents.entries().into_iter().filter(|found| found.name.schema == name.schema);
        for target in tables.filter_map(|found| Target::of(found).ok()) {
            if let Some(key) =
                target.table.definition.keys.iter().position(|key| key.name == name.name)
            {
                return self.edit(&target, |table| drop(table.definition.keys.remove(key)));
            }
        }
        self.context.query.warnings().push(craton_sql::NO_INDEX_NEEDED.to_owned());
        Ok(())
    }

    fn truncate(&mut self, truncate: &Truncate) -> Result<()> {
        for name in craton_sql::truncated_tables(truncate)? {
            self.edit(&Target::find(self.context, self.contents, &name)?, |table| {
                table.rows = table.rows.clear();
                if truncate.identity == Some(TruncateIdentityOption::Restart) {
                    for sequence in
                        table.definition.columns.iter_mut().flat_map(|it| &mut it.sequence)
                    {
                        sequence.last = 0;
                    }
                }
            })?;
        }
        Ok(())
    }

    fn comment(
        &mut self,
        is_column: bool,
        name: &ObjectName,
        comment: Option<String>,
    ) -> Result<()> {
        let mut name = name.clone();
        let column = if is_column { name.0.pop() } else { None };
        let column = column.as_ref().and_then(ObjectNamePart::as_ident);
        if let Some(column) = column.filter(|_| name.0.is_empty()) {
            return plan_err!("name the column {} with its table", normalized(column));
        }
        let Some(found) = self.find(&name)? else {
            return plan_err!("there is no table or view {name} to comment on");
        };
        if let (Entry::View(view), None) = (&found.entry, column) {
            self.context.catalog.check_writable(found.lifetime)?;
            let entry = Entry::View(Arc::new(View { comment, ..View::clone(view) }));
            self.contents.put(Found { entry, ..found });
            return Ok(());
        }
        let target = Target::of(found)?;
        let column = column.map(|name| target.position(name)).transpose()?;
        self.edit(&target, |table| match column {
            Some(column) => table.definition.columns[column].comment = comment,
            None => table.definition.comment = comment,
        })
    }
}
