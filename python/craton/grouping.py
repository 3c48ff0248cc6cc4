"""A frame's rows in groups, and pandas' names for aggregates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from craton._values import quoted

if TYPE_CHECKING:
    from craton.frame import Frame

# The aggregates that pandas has names for, as SQL.
AGGREGATES = {
    "count": "count({})",
    "first": "first_value({}) IGNORE NULLS",
    "last": "last_value({}) IGNORE NULLS",
    "max": "max({})",
    "mean": "avg({})",
    "median": "median(CAST({} AS DOUBLE))",
    "min": "min({})",
    "nunique": "count(DISTINCT {})",
    "size": "count(*)",
    "std": "stddev({})",
    "sum": "sum({})",
    "var": "var_samp({})",
}


class GroupBy:
    """A frame's rows in groups."""

    def __init__(self, frame: Frame, by: list[str]) -> None:
        self._frame = frame
        self._by = by

    def agg(
        self, columns: Mapping[str, str] | None = None, /, **named: str | tuple[str, str]
    ) -> Frame:
        """A row for each group, with its keys and then the aggregates.

        Args:
            columns: A function for each column, as in `{"fare": "mean"}`.
            named: SQL, as in `trips="count(*)"`, or a column and a function, as in
                `best=("fare", "max")`.
        """
        frame = self._frame
        return frame._then(
            frame._native.aggregate(self._by, aggregates_as_sql(columns or {}, named))
        )

    def size(self) -> Frame:
        """Each group's number of rows, in the column `size`."""
        return self.agg(size="count(*)")


def aggregates_as_sql(
    columns: Mapping[str, str], named: Mapping[str, str | tuple[str, str]]
) -> list[str]:
    def sql(aggregate: str | tuple[str, str]) -> str:
        if isinstance(aggregate, str):
            return aggregate
        column, function = aggregate
        if function not in AGGREGATES:
            raise ValueError(f"the aggregates are {', '.join(AGGREGATES)}, not {function!r}")
        return AGGREGATES[function].format(quoted(column))

    every = [
        *((column, (column, function)) for column, function in columns.items()),
        *named.items(),
    ]
    return [f"({sql(aggregate)}\n) AS {quoted(name)}" for name, aggregate in every]
