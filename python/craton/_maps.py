"""lonboard maps. The engine reduces any number of rows to what a browser can draw."""

from __future__ import annotations

import html
import math
from typing import TYPE_CHECKING, Any

from craton import _colors
from craton._library import optional
from craton._values import quoted, to_table
from craton._watcher import warn
from craton.errors import PlanError

if TYPE_CHECKING:
    import lonboard
    import pyarrow as pa

    from craton.frame import Frame

MAX_ROWS = 200_000
MAX_VERTICES = 3_000_000
GRID_CELLS_ACROSS = 256
PIXELS = (680, 400)
WORLD_PIXELS_AT_ZOOM_0 = 512
MAX_ZOOM = 15
LON_LAT = "EPSG:4326"


def draw(
    frame: Frame, color: str | None, max_rows: int, max_vertices: int, options: dict[str, Any]
) -> lonboard.Map:
    lonboard = optional("lonboard", "maps")
    name = frame._geometry("make one, as with ST_Point(lon, lat, 4326)")
    frame._existing([] if color is None else [color])
    if frame.crs is None:
        raise PlanError("a map needs the geometry's CRS", "say what it is, as with set_crs(4326)")
    shape = quoted(name)
    others = [other for other, kind in frame.dtypes.items() if kind.startswith("GEO")]
    frame = frame.drop([other for other in others if other != name])
    frame = frame.assign(**{name: f"{shape}::geometry"}).to_crs(LON_LAT)
    frame = frame.filter(f"NOT ST_IsEmpty({shape})")

    size = _Size(frame, shape)
    if size.rows == 0:
        raise PlanError("there is no geometry to map")
    if size.rows > max_rows or size.vertices > max_vertices:
        frame, color = _reduced(frame, size, color, max_rows, max_vertices)
        name = frame._geometry("")
    # Only the rows that will be drawn are held, and each kind of shape becomes a layer.
    frame = frame.persist()
    shape = quoted(name)
    scale = _colors.Scale(frame.select(color).to_arrow_table().column(0)) if color else None
    defaults = {"show_tooltip": True, "show_side_panel": False, "view_state": size.view()}
    options = defaults | options
    layers = []
    for dimension in (2, 1, 0):
        parts = frame.assign(**{name: f"ST_CollectionExtract({shape}, {dimension + 1})"})
        table = _for_browser(parts.filter(f"NOT ST_IsEmpty({shape})"), name)
        if table.num_rows:
            colors = scale.of(table.column(color)) if scale else _colors.PLAIN
            table = _as_html(table, name) if options["show_tooltip"] else table
            layers.append(_layer(lonboard, dimension, table, colors))
    if scale is not None and color is not None:
        options.setdefault("custom_attribution", scale.legend(color))
    return lonboard.Map(layers, **options)


class _Size:
    def __init__(self, frame: Frame, shape: str) -> None:
        measures = frame.agg(
            rows="count(*)",
            vertices=f"sum(ST_NPoints({shape}))",
            west=f"min(ST_XMin({shape}))",
            south=f"min(ST_YMin({shape}))",
            east=f"max(ST_XMax({shape}))",
            north=f"max(ST_YMax({shape}))",
        )
        [found] = measures.to_arrow_table().to_pylist()
        self.rows: int = found["rows"]
        self.vertices: int = found["vertices"] or 0
        self.box: list[float] = [found[side] or 0 for side in ("west", "south", "east", "north")]
        west, south, east, north = self.box
        self.span = max(east - west, north - south, 1e-6)

    def view(self) -> dict[str, float]:
        """The view that the shapes just fill, in a map of about `PIXELS`."""
        west, south, east, north = self.box
        bottom, top = (
            math.asinh(math.tan(math.radians(max(-85, min(85, latitude)))))
            for latitude in (south, north)
        )
        share = max((east - west) / 360 / PIXELS[0], (top - bottom) / math.tau / PIXELS[1])
        return {
            "longitude": (west + east) / 2,
            "latitude": math.degrees(math.atan(math.sinh((bottom + top) / 2))),
            "zoom": -math.log2(max(share * WORLD_PIXELS_AT_ZOOM_0, 2**-MAX_ZOOM)),
        }


