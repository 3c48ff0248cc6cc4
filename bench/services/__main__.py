"""Times a full read and a lookup by key, and prints a Markdown table."""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from dataclasses import dataclass

from bench import arguments
from bench.answers import first_difference
from bench.engines import CRATON, Finished, Settings, run_engine
from bench.queries import Query
from bench.report import markdown_row
from bench.services import peer
from bench.services.server import serve

FEATURES = 1_000_000
FULL_READ_TARGET = 3
SUMMARY = """
    SELECT count(*) AS rows, sum(id) AS ids, sum(length(name) + length(country)) AS letters,
        count(fuel) AS fuels, sum(capacity) AS capacity, sum(year) AS years,
        sum(ST_Y(geometry)) AS north
"""
COLUMNS = ["Workload", "Craton", "Dask", "Ratio", "Data requests", "Target", "Answers"]


@dataclass(frozen=True)
class Workload:
    name: str
    has_key: bool
    only_id: int | None = None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.services", description=__doc__)
    arguments.add_shared(parser, needs_craton=True)
    add, default = parser.add_argument, "default: %(default)s"
    add("--scale", type=float, default=1, help=f"the share of {FEATURES:,} features; {default}")
    add("--latency", type=float, default=0.1, metavar="SECONDS", help=default)
    add("--chunk-size", type=int, default=5000, help=default)
    add("--concurrency", type=int, default=16, help=default)
    add("--runs", type=int, default=3, help=default)
    return parser.parse_args()


def as_query(workload: Workload, url: str, options: argparse.Namespace) -> Query:
    given = f"project => 'bench', token => 'bench-token', endpoint => '{url}'"
    given += f", chunk_size => {options.chunk_size}, concurrency => {options.concurrency}"
    given += ", key => 'id'" if workload.has_key else ""
    condition = "" if workload.only_id is None else f"WHERE id = {workload.only_id}"
    return Query({}, f"{SUMMARY} FROM earth_engine('plants', {given}) {condition}")


def main() -> int:
    options = parse_arguments()
    count, threads = max(1, round(FEATURES * options.scale)), os.cpu_count() or 1
    os.environ |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    context = multiprocessing.get_context("spawn")
    pages, (address, ready) = context.Value("i", 0), context.Pipe(duplex=False)
    server = context.Process(target=serve, args=[count, options.latency, pages, ready], daemon=True)
    server.start()
    ready.close()
    url, settings = address.recv(), Settings(options.craton, threads, options.runs, 600)

    print(f"Seconds for {count:,} points, with {options.latency * 1000:g} ms of latency, in chunks")
    print(f"of {options.chunk_size:,}, {options.concurrency} at once. The server shares the")
    print(f"{threads} cores. Runs, of which the median is shown: {options.runs}.\n")
    print(markdown_row(COLUMNS), markdown_row(["---"] * len(COLUMNS)), sep="\n", flush=True)
    has_failed = False
    for workload in [
        Workload("Full read, by key", has_key=True),
        Workload("Full read, by offset", has_key=False),
        Workload("Lookup by key", has_key=True, only_id=count // 3),
    ]:
        query, pages.value = as_query(workload, url, options), 0
        ours = run_engine(CRATON, query, {}, settings)
        if not isinstance(ours, Finished):
            sys.exit(f"{workload.name}: {ours}")
        requests, pages.value, times = pages.value / options.runs, 0, []
        for _ in range(options.runs):
            start = time.perf_counter()
            theirs = peer.read(
                url, count, options.chunk_size, options.concurrency, workload.only_id
            )
            times.append(time.perf_counter() - start)
        differences = [first_difference(answer, theirs, query) for answer in ours.answers]
        difference = next(filter(None, differences), None)
        has_failed |= difference is not None
        ratio = statistics.median(times) / ours.seconds
        target, is_met = f"{FULL_READ_TARGET}x", ratio >= FULL_READ_TARGET
        if workload.only_id is not None:
            target, is_met = "1 request", requests == 1
        cells = [
            workload.name,
            f"{ours.seconds:.2f} ({ours.peak_bytes / 1e6:,.0f} MB)",
            f"{statistics.median(times):.2f}",
            f"{ratio:.2f}x",
            f"{requests:g} against {pages.value / options.runs:g}",
            f"{target}, {'met' if is_met else '**missed**'}",
            f"**{difference}**" if difference else "2 agree",
        ]
        print(markdown_row(cells), flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
