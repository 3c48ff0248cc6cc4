//! `ALTER TABLE` and `TRUNCATE`, as the steps to carry out.
//!
//! A column's definition becomes a `CREATE TABLE` of that one column, and its new values a column of a
//! query, so that both are planned as any other statement is.

use craton_dialect::syntax::{cast, normalized};
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use datafusion::sql::sqlparser::ast::{
    AlterColumnOperation, AlterTableOperation, ColumnDef, CreateIndex, CreateTable, DataType, Expr,
    Ident, ObjectName, Query, RenameTableNameKind, Statement, Truncate,
};

use crate::changes::{ChangedTable, Outputs, Target};
use crate::declarations::{DeclaredKey, default_sql};
use crate::syntax::{self, only_ident, quoted, unjoined};

/// An `ALTER TABLE`, or a `CREATE UNIQUE INDEX`, which adds a key.
#[derive(Debug)]
pub struct Alteration {
    /// The steps, in the order in which PostgreSQL takes them.
    pub steps: Vec<AlterStep>,
    /// The statements that declare the steps' columns.
    pub definitions: Vec<CreateTable>,
    /// Reads the table as it is before any step, as the query of a [`RowChange`](crate::RowChange) does.
    pub query: Query,
}

/// A position in [`Alteration::definitions`].
pub type DefinitionIndex = usize;

/// One step of an [`Alteration`].
#[derive(Debug)]
pub enum AlterStep {
    /// `ADD COLUMN`.
    AddColumn {
        /// The new column's name.
        name: Ident,
        /// Whether the step is skipped if the table has such a column.
        if_not_exists: bool,
        /// Creates a table of the new column alone.
        definition: DefinitionIndex,
    },
    /// `DROP COLUMN`.
    DropColumn {
        /// The column's name.
        name: Ident,
        /// Whether the step is skipped if the table has no such column.
        if_exists: bool,
    },
    /// `ALTER COLUMN ... TYPE`.
    SetType {
        /// The column's name.
        name: Ident,
        /// Creates a table of one column that has the new type.
        definition: DefinitionIndex,
        /// The column of [`Alteration::query`] that has the new values.
        value: usize,
    },
    /// `SET DEFAULT` or `DROP DEFAULT` of a column, and the SQL of its default afterwards.
    SetDefault(Ident, Option<String>),
    /// `SET NOT NULL` or `DROP NOT NULL` of a column, and whether it may be NULL afterwards.
    SetNullable(Ident, bool),
    /// `ADD PRIMARY KEY` or `ADD UNIQUE`.
    AddKey {
        /// The key.
        key: DeclaredKey,
        /// Whether the step is skipped if the table has a key of that name.
        if_not_exists: bool,
    },
    /// `DROP CONSTRAINT`.
    DropKey {
        /// The key's name.
        name: String,
        /// Whether the step is skipped if the table has no such key.
        if_exists: bool,
    },
    /// `RENAME COLUMN`, and the new name.
    RenameColumn(Ident, String),
    /// `RENAME TO` this name.
    RenameTable(String),
}

fn altered_name(statement: &Statement) -> Option<(&ObjectName, bool)> {
    match statement {
        Statement::AlterTable(alter) => Some((&alter.name, alter.if_exists)),
        Statement::CreateIndex(index) => Some((&index.table_name, false)),
        _ => None,
    }
}

/// The table that `statement` alters, if it is an [`Alteration`], and whether it may be missing.
pub fn altered_table(statement: &Statement) -> Result<Option<(TableReference, bool)>> {
    let Some((name, if_exists)) = altered_name(statement) else { return Ok(None) };
    Ok(Some((object_name_to_table_reference(name.clone(), true)?, if_exists)))
}

impl Alteration {
    /// Reads the statement, and refuses the forms that are not supported.
    pub fn of(statement: &Statement, table: &dyn ChangedTable) -> Result<Self> {
        let Some((name, _)) = altered_name(statement) else {
            return plan_err!("the statement alters no table");
        };
        let target = Target::of(unjoined(syntax::table(name.clone())))?;
        let mut reader =
            StepReader { outputs: Outputs::new(&target, table), definitions: Vec::new() };
        let mut steps = Vec::new();
        if let Statement::CreateIndex(index) = statement {
            steps.push(unique_index(index)?);
        } else if let Statement::AlterTable(alter) = statement {
            let mut operations = alter.operations.clone();
            operations.sort_by_key(pass_of);
            for operation in operations {
                steps.extend(reader.steps_of(operation)?);
            }
        }
        let query = reader.outputs.query(vec![target.relation], None);
        Ok(Self { steps, definitions: reader.definitions, query })
    }

    /// The SQL of the defaults that its steps give to columns which exist.
    pub fn new_defaults(&self) -> Vec<String> {
        let default = |step: &AlterStep| match step {
            AlterStep::SetDefault(_, default) => default.clone(),
            _ => None,
        };
        self.steps.iter().filter_map(default).collect()
    }
}

