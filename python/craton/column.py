"""A lazy column, with the operators and methods of a pandas Series."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from craton import _conversions, _operators
from craton._expressions import Expression, Sql, Value, joined
from craton._operators import Operand, alike, constant, present, truth
from craton._values import is_a
from craton.accessors import Datetimes, Strings
from craton.errors import PlanError

if TYPE_CHECKING:
    import pandas

    from craton.frame import Frame

# More values than this take longer to plan than a merge takes to run.
MAX_MEMBERS = 100_000
MAX_MAPPED = 1_000

# NumPy's functions of two operands, by the names of the methods for a column on the left and right.
NUMPY_OPERATORS = {
    "add": ("add", "radd"),
    "subtract": ("sub", "rsub"),
    "multiply": ("mul", "rmul"),
    "divide": ("truediv", "rtruediv"),
    "floor_divide": ("floordiv", "rfloordiv"),
    "remainder": ("mod", "rmod"),
    "power": ("pow", "rpow"),
    "equal": ("eq", "eq"),
    "not_equal": ("ne", "ne"),
    "less": ("lt", "gt"),
    "less_equal": ("le", "ge"),
    "greater": ("gt", "lt"),
    "greater_equal": ("ge", "le"),
}
LOGARITHM = "CASE WHEN {{0}} > 0 THEN {}({{0}}) WHEN {{0}} = 0 THEN CAST('-Infinity' AS DOUBLE) END"
NUMPY_FUNCTIONS = {
    "ceil": "ceil({})",
    "cos": "cos({})",
    "exp": "exp({})",
    "floor": "floor({})",
    "log": LOGARITHM.format("ln"),
    "log10": LOGARITHM.format("log10"),
    "radians": "radians({})",
    "sin": "sin({})",
    "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
}


class Column:
    """A value for each row of a frame, which has not been computed yet.

    NULL and NaN are both missing, and act as NaN does in pandas. A column can be used with the
    frame that it came from, and with any made from that by filtering, sorting and assigning.
    """

    def __init__(
        self, frame: Frame, operand: Operand, name: str | None, condition: Expression | None
    ) -> None:
        self._frame = frame
        self._operand = operand
        self.name = name
        # It is true in the same rows, but may be NULL in place of false, which scans can prune by.
        self._condition = operand.sql if condition is None else condition

    @property
    def dtype(self) -> str:
        """Its type, as `DESCRIBE` shows it."""
        [dtype] = self.to_frame().dtypes.values()
        return dtype

    def rename(self, name: str) -> Column:
        return type(self)(self._frame, self._operand, name, self._condition)

    # Comparisons and logic

    def __eq__(self, other: object) -> Column:  # type: ignore[override]
        return self._compare("=", other)

    def __ne__(self, other: object) -> Column:  # type: ignore[override]
        return ~self._compare("=", other)

    def __lt__(self, other: object) -> Column:
        return self._compare("<", other)

    def __le__(self, other: object) -> Column:
        return self._compare("<=", other)

    def __gt__(self, other: object) -> Column:
        return self._compare(">", other)

    def __ge__(self, other: object) -> Column:
        return self._compare(">=", other)

    def __and__(self, other: object) -> Column:
        return self._connect(" AND ", other)

    def __or__(self, other: object) -> Column:
        return self._connect(" OR ", other)

    def __xor__(self, other: object) -> Column:
        differs = Sql("({} <> {})", truth(self._operand), truth(self._beside(other)))
        return self._derive(differs, other)

    __rand__ = __and__
    __ror__ = __or__
    __rxor__ = __xor__

    def __invert__(self) -> Column:
        return self._derive(Sql("(NOT {})", truth(self._operand)))

    def __bool__(self) -> NoReturn:
        raise ValueError(
            "a column is neither true nor false\nhelp: use &, | and ~, or any() or all()"
        )

    def between(
        self,
        left: object,
        right: object,
        inclusive: Literal["both", "left", "right", "neither"] = "both",
    ) -> Column:
        if inclusive not in ("both", "left", "right", "neither"):
            raise ValueError(f"inclusive is both, left, right or neither, not {inclusive!r}")
        is_above = self >= left if inclusive in ("both", "left") else self > left
        return is_above & (self <= right if inclusive in ("both", "right") else self < right)

    def isin(self, values: Iterable[object]) -> Column:
        """Whether each value is one of `values`. If those are a column, it is computed now."""
        if isinstance(values, str):
            raise TypeError("isin takes a list of values, not one text")
        if isinstance(values, Column):
            values = values._distinct()._frame.head(MAX_MEMBERS + 1)["value"]
        members = list(values)
        if len(members) > MAX_MEMBERS:
            raise PlanError(f"isin takes up to {MAX_MEMBERS:,} values", "merge the two frames")
        return self._test(_operators.membership(self._operand, members))

    def isna(self) -> Column:
        return self._derive(_operators.is_missing(self._operand))

    def notna(self) -> Column:
        return ~self.isna()

    isnull = isna
    notnull = notna

    # Arithmetic

    def __add__(self, other: object) -> Column:
        return self._compute(self, "+", other)

    def __radd__(self, other: object) -> Column:
        return self._compute(other, "+", self)

    def __sub__(self, other: object) -> Column:
        return self._compute(self, "-", other)

    def __rsub__(self, other: object) -> Column:
        return self._compute(other, "-", self)

    def __mul__(self, other: object) -> Column:
        return self._compute(self, "*", other)

    def __rmul__(self, other: object) -> Column:
        return self._compute(other, "*", self)

    def __truediv__(self, other: object) -> Column:
        return self._compute(self, "/", other)

    def __rtruediv__(self, other: object) -> Column:
        return self._compute(other, "/", self)

    def __floordiv__(self, other: object) -> Column:
        return self._compute(self, "//", other)

    def __rfloordiv__(self, other: object) -> Column:
        return self._compute(other, "//", self)

    def __mod__(self, other: object) -> Column:
        return self._compute(self, "%", other)

    def __rmod__(self, other: object) -> Column:
        return self._compute(other, "%", self)

    def __pow__(self, other: object) -> Column:
        return self._compute(self, "**", other)

    def __rpow__(self, other: object) -> Column:
        return self._compute(other, "**", self)

    def __neg__(self) -> Column:
        return ~self if self._operand.kind == "boolean" else self * -1

    def abs(self) -> Column:
        return self._derive(Sql("abs({})", _operators.number(self._operand)))

    __abs__ = abs

    def round(self, decimals: int = 0) -> Column:
        """Rounds as NumPy does, with a half to even."""
        is_whole = self._operand.kind == "integer"
        if is_whole and decimals >= 0:
            return self._derive(_operators.whole(self._operand))
        template = "(round({0} * {1}) / {1})" if decimals >= 0 else "(round({0} / {1}) * {1})"
        scale = constant(10.0 ** abs(decimals)).sql
        rounded = self._derive(Sql(template, _operators.double(self._operand), scale))
        return rounded.astype(int) if is_whole else rounded

    __round__ = round

    def __array_ufunc__(self, function: Any, method: str, *operands: object, **more: object) -> Any:
        """Keeps `np.log(column)` and `np.float64(2) * column` lazy."""
        name = function.__name__ if method == "__call__" and not more else None
        if name in NUMPY_OPERATORS:
            side = 0 if operands[0] is self else 1
            return getattr(self, f"__{NUMPY_OPERATORS[name][side]}__")(operands[1 - side])
        if name in NUMPY_FUNCTIONS:
            return self._derive(Sql(NUMPY_FUNCTIONS[name], _operators.double(self._operand)))
        return self.abs() if name == "absolute" else NotImplemented

    # Other values

    def where(self, condition: Column, other: object = None) -> Column:
        """Its own value where `condition` holds, and elsewhere `other`."""
        return self._choose(condition, self, other)

    def mask(self, condition: Column, other: object = None) -> Column:
        """`other` where `condition` holds, and elsewhere its own value."""
        return self._choose(condition, other, self)

    def fillna(self, value: object) -> Column:
        own = self._operand._replace(sql=present(self._operand))
        return self._derive(Sql("coalesce({}, {})", *alike(own, self._beside(value))), value)

    def clip(self, lower: object = None, upper: object = None) -> Column:
        raised = self.mask(self < lower, lower)
        return raised.mask(raised > upper, upper)

    def map(self, values: Mapping[Any, object]) -> Column:
        """The value of each key, and NULL where `values` has none."""
        if not isinstance(values, Mapping) or hasattr(values, "__missing__"):
            raise TypeError("map takes a plain dict\nhelp: for a function, see create_function")
        return self._look_up(values, constant(None))

    def replace(self, to_replace: object, value: object = ...) -> Column:
        """Replaces a value or each of a list by `value`, or each key of a dict by its own."""
        if isinstance(to_replace, Mapping) == (value is not ...):
            raise TypeError("replace takes either a dict, or what to replace and its new value")
        if not isinstance(to_replace, Mapping):
            olds = to_replace if isinstance(to_replace, list | tuple) else [to_replace]
            news = value if isinstance(value, list | tuple) else [value] * len(olds)
            to_replace = dict(zip(olds, news, strict=True))
        return self._look_up(to_replace, self._operand)

    def astype(self, dtype: object) -> Column:
        """Converts to `int`, `float`, `bool`, `str`, or as in `"int32"` or `"datetime64"`."""
        return self._derive(_conversions.convert(self._operand, dtype))

    @property
    def dt(self) -> Datetimes:
        return Datetimes(self)

    # Aggregates, which are computed at once and skip missing values

    def sum(self) -> Any:
        return self.agg("sum")

    def mean(self) -> Any:
        return self.agg("mean")

    def median(self) -> Any:
        return self.agg("median")

    def min(self) -> Any:
        return self.agg("min")

    def max(self) -> Any:
        return self.agg("max")

    def std(self) -> Any:
        return self.agg("std")

    def var(self) -> Any:
        return self.agg("var")

    def count(self) -> int:
        return int(self.agg("count"))

    def nunique(self) -> int:
        return int(self.agg("nunique"))

    def any(self) -> bool:
        return bool(self.agg("any"))

    def all(self) -> bool:
        return bool(self.agg("all"))

    def quantile(self, q: float = 0.5) -> Any:
        return self._reduce(_operators.quantile(self._operand, q))

    def agg(self, function: str) -> Any:
        """The aggregate that pandas calls `function`, or NaN if there is no value to give."""
        return _only_value(self.to_frame("value").agg(value=("value", function)))

    def unique(self) -> list[Any]:
        """Its distinct values, in the order in which they first come."""
        return self._distinct().tolist()

    def value_counts(self, *, dropna: bool = True) -> Frame:
        """Each value and its `count`, with the commonest first."""
        values = self.to_frame("value" if self.name == "count" else None)
        counts = values.groupby(values.columns, dropna=dropna).agg(count="count(*)")
        return counts.sort_values(["count", *values.columns], [False, True])

    def describe(self) -> Frame:
        return self.to_frame().describe()

    # Results

    def to_frame(self, name: str | None = None) -> Frame:
        """A frame of this column alone."""
        own = "value" if self.name is None else self.name
        return self._frame._project({own if name is None else name: self._operand.sql})

    def head(self, n: int = 5) -> Frame:
        return self.to_frame().head(n)

    def to_pandas(self) -> pandas.Series:
        return self.to_frame().to_pandas().iloc[:, 0].rename(self.name)

    def to_numpy(self) -> Any:
        return self.to_pandas().to_numpy()

    def __array__(self, dtype: object = None, copy: object = None) -> Any:
        return self.to_pandas().to_numpy(dtype)

    def tolist(self) -> list[Any]:
        """Its values, with `None` for NULL."""
        return list(self.to_frame().to_arrow_table().column(0).to_pylist())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __contains__(self, _: object) -> NoReturn:
        raise TypeError("pandas' `in` looks at the index, and there is none\nhelp: use isin")

    def __len__(self) -> int:
        return self._frame.count()

    def __getitem__(self, condition: Column) -> Column:
        """Its values in the rows where `condition` holds."""
        if not isinstance(condition, Column):
            raise TypeError("a column is indexed by a condition, as in column[column > 5]")
        return type(self)(self._frame.filter(condition), self._operand, self.name, self._condition)

    def dropna(self) -> Column:
        return self[self.notna()]

    def __repr__(self) -> str:
        return f"<craton.Column: {'' if self.name is None else self.name + ' '}{self.dtype}>"

    def __str__(self) -> str:
        return str(self.to_frame())

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return self.to_frame()._repr_mimebundle_()

    def _beside(self, other: object) -> Operand:
        return other._operand if isinstance(other, Column) else constant(other, self._operand)

    def _derive(
        self, sql: Expression, *others: object, condition: Expression | None = None
    ) -> Column:
        """The column that `sql` computes from this one and from any among `others`."""
        columns = [self, *(other for other in others if isinstance(other, Column))]
        name = self.name if all(column.name == self.name for column in columns) else None
        for column in columns:
            self._frame._lineage.check_rows_are_in(column._frame._lineage)
            column._frame._lineage.check_rows_are_in(self._frame._lineage)
        # One of their frames may have gained a column since another's was taken.
        frame = next((it._frame for it in columns if it._frame._can_compute(sql)), self._frame)
        return frame._column(sql, name, condition)

    def _test(self, condition: Expression, *others: object) -> Column:
        """The column that is true where `condition` is, and never NULL."""
        return self._derive(Sql("({} IS TRUE)", condition), *others, condition=condition)

    def _compare(self, operator: str, other: object) -> Column:
        condition = _operators.comparison(self._operand, operator, self._beside(other))
        return self._test(condition, other)

    def _connect(self, operator: str, other: object) -> Column:
        value = joined(operator, map(truth, (self._operand, self._beside(other))))
        second = other._condition if isinstance(other, Column) else Value(bool(other))
        return self._derive(value, other, condition=joined(operator, [self._condition, second]))

    def _compute(self, left: object, operator: str, right: object) -> Column:
        sql = _operators.arithmetic(self._beside(left), operator, self._beside(right))
        return self._derive(sql, left, right)

    def _choose(self, condition: Column, chosen: object, other: object) -> Column:
        test = truth(self._beside(condition))
        values = alike(self._beside(chosen), self._beside(other))
        sql = Sql("CASE WHEN {} THEN {} ELSE {} END", test, *values)
        column = self._derive(sql, condition, chosen, other)
        column.name = self.name
        return column

    def _look_up(self, values: Mapping[Any, object], default: Operand) -> Column:
        """The value of each key, and `default` where `values` has none."""
        if not 0 < len(values) <= MAX_MAPPED:
            raise PlanError(f"the dict must have 1 to {MAX_MAPPED:,} keys", "merge a table of them")
        keys = [constant(key, self._operand) for key in values]
        *results, otherwise = alike(*(constant(it, default) for it in values.values()), default)
        cases = []
        for key, result in zip(keys, results, strict=True):
            is_equal = _operators.comparison(self._operand, "=", key)
            test = _operators.is_missing(self._operand) if key.kind == "missing" else is_equal
            cases.append(Sql("WHEN {} THEN {}", test, result))
        return self._derive(Sql(f"CASE {'{} ' * len(cases)}ELSE {{}} END", *cases, otherwise))

    def _reduce(self, aggregate: Expression) -> Any:
        return _only_value(self._frame._project({"value": aggregate}))

    def _distinct(self) -> Column:
        return self.to_frame("value").drop_duplicates()["value"]

    # It comes last, so that it hides the type `str` from no annotation.
    @property
    def str(self) -> Strings:
        return Strings(self)


def _only_value(frame: Frame) -> Any:
    [value] = frame.to_arrow_table().column(0).to_pylist()
    if is_a(value, "pyarrow", "MonthDayNano") and not value.months:
        return datetime.timedelta(value.days, microseconds=value.nanoseconds / 1000)
    return math.nan if value is None else value
