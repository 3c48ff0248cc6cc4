"""Arrays of Shapely objects, in and out.

Shapely writes and reads WKB one object at a time, and slowly. So simple shapes go in as arrays of
coordinates, and whatever comes out unchanged is the very object that went in.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from craton._library import optional
from craton._values import to_table

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from craton._craton import Batches
    from craton._values import ArrowStream

ROWS_WORTH_THREADS = 100_000
# More threads than this would only wait for the GIL.
MAX_THREADS = 8
# A block of this many objects stays in the cache while each of its ordinates is read.
POINTS_AT_ONCE = 16_384
# Shapely's numbers for these kinds.
LINE = 1
POLYGON = 3
MULTI_LINE = 5


class Shapes(NamedTuple):
    """A geometry column, and where it stands in its table."""

    position: int
    name: str
    crs: str | None
    objects: NDArray[Any]
    encoding: str
    arrays: list[ArrowStream]
    """Each is a table of one column."""


def describe(
    position: int, name: str, crs: str | None, objects: NDArray[Any], threads: int
) -> Shapes:
    import pyarrow as pa

    # The caller may go on to change its own array.
    objects = objects.copy()
    encoding, arrays = _as_points(objects, threads) or _as_paths(objects)
    tables = [pa.RecordBatch.from_arrays([array], [""]) for array in arrays]
    return Shapes(position, name, crs, objects, encoding, tables)


def to_wkb(objects: Any) -> Any:
    import pyarrow as pa
    import shapely

    return pa.array(shapely.to_wkb(objects, flavor="iso"), pa.large_binary())


def _as_points(objects: NDArray[Any], threads: int) -> tuple[str, list[Any]] | None:
    import numpy as np
    import pyarrow as pa
    import shapely

    if len(objects) == 0 or not isinstance(objects[0], shapely.Point):
        return None
    x = np.empty(len(objects))
    y = np.empty(len(objects))

    def read(start: int) -> bool:
        """Whether these rows are flat points. Whatever is missing or no point has no x."""
        rows = slice(start, start + POINTS_AT_ONCE)
        shapely.get_x(objects[rows], out=x[rows])
        shapely.get_y(objects[rows], out=y[rows])
        is_flat = shapely.get_coordinate_dimension(objects[rows]).max() == 2
        return bool(is_flat and not np.isnan(x[rows].min()))

    starts = range(0, len(objects), POINTS_AT_ONCE)
    try:
        if len(objects) < ROWS_WORTH_THREADS or threads == 1:
            are_points = all(map(read, starts))
        else:
            with ThreadPoolExecutor(min(MAX_THREADS, threads)) as executor:
                are_points = all(executor.map(read, starts))
    except shapely.errors.GEOSException:  # One is empty.
        return None
    return ("points", [pa.array(x), pa.array(y)]) if are_points else None


def _as_paths(objects: NDArray[Any]) -> tuple[str, list[Any]]:
    """Lines, or else polygons without holes, as their vertices. All the others are WKB."""
    import numpy as np
    import pyarrow as pa
    import shapely

    kinds = shapely.get_type_id(objects)
    counts = shapely.get_num_coordinates(objects)
    are_lines = len(objects) > 0 and kinds[0] in (LINE, MULTI_LINE)
    is_path = (
        (kinds == (LINE if are_lines else POLYGON))
        & (counts > 0)
        & (shapely.get_coordinate_dimension(objects) == 2)
        & (shapely.get_num_interior_rings(objects) == 0)
    )
    starts = np.zeros(len(objects) + 1, np.int64)
    np.cumsum(counts * is_path, out=starts[1:], dtype=np.int64)
    if is_path.all():
        paths = objects
        wkb = pa.nulls(len(objects), pa.large_binary())
    else:
        paths = objects[is_path]
        wkb = to_wkb(np.where(is_path, np.array(None), objects))
    xy = shapely.get_coordinates(paths).ravel()
    return "lines" if are_lines else "rings", [pa.array(starts), pa.array(xy), wkb]


def objects_of(batches: Batches, column: int) -> NDArray[Any]:
    """A geometry column as Shapely objects, with `None` for NULL."""
    shapely = optional("shapely", "geopandas")
    import numpy as np

    pools, new, index_table = batches.trace(column)
    if new is not None:
        arrays = [array.to_numpy() for array in to_table(new).columns]
        pools.append(shapely.points(*arrays) if len(arrays) == 2 else shapely.from_wkb(*arrays))
    indices = to_table(index_table).column(0).to_numpy()
    if not pools or indices.min(initial=0) < 0:
        pools.append(np.array([None]))
    pool = pools[0] if len(pools) == 1 else np.concatenate(pools)
    objects: NDArray[Any] = pool.take(indices)
    return objects
