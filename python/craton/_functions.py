"""Python functions that SQL can call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from craton import _shapely
from craton._values import to_table

if TYPE_CHECKING:
    from craton._craton import Batches
    from craton._values import ArrowStream

Arrays = Literal["numpy", "arrow"]
EXACT_AS_FLOAT = 2**53


def on_batches(
    function: Callable[..., Any], arrays: Arrays, returns: Batches
) -> Callable[[Batches], ArrowStream]:
    """`function` as the engine calls it. `returns` has one column, of the type that it gives."""
    import pyarrow as pa

    if arrays not in ("numpy", "arrow"):
        raise ValueError(f"arrays is 'numpy' or 'arrow', not {arrays!r}")
    gives_geometry = bool(returns.geometry_columns())
    wanted = to_table(returns.plain()).schema.field(0).type

    def call(batches: Batches) -> ArrowStream:
        arguments = [column.chunk(0) for column in to_table(batches.plain()).columns]
        if arrays == "numpy":
            shapes = {index for index, _, _ in batches.geometry_columns()}
            arguments = [
                _shapely.objects_of(batches, index) if index in shapes else _to_numpy(argument)
                for index, argument in enumerate(arguments)
            ]
        result = function(*arguments)
        if isinstance(result, pa.Array | pa.ChunkedArray):
            result = result if gives_geometry else result.cast(wanted)
        elif gives_geometry:
            result = _shapely.to_wkb(result)
        else:
            # NumPy has no NULL: it went in as NaN, and so it comes out.
            result = pa.array(result, from_pandas=True).cast(wanted)
        return pa.table([result], [""])  # type: ignore[no-any-return]

    return call


def _to_numpy(array: Any) -> Any:
    """Integers with NULL are floats, unless that could round one. Then they are Python's own."""
    import numpy as np
    import pyarrow as pa

    values = array.to_numpy(zero_copy_only=False)
    are_floats = pa.types.is_integer(array.type) and array.null_count
    if are_floats and (np.abs(values) >= EXACT_AS_FLOAT).any():
        return np.array(array.to_pylist(), object)
    return values
