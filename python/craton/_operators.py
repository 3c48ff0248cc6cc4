"""pandas' operators and aggregates as SQL. NULL and NaN are both missing, and act as NaN does."""

from __future__ import annotations

import datetime
import decimal
import math
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from craton._expressions import Expression, Sql, Value, joined
from craton._values import is_a

if TYPE_CHECKING:
    import pyarrow as pa

Kind = Literal[
    "boolean", "integer", "float", "decimal", "text", "time", "duration", "geometry", "list",
    "missing", "other",
]  # fmt: skip
NUMBERS = ("boolean", "integer", "float", "decimal")
NULL = Sql("NULL")
FALSE = Sql("false")
# A power of integers is written as a product, since SQL's is a float.
MAX_INTEGER_EXPONENT = 8

# The aggregates that pandas has names for.
AGGREGATES = {
    "all": "coalesce(bool_and({}), true)",
    "any": "coalesce(bool_or({}), false)",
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
    "sum": "coalesce(sum({}), 0)",
    "var": "var_samp({})",
}
OF_NUMBERS = ("all", "any", "mean", "median", "std", "sum", "var")


class Operand(NamedTuple):
    """A column or a constant, and what the operators need to know of it."""

    sql: Expression
    kind: Kind
    type: pa.DataType | None = None
    """The type of a column. A constant has none."""
    constant: Any = None
    categorical: pa.DictionaryType | None = None
    """The type of a categorical, whose `type` is that of its values."""

    @property
    def may_be_nan(self) -> bool:
        return self.kind == "float" and self.type is not None


def column(sql: Expression, field: pa.Field) -> Operand:
    """What `sql` computes, given its field in a result."""
    from pyarrow import types

    # The name is the type's where GeoArrow's types are registered, and otherwise the field's.
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(field.type, "extension_name", extension) == "geoarrow.wkb":
        return Operand(sql, "geometry", field.type)
    categorical = field.type if types.is_dictionary(field.type) else None
    data_type = field.type if categorical is None else categorical.value_type
    tests: dict[Kind, list[Any]] = {
        "boolean": [types.is_boolean],
        "integer": [types.is_integer],
        "float": [types.is_floating],
        "decimal": [types.is_decimal],
        "text": [types.is_string, types.is_large_string, types.is_string_view],
        "time": [types.is_timestamp, types.is_date],
        "duration": [types.is_duration, types.is_interval],
        "list": [types.is_list, types.is_large_list, types.is_fixed_size_list],
        "missing": [types.is_null],
    }
    kinds = (kind for kind, own in tests.items() if any(test(data_type) for test in own))
    return Operand(sql, next(kinds, "other"), data_type, categorical=categorical)


def constant(value: Any, beside: Operand | None = None) -> Operand:
    """A Python value. Beside a column, it is read as pandas would read it there."""
    if is_a(value, "numpy", "ndarray") and value.ndim == 0:
        value = value[()]
    if is_a(value, "numpy", "datetime64") or is_a(value, "numpy", "timedelta64"):
        value = value.astype(f"{value.dtype.kind}8[us]")
    if is_a(value, "numpy", "generic"):
        value = value.item()
    is_nan = isinstance(value, float) and math.isnan(value)
    if value is None or is_nan or type(value).__name__ in ("NAType", "NaTType"):
        return Operand(NULL, "missing")
    if beside is not None and beside.kind == "time":
        value = _time_beside(value, getattr(beside.type, "tz", None))
    if isinstance(value, float):
        # A bare literal would be computed in decimal, to 15 digits.
        is_single = beside is not None and beside.kind == "float" and beside.type == "float32"
        sql = Sql("CAST({} AS REAL)" if is_single else "CAST({} AS DOUBLE)", Value(value))
        return Operand(sql, "float", constant=value)
    kinds: dict[type, Kind] = {
        bool: "boolean",
        int: "integer",
        decimal.Decimal: "decimal",
        str: "text",
        datetime.date: "time",
        datetime.timedelta: "duration",
        datetime.time: "other",
        bytes: "other",
    }
    kind = next((kind for known, kind in kinds.items() if isinstance(value, known)), None)
    if is_a(value, "shapely", "Geometry"):
        kind = "geometry"
    if kind is None:
        raise TypeError(
            f"a {type(value).__name__} is neither one value nor a column of a frame\n"
            "help: to bring in a value for each row, merge a table that has them on a key"
        )
    return Operand(Value(value), kind, constant=value)


