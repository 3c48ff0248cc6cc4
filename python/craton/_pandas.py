"""The frames of pandas and GeoPandas, in and out.

Columns are converted one by one: pyarrow's conversion of a whole frame takes longer to start than a
small join takes to run.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from craton import _shapely
from craton._library import optional
from craton._values import crs_text, is_a, to_table

if TYPE_CHECKING:
    import geopandas
    import pandas
    import pyarrow as pa

    from craton._craton import Batches


def split(frame: pandas.DataFrame, threads: int) -> tuple[pa.Table, list[_shapely.Shapes]]:
    """Splits a frame into an Arrow table of its plain columns, and its geometry columns."""
    import numpy as np
    import pyarrow as pa

    frame = _with_index_as_columns(frame)
    names = []
    arrays = []
    geometries = []
    for position, (label, column) in enumerate(frame.items()):
        name = str(label)
        values = column.array
        if is_a(values, "geopandas.array", "GeometryArray"):
            crs = None if values.crs is None else crs_text(values.crs)
            geometries.append(_shapely.describe(position, name, crs, np.asarray(values), threads))
            continue
        if _holds_shapely(column):
            objects = column.to_numpy(na_value=None)
            geometries.append(_shapely.describe(position, name, None, objects, threads))
            continue
        try:
            arrays.append(_with_wide_codes(pa.array(column, from_pandas=True)))
        except (pa.ArrowException, OverflowError) as cause:
            raise TypeError(f"column {name} has no one type that SQL knows: {cause}") from None
        names.append(name)
    return pa.Table.from_arrays(arrays, names), geometries


def _with_wide_codes(array: pa.Array) -> pa.Array:
    """A categorical's codes may have 8 bits, which overflow if it meets other values."""
    import pyarrow as pa

    kind = array.type
    if not pa.types.is_dictionary(kind) or kind.index_type.bit_width >= 32:
        return array
    return array.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))


def _with_index_as_columns(frame: pandas.DataFrame) -> pandas.DataFrame:
    """Each level of the index is a column, unless it only numbers the rows or repeats a column."""
    index = frame.index
    if index.nlevels == 1 and index.name is None and index.dtype.kind in "iu":
        return frame
    names = list(index.names)
    kept = []
    for level, name in enumerate(index.names):
        if name is not None and name in frame.columns:
            column = frame.iloc[:, frame.columns.tolist().index(name)]
            if index.get_level_values(level).equals(optional("pandas", "pandas").Index(column)):
                continue
            names[level] = f"{name}_index"
        kept.append(level)
    return frame.rename_axis(names).reset_index(kept, allow_duplicates=True) if kept else frame


def _holds_shapely(column: pandas.Series) -> bool:
    if column.dtype != object:
        return False
    present = (it for it in column.to_numpy() if it is not None and not isinstance(it, float))
    return is_a(next(present, None), "shapely", "Geometry")


def to_pandas(batches: Batches) -> pandas.DataFrame:
    """A pandas frame of the rows, in which geometry is WKB."""
    pandas = optional("pandas", "pandas")
    table = to_table(batches.plain())
    columns = zip(table.column_names, map(_values, table.columns), strict=True)
    return pandas.DataFrame(dict(columns), copy=False)


def to_geopandas(batches: Batches, geometry: str) -> geopandas.GeoDataFrame:
    geopandas = optional("geopandas", "geopandas")
    geometries = batches.geometry_columns()
    positions = {position for position, _, _ in geometries}
    others = batches.select([at for at in range(batches.width()) if at not in positions])
    table = to_table(others.plain())
    columns = [(name, _values(table.column(at))) for at, name in enumerate(table.column_names)]
    for position, name, crs in geometries:
        objects = _shapely.objects_of(batches, position)
        columns.insert(position, (name, geopandas.array.GeometryArray(objects, _pyproj_crs(crs))))
    # The constructor would copy a column named `geometry`, so the names are set afterwards.
    frame = geopandas.GeoDataFrame(dict(enumerate(values for _, values in columns)), copy=False)
    frame.columns = _labels(*(name for name, _ in columns)).copy()
    frame.set_geometry(geometry, inplace=True)
    return frame


@functools.lru_cache(64)
def _labels(*names: str) -> pandas.Index:
    return optional("pandas", "pandas").Index(names)


@functools.lru_cache(64)
def _pyproj_crs(crs: str | None) -> Any:
    return None if crs is None else optional("pyproj", "geopandas").CRS.from_user_input(crs)


def _values(column: pa.ChunkedArray) -> Any:
    """Integers and booleans with NULL get pandas' nullable types, where floats would round them."""
    import pandas
    import pyarrow as pa

    kind = column.type
    is_exact = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    if is_exact and column.null_count:
        name = str(kind).title().replace("Uint", "UInt") if kind != pa.bool_() else "boolean"
        return pandas.api.types.pandas_dtype(name).__from_arrow__(column)
    if is_exact or pa.types.is_floating(kind):
        values = column.to_numpy()
        return values if values.flags.writeable else values.copy()
    if pa.types.is_dictionary(kind) and not all(map(_has_categories, column.chunks)):
        column = column.cast(kind.value_type).dictionary_encode()
    return column.to_pandas(integer_object_nulls=True)


def _has_categories(chunk: pa.DictionaryArray) -> bool:
    """Whether pandas takes its dictionary. The engine's may repeat a value, or hold NULL."""
    return len(chunk.dictionary.unique().drop_null()) == len(chunk.dictionary)
