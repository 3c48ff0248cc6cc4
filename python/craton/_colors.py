"""The colours of a map's values."""

from __future__ import annotations

from collections import Counter
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

PLAIN = [42, 120, 181]
MISSING = (190, 190, 190)
# From light to dark, so that the order is clear with any colour vision.
RAMP = [
    (250, 235, 160),
    (170, 215, 140),
    (80, 180, 160),
    (45, 130, 175),
    (50, 75, 150),
    (45, 20, 90),
]
CATEGORIES = [
    (42, 120, 181),
    (240, 140, 40),
    (60, 160, 90),
    (205, 65, 70),
    (140, 105, 190),
    (135, 90, 70),
    (225, 130, 190),
    (40, 185, 200),
]


def is_number(kind: pa.DataType) -> bool:
    from pyarrow import types

    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


class Scale:
    """Classes of numbers, at quantiles of their distinct values; or the commonest categories."""

    def __init__(self, values: pa.ChunkedArray) -> None:
        import numpy as np

        self._starts: Any = None
        if is_number(values.type):
            distinct = np.unique(_floats(values))
            distinct = distinct[np.isfinite(distinct)]
            count = min(len(RAMP), len(distinct))
            self._starts = distinct[np.arange(count) * len(distinct) // max(count, 1)]
            self._labels = [f"≥ {_rounded(start)}" for start in self._starts]
            self._colors = [RAMP[round(at)] for at in np.linspace(0, len(RAMP) - 1, count)]
        else:
            counts = Counter(str(value) for value in values.to_pylist() if value is not None)
            self._labels = sorted(counts, key=lambda it: (-counts[it], it))[: len(CATEGORIES)]
            self._colors = CATEGORIES[: len(self._labels)]

    def of(self, values: pa.ChunkedArray) -> Any:
        """Each value's red, green and blue."""
        import numpy as np

        if self._starts is None:
            known = {label: index for index, label in enumerate(self._labels)}
            indices = np.array([known.get(value, -1) for value in values.to_pylist()])
        else:
            numbers = _floats(values)
            indices = np.searchsorted(self._starts, numbers, side="right") - 1
            indices[np.isnan(numbers)] = -1
        return np.array([*self._colors, MISSING], np.uint8)[indices]

    def legend(self, title: str) -> str:
        """HTML, in which the title and the values are text."""
        entries = (
            f'<span style="color: rgb{color}">■</span> {escape(label)}'
            for color, label in zip(self._colors, self._labels, strict=True)
        )
        # The margin keeps the legend clear of the button that hides it.
        return f'<span style="margin-right: 2em"><b>{escape(title)}</b> {" ".join(entries)}</span>'


def _floats(values: pa.ChunkedArray) -> Any:
    return values.cast("float64", safe=False).to_numpy()


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number:.4g}"
