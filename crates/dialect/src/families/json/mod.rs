//! JSON: its two types, its operators, and its functions.
//!
//! The aggregates and the other spellings of these functions are among the [macros](crate::families::macros).

mod build;
mod document;
mod edit;
mod maps;
mod read;

use std::sync::Arc;

use craton_types::JsonType;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{DFSchema, Result, not_impl_err, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, SortExpr, TryCast, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, BinaryOperator};

pub(crate) use self::build::plan_feature;
use crate::families::arrays::{element_of, zone_of};
use crate::families::family::{Scope, TypeFamily};
use crate::kernel::untyped;
use crate::kernel::{Kernel, TEXT, register};
use crate::syntax::{call, cast, take};

static TO_JSON: Kernel = Kernel::placeholder("to_json(value)");

pub(crate) struct Json;

impl TypeFamily for Json {
    fn install(&self, builder: &mut SessionStateBuilder) {
        register(builder, &build::KERNELS);
        register(builder, &edit::KERNELS);
        register(builder, &maps::KERNELS);
        register(builder, &read::KERNELS);
        register(builder, &[&TO_JSON]);
        builder.analyzer_rules().get_or_insert_default().push(Arc::new(SortJsonByKeys));
    }

    fn rewrite_syntax(&self, expr: &mut ast::Expr) -> Result<()> {
        let ast::Expr::BinaryOp { left, op, right } = expr else { return Ok(()) };
        let (kernel, takes_array) = match op {
            BinaryOperator::Arrow => (&read::GET, false),
            BinaryOperator::LongArrow => (&read::GET_TEXT, false),
            BinaryOperator::HashArrow => (&read::GET, true),
            BinaryOperator::HashLongArrow => (&read::GET_TEXT, true),
            BinaryOperator::HashMinus => (&edit::DELETE_PATH, true),
            BinaryOperator::Question => (&read::HAS_ANY, false),
            BinaryOperator::QuestionPipe => (&read::HAS_ANY, true),
            BinaryOperator::QuestionAnd => (&read::HAS_ALL, true),
            _ => return Ok(()),
        };
        let mut selector = take(right);
        if takes_array {
            let texts = ArrayElemTypeDef::SquareBracket(Box::new(ast::DataType::Text), None);
            selector = cast(selector, ast::DataType::Array(texts));
        }
        *expr = call(kernel.name(), [take(left), selector]);
        Ok(())
    }

    fn plan_type(&self, sql_type: &ast::DataType) -> Result<Option<DataType>> {
        Ok(match sql_type {
            ast::DataType::JSON => Some(JsonType::Json.data_type()),
            ast::DataType::JSONB => Some(JsonType::Jsonb.data_type()),
            _ => None,
        })
    }

    fn plan_expr(&self, mut expr: Expr, scope: &Scope<'_>) -> Result<Expr> {
        let planned = match &mut expr {
            Expr::Cast(Cast { expr: value, field }) => plan_cast(value, field.data_type(), scope)?,
            Expr::TryCast(TryCast { field, .. }) if JsonType::of(field.data_type()).is_some() => {
                return not_impl_err!("TRY_CAST to JSON\nhelp: test the text with json_valid");
            }
            Expr::TryCast(TryCast { expr: value, field }) => {
                plan_cast(value, field.data_type(), scope)?
            }
            Expr::BinaryExpr(operation) => plan_operator(operation, scope),
            Expr::ScalarFunction(call) => plan_call(call, scope)?,
            Expr::InList(test) if json_of(&test.expr, scope).is_some() => {
                test.list.iter_mut().chain([&mut *test.expr]).for_each(replace_by_key);
                None
            }
            Expr::Between(test) if json_of(&test.expr, scope).is_some() => {
                [&mut *test.expr, &mut *test.low, &mut *test.high]
                    .into_iter()
                    .for_each(replace_by_key);
                None
            }
            Expr::AggregateFunction(call) => {
                let first = call.params.args.first();
                if matches!(call.func.name(), "min" | "max")
                    && first.is_some_and(|it| json_of(it, scope).is_some())
                {
                    return plan_err!(
                        "{} cannot take JSON\nhelp: take the value out with ->>, and cast it",
                        call.func.name()
                    );
                }
                if !call.params.distinct {
                    sort_by_keys(&mut call.params.order_by, scope.schema);
                }
                None
            }
            Expr::WindowFunction(call) => {
                sort_by_keys(&mut call.params.order_by, scope.schema);
                None
            }
            _ => None,
        };
        Ok(planned.unwrap_or(expr))
    }
}

