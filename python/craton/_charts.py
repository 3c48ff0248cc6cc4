"""Altair charts. The engine reduces any number of rows to the marks that a chart can show."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, get_args

from craton._library import optional
from craton._values import quoted

if TYPE_CHECKING:
    import altair

    from craton.frame import Frame

Kind = Literal["bar", "line", "pie"]

# The most values of x and of color. Beyond them, numbers and times are binned, and of categories
# the smallest are merged.
MAX_VALUES = {"bar": 30, "pie": 10, "line": 1000}
MAX_COLORS = 10
OTHERS = "(others)"
WIDTH = 560


def chart(
    frame: Frame,
    kind: Kind,
    x: str | None,
    y: str | None,
    color: str | None,
    aggregate: str | None,
    title: str | None,
) -> altair.Chart:
    alt = optional("altair", "charts")
    if kind not in get_args(Kind):
        raise ValueError(f"a chart is a bar, line or pie, not {kind!r}")
    if kind == "pie" and color is not None:
        raise ValueError("a pie has a colour for each value of x, and takes no other")
    scales = {field.name: _scale_of(field) for field in frame.schema}
    x, y = _choose_axes(scales, x, y, color)
    frame._existing([name for name in (x, y, color) if name is not None])
    function = "size" if y is None else aggregate or ("mean" if kind == "line" else "sum")
    is_counted = function in ("count", "nunique", "size")
    if y is not None and not is_counted and scales[y] != "quantitative":
        raise ValueError(f"column {y} is no number\nhelp: cast it, or count it with aggregate=")

    # The chart knows its columns by these names, since Vega-Lite reads dots and brackets in others.
    scale = "nominal" if kind == "pie" else scales[x] or "nominal"
    casts = {"quantitative": "CAST({} AS DOUBLE)", "temporal": "CAST({} AS TIMESTAMP)"}
    as_text = "coalesce(CAST({} AS VARCHAR), 'NULL')"
    rows = frame.select(
        x=casts.get(scale, as_text).format(quoted(x)),
        y="1" if y is None else ("{}" if is_counted else "CAST({} AS DOUBLE)").format(quoted(y)),
        color="''" if color is None else as_text.format(quoted(color)),
    )
    marks = _Marks(rows, function)
    if color is not None:
        marks.merge_smallest("color", MAX_COLORS)
    if scale == "nominal":
        marks.merge_smallest("x", MAX_VALUES[kind])
    else:
        marks.bin(scale, MAX_VALUES[kind] * (2 if kind == "bar" else 1))
    values = marks.values()

    most_rows = max([value.pop("rows") for value in values], default=0)
    is_plain = function == "sum" or (most_rows <= 1 and function == "mean")
    y_title = "rows" if y is None else y if is_plain else f"{function} of {y}"
    tooltip = [alt.Tooltip("x", type=scale, title=x), alt.Tooltip("y:Q", title=y_title)]
    drawn = alt.Chart(alt.Data(values=values), title=title or alt.Undefined)
    if color is not None:
        drawn = drawn.encode(color=alt.Color("color:N", title=color))
        tooltip.append(alt.Tooltip("color:N", title=color))
    drawn = drawn.encode(tooltip=tooltip)
    if kind == "pie":
        order = _largest_first(values)
        for value in values:
            value["order"] = order.index(value["x"])
        slices = alt.Color("x:N", title=x, sort=order)
        drawn = drawn.mark_arc().encode(theta="y:Q", color=slices, order="order:Q")
    elif kind == "bar" and scale == "nominal":
        bars = alt.Y("x:N", title=x, sort=_largest_first(values))
        drawn = drawn.mark_bar().encode(y=bars, x=alt.X("y:Q", title=y_title))
    else:
        axis = alt.X("x", type=scale, title=x)
        if scale != "nominal":
            axis = axis.scale(type="utc") if scale == "temporal" else axis.scale(zero=False)
        drawn = drawn.mark_bar() if kind == "bar" else drawn.mark_line()
        drawn = drawn.encode(x=axis, y=alt.Y("y:Q", title=y_title))
    return drawn if kind == "pie" else drawn.properties(width=WIDTH)


def _scale_of(field: Any) -> str | None:
    """Vega-Lite's type for a column, if a chart may choose it by default."""
    from pyarrow import types

    kind = field.type
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "quantitative"
    if types.is_timestamp(kind) or types.is_date(kind):
        return "temporal"
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    return "nominal" if is_text or types.is_boolean(kind) or types.is_dictionary(kind) else None


def _choose_axes(
    scales: dict[str, str | None], x: str | None, y: str | None, color: str | None
) -> tuple[str, str | None]:
    free = [name for name, scale in scales.items() if scale and name not in (x, y, color)]
    if x is None:
        if not free:
            raise ValueError("the frame has no column to chart\nhelp: name one as x")
        x = free.pop(0)
        y = y or next((name for name in free if scales[name] == "quantitative"), None)
    return x, y


class _Marks:
    """The columns x, y and color, as they are reduced to one row for each mark."""

    def __init__(self, rows: Frame, function: str) -> None:
        self._rows = rows
        self._function = function

    def merge_smallest(self, column: str, most: int) -> None:
        totals = self._rows.groupby(column).agg(size=("y", self._function))
        largest = totals.sort_values(["abs(size)", column], [False, True]).limit(most + 1)
        names = largest.to_arrow_table().column(column).to_pylist()
        if len(names) > most:
            merged = f"CASE WHEN array_has($1, {column}) THEN {column} ELSE $2 END"
            self._replace(column, merged, [names[: most - 1], OTHERS])

    def bin(self, scale: str, most: int) -> None:
        number = "x" if scale == "quantitative" else "date_part('epoch', x)"
        self._rows = self._rows.filter(f"abs({number}) < CAST('inf' AS DOUBLE)")
        distinct = self._rows.groupby("x").agg().limit(most + 1).count()
        if distinct <= most:
            return
        ends = self._rows.agg(low=f"min({number})", high=f"max({number})")
        [(low, high)] = (row.values() for row in ends.to_arrow_table().to_pylist())
        middle = f"$1 + (least(floor(({number} - $1) / $2), $3) + 0.5) * $2"
        if scale == "temporal":
            middle = f"to_timestamp_millis(CAST(({middle}) * 1000 AS BIGINT))"
        self._replace("x", middle, [low, (high - low) / most, most - 1])

    def values(self) -> list[dict[str, Any]]:
        marks = self._rows.groupby(["x", "color"]).agg(y=("y", self._function), rows="count(*)")
        values: list[dict[str, Any]] = (
            marks.sort_values(["x", "color"]).to_arrow_table().to_pylist()
        )
        for value in values:
            if hasattr(value["x"], "isoformat"):
                value["x"] = value["x"].isoformat() + "Z"
            if value["y"] is not None and not math.isfinite(value["y"]):
                value["y"] = None
        return values

    def _replace(self, column: str, expression: str, values: list[object]) -> None:
        sql = f"SELECT * REPLACE ({expression} AS {column}) FROM marks"
        self._rows = self._rows._connection.sql(sql, values, marks=self._rows)


def _largest_first(values: list[dict[str, Any]]) -> list[str]:
    totals: dict[str, float] = {}
    for value in values:
        totals[value["x"]] = totals.get(value["x"], 0) + (value["y"] or 0)
    return sorted(totals, key=lambda name: (name == OTHERS, -totals[name]))
