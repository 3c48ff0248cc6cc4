//! What `CREATE TABLE` may declare.

use craton_dialect::syntax::normalized;
use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    ColumnDef, ColumnOption, ColumnOptionDef, DataType, GeneratedAs, NullsDistinctOption,
    Statement, TableConstraint,
};

use crate::column_notes::Identity;
use crate::syntax::only_ident;

/// Makes each `serial` and identity column an integer that is `NOT NULL`, and returns their names.
pub fn take_identities(statement: &mut Statement) -> Vec<(String, Identity)> {
    let Statement::CreateTable(table) = statement else { return Vec::new() };
    let mut identities = Vec::new();
    for column in &mut table.columns {
        if let Some(identity) = take_identity(column) {
            column.options.push(ColumnOptionDef { name: None, option: ColumnOption::NotNull });
            identities.push((normalized(&column.name), identity));
        }
    }
    identities
}

/// A column that has a default too, or options for its sequence, is left to be refused.
fn take_identity(column: &mut ColumnDef) -> Option<Identity> {
    use DataType::{BigInt, Int, Int2, Int4, Int8, Integer, SmallInt};
    if column.options.iter().any(|rule| matches!(rule.option, ColumnOption::Default(_))) {
        return None;
    }
    if let DataType::Custom(name, _) = &column.data_type {
        let name = normalized(only_ident(name)?);
        column.data_type = match name.as_str() {
            "smallserial" | "serial2" => SmallInt(None),
            "serial" | "serial4" => Int(None),
            "bigserial" | "serial8" => BigInt(None),
            _ => return None,
        };
        return Some(Identity::ByDefault);
    }
    let is_integer = matches!(
        column.data_type,
        SmallInt(_) | Int(_) | Integer(_) | BigInt(_) | Int2(_) | Int4(_) | Int8(_)
    );
    let index = column.options.iter().position(|rule| {
        matches!(&rule.option, ColumnOption::Generated { sequence_options: Some(options), generation_expr: None, .. }
            if is_integer && options.is_empty())
    })?;
    Some(match column.options.remove(index).option {
        ColumnOption::Generated { generated_as: GeneratedAs::Always, .. } => Identity::Always,
        _ => Identity::ByDefault,
    })
}

/// Refuses the constraints of `CREATE TABLE` that DataFusion would accept and then ignore.
pub fn refuse_unenforced_rules(statement: &Statement) -> Result<()> {
    let Statement::CreateTable(table) = statement else { return Ok(()) };
    for rule in table.columns.iter().flat_map(|column| &column.options) {
        if let ColumnOption::Check(_) | ColumnOption::Generated { .. } | ColumnOption::Identity(_) =
            rule.option
        {
            return not_impl_err!("{} on a column\nhelp: leave it out", rule.option);
        }
    }
    for rule in &table.constraints {
        if matches!(rule, TableConstraint::Unique(key) if key.nulls_distinct == NullsDistinctOption::NotDistinct)
        {
            return not_impl_err!("{rule}\nhelp: declare the columns NOT NULL");
        }
    }
    Ok(())
}
