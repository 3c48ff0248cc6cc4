//! Rewriting the syntax that belongs to PostgreSQL's catalog into what the engine plans.

use std::ops::ControlFlow;

use craton::{ROW_KEY, Statement};
use craton_dialect::syntax::{
    arguments, call, cast, name_of, normalized, take, text_of, unwrapped,
};
use craton_dialect::walk::Walk;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, ArrayElemTypeDef, BinaryOperator, DataType, Expr, ObjectName, SelectItem,
    SetExpr, Subscript, TableFactor, Value, VisitorMut,
};

use super::inner_mut;
use super::outputs::evident_type;
use super::tables::system_tables;
use super::template::{around, column_name, parse_expr};
use crate::catalog::{Needs, SystemTable, needs_of};
use crate::error::{Result, ServerError};
use crate::types::{Base, PgType, parse_tid};

/// The schemas in which PostgreSQL and PostGIS have their functions and types.
const BUILT_IN_SCHEMAS: [&str; 3] = ["pg_catalog", "public", "information_schema"];
/// The types of OID that are printed as the names of their objects.
const NAMED_OIDS: [&str; 3] = ["regclass", "regtype", "regnamespace"];

const BOX2D_TEXT: &str = "'BOX(' || ST_XMin($1) || ' ' || ST_YMin($1) || ',' || ST_XMax($1) || ' ' || ST_YMax($1) || ')'";
const BOX3D_TEXT: &str = "'BOX3D(' || ST_XMin($1) || ' ' || ST_YMin($1) || ' ' || ST_ZMin($1) || ',' \
    || ST_XMax($1) || ' ' || ST_YMax($1) || ' ' || ST_ZMax($1) || ')'";

/// Rewrites a statement, and gives what the catalog's functions that it calls need.
pub fn rewrite(statement: &mut Statement) -> Result<Vec<Needs>> {
    let Some(statement) = inner_mut(statement.ast_mut()) else { return Ok(Vec::new()) };
    let mut rewriter = Rewriter { tables: system_tables(statement), needs: Vec::new() };
    if let ControlFlow::Break(error) = statement.walk_mut(&mut rewriter) {
        return Err(error);
    }
    if let ast::Statement::Query(query) = statement {
        show_names(&mut query.body);
    }
    Ok(rewriter.needs)
}

struct Rewriter {
    /// The tables of the catalog that the statement reads.
    tables: Vec<&'static SystemTable>,
    needs: Vec<Needs>,
}

