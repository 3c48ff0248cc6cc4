"""GDAL's polygonizer through rasterio, and its commands, whose time includes their start.

Debian's GDAL writes no Parquet, so `GDAL_WITH_PARQUET` may name the `bin` folder of one that does.
"""

import os
import subprocess
from pathlib import Path

import pyarrow as pa
import rasterio.features

from bench.peers import DataFrameFunctions, Job, TimedRun


def convert(source: str, output: str) -> pa.Table:
    Path(output).unlink(missing_ok=True)
    if output.endswith(".csv"):
        return _run("ogr2ogr", "-lco", "GEOMETRY=AS_WKT", output, source)
    return _run(str(Path(os.environ.get("GDAL_WITH_PARQUET", ""), "ogr2ogr")), output, source)


def only_read(source: str, output: str) -> pa.Table:
    """With the system's GDAL, which is the one that Craton reads through. It writes nothing."""
    return _run("ogr2ogr", "-f", "Memory", output, source)


def polygonize(raster: str) -> pa.Table:
    with rasterio.open(raster) as source:
        pixels, transform = source.read(1), source.transform
    values = [value for _, value in rasterio.features.shapes(pixels, transform=transform)]
    area = pixels.size * abs(transform.determinant)
    return pa.table({"n": [len(values)], "total": [int(sum(values))], "area": [area]})


def polygonize_to_file(raster: str, output: str) -> pa.Table:
    """`gdal raster polygonize` is `gdal_polygonize` with no Python to start."""
    command = str(Path(os.environ.get("GDAL_WITH_PARQUET", ""), "gdal"))
    options = ["--quiet", "--overwrite", "--attribute-name", "value"]
    return _run(command, "raster", "polygonize", *options, raster, output)


def _run(*command: str) -> pa.Table:
    subprocess.run(command, check=True)
    return pa.table({})


FUNCTIONS: DataFrameFunctions = {
    "convert": convert,
    "only_read": only_read,
    "polygonize": polygonize,
    "polygonize_to_file": polygonize_to_file,
}


def prepare(job: Job) -> TimedRun | None:
    return job.bind(FUNCTIONS)
