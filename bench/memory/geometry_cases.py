"""Queries of large geometries that a join repeats or a write sorts, and of many points at once."""

from collections.abc import Mapping

from bench.data.dataset import Dataset
from bench.data.layouts import CONTIGUOUS_US, Uniform
from bench.data.points import Points
from bench.data.spatialbench import StandInZones
from bench.data.world import CountriesAndStates
from bench.queries import Output, Query

# 523 polygons of up to 31 MB, which the join repeats 321,243 times.
TABLES: Mapping[str, Dataset] = {
    "zones": CountriesAndStates(),
    "points": Points(235_000, Uniform(CONTIGUOUS_US), seed=5),
}
JOIN = "{zones} z JOIN {points} p ON ST_Contains(z.geometry, ST_Point(p.lon, p.lat))"
# Where each repeat is a new value, the work is in proportion to their bytes, so these are few.
FEW = f"{JOIN} WHERE p.lon BETWEEN -100 AND -99.99"


def total(value: str, rows: str = JOIN) -> Query:
    return Query(TABLES, f"SELECT count(*) AS n, sum({value}) AS total FROM {rows}")


def vertices(query: str, weight: str = "1") -> Query:
    return total(f"ST_NPoints(geometry) * {weight}", f"({query})")


def written(tables: Mapping[str, Dataset], query: str, summary: str, options: str = "") -> Query:
    output = Output("parquet", f"SELECT count(*) AS n, {summary} AS total FROM {{output}}")
    return Query(tables, f"COPY ({query}) TO {{output}} {options}", output=output)


def dbscan(point: str, distance: str) -> Query:
    sql = f"""SELECT count(id) AS n, max(id) AS last
        FROM (SELECT ST_ClusterDBSCAN({point}, {distance}, 5) OVER () AS id FROM {{points}})"""
    return Query({"points": Points(5_000_000, Uniform(CONTIGUOUS_US))}, sql)


GEOMETRY_QUERIES = {
    "repeat-boundary": total("ST_NPoints(ST_Boundary(z.geometry))"),
    "repeat-translate": total("ST_XMax(ST_Translate(z.geometry, 1, 1))"),
    "repeat-text": total("length(ST_AsText(z.geometry))"),
    "repeat-each-row": total("ST_XMax(ST_Translate(z.geometry, p.lon, p.lat))", FEW),
    "repeat-group-by": vertices(
        f"SELECT name, geometry, count(*) AS n FROM {JOIN} GROUP BY name, geometry", "n"
    ),
    "repeat-distinct": vertices(f"SELECT DISTINCT name, geometry FROM {JOIN}"),
    "repeat-order-by": vertices(f"SELECT geometry FROM {JOIN} ORDER BY lat, lon, name OFFSET 1000"),
    "repeat-order-by-geometry": vertices(f"SELECT geometry FROM {JOIN} ORDER BY 1 OFFSET 1000"),
    "repeat-window": vertices(
        f"SELECT geometry, rank() OVER (PARTITION BY name ORDER BY lat) AS n FROM {JOIN}", "n"
    ),
    "repeat-write": written(TABLES, f"SELECT name, geometry FROM {FEW}", "sum(length(name))"),
    "dbscan-plane": dbscan("ST_Point(lon, lat)", "0.02"),
    "dbscan-ground": dbscan("ST_Point(lon, lat, 4326)", "'2 km'"),
    "hilbert-write": written(
        {"zones": StandInZones()},
        "SELECT z_zonekey, ST_GeomFromWKB(z_boundary) AS geometry FROM {zones}",
        "sum(z_zonekey)::DOUBLE",
        "(layout 'hilbert')",
    ),
}
