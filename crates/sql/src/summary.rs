//! `SUMMARIZE`: a row of statistics for each column of a query.

use craton_dialect::DialectPlanner;
use craton_types::type_name;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::core::expr_fn::nullif;
use datafusion::functions_aggregate::approx_percentile_cont::approx_percentile_cont_udaf;
use datafusion::functions_aggregate::expr_fn::{approx_distinct, avg, count, max, min, stddev};
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, ident, lit};

/// The columns of a summary, which are DuckDB's.
pub(crate) const COLUMNS: [&str; 12] = [
    "column_name",
    "column_type",
    "min",
    "max",
    "approx_unique",
    "avg",
    "std",
    "q25",
    "q50",
    "q75",
    "count",
    "null_percentage",
];

/// The summary of `rows`, from one pass over them.
pub(crate) fn plan(rows: LogicalPlan, dialect: &DialectPlanner) -> Result<LogicalPlan> {
    let schema = std::sync::Arc::clone(rows.schema());
    let mut aggregates = vec![count(lit(1)).alias("rows")];
    let mut table: Vec<Vec<Expr>> = Vec::new();
    for (column, field) in schema.columns().into_iter().zip(schema.fields()) {
        let value = Expr::Column(column);
        let is_number = field.data_type().is_numeric();
        let is_plain = !field.data_type().is_nested() && !field.data_type().is_null();
        let number = cast(value.clone(), DataType::Float64);
        let mut aggregate = |applies: bool, call: Expr, to: DataType| -> Result<Expr> {
            if !applies {
                return Ok(lit(ScalarValue::try_new_null(&to)?));
            }
            let name = format!("aggregate {}", aggregates.len());
            aggregates.push(call.alias(&name));
            Ok(cast(ident(name), to))
        };
        let quartile =
            |share: f64| approx_percentile_cont_udaf().call(vec![number.clone(), lit(share)]);
        let as_text = dialect.plan_expr(cast(value.clone(), DataType::Utf8View), &schema);
        let rows = cast(ident("rows"), DataType::Float64);
        table.push(vec![
            lit(field.name()),
            lit(type_name(field.data_type())),
            aggregate(is_plain, min(value.clone()), DataType::Utf8View)?,
            aggregate(is_plain, max(value.clone()), DataType::Utf8View)?,
            aggregate(is_plain, approx_distinct(as_text.unwrap_or_default()), DataType::Int64)?,
            aggregate(is_number, avg(number.clone()), DataType::Float64)?,
            aggregate(is_number, stddev(number.clone()), DataType::Float64)?,
            aggregate(is_number, quartile(0.25), DataType::Float64)?,
            aggregate(is_number, quartile(0.5), DataType::Float64)?,
            aggregate(is_number, quartile(0.75), DataType::Float64)?,
            ident("rows"),
            lit(100.0)
                - lit(100.0) * aggregate(true, count(value), DataType::Float64)?
                    / nullif(rows, lit(0.0)),
        ]);
    }
    let summed = LogicalPlanBuilder::from(rows).aggregate(Vec::<Expr>::new(), aggregates)?;
    let mut lists = Vec::new();
    for (index, name) in COLUMNS.into_iter().enumerate() {
        lists.push(make_array(table.iter().map(|row| row[index].clone()).collect()).alias(name));
    }
    let columns = COLUMNS.map(datafusion::common::Column::new_unqualified).into();
    summed.project(lists)?.unnest_columns_with_options(columns, Default::default())?.build()
}
