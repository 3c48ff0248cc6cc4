"""The time to plan and run a long statement over a few rows, with n, 2n and 4n terms.

The last column is the power of n by which the time grows: 1 is linear, and 2 is quadratic.
"""

import argparse
import math
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import arguments
from bench.report import markdown_row

TABLE = """CREATE TABLE t AS
    SELECT nullif(i, 2) AS x, nullif(i, 3) AS y, nullif(i, 4)::text AS s FROM range(5) r(i);"""


@dataclass(frozen=True)
class Shape:
    """A kind of statement that can be written with any number of terms."""

    terms: int
    sql: Callable[[int], str]


def series(term: str, separator: str, count: int) -> str:
    return separator.join(term.format(i=i, last=i - 1) for i in range(1, count + 1))


def listed(statement: str, term: str, separator: str, terms: int) -> Shape:
    return Shape(terms, lambda count: statement.format(series(term, separator, count)))


def nested(statement: str, opening: str, core: str, closing: str, terms: int) -> Shape:
    def sql(count: int) -> str:
        return statement.format(series(opening, "", count) + core + series(closing, "", count))

    return Shape(terms, sql)


def common_tables(count: int) -> str:
    tables = series("c{i} AS (SELECT x + 1 AS x FROM c{last})", ", ", count)
    return f"WITH c0 AS (SELECT x FROM t), {tables} SELECT * FROM c{count}"


def views(count: int) -> str:
    created = series("CREATE VIEW v{i} AS SELECT x + 1 AS x FROM v{last};", "", count)
    return f"CREATE VIEW v0 AS SELECT x FROM t; {created} SELECT * FROM v{count}"


VALUE = "SELECT {} AS v FROM t"
FILTER = "SELECT count(*) FROM t WHERE {}"
SHAPES = {
    "sum": listed(VALUE, "x", " + ", 250),
    "concatenation": listed(VALUE, "s", " || ", 250),
    "or-equal": listed(FILTER, "x = {i}", " OR ", 1000),
    "or-pairs": listed(FILTER, "(x = {i} AND y > {i})", " OR ", 1000),
    "and": listed(FILTER, "x + y <> {i}", " AND ", 1000),
    "in": listed(FILTER.format("x IN ({})"), "{i}", ", ", 25_000),
    "values": listed("SELECT count(*) FROM (VALUES {}) v", "({i}, 'a')", ", ", 10_000),
    "case": listed(VALUE.format("CASE {} END"), "WHEN x > {i} THEN y + {i}", " ", 1000),
    "case-boolean": listed(VALUE.format("CASE {} END"), "WHEN x > {i} THEN y > {i}", " ", 250),
    "coalesce": listed(VALUE.format("coalesce({})"), "x + {i}", ", ", 250),
    "concat": listed(VALUE.format("concat({})"), "s, {i}", ", ", 500),
    "array": listed(VALUE.format("ARRAY[{}]"), "x + {i}", ", ", 1000),
    "nested-coalesce": nested(VALUE, "coalesce(", "x", ", y + {i})", 10),
    "nested-case": nested(VALUE, "CASE WHEN x > {i} THEN y ELSE ", "x", " END", 10),
    "nested-calls": nested(VALUE, "abs(", "x", " - {i})", 10),
    "nested-queries": nested("{}", "SELECT x + 1 AS x FROM (", "SELECT x FROM t", ") q{i}", 10),
    "columns": listed("SELECT {} FROM t", "x + {i} AS c{i}", ", ", 400),
    "aggregates": listed("SELECT {} FROM t", "sum(x + {i}) AS c{i}", ", ", 400),
    "union-all": listed("{}", "SELECT x + {i} AS v FROM t", " UNION ALL ", 250),
    "union": listed("{}", "SELECT x + {i} AS v FROM t", " UNION ", 250),
    "joins": listed("SELECT count(*) FROM t t0 {}", "JOIN t t{i} ON t{i}.x = t{last}.x", " ", 15),
    "common-tables": Shape(100, common_tables),
    "views": Shape(15, views),
}


def seconds_for(craton: Path, sql: str, time_limit: float) -> float | str:
    """The time that Craton reports for the last statement, or why there is none."""
    command = [os.fspath(craton), "sql", "--timing", "--format", "csv", "--threads", "2", "-f", "-"]
    try:
        done = subprocess.run(
            command, input=TABLE + sql, capture_output=True, text=True, timeout=time_limit
        )
    except subprocess.TimeoutExpired:
        return f"over {time_limit:g}"
    if done.returncode != 0:
        return "refused" if done.returncode == 1 else "crashed"
    return float(done.stderr.split()[-2])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.planning", description=__doc__)
    parser.add_argument("shapes", nargs="*", choices=list(SHAPES), help="default: all")
    arguments.add_shared(parser, needs_craton=True)
    parser.add_argument("--time-limit", type=float, default=20, metavar="S", help="default: 20")
    options = parser.parse_intermixed_args()
    print(markdown_row(["Statement", "n", "Seconds for n", "2n", "4n", "Power"]))
    print(markdown_row(["---"] * 6))
    for name in options.shapes or SHAPES:
        shape = SHAPES[name]
        times: list[float | str] = []
        for count in (shape.terms, 2 * shape.terms, 4 * shape.terms):
            has_failed = times and isinstance(times[-1], str)
            sql = shape.sql(count)
            times.append("" if has_failed else seconds_for(options.craton, sql, options.time_limit))
        first, _, last = times
        is_timed = isinstance(first, float) and isinstance(last, float)
        power = f"{math.log(float(last) / float(first), 4):.1f}" if is_timed else ""
        cells = [time if isinstance(time, str) else f"{time:.3f}" for time in times]
        print(markdown_row([name, f"{shape.terms:,}", *cells, power]), flush=True)


if __name__ == "__main__":
    main()
