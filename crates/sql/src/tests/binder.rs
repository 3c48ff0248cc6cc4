use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};

use super::{check, check_rewrite, state, syntax_tree};
use crate::{Catalog, bind_names, uses_every_column};

/// Binds each statement over the tables `t (id, Name)`, `u (id, size)` and `twins (Ab, aB)`.
#[track_caller]
fn check_binding(cases: &[(&str, &str)]) {
    let mut catalog = Catalog::new(&state());
    for (table, columns) in [("t", ["id", "Name"]), ("u", ["id", "size"]), ("twins", ["Ab", "aB"])]
    {
        let fields = columns.map(|name| Field::new(name, DataType::Int64, true));
        catalog.tables.insert(table.into(), Arc::new(Schema::new(fields.to_vec())));
    }
    check_rewrite(cases, |statement| bind_names(statement, &catalog).map(drop));
}

#[test]
fn a_name_is_quoted_as_its_column_is_spelled() {
    check_binding(&[
        ("SELECT name, t.ID FROM t", r#"SELECT "Name", "t"."id" FROM t"#),
        ("SELECT aB FROM twins", r#"SELECT "aB" FROM twins"#),
        ("SELECT ab FROM twins", r#"error: ab could be column "Ab" or "aB""#),
        ("SELECT id FROM t, u", "error: the column id is ambiguous"),
    ]);
}

#[test]
fn using_and_natural_become_on() {
    let merged = r#"SELECT "t"."id", "t"."Name", "u"."size" FROM t JOIN u ON "t"."id" = "u"."id""#;
    check_binding(&[
        ("SELECT * FROM t JOIN u USING (id)", merged),
        ("SELECT * FROM t NATURAL JOIN u", merged),
        (
            "SELECT * FROM t JOIN u USING (size)",
            "error: the left side of the join has no column size",
        ),
    ]);
}

#[test]
fn a_subquery_never_shares_a_table_name_with_the_query_around_it() {
    check_binding(&[
        (
            "SELECT id FROM t WHERE EXISTS (SELECT t.id FROM t)",
            r#"SELECT "id" FROM t WHERE EXISTS (SELECT "t__1"."id" FROM t AS "t__1")"#,
        ),
        (
            "SELECT id FROM t WHERE EXISTS (SELECT id FROM u WHERE size = name)",
            r#"SELECT "id" FROM t WHERE EXISTS (SELECT "id" FROM u WHERE "size" = "t"."Name")"#,
        ),
    ]);
}

#[test]
fn aliases_and_columns_take_turns_as_in_postgresql() {
    check_binding(&[
        ("SELECT size AS id FROM u ORDER BY id", r#"SELECT "size" AS id FROM u ORDER BY 1"#),
        ("SELECT size AS id FROM u GROUP BY id", r#"SELECT "size" AS id FROM u GROUP BY "id""#),
        ("SELECT size AS s FROM u WHERE s > 1", r#"SELECT "size" AS s FROM u WHERE ("size") > 1"#),
        ("SELECT random() AS r FROM u WHERE r > 1", "error: the alias r cannot be used"),
    ]);
}

#[test]
fn shorthands_are_written_out() {
    check_binding(&[
        ("SELECT id FROM t FETCH FIRST 2 ROWS ONLY", r#"SELECT "id" FROM t LIMIT 2"#),
        ("SELECT id FROM t ORDER BY id FETCH FIRST 2 ROWS WITH TIES", "error: FETCH with TIES"),
        (
            "SELECT sum(size) OVER w AS s FROM u WINDOW w AS (ORDER BY id)",
            r#"SELECT sum("size") OVER (ORDER BY "id") AS s FROM u"#,
        ),
        ("SELECT sum(size) OVER v FROM u", "error: there is no window v"),
        ("SELECT COLUMNS('^s') + 1 FROM u", r#"SELECT "u"."size" + 1 AS "size" FROM u"#),
    ]);
}

#[test]
fn implicit_uses_of_columns_are_found() {
    let cases = [
        ("SELECT a FROM (SELECT * FROM t)", "true"),
        ("SELECT a FROM t NATURAL JOIN u", "true"),
        ("SELECT row_to_json(t) FROM t", "true"),
        ("SELECT a, count(*) FROM t JOIN u USING (a)", "false"),
    ];
    check(&cases, |sql| Ok(uses_every_column(&syntax_tree(sql)?).to_string()));
}
