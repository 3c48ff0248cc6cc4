"""Plain SQL under a memory limit that its rows do not fit in. DuckDB gives the expected answers."""

import json
import math
import re
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy
import pyarrow
import pyarrow.parquet
import pytest
from endings import is_spilling, wait_for

ROWS = 3000
LIMIT = ("--memory-limit", "64KB")
# With small batches, a few thousand rows go through as many steps as millions do.
SETUP = "SET datafusion.execution.batch_size = 100;"
THREADS = pytest.mark.parametrize("threads", [1, 3])


def write_table(name, seed):
    random = numpy.random.default_rng(seed)
    ids = random.permutation(ROWS)
    columns = {
        "id": ids,
        "key": pyarrow.array(random.integers(ROWS, size=ROWS), mask=ids % 20 == 0),
        "skewed": numpy.where(ids % 10 == 0, ids, 7),
        "kind": pyarrow.array(ids % 2, mask=ids % 3 == 0),
        "amount": pyarrow.array(random.integers(2000, size=ROWS) / 4, mask=ids % 7 == 0),
        "name": [f"a text that no view holds: {n}" for n in random.integers(ROWS, size=ROWS)],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), name, row_group_size=500)


@pytest.fixture(autouse=True)
def tables(craton):
    write_table("a.parquet", 1)
    write_table("b.parquet", 2)


def with_paths(sql):
    return sql.format(a="'a.parquet'", b="'b.parquet'")


def limited(craton, sql, threads):
    words = ["sql", *LIMIT, "--threads", threads, "--format", "jsonl"]
    lines = craton.run(*words, SETUP + with_paths(sql)).stdout.splitlines()
    return [tuple(json.loads(line).values()) for line in lines]


def is_same(one, other):
    if isinstance(one, float) and other is not None:
        return math.isclose(one, other, rel_tol=1e-12, abs_tol=1e-12)
    return one == other


def check(craton, sql, threads, operator, *, is_ordered=False, setup="", like=None):
    """`sql` gives what DuckDB gives for `like` or else for the same text, and `operator` spills."""
    *rows, (_, plan) = limited(craton, f"{setup} {sql}; EXPLAIN ANALYZE {sql}", threads)
    expected = duckdb.sql(with_paths(like or sql)).fetchall()
    if not is_ordered:
        rows, expected = (
            sorted(it, key=lambda row: [(value is None, value) for value in row])
            for it in (rows, expected)
        )
    assert len(rows) == len(expected) > 0
    for row, other in zip(rows, expected, strict=True):
        assert all(map(is_same, row, other)), (row, other)
    assert re.search(rf"{operator}.* spilled_rows=[1-9]", plan), plan


