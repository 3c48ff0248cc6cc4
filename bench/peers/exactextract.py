"""exactextract, for zonal statistics."""

import geopandas
import pyarrow as pa
import rasterio
from exactextract import exact_extract

from bench.peers import DataFrameFunctions, Job, TimedRun


def zonal_means(raster: str, zones: str) -> pa.Table:
    with rasterio.open(raster) as source:
        shapes = geopandas.read_parquet(zones).set_crs(source.crs, allow_override=True)
        means = exact_extract(source, shapes, "mean", output="pandas")["mean"]
    return pa.table({"n": [means.count()], "total": [means.sum()]})


FUNCTIONS: DataFrameFunctions = {"zonal_means": zonal_means}


def prepare(job: Job) -> TimedRun | None:
    return job.bind(FUNCTIONS)
