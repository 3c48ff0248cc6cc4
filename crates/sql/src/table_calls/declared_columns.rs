//! The options `columns`, `names` and `types` of DuckDB's `read_csv`, as a query around the call.
//!
//! A column that is declared as text is read as it is written. Any other is read as what it holds,
//! so that the file's own way with dates and decimals is followed, and is then cast.

use craton_dialect::syntax::{cast, normalized, text, text_of};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Array, DataType, Expr, FunctionArg, FunctionArgOperator, Ident, ReplaceSelectElement,
    ReplaceSelectItem, SelectItem, TableFactor, WildcardAdditionalOptions,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::arguments::as_option;
use crate::syntax::{
    derived, named, only_ident, query, quoted, select_from, star, table_alias, take_table,
};

/// Takes these options out of a call of `read_csv`, and puts the call in a query that obeys them.
pub(super) fn declare_columns(factor: &mut TableFactor) -> Result<()> {
    let TableFactor::Table { name, alias, args: Some(call), .. } = factor else { return Ok(()) };
    let Some(function) = only_ident(name).map(normalized) else { return Ok(()) };
    if !matches!(function.as_str(), "read_csv" | "read_csv_auto") {
        return Ok(());
    }
    let mut take = |names: &[&str]| {
        let is_named = |arg: &FunctionArg| {
            as_option(arg).is_some_and(|(name, _)| names.contains(&normalized(name).as_str()))
        };
        let arg = call.args.remove(call.args.iter().position(is_named)?);
        as_option(&arg).map(|(_, value)| value.clone())
    };
    let columns = take(&["columns"]).as_ref().map(typed_names).transpose()?;
    let names = take(&["names", "column_names"]).as_ref().map(texts).transpose()?;
    let types = take(&["types", "dtypes", "column_types"]).as_ref().map(typed_names).transpose()?;
    if columns.is_none() && names.is_none() && types.is_none() {
        return Ok(());
    }

    let own_names = columns.as_ref().map(|all| all.iter().map(|(name, _)| name.clone()).collect());
    let new_names: Vec<String> = own_names.or(names).unwrap_or_default();
    let says_header =
        call.args.iter().filter_map(as_option).any(|(name, _)| normalized(name) == "header");
    if !new_names.is_empty() && !says_header {
        return plan_err!(
            "{function} is given names for the columns, and the file's first line may be names too\n\
             help: add header = true to skip that line, or header = false to read it as a row"
        );
    }

    let is_whole = columns.is_some();
    let declared = columns.or(types).unwrap_or_default();
    let in_file = |name: &String| match new_names.iter().position(|new| new == name) {
        Some(index) => format!("#{}", index + 1),
        None => name.clone(),
    };
    let as_text: Vec<_> =
        declared.iter().filter(|(_, of)| is_text(of)).map(|(name, _)| in_file(name)).collect();
    if !as_text.is_empty() {
        let name = Ident::new("as_text");
        let arg =
            Expr::Array(Array { elem: as_text.into_iter().map(text).collect(), named: false })
                .into();
        call.args.push(FunctionArg::Named { name, arg, operator: FunctionArgOperator::RightArrow });
    }

    let outer = alias.replace(table_alias(&function, &new_names));
    let casts =
        declared.into_iter().map(|(name, of)| (cast(Expr::Identifier(quoted(&name)), of), name));
    let projection = if is_whole {
        casts.map(|(value, name)| named(value, &name)).collect()
    } else {
        vec![replacing(casts)]
    };
    let rows = query(select_from(projection, take_table(factor)));
    *factor = derived(rows, outer.or_else(|| Some(table_alias(&function, &[]))));
    Ok(())
}

fn is_text(of: &DataType) -> bool {
    matches!(of, DataType::Varchar(_) | DataType::Text | DataType::String(_) | DataType::Char(_))
}

/// `* REPLACE (value AS "name", ...)`
fn replacing(values: impl Iterator<Item = (Expr, String)>) -> SelectItem {
    let item = |(expr, name): (Expr, String)| {
        Box::new(ReplaceSelectElement { expr, column_name: quoted(&name), as_keyword: true })
    };
    let items: Vec<_> = values.map(item).collect();
    if items.is_empty() {
        return star();
    }
    let opt_replace = Some(ReplaceSelectItem { items });
    SelectItem::Wildcard(WildcardAdditionalOptions { opt_replace, ..Default::default() })
}

/// The members of `{'id': 'INTEGER', 'name': 'VARCHAR'}`.
fn typed_names(value: &Expr) -> Result<Vec<(String, DataType)>> {
    let refuse = || {
        plan_datafusion_err!(
            "{value} does not name columns and their types\nhelp: write {{'id': 'INTEGER', 'zip': 'VARCHAR'}}"
        )
    };
    let Expr::Dictionary(members) = value else { return Err(refuse()) };
    let parse = |of: &Expr| {
        let written = text_of(of).map_or_else(|| of.to_string(), str::to_owned);
        Parser::new(&GenericDialect).try_with_sql(&written).ok()?.parse_data_type().ok()
    };
    let members = members.iter().map(|it| Some((it.key.value.clone(), parse(&it.value)?)));
    members.collect::<Option<_>>().ok_or_else(refuse)
}

/// The members of `['id', 'name']`.
fn texts(value: &Expr) -> Result<Vec<String>> {
    let members = match value {
        Expr::Array(list) => list.elem.iter().map(|it| text_of(it).map(str::to_owned)).collect(),
        _ => None,
    };
    members.ok_or_else(|| plan_datafusion_err!("{value} is no list of names, as ['id', 'zip'] is"))
}