SMALL_SIDE_LIMIT = "SET datafusion.optimizer.hash_join_single_partition_threshold{} = {};"
MODES = {
    "partitioned": (3, SMALL_SIDE_LIMIT.format("", 0) + SMALL_SIDE_LIMIT.format("_rows", 0)),
    "shared": (3, SMALL_SIDE_LIMIT.format("", 10**9) + SMALL_SIDE_LIMIT.format("_rows", 10**9)),
}
CONDITIONS = {
    "keys": "a.key = b.key AND a.name < b.name",
    "skewed": "a.skewed = b.id AND a.id % 3 <> b.kind",
}
EXISTS = "EXISTS (SELECT 1 FROM {{b}} b WHERE {on})"
JOINS = {
    **{
        kind: f"SELECT a.id, a.name, b.id AS n, b.name AS m FROM {{{{a}}}} a {kind} JOIN {{{{b}}}} b ON {{on}}"  # noqa: E501
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"]
    },
    "semi": f"SELECT a.id, a.name FROM {{{{a}}}} a WHERE {EXISTS}",
    "anti": f"SELECT a.id, a.name FROM {{{{a}}}} a WHERE NOT {EXISTS}",
    "mark": f"SELECT a.id, a.name, {EXISTS} AS found FROM {{{{a}}}} a",
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("kind", JOINS)
def test_a_hash_join(craton, kind, condition, mode):
    threads, setup = MODES[mode]
    sql = JOINS[kind].format(on=CONDITIONS[condition])
    check(craton, sql, threads, "HashJoinExec", setup=setup)


@pytest.mark.parametrize("kind", ["semi", "anti", "mark"])
def test_a_join_that_gives_probe_rows_for_a_skewed_build_side(craton, kind):
    sql = JOINS[kind].format(on="a.id = b.skewed AND a.name > b.name")
    sql = sql.replace("{b} b", "(SELECT * FROM {b} LIMIT 2999) b")
    check(craton, sql, 1, "HashJoinExec.*join_type=Right")


@pytest.mark.parametrize("kind", JOINS)
def test_a_nested_loop_join(craton, kind):
    sql = JOINS[kind].format(on="a.id + b.id < 40 AND a.name < b.name")
    for table in "ab":
        sql = sql.replace(f"{{{table}}}", f"(SELECT * FROM {{{table}}} WHERE id < 700)")
    check(craton, sql, 3, "NestedLoopJoinExec")


def test_a_cross_join(craton):
    sql = """SELECT count(*), sum(a.id * b.id), max(a.name), min(b.name)
        FROM (FROM {a} WHERE id < 700) a, (FROM {b} WHERE id < 700) b"""
    check(craton, sql, 3, "CrossJoinExec")


@THREADS
def test_a_join_keeps_the_order_that_the_plan_relies_on(craton, threads):
    sql = """SELECT b.n, a.name FROM {a} a
        JOIN (SELECT key, row_number() OVER (ORDER BY id) AS n FROM
            (FROM {b} UNION ALL SELECT * REPLACE (id + 5000 AS id) FROM {a})) b ON a.id = b.key
        ORDER BY b.n"""
    check(craton, sql, threads, "HashJoinExec", is_ordered=True)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM {a} WHERE key NOT IN (SELECT key FROM {b} WHERE key IS NOT NULL)",
        "SELECT id, key NOT IN (SELECT key FROM {b}) AS is_absent FROM {a}",
        "SELECT id, (SELECT b.name FROM {b} b WHERE b.id = a.key) AS name FROM {a} a",
        "SELECT a.id, b.id AS n FROM {a} a JOIN {b} b ON a.key IS NOT DISTINCT FROM b.key",
    ],
)
def test_subqueries_and_null_keys(craton, sql):
    check(craton, sql, 3, "HashJoinExec")


@THREADS
@pytest.mark.parametrize("rest", ["", "LIMIT 2000", "LIMIT 5 OFFSET 2500"])
def test_a_sort(craton, rest, threads):
    order = f"ORDER BY kind DESC NULLS FIRST, name, id {rest}"
    sql = f"SELECT id, ST_X(g) AS x FROM (SELECT *, ST_Point(amount, id) AS g FROM {{a}} {order})"
    like = f"SELECT id, amount FROM {{a}} {order}"
    check(craton, sql, threads, "SortExec", is_ordered=True, like=like)


@pytest.mark.parametrize(
    ("keys", "threads"),
    [("", 1), ("", 3), ("GROUP BY skewed", 1), ("GROUP BY kind", 3), ("GROUP BY ROLLUP (kind)", 3)],
)
def test_holistic_aggregates(craton, keys, threads):
    sql = f"""SELECT count(*) AS n, min(id) AS least, median(amount) AS middle, median(id) AS m,
            percentile_cont(0.123456789) WITHIN GROUP (ORDER BY amount DESC) AS high,
            median(DISTINCT amount) AS of_distinct, count(DISTINCT name) AS names,
            sum(DISTINCT key) AS keys, avg(DISTINCT amount) FILTER (WHERE id > 9) AS mean
        FROM {{a}} {keys}"""
    check(craton, sql, threads, "AggregateExec")


@THREADS
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT name, count(*) AS n, avg(amount) AS mean, max(id) AS last FROM {a} GROUP BY name",
        "SELECT DISTINCT key, kind FROM {a}",
        "SELECT DISTINCT ON (key) key, name FROM {a} ORDER BY key, id",
        "SELECT key, kind, sum(id) AS total FROM {a} GROUP BY CUBE (key, kind)",
    ],
)
def test_groups(craton, sql, threads):
    check(craton, sql, threads, "AggregateExec")


