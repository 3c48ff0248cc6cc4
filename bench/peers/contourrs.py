"""contourrs, which makes polygons as Arrow. It reads no files, so rasterio does."""

import contourrs
import pyarrow as pa
import pyarrow.compute as pc
import rasterio

from bench.peers import DataFrameFunctions, Job, TimedRun


def polygonize(raster: str) -> pa.Table:
    with rasterio.open(raster) as source:
        pixels, transform = source.read(1), source.transform
    polygons = contourrs.shapes_arrow(pixels, transform=tuple(transform)[:6])
    total, area = int(pc.sum(polygons["value"]).as_py()), pixels.size * abs(transform.determinant)
    return pa.table({"n": [len(polygons)], "total": [total], "area": [area]})


FUNCTIONS: DataFrameFunctions = {"polygonize": polygonize}


def prepare(job: Job) -> TimedRun | None:
    return job.bind(FUNCTIONS)
