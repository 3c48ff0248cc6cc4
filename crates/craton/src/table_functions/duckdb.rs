//! DuckDB's functions that read files, as calls of `read`.

use async_trait::async_trait;
use craton_types::{OptionValue, PlanContext, READ_FUNCTION, TableCall, TableFunction};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

type Options = Vec<(String, OptionValue)>;

/// `read_csv`, `read_parquet`, `ST_Read` and the like.
pub(crate) struct DuckDbReader;

#[async_trait]
impl TableFunction for DuckDbReader {
    fn names(&self) -> &[&str] {
        &[
            "parquet_scan",
            "read_csv",
            "read_csv_auto",
            "read_json",
            "read_json_auto",
            "read_ndjson",
            "read_ndjson_auto",
            "read_parquet",
            "read_xlsx",
            "st_read",
        ]
    }

    async fn plan(&self, call: TableCall, context: &PlanContext<'_>) -> Result<LogicalPlan> {
        let is_st_read = call.function == "st_read";
        let rows = context.plan(as_read(call)?).await?;
        if is_st_read { rename_geometry_to_geom(rows) } else { Ok(rows) }
    }
}

/// The call of `read` that does the same as `call`.
fn as_read(call: TableCall) -> Result<TableCall> {
    let implied: &[(&str, &str)] = match call.function.as_str() {
        "read_parquet" | "parquet_scan" => &[("format", "parquet")],
        "read_csv" | "read_csv_auto" => &[("format", "csv")],
        "read_json" | "read_json_auto" | "read_ndjson" | "read_ndjson_auto" => {
            &[("format", "json"), ("features", "false"), ("nested", "true")]
        }
        "read_xlsx" => &[("format", "xlsx")],
        _ => &[],
    };
    let mut options: Options =
        implied.iter().map(|&(name, value)| (name.to_owned(), value.into())).collect();
    for (name, value) in &call.options {
        options
            .extend(translate_option(name, value)?.map(|(name, value)| (name.to_owned(), value)));
    }
    Ok(TableCall { function: READ_FUNCTION.to_owned(), arguments: call.arguments, options })
}

/// One of DuckDB's options as one of `read`'s, or `None` if `read` does that anyway.
fn translate_option<'a>(
    name: &'a str,
    value: &OptionValue,
) -> Result<Option<(&'a str, OptionValue)>> {
    Ok(Some(match (name, value.as_text().unwrap_or_default().as_ref()) {
        ("delim" | "sep", _) => ("delimiter", value.clone()),
        ("decimal_separator", _) => ("decimal", value.clone()),
        ("sheet", _) => ("layer", value.clone()),
        ("filename", "true") => ("source_column", "filename".into()),
        ("filename" | "ignore_errors", "false") => return Ok(None),
        ("filename", _) => ("source_column", value.clone()),
        ("ignore_errors", "true") => ("on_error", "skip".into()),
        ("hive_partitioning" | "auto_detect", "true" | "1")
        | ("union_by_name" | "sample_size" | "compression" | "maximum_object_size", _)
        | ("format", "auto" | "array" | "newline_delimited" | "nd") => return Ok(None),
        ("spatial_filter" | "spatial_filter_box", _) => {
            return not_impl_err!("the option {name}\nhelp: filter with WHERE ST_Intersects(...)");
        }
        ("dateformat", "%d.%m.%Y" | "%d/%m/%Y" | "%d-%m-%Y") => ("dates", "dmy".into()),
        ("dateformat", "%m/%d/%Y" | "%m-%d-%Y") => ("dates", "mdy".into()),
        ("dateformat", "%Y-%m-%d") => ("dates", "iso".into()),
        ("all_varchar", "true" | "1") => ("as_text", "*".into()),
        ("all_varchar", "false" | "0") => return Ok(None),
        ("columns", _) => {
            return not_impl_err!(
                "the option {name} of this function\nhelp: cast in the select list"
            );
        }
        _ => (name, value.clone()),
    }))
}

/// `ST_Read` calls the geometry column `geom`.
fn rename_geometry_to_geom(rows: LogicalPlan) -> Result<LogicalPlan> {
    let columns = rows.schema().iter().map(|(table, field)| {
        let column = Expr::from((table, field));
        if field.name() == "geometry" {
            column.alias_qualified(table.cloned(), "geom")
        } else {
            column
        }
    });
    let columns: Vec<Expr> = columns.collect();
    LogicalPlanBuilder::from(rows).project(columns)?.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(pairs: &[(&str, OptionValue)]) -> Options {
        pairs.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect()
    }

    #[test]
    fn a_readers_options_become_those_of_read() {
        let nulls = OptionValue::List(vec!["n,a".into()]);
        let given = [
            ("sep", ";".into()),
            ("union_by_name", true.into()),
            ("filename", true.into()),
            ("nullstr", nulls.clone()),
        ];
        let read = as_read(TableCall { options: options(&given), ..TableCall::new("read_csv") });
        let expected = [
            ("format", "csv".into()),
            ("delimiter", ";".into()),
            ("source_column", "filename".into()),
            ("nullstr", nulls),
        ];
        assert_eq!(
            read.unwrap(),
            TableCall { options: options(&expected), ..TableCall::new("read") }
        );
    }
}
