"""pandas' `astype` as SQL. A conversion whose result would differ from pandas' is refused."""

from __future__ import annotations

from craton._expressions import Expression, Sql, Value
from craton._operators import NUMBERS, Operand, double, present, whole

INTEGERS = {"int": "BIGINT", "int64": "BIGINT", "int32": "INTEGER", "int16": "SMALLINT"}
FLOATS = {"float": "DOUBLE", "float64": "DOUBLE", "float32": "REAL"}
ENDS_IN_ZONE = r":[0-9.]+ *([-+][0-9:]+|Z|UTC) *$"


def convert(column: Operand, dtype: object) -> Expression:
    name = str(getattr(dtype, "__name__", dtype)).lower()
    kind = column.kind
    if name in INTEGERS and kind in ("text", *NUMBERS):
        value = column.sql if kind == "text" else whole(column)
        if kind in ("float", "decimal"):
            value = Sql("trunc({})", present(column))
        return Sql(f"CAST({{}} AS {INTEGERS[name]})", value)
    if name in FLOATS and kind in ("text", *NUMBERS):
        value = column.sql if kind == "text" else double(column)
        return Sql(f"CAST({{}} AS {FLOATS[name]})", value)
    if name in ("bool", "boolean") and kind == "boolean":
        return column.sql
    if name == "bool" and kind in NUMBERS:
        return Sql("(({} = 0) IS NOT TRUE)", column.sql)
    if name in ("str", "string") and kind == "boolean":
        return Sql("CASE {} WHEN true THEN 'True' WHEN false THEN 'False' END", column.sql)
    if name in ("str", "string") and kind in ("text", "integer", "decimal"):
        return Sql("CAST({} AS VARCHAR)", column.sql)
    if name in ("datetime64", "datetime64[us]", "datetime64[ns]"):
        if kind == "text":
            # SQL's cast would silently drop a time zone, so such a text is altered to fail.
            text = "CASE WHEN {0} ~ {1} THEN {0} || ' (it has a zone)' ELSE {0} END"
            return Sql(f"CAST({text} AS TIMESTAMP)", column.sql, Value(ENDS_IN_ZONE))
        if kind == "time" and getattr(column.type, "tz", None) is None:
            is_timestamp = hasattr(column.type, "tz")
            return column.sql if is_timestamp else Sql("CAST({} AS TIMESTAMP)", column.sql)
    raise TypeError(
        f"astype cannot make {name} of {kind}\n"
        'help: cast it in SQL, as in assign(text="CAST(value AS VARCHAR)")'
    )
