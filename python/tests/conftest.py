"""Tests of the Python package, on the module that was built beside the command in `CRATON`."""

import atexit
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely

ROOT = Path(__file__).parents[2]
FOLDER = tempfile.mkdtemp()
atexit.register(shutil.rmtree, FOLDER)
runpy.run_path(ROOT / "python/in_place.py")["link_package"](
    Path(os.environ["CRATON"]), Path(FOLDER)
)
sys.path[:0] = [FOLDER, str(ROOT / "tests/python")]
os.environ["PYTHONPATH"] = FOLDER


@pytest.fixture
def db():
    import craton

    with craton.connect(threads=3) as connection:
        yield connection


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture
def python():
    """Runs a script in a new interpreter."""

    def run(script, **more):
        command = [sys.executable, "-c", script]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **more)

    return run


@pytest.fixture
def scatter():
    """Makes seeded points in a square of 1,000 m, each with an `id`."""

    def make(count, seed=1, crs=27700):
        points = shapely.points(np.random.default_rng(seed).uniform(0, 1000, (count, 2)))
        return geopandas.GeoDataFrame({"id": np.arange(count)}, geometry=points, crs=crs)

    return make


@pytest.fixture
def zones(scatter):
    """Discs that overlap here and there, and cover about half of that square."""
    discs = scatter(40, seed=2)
    discs["geometry"] = discs.buffer(70, 4)
    return discs.assign(kind=["park", "farm", "lake", "town"] * 10, size=np.arange(40) / 4)
