use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::sql::parser::Statement;

use super::{check, parse, state};
use crate::{bind_parameters, no_op_notice, parameter_names, parse_statements};

#[test]
fn other_engines_spellings_become_standard() {
    let cases = [
        ("FROM t", "SELECT * FROM t"),
        ("FROM t WHERE a > 1", "SELECT * FROM t WHERE a > 1"),
        ("SELECT name.lower().trim2('x') FROM t", "SELECT trim2(lower(name), 'x') FROM t"),
        ("SELECT public.ST_X(g) FROM t", "SELECT ST_X(g) FROM t"),
        ("SELECT 1 2", "error: end of statement"),
    ];
    check(&cases, |sql| Ok(parse(sql)?.ast.to_string()));
}

#[test]
fn a_script_is_cut_at_its_semicolons() {
    assert_eq!(parse_statements(";SELECT ';';; COPY t TO 'a.csv'; SELECT 2").unwrap().len(), 3);
}

#[test]
fn maintenance_statements_give_a_notice() {
    let cases = [
        ("ANALYZE t", "ANALYZE is not needed"),
        ("LOAD spatial", "spatial is built in, and need not be installed or loaded"),
        ("SELECT 1", ""),
        ("CREATE EXTENSION hstore", "error: the extension hstore"),
        ("CREATE UNIQUE INDEX i ON t (a)", ""),
    ];
    check(&cases, |sql| Ok(no_op_notice(&parse(sql)?.ast).unwrap_or_default().to_owned()));
}

#[test]
fn the_options_of_copy_are_typed() {
    let cases = [
        ("COPY t TO 'a' STORED AS csv", r#"[("format", Text("csv"))]"#),
        ("COPY t TO 'a' (HEADER)", r#"[("header", Boolean(true))]"#),
        ("COPY t TO 'a' WITH (header = false)", r#"[("header", Boolean(false))]"#),
        ("COPY t TO 'a' (compression none)", r#"[("compression", Text("none"))]"#),
        ("COPY t TO 'a' (rows => 2 * 50)", r#"[("rows", Integer(100))]"#),
        ("COPY t TO 'a' (by ['a,b'])", r#"[("by", List([Text("a,b")]))]"#),
        ("COPY t TO 'a' (by (a, b))", r#"[("by", List([Text("a"), Text("b")]))]"#),
        ("COPY t TO 'a' (tags {k: 1.5})", r#"[("tags", Struct([("k", Float(1.5))]))]"#),
        ("COPY t FROM 'a'", "error: TO"),
    ];
    let state = state();
    check(&cases, |sql| {
        Ok(format!("{:?}", parse(sql)?.copy_target.unwrap().evaluate_options(&state)?))
    });
}

#[test]
fn copy_may_be_explained() {
    let cases = [
        ("EXPLAIN COPY t TO 'a'", "false SELECT * FROM t TO a"),
        ("EXPLAIN ANALYZE COPY (SELECT 1) TO 'b' (header)", "true SELECT 1 TO b"),
        ("EXPLAIN FORMAT tree COPY 'x.csv' TO 'c'", "false SELECT * FROM 'x.csv' TO c"),
    ];
    check(&cases, |sql| {
        let parsed = parse(sql)?;
        let Statement::Explain(explain) = parsed.ast else { panic!("{sql} explains nothing") };
        let path = parsed.copy_target.unwrap().path;
        Ok(format!("{} {} TO {path}", explain.options.analyze, explain.statement))
    });
}

#[test]
fn a_parameter_becomes_a_literal() {
    let cases = [
        ("SELECT * FROM read($1)", "SELECT * FROM read('a.csv')"),
        ("SELECT $1", r#"SELECT 'a.csv' AS "$1""#),
        ("SELECT 1 WHERE $2", "error: no value for 2"),
    ];
    let path = ScalarValue::from("a.csv");
    let value_of = |name: &str| match name {
        "1" => Ok(&path),
        other => Err(plan_datafusion_err!("no value for {other}")),
    };
    check(&cases, |sql| {
        let mut statement = parse(sql)?;
        bind_parameters(&mut statement, &value_of)?;
        Ok(statement.ast.to_string())
    });
}

#[test]
fn parameters_are_found_wherever_they_can_be_bound() {
    let cases = [
        ("EXPLAIN SELECT $2, $1, $2", "1 2"),
        ("COPY (SELECT $a) TO 'x' (layer $b)", "a b"),
        ("PREPARE p AS SELECT $1", ""),
    ];
    check(&cases, |sql| Ok(Vec::from_iter(parameter_names(&parse(sql)?)).join(" ")));
}
