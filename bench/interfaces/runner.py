"""Runs one query through one interface or peer. Each run is the first query of a new process."""

import importlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.json

from bench.answers import Row
from bench.cluster import Site, cluster, running
from bench.engines import BENCH_FOLDER, Failed, Finished, Outcome, TimedOut, quoted
from bench.interfaces.client import digest
from bench.interfaces.features import Feature, Form
from bench.peers import Job
from bench.peers.duckdb import connect
from bench.queries import Query

CORES = 2
INTERFACES: dict[str, Form] = {
    "command": "text",
    "python-sql": "arrow",
    "python-frame": "arrow",
    "rust-sql": "arrow",
    "rust-frame": "arrow",
    "server": "tuples",
    "cluster": "text",
}
# The limit on a whole process allows this much for its imports, and for printing its rows.
START_SECONDS = 10


@dataclass(frozen=True)
class Timing:
    outcome: Outcome
    process_seconds: float = 0
    """From the start of the process to its end."""


@dataclass(frozen=True)
class Runner:
    craton: Path
    scratch: Path
    env: Mapping[str, str]
    cluster_flags: Sequence[str]
    runs: int
    time_limit: float

    def time(self, who: str, feature: Feature, query: Query, paths: Mapping[str, Path]) -> Timing:
        """The median of the runs, or the first that did not finish."""
        finished, process_times = [], []
        for _ in range(self.runs):
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                timing = self._run(who, feature, query, paths, Path(folder))
            if not isinstance(timing.outcome, Finished):
                return timing
            finished.append(timing.outcome)
            process_times.append(timing.process_seconds)
        seconds = statistics.median(run.seconds for run in finished)
        answers = [answer for run in finished for answer in run.answers]
        outcome = replace(finished[0], seconds=seconds, answers=answers)
        return Timing(outcome, statistics.median(process_times))

    def _run(
        self, who: str, feature: Feature, query: Query, paths: Mapping[str, Path], folder: Path
    ) -> Timing:
        if query.output:
            paths = {**paths, "output": folder / f"output.{query.output.suffix}"}
        literals, printed = {name: quoted(path) for name, path in paths.items()}, folder / "printed"
        given = {**query.arguments, **{name: str(path) for name, path in paths.items()}}
        sql = (query.peer_sql.get(who) or query.sql).format(**literals)
        command = self._native_command(who, feature, sql, given)
        prints_every_row = command is not None
        if command is None:
            if feature.form == "text":
                given["scratch_file"] = str(folder / "rows.json")
            function = feature.name if who in INTERFACES else query.function
            job = Job(who, sql, function, given, CORES, 1, self.time_limit).to_json()
            command = [sys.executable, "-m", "bench.interfaces.client", job]
            command += [feature.form] if feature.form else []

        with printed.open("w") as stdout:
            start = time.perf_counter()
            try:
                process = subprocess.run(
                    command,
                    cwd=BENCH_FOLDER.parent,
                    env=self.env,
                    stdout=stdout,
                    stderr=subprocess.PIPE,
                    text=True,
                    timeout=self.time_limit + START_SECONDS,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                return Timing(TimedOut(self.time_limit, 0))
            process_seconds = time.perf_counter() - start
        if process.returncode == -signal.SIGALRM:
            return Timing(TimedOut(self.time_limit, 0))
        seconds = re.search(r"^time: (\S+) s$", process.stderr, re.MULTILINE)
        if process.returncode != 0 or seconds is None:
            said = " ".join(process.stderr.splitlines()[-3:])
            return Timing(Failed(f"ended with status {process.returncode}: {said}"))

        answer: list[Row]
        if query.output:
            answer = connect(1)(query.output.summary_sql.format(**literals)).to_pylist()
        elif feature.form and prints_every_row:
            answer = [digest(pyarrow.json.read_json(printed))]
        else:
            answer = [json.loads(line) for line in printed.read_text("utf-8").splitlines()]
        return Timing(Finished(float(seconds[1]), 0, [answer]), process_seconds)

    def _native_command(
        self, who: str, feature: Feature, sql: str, given: Mapping[str, str | None]
    ) -> list[str] | None:
        """None for those that run in Python."""
        command = [str(self.craton), "sql", "--format", "jsonl", "--timing", sql]
        program = str(rust_program(self.craton))
        return {
            "command": command,
            "cluster": [*command, *self.cluster_flags],
            "rust-sql": [program, "sql", f"sql={sql}"],
            "rust-frame": [program, feature.name, *(f"{name}={given[name]}" for name in given)],
        }.get(who)


def rust_program(craton: Path) -> Path:
    """Where cargo puts `program.rs`."""
    return craton.parent / "examples" / "interfaces"


@contextmanager
def start(
    craton: Path, data: Path, interfaces: Sequence[str], runs: int, time_limit: float
) -> Iterator[Runner]:
    """Starts what `interfaces` need. This process and all that it starts are held to two cores."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    with ExitStack() as stack:
        # The server can write nowhere but in the folder that it serves.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=data, prefix="run-")))
        env, flags = {**os.environ, "PYTHONPATH": str(scratch)}, list[str]()
        if any(name.startswith("python") for name in interfaces):
            importlib.import_module("python.in_place").link_package(craton, scratch)
        if "server" in interfaces:
            env |= stack.enter_context(_server(craton, data))
        if "cluster" in interfaces:
            site = Site("local", craton, str(data), os.environ)
            flags, _ = stack.enter_context(cluster(site, CORES))
            site.call("sql", "SELECT 1", *flags)
        yield Runner(craton, scratch, env, flags, runs, time_limit)


@contextmanager
def _server(craton: Path, data: Path) -> Iterator[dict[str, str]]:
    """Gives the variables by which libpq finds it."""
    command = [craton, "serve", data, "--listen", "127.0.0.1:0", "--allow-writes"]
    env = {name: value for name, value in os.environ.items() if name != "CRATON_PASSWORD"}
    with running(command, env, subprocess.PIPE) as server:
        assert server.stderr is not None
        said = "".join(server.stderr.readline() for _ in range(3))
        found = re.search(r"password: (\S+).*127\.0\.0\.1:(\d+)", said, re.DOTALL)
        if found is None:
            sys.exit(f"error: the server did not start: {said}")
        yield {"PGHOST": "127.0.0.1", "PGPORT": found[2], "PGPASSWORD": found[1], "PGUSER": "bench"}
