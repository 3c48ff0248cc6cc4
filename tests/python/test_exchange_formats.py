"""KML, GPX, File Geodatabase, DXF and workbooks, as other programs read them."""

import datetime
import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pyogrio
import pytest
import shapely
from endings import contents

TEXT = '<b>Å & "b"</b> ]]>\n=1+1 🙂'
HOLED = "POLYGON((0 0,0 9,9 9,9 0,0 0),(1 1,2 1,2 2,1 1))"


def shapes(*wkts, srid=4326):
    values = ", ".join(f"({n}, {f'{wkt!r}' if wkt else 'NULL'})" for n, wkt in enumerate(wkts))
    return f"SELECT n, ST_GeomFromText(w, {srid}) AS geometry FROM (VALUES {values}) t(n, w)"


def write(craton, query, target, *flags):
    """Gives the warnings."""
    return craton.run("sql", query, "-o", target, "--param", f"text={TEXT}", *flags).stderr


def features(path, *layer):
    """The properties and the geometry of each feature, as GDAL's own command reads them."""
    command = ["ogr2ogr", "-f", "GeoJSON", "-lco", "COORDINATE_PRECISION=17", "/vsistdout/", path]
    found = json.loads(subprocess.check_output([*command, *layer]))["features"]
    geometries = [
        it["geometry"] and shapely.from_geojson(json.dumps(it["geometry"])) for it in found
    ]
    return [it["properties"] for it in found], geometries


@pytest.mark.parametrize("target", ["a.kml", "a.kmz"])
def test_kml(craton, target):
    wkts = ["POINT Z(0.1 -0.25 3)", "MULTILINESTRING((0 0,1 1),(2 2,3 3))", HOLED, None]
    columns = '$text AS name, $text AS "a <note>", 0.25::float8 AS share, true AS open'
    assert write(craton, f"SELECT *, {columns} FROM ({shapes(*wkts)})", target) == ""
    properties, geometries = features(target)
    assert geometries == list(shapely.from_wkt(wkts))
    expected = {"Name": TEXT, "a <note>": TEXT, "share": 0.25, "open": True, "n": 3}
    assert expected.items() <= properties[3].items()

    lossy = shapes("POINT M(1 2 3)", "POINT EMPTY")
    query = f"SELECT 9007199254740993 AS big, 1 AS begin, * FROM ({lossy})"
    warnings = write(craton, query, target)
    for loss in ["over 32 bits", "M values", "empty geometries", "own element"]:
        assert loss in warnings
    assert craton.rows(f"SELECT big FROM '{target}'") == [("9007199254740993",)] * 2


def test_gpx(craton):
    wkts = ["MULTILINESTRING((0 0,1 1),(2 2,3 3))", "POINT Z(0.1 -0.25 3)"]
    columns = "$text AS name, TIMESTAMPTZ '2031-02-28 01:02:03+01' AS time, 'x' AS \"my note\""
    warnings = write(craton, f"SELECT *, {columns} FROM ({shapes(*wkts)})", "a.gpx")
    assert "it is named my_note" in warnings
    assert [it.tag.split("}")[1] for it in ElementTree.parse("a.gpx").getroot()] == ["wpt", "trk"]
    [waypoint], [point] = features("a.gpx", "waypoints")
    assert point == shapely.Point(0.1, -0.25)
    assert {"name": TEXT, "ele": 3, "ogr_n": 1, "ogr_my_note": "x"}.items() <= waypoint.items()
    assert waypoint["time"].startswith("2031-02-28T00:02:03")
    [track], [lines] = features("a.gpx", "tracks")
    assert (track["name"], lines) == (TEXT, shapely.from_wkt(wkts[0]))


def test_dxf(craton):
    wkts = ["POINT Z(400000.1 0.2 3)", "LINESTRING Z(0 0 1,1 1 2)", HOLED]
    query = f"SELECT *, 'Straße ' || n AS layer FROM ({shapes(*wkts, srid=27700)})"
    warnings = write(craton, query, "a.dxf")
    assert all(loss in warnings for loss in ["EPSG:27700", "left out: n", "closed polyline"])
    properties, geometries = features("a.dxf")
    rings = shapely.get_rings(shapely.from_wkt(HOLED))
    assert geometries[:2] == list(shapely.from_wkt(wkts[:2]))
    assert shapely.equals(geometries[2:], rings).all()
    assert [it["Layer"] for it in properties] == [f"Stra\\U+00DFe {n}" for n in [0, 1, 2, 2]]
    assert craton.value("SELECT count(*) FROM 'a.dxf'") == 4


