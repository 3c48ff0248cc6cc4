//! The names and types of a result's columns, where PostgreSQL's differ from the engine's.
//!
//! The engine holds an `oid` as a `bigint` and a box as a polygon, and names a computed column by its
//! text. What the client should be told instead is read from the select list.

use std::collections::HashMap;

use craton_dialect::syntax::{name_of, normalized, take, unwrapped};
use craton_types::JsonType;
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, Expr, SelectItem, SetExpr};

use super::tables::system_tables;
use super::template::column_name;
use crate::catalog::{SystemTable, Table};
use crate::results::Column;
use crate::types::{Base, PgType, modifiers};

#[derive(Default)]
pub struct Outputs {
    /// The items of the select list that have an alias, by that.
    items: HashMap<String, Item>,
    /// The tables of the catalog that the query reads.
    system_tables: Vec<&'static SystemTable>,
}

struct Item {
    /// PostgreSQL's name for it, if the client gave it none.
    name: Option<String>,
    pg_type: Option<PgType>,
    /// The column that it shows unchanged, if any.
    source: Option<String>,
}

/// The select list that names the columns of a query.
fn select_list(statement: &ast::Statement) -> &[SelectItem] {
    let ast::Statement::Query(query) = statement else { return &[] };
    let mut body = &*query.body;
    loop {
        body = match body {
            SetExpr::Select(select) => return &select.projection,
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return &[],
        };
    }
}

impl Outputs {
    /// Reads the select list, and gives each computed column there the engine's name as its alias.
    pub fn of(statement: &mut parser::Statement) -> Self {
        let parser::Statement::Statement(statement) = statement else { return Self::default() };
        name_returned_columns(statement);
        let list = select_list(statement).iter();
        let were_unnamed: Vec<_> =
            list.map(|item| matches!(item, SelectItem::UnnamedExpr(_))).collect();
        craton_sql::name_output_columns(statement);
        let mut items = HashMap::new();
        for (item, was_unnamed) in select_list(statement).iter().zip(were_unnamed) {
            if let SelectItem::ExprWithAlias { expr, alias } = item {
                let name = was_unnamed.then(|| default_name(expr));
                let item = Item { name, pg_type: evident_type(expr), source: column_name(expr) };
                items.insert(normalized(alias), item);
            }
        }
        Self { items, system_tables: system_tables(statement) }
    }

    /// Describes an `exported` schema. `own` is the same with internal types, and `table` is the only
    /// one that the query reads, if there is such.
    pub fn columns(&self, exported: &Schema, own: &Schema, table: Option<&Table>) -> Vec<Column> {
        let describe = |(position, field): (usize, &std::sync::Arc<Field>)| {
            let item = self.items.get(field.name());
            let source = item.map_or(Some(field.name()), |item| item.source.as_ref());
            let own_json = own.fields().get(position).and_then(|own| JsonType::of(own.data_type()));
            let plain = if own_json == Some(JsonType::Jsonb) {
                Base::Jsonb.into()
            } else {
                PgType::of(field)
            };
            let declared =
                item.and_then(|item| item.pg_type).or_else(|| self.type_of_column(source?));
            let origin = table
                .zip(source)
                .and_then(|(table, name)| Some((table.oid, table.fields.find(name)?)));
            let modifier = match origin {
                Some((_, (_, stored))) => modifiers::of(stored),
                None if plain.is(Base::Numeric) => modifiers::of(field),
                None => modifiers::NONE,
            };
            Column {
                name: item
                    .and_then(|item| item.name.clone())
                    .unwrap_or_else(|| field.name().clone()),
                pg_type: declared.filter(|declared| declared.can_stand_for(plain)).unwrap_or(plain),
                modifier,
                origin: origin
                    .and_then(|(oid, (index, _))| Some((oid, i16::try_from(index + 1).ok()?))),
            }
        };
        exported.fields().iter().enumerate().map(describe).collect()
    }

    fn type_of_column(&self, name: &str) -> Option<PgType> {
        if name == craton::ROW_KEY {
            return Some(Base::Tid.into());
        }
        self.system_tables.iter().find_map(|table| table.type_of(name))
    }
}

/// Gives the computed columns of `RETURNING` the names that PostgreSQL does.
fn name_returned_columns(statement: &mut ast::Statement) {
    let items = match statement {
        ast::Statement::Insert(insert) => &mut insert.returning,
        ast::Statement::Update(update) => &mut update.returning,
        ast::Statement::Delete(delete) => &mut delete.returning,
        _ => return,
    };
    for item in items.iter_mut().flatten() {
        if let SelectItem::UnnamedExpr(expr) = item
            && column_name(expr).is_none()
        {
            let alias = ast::Ident::with_quote('"', default_name(expr));
            *item = SelectItem::ExprWithAlias { expr: take(expr), alias };
        }
    }
}

/// What PostgreSQL calls the column of an expression that has no alias.
fn default_name(expr: &Expr) -> String {
    let other = || match unwrapped(expr) {
        Expr::Cast { data_type, .. } => {
            Some(PgType::named(&data_type.to_string())?.base.info().name.to_owned())
        }
        Expr::Exists { .. } => Some("exists".to_owned()),
        Expr::Array(_) => Some("array".to_owned()),
        Expr::Interval(_) => Some("interval".to_owned()),
        Expr::Subquery(query) => match query.body.as_select()?.projection.first()? {
            SelectItem::UnnamedExpr(expr) => Some(default_name(expr)),
            SelectItem::ExprWithAlias { alias, .. } => Some(normalized(alias)),
            _ => None,
        },
        Expr::CompoundFieldAccess { root, access_chain } => {
            let mut fields = access_chain.iter().filter_map(|access| match access {
                ast::AccessExpr::Dot(field) => column_name(field),
                ast::AccessExpr::Subscript(_) => None,
            });
            fields.next_back().or_else(|| Some(default_name(root)))
        }
        _ => None,
    };
    craton_sql::alternate_name(expr).or_else(other).unwrap_or_else(|| "?column?".to_owned())
}

/// The type of an expression, if its outermost cast or call says what that is.
pub(super) fn evident_type(expr: &Expr) -> Option<PgType> {
    match unwrapped(expr) {
        Expr::Cast { data_type, .. } => PgType::named(&data_type.to_string()),
        Expr::Function(call) => match name_of(call).as_str() {
            "st_extent" | "st_estimatedextent" | "box2d" => Some(Base::Box2d.into()),
            "st_3dextent" | "box3d" => Some(Base::Box3d.into()),
            "gen_random_uuid" => Some(Base::Uuid.into()),
            _ => None,
        },
        _ => None,
    }
}
