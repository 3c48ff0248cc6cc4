"""The questions that are asked of rasters."""

from bench.data.dataset import Dataset
from bench.queries import NO_SQL_PEERS, Output, Query


def polygonize(raster: Dataset) -> Query:
    """Craton measures its polygons. The peers give the raster's area, which spares them that."""
    sql = (
        "SELECT count(*) AS n, sum(value) AS total, sum(ST_Area(geometry)) AS area "
        "FROM polygonize({raster})"
    )
    return Query({"raster": raster}, sql, NO_SQL_PEERS, "polygonize")


def polygonize_to_file(raster: Dataset) -> Query:
    """Against `gdal_polygonize`, to GeoParquet."""
    sql = "COPY (SELECT * FROM polygonize({raster})) TO {output}"
    summary = (
        "SELECT count(*) AS n, sum(value * ST_Area(g)) AS total, sum(ST_Perimeter(g)) AS length "
        "FROM (SELECT value, COLUMNS('^geom(etry)?$') AS g FROM {output})"
    )
    output = Output("parquet", summary)
    return Query({"raster": raster}, sql, NO_SQL_PEERS, "polygonize_to_file", output=output)


def polygonize_to_lines(raster: Dataset) -> Query:
    """The same to GeoJSON lines, which both write in longitude and latitude."""
    rows = "SELECT value, ST_Transform(geometry, 4326) AS geometry FROM polygonize({raster})"
    summary = (
        "SELECT count(*) AS n, sum(properties.value) AS total "
        "FROM read_ndjson({output}, columns = {{properties: 'STRUCT(value BIGINT)'}})"
    )
    sql, output = f"COPY ({rows}) TO {{output}}", Output("geojsonl", summary)
    return Query({"raster": raster}, sql, NO_SQL_PEERS, "polygonize_to_file", output=output)


def zonal_means(raster: Dataset, zones: Dataset) -> Query:
    """exactextract keeps each pixel's coverage in a 32-bit float."""
    sql = (
        "SELECT count(mean) AS n, sum(mean) AS total "
        "FROM (SELECT RS_ZonalStats({raster}, geometry, 'mean') AS mean FROM {zones})"
    )
    tables = {"raster": raster, "zones": zones}
    return Query(tables, sql, NO_SQL_PEERS, "zonal_means", tolerance=1e-6)
