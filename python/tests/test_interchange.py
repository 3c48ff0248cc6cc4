"""Other libraries' tables, in and out."""

import datetime
import gc
import weakref

import duckdb
import geopandas
import pandas
import polars
import pyarrow as pa
import pyproj
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

import craton

SHAPES = {
    "points": ["POINT(1 2)", "POINT(-3 4.5)"],
    "points and more": ["POINT(1 2)", "POINT EMPTY", None, "MULTIPOINT((1 2))"],
    "points with z": ["POINT(1 2)", "POINT Z(1 2 3)"],
    "points with m": ["POINT(1 2)", "POINT M(1 2 3)"],
    "lines": ["LINESTRING(0 0, 1 1)", "LINESTRING(0 0, 1 1, 2 0)"],
    "lines with z": ["LINESTRING(0 0, 1 1)", "LINESTRING Z(0 0 1, 1 1 2)"],
    "rings": ["POLYGON((0 0, 1 0, 0 1, 0 0))", "POLYGON((0 0, 2 0, 2 2, 0 2, 0 0))"],
    "a hole": ["POLYGON((0 0, 9 0, 0 9, 0 0), (1 1, 2 1, 1 2, 1 1))"],
    "rings and more": [None, "POLYGON((0 0, 1 0, 0 1, 0 0))", "POINT(1 2)"] * 3000,
    "an empty ring": ["POLYGON((0 0, 1 0, 0 1, 0 0))", "POLYGON EMPTY"],
    "mixed": ["LINESTRING(0 0, 1 1)", "GEOMETRYCOLLECTION(POINT(1 2))", None],
    "missing": [None],
    "no rows": [],
}


@pytest.mark.parametrize("wkts", SHAPES.values(), ids=SHAPES)
def test_shapes_go_in_and_come_out_as_they_are(db, wkts):
    shapes = geopandas.GeoSeries.from_wkt(wkts, crs=3857).rename("geometry")
    frame, wanted = db.read(shapes), shapely.to_wkb(shapes.to_numpy(), flavor="iso").tolist()
    assert frame.to_pandas()["geometry"].tolist() == wanted
    anew = frame.assign(geometry="ST_FlipCoordinates(ST_FlipCoordinates(geometry))")
    for result in (frame.to_geopandas(), anew.to_geopandas()):
        assert shapely.to_wkb(result.geometry.to_numpy(), flavor="iso").tolist() == wanted
        assert result.crs == shapes.crs


def test_results_hold_the_callers_own_objects(db, scatter, zones):
    points = scatter(120_000)
    query = "SELECT p.id AS p, z.id AS z, p.geometry, z.geometry AS zone FROM p JOIN z"
    frame = db.sql(f"{query} ON ST_Within(p.geometry, z.geometry)", p=points, z=zones)
    found = frame.to_geopandas()
    for ids, column, source in [("p", "geometry", points), ("z", "zone", zones)]:
        own = source.geometry.to_numpy()[found[ids]]
        assert list(map(id, found[column].to_numpy())) == list(map(id, own)) != []


def test_old_and_new_shapes_mix_in_one_column(db, scatter, zones):
    points = scatter(3)
    parts = ["geometry FROM p", "ST_Centroid(geometry) FROM z", "geometry FROM z", "NULL"]
    found = db.sql("SELECT " + " UNION ALL SELECT ".join(parts), p=points, z=zones).to_geopandas()
    wanted = [*points.geometry, *zones.centroid, *zones.geometry, None]
    assert sorted(map(str, shapely.to_wkt(found.geometry.to_numpy(), 6))) == sorted(
        map(str, shapely.to_wkt(wanted, 6))
    )


def test_a_frame_keeps_the_shapes_that_it_was_given_and_then_frees_them(db, scatter):
    points = scatter(3)
    first, frame = weakref.ref(points.geometry[0]), db.read(points)
    points.geometry.array[0] = shapely.Point(-1, -1)
    assert frame.to_geopandas().geometry[0] is first()
    del frame
    db.sql("SELECT 1").count()
    gc.collect()
    assert first() is None


