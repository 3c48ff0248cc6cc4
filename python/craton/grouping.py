"""A frame's rows in groups."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from craton import _operators
from craton._expressions import Writer
from craton._values import parameters, quoted
from craton.column import Column

if TYPE_CHECKING:
    from craton.frame import Frame

Aggregate = str | tuple[str, str]
"""SQL, or a column and pandas' name for a function."""


class GroupBy:
    """A frame's rows in groups. Each result is a frame with the keys and then the aggregates."""

    def __init__(
        self,
        frame: Frame,
        by: Sequence[str | Column],
        sort: bool = True,
        dropna: bool = False,
        chosen: str | list[str] | None = None,
    ) -> None:
        self._frame = frame.copy()
        self._by = by
        self._sort = sort
        self._dropna = dropna
        self._chosen = chosen

    def __getitem__(self, columns: str | list[str]) -> GroupBy:
        """The same groups, for a function of these columns alone."""
        self._frame._existing([columns] if isinstance(columns, str) else columns)
        return GroupBy(self._frame, self._by, self._sort, self._dropna, columns)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> GroupBy:
            if not name.startswith("_") and name in self._frame:
                return self[name]
            raise AttributeError(f"the groups have no attribute or column {name}")

    def agg(
        self, columns: Mapping[str, str] | str | list[str] | None = None, /, **named: Aggregate
    ) -> Frame:
        """A row for each group.

        Args:
            columns: A function for each column, as in `{"fare": "mean"}`, or one for them all.
                After `["fare"]`, it may be a list of functions.
            named: SQL, as in `trips="count(*)"`, or a column and a function, as in
                `best=("fare", "max")`.
        """
        one = self._chosen if isinstance(self._chosen, str) else None
        aggregates: dict[str, Aggregate]
        if isinstance(columns, list):
            if one is None:
                raise TypeError("a list of functions needs one column, as in groupby('a')['b']")
            aggregates = {function: (one, function) for function in columns}
        elif isinstance(columns, str):
            aggregates = {name: (name, columns) for name in self._values()}
        else:
            aggregates = {name: (name, function) for name, function in (columns or {}).items()}
        for name, it in named.items():
            is_function = one is not None and it in _operators.AGGREGATES
            aggregates[name] = (str(one), str(it)) if is_function else it
        return self._aggregate(aggregates)

    def size(self) -> Frame:
        """Each group's number of rows, in the column `size`."""
        return self.agg(size="count(*)")

    def count(self) -> Frame:
        return self.agg("count")

    def nunique(self) -> Frame:
        return self.agg("nunique")

    def sum(self, numeric_only: bool = False) -> Frame:
        return self._reduce("sum", numeric_only)

    def mean(self, numeric_only: bool = False) -> Frame:
        return self._reduce("mean", numeric_only)

    def median(self, numeric_only: bool = False) -> Frame:
        return self._reduce("median", numeric_only)

    def min(self, numeric_only: bool = False) -> Frame:
        return self._reduce("min", numeric_only)

    def max(self, numeric_only: bool = False) -> Frame:
        return self._reduce("max", numeric_only)

    def std(self, numeric_only: bool = False) -> Frame:
        return self._reduce("std", numeric_only)

    def var(self, numeric_only: bool = False) -> Frame:
        return self._reduce("var", numeric_only)

    def first(self) -> Frame:
        return self.agg("first")

    def last(self) -> Frame:
        return self.agg("last")

    def _reduce(self, function: str, numeric_only: bool) -> Frame:
        if not numeric_only:
            return self.agg(function)
        kinds = {name: self._frame._operand(name).kind for name in self._values()}
        numbers = [name for name, kind in kinds.items() if kind in _operators.NUMBERS]
        return self[numbers].agg(function)

    def _values(self) -> list[str]:
        """The columns that were chosen, or else all but the keys."""
        if self._chosen is not None:
            return [self._chosen] if isinstance(self._chosen, str) else self._chosen
        keys = [key.name if isinstance(key, Column) else key for key in self._by]
        return [name for name in self._frame.columns if name not in keys]

    def _aggregate(self, aggregates: Mapping[str, Aggregate], dissolves: bool = False) -> Frame:
        frame = self._frame
        writer = Writer(frame._lineage)
        keys = [self._key(key, writer) for key in self._by]
        outputs = []
        native = frame._native
        for name, aggregate in aggregates.items():
            if not isinstance(aggregate, str):
                column, function = aggregate
                if function in ("first", "last") and native is frame._native:
                    native = native.fix_order()
                aggregate = writer.write(_operators.aggregate(frame._operand(column), function))
            outputs.append(f"({aggregate}\n) AS {quoted(name)}")
        native = native.bind(parameters(writer.values))
        grouped = frame._then((native.dissolve if dissolves else native.aggregate)(keys, outputs))
        names = grouped.columns[: len(keys)]
        if self._dropna and names:
            grouped = grouped.dropna(subset=names)
        names = [name for name in names if grouped._operand(name).kind != "geometry"]
        return grouped.sort_values(names) if self._sort and names else grouped

    def _key(self, key: str | Column, writer: Writer) -> str:
        if isinstance(key, Column):
            operand = self._frame._own(key)
            name = "key" if key.name is None else key.name
        elif key in self._frame and self._frame._operand(key).may_be_nan:
            operand = self._frame._operand(key)
            name = key
        else:
            return key
        return f"{writer.write(_operators.distinct(operand))} AS {quoted(name)}"
