//! Naming a result's computed columns as the user wrote them.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{Expr, Ident, SelectItem, SetExpr, Statement};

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
        let text = expr.to_string();
        // `unnest` of a struct makes several columns, which one name cannot cover.
        let keeps_name = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
            || text.to_ascii_lowercase().starts_with("unnest(");
        if !keeps_name {
            let mut alias = text;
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
