"""Every file of `examples/`'s five jobs, beside the answers of other libraries."""

import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import geopandas
import pandas
import pyarrow.orc
import pytest
import rasterio
import rasterio.features
import shapely
from endings import wait_for
from fake_arcgis import LAYER, ArcGis
from fake_services import plants, running
from PIL import Image

ROOT = Path(__file__).parents[2]
COMMAND = Path(os.environ["CRATON"])

pytestmark = pytest.mark.parametrize("way", ["sh", "sql", "py"])


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """A copy of the folder, with its inputs made."""
    folder = tmp_path_factory.mktemp("copy") / "examples"
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("in", "out"))
    subprocess.run([sys.executable, "make_inputs.py"], cwd=folder, check=True)
    runpy.run_path(ROOT / "python/in_place.py")["link_package"](COMMAND, folder.parent)
    return folder


@pytest.fixture
def start(craton, examples, way):
    for name in ["data", "in"]:
        Path(name).symlink_to(examples / name)
    env = craton.env | {"PYTHONPATH": str(examples.parent)}
    env["PATH"] = f"{COMMAND.parent}{os.pathsep}{env['PATH']}"
    runner = {"sh": ["sh"], "sql": [COMMAND, "sql", "-f"], "py": [sys.executable]}[way]

    def start(job, *words):
        command = [*runner, examples / job / f"{job}.{way}", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes)

    return start


def finish(process):
    said = process.communicate(timeout=300)[0]
    assert process.returncode == 0 and "warning" not in said.lower(), said
    return said


def rows(table, *columns):
    return sorted(table[list(columns)].itertuples(index=False, name=None))


def output(name):
    types = {"fips": str, "passed": str}
    return pandas.read_csv(f"out/{name}.csv", dtype=types, keep_default_na=False)


def points(table):
    shapes = shapely.points(table.lon, table.lat)
    return geopandas.GeoDataFrame(table, geometry=shapes, crs=4326)


def test_downloads(start, way):
    finish(start("downloads"))
    expected = []
    for path in Path("in").glob("*.geojson"):
        for feature in json.loads(path.read_text())["features"]:
            own, place = feature["properties"], feature["geometry"]["coordinates"]
            passed = str(own.get("passed", "")).lower()
            expected.append((int(path.stem), own["iata"], own["place"]["city"], passed, *place))
    columns = ["year", "iata", "place.city", "passed", "longitude", "latitude"]
    assert rows(output("all_years"), *columns) == sorted(expected)
    if way == "sh":
        assert [len(output(f"years/{year}")) for year in (2021, 2022, 2023)] == [200] * 3


def test_pings(start):
    finish(start("pings"))
    days = [pandas.read_csv(day) for day in Path("in").glob("*.csv")]
    pings = points(pandas.concat(days, ignore_index=True))
    orc = pyarrow.orc.read_table("out/pings.orc").to_pandas()
    for copy in [geopandas.read_parquet("out/pings.parquet"), orc]:
        assert rows(copy, "device", "lon", "lat") == rows(pings, "device", "lon", "lat")
    located = pings.sjoin(geopandas.read_file("data/states.geojson"), predicate="within")
    counts = located.groupby("name", as_index=False).device.agg(pings="size", devices="nunique")
    assert rows(output("pings_per_state"), *counts) == rows(counts, *counts)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_shapefile(start, way, make_cluster, on_cluster):
    said = finish(start("shapefile", *(make_cluster().flags if on_cluster else [])))
    counties = geopandas.read_file("in/counties.shp").to_crs(5070)
    airports = points(pandas.read_csv("data/airports.csv")[["iata", "lon", "lat"]]).to_crs(5070)

    window = counties.cx[-800_000:-600_000, 1_800_000:2_000_000]
    assert rows(output("in_window"), "fips", "name") == rows(window, "fips", "name")
    nearest = [
        (fips, iata)
        for fips, centre in zip(counties.fips, counties.centroid, strict=True)
        for iata in airports.iata[airports.distance(centre).nsmallest(2).index]
    ]
    assert rows(output("nearest"), "fips", "iata") == sorted(nearest)
    counts = counties.sjoin(airports, predicate="contains").state.value_counts()
    assert rows(output("airports_per_state"), "state", "airports") == sorted(counts.items())

    states = geopandas.read_file("out/states.gpkg").set_index("state").sort_index()
    assert states.crs == 5070 and len(states) == 4
    assert (states.symmetric_difference(counties.dissolve("state")).area < 1e-9 * states.area).all()

    if way == "sh":
        assert len(Image.open("out/airports_per_state.png").getcolors(10**6)) > 4
    elif way == "sql":
        assert f" {'#' * (counts['Kansas'] // 2)}\n" in said
    else:
        assert '"Kansas"' in Path("out/airports_per_state.html").read_text()


def test_rasters(start, way):
    process = start("rasters")
    if way != "sql":
        # The ledger has a band's seams once all its tiles are done.
        ledgers = Path("out/polygons/_craton")
        wait_for(lambda: any('"seams":{' in it.read_text() for it in ledgers.glob("*/b1.json")))
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=60)
        assert process.returncode != 0 and Path("out/polygons/_UNFINISHED").exists()
        done = {path: path.stat().st_mtime_ns for path in ledgers.parent.glob("*/b1-t*.parquet")}
        process = start("rasters")
    finish(process)
    if way != "sql":
        assert any(path.stat().st_mtime_ns == moment for path, moment in done.items())
        assert not Path("out/polygons/_UNFINISHED").exists()

    parts = map(geopandas.read_parquet, Path("out").rglob("*.parquet"))
    polygons = pandas.concat(parts, ignore_index=True)
    assert polygons.crs.is_geographic and polygons.is_valid.all()
    polygons["pixels"] = (polygons.to_crs(32613).area / 900).round()
    expected = []
    for path in Path("in").glob("*.tif"):
        with rasterio.open(path) as scene:
            for band in scene.indexes:
                for shape, value in rasterio.features.shapes(scene.read(band)):
                    expected.append((str(path), band, value, shapely.geometry.shape(shape).area))
    assert rows(polygons, "file", "band", "value", "pixels") == sorted(expected)


def test_service(start, way):
    features = plants(300)
    with running(ArcGis(features)) as service:
        url = service.url + LAYER
        finish(start("service", *(["--param", f"url={url}"] if way == "sql" else [url])))
    large = geopandas.GeoDataFrame.from_features(features).cx[-5:10, 0:60].query("mw >= 10")
    capacity = large.fillna({"fuel": ""}).groupby("fuel", as_index=False).mw
    capacity = capacity.agg(plants="size", mw="sum")
    assert rows(output("capacity"), *capacity) == rows(capacity, *capacity)
    assert sum(service.pages) == len(large)
