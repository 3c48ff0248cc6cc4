"""Ledgers and GeoJSON that would cost far more than their size, or remove the wrong files."""

import json
from pathlib import Path

import pytest
from rasters import patches, write_raster

JOB = ["polygonize", "a.tif", "--tile-size", "16", "-o", "out"]
MANIFEST = Path("out/_craton/job.json")


@pytest.fixture
def manifest(craton):
    write_raster("a.tif", patches(1))
    craton.run(*JOB)
    return json.loads(MANIFEST.read_text())


def test_tiles_beyond_the_limit_are_not_listed(craton, manifest):
    [entry] = manifest["inputs"].values()
    entry["tiles"] = 10**7 + 1
    MANIFEST.write_text(json.dumps(manifest))
    assert "can be listed" in craton.fails("jobs", "out", "--tiles")


def test_a_damaged_key_makes_a_restart_remove_nothing(craton, manifest):
    [entry] = manifest["inputs"].values()
    MANIFEST.write_text(json.dumps(manifest | {"inputs": {"": entry}}))
    Path("out/notes.txt").write_text("mine")
    assert "job.json is damaged" in craton.fails(*JOB, "--restart")
    assert Path("out/notes.txt").exists()


def test_an_object_with_a_very_long_name_is_not_flattened(craton):
    name = "k" * 2000
    feature = {"type": "Feature", "geometry": None, "properties": {name: {"a": 1}, "b": {"c": 2}}}
    Path("long.geojson").write_text(json.dumps(feature))
    sql = f"""SELECT "{name}", "b.c" FROM read('long.geojson', flatten => true)"""
    [row] = craton.run("sql", "--format", "jsonl", sql).stdout.splitlines()
    assert json.loads(row) == {name: {"a": 1}, "b.c": 2}