fn unique_index(index: &CreateIndex) -> Result<AlterStep> {
    if !index.unique || index.predicate.is_some() || index.nulls_distinct == Some(false) {
        return not_impl_err!("WHERE or NULLS NOT DISTINCT in a unique index\nhelp: leave it out");
    }
    let name = index.name.as_ref().and_then(|name| name.0.last()?.as_ident());
    Ok(AlterStep::AddKey {
        key: DeclaredKey::new(name, &index.columns, false)?,
        if_not_exists: index.if_not_exists,
    })
}

/// The tables that a `TRUNCATE` empties.
pub fn truncated_tables(truncate: &Truncate) -> Result<Vec<TableReference>> {
    if truncate.partitions.is_some() || truncate.if_exists {
        return not_impl_err!("PARTITION or IF EXISTS in a TRUNCATE\nhelp: leave it out");
    }
    let names = truncate.table_names.iter();
    names.map(|table| object_name_to_table_reference(table.name.clone(), true)).collect()
}

/// PostgreSQL first drops things, then changes types, then adds columns, and then does the rest.
fn pass_of(operation: &AlterTableOperation) -> u8 {
    use AlterColumnOperation::{DropDefault, DropNotNull, SetDataType};
    match operation {
        AlterTableOperation::DropColumn { .. }
        | AlterTableOperation::DropConstraint { .. }
        | AlterTableOperation::AlterColumn { op: DropDefault | DropNotNull, .. } => 0,
        AlterTableOperation::AlterColumn { op: SetDataType { .. }, .. } => 1,
        AlterTableOperation::AddColumn { .. } => 2,
        _ => 3,
    }
}

/// Turns operations into steps, and gathers what those refer to.
struct StepReader<'a> {
    outputs: Outputs<'a>,
    definitions: Vec<CreateTable>,
}

impl StepReader<'_> {
    fn steps_of(&mut self, operation: AlterTableOperation) -> Result<Vec<AlterStep>> {
        let step = match operation {
            AlterTableOperation::AddColumn {
                if_not_exists,
                column_def,
                column_position: None,
                ..
            } => {
                let name = column_def.name.clone();
                AlterStep::AddColumn { name, if_not_exists, definition: self.declare(column_def) }
            }
            AlterTableOperation::DropColumn { column_names, if_exists, .. } => {
                let names = column_names.into_iter();
                return Ok(names.map(|name| AlterStep::DropColumn { name, if_exists }).collect());
            }
            AlterTableOperation::AlterColumn { column_name, op } => {
                self.column_step(column_name, op)?
            }
            AlterTableOperation::AddConstraint { constraint, .. } => {
                AlterStep::AddKey { key: DeclaredKey::of(&constraint)?, if_not_exists: false }
            }
            AlterTableOperation::DropConstraint { name, if_exists, .. } => {
                AlterStep::DropKey { name: normalized(&name), if_exists }
            }
            AlterTableOperation::RenameColumn { old_column_name, new_column_name } => {
                AlterStep::RenameColumn(old_column_name, normalized(&new_column_name))
            }
            AlterTableOperation::RenameTable { table_name: RenameTableNameKind::To(name) } => {
                let Some(alone) = only_ident(&name) else {
                    return plan_err!(
                        "cannot rename a table to {name}\nhelp: leave out the schema"
                    );
                };
                AlterStep::RenameTable(normalized(alone))
            }
            other => {
                return not_impl_err!(
                    "ALTER TABLE ... {other}\n\
                     help: ALTER TABLE can add, drop, rename or alter a column, add or drop a key, and rename the table"
                );
            }
        };
        Ok(vec![step])
    }

    fn column_step(&mut self, name: Ident, operation: AlterColumnOperation) -> Result<AlterStep> {
        Ok(match operation {
            AlterColumnOperation::SetNotNull => AlterStep::SetNullable(name, false),
            AlterColumnOperation::DropNotNull => AlterStep::SetNullable(name, true),
            AlterColumnOperation::SetDefault { value } => {
                AlterStep::SetDefault(name, default_sql(&value)?)
            }
            AlterColumnOperation::DropDefault => AlterStep::SetDefault(name, None),
            AlterColumnOperation::SetDataType { data_type, using, .. } => {
                let mut value = using.unwrap_or_else(|| Expr::Identifier(name.clone()));
                // Only a written cast checks the syntax of JSON, and gives a geometry a CRS.
                if matches!(data_type, DataType::Custom(..) | DataType::JSON | DataType::JSONB) {
                    value = cast(value, data_type.clone());
                }
                let definition = self.declare(ColumnDef {
                    name: quoted("altered"),
                    data_type,
                    options: Vec::new(),
                });
                AlterStep::SetType { name, definition, value: self.outputs.push(value) }
            }
            other => {
                return not_impl_err!(
                    "ALTER COLUMN {name} {other}\nhelp: a column's type, default and NOT NULL can be altered"
                );
            }
        })
    }

    /// Adds the statement that creates a table of one column.
    fn declare(&mut self, column: ColumnDef) -> DefinitionIndex {
        let table = CreateTableBuilder::new(ObjectName::from(quoted("__altered")));
        self.definitions.push(table.columns(vec![column]).build());
        self.definitions.len() - 1
    }
}