impl VisitorMut for Rewriter {
    type Break = ServerError;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<ServerError> {
        match factor {
            TableFactor::Table { name, args: args @ Some(_), .. } => {
                drop_schema(name);
                if name.to_string().eq_ignore_ascii_case("pg_get_keywords") {
                    *args = None;
                }
            }
            TableFactor::Function { name, .. } => drop_schema(name),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<ServerError> {
        if let ast::Statement::CreateTable(table) = statement {
            table.columns.iter_mut().for_each(|column| drop_type_schema(&mut column.data_type));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<ServerError> {
        match self.rewritten(expr) {
            Ok(Some(new)) => *expr = new,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        if let Expr::Function(function) = expr {
            self.needs.extend(needs_of(&name_of(function)));
        }
        ControlFlow::Continue(())
    }
}

impl Rewriter {
    /// Changes an expression whose operands are done, or gives the one that replaces it.
    fn rewritten(&self, expr: &mut Expr) -> Result<Option<Expr>> {
        match expr {
            Expr::Identifier(name) if name.quote_style.is_none() => {
                let name = normalized(name);
                return Ok(["current_schema", "current_role"]
                    .contains(&&*name)
                    .then(|| call(&name, [])));
            }
            Expr::Collate { expr: value, collation }
                if collation.to_string().to_lowercase().ends_with("default") =>
            {
                return Ok(Some(take(value)));
            }
            Expr::Function(function) => return self.rewritten_call(function),
            Expr::Cast { expr: value, data_type, .. } => {
                return self.rewritten_cast(value, data_type);
            }
            Expr::BinaryOp { left, op, right } => {
                if let BinaryOperator::PGCustomBinaryOperator(parts) = op
                    && let Some(symbol) = parts.last()
                    && let Expr::BinaryOp { op: plain, .. } = parse_expr(&format!("a {symbol} b"))?
                {
                    *op = plain;
                }
                self.type_constant(left, right)?;
                self.type_constant(right, left)?;
            }
            Expr::InList { expr: value, list, .. } => {
                list.iter_mut().try_for_each(|member| self.type_constant(value, member))?;
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                // The subscripts of an `int2vector` start at 0.
                if let [before @ .., AccessExpr::Subscript(Subscript::Index { index })] =
                    &mut access_chain[..]
                {
                    let column =
                        if let [.., AccessExpr::Dot(last)] = before { &*last } else { &**root };
                    if self.has_type(column, Base::Int2Vector) {
                        *index = around("($1) + 1", take(index))?;
                    }
                }
            }
            Expr::Case { operand: None, conditions, else_result, .. } => {
                conditions.retain(|branch| !self.is_never_true(&branch.condition));
                if conditions.is_empty() {
                    return Ok(Some(
                        else_result.take().map_or(Expr::value(Value::Null), |result| *result),
                    ));
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// Whether `expr` is a column that has this type in the catalog.
    fn has_type(&self, expr: &Expr, base: Base) -> bool {
        let name = (!self.tables.is_empty()).then(|| column_name(expr)).flatten();
        name.is_some_and(|name| {
            self.tables.iter().any(|table| table.type_of(&name) == Some(base.into()))
        })
    }

    /// Whether a condition asks for a type that is not a base type, of which the catalog has none.
    /// Drivers follow domains with correlated recursive queries, which the engine cannot plan.
    fn is_never_true(&self, condition: &Expr) -> bool {
        let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = unwrapped(condition) else {
            return false;
        };
        column_name(left).as_deref() == Some("typtype")
            && self.has_type(left, Base::Char)
            && text_of(right).is_some_and(|kind| kind != "b")
    }

    /// Reads a constant that stands beside a row key or a `regproc` as a value of that type.
    fn type_constant(&self, column: &Expr, constant: &mut Expr) -> Result<()> {
        if let Some(text) = text_of(constant).filter(|text| text.starts_with('('))
            && is_row_key(column)
        {
            *constant = tid(text)?;
        } else if self.has_type(column, Base::Regproc) && constant.to_string() == "0" {
            *constant = craton_dialect::syntax::text("-");
        }
        Ok(())
    }

    fn rewritten_call(&self, function: &mut ast::Function) -> Result<Option<Expr>> {
        drop_schema(&mut function.name);
        let name = name_of(function);
        let whole = |function: &ast::Function| Expr::Function(function.clone());
        let mut arguments = arguments(function);
        let Some(first) = arguments.first_mut() else { return Ok(None) };
        let template = match name.as_str() {
            "boolout" => "CASE $1 WHEN true THEN 't' WHEN false THEN 'f' END",
            "array_out" => "CAST($1 AS text)",
            "_pg_expandarray" => "unnest(pg_numbered_members($1))",
            "generate_subscripts" | "array_lower" | "array_upper"
                if self.has_type(first, Base::Int2Vector) =>
            {
                return around("($1 - 1)", whole(function)).map(Some);
            }
            // The engine knows a sequence by its name.
            "nextval" | "setval" | "currval" => {
                if let Some(sequence) = craton_dialect::syntax::argument_of("regclass", first) {
                    **first = take(sequence);
                }
                return Ok(None);
            }
            _ => return Ok(None),
        };
        around(template, take(first)).map(Some)
    }

    fn rewritten_cast(&self, value: &mut Expr, data_type: &mut DataType) -> Result<Option<Expr>> {
        drop_type_schema(data_type);
        let name = data_type.to_string().to_lowercase();
        if NAMED_OIDS.contains(&name.as_str()) {
            return Ok(Some(call(&name, [take(value)])));
        }
        let Some(target) = PgType::named(&name) else { return Ok(None) };
        let template = match target.base {
            Base::Oid if target.is_array => "CAST($1 AS bigint[])",
            Base::Name | Base::Char | Base::Uuid if target.is_array => "CAST($1 AS text[])",
            _ if target.is_array => return Ok(None),
            Base::Oid => "CAST($1 AS bigint)",
            Base::Tid if let Some(text) = text_of(value) => return tid(text).map(Some),
            Base::Tid => "$1",
            Base::Uuid => "uuid_in($1)",
            Base::Regproc => "regexp_replace($1, '^pg_catalog[.]', '')",
            Base::Char => "left(CAST($1 AS text), 1)",
            Base::Text | Base::Name | Base::Varchar if named_oid(value).is_some() => {
                show_name(value);
                "$1"
            }
            Base::Text | Base::Name | Base::Varchar => {
                match evident_type(value).map(|it| it.base) {
                    Some(Base::Box2d) => BOX2D_TEXT,
                    Some(Base::Box3d) => BOX3D_TEXT,
                    _ if is_row_key(value) => "'(' || $1 / 65536 || ',' || $1 % 65536 || ')'",
                    _ if self.has_type(value, Base::Int2Vector) => "array_to_string($1, ' ')",
                    _ if target.is(Base::Name) => {
                        return Ok(Some(cast(take(value), DataType::Text)));
                    }
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        around(template, take(value)).map(Some)
    }
}

fn is_row_key(expr: &Expr) -> bool {
    column_name(expr).as_deref() == Some(ROW_KEY)
}

/// The row key that a `tid` stands for.
fn tid(text: &str) -> Result<Expr> {
    let invalid = || {
        ServerError::new("22P02", format!("{text:.60?} is not a tid\nhelp: write one as '(0,1)'"))
    };
    Ok(Expr::value(Value::Number(parse_tid(text).ok_or_else(invalid)?.to_string(), false)))
}

fn drop_schema(name: &mut ObjectName) {
    if let [schema, _] = &name.0[..]
        && schema.as_ident().is_some_and(|schema| BUILT_IN_SCHEMAS.contains(&&*normalized(schema)))
    {
        name.0.remove(0);
    }
}

/// Makes `pg_catalog.text` into `text`, which the parser knows as a type of its own.
fn drop_type_schema(data_type: &mut DataType) {
    match data_type {
        DataType::Array(ArrayElemTypeDef::SquareBracket(member, _)) => drop_type_schema(member),
        DataType::Custom(name, _) if name.0.len() == 2 => {
            drop_schema(name);
            let parse = |sql: &str| -> Result<DataType, DataFusionError> {
                Ok(craton_dialect::parser(sql)?.parser.parse_data_type()?)
            };
            // A name that cannot be parsed again is left for the engine to refuse.
            if let Ok(plain) = parse(&data_type.to_string()) {
                *data_type = plain;
            }
        }
        _ => {}
    }
}

/// The type of `expr`, if that is `regclass` or its like.
fn named_oid(expr: &Expr) -> Option<&'static str> {
    let Expr::Function(function) = unwrapped(expr) else { return None };
    let name = name_of(function);
    NAMED_OIDS.into_iter().find(|of_type| *of_type == name.trim_start_matches("to_"))
}

/// Makes a `regclass` or its like into the name of its object.
fn show_name(expr: &mut Expr) {
    if let Some(of_type) = named_oid(expr) {
        *expr = call(&format!("{of_type}out"), [take(expr)]);
    }
}

/// Does as [`show_name`] to each column of a result.
fn show_names(body: &mut SetExpr) {
    match body {
        SetExpr::Select(select) => {
            for item in &mut select.projection {
                if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item
                {
                    show_name(expr);
                }
            }
        }
        SetExpr::Query(query) => show_names(&mut query.body),
        SetExpr::SetOperation { left, right, .. } => {
            [left, right].into_iter().for_each(|side| show_names(side))
        }
        _ => {}
    }
}
