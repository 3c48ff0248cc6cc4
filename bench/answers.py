"""Decides whether two engines gave the same answer."""

import csv
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

from bench.queries import Query

type Row = Mapping[str, object]

# The published answers cut their means short, by up to this much.
PUBLISHED_SLACK = {"avg_distance": 1e-9, "avg_fare": 1e-9, "avg_duration_seconds": 1e-3}


def first_difference(
    left: Sequence[Row],
    right: Sequence[Row],
    query: Query,
    slack: Mapping[str, float] | None = None,
) -> str | None:
    """Describes where the answers differ, if they do. Integers and text must match exactly."""
    if len(left) != len(right):
        return f"{len(left)} rows against {len(right)}"

    def identity(row: Row) -> list[str]:
        return [str(row.get(column)) for column in query.key]

    def same(name: str, one: object, other: object) -> bool:
        if isinstance(one, float) and isinstance(other, float):
            allowed = slack.get(name, 0) if slack else 0
            return math.isclose(one, other, rel_tol=query.tolerance, abs_tol=allowed)
        return one == other

    for one, other in zip(sorted(left, key=identity), sorted(right, key=identity), strict=True):
        if one.keys() != other.keys() or not all(
            same(name, one[name], other[name]) for name in one
        ):
            return f"{one} against {other}"
    return None


def read_published(path: Path) -> list[Row]:
    """The rows of a CSV file, with each value as an engine prints it in JSON."""
    with path.open(encoding="utf-8", newline="") as file:
        return [{name: _typed(text) for name, text in row.items()} for row in csv.DictReader(file)]


def _typed(text: str) -> object:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    for moment in (date, datetime):
        with suppress(ValueError):
            return moment.fromisoformat(text).isoformat()
    return text