fn json_of(expr: &Expr, scope: &Scope<'_>) -> Option<JsonType> {
    // Most operands are plainly something else, and finding a type takes time.
    if matches!(expr, Expr::BinaryExpr(_)) {
        return None;
    }
    JsonType::of(&scope.value_type(expr))
}

/// Gives the cast to JSON. The operand of a cast from JSON is made text in place.
fn plan_cast(value: &mut Expr, to: &DataType, scope: &Scope<'_>) -> Result<Option<Expr>> {
    let from = json_of(value, scope);
    let Some(to) = JsonType::of(to) else {
        if from.is_some() {
            *value = read::TEXT_OF.call([std::mem::take(value)]);
        }
        return Ok(None);
    };
    let mut value = std::mem::take(value);
    if from == Some(to) {
        return Ok(Some(value));
    }
    let given = scope.value_type(&value);
    if !given.is_string() && !given.is_null() {
        encode(&mut value, scope);
    }
    let kernel = if to == JsonType::Json { &edit::JSON_IN } else { &edit::JSONB_IN };
    Ok(Some(kernel.call([value])))
}

fn plan_operator(operation: &mut BinaryExpr, scope: &Scope<'_>) -> Option<Expr> {
    use Operator::*;
    let BinaryExpr { left, op, right } = operation;
    match op {
        StringConcat => concatenate(left, right, scope),
        Minus if json_of(left, scope).is_some() => {
            Some(edit::DELETE.call([left, right].map(|operand| std::mem::take(&mut **operand))))
        }
        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
            if json_of(left, scope).or_else(|| json_of(right, scope)).is_some() =>
        {
            replace_by_key(left);
            replace_by_key(right);
            None
        }
        _ => None,
    }
}

/// `||` merges two `jsonb`, of which one may be a quoted literal. Any other operands join as texts.
fn concatenate(left: &Expr, right: &Expr, scope: &Scope<'_>) -> Option<Expr> {
    let operands = [left, right];
    let is_jsonb = |operand: &Expr| json_of(operand, scope) == Some(JsonType::Jsonb);
    let merges = operands.into_iter().any(is_jsonb)
        && operands.into_iter().all(|it| is_jsonb(it) || untyped(it).is_some());
    merges.then(|| edit::CONCATENATE.call(operands.map(Expr::clone)))
}

