"""What Craton writes opens alike in other programs, and it reads what they write."""

import datetime
import gzip
import json
import struct
import subprocess
import zipfile
from pathlib import Path

import geopandas
import pandas
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from shapefiles import polygon, shapefile, square

PLOT_TYPES = {
    "name": "VARCHAR",
    "big": "BIGINT",
    "share": "DOUBLE",
    "open": "BOOLEAN",
    "geometry": "GEOMETRY(EPSG:27700)",
}
SHAPES = [
    "POINT(1 2)",
    "LINESTRING(0 0,1 1.5)",
    "POLYGON((0 0,4 0,0 4,0 0),(1 1,1 2,2 1,1 1))",
    "MULTIPOINT((1 2),(3 4))",
    "MULTILINESTRING((0 0,1 1),(2 2,3 4))",
    "MULTIPOLYGON(((0 0,4 0,0 4,0 0)),((5 5,6 5,5 6,5 5)))",
]


def values(column):
    return [None if pandas.isna(value) else value for value in column]


def assert_is_plots(table, plots):
    for name in ["name", "big", "share", "open"]:
        assert table[name].to_pylist() == values(plots[name]), name


def assert_reads_as_plots(craton, table, plots):
    assert craton.types(table) == PLOT_TYPES
    records = craton.records(f"SELECT * FROM {table}")
    assert_is_plots(pa.Table.from_pylist(records), plots)
    shapes = shapely.from_wkt([record["geometry"] for record in records])
    assert shapely.equals_exact(shapes, plots.geometry.values, 0).all()


@pytest.mark.parametrize(
    "extension",
    "parquet orc arrow arrows geojson geojson.gz json.zst shp shp.zip gpkg fgb".split(),
)
def test_round_trip(craton, plots, extension):
    plots.to_parquet("in.parquet")
    craton.run("convert", "in.parquet", f"out.{extension}")
    assert_reads_as_plots(craton, f"'out.{extension}'", plots)


@pytest.mark.parametrize("extension", ["geojson", "shp", "shp.zip", "gpkg", "fgb"])
def test_gdal_opens_ours(craton, duck, plots, extension):
    plots.to_parquet("in.parquet")
    path = f"out.{extension}"
    craton.run("convert", "in.parquet", path)
    assert_is_plots(pyogrio.read_arrow(path)[1], plots)
    # The GDAL within DuckDB reads a Shapefile's booleans as letters.
    query = f"SELECT * REPLACE (open::BOOLEAN AS open) FROM ST_Read('{path}')"
    assert_is_plots(duck.sql(query).to_arrow_table(), plots)
    frame = geopandas.read_file(path)
    assert frame.crs.to_epsg() == 27700
    assert frame.geom_equals_exact(plots.geometry, 0).all()
    report = subprocess.run(["ogrinfo", "-so", "-al", path], capture_output=True, text=True)
    assert "Feature Count: 3" in report.stdout and "Geometry: Polygon" in report.stdout
    assert not report.stderr


@pytest.mark.parametrize("options", ["covering true", "geometry native", "compression zstd"])
def test_others_open_our_parquet(craton, duck, plots, options):
    plots.to_parquet("in.parquet")
    craton.run("sql", f"COPY 'in.parquet' TO 'out.parquet' ({options})")
    pandas.testing.assert_frame_equal(
        geopandas.read_parquet("out.parquet").drop(columns="big"), plots.drop(columns="big")
    )
    assert geopandas.read_parquet("out.parquet").crs == plots.crs
    assert_is_plots(pq.read_table("out.parquet"), plots)
    areas = duck.sql("SELECT ST_Area(geometry) FROM 'out.parquet'").fetchall()
    assert [area for (area,) in areas] == pytest.approx(list(plots.area))
    assert_reads_as_plots(craton, "'out.parquet'", plots)
    file = pq.ParquetFile("out.parquet")
    about = json.loads(file.metadata.metadata[b"geo"])["columns"]["geometry"]
    assert (about["geometry_types"], about["bbox"]) == (["Polygon"], list(plots.total_bounds))
    if options == "geometry native":
        assert file.schema.column(4).logical_type.type == "GEOMETRY"
    else:
        assert len(geopandas.read_parquet("out.parquet", bbox=(100, 100, 101, 101))) == 1
        box = pq.read_table("out.parquet")["bbox"][1].as_py()
        assert box["xmin"] <= 0.1 and box["ymin"] <= 0.2


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd", "gzip"])
def test_pyarrow_opens_our_orc(craton, plots, compression):
    plots.to_parquet("in.parquet")
    craton.run("convert", "in.parquet", "out.orc", "--write", f"compression={compression}")
    table = pyarrow.orc.read_table("out.orc")
    assert_is_plots(table, plots)
    assert list(shapely.from_wkb(table["geometry"].to_pylist())) == list(plots.geometry)
    about = json.loads(pyarrow.orc.ORCFile("out.orc").metadata[b"geo"])
    assert about["columns"]["geometry"]["crs"]["id"]["code"] == 27700