@THREADS
def test_ordered_aggregates(craton, threads):
    sql = """SELECT id % 300 AS k, string_agg(name, ',' ORDER BY id DESC) AS names,
            array_agg(key ORDER BY id) AS keys,
            percentile_disc(0.3) WITHIN GROUP (ORDER BY name) AS low
        FROM {a} GROUP BY 1"""
    check(craton, sql, threads, "AggregateExec")


WHOLE = "ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
WINDOWS = {
    "totals": "sum(amount) OVER w, max(name) FILTER (WHERE id % 5 = 0) OVER w",
    "peers": """sum(amount) OVER (w ORDER BY kind), rank() OVER (w ORDER BY kind),
        last_value(kind) OVER (w ORDER BY kind)""",
    "ends": f"""last_value(name) OVER (w {WHOLE}), nth_value(key, 3) OVER (w {WHOLE}),
        row_number() OVER (w ORDER BY id), lead(name, 120) OVER (w ORDER BY id)""",
    "holistic": "median(amount) OVER w, count(DISTINCT name) OVER w",
    "ranks": """percent_rank() OVER (w ORDER BY key), cume_dist() OVER (w ORDER BY key),
        ntile(7) OVER (w ORDER BY id), lag(name) OVER (w ORDER BY id)""",
    "backwards": """sum(amount)
            OVER (w ORDER BY id ROWS BETWEEN 1 PRECEDING AND UNBOUNDED FOLLOWING),
        ntile(2) OVER (w ORDER BY id)""",
}


@pytest.mark.parametrize(("partition", "threads"), [("", 1), ("PARTITION BY skewed", 3)])
@pytest.mark.parametrize("calls", WINDOWS)
def test_windows(craton, calls, partition, threads):
    calls = re.sub(r"OVER w\b", "OVER (w )", WINDOWS[calls]).replace("(w ", f"({partition} ")
    named = ", ".join(
        f"{call}) AS c{n}" for n, call in enumerate(re.split(r"\)(?:,|$)", calls)[:-1])
    )
    check(craton, f"SELECT id, {named} FROM {{a}}", threads, "WindowAggExec")


@THREADS
def test_a_table_spills_and_keeps_its_order(craton, threads):
    sql = "SELECT id, name FROM t WHERE kind = 1"
    setup = "CREATE TABLE t AS FROM {a};"
    like = sql.replace(" t ", " {a} ")
    check(craton, sql, threads, "StoredScanExec:", is_ordered=True, setup=setup, like=like)


@pytest.mark.parametrize(
    ("sql", "what"),
    [
        ("SELECT cardinality(array_agg(name)) FROM {a}", "the values of one group of array_agg"),
        (
            "SELECT min(name) OVER (ORDER BY id ROWS 2500 PRECEDING) FROM {a}",
            "the rows of one window frame",
        ),
    ],
)
def test_what_cannot_spill_is_refused(craton, sql, what):
    error = craton.fails("sql", *LIMIT, SETUP + with_paths(sql))
    assert f"the memory limit is too low: {what} must be in memory at once" in error


@pytest.mark.parametrize("clause", ["ORDER BY value % 999", "GROUP BY value % 99999999"])
def test_a_killed_process_leaves_no_spill_file(craton, clause):
    scratch = craton.folder / "scratch"
    scratch.mkdir()
    craton.env["TMPDIR"] = str(scratch)
    sql = f"SELECT value % 99999999 FROM range(1000000000) {clause}"
    process = craton.start("sql", "--memory-limit", "8MB", "--threads", 1, sql)
    try:
        wait_for(lambda: is_spilling(process, scratch), process)
    finally:
        process.kill()
        process.communicate()
    assert not list(scratch.iterdir())


def test_a_server_gives_every_sort_its_turn_though_clients_stall(serve):
    server = serve("--memory-limit", "16MB")
    stalled = [server.connect() for _ in range(4)]
    for connection in stalled:
        connection.pgconn.send_query(b"SELECT repeat('x', 999) FROM range(20000) ORDER BY -value")

    def last_of_sorted(count):
        with server.connect() as connection:
            sql = f"SELECT value FROM range({count}) ORDER BY -value OFFSET {count - 2}"
            return connection.execute(sql).fetchall()

    with ThreadPoolExecutor(30) as clients:
        assert list(clients.map(last_of_sorted, range(5000, 5030))) == [[(1,), (0,)]] * 30
    for connection in stalled:
        connection.close()