def _time_beside(value: Any, zone: str | None) -> Any:
    """Text is a time in the column's zone. A time must have a zone exactly if the column has."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(value, str):
        value = datetime.datetime.fromisoformat(value)
        if zone is not None and value.tzinfo is None:
            value = pc.assume_timezone(pa.scalar(value), zone).as_py()
    has_zone = getattr(value, "tzinfo", None) is not None
    if isinstance(value, datetime.date) and has_zone != (zone is not None):
        raise TypeError("a time with a zone cannot meet one without")
    return value


def present(operand: Operand) -> Expression:
    """Its values, with NULL for NaN."""
    if not operand.may_be_nan:
        return operand.sql
    if operand.type == "float32":
        # `nanvl` would give a double, and then 0.1 would no longer equal the column's 0.1.
        return Sql("CASE WHEN NOT isnan({0}) THEN {0} END", operand.sql)
    return Sql("nanvl({}, NULL)", operand.sql)


def distinct(operand: Operand) -> Expression:
    """Its values, such that those which pandas puts in one group are equal."""
    if operand.may_be_nan:
        return Sql("CASE WHEN {} = 0 THEN 0 ELSE {} END", operand.sql, present(operand))
    return operand.sql


def is_missing(operand: Operand) -> Expression:
    return Sql("({} IS NULL)", present(operand))


def number(operand: Operand) -> Expression:
    if operand.kind not in (*NUMBERS, "missing"):
        raise TypeError(f"this needs numbers, not {operand.kind}")
    return Sql("CAST({} AS INTEGER)", operand.sql) if operand.kind == "boolean" else operand.sql


def whole(operand: Operand) -> Expression:
    """Integers, for SQL that is right for nothing else.

    A text file's column may yet widen to floats, if its sample misled. The query is then refused,
    since `gcd` takes no floats. The optimizer removes the call.
    """
    if str(operand.type) == "int64" and operand.categorical is None:
        return Sql("CASE WHEN false THEN gcd({0}, 0) ELSE {0} END", operand.sql)
    return number(operand)


def double(operand: Operand) -> Expression:
    return Sql("CAST({} AS DOUBLE)", number(operand))


def truth(operand: Operand) -> Expression:
    if operand.kind != "boolean":
        raise TypeError(
            f"this needs booleans, not {operand.kind}\n"
            "help: put each comparison in parentheses, as in (f['a'] > 1) & (f['b'] < 2)"
        )
    return operand.sql


def alike(*operands: Operand) -> list[Expression]:
    """Operands that are to be compared or to share a column. SQL would read '5' as a number."""
    known = [operand for operand in operands if operand.kind != "missing"]
    kinds = {operand.kind for operand in known}
    if len(kinds) > 1:
        if not kinds.issubset(NUMBERS):
            raise TypeError(f"cannot mix {' and '.join(sorted(kinds))}\nhelp: use astype")
        return [number(operand) for operand in operands]
    columns = [it.type for it in known if it.kind == "time" and it.type is not None]
    if len({getattr(data_type, "tz", None) is None for data_type in columns}) > 1:
        raise TypeError("a time with a zone cannot meet one without")
    return [operand.sql for operand in operands]


def comparison(left: Operand, operator: str, right: Operand) -> Expression:
    """True where pandas' comparison is, and elsewhere false or NULL. A scan can prune by it."""
    if "missing" in (left.kind, right.kind):
        return FALSE
    if operator != "=":
        _check_order(left)
        _check_order(right)
    tests = [Sql(f"{{}} {operator} {{}}", *alike(left, right))]
    tests += [Sql("NOT isnan({})", it.sql) for it in (left, right) if it.may_be_nan]
    return joined(" AND ", tests)


def _check_order(operand: Operand) -> None:
    """Refuses values that SQL would put in an order which pandas does not give them."""
    if operand.kind == "geometry":
        raise TypeError("geometries have no order\nhelp: compare a measure, such as area")
    if operand.categorical is not None and operand.categorical.ordered:
        raise TypeError(
            "the order of a categorical's categories is not known here\n"
            "help: use isin, or map each category to its rank"
        )


def membership(column: Operand, values: list[object]) -> Expression:
    """As `comparison`, for `isin`. A value of another kind than the column's matches nothing."""
    given = [constant(value, column) for value in values]
    kinds = NUMBERS if column.kind in NUMBERS else (column.kind,)
    members = [it.constant for it in given if it.kind in kinds]
    tested = column.sql
    is_whole = column.kind in ("boolean", "integer")
    if is_whole and all(abs(it) < 2**64 and it == int(it) for it in members):
        tested = number(column)
        members = [int(it) for it in members]
    elif column.kind in NUMBERS:
        tested = double(column)
        members = [float(it) for it in members]
    elif column.kind == "geometry":
        raise TypeError("isin does not take geometries\nhelp: use geom_equals, or sjoin")
    tests = [Sql("{} = ANY({})", tested, Value(members)) if members else FALSE]
    if any(it.kind == "missing" for it in given):
        tests.append(Sql("{}", is_missing(column)))
    return joined(" OR ", tests)