fn plan_call(call: &mut ScalarFunction, scope: &Scope<'_>) -> Result<Option<Expr>> {
    let is_document = |it: &Expr| {
        json_of(it, scope).is_some() || (scope.value_type(it).is_string() && untyped(it).is_none())
    };
    let is_array = |it: &Expr| element_of(&scope.value_type(it)).is_some();
    match (call.func.name(), &mut call.args[..]) {
        ("concatenate", [left, right]) => return Ok(concatenate(left, right, scope)),
        ("array_includes", [map, _]) if matches!(scope.value_type(map), DataType::Map(..)) => {
            encode(map, scope);
            return Ok(Some(read::CONTAINS.call(std::mem::take(&mut call.args))));
        }
        ("array_includes", [a, b])
            if !is_array(a) && !is_array(b) && (is_document(a) || is_document(b)) =>
        {
            return Ok(Some(read::CONTAINS.call(std::mem::take(&mut call.args))));
        }
        ("to_json", [value]) => {
            encode(value, scope);
            return Ok(Some(edit::JSON_IN.call([std::mem::take(value)])));
        }
        ("json_build_array", values) => values.iter_mut().for_each(|value| encode(value, scope)),
        ("json_build_object", args) => {
            for pair in args.chunks_exact_mut(2) {
                scope.convert(&mut pair[0], &TEXT)?;
                encode(&mut pair[1], scope);
            }
        }
        // To PostgreSQL this is a key, and to DuckDB a path. Only DuckDB takes text or a struct here.
        ("json_get" | "json_get_text", [document, key])
            if let Some(path) =
                untyped(key).filter(|it| it.starts_with("$.") || it.starts_with("$[")) =>
        {
            if json_of(document, scope).is_some() {
                return plan_err!(
                    "'{path}' could be a key or a path\nhelp: for a path use json_extract_string, and for a key write '{path}'::text"
                );
            }
            *key = make_array(path_steps(path)?.into_iter().map(lit).collect());
            return plan_call(call, scope);
        }
        ("json_get_text" | "json_has_any", [map, key])
            if maps::is_of_texts(&scope.value_type(map)) && scope.value_type(key).is_string() =>
        {
            let kernel =
                if call.func.name() == "json_get_text" { &maps::TEXT_AT } else { &maps::CONTAINS };
            return Ok(Some(kernel.call(std::mem::take(&mut call.args))));
        }
        // The operators also look into a struct, a map or a list.
        ("json_get" | "json_get_text" | "json_has_any" | "json_has_all", [nested, _])
            if scope.value_type(nested).is_nested() =>
        {
            encode(nested, scope);
        }
        _ => {}
    }
    Ok(None)
}

/// The steps of one of DuckDB's paths, such as `$.a[0].b` or `/a/0/b`.
pub(crate) fn path_steps(path: &str) -> Result<Vec<&str>> {
    if path.contains(['*', '"', '#', '~']) || path.contains("..") {
        return not_impl_err!("the JSON path {path}\nhelp: take one step at a time with ->");
    }
    let separators: &[char] = if path.starts_with('/') { &['/'] } else { &['.', '[', ']'] };
    Ok(path[1..].split(separators).filter(|step| !step.is_empty()).collect())
}

/// Makes a value JSON, unless it is JSON or text that is marked as such.
fn encode(value: &mut Expr, scope: &Scope<'_>) {
    let is_marked =
        |it: &Expr| it.to_field(scope.schema).is_ok_and(|(_, field)| JsonType::is_marked(&field));
    if json_of(value, scope).is_some() || is_marked(value) {
        return;
    }
    // A struct does not keep the marks of the columns that it is made of.
    if let Expr::ScalarFunction(row) = value
        && row.name() == "named_struct"
    {
        for member in row.args.iter_mut().filter(|member| is_marked(member)) {
            *member = edit::JSON_IN.call([std::mem::take(member)]);
        }
    }
    *value = build::ENCODE.call([std::mem::take(value), zone_of(scope)]);
}

fn replace_by_key(json: &mut Expr) {
    *json = read::KEY.call([std::mem::take(json)]);
}

/// Makes each key that is JSON sort by its value, and not by its text. Returns whether any key was
/// JSON.
fn sort_by_keys(keys: &mut [SortExpr], schema: &DFSchema) -> bool {
    let is_json =
        |key: &&mut SortExpr| key.expr.get_type(schema).is_ok_and(|it| JsonType::of(&it).is_some());
    keys.iter_mut().filter(is_json).map(|key| replace_by_key(&mut key.expr)).count() > 0
}

#[derive(Debug)]
struct SortJsonByKeys;

impl AnalyzerRule for SortJsonByKeys {
    fn name(&self) -> &str {
        "sort_json_by_keys"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|mut node| {
            let has_changed = match &mut node {
                LogicalPlan::Sort(sort) => sort_by_keys(&mut sort.expr, sort.input.schema()),
                _ => false,
            };
            Ok(Transformed::new_transformed(node, has_changed))
        })
        .data()
    }
}
