"""pandas' `describe`, in one pass over the rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from craton import _operators
from craton._expressions import Expression, Sql
from craton.errors import PlanError

if TYPE_CHECKING:
    from craton.frame import Frame


def describe(frame: Frame, percentiles: Sequence[float]) -> Frame:
    import pyarrow as pa

    kinds = ("integer", "float", "decimal")
    names = [name for name in frame.columns if frame._operand(name).kind in kinds]
    if not names:
        raise PlanError("describe needs a column of numbers", "for text, use value_counts")
    shares = {f"{share * 100:g}%": share for share in sorted(percentiles)}
    statistics = ["count", "mean", "std", "min", *shares, "max"]

    def aggregate(name: str, statistic: str) -> Expression:
        column = frame._operand(name)
        if statistic in shares:
            return _operators.quantile(column, shares[statistic])
        return Sql("CAST({} AS DOUBLE)", _operators.aggregate(column, statistic))

    every = [aggregate(name, statistic) for name in names for statistic in statistics]
    row = frame._project({str(index): sql for index, sql in enumerate(every)}).to_arrow_table()
    values = pa.array([column[0].as_py() for column in row.columns], pa.float64())
    size = len(statistics)
    columns = [values.slice(start, size) for start in range(0, len(values), size)]
    table = pa.table([pa.array(statistics), *columns], ["statistic", *names])
    return frame._connection.read(table)
