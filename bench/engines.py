"""Runs one engine on one query, in a process of its own.

Every engine speaks the protocol of `craton sql --format jsonl --timing`: for each run, the rows as
JSON lines on standard output, then `time: 0.123456 s` on standard error.
"""

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from bench.answers import Row
from bench.peers import NOT_SUPPORTED_STATUS, Job
from bench.peers.duckdb import connect
from bench.queries import Query

CRATON = "craton"
ENGINE_TITLES = {
    CRATON: "Craton",
    "sedonadb": "SedonaDB",
    "duckdb": "DuckDB",
    "pycanopy": "PyCanopy",
    "geopandas": "GeoPandas",
    "scipy": "SciPy",
    "gdal": "GDAL",
    "contourrs": "contourrs",
    "exactextract": "exactextract",
    "tobler": "tobler",
    "pysal": "PySAL",
    "sklearn": "scikit-learn",
}
BENCH_FOLDER = Path(__file__).resolve().parent
THREAD_VARIABLES = ["POLARS_MAX_THREADS", "RAYON_NUM_THREADS", "TOKIO_WORKER_THREADS"]
# A peer times each run itself. This allows for its imports in the limit on its whole process.
PEER_START_SECONDS = 60


@dataclass(frozen=True)
class Settings:
    craton: Path | None
    threads: int
    runs: int
    time_limit: float
    craton_options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finished:
    seconds: float
    """The median of the runs."""
    peak_bytes: int
    answers: list[list[Row]]
    """One for each run; or one of the file that was written, or none if the engine only read."""


@dataclass(frozen=True)
class TimedOut:
    limit: float
    peak_bytes: int


@dataclass(frozen=True)
class Failed:
    reason: str


@dataclass(frozen=True)
class NotSupported:
    pass


type Outcome = Finished | TimedOut | Failed | NotSupported


def craton_sql(query: Query, paths: Mapping[str, Path]) -> str:
    suffix = query.output.suffix if query.output else ""
    return _with_paths(query.sql, {**paths, "output": Path(f"output.{suffix}")})


def run_engine(engine: str, query: Query, paths: Mapping[str, Path], settings: Settings) -> Outcome:
    sql = query.peer_sql.get(engine, query.sql)
    if sql is None:
        return NotSupported()
    with tempfile.TemporaryDirectory(prefix="craton-bench-") as scratch:
        if query.output:
            paths = {**paths, "output": Path(scratch, f"output.{query.output.suffix}")}
        sql = _with_paths(sql, paths)
        input_file, report_file = Path(scratch, "input"), Path(scratch, "report")
        process_limit = settings.time_limit * settings.runs
        if engine == CRATON:
            input_file.write_text(f"{sql};\n" * settings.runs)
            options = ["--threads", settings.threads, "--format", "jsonl", "--timing"]
            command = [settings.craton, "sql", *options, *settings.craton_options, "-f", input_file]
        else:
            input_file.write_text(_peer_job(engine, sql, query, paths, settings).to_json())
            command = [sys.executable, "-m", "bench.peers", input_file]
            process_limit += PEER_START_SECONDS
        launcher = [sys.executable, "-I", "-S", BENCH_FOLDER / "launcher.py"]
        words = [*launcher, report_file, settings.threads, process_limit, *command]
        process = subprocess.run(
            [str(word) for word in words],
            cwd=BENCH_FOLDER.parent,
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(settings.threads)),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if process.returncode != 0:
            return Failed(f"could not be launched: {process.stderr.strip()}")
        status, peak_bytes = map(int, report_file.read_text().split())
        if engine != CRATON and status == NOT_SUPPORTED_STATUS:
            return NotSupported()
        times = _times_of_runs(process.stderr, query.statements)
        outcome = _read_outcome(status, process, times, peak_bytes, settings)
        if query.output and isinstance(outcome, Finished):
            summary = _with_paths(query.output.summary_sql, paths)
            answers = [connect(1)(summary).to_pylist()] if paths["output"].exists() else []
            return replace(outcome, answers=answers)
        return outcome


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def _with_paths(sql: str, paths: Mapping[str, Path]) -> str:
    return sql.format(**{name: quoted(path) for name, path in paths.items()})


def _peer_job(
    peer: str, sql: str, query: Query, paths: Mapping[str, Path], settings: Settings
) -> Job:
    return Job(
        peer=peer,
        sql=sql,
        function=query.function,
        arguments={**query.arguments, **{name: str(path) for name, path in paths.items()}},
        threads=settings.threads,
        runs=settings.runs,
        time_limit=settings.time_limit,
    )


def _times_of_runs(stderr: str, statements: int) -> list[float]:
    times = [float(time) for time in re.findall(r"^time: (\d+\.\d+) s$", stderr, re.MULTILINE)]
    ends = range(statements, len(times) + 1, statements)
    return [sum(times[end - statements : end]) for end in ends]


def _read_outcome(
    status: int,
    process: subprocess.CompletedProcess[str],
    times: list[float],
    peak_bytes: int,
    settings: Settings,
) -> Outcome:
    stdout, stderr = process.stdout, process.stderr
    if status == -signal.SIGALRM:
        # The runs that did finish still count, so an engine near the limit gets its better times.
        if not times:
            return TimedOut(settings.time_limit, peak_bytes)
    elif status != 0:
        ending = f"signal {-status}" if status < 0 else f"status {status}"
        return Failed(f"ended with {ending}: {' '.join(stderr.splitlines()[-3:])}")
    elif len(times) != settings.runs:
        return Failed(f"printed {len(times)} times for {settings.runs} runs")
    try:
        rows = [json.loads(line) for line in stdout.split("\n") if line]
    except json.JSONDecodeError as error:
        return Failed(f"printed a line that is not JSON: {error.doc[:200]}")
    rows_per_run, left_over = divmod(len(rows), len(times))
    if left_over:
        return Failed(f"printed {len(rows)} rows, which {len(times)} equal answers cannot make")
    answers = [rows[run * rows_per_run : (run + 1) * rows_per_run] for run in range(len(times))]
    return Finished(statistics.median(times), peak_bytes, answers)
