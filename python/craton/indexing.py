"""A frame's `.loc` and `.cx`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from craton._expressions import Sql
from craton.column import Column

if TYPE_CHECKING:
    from craton.frame import Frame

Rows = Column | slice


class Loc:
    """Chooses rows by a condition, and columns by name. There are no labels of rows."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def __getitem__(self, key: Rows | tuple[Rows, str | list[str]]) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, self._frame.columns)
        condition = _condition(rows)
        return (self._frame if condition is None else self._frame[condition])[columns]

    def __setitem__(self, key: tuple[Rows, str], value: object) -> None:
        if not isinstance(key, tuple) or not isinstance(key[1], str):
            raise TypeError("loc sets one column, as in frame.loc[condition, 'name'] = value")
        frame = self._frame
        condition = _condition(key[0])
        name = key[1]
        if condition is not None:
            if isinstance(value, Column):
                # It needs a value only in the rows that are set.
                value = frame._column(frame[condition]._own(value).sql, name)
            old = frame[name] if name in frame else frame._column(Sql("NULL"), name)
            value = old.mask(condition, value)
        frame[name] = value


class Cx:
    """Chooses the rows whose geometry meets a box, as in `frame.cx[xmin:xmax, ymin:ymax]`."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def __getitem__(self, key: tuple[slice, slice]) -> Frame:
        if not (isinstance(key, tuple) and [type(it) for it in key] == [slice, slice]):
            raise TypeError("cx takes two slices, as in frame.cx[xmin:xmax, ymin:ymax]")
        x, y = key
        box = [x.start, y.start, x.stop, y.stop]
        if None in box:
            whole = self._frame._native.bounds() or [0.0] * 4
            box = [whole[side] if given is None else given for side, given in enumerate(box)]
        (x0, x1) = sorted(box[::2])
        (y0, y1) = sorted(box[1::2])
        return self._frame.range_query((x0, y0, x1, y1))


def _condition(rows: object) -> Column | None:
    if isinstance(rows, Column):
        return rows
    if not isinstance(rows, slice) or rows != slice(None):
        raise TypeError("rows have no labels\nhelp: choose them by a condition, or use head")
    return None
