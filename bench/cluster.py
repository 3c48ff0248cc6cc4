"""Times a cluster of one worker and of two, each of one thread, beside one process of two threads.

It runs on Linux. For the place "apart", which needs root, every member has its own network and
folders, and reads from an object store. The exit status is 1 if answers differ.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench import arguments, spatialbench
from bench.answers import Row, first_difference
from bench.data.rasters import Patches
from bench.large_join import children_cpu
from bench.network import Machine, network
from bench.queries import Query
from bench.report import markdown_row
from bench.workloads import WORKLOADS

# The server is one that this starts.
KEYS = {
    "AWS_ACCESS_KEY_ID": "bench-key",
    "AWS_SECRET_ACCESS_KEY": "bench-secret",
    "AWS_REGION": "us-east-1",
}
RASTER = Patches(8192, smoothing=2.5, classes=6)
JOB = Query({"raster": RASTER}, "SELECT sum(rows) AS n FROM jobs({output})")
QUERIES = {f"Q{n}": spatialbench.QUESTIONS[n].published() for n in [10, 11, 12]}
PLACES = ["local", "S3", "apart"]
MACHINES = ["client", "scheduler", "worker 0", "worker 1", "store"]
COLUMNS = ["Workload", "Place", "One process, s", "One worker, s", "Two workers, s"]
COLUMNS += ["Two over one", "Shares", "Workers' CPU over one process's"]


@dataclass(frozen=True)
class Run:
    seconds: float
    client_cpu: float
    worker_cpu: list[float]
    rows: list[Row]


@dataclass(frozen=True)
class Site:
    """Where the data is, and how the command is run there."""

    place: str
    craton: Path
    root: str
    env: Mapping[str, str]
    machines: Mapping[str, Machine] = field(
        default_factory=lambda: dict.fromkeys(MACHINES, Machine())
    )
    tls: tuple[str, ...] = ()
    """The flags that give the cluster's certificates."""

    def call(self, *words: str) -> str:
        command = self.machines["client"].command(self.craton, *words)
        return subprocess.run(
            command, env=self.env, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def rows(self, sql: str, *flags: str) -> list[Row]:
        lines = self.call("sql", "--format", "jsonl", sql, *flags).splitlines()
        return [json.loads(line) for line in lines]


@contextmanager
def running(
    command: Sequence[object], env: Mapping[str, str], log: int
) -> Iterator[subprocess.Popen[str]]:
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=env, stdout=log, stderr=log, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def cluster(site: Site, workers: int) -> Iterator[tuple[list[str], list[int]]]:
    """Gives a client's flags and the workers' process ids. Each worker is held to one core."""
    with ExitStack() as stack:

        def start(machine: str, *words: object) -> tuple[int, str]:
            command = site.machines[machine].command(*words, *site.tls)
            member = stack.enter_context(running(command, site.env, subprocess.PIPE))
            assert member.stderr is not None
            return member.pid, member.stderr.readline().split()[1]

        if workers == 0:
            yield ["--threads", "2"], []
            return
        address = f"{site.machines['scheduler'].address}:0"
        _, url = start("scheduler", site.craton, "scheduler", "--listen", address)
        worker = [site.craton, "worker", "--threads", 1, "--scheduler", url]
        cores = enumerate(sorted(os.sched_getaffinity(0))[:workers])
        processes = [start(f"worker {n}", "taskset", "-c", core, *worker)[0] for n, core in cores]
        # A worker joins when it first asks for work, a few round trips after it has started.
        time.sleep(0.5)
        yield ["--cluster", url, *site.tls], processes


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(site: Site, query: Query, paths: Mapping[str, str], workers: int, output: str) -> Run:
    sql = query.sql.format(**{name: f"'{path}'" for name, path in paths.items()}, output="{output}")
    output = f"{output}/{uuid.uuid4()}"
    with cluster(site, workers) as (flags, processes):
        site.call("sql", "SELECT 1", *flags)
        before = [cpu_seconds(process) for process in processes]
        start, client_before = time.perf_counter(), children_cpu()
        if query is JOB:
            site.call("polygonize", paths["raster"], "-o", output, "--quiet", *flags)
            rows = site.rows(sql.format(output=f"'{output}'"))
        else:
            rows = site.rows(sql, *flags)
        seconds, client = time.perf_counter() - start, children_cpu() - client_before
        used = [cpu_seconds(process) - cpu for process, cpu in zip(processes, before, strict=True)]
    return Run(seconds, client, used, rows)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def object_store(weed: str, files: Sequence[Path], scratch: Path, host: Machine) -> Iterator[str]:
    """Serves `files` in the bucket `bench` of a new SeaweedFS, and gives its endpoint."""
    ports = {part: free_port() for part in ["master", "volume", "filer", "s3"]}
    command = host.command(weed, "server", "-s3", f"-dir={scratch}")
    command += [f"-ip={host.address}", f"-ip.bind={host.address}"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=50"]
    for part, port in ports.items():
        command += [f"-{part}.port={port}", f"-{part}.port.grpc={free_port()}"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with running(command, os.environ | KEYS | {"TMPDIR": str(scratch)}, subprocess.DEVNULL):
        deadline = time.monotonic() + 120
        for path in files:
            url = f"http://{host.address}:{ports['filer']}/buckets/bench/{path.name}"
            while True:
                try:
                    with host.entered():
                        direct.open(urllib.request.Request(url, path.read_bytes(), method="PUT"))
                    break
                except urllib.error.URLError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(1)
        yield f"http://{host.address}:{ports['s3']}"


@contextmanager
def site_at(place: str, options: argparse.Namespace, files: Sequence[Path]) -> Iterator[Site]:
    """Makes one of `PLACES`, with a scratch folder as its TMPDIR."""
    folder = files[0].parent
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="craton-bench-")))
        env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        env["TMPDIR"] = str(scratch)
        site = Site(place, options.craton, str(folder), env)
        if place == "apart":
            site.call("certificates", str(scratch / "certificates"))
            for name in MACHINES:
                shutil.copytree(scratch / "certificates", scratch / name / "certificates")
            machines = stack.enter_context(network(MACHINES, scratch, folder, options.delay / 1000))
            site = replace(site, machines=machines, tls=("--tls", str(scratch / "certificates")))
        if place != "local":
            host = site.machines["store"]
            url = stack.enter_context(object_store(options.weed, files, scratch, host))
            site = replace(site, root="s3://bench", env=env | KEYS | {"AWS_ENDPOINT_URL": url})
        yield site


