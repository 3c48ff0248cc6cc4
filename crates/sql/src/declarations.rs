//! What `CREATE TABLE` declares besides names and types.
//!
//! Each rule is taken out of the statement or refused, so that DataFusion can ignore none.

use craton_dialect::syntax::normalized;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use datafusion::sql::sqlparser::ast::{
    CharacterLength, ColumnDef, ColumnOption, ConstraintCharacteristics, CreateTable, DataType,
    Expr, GeneratedAs, Ident, IndexColumn, NullsDistinctOption, SetExpr, Statement,
    TableConstraint, Value,
};

use crate::parser::parse_expression;
use crate::syntax::only_ident;

/// The rules of a new table.
#[derive(Debug, Clone, Default)]
pub struct Declaration {
    /// The rules of each declared column, in order.
    pub columns: Vec<DeclaredColumn>,
    /// The primary and unique keys.
    pub keys: Vec<DeclaredKey>,
}

/// The rules of one column.
#[derive(Debug, Clone, Default)]
pub struct DeclaredColumn {
    /// Whether it is `NOT NULL`.
    pub is_required: bool,
    /// The SQL of its default.
    pub default: Option<String>,
    /// How it numbers its rows, if it is a `serial` or an identity column.
    pub identity: Option<Identity>,
    /// The `n` of `varchar(n)`.
    pub max_length: Option<u32>,
}

/// When a column takes the next number of its sequence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Identity {
    /// When it is given no value.
    ByDefault,
    /// Always, so that it can be given no value.
    Always,
}

/// A primary key, a unique key or a unique index.
#[derive(Debug, Clone)]
pub struct DeclaredKey {
    /// The name that it was given.
    pub name: Option<String>,
    /// Its columns.
    pub columns: Vec<Ident>,
    /// Whether it is the primary key.
    pub is_primary: bool,
}

/// The `CREATE TABLE` that `statement` is, or that a `SELECT ... INTO` stands for.
pub fn created_table(statement: &Statement) -> Option<CreateTable> {
    match statement {
        Statement::CreateTable(table) => Some(table.clone()),
        Statement::Query(query) if matches!(&*query.body, SetExpr::Select(it) if it.into.is_some()) =>
        {
            let mut query = query.clone();
            let SetExpr::Select(select) = &mut *query.body else { return None };
            let into = select.into.take()?;
            Some(
                CreateTableBuilder::new(into.name)
                    .temporary(into.temporary)
                    .query(Some(query))
                    .build(),
            )
        }
        _ => None,
    }
}

impl Declaration {
    /// Takes the rules out of `table`, and makes each `serial` column an integer.
    pub fn take(table: &mut CreateTable) -> Result<Self> {
        let mut declaration = Self::default();
        for column in &mut table.columns {
            declaration.take_column(column)?;
        }
        for constraint in std::mem::take(&mut table.constraints) {
            declaration.keys.push(DeclaredKey::of(&constraint)?);
        }
        Ok(declaration)
    }

    fn take_column(&mut self, column: &mut ColumnDef) -> Result<()> {
        use DataType::{BigInt, Int, Int2, Int4, Int8, Integer, SmallInt};
        let mut declared = DeclaredColumn {
            identity: take_serial(&mut column.data_type),
            max_length: max_length(&column.data_type),
            ..DeclaredColumn::default()
        };
        let is_integer = matches!(
            column.data_type,
            SmallInt(_) | Int(_) | Integer(_) | BigInt(_) | Int2(_) | Int4(_) | Int8(_)
        );
        for rule in std::mem::take(&mut column.options) {
            let key = |is_primary| DeclaredKey {
                name: rule.name.as_ref().map(normalized),
                columns: vec![column.name.clone()],
                is_primary,
            };
            match &rule.option {
                ColumnOption::Null => {}
                ColumnOption::NotNull => declared.is_required = true,
                ColumnOption::Default(value) => declared.default = default_sql(value)?,
                ColumnOption::PrimaryKey(it) if is_immediate(it.characteristics) => {
                    self.keys.push(key(true))
                }
                ColumnOption::Unique(it) if is_immediate(it.characteristics) => {
                    self.keys.push(key(false))
                }
                ColumnOption::Generated {
                    generated_as,
                    sequence_options: Some(options),
                    generation_expr: None,
                    ..
                } if is_integer && options.is_empty() => {
                    let is_always = *generated_as == GeneratedAs::Always;
                    declared.identity =
                        Some(if is_always { Identity::Always } else { Identity::ByDefault });
                }
                other => return not_impl_err!("{other} on a column\nhelp: leave it out"),
            }
        }
        if declared.identity.is_some() && declared.default.is_some() {
            return plan_err!("the column {} has both a sequence and a default", column.name);
        }
        declared.is_required |= declared.identity.is_some();
        self.columns.push(declared);
        Ok(())
    }
}