def test_geopandas_opens_our_arrow(craton, plots):
    plots.to_parquet("in.parquet")
    craton.run("convert", "in.parquet", "out.arrow")
    table = pa.ipc.open_file("out.arrow").read_all()
    for frame in [geopandas.read_feather("out.arrow"), geopandas.GeoDataFrame.from_arrow(table)]:
        assert frame.crs == plots.crs and list(frame.geometry) == list(plots.geometry)


@pytest.mark.parametrize("extension", ["geojson", "gpkg", "fgb", "shp", "gdb", "feather", "orc"])
def test_we_read_theirs(craton, plots, extension):
    path, table = f"in.{extension}", f"'in.{extension}'"
    if extension in ("shp", "geojson"):
        plots["share"] = [0.25, -1e3, 3.0]
    if extension == "gdb":
        plots = plots.assign(big=pandas.array([2**31 - 1, 0, None], "Int32"))
        plots.to_file(path, driver="OpenFileGDB")
        assert craton.rows(f"SELECT name, big FROM {table}") == list(
            zip(values(plots.name), values(plots.big), strict=True)
        )
        return
    if extension == "feather":
        plots.to_feather(path)
    elif extension == "orc":
        pyarrow.orc.write_table(pa.table(plots.to_wkb()), path, compression="zlib")
        table = f"(SELECT * REPLACE (ST_GeomFromWKB(geometry, 27700) AS geometry) FROM {table})"
    else:
        options = {"gpkg": {"GEOMETRY_NAME": "geometry"}, "fgb": {"SPATIAL_INDEX": "NO"}}
        plots.to_file(path, **options.get(extension, {}))
    assert_reads_as_plots(craton, table, plots)


def test_we_read_duckdb(craton, duck):
    duck.sql("COPY (SELECT 1 AS n, ST_Point(3, 4) AS geom) TO 'in.parquet'")
    assert craton.rows("SELECT n, geom FROM 'in.parquet'") == [(1, "POINT(3 4)")]


