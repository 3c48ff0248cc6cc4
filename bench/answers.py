"""Decides whether two engines gave the same answer."""

import math
from collections.abc import Mapping, Sequence

type Row = Mapping[str, object]

# Engines add doubles in different orders. Integers and text must match exactly.
RELATIVE_TOLERANCE = 1e-9


def first_difference(left: Sequence[Row], right: Sequence[Row], key: Sequence[str]) -> str | None:
    """Describes where the answers differ, if they do. Rows are paired by the columns in `key`."""
    if len(left) != len(right):
        return f"{len(left)} rows against {len(right)}"

    def identity(row: Row) -> list[str]:
        return [str(row.get(column)) for column in key]

    for one, other in zip(sorted(left, key=identity), sorted(right, key=identity), strict=True):
        if one.keys() != other.keys() or not all(_same(one[name], other[name]) for name in one):
            return f"{one} against {other}"
    return None


def _same(one: object, other: object) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=RELATIVE_TOLERANCE)
    return one == other
