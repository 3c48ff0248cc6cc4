"""Queries on data where nearly all bounding boxes meet, at one size and at four times that.

The time of a query that tests every pair grows 16 times. The exit status is 1 if a query fails, or
gives another answer than the one that follows from how its data is made.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass

from bench import arguments
from bench.engines import CRATON, Finished, Settings, run_engine
from bench.queries import Query
from bench.report import markdown_row


def table(geometry: str, rows: str = "$n") -> str:
    return f"(SELECT i, {geometry} AS g FROM range({rows}) t(i))"


# Every square holds every point, and meets every other square.
SQUARES = table("ST_MakeEnvelope(-i, -i, 1000, 1000)")
CROWD = table("ST_Point(i % 997, i / 997 % 991)", "10 * $n")
# Each line runs beside the others, and has ten of the points on it.
LINES = table("ST_MakeLine(ST_Point(i, 0), ST_Point(i + $n, $n))")
ON_LINES = table("ST_Point(i % $n + i * 7919 % $n, i * 7919 % $n)", "10 * $n")


def in_degrees(geometry: str) -> str:
    return f"ST_SetSRID(ST_Scale({geometry}, 10.0 / $n, 10.0 / $n), 4326)"


def exists(outer: str, inner: str, condition: str) -> str:
    matches = f"SELECT 1 FROM {inner} b WHERE {condition}"
    return f"SELECT count(*) AS n FROM {outer} a WHERE EXISTS ({matches})"


def join(condition: str) -> str:
    return f"SELECT count(*) AS n FROM {LINES} a JOIN {ON_LINES} b ON {condition}"


def clusters(call: str, rows: str) -> str:
    return f"SELECT count(DISTINCT id) AS n FROM (SELECT {call} OVER () AS id FROM {rows})"


@dataclass(frozen=True)
class Case:
    name: str
    sql: str
    answer: Callable[[int], int]


MEET = "ST_Intersects(a.g, b.g)"
NEAR = "ST_DWithin(a.g, b.g, 0.1)"
CASES = [
    Case("exists-points", exists(CROWD, SQUARES, MEET), lambda n: 10 * n),
    Case("exists-polygons", exists(SQUARES, CROWD, MEET), lambda n: n),
    Case("exists-within", exists(CROWD, CROWD, "ST_DWithin(a.g, b.g, 300)"), lambda n: 10 * n),
    Case("exists-other", exists(SQUARES, SQUARES, f"{MEET} AND a.i <> b.i"), lambda n: n),
    Case("diagonal-intersects", join(MEET), lambda n: 10 * n),
    Case("diagonal-within", join(NEAR), lambda n: 10 * n),
    Case(
        "diagonal-on-ground",
        join(f"ST_DWithin({in_degrees('a.g')}, {in_degrees('b.g')}, '1 m')"),
        lambda n: 10 * n,
    ),
    Case("cluster-overlapping", clusters("ST_ClusterIntersectingWin(g)", SQUARES), lambda n: 1),
    Case("cluster-diagonal", clusters("ST_ClusterIntersectingWin(g)", LINES), lambda n: n),
    Case("cluster-within", clusters("ST_ClusterWithinWin(g, 0.1)", LINES), lambda n: n),
    Case(
        "cluster-on-ground",
        clusters("ST_ClusterDBSCAN(ST_SetSRID(ST_Scale(g, 1e-5, 1e-5), 4326), '300 m', 5)", CROWD),
        lambda n: 1,
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.growth", description=__doc__)
    parser.add_argument("cases", nargs="*", help="the beginnings of names; default: all")
    arguments.add_shared(parser, needs_craton=True)
    parser.add_argument("--rows", type=int, default=10_000, metavar="N", help="default: 10,000")
    parser.add_argument("--time-limit", type=float, default=60, metavar="S", help="default: 60")
    options = parser.parse_args()
    settings = Settings(options.craton, 2, runs=1, time_limit=options.time_limit)
    sizes = [options.rows, 4 * options.rows]
    print(markdown_row(["Case", *(f"Seconds at {size:,}" for size in sizes), "Growth"]))
    print(markdown_row(["---"] * 4))
    has_failed = False
    for case in (case for case in CASES if case.name.startswith(tuple(options.cases or [""]))):
        cells, seconds = [], []
        for size in sizes:
            outcome = run_engine(CRATON, Query({}, case.sql.replace("$n", str(size))), {}, settings)
            if not isinstance(outcome, Finished):
                cells.append(f"**{outcome}**")
            elif outcome.answers[0][0]["n"] != case.answer(size):
                cells.append("**a wrong answer**")
            else:
                cells.append(f"{outcome.seconds:.3f}")
                seconds.append(outcome.seconds)
        has_failed |= len(seconds) < len(sizes)
        growth = f"{seconds[1] / seconds[0]:.1f}x" if len(seconds) == len(sizes) else ""
        print(markdown_row([case.name, *cells, growth]), flush=True)
    sys.exit(int(has_failed))


if __name__ == "__main__":
    main()
