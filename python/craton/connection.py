"""A connection: its settings, tables and functions."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from craton import _craton, _functions, _pandas
from craton._values import is_a, one_row, option_values, parameters
from craton._watcher import Watcher
from craton.column import Column
from craton.errors import CratonError, ExecutionError
from craton.frame import Frame

if TYPE_CHECKING:
    import pyarrow as pa

MAX_THREADS = 1024

Function = TypeVar("Function", bound=Callable[..., Any])

_latest: Callable[[], Connection | None] = lambda: None  # noqa: E731


def connect(
    database: str | os.PathLike[str] | None = None,
    *,
    data_path: str | os.PathLike[str] | None = None,
    memory_limit: str | int | None = None,
    threads: int | None = None,
    device: Literal["auto", "cpu", "gpu"] | None = None,
    cluster: str | None = None,
    tls: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Connection:
    """Starts an engine in this process.

    Args:
        database: The file in which to keep tables and views. It is created if need be.
        data_path: The folder or object store's URL where a new database keeps its data. The default
            is beside its file.
        memory_limit: What joins, sorts and aggregates may hold before they spill: bytes, or text
            such as `"2GB"`. The default is 75% of the memory.
        threads: The default is one for each core.
        device: Where points are tested against polygons.
        cluster: The URL of a scheduler, whose workers then run the queries.
        tls: The folder of that cluster's certificates.
        progress: Whether a long query shows a bar, in a notebook or on a terminal.
    """
    global _latest
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise ValueError(f"threads is from 1 to {MAX_THREADS}, not {threads}")
    size = memory_limit if isinstance(memory_limit, str | None) else f"{memory_limit}B"
    if database is None and data_path is not None:
        raise ValueError("a data_path needs a database")
    folder = None if data_path is None else os.fspath(data_path)
    stored = None if database is None else (database, folder)
    session = _craton.Session(Watcher(progress), size, threads, device, cluster, tls, stored)
    connection = Connection(session)
    _latest = weakref.ref(connection)
    return connection


def latest() -> Connection | None:
    """The connection that was made last, if it is still open."""
    connection = _latest()
    return connection if connection is not None and connection._open is not None else None


class JobSummary(NamedTuple):
    """What one run of a job wrote, and how many tiles it found done before."""

    rows: int
    tiles_done: int
    tiles_kept: int


class Connection:
    """Runs SQL and starts frames. `craton.connect` makes one, and threads may share it."""

    def __init__(self, session: _craton.Session) -> None:
        self._open: _craton.Session | None = session

    def sql(
        self,
        query: str,
        /,
        params: Sequence[object] | Mapping[str, object] | None = None,
        **tables: object,
    ) -> Frame:
        """Plans a query, which runs when its rows are asked for. Any other statement runs at once.

        Of several statements, the last gives the result.

        Args:
            params: A list of the values of `$1` to `$n`, or a dict of those of `$name`. A value
                is never read as SQL. It may be a Shapely geometry.
            tables: Whatever `read` takes, under the names by which this query reads them.
        """
        frames = [(name, self.read(table)._native) for name, table in tables.items()]
        return Frame(self, self._session.sql(query, parameters(params), frames))

    def read(self, source: object, /, *, bbox: object = None, **options: object) -> Frame:
        """The frame of files or of a table in memory.

        Args:
            source: A path, glob or URL, or a list of them; a GeoPandas, pandas or Polars frame;
                anything with `__arrow_c_stream__`; or an Earth Engine `FeatureCollection`.
            bbox: Keeps the rows whose geometry meets `(xmin, ymin, xmax, ymax)`, or the box round a
                Shapely geometry, in the source's CRS.
            options: Those of SQL's `read`, such as `layer` or `delimiter`. A table in memory takes
                only `crs`.
        """
        if bbox is not None:
            box: Any = bbox
            if hasattr(type(box), "total_bounds"):
                raise TypeError("bbox is four numbers\nhelp: give its total_bounds in this CRS")
            window = box.bounds if is_a(box, "shapely", "Geometry") else tuple(box)
            return self.read(source, **options).range_query(window)
        if isinstance(source, str | os.PathLike | list | tuple):
            return self._call("read", source, options)
        if _is_feature_collection(source):
            return self.earth_engine(source, **options)
        crs = options.pop("crs", None)
        if options:
            raise TypeError(f"a table in memory takes no option {', '.join(options)}")
        if isinstance(source, Column):
            source = source.to_frame()
        frame = source.copy() if isinstance(source, Frame) else Frame(self, self._table(source))
        return frame if crs is None else frame.set_crs(crs)

    def concat(self, tables: Iterable[object], /, *, ignore_index: bool = True) -> Frame:
        """The rows of frames, or of whatever `read` takes, one after another.

        Columns are matched by name. There is no index, so `ignore_index` changes nothing.
        """
        if isinstance(tables, str | Mapping | Frame) or hasattr(tables, "columns"):
            raise TypeError("concat takes a list of frames")
        frames = [self.read(table)._native for table in tables]
        if not frames:
            raise ValueError("concat needs at least one frame")
        return Frame(self, frames[0].concat(frames[1:]))

    def polygonize(self, source: object, /, **options: object) -> Frame:
        """The polygons of rasters, as by SQL's `polygonize`."""
        return self._call("polygonize", source, options)

    def polygonize_to(
        self,
        source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        output: str | os.PathLike[str],
        /,
        *,
        shard: tuple[int, int] | None = None,
        restart: bool = False,
        append: bool = False,
        write: Mapping[str, object] | None = None,
        **options: object,
    ) -> JobSummary:
        """Does what `craton polygonize` does. Into a folder, a rerun does only what is missing.

        If a file or a tile fails, the others are still done, and then it raises `ExecutionError`.

        Args:
            shard: `(i, n)` for share `i` of `n`, counted from 0.
            restart: Whether to remove what the folder's job has made, and begin again.
            append: Whether to keep the folder's rows of other files and bands.
            write: Write options, such as `{"format": "geojsonl"}`.
            options: Those of `polygonize`.
        """
        if shard is not None and (restart or not 0 <= shard[0] < shard[1]):
            raise ValueError("shard is (i, n) with i from 0 to n - 1, and cannot go with restart")
        paths = [source] if isinstance(source, str | os.PathLike) else source
        *counts, failures = self._session.polygonize(
            [os.fspath(path) for path in paths],
            os.fspath(output),
            option_values(options),
            option_values(write or {}),
            (shard, restart, append),
        )
        if failures:
            cause = f"{len(failures)} of the files and tiles failed, first {failures[0]}"
            raise ExecutionError(cause, "jobs(folder) lists them, and a rerun tries only those")
        return JobSummary(*counts)

    def earth_engine(self, source: Any, /, **options: object) -> Frame:
        """The features of an Earth Engine table: an asset's name, or an `ee.FeatureCollection`."""
        if _is_feature_collection(source):
            source = source.serialize(for_cloud_api=True)
        return self._call("earth_engine", source, options)

    def arcgis(self, url: str, /, **options: object) -> Frame:
        """The features of an ArcGIS layer."""
        return self._call("arcgis", url, options)

    def ogc_features(self, url: str, /, **options: object) -> Frame:
        """The features of an OGC API collection."""
        return self._call("ogc_features", url, options)

    def register(self, name: str, table: object, /) -> None:
        """Names whatever `read` takes, for all later SQL. `DROP VIEW` removes it."""
        self._session.register(name, self.read(table)._native)

    def create_function(
        self,
        name: str,
        function: Callable[..., Any],
        returns: str | pa.DataType,
        *,
        arrays: _functions.Arrays = "numpy",
        volatile: bool = False,
    ) -> None:
        """Lets SQL call `function`, which takes an array for each argument and returns one.

        Args:
            returns: A pyarrow type, or SQL's name for one, such as `"double"` or
                `"geometry(4326)"`. Plain `"geometry"` has the CRS of the first geometry argument.
            arrays: With `"numpy"`, geometry is Shapely objects. With `"arrow"`, the arrays are
                pyarrow's, and geometry is WKB.
            volatile: Whether equal arguments may give different results.
        """
        import pyarrow as pa

        if isinstance(returns, str):
            example = self.sql(f"SELECT CAST(NULL AS {returns})")._native.collect()
        else:
            example = self._table(pa.table([pa.nulls(1, returns)], ["value"])).collect()
        call = _functions.on_batches(function, arrays, example)
        self._session.create_function(name.lower(), call, example, volatile)

    def function(
        self,
        returns: str | pa.DataType,
        *,
        arrays: _functions.Arrays = "numpy",
        volatile: bool = False,
    ) -> Callable[[Function], Function]:
        """`create_function` as a decorator, under the function's own name."""

        def create(function: Function) -> Function:
            name = function.__name__
            self.create_function(name, function, returns, arrays=arrays, volatile=volatile)
            return function

        return create

    def close(self) -> None:
        """Frees its tables and threads, once no frame needs them."""
        self._open = None

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _session(self) -> _craton.Session:
        if self._open is None:
            raise CratonError("the connection is closed")
        return self._open

    def _call(self, function: str, source: object, options: Mapping[str, object]) -> Frame:
        given = [(name, value) for name, value in options.items() if value is not None]
        return Frame(self, self._session.call(function, one_row([("", source), *given])))

    def _table(self, source: Any) -> _craton.Frame:
        if is_a(source, "pandas", "Series"):
            source = source.to_frame()
        if is_a(source, "pandas", "DataFrame"):
            table, shapes = _pandas.split(source, self._session.threads())
            frame = self._session.table(table, shapes)
            is_geo = is_a(source, "geopandas", "GeoDataFrame")
            active = str(source.active_geometry_name) if is_geo else None
            chosen = next((column.name for column in shapes if column.name == active), None)
            return frame if chosen is None else frame.set_geometry(chosen)
        if is_a(source, "polars", "LazyFrame"):
            source = source.collect()
        if not hasattr(source, "__arrow_c_stream__"):
            if not hasattr(source, "__arrow_c_array__"):
                raise TypeError(
                    f"a {type(source).__name__} is no table\n"
                    "help: give a path, a data frame, or an object with __arrow_c_stream__"
                )
            import pyarrow as pa

            source = pa.record_batch(source)
        return self._session.table(source, [])


def _is_feature_collection(source: object) -> bool:
    """Whether it serializes as Earth Engine's objects do, and not as those of Polars."""
    serialize = getattr(type(source), "serialize", None)
    return inspect.isfunction(serialize) and (
        type(source).__name__ == "FeatureCollection"
        or "for_cloud_api" in inspect.signature(serialize).parameters
    )
