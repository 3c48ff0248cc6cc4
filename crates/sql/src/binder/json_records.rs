//! `json_to_record` and `json_to_recordset`, whose alias lists the members to take and their types.

use craton_dialect::sets::as_json;
use craton_dialect::syntax::{call, cast, normalized, text};
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, FunctionArg, FunctionArgExpr, TableAlias, TableFactor,
};

use super::Binder;
use super::from::{binary, last_part};
use crate::syntax::{self, derived, named, number, qualified, table_alias, unjoined};

impl Binder<'_> {
    /// Makes a call of either function into a lateral subquery.
    pub(super) fn json_records_as_subquery(&mut self, factor: &mut TableFactor) -> Result<()> {
        let (name, args, alias) = match factor {
            TableFactor::Table { name, args: Some(args), alias, .. } => (name, &args.args, alias),
            TableFactor::Function { name, args, alias, .. } => (name, &*args, alias),
            _ => return Ok(()),
        };
        let name = last_part(name);
        let is_set = match as_json(&name).as_str() {
            "json_to_record" => false,
            "json_to_recordset" => true,
            _ => return Ok(()),
        };
        let ([FunctionArg::Unnamed(FunctionArgExpr::Expr(document))], Some(alias)) =
            (&args[..], alias.as_ref().filter(|alias| has_typed_columns(alias)))
        else {
            return plan_err!(
                "{name} takes one document, and an alias that lists its columns\n\
                 help: write {name}(document) AS t(id int, name text)"
            );
        };
        let own_type = if name.starts_with("jsonb") { DataType::JSONB } else { DataType::JSON };
        let document = cast(document.clone(), own_type);
        let objects = if is_set { call("json_array_elements", [document]) } else { document };
        let objects = syntax::select(vec![named(objects, "object")], Vec::new(), None);
        let inner = self.new_alias(&name);
        let object = || qualified(&inner, "object");

        let members = alias.columns.iter().filter_map(|column| {
            let key = normalized(&column.name);
            Some(named(member(object(), &key, column.data_type.clone()?), &key))
        });
        // This always holds, but fails for what is not an object, whose members would all be NULL.
        let key_count = call("coalesce", [call("len", [call("json_keys", [object()])]), number(0)]);
        let is_object = binary(key_count, BinaryOperator::GtEq, number(0));
        let rows = unjoined(derived(syntax::query(objects), Some(table_alias(&inner, &[]))));
        let records = syntax::select(members.collect(), vec![rows], Some(is_object));
        *factor = TableFactor::Derived {
            lateral: true,
            subquery: Box::new(syntax::query(records)),
            alias: Some(table_alias(&normalized(&alias.name), &[])),
            sample: None,
        };
        Ok(())
    }
}

fn has_typed_columns(alias: &TableAlias) -> bool {
    !alias.columns.is_empty() && alias.columns.iter().all(|column| column.data_type.is_some())
}

/// The member `key` of `object` as a `data_type`. It is NULL where it is missing, or JSON's `null`.
fn member(object: Expr, key: &str, data_type: DataType) -> Expr {
    let key = cast(text(key), DataType::Text);
    let value = if matches!(data_type, DataType::JSON | DataType::JSONB) {
        let json = binary(object, BinaryOperator::Arrow, key);
        call("nullif", [cast(json, DataType::Text), text("null")])
    } else {
        binary(object, BinaryOperator::LongArrow, key)
    };
    cast(value, data_type)
}
