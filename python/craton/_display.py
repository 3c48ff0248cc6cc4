"""A frame's first rows, as text and as HTML."""

from __future__ import annotations

import json
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from craton import _craton

ROWS = 10
CELL_WIDTH = 60


class Number(str):
    """A number as the engine wrote it."""


class Preview:
    def __init__(self, frame: _craton.Frame, rows: int = ROWS) -> None:
        self._columns = frame.columns()
        # Reading one row more than is shown tells whether there are others.
        found = frame.head(rows + 1)
        self._rows = found.first(rows)
        count = len(self._rows)
        plural = "" if count == 1 else "s"
        self._caption = f"{'the first ' if len(found) > rows else ''}{count} row{plural}"

    def text(self) -> str:
        if not self._columns:
            return ""
        *lines, _count = self._rows.table_text(CELL_WIDTH).rstrip("\n").split("\n")
        return "\n".join([*lines, f"({self._caption})"])

    def html(self) -> str:
        if not self._columns:
            return ""
        records = json.loads(self._rows.json_text(), parse_int=Number, parse_float=Number)
        # A query plan is shown whole, since part of one is of no use.
        is_plan = self._columns[0][0] == "plan_type"
        numbers = {key for row in records for key, value in row.items() if type(value) is Number}
        head = "".join(
            f'<th style="text-align: {"right" if name in numbers else "left"}">{_text(name)}<br>'
            f'<small style="font-weight: normal; opacity: 0.6">{_text(kind)}</small></th>'
            for name, kind in self._columns
        )
        rows = ("".join(_cell(value, is_plan) for value in row.values()) for row in records)
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        # The classes keep MathJax from reading text between dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table class="dataframe">'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
            f"<small>{self._caption}</small></div>"
        )


def _cell(value: object, is_plan: bool) -> str:
    if value is None:
        return '<td style="opacity: 0.5">NULL</td>'
    if isinstance(value, Number):
        return f'<td style="text-align: right">{value}</td>'
    if is_plan:
        return f'<td style="text-align: left"><pre>{escape(str(value))}</pre></td>'
    return f'<td style="text-align: left">{_text(_spelled(value))}</td>'


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_spelled(item) for item in value)}]"
    if isinstance(value, dict):
        members = (f"{name}: {_spelled(item)}" for name, item in value.items())
        return f"{{{', '.join(members)}}}"
    return value if isinstance(value, str) else json.dumps(value)


def _text(text: str) -> str:
    return escape(text if len(text) <= CELL_WIDTH else text[: CELL_WIDTH - 1] + "…")