def _reduced(
    frame: Frame, size: _Size, color: str | None, max_rows: int, max_vertices: int
) -> tuple[Frame, str | None]:
    """The shapes simplified, or if that is not enough, a grid; and the column to colour by."""
    name = frame._geometry("")
    shape = quoted(name)
    for steps_across in (8000, 1000) if size.rows <= max_rows else ():
        tolerance = size.span / steps_across
        simpler = frame.assign(**{name: f"ST_SimplifyPreserveTopology({shape}, {tolerance!r})"})
        if _Size(simpler, shape).vertices <= max_vertices:
            warn(f"the map's {size.vertices:,} vertices are simplified\nhelp: raise max_vertices")
            return simpler, color

    warn(f"the map's {size.rows:,} rows are shown as a grid\nhelp: raise max_rows and max_vertices")
    is_number = color is not None and _colors.is_number(frame.schema.field(color).type)
    label = f"mean of {color}" if is_number else "rows"
    mean = f", avg({quoted(str(color))}) AS {quoted(label)}" if is_number else ""
    cells = f"""
        SELECT floor((ST_XMin({shape}) + ST_XMax({shape})) / 2 / $1) AS cell_x,
               floor((ST_YMin({shape}) + ST_YMax({shape})) / 2 / $1) AS cell_y,
               count(*) AS "rows"{mean}
        FROM shapes GROUP BY 1, 2"""
    grid = f"""
        SELECT * EXCLUDE (cell_x, cell_y), ST_MakeEnvelope(
            cell_x * $1, greatest(cell_y * $1, -90),
            (cell_x + 1) * $1, least((cell_y + 1) * $1, 90), 4326) AS geometry
        FROM ({cells})"""
    across = max(1, min(GRID_CELLS_ACROSS, int(max(max_rows, 0) ** 0.5) - 1))
    return frame._connection.sql(grid, [size.span / across], shapes=frame), label


def _for_browser(frame: Frame, geometry: str) -> pa.Table:
    """One batch, in the types that lonboard's reader in the browser knows."""
    import pyarrow as pa

    table = to_table(frame._native.collect().plain())
    for index, field in enumerate(table.schema):
        column = table.column(index)
        kind = field.type
        if field.name == geometry:
            metadata = {"ARROW:extension:name": "geoarrow.wkb"}
            metadata["ARROW:extension:metadata"] = '{"crs": "OGC:CRS84"}'
            table = table.set_column(index, field.with_metadata(metadata), column)
        elif pa.types.is_decimal(kind):
            table = table.set_column(index, field.name, column.cast(pa.float64()))
        elif not _colors.is_number(kind):
            texts = [None if value is None else str(value) for value in column.to_pylist()]
            table = table.set_column(index, field.name, pa.array(texts, pa.string()))
    return table.combine_chunks()


def _as_html(table: pa.Table, geometry: str) -> pa.Table:
    """Its names and text escaped, since lonboard's tooltip puts them in the page as they are."""
    import pyarrow as pa

    for index, field in enumerate(table.schema):
        column = table.column(index)
        if field.name != geometry and pa.types.is_string(field.type):
            texts = [text and html.escape(text, quote=False) for text in column.to_pylist()]
            column = pa.array(texts, pa.string())
        named = field.with_name(html.escape(field.name, quote=False))
        table = table.set_column(index, named, column)
    return table


def _layer(lonboard: Any, dimension: int, table: pa.Table, colors: Any) -> Any:
    if dimension == 0:
        return lonboard.ScatterplotLayer(table, get_fill_color=colors, radius_min_pixels=2)
    if dimension == 1:
        return lonboard.PathLayer(table, get_color=colors, width_min_pixels=1)
    is_sparse = table.num_rows <= 5000
    outline = {"stroked": is_sparse, "get_line_color": [255] * 3, "line_width_min_pixels": 0.3}
    return lonboard.PolygonLayer(table, get_fill_color=colors, opacity=0.7, **outline)