def test_file_geodatabase(craton, plots):
    plots.to_parquet("in.parquet")
    more = "7::bigint AS small, 5000000000 AS wide, DATE '2031-02-28' AS day, $text AS \"my text\""
    more += (
        ", TIMESTAMP '2031-02-28 01:02:03.250' AS moment, 5 AS objectid, repeat('é', 70000) AS long"
    )
    warnings = write(craton, f"SELECT *, {more} FROM 'in.parquet'", "a.gdb")
    for loss in ["to 0.0001", "53 bits", "doubles", "0 and 1", "named my_text", "to seconds"]:
        assert loss in warnings
    again = pyogrio.read_dataframe("a.gdb")
    assert again.crs == plots.crs
    assert (shapely.hausdorff_distance(again.geometry, plots.geometry) < 1e-4).all()
    assert list(again.area) == pytest.approx(list(plots.area), rel=1e-3)
    assert list(again.big[:2]) == [str(2**53 + 1), "-7"]
    assert list(again.share) == list(plots.share)
    first = again.iloc[0]
    assert (first.small, first.wide, first.my_text, first.objectid_) == (7, 5e9, TEXT, 5)
    assert first.moment.tz_localize(None) == datetime.datetime(2031, 2, 28, 1, 2, 3)
    assert first.long == "é" * 70000

    write(craton, shapes("POINT(0.123456789 1)", None), "a.gdb/", "--write=layer=stops")
    write(craton, "SELECT 1 AS n", "a.gdb")
    assert sorted(name for name, _ in pyogrio.list_layers("a.gdb")) == ["a", "stops"]
    write(craton, "SELECT 1 AS n", "2031 all-new.gdb")
    assert pyogrio.list_layers("2031 all-new.gdb")[0][0] == "_2031_all_new"
    stops = pyogrio.read_dataframe("a.gdb", layer="stops").geometry
    assert stops[0].x == pytest.approx(0.123456789, abs=1e-9) and stops[1] is None


def test_workbook(craton):
    moment = datetime.datetime(2031, 2, 28, 1, 2, 3, 250000)
    cells = {
        "$text": TEXT,
        "'=HYPERLINK(\"x\")'": '=HYPERLINK("x")',
        "'00420'": "00420",
        "' a '": " a ",
        "NULL::int": None,
        "0.1::float8 + 0.2::float8": 0.1 + 0.2,
        "-123456789012345": -123456789012345,
        "9007199254740993": "9007199254740993",
        "'inf'::float8": "inf",
        "true": True,
        "DATE '2031-02-28'": datetime.datetime(2031, 2, 28),
        "DATE '1899-12-31'": "1899-12-31",
        f"TIMESTAMP '{moment}'": moment,
        "TIME '01:02:03'": datetime.time(1, 2, 3),
        "ST_Point(1.5, 2, 27700)": "POINT(1.5 2)",
        "[1, 2]": "[1,2]",
    }
    columns = ", ".join(f'{value} AS "=c{n}"' for n, value in enumerate(cells))
    warnings = write(craton, f"SELECT {columns}", "a.xlsx", "--write=layer=R&D")
    assert all(loss in warnings for loss in ["15 digits", "infinity", "March 1900", "EPSG:27700"])
    header, row = openpyxl.load_workbook("a.xlsx")["R&D"].rows
    assert [cell.value for cell in header] == [f"=c{n}" for n in range(len(cells))]
    assert [cell.value for cell in row] == list(cells.values())
    assert all(cell.data_type != "f" for cell in header + row)

    write(craton, "SELECT 'a' || chr(1) || '_x0041_' AS text", "a.xlsx")
    assert craton.value("SELECT text FROM 'a.xlsx'") == "a\x01_x0041_"
    write(craton, "SELECT " + ", ".join(f"{n} AS c{n}" for n in range(60)), "a.xlsx")
    assert openpyxl.load_workbook("a.xlsx")["a"]["BH2"].value == 59


@pytest.mark.parametrize(
    ("query", "target", "cause"),
    [
        (shapes("POINT(1 2)", srid=27700), "a.kml", "--to-crs EPSG:4326"),
        (shapes("POINT(1 2)", "POINT(400 2)", srid=0), "a.kml", "row 2, column geometry"),
        (f"SELECT *, chr(1) AS t FROM ({shapes('POINT(1 2)')})", "a.kml", "U+0001"),
        ("SELECT 1", "a.gpx", "needs a geometry"),
        (shapes(HOLED), "a.gpx", "only points and lines"),
        (shapes("POINT(1 2)", None), "a.gpx", "row 2"),
        (shapes("POINT EMPTY"), "a.dxf", "without a position"),
        (f"SELECT *, $text AS layer FROM ({shapes('POINT(1 2)')})", "a.dxf", "cannot name a layer"),
        (shapes("POINT(1 2)", HOLED), "a.gdb", "one kind of shape"),
        (shapes("POINT(-500 2)"), "a.gdb", "row 1"),
        (shapes("POINT(1 2)"), "mine.gdb", "no File Geodatabase"),
        ("SELECT repeat('🙂', 16384)", "a.xlsx", "32767 characters"),
        ("SELECT NULL::int FROM range(1048576)", "a.xlsx", "1048575 rows"),
        ("SELECT 1", "a.ods", "only .xlsx"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(craton, query, target, cause):
    Path("mine.gdb").mkdir()
    Path("mine.gdb/thesis.txt").write_text("mine")
    old = contents()
    assert cause in craton.fails("sql", query, "-o", target, "--param", f"text={TEXT}")
    assert contents() == old
