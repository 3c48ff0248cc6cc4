use async_trait::async_trait;
use craton_functions::expr::call as call_function;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident, lit};

use super::{csv, session_after, write_file};
use crate::{ArgumentKind, NamedOption, Parameter, PlanContext, Session, TableCall, TableFunction};

/// `pick(table, columns => list, constants => struct, within => geometry)`: the chosen columns of the
/// rows that lie within the geometry, and a column for each member of the struct.
struct Pick;

fn required<'a>(call: &'a TableCall, name: &str) -> Result<NamedOption<'a>> {
    call.option(name).ok_or_else(|| plan_datafusion_err!("pick needs the option {name}"))
}

#[async_trait]
impl TableFunction for Pick {
    fn names(&self) -> &[&str] {
        &["pick"]
    }

    fn argument_kind(&self, parameter: Parameter<'_>) -> ArgumentKind {
        match parameter {
            Parameter::Position(_) => ArgumentKind::Table,
            Parameter::Option(_) => ArgumentKind::Constant,
        }
    }

    async fn plan(&self, call: TableCall, _: &PlanContext<'_>) -> Result<LogicalPlan> {
        call.check_option_names(&["columns", "constants", "within"])?;
        let table = call.arguments[0].as_table().unwrap().clone();
        let area =
            call_function("st_geomfromwkb", vec![lit(required(&call, "within")?.geometry()?.wkb)]);
        let mut columns: Vec<_> =
            required(&call, "columns")?.texts()?.into_iter().map(ident).collect();
        for (name, value) in required(&call, "constants")?.members()? {
            columns.push(lit(value.as_integer::<i64>().unwrap()).alias(name));
        }
        let is_within = call_function("st_within", vec![ident("g"), area]);
        LogicalPlanBuilder::from(table).filter(is_within)?.project(columns)?.build()
    }
}

/// One row with the address that it was called on, for addresses that start with `echo://`.
struct Echo;

#[async_trait]
impl TableFunction for Echo {
    fn names(&self) -> &[&str] {
        &["echo"]
    }

    fn claims_address(&self, address: &str) -> bool {
        address.starts_with("echo://")
    }

    async fn plan(&self, call: TableCall, _: &PlanContext<'_>) -> Result<LogicalPlan> {
        LogicalPlanBuilder::empty(true)
            .project([lit(call.paths()?.join(" ")).alias("address")])?
            .build()
    }
}

#[tokio::test]
async fn a_users_function_takes_a_table_a_list_a_struct_and_a_geometry() {
    let session = Session::builder().table_function(Pick).build().unwrap();
    let sql = r#"
        WITH points AS (SELECT n AS "a,b", -n AS c, ST_Point(n, n) AS g FROM generate_series(1, 5) AS s(n))
        SELECT pick.* FROM pick(points, columns => ['a,b'], constants => {one: 1, two: 1 + 1},
                                within => ST_MakeEnvelope(1.5, 1.5, 3.5, 3.5))
        ORDER BY 1"#;
    let expected = "\"a,b\",one,two\n2,1,2\n3,1,2";
    assert_eq!(csv(&session, sql).await.unwrap(), expected);
    assert_eq!(csv(&session.sibling().unwrap(), sql).await.unwrap(), expected);

    let error = csv(&session, "FROM pick((SELECT 1), within => [1])").await.unwrap_err();
    assert_eq!(error.to_string(), r#"the option within must be a geometry, found "[1]""#);
}

#[tokio::test]
async fn a_users_function_may_claim_addresses() {
    let session = Session::builder().table_function(Echo).build().unwrap();
    for table in ["'echo://a'", "read('echo://a')", "echo('echo://a')"] {
        assert_eq!(csv(&session, &format!("FROM {table}")).await.unwrap(), "address\necho://a");
    }
}

#[tokio::test]
async fn the_members_of_a_list_reach_a_reader_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = write_file(folder.path(), "a.csv", "\"a,b\",x],a\n1,2,3\n");
    let sql = format!("DESCRIBE FROM read({path}, as_text => ['a,b', 'x]'])");
    let types = csv(&session_after(&[]).await, &sql).await.unwrap();
    assert_eq!(types, "column_name,data_type\n\"a,b\",VARCHAR\nx],VARCHAR\na,BIGINT");
}
