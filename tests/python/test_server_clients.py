"""GIS programs and drivers that take `craton serve` for PostGIS, each with its default options."""

import asyncio
import datetime
import json
import os
import subprocess
import uuid
from pathlib import Path

import adbc_driver_postgresql.dbapi as adbc
import asyncpg
import geoalchemy2
import geopandas
import psycopg2
import pyarrow
import pytest
import shapely
import sqlalchemy
from geopandas.testing import assert_geodataframe_equal
from PIL import Image
from serving import one

QGIS_PYTHON = os.environ.get("QGIS_PYTHON", "/usr/bin/python3")
SQUARES = [(n, n % 10, n // 10) for n in range(100)]


@pytest.fixture
def squares():
    """Ten rows of ten, of which the open ones are the dark squares of a chessboard."""
    columns = {
        "n": [n for n, _, _ in SQUARES],
        "name": [f"plot {n}" for n, _, _ in SQUARES],
        "open": [(x + y) % 2 == 0 for _, x, y in SQUARES],
    }
    boxes = [shapely.box(x, y, x + 1, y + 1) for _, x, y in SQUARES]
    return geopandas.GeoDataFrame(columns, geometry=boxes, crs=4326)


@pytest.fixture
def server(serve, squares):
    nested = squares.assign(tags=[["a", "b c"]] * 100, owner=[{"id": n} for n in squares.n])
    nested.to_parquet("served/plots.parquet", row_group_size=30)
    return serve("--database", "work.ducklake", "--allow-writes")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and "ERROR" not in done.stderr, done.stderr
    return done.stdout


def test_qgis_lists_opens_filters_draws_and_edits(server):
    client = Path(__file__).with_name("qgis_client.py")
    found = json.loads(run(QGIS_PYTHON, client, server.keywords, "map.png"))
    assert found.pop("fields") == [
        *(["n", "int8"], ["name", "text"], ["open", "bool"], ["tags", "_text"], ["owner", "text"])
    ]
    assert found == {
        "errors": [],
        "tables": {"plots": ["Polygon"], "towns": ["Point"]},
        "whole": [100, "EPSG:4326", [0, 0, 10, 10]],
        "estimated": [100, "EPSG:4326", [0, 0, 10, 10]],
        "query": [9, "EPSG:4326", [1, 9, 10, 10]],
        "window": ["plot 11", "plot 12"],
        "matching": ["plot 97"],
        "by key": ["plot 97", True, ["a", "b c"], '{"id":97}'],
        "subset": 50,
    }
    picture = Image.open("map.png").convert("RGB")
    for _, x, y in SQUARES:
        colour = (0x20, 0x60, 0xC0) if (x + y) % 2 == 0 else (255, 255, 255)
        assert picture.getpixel((40 * x + 20, 380 - 40 * y)) == colour
    edited = server.connect().execute("SELECT name, ST_AsText(geom) FROM masts ORDER BY id")
    assert edited.fetchall() == [("it's", "POINT(1 2)"), ("b", "POINT(5 6)"), ("d", "POINT(3 4)")]


def test_ogr2ogr_reads_and_loads(server, squares):
    source = f"PG:{server.keywords}"
    summary = run("ogrinfo", "-so", source, "plots")
    assert "Geometry: Polygon" in summary and "Feature Count: 100" in summary
    assert 'ID["EPSG",4326]' in summary
    assert "(0.000000, 0.000000) - (10.000000, 10.000000)" in summary
    run("ogr2ogr", "some.gpkg", source, "plots", "-spat", "1.2", "1.2", "2.2", "1.4")
    assert list(geopandas.read_file("some.gpkg").name) == ["plot 11", "plot 12"]
    run("ogr2ogr", "all.gpkg", source, "-sql", "SELECT n, name, open, geometry FROM plots")
    assert_geodataframe_equal(geopandas.read_file("all.gpkg"), squares, check_dtype=False)

    connection = server.connect()
    for way, count in [([], 100), (["-append"], 200), (["-overwrite"], 100)]:
        run("ogr2ogr", source, "all.gpkg", "-nln", "loaded", *way)
        totals = "SELECT count(DISTINCT fid), sum(ST_Area(geometry)), max(ST_SRID(geometry))"
        assert one(connection, f"{totals} FROM loaded") == (count, count, 4326)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_geopandas_reads_and_writes(server, plots, driver):
    engine = sqlalchemy.create_engine(f"postgresql+{driver}://{server.address}")
    for way in ["fail", "replace", "append"]:
        plots.to_postgis("loaded", engine, if_exists=way)
    read = geopandas.read_postgis("SELECT * FROM loaded LIMIT 3", engine, "geometry")
    assert_geodataframe_equal(read.drop(columns="big"), plots.drop(columns="big"))
    assert one(server.connect(), "SELECT count(*), max(big) FROM loaded") == (6, 2**53 + 1)
    assert len(geopandas.read_postgis("plots", engine, "geometry")) == 100


def test_sqlalchemy_reflects_tables_and_keys(server):
    server.connect().execute(
        """CREATE SCHEMA survey;
        CREATE TABLE survey.masts (id serial PRIMARY KEY, code varchar(8) NOT NULL UNIQUE,
            height numeric(5, 1) DEFAULT 2, at geometry(PointZ, 27700));
        COMMENT ON TABLE survey.masts IS 'of radio';
        CREATE VIEW open AS SELECT name FROM plots WHERE open"""
    )
    engine = sqlalchemy.create_engine(f"postgresql+psycopg://{server.address}")
    tables = sqlalchemy.MetaData()
    tables.reflect(engine, views=True)
    tables.reflect(engine, schema="survey")
    assert sorted(tables.tables) == ["open", "plots", "survey.masts", "towns"]
    masts = tables.tables["survey.masts"]
    assert [(it.name, str(it.type), it.nullable) for it in masts.columns][:3] == [
        ("id", "INTEGER", False),
        ("code", "VARCHAR(8)", False),
        ("height", "NUMERIC(5, 1)", True),
    ]
    assert (masts.c.at.type.geometry_type, masts.c.at.type.srid) == ("POINTZ", 27700)
    assert (masts.primary_key.columns.keys(), masts.comment) == (["id"], "of radio")
    [unique] = sqlalchemy.inspect(engine).get_unique_constraints("masts", "survey")
    assert unique["column_names"] == ["code"]
    with engine.begin() as connection:
        added = connection.execute(masts.insert().values(code="a", at="SRID=27700;POINT(1 2 3)"))
        assert added.inserted_primary_key == (1,)
        [row] = connection.execute(masts.select())
    assert (row.height, geoalchemy2.shape.to_shape(row.at).wkt) == (2, "POINT Z (1 2 3)")


def test_asyncpg_pools_cursors_and_loads(server):
    day = datetime.date(2031, 2, 3)
    key = uuid.uuid4()

    async def use():
        async with asyncpg.create_pool(f"postgresql://{server.address}", min_size=1) as pool:
            named = "SELECT n, geometry FROM plots WHERE name = ANY($1) AND n > $2 LIMIT $3"
            [(n, geometry)] = await pool.fetch(named, ["plot 1", "plot 7"], 3, 5)
            assert (n, shapely.from_wkb(geometry).bounds) == (7, (7, 0, 8, 1))
            near = "SELECT array_agg(n) FROM plots WHERE geometry && ST_Point($1, $2, 4326)"
            assert await pool.fetchval(near, 2.5, 1.5) == [12]
            echo = "SELECT $1::date[], $2::uuid, $3::jsonb"
            assert tuple(await pool.fetchrow(echo, [day], key, "{}")) == ([day], key, "{}")
            async with pool.acquire() as connection, connection.transaction():
                await connection.execute("CREATE TABLE visits (n int, day date)")
                await connection.executemany("INSERT INTO visits VALUES ($1, $2)", [(1, day)] * 2)
                await connection.copy_records_to_table("visits", records=[(5, None)])
                cursor = await connection.cursor("SELECT n FROM plots")
                await cursor.forward(40)
                assert [row["n"] for row in await cursor.fetch(2)] == [40, 41]
            with pytest.raises(asyncpg.DataError):
                await pool.executemany("INSERT INTO visits VALUES (9 / $1::int)", [(1,), (0,)])
            assert await pool.fetchval("SELECT sum(n) FROM visits WHERE n < $1", 99) == 7

    asyncio.run(use())


def test_adbc_reads_and_ingests(server, squares):
    table = pyarrow.table(
        {"n": [1, None], "name": ["é", ""], "day": [datetime.date(1899, 12, 31), None]}
    )
    with adbc.connect(f"postgresql://{server.address}") as connection, connection.cursor() as it:
        read = it.execute("SELECT * FROM plots").fetch_arrow_table()
        assert read["tags"][0].as_py() == ["a", "b c"]
        assert list(shapely.from_wkb(read["geometry"].to_pylist())) == list(squares.geometry)
        assert it.execute("SELECT n FROM plots WHERE false").fetch_arrow_table().num_rows == 0
        assert it.adbc_ingest("loaded", table) == 2
        connection.commit()
        assert it.execute("SELECT * FROM loaded").fetch_arrow_table() == table
        assert connection.adbc_get_table_schema("loaded").types == table.schema.types
        [database] = connection.adbc_get_objects().read_all().to_pylist()
        [schema] = database["catalog_db_schemas"]
        listed = [it["table_name"] for it in schema["db_schema_tables"]]
        assert sorted(listed) == ["loaded", "plots", "towns"]


def test_psycopg2_sends_bytes_and_names_cursors(server):
    connection = psycopg2.connect(server.keywords)
    cursor = connection.cursor("named")
    found = "SELECT n FROM plots WHERE ST_Intersects(geometry, ST_GeomFromWKB(%s, 4326))"
    cursor.execute(found, [shapely.Point(3, 0.5).wkb])
    assert cursor.fetchmany(5) == [(2,), (3,)]


def test_psql_describes_keys_and_views(server):
    server.psql("CREATE TABLE masts (id serial PRIMARY KEY, at geography(Point))")
    server.psql("CREATE VIEW open AS SELECT name FROM plots")
    said = server.psql("\\d+ masts", "\\d+ plots", "\\d+ open", "\\dt+", "\\di", "\\dx", "\\du")
    for line in [
        "id|integer||not null|nextval('masts_id_seq'::regclass)",
        "at|geography(Point,4326)",
        '"masts_pkey" PRIMARY KEY, btree (id)',
        "geometry|geometry(Polygon,4326)",
        "postgis|3.3.0|public",
    ]:
        assert line in said
