//! Naming a result's computed columns as the user wrote them.

use std::collections::HashSet;

use craton_dialect::syntax::{name_of, normalized};
use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, Ident, SelectItem, SetExpr, Statement};

/// Gives each unnamed expression of a query's select list its own SQL text as its name.
/// DataFusion's names spell out types and file paths, as in `sum(data/*.csv.x) + Int64(1)`.
pub fn name_output_columns(statement: &mut Statement) {
    let Statement::Query(query) = statement else { return };
    let mut body = &mut *query.body;
    let select = loop {
        body = match body {
            SetExpr::Select(select) => break select,
            SetExpr::Query(query) => &mut query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return,
        };
    };
    let mut taken = HashSet::new();
    for item in &mut select.projection {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let keeps_name = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
            || makes_several_columns(expr);
        if !keeps_name {
            let mut alias = last_field(expr).unwrap_or_else(|| own_text(expr));
            while !taken.insert(alias.clone()) {
                alias.push('_');
            }
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: Ident::with_quote('"', alias),
            };
        }
    }
}

/// The SQL of `expr`, unless that may hold a password or a token, which must not go into a file's header.
fn own_text(expr: &Expr) -> String {
    let text = expr.to_string();
    if may_hold_secret(&text) { "?column?".to_owned() } else { text }
}

/// Whether some SQL has a token, or a URL with a login or a query, which may be a signature.
pub fn may_hold_secret(sql: &str) -> bool {
    let mut urls = sql.split("://").skip(1).filter_map(|rest| rest.split('\'').next());
    urls.any(|url| url.contains(['@', '?'])) || sql.to_lowercase().contains("token =>")
}

/// Whether `expr` may make several columns, which one name cannot cover. `unnest` of a struct does.
pub(crate) fn makes_several_columns(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if name_of(call) == "unnest")
}

/// The name of the field that an expression such as `(ST_Dump(g)).geom` ends in.
pub(crate) fn last_field(expr: &Expr) -> Option<String> {
    let Expr::CompoundFieldAccess { access_chain, .. } = expr else { return None };
    let AccessExpr::Dot(Expr::Identifier(field)) = access_chain.last()? else { return None };
    Some(normalized(field))
}
