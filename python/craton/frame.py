"""The lazy GeoDataFrame."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from craton import _charts, _display, _maps, _pandas
from craton._values import as_text, crs_text, one_row, parameters, quoted, to_table
from craton.errors import PlanError
from craton.grouping import GroupBy, aggregates_as_sql

if TYPE_CHECKING:
    import altair
    import geopandas
    import lonboard
    import pandas
    import pyarrow as pa

    from craton import _craton
    from craton.connection import Connection

Predicate = Literal[
    "intersects",
    "contains",
    "contains_properly",
    "within",
    "covers",
    "covered_by",
    "touches",
    "crosses",
    "overlaps",
    "equals",
    "dwithin",
]
Names = str | Sequence[str]


class Frame:
    """A table that has not been computed yet.

    Each step gives a new frame. It is planned at once, so a mistake is found where it is made, but
    no row is read until a result is asked for. Expressions are SQL. There is no index, and after a
    join or an aggregate the rows have no fixed order.
    """

    def __init__(self, connection: Connection, native: _craton.Frame) -> None:
        self._connection = connection
        self._native = native

    # What it holds

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self._native.columns()]

    @property
    def dtypes(self) -> dict[str, str]:
        """Each column's type, as `DESCRIBE` shows it."""
        return dict(self._native.columns())

    @property
    def schema(self) -> pa.Schema:
        """The columns of `to_arrow_table`."""
        return to_table(self._native.empty()).schema

    @property
    def geometry_name(self) -> str | None:
        """The column that spatial steps use: the one chosen, or `geometry`, or else the first."""
        return self._native.geometry_name()

    @property
    def crs(self) -> str | None:
        """That column's CRS, as a code such as `EPSG:4326` or else as a whole definition."""
        return self._native.crs()

    # Steps

    def select(self, *columns: str, **named: str) -> Frame:
        """The given columns: each a column's exact name, or SQL such as `"pop / 2 AS half"`."""
        return self._then(self._native.select([*columns, *self._aliased(named)]))

    def __getitem__(self, columns: Sequence[str]) -> Frame:
        if not isinstance(columns, list | tuple):
            raise TypeError("a frame is indexed by a list of columns, as in frame[['name']]")
        return self.select(*map(quoted, columns))

    def assign(self, /, **columns: str) -> Frame:
        """Adds or replaces columns, as in `assign(area="ST_Area(geometry)")`."""
        expressions = [(name, self._sql_of(value)) for name, value in columns.items()]
        return self._then(self._native.assign(expressions))

    def drop(self, columns: Names) -> Frame:
        """All columns but these."""
        dropped = self._existing(_listed(columns))
        return self.select(*(name for name in self.columns if name not in dropped))

    def rename(self, columns: Mapping[str, str]) -> Frame:
        """Gives the columns that are keys their new names."""
        self._existing(list(columns))
        names = {old: columns.get(old, old) for old in self.columns}
        for name, count in Counter(names.values()).items():
            if count > 1:
                raise PlanError(f"there would be two columns named {name}", "drop or rename one")
        renamed = self.select(*(f"{quoted(old)} AS {quoted(new)}" for old, new in names.items()))
        geometry = self.geometry_name
        return renamed.set_geometry(columns.get(geometry, geometry)) if geometry else renamed

    def filter(self, condition: str, /, *params: object) -> Frame:
        """The rows for which `condition` holds. `params` are the values of its `$1` to `$n`."""
        return self._then(self._native.filter(self._sql_of(condition), parameters(params)))

    def sort_values(self, by: Names, ascending: bool | Sequence[bool] = True) -> Frame:
        """The rows in order of columns or expressions, with NULL last."""
        keys = _listed(by)
        ups = ascending if isinstance(ascending, Iterable) else [ascending] * len(keys)
        orders = [
            f"({self._sql_of(key)}\n) {'ASC' if up else 'DESC'} NULLS LAST"
            for key, up in zip(keys, ups, strict=True)
        ]
        return self._then(self._native.sort(orders))

    def limit(self, n: int) -> Frame:
        """Up to `n` rows: the first if the frame is sorted, and otherwise any."""
        return self._then(self._native.limit(_at_least(0, "n", n)))

    def groupby(self, by: Names) -> GroupBy:
        """The rows in groups, by columns or expressions. NULL has a group too."""
        return GroupBy(self, _listed(by))

    def agg(
        self, columns: Mapping[str, str] | None = None, /, **named: str | tuple[str, str]
    ) -> Frame:
        """One row of aggregates over all rows. See `GroupBy.agg`."""
        return GroupBy(self, []).agg(columns, **named)

    # Spatial steps

    def set_geometry(self, column: str) -> Frame:
        """Chooses the column that spatial steps use."""
        return self._then(self._native.set_geometry(column))

    def set_crs(self, crs: object) -> Frame:
        """Says what CRS the geometry is in, and changes no coordinate."""
        return self._then(self._native.set_crs(crs_text(crs)))

    def to_crs(self, crs: object) -> Frame:
        """Transforms the geometry to an SRID, a code, a definition or a `pyproj.CRS`."""
        return self._then(self._native.to_crs(crs_text(crs)))

    def range_query(
        self,
        window: object,
        predicate: Predicate = "intersects",
        *,
        distance: float | str | None = None,
    ) -> Frame:
        """The rows whose geometry has `predicate` to `window`.

        Args:
            window: A Shapely geometry, WKT, WKB or `(xmin, ymin, xmax, ymax)`, in the frame's CRS.
            distance: For `dwithin`: in the units of the CRS, or with a unit, as in `"500 m"`.
        """
        if isinstance(window, list | tuple) or hasattr(window, "__array__"):
            box: Any = window
            x0, y0, x1, y1 = map(float, box)
            if x0 > x1 or y0 > y1:
                raise ValueError(
                    f"a box is (xmin, ymin, xmax, ymax), not {x0, y0, x1, y1}\n"
                    "help: across the antimeridian, give a MultiPolygon of its two halves"
                )
            window = f"POLYGON(({x0} {y0}, {x1} {y0}, {x1} {y1}, {x0} {y1}, {x0} {y0}))"
        return self._then(self._native.range_query(one_row([("", window)]), predicate, distance))

    def sjoin(
        self,
        other: object,
        how: Literal["inner", "left", "right", "semi", "anti"] = "inner",
        predicate: Predicate = "intersects",
        lsuffix: str = "left",
        rsuffix: str = "right",
        distance: float | str | None = None,
        on_attribute: Names = (),
    ) -> Frame:
        """Pairs the rows whose geometries are related, as GeoPandas does.

        Args:
            other: A frame, or whatever `Connection.read` takes.
            how: The result has this frame's geometry, or with `"right"` the other's. `"semi"` and
                `"anti"` give this frame's rows that have a match, and those that have none.
            predicate: What this frame's geometry must be to the other's.
            lsuffix, rsuffix: These follow the names of columns that both frames have.
            distance: For `dwithin`: in the units of the CRS, or with a unit, as in `"500 m"`.
            on_attribute: Columns that must be equal too.
        """
        right, equal = self._connection.read(other)._native, _listed(on_attribute)
        suffixes = (lsuffix, rsuffix)
        return self._then(
            self._native.spatial_join(right, predicate, distance, how, equal, suffixes)
        )

    def nearest(
        self,
        other: object,
        k: int = 1,
        *,
        how: Literal["inner", "left"] = "inner",
        max_distance: float | str | None = None,
        distance_col: str | None = "distance",
        rank_col: str | None = "rank",
        lsuffix: str = "left",
        rsuffix: str = "right",
    ) -> Frame:
        """Pairs each row with exactly its `k` nearest rows of `other`, or all that there are.

        Args:
            other: A frame, or whatever `Connection.read` takes.
            how: With `"left"`, a row without neighbours is kept.
            max_distance: In the units of the distance column, or with a unit, as in `"2 km"`.
            distance_col: The column of distances, or `None` for none: in metres on longitude and
                latitude, and otherwise in the units of the CRS.
            rank_col: The column that numbers a row's neighbours from 1.
            lsuffix, rsuffix: These follow the names of columns that both frames have.
        """
        right, k = self._connection.read(other)._native, _at_least(1, "k", k)
        columns, suffixes = (distance_col, rank_col), (lsuffix, rsuffix)
        return self._then(self._native.nearest(right, k, how, max_distance, columns, suffixes))

    sjoin_nearest = nearest

    def dissolve(self, by: Names = (), aggfunc: str | Mapping[str, str] = "first") -> Frame:
        """A row for each group, with the union of its geometries.

        Args:
            by: Columns or expressions. With none, all rows are one group.
            aggfunc: What becomes of all other columns, such as `"sum"`, or of each one that is to
                stay. Unless the frame is sorted, `"first"` is any value of the group.
        """
        keys = _listed(by)
        if isinstance(aggfunc, str):
            others = (name for name in self.columns if name not in (*keys, self.geometry_name))
            aggfunc = dict.fromkeys(others, aggfunc)
        return self._then(self._native.dissolve(keys, aggregates_as_sql(aggfunc, {})))

    def spatial_partition(
        self,
        partitions: int,
        scheme: Literal["kdb", "quadtree", "str"] | None = None,
        *,
        column: str = "partition",
    ) -> Frame:
        """Cuts space into about so many cells of similar numbers of rows, and adds each row's cell.

        A row is where the centre of its box is. The geometry is read once now, for a sample.
        """
        cells = _at_least(1, "partitions", partitions)
        return self._then(self._native.spatial_partition(cells, scheme, column))

    # Results

    def count(self) -> int:
        """Counts the rows."""
        return self._native.count()

    def head(self, n: int = 5) -> Frame:
        """Computes the first `n` rows, and gives them as a frame in memory."""
        return self._held(self._native.head(_at_least(0, "n", n)))

    def persist(self) -> Frame:
        """Computes all rows, and gives them as a frame in memory."""
        return self._held(self._native.collect())

    def write(self, path: str | os.PathLike[str], /, **options: object) -> int:
        """Writes all rows or none, and gives their number. The extension picks the format.

        The options are those of `COPY`, such as `compression="zstd"` or `layout="hilbert"`.
        """
        return self._native.write(os.fspath(path), as_text(options))

    def to_arrow_table(self) -> pa.Table:
        """All rows. Geometry is GeoArrow WKB, with its CRS."""
        return to_table(self._native.collect())

    def to_batches(self) -> pa.RecordBatchReader:
        """The rows as they come, in bounded memory. Dropping the reader stops the query."""
        import pyarrow as pa

        rows = self._native.stream()

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in iter(rows.next, None):
                yield from to_table(batch).to_batches()

        return pa.RecordBatchReader.from_batches(to_table(rows.empty()).schema, batches())

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        """Runs the query for another library, such as Polars or DuckDB."""
        return self.to_batches().__arrow_c_stream__(requested_schema)

    def to_pandas(self) -> pandas.DataFrame:
        """All rows. Geometry is WKB."""
        return _pandas.to_pandas(self._native.collect())

    def to_geopandas(self) -> geopandas.GeoDataFrame:
        """All rows. Each geometry column has Shapely objects and its CRS."""
        geometry = self._geometry("use to_pandas, or make one with ST_Point(lon, lat, 4326)")
        return _pandas.to_geopandas(self._native.collect(), geometry)

    # Looking

    def show(self, n: int = _display.ROWS) -> None:
        """Prints the first `n` rows."""
        print(_display.Preview(self._native, _at_least(0, "n", n)).text())

    def chart(
        self,
        kind: _charts.Kind = "bar",
        x: str | None = None,
        y: str | None = None,
        *,
        color: str | None = None,
        aggregate: str | None = None,
        title: str | None = None,
    ) -> altair.Chart:
        """An Altair chart, whose marks are aggregated in the engine.

        Args:
            x: The bars, the slices or the line's axis. The default is the first column.
            y: The values. The default is the first other number, or else the count of rows.
            color: A column with a line, or a part of each bar, for each of its values.
            aggregate: What becomes of the values of one mark: by default their `"sum"`, and in a
                line their `"mean"`.
        """
        return _charts.chart(self, kind, x, y, color, aggregate, title)

    def map(
        self,
        color: str | None = None,
        *,
        max_rows: int = _maps.MAX_ROWS,
        max_vertices: int = _maps.MAX_VERTICES,
        **options: Any,
    ) -> lonboard.Map:
        """A lonboard map.

        Args:
            color: A column to colour by.
            max_rows: More rows than this are aggregated into the cells of a grid.
            max_vertices: Shapes with more vertices than this are simplified.
            options: Those of `lonboard.Map`, such as `height`, or `basemap=None` for no tiles.
        """
        return _maps.draw(self, color, max_rows, max_vertices, options)

    def __repr__(self) -> str:
        """The columns alone, since debuggers and tracebacks must not start a query."""
        return f"<craton.Frame: {', '.join(map(' '.join, self._native.columns()))}>"

    def __str__(self) -> str:
        return _display.Preview(self._native).text()

    def _repr_html_(self) -> str:
        return _display.Preview(self._native).html()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        preview = _display.Preview(self._native)
        return {"text/plain": preview.text(), "text/html": preview.html()}

    def _then(self, native: _craton.Frame) -> Frame:
        return Frame(self._connection, native)

    def _held(self, rows: _craton.Batches) -> Frame:
        held, geometry = self._connection.read(rows), self.geometry_name
        return held if geometry is None else held.set_geometry(geometry)

    def _geometry(self, help: str) -> str:
        if self.geometry_name is None:
            raise PlanError("the frame has no geometry column", help)
        return self.geometry_name

    def _existing(self, names: list[str]) -> list[str]:
        for name in names:
            if name not in self.columns:
                columns = ", ".join(self.columns)
                raise PlanError(f"there is no column {name}", f"the columns are {columns}")
        return names

    def _sql_of(self, expression: str) -> str:
        if not isinstance(expression, str):
            raise TypeError(f"an expression is SQL text, not {type(expression).__name__}")
        return quoted(expression) if expression in self.columns else expression

    def _aliased(self, named: Mapping[str, str]) -> list[str]:
        return [f"({self._sql_of(sql)}\n) AS {quoted(name)}" for name, sql in named.items()]


def _listed(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _at_least(least: int, name: str, value: int) -> int:
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return value
