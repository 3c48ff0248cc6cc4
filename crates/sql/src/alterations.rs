//! `ALTER TABLE` and `TRUNCATE`, as the steps to carry out.
//!
//! A column's definition becomes a `CREATE TABLE` of that one column, and its new values a query, so that
//! both are planned as any other statement is.

use craton_dialect::syntax::{cast, normalized};
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use datafusion::sql::sqlparser::ast::{
    AlterColumnOperation, AlterTable, AlterTableOperation, ColumnDef, ColumnOption,
    ColumnOptionDef, DataType, Expr, Ident, IndexColumn, NullsDistinctOption, ObjectName,
    RenameTableNameKind, Statement, TableConstraint, Truncate,
};

use crate::changes::rows_to_change;
use crate::syntax::{self, only_ident, quoted, unjoined};

/// An `ALTER TABLE`.
#[derive(Debug)]
pub struct Alteration {
    /// The table to alter.
    pub table: TableReference,
    /// Whether it is no error if there is no such table.
    pub if_exists: bool,
    /// The steps, in the order in which PostgreSQL takes them.
    pub steps: Vec<AlterStep>,
    /// The statements that the steps refer to. Each reads the table as it was before any step.
    pub statements: Vec<Statement>,
}

/// A position in [`Alteration::statements`].
pub type StatementIndex = usize;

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
        definition: StatementIndex,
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
        definition: StatementIndex,
        /// Gives each row's number and new value, as the query of a [`RowChange`](crate::RowChange) does.
        query: StatementIndex,
    },
    /// `SET DEFAULT` or `DROP DEFAULT` of a column. The statement creates a table of one column that has
    /// the new default, or none.
    SetDefault(Ident, StatementIndex),
    /// `SET NOT NULL` or `DROP NOT NULL` of a column, and whether it may be NULL afterwards.
    SetNullable(Ident, bool),
    /// `ADD PRIMARY KEY` of these columns.
    AddPrimaryKey(Vec<Ident>),
    /// `ADD UNIQUE` of these columns.
    AddUnique(Vec<Ident>),
    /// `RENAME COLUMN`, and the new name.
    RenameColumn(Ident, String),
    /// `RENAME TO` this name.
    RenameTable(String),
}

impl Alteration {
    /// Reads the statement, and refuses the forms that are not supported.
    pub fn of(alter: &AlterTable) -> Result<Self> {
        let mut operations = alter.operations.clone();
        operations.sort_by_key(pass_of);
        let mut steps = Vec::new();
        let mut statements = Vec::new();
        for operation in operations {
            steps.extend(steps_of(operation, &alter.name, &mut statements)?);
        }
        let table = object_name_to_table_reference(alter.name.clone(), true)?;
        Ok(Self { table, if_exists: alter.if_exists, steps, statements })
    }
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
        | AlterTableOperation::AlterColumn { op: DropDefault | DropNotNull, .. } => 0,
        AlterTableOperation::AlterColumn { op: SetDataType { .. }, .. } => 1,
        AlterTableOperation::AddColumn { .. } => 2,
        _ => 3,
    }
}

fn steps_of(
    operation: AlterTableOperation,
    table: &ObjectName,
    statements: &mut Vec<Statement>,
) -> Result<Vec<AlterStep>> {
    let step = match operation {
        AlterTableOperation::AddColumn {
            if_not_exists, column_def, column_position: None, ..
        } => {
            let name = column_def.name.clone();
            AlterStep::AddColumn {
                name,
                if_not_exists,
                definition: add(statements, table_of(column_def)),
            }
        }
        AlterTableOperation::DropColumn { column_names, if_exists, .. } => {
            let names = column_names.into_iter();
            return Ok(names.map(|name| AlterStep::DropColumn { name, if_exists }).collect());
        }
        AlterTableOperation::AlterColumn { column_name, op } => {
            column_step(column_name, op, table, statements)?
        }
        AlterTableOperation::AddConstraint {
            constraint: TableConstraint::PrimaryKey(key), ..
        } => AlterStep::AddPrimaryKey(key_columns(&key.columns)?),
        AlterTableOperation::AddConstraint { constraint: TableConstraint::Unique(key), .. }
            if key.nulls_distinct != NullsDistinctOption::NotDistinct =>
        {
            AlterStep::AddUnique(key_columns(&key.columns)?)
        }
        AlterTableOperation::RenameColumn { old_column_name, new_column_name } => {
            AlterStep::RenameColumn(old_column_name, normalized(&new_column_name))
        }
        AlterTableOperation::RenameTable { table_name: RenameTableNameKind::To(name) } => {
            let Some(alone) = only_ident(&name) else {
                return plan_err!("cannot rename a table to {name}\nhelp: leave out the schema");
            };
            AlterStep::RenameTable(normalized(alone))
        }
        other => {
            return not_impl_err!(
                "ALTER TABLE ... {other}\n\
                 help: ALTER TABLE can add, drop, rename or alter a column, add a key, and rename the table"
            );
        }
    };
    Ok(vec![step])
}

fn column_step(
    name: Ident,
    operation: AlterColumnOperation,
    table: &ObjectName,
    statements: &mut Vec<Statement>,
) -> Result<AlterStep> {
    let definition = |data_type: DataType, default: Option<Expr>| {
        let option = |value| ColumnOptionDef { name: None, option: ColumnOption::Default(value) };
        let options = default.into_iter().map(option).collect();
        table_of(ColumnDef { name: quoted("altered"), data_type, options })
    };
    Ok(match operation {
        AlterColumnOperation::SetNotNull => AlterStep::SetNullable(name, false),
        AlterColumnOperation::DropNotNull => AlterStep::SetNullable(name, true),
        AlterColumnOperation::SetDefault { value } => {
            AlterStep::SetDefault(name, add(statements, definition(DataType::Text, Some(value))))
        }
        AlterColumnOperation::DropDefault => {
            AlterStep::SetDefault(name, add(statements, definition(DataType::Text, None)))
        }
        AlterColumnOperation::SetDataType { data_type, using, .. } => {
            let mut value = using.unwrap_or_else(|| Expr::Identifier(name.clone()));
            // Only a written cast checks a geometry's kind, and the syntax of JSON.
            if matches!(data_type, DataType::Custom(..) | DataType::JSON | DataType::JSONB) {
                value = cast(value, data_type.clone());
            }
            let target = unjoined(syntax::table(table.clone()));
            let (_, query) = rows_to_change(target, Vec::new(), None, vec![value])?;
            let definition = add(statements, definition(data_type, None));
            let query = add(statements, Statement::Query(Box::new(query)));
            AlterStep::SetType { name, definition, query }
        }
        other => {
            return not_impl_err!(
                "ALTER COLUMN {name} {other}\nhelp: a column's type, default and NOT NULL can be altered"
            );
        }
    })
}

fn add(statements: &mut Vec<Statement>, statement: Statement) -> StatementIndex {
    statements.push(statement);
    statements.len() - 1
}

/// The statement that creates a table of one column.
fn table_of(column: ColumnDef) -> Statement {
    let table = CreateTableBuilder::new(ObjectName::from(quoted("__altered")));
    Statement::CreateTable(table.columns(vec![column]).build())
}

fn key_columns(columns: &[IndexColumn]) -> Result<Vec<Ident>> {
    let name = |key: &IndexColumn| match &key.column.expr {
        Expr::Identifier(name) => Ok(name.clone()),
        other => plan_err!("a key takes names of columns, not {other}"),
    };
    columns.iter().map(name).collect()
}