def arithmetic(left: Operand, operator: str, right: Operand) -> Expression:
    kinds = {left.kind, right.kind}
    if kinds == {"text"} and operator == "+":
        return joined(" || ", [left.sql, right.sql])
    if kinds <= {"time", "duration"} and operator in ("+", "-"):
        return _time_arithmetic(left, operator, right)
    if kinds == {"boolean"} or not kinds.issubset((*NUMBERS, "missing")):
        raise TypeError(f"there is no {left.kind} {operator} {right.kind}\nhelp: use astype")
    if "missing" in kinds:
        return Sql("CAST(NULL AS DOUBLE)")
    are_whole = kinds <= {"boolean", "integer"}
    if operator in ("+", "-", "*"):
        return joined(f" {operator} ", [number(left), number(right)])
    if operator == "/":
        return _quotient(left, right)
    if operator == "**":
        return _power(left, right, are_whole)
    a, b = (whole(it) if are_whole else double(it) for it in (left, right))
    # SQL's remainder has the sign of the dividend, and Python's has that of the divisor.
    remainder = Sql("({} % nullif({}, 0))", a, b)
    is_off = Sql("({0} <> 0 AND ({0} < 0) <> ({1} < 0))", remainder, b)
    if operator == "%":
        return Sql("({} + CASE WHEN {} THEN {} ELSE 0 END)", remainder, is_off, b)
    step = Sql("CASE WHEN {} THEN 1 ELSE 0 END", is_off)
    if are_whole:
        return Sql("({} / {} - {})", a, b, step)
    floor = Sql("round(({} - {}) / {}) - {}", a, remainder, b, step)
    return Sql("CASE WHEN {} = 0 THEN {} ELSE {} END", b, _quotient(left, right), floor)


def _quotient(left: Operand, right: Operand) -> Expression:
    """Division by zero gives an infinity or NaN, where SQL's fails."""
    if right.constant:
        return Sql("({} / {})", double(left), double(right))
    # The arc tangent tells -0 from 0.
    by_zero = "{0} * atan2({1}, -1) * CAST('Infinity' AS DOUBLE)"
    template = f"CASE WHEN {{1}} = 0 THEN {by_zero} ELSE {{0}} / {{1}} END"
    return Sql(template, double(left), double(right))


def _power(base: Operand, exponent: Operand, are_whole: bool) -> Expression:
    if not are_whole:
        # NaN to the power of 0 is 1, and so is 1 to the power of NaN.
        a, b = (Sql("coalesce({}, CAST('NaN' AS DOUBLE))", double(it)) for it in (base, exponent))
        has_no_root = "{0} < 0 AND {1} <> trunc({1})"
        return Sql(f"CASE WHEN {has_no_root} THEN NULL ELSE power({{0}}, {{1}}) END", a, b)
    if exponent.constant not in range(1, MAX_INTEGER_EXPONENT + 1):
        raise TypeError(
            f"a power of integers needs a constant exponent from 1 to {MAX_INTEGER_EXPONENT}\n"
            "help: make one of them a float, as with astype(float)"
        )
    return joined(" * ", [number(base)] * exponent.constant)


def _time_arithmetic(left: Operand, operator: str, right: Operand) -> Expression:
    import pyarrow as pa

    if left.kind == right.kind:
        alike(left, right)
    # The difference of two dates would be a number of days.
    a, b = (
        Sql("CAST({} AS TIMESTAMP)", it.sql)
        if type(it.constant) is datetime.date or (it.type is not None and pa.types.is_date(it.type))
        else it.sql
        for it in (left, right)
    )
    return Sql(f"({{}} {operator} {{}})", a, b)


def aggregate(column: Operand, function: str) -> Expression:
    if isinstance(function, list):
        raise TypeError(
            "a column of the result has one function\n"
            "help: name each, as in agg(least=('pop', 'min'), most=('pop', 'max'))"
        )
    if function not in AGGREGATES:
        raise ValueError(f"the aggregates are {', '.join(AGGREGATES)}, not {function!r}")
    if column.kind == "geometry" and function not in ("count", "first", "last", "nunique", "size"):
        raise TypeError(f"geometries have no {function}\nhelp: choose other columns, or dissolve")
    if function in ("max", "min"):
        _check_order(column)
    is_of_durations = column.kind == "duration" and function in ("mean", "sum")
    if function in OF_NUMBERS and column.kind not in (*NUMBERS, "missing") and not is_of_durations:
        raise TypeError(
            f"{function} needs numbers, not {column.kind}\nhelp: leave it out, or use astype"
        )
    values = present(column)
    if function in ("all", "any"):
        values = values if column.kind == "boolean" else Sql("{} <> 0", values)
    elif function == "nunique":
        values = distinct(column)
    elif column.kind == "missing" and function in OF_NUMBERS:
        values = double(column)
    elif column.kind == "boolean" and function in ("mean", "median", "std", "sum", "var"):
        values = number(column)
    elif column.kind == "duration" and function == "sum":
        return Sql("sum({})", values)
    return Sql(AGGREGATES[function], values)


def quantile(column: Operand, share: float) -> Expression:
    if not 0 <= share <= 1:
        raise ValueError(f"a quantile is from 0 to 1, not {share}")
    values = Sql("nanvl({}, NULL)", double(column))
    return Sql("percentile_cont({}) WITHIN GROUP (ORDER BY {})", Value(float(share)), values)
