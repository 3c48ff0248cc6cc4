"""The queries. Each gives a few rows that depend on all of its work."""

from dataclasses import dataclass

from bench.data.records import Records
from bench.memory import outliers
from bench.memory.geometry_cases import GEOMETRY_QUERIES
from bench.queries import Query

RECORDS = Records(6_000_000, seed=2)


@dataclass(frozen=True)
class Case:
    name: str
    query: Query
    limit: str = "256MB"
    peak_mb: int = 512
    """The resident memory that the run under the limit must stay below."""


def on_records(name: str, sql: str, key: tuple[str, ...] = ()) -> Case:
    """A query of `{a}`, which has 5M rows, and `{b}`, which has 6M."""
    tables = {"a": Records(5_000_000), "b": RECORDS}
    return Case(name, Query(tables, sql, key=key, statements=sql.count(";") + 1))


def join(name: str, clause: str) -> Case:
    return on_records(
        name,
        f"""SELECT count(*) AS n, sum(a.amount) AS amount, max(a.name) AS a, max(b.name) AS b,
            sum(abs(ST_X(a.geometry))) AS x, sum(abs(ST_Y(b.geometry))) AS y
        FROM {{a}} a {clause}""",
    )


def filtered(name: str, condition: str) -> Case:
    totals = "count(*) AS n, max(name) AS name, sum(abs(ST_X(geometry))) AS x"
    return on_records(name, f"SELECT {totals} FROM {{a}} a WHERE {condition}")


def sort(name: str, keys: str) -> Case:
    """The rows are numbered in their order, and the answer depends on each one's number."""
    return on_records(
        name,
        f"""SELECT sum(n % 1000 * id) AS n, sum(n % 7 * abs(ST_X(geometry))) AS x, max(name) AS name
        FROM (SELECT *, row_number() OVER (ORDER BY {keys}) AS n FROM {{b}})""",
    )


def window(name: str, value: str) -> Case:
    return on_records(
        name,
        f"""SELECT sum(id % 7 * v::float8) AS total, max(name) AS name
        FROM (SELECT id, name, {value} AS v FROM {{b}})""",
    )


def on_range(name: str, sql: str) -> Case:
    """A query of `numbers`, which has 100M rows."""
    numbers = "SELECT value AS id, (value * 7919 % 100000007)::float8 AS x FROM range(100000000)"
    return Case(name, Query({}, f"WITH numbers AS ({numbers}) {sql}"))


PERCENTILES = """median(amount) AS middle,
    percentile_cont(0.9) WITHIN GROUP (ORDER BY amount) AS high,
    percentile_disc(0.1) WITHIN GROUP (ORDER BY amount) AS low"""

CASES = [
    join("join-inner", "JOIN {b} b ON a.id = b.key"),
    join("join-left", "LEFT JOIN {b} b ON a.id = b.key AND a.amount < b.amount"),
    join("join-right", "RIGHT JOIN {b} b ON a.name = b.name"),
    join("join-full", "FULL JOIN {b} b ON a.key = b.key AND a.kind <> b.kind"),
    join("join-skewed", "FULL JOIN {b} b ON a.skewed = b.id"),
    filtered("join-semi", "EXISTS (FROM {b} b WHERE b.key = a.id AND b.name > a.name)"),
    filtered("join-anti", "NOT EXISTS (FROM {b} b WHERE b.key = a.id AND b.name > a.name)"),
    filtered("subquery-not-in", "key NOT IN (SELECT key FROM {b} WHERE key IS NOT NULL)"),
    filtered("subquery-not-in-null", "(name NOT IN (SELECT nullif(name, '') FROM {b})) IS FALSE"),
    filtered("subquery-scalar", "amount > (SELECT avg(amount) FROM {b} b WHERE b.key = a.id)"),
    on_records(
        "subquery-read-twice",
        """WITH r AS MATERIALIZED (FROM {b})
        SELECT count(*) AS n, max(r.name) AS a, max(s.name) AS b
        FROM r JOIN r s ON r.key = s.id""",
    ),
    on_records(
        "join-nested-loop",
        """SELECT count(*) AS n, max(a.name) AS name, sum(abs(ST_X(a.geometry))) AS x
        FROM {a} a LEFT JOIN (FROM {b} WHERE id % 600000 = 0) b ON a.amount * b.amount < 50""",
    ),
    sort("sort-number", "amount, id"),
    sort("sort-text", "name DESC"),
    on_records(
        "sort-offset",
        "SELECT name, ST_X(geometry) AS x FROM {b} ORDER BY amount, id LIMIT 3 OFFSET 5000000",
        ("name",),
    ),
    on_records("median", f"SELECT {PERCENTILES} FROM {{b}}"),
    on_records("median-few-groups", f"SELECT kind, {PERCENTILES} FROM {{b}} GROUP BY 1", ("kind",)),
    on_records(
        "median-many-groups",
        f"""SELECT sum(middle) AS middle, sum(high) AS high, sum(low) AS low
        FROM (SELECT {PERCENTILES} FROM {{b}} GROUP BY key)""",
    ),
    on_range("median-100m", "SELECT median(x) AS middle FROM numbers"),
    on_records("distinct-count", "SELECT count(DISTINCT name) AS n FROM {b}"),
    on_records(
        "distinct-counts",
        """SELECT kind, count(DISTINCT name) AS names, count(DISTINCT key) AS keys
        FROM {b} GROUP BY kind""",
        ("kind",),
    ),
    on_records(
        "distinct-on",
        """SELECT count(*) AS n, max(name) AS name, sum(abs(ST_X(geometry))) AS x
        FROM (SELECT DISTINCT ON (key) * FROM {b} ORDER BY key, amount)""",
    ),
    on_records(
        "ordered-text",
        """SELECT sum(ascii(names)) AS first, sum(length(names)) AS n
        FROM (SELECT string_agg(name, ',' ORDER BY amount) AS names
            FROM {b} GROUP BY id % 20000)""",
    ),
    on_records(
        "ordered-lines",
        """SELECT sum(ST_Length(line)) AS length
        FROM (SELECT ST_MakeLine(geometry ORDER BY amount) AS line FROM {b} GROUP BY id % 20000)""",
    ),
    on_range(
        "window-total-100m",
        "SELECT sum(x / total) AS one FROM (SELECT x, sum(x) OVER () AS total FROM numbers)",
    ),
    window("window-partitions", "avg(amount) OVER (PARTITION BY kind)"),
    window("window-peers", "sum(amount) OVER (ORDER BY kind)"),
    window("window-lag", "ST_Distance(geometry, lag(geometry) OVER (ORDER BY id))"),
    window("window-ranks", "ntile(9) OVER (ORDER BY id) + cume_dist() OVER (ORDER BY id)"),
    window("window-median", "median(amount) OVER ()"),
    on_records(
        "table",
        """CREATE TABLE t AS FROM {a} UNION ALL FROM {b};
        SELECT count(*) AS n, max(name) AS name, sum(abs(ST_X(geometry))) AS x FROM t""",
    ),
    *(Case(name, query) for name, query in GEOMETRY_QUERIES.items()),
]
CASES += [
    Case(f"outlier-{name}", outliers.with_extra_rows(name), limit="128MB")
    for name in outliers.EXTRA_ROWS
]
