"""GDAL's commands. Their time includes about 50 ms for starting.

Debian's GDAL writes no Parquet, so `GDAL_WITH_PARQUET` may name the `bin` folder of one that does.
"""

import os
import subprocess
from pathlib import Path

import pyarrow as pa

from bench.peers import DataFrameFunctions, Job, TimedRun


def convert(source: str, output: str) -> pa.Table:
    Path(output).unlink(missing_ok=True)
    if output.endswith(".csv"):
        return _run("ogr2ogr", "-lco", "GEOMETRY=AS_WKT", output, source)
    return _run(str(Path(os.environ.get("GDAL_WITH_PARQUET", ""), "ogr2ogr")), output, source)


def only_read(source: str, output: str) -> pa.Table:
    """With the system's GDAL, which is the one that Craton reads through. It writes nothing."""
    return _run("ogr2ogr", "-f", "Memory", output, source)


def _run(*command: str) -> pa.Table:
    subprocess.run(command, check=True)
    return pa.table({})


FUNCTIONS: DataFrameFunctions = {"convert": convert, "only_read": only_read}


def prepare(job: Job) -> TimedRun | None:
    return job.bind(FUNCTIONS)