@pytest.mark.parametrize("wkt", [*SHAPES, "LINESTRING Z (0 0 1,1 1 2)"])
def test_native_encodings(craton, wkt):
    frame = geopandas.GeoDataFrame(geometry=shapely.from_wkt([wkt, None, wkt]), crs=3857)
    frame.to_parquet("in.parquet", geometry_encoding="geoarrow")
    table = pa.table(frame.to_arrow(geometry_encoding="geoarrow", interleaved=True))
    with pa.ipc.new_stream("in.arrows", table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    for path in ["in.parquet", "in.arrows"]:
        assert craton.rows(f"SELECT geometry FROM '{path}'") == [(wkt,), (None,), (wkt,)]
        assert craton.types(f"'{path}'") == {"geometry": "GEOMETRY(EPSG:3857)"}


@pytest.mark.parametrize("extension", ["shp", "gpkg", "parquet", "orc", "csv"])
def test_every_kind_of_shape_survives(craton, extension):
    more = ["POINT ZM (1 2 3 4)", "POINT M (1 2 4)", "LINESTRING Z (0 0 1,1 1 2)"]
    shapes = [*SHAPES, *more, "MULTIPOINT ZM ((1 2 3 4))", "POLYGON M ((0 0 1,0 4 2,4 0 3,0 0 1))"]
    script = [
        f"COPY (SELECT 1 AS n, '{wkt}'::geometry AS geometry UNION ALL SELECT 2, NULL ORDER BY n) "
        f"TO '{index}.{extension}'; SELECT ST_AsText(ST_ForcePolygonCW(geometry)) = "
        f"ST_AsText(ST_ForcePolygonCW('{wkt}')) AS same, n FROM '{index}.{extension}'"
        for index, wkt in enumerate(shapes)
    ]
    assert craton.rows(";".join(script)) == [(2,), (True, 1), (None, 2)] * len(shapes)
    if extension == "shp":
        theirs = [geopandas.read_file(f"{index}.shp").geometry[0] for index in range(len(SHAPES))]
        assert shapely.equals(theirs, shapely.from_wkt(SHAPES)).all()


@pytest.mark.parametrize("extension", ["parquet", "orc", "arrow", "gpkg"])
def test_dates_and_times_survive(craton, extension):
    columns = (
        "DATE '1899-12-31' AS d, TIMESTAMP '2031-02-03 04:05:06.789' AS t, "
        "TIMESTAMP '2031-02-03 04:05:06' AT TIME ZONE 'Etc/GMT-2' AS z, X'00ff' AS b"
    )
    craton.run("sql", f"COPY (SELECT {columns}, ST_Point(1, 2) AS g) TO 'out.{extension}'")
    assert craton.rows(f"SELECT d, t, to_unixtime(z), b FROM 'out.{extension}'") == [
        ("1899-12-31", "2031-02-03T04:05:06.789", 1927850706, "00ff")
    ]


@pytest.mark.parametrize("extension", "parquet orc arrow csv geojson shp gpkg fgb".split())
def test_no_rows(craton, plots, extension):
    plots.to_parquet("in.parquet")
    craton.run("sql", "SELECT * FROM 'in.parquet' WHERE big = 1", "-o", f"out.{extension}")
    assert craton.value(f"SELECT count(*) FROM 'out.{extension}'") == 0


@pytest.mark.parametrize("extension", "parquet orc csv csv.gz geojsonl shp arrow".split())
def test_many_rows_keep_their_order(craton, extension):
    rows = 1_100_000 if extension == "orc" else 60_000
    points = "SELECT value AS n, ST_Point(value % 360 - 180, 1, 4326) AS geometry"
    craton.run("sql", f"{points} FROM range({rows}) ORDER BY n", "-o", f"a.{extension}")
    craton.run("sql", f"SELECT n FROM 'a.{extension}' WHERE n % 7 > 0", "-o", "b.parquet")
    assert pq.read_table("b.parquet")["n"].to_pylist() == [n for n in range(rows) if n % 7]


def test_csv_forms(craton):
    point = "SELECT '+1' AS a, ST_Point(1.5, 2, 4326) AS geometry"
    for options, text, crs in [
        ("header", "a,geometry\n+1,POINT(1.5 2)\n", 0),
        ("geometry ewkt, delimiter '|'", "a|geometry\n+1|SRID=4326;POINT(1.5 2)\n", 4326),
        ("geometry => 'xy', escape_formulas", "a,longitude,latitude\n'+1,1.5,2.0\n", 4326),
        (
            "geometry wkb",
            "a,geometry\n+1,0101000020E6100000000000000000F83F" + "0" * 14 + "40\n",
            4326,
        ),
    ]:
        warnings = craton.run("sql", f"COPY ({point}) TO 'a.csv' WITH ({options})").stderr
        assert Path("a.csv").read_text() == text
        assert ("CSV does not say that the CRS is EPSG:4326" in warnings) == (crs == 0)
        assert craton.rows("SELECT geometry, ST_SRID(geometry) FROM 'a.csv'") == [
            ("POINT(1.5 2)", crs)
        ]


def test_headerless_geometry(craton):
    Path("a.wkt").write_text("LINESTRING (0 0, 1 1)\tA\r\n\r\nPOINT (1 2)\tB\r\n")
    Path("b.wkb.gz").write_bytes(gzip.compress(shapely.Point(3, 4).wkb_hex.encode()))
    assert craton.rows("SELECT * FROM 'a.wkt'") == [
        ("LINESTRING(0 0,1 1)", "A"),
        ("POINT(1 2)", "B"),
    ]
    assert craton.rows("SELECT geometry FROM 'b.wkb.gz'") == [("POINT(3 4)",)]


def test_formats_that_gdal_reads(craton):
    Path("a.kml").write_text(
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Placemark><name>Mast</name>'
        "<Point><coordinates>8.5,47.25</coordinates></Point></Placemark></Document></kml>"
    )
    Path("a.gpx").write_text(
        '<gpx version="1.1" creator="test"><wpt lat="47.25" lon="8.5"><name>Mast</name></wpt></gpx>'
    )
    mast = {"type": "Point", "coordinates": [8.5, 47.25], "properties": {"name": "Mast"}}
    masts = {"type": "GeometryCollection", "geometries": [mast]}
    Path("a.topojson").write_text(
        json.dumps({"type": "Topology", "objects": {"masts": masts}, "arcs": []})
    )
    for path in ["a.kml", "a.gpx", "a.topojson"]:
        assert craton.rows(f"SELECT name, ST_X(geometry), ST_Y(geometry) FROM '{path}'") == [
            ("Mast", 8.5, 47.25)
        ]
    Path("a.vrt").write_text(
        '<OGRVRTDataSource><OGRVRTLayer name="waypoints"><SrcDataSource>a.gpx</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    assert "raster" in craton.error("SELECT * FROM 'a.vrt'")


def test_layers(craton, plots):
    plots.to_file("a.gpkg", layer="plots")
    craton.run("sql", "COPY (SELECT 'x' AS fid, ST_Point(1, 2) AS g) TO 'a.gpkg' (layer wells)")
    craton.run("sql", "COPY (SELECT 'y' AS fid, ST_Point(1, 2) AS g) TO 'a.gpkg' (layer wells)")
    assert "2 layers: plots, wells" in craton.error("SELECT * FROM 'a.gpkg'")
    assert craton.rows("SELECT *, ST_SRID(g) FROM read('a.gpkg', layer => 'wells')") == [
        ("y", "POINT(1 2)", 0)
    ]
    assert craton.rows("SELECT fid, big FROM read('a.gpkg', layer => 'plots', fid => true)")[0] == (
        1,
        2**53 + 1,
    )
    info = craton.run("info", "a.gpkg").stdout
    assert "layer: plots\nrows: 3\n" in info and "layer: wells\nrows: 1\n" in info
    assert "geom: Polygon\n  CRS: EPSG:27700\n  extent: x 0 to 400000, y 0 to 700000\n" in info

    Path("parts").mkdir()
    plots.to_file("parts/all.shp")
    plots[:1].to_file("parts/one.shp")
    with zipfile.ZipFile("b.zip", "w") as archive:
        for path in Path("parts").iterdir():
            archive.write(path)
        archive.writestr("__MACOSX/._one.shp", "")
        archive.writestr("notes.txt", "")
    assert "2 layers: all, one" in craton.error("SELECT * FROM 'b.zip'")
    assert craton.value("SELECT count(*) FROM read('b.zip', layer => 'one')") == 1
    assert craton.value("SELECT count(*) FROM 'parts'") == 4


@pytest.mark.parametrize(
    ("extension", "columns", "cause"),
    [
        ("shp", "repeat('é', 128) AS a", "row 1, column a: a Shapefile cannot hold text of over"),
        ("shp", "'NaN'::double AS a", "cannot hold NaN"),
        (
            "shp",
            "unnest(['POINT(0 0)', 'LINESTRING(0 0,1 1)'])::geometry AS geometry",
            "row 2 is a line",
        ),
        ("gpkg", "arrow_cast('18446744073709551615', 'UInt64') AS a", "cannot hold column a"),
        ("geojsonl", "ST_Point(1, 2, 27700) AS geometry", "ST_Transform"),
        ("geojson", "ST_Point('inf'::double, 2, 4326) AS geometry", "row 1"),
        ("xyz", "1", "extension is not that of a format"),
        ("parquet.gz", "1", "only text formats"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(craton, extension, columns, cause):
    query = f"SELECT {columns}, ST_Point(1, 2, 4326) AS g"
    assert cause in craton.fails("sql", query, "-o", f"out.{extension}")
    assert list(Path().iterdir()) == []


def test_flatgeobuf_loses_no_row(craton):
    query = "SELECT 1 AS n, unnest(['POINT(0 0)', NULL, 'POINT EMPTY'])::geometry AS geometry"
    done = craton.attempt("sql", query, "-o", "out.fgb")
    # Whether GDAL can write such rows depends on its version.
    if done.returncode == 0:
        assert craton.value("SELECT count(*) FROM 'out.fgb'") == 3
    else:
        assert "row" in done.stderr and not Path("out.fgb").exists()


def test_what_a_format_changes_is_reported(craton):
    columns = "1 AS population_2030, 2 AS population_2031, [1] AS tags"
    query = f"SELECT {columns}, 'POINT M (1 2 3)'::geometry AS g"
    warnings = craton.run("sql", query, "-o", "a.shp").stderr
    assert "column population_2031: its name becomes populati_2" in warnings
    assert "column tags is written as text" in warnings
    assert craton.records("SELECT * EXCEPT geometry FROM 'a.shp'") == [
        {"population": 1, "populati_2": 2, "tags": "[1]"}
    ]
    warnings = craton.run("sql", query, "--format", "geojson").stderr
    assert "no place for M" in warnings and "has no CRS" in warnings


@pytest.mark.parametrize(
    "extension", "parquet orc arrow arrows csv.gz csv.zst geojson shp zip gpkg fgb".split()
)
def test_a_cut_file_is_an_error(craton, extension):
    points = "SELECT md5(value::text) AS a, ST_Point(value, 1, 3857) AS geometry FROM range(3000)"
    path = Path(f"cut.{extension}")
    craton.run("sql", points, "-o", path)
    whole = path.read_bytes()
    for length in [len(whole) * 9 // 10, len(whole) // 2, 3]:
        path.write_bytes(whole[:length])
        assert "cut." in craton.error(f"SELECT max(a), count(geometry) FROM '{path}'")


def test_shapefiles_as_they_are_found(craton):
    nested = polygon(square(4, 6)[::-1], square(1, 9)[::-1], square(3, 7), square(0, 10))
    records = [nested, struct.pack("<i", 0), polygon(square(0, 2)[::-1][:4]), nested]
    fields = [(b"NAME", b"C", 4, 0), (b"N", b"N", 4, 0), (b"DAY", b"D", 8, 0)]
    rows = [
        b" \x80\x9c  ****20310228",
        b" b      200000000",
        b" c    1.5        ",
        b"*gone   420310101",
    ]
    shapefile("a", records, fields, rows, language=0x57)
    assert craton.rows(
        "SELECT name, n, day, ST_Area(geometry), ST_IsValid(geometry) FROM 'a.shp'"
    ) == [
        ("€œ", None, "2031-02-28", 100 - 64 + 16 - 4, True),
        ("b", 2, None, None, None),
        ("c", 1.5, None, 4, True),
    ]
    assert craton.value("SELECT max(ST_SRID(geometry)) FROM 'a.shp'") == 0
    Path("a.cpg").write_text("UTF-8")
    assert "a.DBF: row 1, column NAME: the text is not valid UTF-8" in craton.error(
        "SELECT name FROM 'a.shp'"
    )
    shapefile("b", records, fields, rows[:3])
    assert "4 shapes, but its .dbf has 3 rows" in craton.error("SELECT count(*) FROM 'b.shp'")
    shapefile("c", [nested[:-8]], fields, rows[1:2])
    assert "c.shp: row 1" in craton.error("SELECT geometry FROM 'c.shp'")


def test_a_shapefile_header_that_understates_its_length(craton, plots, days):
    plots.assign(day=pandas.Series(days, dtype=pandas.ArrowDtype(pa.date32()))).to_parquet(
        "in.parquet"
    )
    craton.run("convert", "in.parquet", "a.shp")
    assert pyogrio.read_arrow("a.shp")[1]["day"].to_pylist() == days
    whole = Path("a.shp").read_bytes()
    Path("a.shp").write_bytes(whole[:24] + struct.pack(">i", 60) + whole[28:])
    assert craton.rows("SELECT count(geometry), min(day) FROM 'a.shp'") == [
        (3, datetime.date.isoformat(days[1]))
    ]
