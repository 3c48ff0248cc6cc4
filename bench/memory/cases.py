"""The queries. Each gives a few rows that depend on all of its work."""

from dataclasses import dataclass

from bench.data.records import Records
from bench.queries import Query


@dataclass(frozen=True)
class Case:
    name: str
    query: Query
    limit: str = "256MB"
    peak_mb: int = 512
    """The resident memory that the run under the limit must stay below."""


def on_records(name: str, sql: str, key: tuple[str, ...] = ()) -> Case:
    """A query of `{a}`, which has 5M rows, and `{b}`, which has 6M."""
    return Case(name, Query({"a": Records(5_000_000), "b": Records(6_000_000, 2)}, sql, key=key))


def join(name: str, clause: str) -> Case:
    return on_records(
        name,
        f"""SELECT count(*) AS n, sum(a.amount) AS amount, max(a.name) AS a, max(b.name) AS b,
            sum(abs(ST_X(a.geometry))) AS x, sum(abs(ST_Y(b.geometry))) AS y
        FROM {{a}} a {clause}""",
    )


CASES = [
    join("join-inner", "JOIN {b} b ON a.id = b.key"),
]
