"""DuckDB, with the spatial extension from its pip package."""

from functools import partial
from pathlib import Path

import duckdb
import duckdb_extension_spatial

from bench.peers import Job, RunSql, TimedRun


def prepare(job: Job) -> TimedRun:
    return partial(connect(job.threads), job.sql)


def connect(threads: int) -> RunSql:
    connection = duckdb.connect(
        config={
            "threads": threads,
            "autoinstall_known_extensions": False,
            "preserve_insertion_order": False,
        }
    )
    # The bar would be drawn on standard output, among the rows.
    connection.execute("SET enable_progress_bar = false")
    extensions = Path(duckdb_extension_spatial.__file__).parent / "extensions"
    spatial = extensions / f"v{duckdb.__version__}" / "spatial.duckdb_extension"
    connection.load_extension(str(spatial))
    return lambda sql: connection.execute(sql).to_arrow_table()