def test_a_geodataframe_comes_back_equal(db, zones):
    zones["big"] = pandas.array([2**53 + 1, None] * 20, "Int64")
    zones["open"] = pandas.array([True, None] * 20, "boolean")
    zones["class"] = pandas.Categorical(zones["kind"], ["town", "park", "lake", "farm"], True)
    zones["when"] = pandas.Timestamp("2031-02-28 12:30", tz="Europe/Paris")
    zones["centre"] = zones.centroid.to_crs(4326)
    zones = zones.set_geometry("centre")
    found = db.read(zones).to_geopandas()
    assert_geodataframe_equal(found, zones)
    assert (found.active_geometry_name, found["geometry"].crs) == ("centre", 27700)
    found.loc[0, "id"] = 99
    assert zones.loc[0, "id"] == 0


@pytest.mark.parametrize("name", ["o.parquet", "o.csv", "o.gpkg", "o.orc", "o.arrow"])
@pytest.mark.filterwarnings("ignore::craton.CratonWarning")
def test_the_types_of_pandas_can_be_written(db, zones, tmp_path, name):
    db.read(zones.assign(group=zones["kind"].astype("category"))).write(tmp_path / name)
    found = db.read(tmp_path / name).to_geopandas()
    assert found["group"].tolist() == found["kind"].tolist() == zones["kind"].tolist()


def test_a_crs_without_a_code_survives(db, scatter):
    crs = pyproj.CRS("+proj=laea +lat_0=41 +lon_0=17 +ellps=WGS84")
    assert db.read(scatter(2, crs=crs)).to_geopandas().crs == crs
    assert db.read(scatter(2)).to_crs(crs).to_geopandas().crs == crs
    assert db.read(scatter(2, crs=None)).to_geopandas().crs is None
    assert db.read(scatter(2, crs=None), crs=3857).crs == "EPSG:3857"


def test_an_index_is_a_column_unless_it_only_numbers_the_rows(db, zones):
    assert db.read(zones[::3]).columns == list(zones.columns)
    assert db.read(zones.set_index("kind")).columns == ["kind", "id", "geometry", "size"]
    assert db.read(pandas.DataFrame({1: [5]}, index=["a"])).columns == ["index", "1"]


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
def test_geoarrow_in_and_out(db, zones, encoding):
    frame = db.read(zones.to_arrow(geometry_encoding=encoding))
    assert frame.dtypes["geometry"] == "GEOMETRY(EPSG:27700)"
    assert_geodataframe_equal(geopandas.GeoDataFrame.from_arrow(frame), zones, check_dtype=False)
    assert frame.schema == frame.to_arrow_table().schema


def test_it_works_where_geoarrow_has_registered_its_types(python):
    script = """
import craton, geoarrow.pyarrow, shapely
db = craton.connect()
frame = db.read(db.sql("SELECT ST_Point(1, 2, 3857) AS g").to_arrow_table())
db.create_function("same", lambda wkb: wkb, "geometry", arrays="arrow")
print(frame.schema.field("g").type.extension_name, frame.crs, len(frame.map().layers))
print(frame.to_geopandas().g[0], shapely.from_wkb(frame.select(g="same(g)").to_pandas().g[0]))
"""
    assert python(script).stdout == "geoarrow.wkb EPSG:3857 1\nPOINT (1 2) POINT (1 2)\n"


def test_arrow_is_not_copied(db, zones):
    table = pa.table(zones.to_arrow())
    found = db.read(table).to_arrow_table()
    for name in ("size", "kind", "geometry"):
        [ours, theirs] = (it[name].chunk(0).buffers()[-1].address for it in (found, table))
        assert ours == theirs


