//! The session's own tables and views, as the catalog lists them.

use craton::{ColumnSummary, Session, TableSummary};

use super::Shared;
use super::snapshot::{Attribute, Key, Relation, qualified};
use crate::error::Result;
use crate::types::{Base, modifiers};

pub async fn relations(session: &Session, shared: &Shared) -> Result<Vec<Relation>> {
    let mut relations = Vec::new();
    for table in session.tables().await? {
        let key = |key: &craton::Key| Key {
            oid: shared.oid(&table.schema, &table.name, &format!("key {}", key.name)),
            name: key.name.clone(),
            is_primary: key.is_primary,
            columns: key.columns.clone(),
        };
        relations.push(Relation {
            is_view: table.is_view,
            is_temporary: table.is_temporary,
            is_writable: table.is_writable,
            rows: session.row_count(&table.schema, &table.name).await?,
            columns: table.columns.iter().map(|column| attribute(&table, column, shared)).collect(),
            keys: table.keys.iter().map(key).collect(),
            definition: table.view_sql,
            comment: table.comment,
            ..Relation::new(table.schema, table.name, shared)
        });
    }
    Ok(relations)
}

fn attribute(table: &TableSummary, column: &ColumnSummary, shared: &Shared) -> Attribute {
    let mut attribute = Attribute::of(&column.field);
    attribute.default.clone_from(&column.default);
    attribute.comment.clone_from(&column.comment);
    if let Some(length) = column.max_length.filter(|_| attribute.pg_type.is(Base::Text)) {
        attribute.pg_type = Base::Varchar.into();
        attribute.modifier = modifiers::of_varchar(length);
    }
    if column.is_serial {
        let name = craton_sql::sequence_name(&table.name, &attribute.name);
        let literal = qualified(&table.schema, &name).replace('\'', "''");
        attribute.default = Some(format!("nextval('{literal}'::regclass)"));
        attribute.sequence =
            Some((shared.oid(&table.schema, &table.name, &format!("sequence {name}")), name));
    }
    attribute
}
