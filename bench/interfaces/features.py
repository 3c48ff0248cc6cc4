"""The rows of the table. Each also has its steps in `frames.py` and in `program.rs`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from bench import conversions, queries, raster_queries
from bench.data.points import Points
from bench.data.rasters import Patches
from bench.interfaces.data import Corridors, Pings, Roads, Sieves, Stops, TrailsGeoJson, lake
from bench.queries import Query

type Form = Literal["arrow", "text", "tuples"]
"""How a client holds its rows."""

SIZES = ["small", "usual", "large"]
SQL_PEERS = ("sedonadb", "duckdb")


@dataclass(frozen=True)
class Feature:
    name: str
    description: str
    usual_rows: int
    query_for: Callable[[int], Query]
    peers: tuple[str, ...] = SQL_PEERS
    form: Form | None = None
    """If it returns many rows: it is timed through the interfaces of this form alone, and the
    peers give their rows in that form too."""

    def rows_at(self, size: str) -> int:
        return {"small": 1000, "usual": self.usual_rows, "large": 10 * self.usual_rows}[size]


def _points(count: int) -> Points:
    return Points(count, Stops(), seed=27)


def _filter(rows: int) -> Query:
    wkt = lake().wkt
    sql = (
        "SELECT count(*) AS n FROM {points} "
        f"WHERE ST_Contains(ST_GeomFromText('{wkt}'), ST_Point(lon, lat))"
    )
    return Query({"points": _points(rows)}, sql, {}, "count_inside", {"polygon_wkt": wkt})


def _distance(rows: int) -> Query:
    sql = (
        "SELECT count(*) AS n FROM {points} p JOIN {roads} r "
        "ON ST_DWithin(ST_Point(p.lon, p.lat), r.geometry, 0.005)"
    )
    peer_sql = {"sedonadb": sql.replace("p.lat", "p.lat, 4326")}
    return Query({"points": _points(rows), "roads": Roads(10_000)}, sql, peer_sql)


def _nearest(rows: int) -> Query:
    return queries.mean_distance_to_nearest(_points(rows), replace(_points(20_000), seed=28), 3)


def _reproject(rows: int) -> Query:
    sql = "SELECT sum(ST_Length(ST_Transform(geometry, 'EPSG:25832'))) AS length FROM {roads}"
    duckdb = sql.replace("'EPSG:25832'", "'EPSG:4326', 'EPSG:25832', always_xy := true")
    return Query({"roads": Roads(rows)}, sql, {"duckdb": duckdb})


def _polygonize(pixels: int) -> Query:
    return raster_queries.polygonize(Patches(round(pixels**0.5), smoothing=20, classes=24))


def _rows(rows: int) -> Query:
    sql = "SELECT id, vehicle, note, ST_Point(lon, lat) AS geometry FROM {pings}"
    return Query({"pings": Pings(rows, "parquet")}, sql)


FEATURES = [
    Feature(
        "filter",
        "Points, half of them repeats, in one polygon of 100 holes",
        1_000_000,
        _filter,
        (*SQL_PEERS, "pycanopy", "geopandas"),
    ),
    Feature(
        "join",
        "Those points in 2,000 long thin polygons, count per polygon",
        500_000,
        lambda rows: queries.count_per_zone(Corridors(2000), _points(rows)),
        (*SQL_PEERS, "pycanopy"),
    ),
    Feature("distance", "Those points within a distance of 10,000 lines", 200_000, _distance),
    Feature(
        "nearest",
        "For those points, the 3 nearest of 20,000 such points",
        200_000,
        _nearest,
        ("sedonadb", "scipy"),
    ),
    Feature("reproject", "Lines of 20 vertices, to UTM", 20_000, _reproject),
    Feature(
        "dissolve",
        "Overlapping polygons with holes, by a text column",
        3000,
        lambda rows: queries.dissolve(Sieves(rows), by="name"),
    ),
    Feature(
        "geojson",
        "Multi-part lines and escaped text, in a file of one line",
        20_000,
        lambda rows: queries.summarize_parcels(TrailsGeoJson(rows)),
        (*SQL_PEERS, "geopandas"),
    ),
    Feature(
        "convert",
        "CSV with quoted text, to GeoParquet",
        300_000,
        lambda rows: conversions.points_to_geoparquet(Pings(rows, "csv")),
        ("duckdb",),
    ),
    Feature(
        "polygonize",
        "Pixels in thin nested bands",
        1_000_000,
        _polygonize,
        ("gdal", "contourrs"),
    ),
    Feature("rows-arrow", "Text and points, to the client as Arrow", 100_000, _rows, form="arrow"),
    Feature("rows-text", "The same as JSON lines", 100_000, _rows, ("duckdb",), "text"),
    Feature("rows-tuples", "The same as Python's tuples", 100_000, _rows, form="tuples"),
]
