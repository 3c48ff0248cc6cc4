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


def split(frame: pandas.DataFrame) -> tuple[pa.Table, list[_shapely.Shapes]]:
    """The plain columns, and the geometry. An index is a column unless it only numbers the rows."""
    import numpy as np
    import pyarrow as pa

    index = frame.index
    if index.names != [None] or index.dtype.kind not in "iu":
        is_repeated = [name is not None and name in frame.columns for name in index.names]
        frame = frame.reset_index(drop=all(is_repeated), allow_duplicates=True)
    names, arrays, geometries = [], [], []
    for place, (label, column) in enumerate(frame.items()):
        name, values = str(label), column.array
        if column.dtype.name == "geometry":
            crs = None if values.crs is None else crs_text(values.crs)
            geometries.append(_shapely.describe(place, name, crs, np.asarray(values)))
            continue
        if _holds_shapely(column):
            geometries.append(_shapely.describe(place, name, None, column.to_numpy(na_value=None)))
            continue
        try:
            arrays.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError) as cause:
            raise TypeError(f"column {name} has no one type that SQL knows: {cause}") from None
        names.append(name)
    return pa.Table.from_arrays(arrays, names), geometries


def _holds_shapely(column: pandas.Series) -> bool:
    if column.dtype != object:
        return False
    present = (it for it in column.array if it is not None and not isinstance(it, float))
    return is_a(next(present, None), "shapely", "Geometry")


def to_pandas(batches: Batches) -> pandas.DataFrame:
    """Geometry is WKB."""
    pandas = optional("pandas", "pandas")
    table = to_table(batches.plain())
    columns = zip(table.column_names, map(_values, table.columns), strict=True)
    return pandas.DataFrame(dict(columns), copy=False)


def to_geopandas(batches: Batches, geometry: str) -> geopandas.GeoDataFrame:
    geopandas = optional("geopandas", "geopandas")
    geometries = batches.geometry_columns()
    places = {place for place, _, _ in geometries}
    others = batches.select([at for at in range(batches.width()) if at not in places])
    table = to_table(others.plain())
    columns = [(name, _values(table.column(at))) for at, name in enumerate(table.column_names)]
    for place, name, crs in geometries:
        objects = _shapely.objects_of(batches, place)
        columns.insert(place, (name, geopandas.array.GeometryArray(objects, _pyproj_crs(crs))))
    # Shown a column named `geometry`, GeoPandas would copy it twice, as `set_geometry` does once.
    frame = geopandas.GeoDataFrame(dict(enumerate(values for _, values in columns)), copy=False)
    frame.columns = [name for name, _ in columns]
    frame._geometry_column_name = geometry
    return frame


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
    return column.to_pandas()
