"""Queries that write a file. Their answers come from reading that file afterwards."""

from bench.data.dataset import Dataset
from bench.queries import NO_SQL_PEERS, Output, Query

COPY = "COPY {source} TO {output}"


def convert_parcels(parcels: Dataset, suffix: str, function: str = "convert") -> Query:
    """Against `ogr2ogr` alone."""
    geometry = (
        "ST_GeomFromText(COLUMNS('^(WKT|geometry)$'))"
        if suffix == "csv"
        else "COLUMNS('^geom(etry)?$')"
    )
    summary = (
        "SELECT count(*) AS n, max(name) AS name, sum(price) AS price, sum(ST_Area(g)) AS area "
        f"FROM (SELECT name, price, {geometry} AS g FROM {{output}})"
    )
    return Query({"source": parcels}, COPY, NO_SQL_PEERS, function, output=Output(suffix, summary))


def points_to_geoparquet(points: Dataset) -> Query:
    """DuckDB writes no covering column, and Craton does."""
    summary = "SELECT count(*) AS n, sum(lon) AS lon, sum(ST_Y(geometry)) AS y FROM {output}"
    duckdb = "COPY (SELECT *, ST_Point(lon, lat) AS geometry FROM {source}) TO {output}"
    peer_sql = {"duckdb": duckdb, "sedonadb": None}
    return Query({"source": points}, COPY, peer_sql, output=Output("parquet", summary))


def partition_points(points: Dataset, partitions: int) -> Query:
    """The keys are in no order. DuckDB writes no covering column, and Craton does."""
    key = f"floor(ST_Y(geometry) * 1e6)::bigint % {partitions}"
    rows = f"SELECT geometry, fare, {key} AS k FROM {{source}}"
    sql = f"COPY ({rows}) TO {{output}} (FORMAT parquet, PARTITION_BY (k), OVERWRITE true)"
    summary = (
        "SELECT count(*) AS n, sum(k * fare) AS fares, sum(ST_Y(geometry)) AS y "
        "FROM read_parquet({output} || '/*/*.parquet')"
    )
    return Query({"source": points}, sql, {"sedonadb": None}, output=Output("parquet", summary))
