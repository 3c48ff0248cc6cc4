"""Times one job in Python, and prints what `craton sql --format jsonl --timing` would.

    python -m bench.interfaces.client JOB [FORM]

The job's `peer` is a peer or an interface of Craton's, whose `function` is the feature's name.
With a form there are many rows, and their digest is printed in their place.
"""

# ruff: noqa: ANN401

import importlib
import json
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.abc import MetaPathFinder
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from bench.interfaces.frames import frame_for
from bench.peers import Job

type Timed = Callable[[], Any]
type ToTable = Callable[[Any], pa.Table]
"""Makes a table of what was timed, once the clock has stopped."""

ROW_COLUMNS = ["id", "vehicle", "note", "geometry"]


class WithoutPandas(MetaPathFinder):
    """If pandas can be found, pyarrow imports it at its first conversion, inside the timed part."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def main(job_text: str, form: str | None = None) -> None:
    job = Job.from_json(job_text)
    if job.peer != "geopandas":
        sys.meta_path.insert(0, WithoutPandas())
    prepare = {"python-sql": _sql, "python-frame": _frame, "server": _server}.get(job.peer)
    run, to_table = prepare(job) if prepare else _peer(job, form)
    signal.setitimer(signal.ITIMER_REAL, job.time_limit)
    start = time.perf_counter()
    result = run()
    print(f"time: {time.perf_counter() - start:.6f} s", file=sys.stderr)
    signal.setitimer(signal.ITIMER_REAL, 0)
    table = to_table(result)
    for row in [digest(table)] if form else table.to_pylist():
        # A sum of integers may come as a decimal.
        print(json.dumps(row, default=int))


def digest(rows: pa.Table) -> dict[str, object]:
    """Geometry is only counted, since each form spells it differently."""
    totals = {name: pc.sum(pc.utf8_length(rows[name].cast("string"))) for name in ROW_COLUMNS[1:3]}
    totals["id"] = pc.sum(rows["id"])
    geometries = len(rows) - rows["geometry"].null_count
    return {"geometry": geometries, **{name: total.as_py() for name, total in totals.items()}}


def _connect(job: Job) -> Any:
    db = importlib.import_module("craton").connect(threads=job.threads)
    # The first result imports the Arrow bridge, which is no part of a query.
    db.sql("SELECT 1").to_arrow_table()
    return db


def _sql(job: Job) -> tuple[Timed, ToTable]:
    db = _connect(job)
    return lambda: db.sql(job.sql).to_arrow_table(), pa.table


def _frame(job: Job) -> tuple[Timed, ToTable]:
    db, output = _connect(job), job.arguments.get("output")

    def run() -> Any:
        frame = frame_for(str(job.function), db, job.arguments)
        return {"rows": [frame.write(output)]} if output else frame.to_arrow_table()

    return run, pa.table


def _server(job: Job) -> tuple[Timed, ToTable]:
    """libpq's variables say where the server is."""
    cursor = importlib.import_module("psycopg").connect(autocommit=True).cursor()

    def run() -> Any:
        return cursor.fetchall() if cursor.execute(job.sql).description else []

    return run, lambda rows: _from_tuples(rows, [it.name for it in cursor.description or []])


def _peer(job: Job, form: str | None) -> tuple[Timed, ToTable]:
    prepare = importlib.import_module(f"bench.peers.{job.peer}").prepare
    if form == "text":
        path = job.arguments["scratch_file"]
        copy = replace(job, sql=f"COPY ({job.sql}) TO '{path}' (FORMAT json)")
        return prepare(copy), lambda _: pyarrow.json.read_json(path)
    run = prepare(job)
    if form == "tuples":
        return lambda: _to_tuples(run()), lambda rows: _from_tuples(rows, ROW_COLUMNS)
    return run, pa.table


def _to_tuples(table: pa.Table) -> list[tuple[object, ...]]:
    columns = [
        pa.chunked_array([getattr(chunk, "storage", chunk) for chunk in column.chunks])
        for column in table.columns
    ]
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


def _from_tuples(rows: list[tuple[object, ...]], names: list[str]) -> pa.Table:
    return pa.table({name: [row[index] for row in rows] for index, name in enumerate(names)})


if __name__ == "__main__":
    main(*sys.argv[1:])
