"""Python's values as the engine takes them."""

from __future__ import annotations

import decimal
import json
import os
import re
import struct
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pyarrow as pa

AUTHORITY_AND_CODE = re.compile(r"\w+:\w+")


class ArrowStream(Protocol):
    """A table of pyarrow, Polars, DuckDB or any other library that follows Arrow's interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def is_a(value: object, package: str, name: str) -> bool:
    """`isinstance`, without importing a package that the caller has not."""
    module = sys.modules.get(package)
    return module is not None and isinstance(value, getattr(module, name))


def quoted(name: str) -> str:
    """A name as SQL that can mean nothing else."""
    return '"' + name.replace('"', '""') + '"'


def crs_text(crs: object) -> str:
    """An SRID, text, PROJJSON or a `pyproj.CRS`, as text."""
    if is_a(crs, "pyproj", "CRS"):
        known: Any = crs
        return str(known.srs if AUTHORITY_AND_CODE.fullmatch(known.srs) else known.to_json())
    return json.dumps(crs) if isinstance(crs, dict) else str(crs)


def to_table(stream: ArrowStream) -> pa.Table:
    import pyarrow as pa

    return pa.RecordBatchReader.from_stream(stream).read_all()


def parameters(values: Sequence[object] | Mapping[str, object] | None) -> pa.Table | None:
    """One row of a statement's values. Those that go by position are named 1, 2 and so on."""
    if values is None:
        return None
    if isinstance(values, Mapping):
        named = list(values.items())
    elif isinstance(values, list | tuple):
        named = [(str(index), value) for index, value in enumerate(values, 1)]
    else:
        raise TypeError(f"parameters are a list, a tuple or a dict, not {type(values).__name__}")
    return one_row(named) if named else None


def one_row(values: Sequence[tuple[str, object]]) -> pa.Table:
    import pyarrow as pa

    fields = []
    arrays = []
    for name, value in values:
        metadata = None
        if is_a(value, "shapely", "Geometry"):
            value, metadata = _geometry(value)
        try:
            array = _array_of(_plain(value))
        except (pa.ArrowException, OverflowError) as cause:
            raise TypeError(f"a {type(value).__name__} cannot be a value in SQL: {cause}") from None
        fields.append(pa.field(name, array.type, metadata=metadata))
        arrays.append(array)
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _array_of(value: object) -> pa.Array:
    """The commonest values are laid out here, since to convert any, pyarrow would import pandas."""
    import pyarrow as pa

    if value is None:
        return pa.nulls(1)
    if isinstance(value, str):
        text = value.encode()
        kind = pa.string()
        buffers = [struct.pack("2i", 0, len(text)), text]
    elif isinstance(value, bool):
        kind = pa.bool_()
        buffers = [bytes([value])]
    elif isinstance(value, int):
        kind = pa.int64()
        buffers = [struct.pack("q", value)]
    elif isinstance(value, float):
        kind = pa.float64()
        buffers = [struct.pack("d", value)]
    else:
        return pa.array([value])
    return pa.Array.from_buffers(kind, 1, [None, *map(pa.py_buffer, buffers)])


def _geometry(geometry: object) -> tuple[bytes, dict[str, str]]:
    """Its WKB and GeoArrow's metadata. The CRS is unknown unless the geometry has an SRID."""
    import shapely

    srid = shapely.get_srid(geometry)
    details = json.dumps({"crs": f"srid:{srid}"} if srid > 0 else {})
    metadata = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": details}
    return shapely.to_wkb(geometry, flavor="iso"), metadata


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return decimal.Decimal(value)
    return crs_text(value) if is_a(value, "pyproj", "CRS") else value


def option_values(options: Mapping[str, object]) -> pa.Table | None:
    """The options that are not None as the columns of one row, or None if there are no such."""
    given = [(name, value) for name, value in options.items() if value is not None]
    return one_row(given) if given else None


def at_least(least: int, name: str, value: int) -> int:
    """`value`, unless it is below `least`. `name` is the argument's, for the error."""
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return value
