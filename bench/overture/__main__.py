"""Times one city's buildings from a mock of Overture, and prints a Markdown table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import duckdb_extension_httpfs

from bench import arguments
from bench.overture import mock
from bench.peers.duckdb import connect
from bench.report import markdown_row

FILES, ROWS, GROUP_ROWS = 500, 4000, 500
TARGET = 10
KEY, SECRET, REGION = "bench-key", "bench-secret", "us-west-2"
# It lies across the border of two files.
CITY = "bbox.xmin > 21.7 AND bbox.xmax < 22.3 AND bbox.ymin > 20.6 AND bbox.ymax < 21.2"
SUMMARY = "count(*), count(names.primary), sum(ST_NPoints(geometry))::bigint, max(id), max(height)"
GLOB = f"read_parquet('s3://{mock.folder_of('building')}/*', hive_partitioning = 1)"
COLUMNS = ["Engine", "Seconds", "Files opened", "Requests", "MB"]

type Answer = list[object]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.overture", description=__doc__)
    arguments.add_shared(parser, needs_craton=True)
    add, default = parser.add_argument, "default: %(default)s"
    add("--latency", type=float, default=0.05, metavar="SECONDS", help=default)
    add("--runs", type=int, default=3, help=default)
    add("--prepare", action="store_true", help="only make the data")
    return parser.parse_args()


def by_craton(craton: Path, url: str, table: str) -> Answer:
    ours = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    store = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": REGION}
    env = ours | store | {"AWS_ENDPOINT_URL": url, "CRATON_OVERTURE_ENDPOINT": url}
    sql = f"SELECT {SUMMARY} FROM {table} WHERE {CITY}"
    done = subprocess.check_output([craton, "sql", "--format", "jsonl", sql], env=env)
    return list(json.loads(done).values())


def by_duckdb(threads: int, url: str) -> Answer:
    run = connect(threads)
    folder = Path(duckdb_extension_httpfs.__file__).parent / "extensions" / f"v{duckdb.__version__}"
    run(f"LOAD '{folder / 'httpfs.duckdb_extension'}'")
    run(
        f"CREATE SECRET (TYPE s3, KEY_ID '{KEY}', SECRET '{SECRET}', REGION '{REGION}', "
        f"ENDPOINT '{url.removeprefix('http://')}', URL_STYLE 'path', USE_SSL false)"
    )
    return list(run(f"SELECT {SUMMARY} FROM {GLOB} WHERE {CITY}").to_pylist()[0].values())


def main() -> int:
    options = parse_arguments()
    os.environ |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    root = options.data.expanduser() / "overture"
    if not root.exists():
        unfinished = root.with_name(f"overture-{os.getpid()}")
        mock.write_type(unfinished, "building", FILES, ROWS, GROUP_ROWS, mock.RELEASES[-1])
        unfinished.rename(root)
    if options.prepare:
        return 0

    cores = os.cpu_count() or 1
    print(f"{FILES} files, {options.latency * 1000:g} ms of latency, {cores} cores.")
    print(f"Runs, of which the median is shown: {options.runs}. Times include starting up.\n")
    print(markdown_row(COLUMNS), markdown_row(["---"] * len(COLUMNS)), sep="\n", flush=True)
    answers, seconds = [], []
    with mock.serving(root, options.latency) as server:
        craton = partial(by_craton, options.craton, server.url)
        engines: dict[str, Callable[[], Answer]] = {
            "Craton, `overture`": partial(craton, "overture('building')"),
            "DuckDB": partial(by_duckdb, cores, server.url),
            "Craton, `read_parquet`": partial(craton, GLOB),
            "DuckDB, 32 threads": partial(by_duckdb, 32, server.url),
        }
        for title, run in engines.items():
            times = []
            for _ in range(options.runs):
                server.requests.clear()
                start = time.perf_counter()
                answers.append(run())
                times.append(time.perf_counter() - start)
            seconds.append(statistics.median(times))
            counts = [str(len(server.files_opened())), str(len(server.requests))]
            cells = [title, f"{seconds[-1]:.2f}", *counts, f"{server.sent_bytes() / 1e6:.1f}"]
            print(markdown_row(cells), flush=True)
    ratio, agree = seconds[1] / seconds[0], all(answer == answers[0] for answer in answers)
    print(
        f"\n{ratio:.1f}x DuckDB. Target: {TARGET}x, {'met' if ratio >= TARGET else '**missed**'}."
    )
    print(f"All answer {answers[0]}." if agree else f"**The answers differ: {answers}**")
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
