//! Statements at and beyond the limits on their size, from a thread with a small stack.

use craton::{Frame, Session};

use crate::support::{run, session};

async fn with_table() -> Session {
    let session = session();
    run(&session, "CREATE TABLE t AS SELECT nullif(i, 2) AS x, i AS y FROM range(5) r(i)").await;
    session
}

/// `term` for each of 1 to `count`, which stands in for `#`, and the number before it for `@`.
fn series(term: &str, separator: &str, count: usize) -> String {
    let numbered = |i: usize| term.replace('#', &i.to_string()).replace('@', &(i - 1).to_string());
    (1..=count).map(numbered).collect::<Vec<_>>().join(separator)
}

fn nested(opening: &str, core: &str, closing: &str, count: usize) -> String {
    format!("{}{core}{}", series(opening, "", count), series(closing, "", count))
}

fn count_where(condition: &str) -> String {
    format!("SELECT count(*) FROM t WHERE {condition}")
}

fn sum_of(value: &str) -> String {
    format!("SELECT sum(v) FROM (SELECT {value} AS v FROM t)")
}

fn chained_tables(query: &str, count: usize) -> String {
    let tables = series(&format!("c# AS ({query})"), ", ", count);
    format!("WITH c0 AS (SELECT x FROM t), {tables} SELECT sum(x) FROM c{count}")
}

#[tokio::test]
async fn long_statements_give_the_answers_of_short_ones() {
    let session = with_table().await;
    let union =
        |operator| format!("SELECT count(*) FROM ({})", series("SELECT # % 9", operator, 100));
    let guarded = format!("{} AND x <> 0 AND 8 / x > 1", series("x <> -#", " AND ", 100));
    let recursive = format!(
        "WITH RECURSIVE r(n) AS ({} UNION ALL SELECT 0 FROM r WHERE n > 0) SELECT count(*) FROM r",
        series("SELECT #", " UNION ALL ", 100)
    );
    for (sql, answer) in [
        (count_where(&series("x = #", " OR ", 4900)), "3"),
        (count_where(&format!("NOT ({})", series("(x = # AND y > 1)", " OR ", 100))), "2"),
        (count_where(&series("x <> 2 * #", " AND ", 1000)), "3"),
        (count_where(&guarded), "3"),
        (count_where(&format!("x IN ({})", series("-y, #", ", ", 3000))), "4"),
        (
            count_where(&format!(
                "CASE {} WHEN y > 1 THEN true END",
                series("WHEN x = # THEN false", " ", 2000)
            )),
            "1",
        ),
        (union(" UNION ALL "), "100"),
        (union(" UNION "), "9"),
        (
            format!(
                "SELECT sum(v) FROM (SELECT 0 AS v UNION ALL {})",
                series("SELECT '1'", " UNION ALL ", 100)
            ),
            "100",
        ),
        (recursive, "200"),
        (sum_of(&nested("coalesce(", "x", ", y + #)", 40)), "11"),
        (sum_of(&nested("coalesce(1 + ", "x", ", 0)", 20)), "107"),
        (sum_of(&nested("coalesce(", "nullif(y, 4)", ", 8 / y)", 20)), "8"),
        (chained_tables("SELECT x + 1 AS x FROM c@", 100), "408"),
    ] {
        assert_eq!(run(&session, &sql).await, [answer], "{sql:.200}");
    }
}

#[tokio::test]
async fn the_longest_union_is_planned() {
    let sql = series("SELECT #", " UNION ALL ", 4990);
    assert_eq!(session().sql(&sql).await.unwrap().schema().unwrap().fields().len(), 1);
}

#[tokio::test]
async fn each_limit_is_refused_by_name() {
    let session = with_table().await;
    let many = series("x", ", ", 10_001);
    let row = series("x", ", ", 251);
    for (sql, limit) in [
        (count_where(&series("x = #", " OR ", 100_000)), "more than 5000 operators"),
        (format!("SELECT {many} FROM t"), "10000 items in one select list"),
        (format!("SELECT coalesce({many}) FROM t"), "10000 arguments"),
        (format!("SELECT 1 FROM t ORDER BY {many}"), "10000 keys in one ORDER BY"),
        (format!("SELECT 1 FROM t GROUP BY {many}"), "10000 keys in one GROUP BY"),
        (count_where(&format!("({many}) IS NULL")), "10000 values in one row"),
        (count_where(&format!("({row}) < ({row})")), "more than 250 values"),
        (format!("SELECT 1 FROM t GROUP BY CUBE({})", series("x + #", ", ", 13)), "12 keys"),
        (format!("SELECT 1 FROM {}", series("t t#", ", ", 257)), "256 tables"),
        (series("SELECT #", " EXCEPT ", 300), "250 set operations"),
        (sum_of(&nested("CASE WHEN ", "x", " > 1 THEN y END", 13)), "12 levels"),
        (chained_tables("SELECT x FROM c@", 1100), "2000 steps deep"),
        (chained_tables("SELECT x FROM c@ UNION ALL SELECT x FROM c@", 40), "100000 steps"),
    ] {
        let error = session.sql(&sql).await.err().unwrap().to_string();
        assert!(error.contains(limit), "{error}");
    }
}

#[tokio::test]
async fn a_condition_cannot_double_until_memory_runs_out() {
    let sql = chained_tables("SELECT x + x AS x FROM c@", 40) + " WHERE x > 1";
    let query = with_table().await.sql(&sql).await.unwrap();
    assert!(query.collect().await.unwrap_err().to_string().contains("over 300000 terms"));
}

#[tokio::test]
async fn views_and_frames_count_with_all_that_they_read() {
    let session = with_table().await;
    let deep = |table: &str| chained_tables("SELECT x FROM c@", 600).replace("FROM t", table);
    run(&session, &format!("CREATE VIEW v(x) AS {}", deep("FROM t"))).await;
    let error = session.sql(&deep("FROM v")).await.err().unwrap();
    assert!(error.to_string().contains("2000 steps deep"), "{error}");

    let statement = craton::Statement::parse("SELECT x FROM t").unwrap();
    let mut frame = Frame::sql(&session, statement, Vec::new()).await.unwrap();
    let error = loop {
        let step = craton::Statement::parse(&deep("FROM last").replace("sum(x)", "x")).unwrap();
        match Frame::sql(&session, step, vec![("last".to_owned(), frame)]).await {
            Ok(next) => frame = next,
            Err(error) => break error,
        }
    };
    assert!(error.to_string().contains("2000 steps deep"), "{error}");
}
