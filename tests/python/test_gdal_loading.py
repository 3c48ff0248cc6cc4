"""GDAL is loaded only for what needs it, and an error says what to install if there is none."""

import shutil
import sqlite3
import sys
from pathlib import Path

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from rasters import write_raster

WITHOUT_GDAL = """
CREATE TABLE places AS SELECT 1 AS id, ST_Point(0, 0, 4326) AS geometry;
COPY places TO 'places.parquet'; COPY places TO 'places.csv';
COPY places TO 'places.geojson'; COPY places TO 'places.shp';
SELECT ST_SRID(a.geometry) AS parquet, ST_SRID(b.geometry) AS shp, ST_SRID(c.geometry) AS theirs,
       round(ST_Distance(d.geometry::geography, ST_Point(1, 0, 4326)::geography)) AS metres,
       round(ST_X(ST_Transform(ST_Point(3, 0, 4326), 32631))) AS utm,
       (SELECT count(*) FROM 'places.csv') AS csv,
       (SELECT sum(ST_NumGeometries(geometry)) FROM 'theirs.parquet') AS members
FROM 'places.parquet' a JOIN 'places.shp' b ON ST_Intersects(a.geometry, b.geometry)
JOIN 'theirs.shp' c ON ST_DWithin(a.geometry, c.geometry, '1 km')
JOIN 'places.geojson' d ON ST_KNN(a.geometry, d.geometry, 1)
"""


@pytest.fixture
def theirs(craton):
    """Files in EPSG:4326 that GeoPandas wrote."""
    point = shapely.Point(0, 0)
    geopandas.GeoDataFrame(geometry=[point], crs=4326).to_file("theirs.shp")
    collection = shapely.GeometryCollection([point, point.buffer(1)])
    geopandas.GeoDataFrame(geometry=[collection], crs=4326).to_parquet("theirs.parquet")


def test_common_work_needs_no_gdal(craton, theirs):
    craton.env["CRATON_GDAL"] = "/no/such/libgdal.so"
    out = craton.run("sql", "--format", "csv", WITHOUT_GDAL).stdout
    assert [float(it) for it in out.split()[-1].split(",")] == [4326] * 3 + [111319, 500000, 1, 2]
    assert geopandas.read_file("places.shp").crs.to_epsg() == 4326


@pytest.mark.skipif(sys.platform != "linux", reason="it reads ld.so's trace")
def test_common_work_does_not_load_it(craton, theirs):
    craton.env["LD_DEBUG"] = "files"
    assert "libgdal" not in craton.run("sql", WITHOUT_GDAL).stderr
    assert "libgdal" in craton.run("sql", "SELECT srtext(27700)").stderr


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT ST_Transform(ST_Point(0, 51, 4326), 27700)",
        "SELECT ST_Point(0, 51, 4269)::geography",
        "SELECT ST_AsTWKB(ST_Point(0, 51, 4269))",
        "SELECT srtext(27700)",
        "FROM spatial_ref_sys",
        "FROM 'plots.gpkg'",
        "FROM 'plots.shp'",
        "FROM 'plots.parquet'",
        "FROM 'arc.parquet'",
        "FROM 'cover.tif'",
        "COPY (SELECT ST_Point(0, 0) AS geometry) TO 'new.gpkg'",
    ],
)
def test_the_rest_says_what_to_install(craton, plots, sql):
    plots.to_file("plots.gpkg")
    plots.to_file("plots.shp")
    plots.to_parquet("plots.parquet")
    write_raster("cover.tif", np.ones((2, 2), "uint8"))
    arc = bytes.fromhex("01 08000000 03000000") + np.array([0.0, 0, 1, 1, 2, 0], "<f8").tobytes()
    geo = '{"primary_column": "g", "columns": {"g": {"encoding": "WKB"}}}'
    pq.write_table(pa.table({"g": [arc]}, metadata={"geo": geo}), "arc.parquet")
    craton.run("sql", sql)
    craton.env["CRATON_GDAL"] = "/no/such/libgdal.so"
    message = craton.error(sql)
    assert "this needs GDAL" in message and "/no/such/libgdal.so" in message, message
    assert "apt install gdal-bin" in message


@pytest.mark.parametrize(("file", "driver"), [("plots.fgb", "FlatGeobuf"), ("cover.tif", "GTiff")])
def test_a_missing_driver_is_named(craton, plots, file, driver):
    plots.to_file("plots.fgb")
    write_raster("cover.tif", np.ones((2, 2), "uint8"))
    craton.env["GDAL_SKIP"] = driver
    assert f"needs GDAL's {driver} driver" in craton.error(f"FROM '{file}'")


@pytest.mark.parametrize("variable", ["PROJ_DATA", "PROJ_LIB"])
def test_proj_keeps_to_its_own_database(craton, tmp_path, variable):
    shutil.copy(Path(pyogrio.__file__).with_name("proj_data") / "proj.db", tmp_path)
    with sqlite3.connect(tmp_path / "proj.db") as other:
        other.execute("UPDATE metadata SET value = 99 WHERE key LIKE 'DATABASE.LAYOUT.%'")
    other.close()
    craton.env[variable] = str(tmp_path)
    assert craton.value("SELECT srtext(27700)").startswith('PROJCS["OSGB')