def compare(site: Site, title: str, query: Query, folder: Path, output: str) -> None:
    paths = {name: f"{site.root}/{it.path_in(folder).name}" for name, it in query.tables.items()}
    alone, one, two = (measure(site, query, paths, workers, output) for workers in range(3))
    for run in [one, two]:
        if difference := first_difference(alone.rows, run.rows, query):
            sys.exit(f"error: {title}: {difference}")
    total = sum(two.worker_cpu)
    cells = [title, site.place]
    cells += [f"{run.seconds:.1f}" for run in [alone, one, two]]
    cells += [f"{one.seconds / two.seconds:.2f}x"]
    cells += [":".join(f"{100 * cpu / total:.0f}" for cpu in two.worker_cpu)]
    print(markdown_row([*cells, f"{total / alone.client_cpu:.2f}x"]), flush=True)


def show_balance(site: Site, folder: Path) -> None:
    query = next(load.query for load in WORKLOADS if load.name == "distance-clustered")
    sql = query.sql.format(**{name: f"'{it.make_in(folder)}'" for name, it in query.tables.items()})
    with cluster(site, 2) as (flags, _):
        [row] = site.rows(f"SET craton.join_memory = '1MB'; EXPLAIN ANALYZE {sql}", *flags)
    join = r"tasks=(\d+)(?:.*\n){1,6}.*mode=Partitioned.*\n.*\n.*"
    found = re.search(
        join + r"output_rows=(\d+), output_rows_of_fullest_task=(\d+)", str(row["plan"])
    )
    assert found is not None, row
    parts, rows, most = map(int, found.groups())
    written = sum(map(int, re.findall(r"bytes_written=(\d+)", str(row["plan"]))))
    print(f"\n{rows:,} clustered points in {parts} parts: the fullest holds", end=" ")
    print(
        f"{most * parts / rows:.2f}x the mean, and {written / rows:.0f} bytes a point are shuffled."
    )


def show_rate(site: Site, folder: Path) -> None:
    """What one core does in a join in parts, from which a larger cluster can be sized."""
    query = next(load.query for load in WORKLOADS if load.name == "small-polygons")
    sql = query.sql.format(**{name: f"'{it.make_in(folder)}'" for name, it in query.tables.items()})
    sql = f"SET craton.join_memory = '16MB'; EXPLAIN ANALYZE SELECT count(*) FROM ({sql})"
    with cluster(site, 1) as (flags, [worker]):
        [row] = site.rows(sql, *flags)
        seconds = cpu_seconds(worker)
    assert "mode=Partitioned" in str(row["plan"]), row
    written = sum(map(int, re.findall(r"bytes_written=(\d+)", str(row["plan"]))))
    print(f"5M points in 200k small polygons, in parts: {seconds:.1f} s of CPU,", end=" ")
    print(f"and {written / 1e6:.0f} MB shuffled.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cluster", description=__doc__)
    arguments.add_shared(parser, needs_craton=True)
    loads = QUERIES | {"Polygonize job": JOB}
    parser.add_argument("loads", nargs="*", choices=[*loads, "parts"], help="default: all")
    parser.add_argument("--places", nargs="+", choices=PLACES, default=PLACES, help="default: all")
    parser.add_argument("--weed", default="weed", help="SeaweedFS, for all places but local")
    parser.add_argument("--delay", type=float, default=20, help="ms for a round trip; default: 20")
    options = parser.parse_args()
    folder = options.data.expanduser().resolve()
    chosen = options.loads or [*loads, "parts"]
    loads = {title: query for title, query in loads.items() if title in chosen}
    files = {table.make_in(folder) for query in loads.values() for table in query.tables.values()}
    print(markdown_row(COLUMNS), markdown_row(["---"] * len(COLUMNS)), sep="\n")
    for place in options.places if loads else []:
        with site_at(place, options, sorted(files)) as site:
            output = site.env["TMPDIR"] if place == "local" else site.root
            for title, query in loads.items():
                compare(site, title, query, folder, output)
    if "parts" in chosen:
        local = Site("local", options.craton, str(folder), os.environ)
        show_balance(local, folder)
        show_rate(local, folder)


if __name__ == "__main__":
    main()
