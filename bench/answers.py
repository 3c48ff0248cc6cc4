"""Decides whether two engines gave the same answer."""

import csv
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

type Row = Mapping[str, object]

# Engines add doubles in different orders. Integers and text must match exactly.
RELATIVE_TOLERANCE = 1e-9
# The published answers cut their means short, by up to this much.
PUBLISHED_SLACK = {"avg_distance": 1e-9, "avg_fare": 1e-9, "avg_duration_seconds": 1e-3}


def first_difference(
    left: Sequence[Row],
    right: Sequence[Row],
    key: Sequence[str],
    slack: Mapping[str, float] | None = None,
) -> str | None:
    """Describes where the answers differ, if they do. Rows are paired by the columns in `key`."""
    if len(left) != len(right):
        return f"{len(left)} rows against {len(right)}"

    def identity(row: Row) -> list[str]:
        return [str(row.get(column)) for column in key]

    for one, other in zip(sorted(left, key=identity), sorted(right, key=identity), strict=True):
        if one.keys() != other.keys() or not all(
            _same(one[name], other[name], (slack or {}).get(name, 0)) for name in one
        ):
            return f"{one} against {other}"
    return None


def _same(one: object, other: object, absolute_tolerance: float) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=RELATIVE_TOLERANCE, abs_tol=absolute_tolerance)
    return one == other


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