impl DeclaredKey {
    /// The key that a table's constraint declares. Any other constraint is refused.
    pub(crate) fn of(constraint: &TableConstraint) -> Result<Self> {
        match constraint {
            TableConstraint::PrimaryKey(key) if is_immediate(key.characteristics) => {
                Self::new(key.name.as_ref(), &key.columns, true)
            }
            TableConstraint::Unique(key)
                if key.nulls_distinct == NullsDistinctOption::NotDistinct =>
            {
                not_impl_err!("{constraint}\nhelp: declare the columns NOT NULL")
            }
            TableConstraint::Unique(key) if is_immediate(key.characteristics) => {
                Self::new(key.name.as_ref(), &key.columns, false)
            }
            other => {
                not_impl_err!("{other} on a table\nhelp: leave it out, or declare a plain key")
            }
        }
    }

    pub(crate) fn new(
        name: Option<&Ident>,
        columns: &[IndexColumn],
        is_primary: bool,
    ) -> Result<Self> {
        let column = |key: &IndexColumn| match &key.column.expr {
            Expr::Identifier(name) => Ok(name.clone()),
            other => not_impl_err!("a key on {other}\nhelp: a key takes names of columns"),
        };
        let columns = columns.iter().map(column).collect::<Result<_>>()?;
        Ok(Self { name: name.map(normalized), columns, is_primary })
    }
}

/// Whether a key is to hold at the end of each statement, which is when keys are checked.
fn is_immediate(characteristics: Option<ConstraintCharacteristics>) -> bool {
    characteristics.is_none_or(|it| {
        it == ConstraintCharacteristics { deferrable: Some(false), ..Default::default() }
    })
}

/// The text by which a table keeps a default, unless that is NULL.
pub(crate) fn default_sql(value: &Expr) -> Result<Option<String>> {
    if matches!(value, Expr::Value(literal) if literal.value == Value::Null) {
        return Ok(None);
    }
    let sql = value.to_string();
    if parse_expression(&sql).is_ok_and(|again| again.to_string() == sql) {
        return Ok(Some(sql));
    }
    not_impl_err!("keeping the default {sql}\nhelp: write it in another way")
}

fn take_serial(data_type: &mut DataType) -> Option<Identity> {
    let DataType::Custom(name, _) = data_type else { return None };
    *data_type = match normalized(only_ident(name)?).as_str() {
        "smallserial" | "serial2" => DataType::SmallInt(None),
        "serial" | "serial4" => DataType::Int(None),
        "bigserial" | "serial8" => DataType::BigInt(None),
        _ => return None,
    };
    Some(Identity::ByDefault)
}

fn max_length(data_type: &DataType) -> Option<u32> {
    use DataType::{Char, CharVarying, Character, CharacterVarying, Varchar};
    let (Varchar(limit)
    | CharacterVarying(limit)
    | CharVarying(limit)
    | Char(limit)
    | Character(limit)) = data_type
    else {
        return None;
    };
    let CharacterLength::IntegerLength { length, .. } = limit.as_ref()? else { return None };
    u32::try_from(*length).ok()
}
