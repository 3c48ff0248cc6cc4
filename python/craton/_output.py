"""The ways for a frame's rows to leave it: as files, as other libraries' tables, or for display."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from craton import _charts, _display, _maps, _pandas
from craton._values import at_least, option_values, to_table

if TYPE_CHECKING:
    import altair
    import geopandas
    import lonboard
    import pandas
    import pyarrow as pa

    from craton import _craton
    from craton.frame import Frame

# The formats that GDAL's names for its drivers stand for.
DRIVERS = {
    "csv": "csv",
    "dxf": "dxf",
    "esri shapefile": "shp",
    "flatgeobuf": "fgb",
    "geojson": "geojson",
    "geojsonseq": "geojsonl",
    "gpkg": "gpkg",
    "gpx": "gpx",
    "kml": "kml",
    "libkml": "kml",
    "openfilegdb": "gdb",
    "parquet": "parquet",
    "xlsx": "xlsx",
}


class Output:
    """The methods of `Frame` that write, convert and display its rows."""

    _native: _craton.Frame

    def write(self, path: str | os.PathLike[str], /, **options: object) -> int:
        """Writes all rows or none, and gives their number. The extension picks the format.

        The options are those of `COPY`, such as `partition_by=["year"]` or `append=True`.
        """
        return self._native.write(os.fspath(path), option_values(options))

    def to_file(
        self,
        path: str | os.PathLike[str],
        /,
        driver: str | None = None,
        *,
        mode: str = "w",
        index: bool = False,
        **options: object,
    ) -> int:
        """As `write`, where GDAL's name for a `driver`, such as `"GPKG"`, may pick the format.

        The `mode` `"a"` appends. There is no index, so `index` changes nothing, here or in
        `to_parquet` and `to_csv`.
        """
        if mode not in ("w", "a"):
            raise ValueError(f"the modes are 'w' and 'a', not {mode!r}")
        if mode == "a":
            options["append"] = True
        if driver is None:
            return self.write(path, **options)
        if driver.lower() not in DRIVERS:
            raise ValueError(f"the drivers are {', '.join(DRIVERS)}, not {driver!r}")
        return self.write(path, format=DRIVERS[driver.lower()], **options)

    def to_parquet(
        self,
        path: str | os.PathLike[str],
        /,
        compression: str | None = "snappy",
        *,
        index: bool = False,
        **options: object,
    ) -> int:
        """As `write`, to GeoParquet."""
        return self.write(path, format="parquet", compression=compression or "none", **options)

    def to_csv(
        self, path: str | os.PathLike[str], /, *, index: bool = False, **options: object
    ) -> int:
        """As `write`, to CSV."""
        return self.write(path, format="csv", **options)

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
        help = "use to_pandas, or make one with ST_Point(lon, lat, 4326)"
        geometry = cast("Frame", self)._geometry(help)
        return _pandas.to_geopandas(self._native.collect(), geometry)

    def show(self, n: int = _display.ROWS) -> None:
        """Prints the first `n` rows."""
        print(_display.Preview(self._native, at_least(0, "n", n)).text())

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
        return _charts.chart(cast("Frame", self), kind, x, y, color, aggregate, title)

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
        return _maps.draw(cast("Frame", self), color, max_rows, max_vertices, options)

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
