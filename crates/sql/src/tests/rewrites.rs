use datafusion::common::{Result, plan_datafusion_err};
use datafusion::sql::sqlparser::ast::{Ident, Statement};

use super::{check, check_rewrite, state, syntax_tree};
use crate::{
    Alteration, ChangedTable, Declaration, RowChange, fold_type_arguments, list_pivot_values,
    name_output_columns, pivot_values_query, place_named_arguments, resolve_aggregates,
    rewrite_geometry_casts,
};

#[test]
fn computed_columns_are_named_as_they_are_written() {
    let cases = [
        (
            "SELECT a, a + 1, a + 1 FROM t",
            r#"SELECT a, a + 1 AS "a + 1", a + 1 AS "a + 1_" FROM t"#,
        ),
        ("SELECT (f(g)).geom", r#"SELECT (f(g)).geom AS "geom""#),
        ("SELECT 1 UNION SELECT 2", r#"SELECT 1 AS "1" UNION SELECT 2"#),
    ];
    check_rewrite(&cases, |statement| {
        name_output_columns(statement);
        Ok(())
    });
}

#[test]
fn casts_to_geometry_become_calls() {
    let cases = [
        ("SELECT a::geometry", "SELECT ST_ToGeometry(a)"),
        ("SELECT TRY_CAST(a AS geography)", "SELECT ST_TryToGeography(a)"),
        ("SELECT a::geometry(Point)", "SELECT ST_RequireType(ST_ToGeometry(a), 'Point')"),
        ("SELECT a::box2d, a::INT", "SELECT box2d(a), a::INT"),
        ("SELECT a::geometry(Point, 1, 2)", "error: is not a type"),
    ];
    check_rewrite(&cases, rewrite_geometry_casts);
}

#[test]
fn named_arguments_take_their_positions() {
    let cases = [
        (
            "SELECT ST_ClusterDBSCAN(g, minpoints => 2, eps => 50) OVER ()",
            "SELECT ST_ClusterDBSCAN(g, 50, 2) OVER ()",
        ),
        ("SELECT ST_Point(1, z => 2)", "error: cannot place the arguments"),
        ("SELECT unknown(a => 1)", "SELECT unknown(a => 1)"),
    ];
    check_rewrite(&cases, place_named_arguments);
}

#[test]
fn a_constant_that_names_a_crs_is_folded() {
    let cases = [
        ("SELECT ST_SetSRID(g, 4000 + 326)", "SELECT ST_SetSRID(g, '4326')"),
        ("SELECT ST_Transform(g, ST_SRID(h))", "SELECT ST_Transform(g, h)"),
        ("SELECT ST_SetSRID(g, n + 1)", "SELECT ST_SetSRID(g, n + 1)"),
    ];
    let state = state();
    check_rewrite(&cases, |statement| {
        fold_type_arguments(statement, &state);
        Ok(())
    });
}

#[test]
fn a_list_of_a_group_becomes_an_aggregate() {
    let cases = [
        ("SELECT ST_Union(array_agg(g)) FROM t", "SELECT ST_Union_Agg(g) FROM t"),
        ("SELECT ST_ClusterDBSCAN(g, 1, 2) FROM t", "error: is a window function"),
    ];
    let state = state();
    check_rewrite(&cases, |statement| resolve_aggregates(statement, &mut state.clone()));
}

#[test]
fn a_pivot_without_values_asks_for_them() {
    let mut statement = syntax_tree("PIVOT t ON k USING sum(v)").unwrap();
    let query = pivot_values_query(&mut statement).unwrap().to_string();
    assert_eq!(query, r#"SELECT DISTINCT CAST(k AS TEXT) AS "value" FROM t WHERE k IS NOT NULL"#);
    list_pivot_values(&mut statement, &["a".to_owned()]);
    assert!(statement.to_string().contains("IN ('a')"), "{statement}");
    assert_eq!(pivot_values_query(&mut statement), None);
}

#[test]
fn serial_columns_become_integers_and_unenforced_rules_are_refused() {
    let cases = [
        ("CREATE TABLE t (id serial)", "CREATE TABLE t (id INT)"),
        ("CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY)", "CREATE TABLE t (id BIGINT)"),
        ("CREATE TABLE t (a INT CHECK (a > 0))", "error: CHECK (a > 0) on a column"),
    ];
    check_rewrite(&cases, |statement| {
        let Statement::CreateTable(table) = statement else { panic!("{statement}") };
        Declaration::take(table).map(drop)
    });
}

/// A table whose one column is `a`.
struct OneColumn;

impl ChangedTable for OneColumn {
    fn row_number(&self) -> &str {
        "n"
    }

    fn column_names(&self) -> Vec<&str> {
        vec!["a"]
    }

    fn position(&self, name: &Ident) -> Result<usize> {
        (name.value == "a").then_some(0).ok_or_else(|| plan_datafusion_err!("no column {name}"))
    }

    fn keys(&self) -> Vec<(&str, &[usize])> {
        Vec::new()
    }

    fn default_of(&self, _: usize) -> Option<&str> {
        Some("7")
    }

    fn sequence_of(&self, _: usize) -> Option<String> {
        None
    }
}

#[test]
fn a_change_is_a_query_of_its_rows() {
    let cases = [
        (
            "UPDATE t SET a = a + 1 WHERE b",
            r#"SELECT "t"."n" AS "__0", "t"."a" AS "__1", a + 1 AS "__2" FROM "__changed" AS "t" WHERE b"#,
        ),
        (
            "DELETE FROM t AS x USING u WHERE x.a = u.a",
            r#"SELECT "x"."n" AS "__0", "x"."a" AS "__1" FROM "__changed" AS x, u WHERE x.a = u.a"#,
        ),
        ("INSERT INTO t VALUES (1), (DEFAULT)", r#"INSERT INTO t ("a") VALUES (1), (7)"#),
        ("UPDATE t SET t.a = 1", "error: cannot set t.a"),
        ("DELETE FROM t USING u RETURNING *", "error: RETURNING the columns of other tables"),
    ];
    check(&cases, |sql| Ok(RowChange::of(&syntax_tree(sql)?, &OneColumn)?.0.to_string()));
}

#[test]
fn an_alteration_changes_types_before_it_adds_columns() {
    let sql = "ALTER TABLE t ADD COLUMN c INT, ALTER COLUMN a TYPE TEXT USING b";
    let definitions = Alteration::of(&syntax_tree(sql).unwrap(), &OneColumn).unwrap().definitions;
    let expected =
        [r#"CREATE TABLE "__altered" ("altered" TEXT)"#, r#"CREATE TABLE "__altered" (c INT)"#];
    assert_eq!(Vec::from_iter(definitions.iter().map(ToString::to_string)), expected);
}