def test_polars_pandas_and_duckdb(db):
    columns = {"n": [1, None], "s": ["a long enough text", None], "d": [datetime.date.min] * 2}
    table = pa.table(columns)
    sources = [polars.DataFrame(columns), polars.LazyFrame(columns), table.to_batches()[0]]
    for source in [*sources, table.to_reader(), duckdb.from_arrow(table)]:
        frame = db.read(source)
        assert frame.to_arrow_table().to_pydict() == columns
    assert polars.DataFrame(frame).to_dict(as_series=False) == columns
    assert duckdb.sql("SELECT sum(n), max(s) FROM frame").fetchall() == [(1, columns["s"][0])]
    plain = pandas.DataFrame({"x": [1.5, None], "shape": [float("nan"), shapely.Point(1, 2)]})
    found = db.read(plain).select("x", y="ST_Y(shape)").to_arrow_table().to_pydict()
    assert found == {"x": [1.5, None], "y": [None, 2]}


def test_text_and_geometry_within_lists_and_structs_reach_pandas(db, examples):
    first = db.read(examples / "data/airports.csv").head(1)
    [(names, shapes)] = (
        first.agg(a="array_agg({'n': name})", b="array_agg(geometry)").to_pandas().to_numpy()
    )
    assert list(names) == [{"n": "Thigpen"}]
    assert shapely.from_wkb(shapes[0]) == first.to_geopandas().geometry[0]


def test_batches_come_before_the_query_ends(db):
    batches = db.sql("SELECT value FROM range(1000000000000)").to_batches()
    assert next(batches)["value"][:2].to_pylist() == [0, 1]
    assert db.sql("SELECT 1 AS n WHERE false").to_batches().read_all().column_names == ["n"]
    failing = db.sql("SELECT 1 / (value - 50000) FROM range(100000)")
    with pytest.raises(craton.ExecutionError, match="division by zero"):
        failing.to_batches().read_all()


def test_what_is_no_table_is_refused(db):
    broken = pa.field("g", pa.binary(), metadata={"ARROW:extension:name": "geoarrow.wkb"})
    with pytest.raises(craton.ExecutionError, match="column g"):
        db.read(pa.table([[b"\x01\x03"]], schema=pa.schema([broken])))
    for source in (5, pa.chunked_array([[1]])):
        with pytest.raises(TypeError, match="no table"):
            db.read(source)
    with pytest.raises(TypeError, match="column mixed"):
        db.read(pandas.DataFrame({"mixed": [1, "a"]}))


@pytest.mark.parametrize(("item", "kind"), [("xyz", "Z"), ("item", "Z"), ("xym", "M")])
def test_a_third_ordinate_is_m_only_by_that_name(db, item, kind):
    metadata = {"ARROW:extension:name": "geoarrow.point"}
    field = pa.field("g", pa.list_(pa.field(item, pa.float64()), 3), metadata=metadata)
    table = pa.table([pa.array([[1, 2, 3]], field.type)], schema=pa.schema([field]))
    [text] = db.read(table).select(text="ST_AsText(g)").to_pandas()["text"]
    assert text == f"POINT {kind} (1 2 3)"


def test_an_index_is_left_out_only_if_it_repeats_a_column(db):
    def columns(frame):
        return db.read(frame).to_arrow_table().to_pydict()

    frame = pandas.DataFrame({"id": [1, 2], "k": ["a", "b"]})
    assert columns(frame.set_index("id", drop=False)) == columns(frame)
    assert columns(frame.set_index(["id", "k"], drop=False)[["id"]]) == columns(frame)
    other = frame.set_index(pandas.Index([7, 8], name="id"))
    assert columns(other) == columns(frame) | {"id_index": [7, 8]}


def test_integers_in_lists_keep_their_digits_beside_null(db):
    [numbers] = db.sql("SELECT [9007199254740993, NULL] AS numbers").to_pandas()["numbers"]
    assert list(numbers) == [2**53 + 1, None]


@pytest.mark.parametrize("last", ["POINT(1 2)", "POINT Z(1 2 3)", "POINT EMPTY", "MULTIPOINT(1 2)"])
def test_many_points_are_read_in_parts_and_stay_in_order(db, scatter, last):
    points = scatter(120_000)
    points.loc[len(points) - 1, "geometry"] = shapely.from_wkt(last)
    read = db.read(points).to_pandas()
    assert read["id"].equals(points["id"])
    assert read["geometry"].tolist() == list(shapely.to_wkb(points.geometry.array, flavor="iso"))
