"""Times `craton serve` beside a real PostGIS that has the same rows, and prints a Markdown table.

python -m bench.server --craton target/release/craton

Craton serves GeoParquet in the spatial layout. PostGIS has the rows in the same order, with a GiST
index. The client is libpq, and a time runs from the request until the last row has come.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from bench import arguments, postgres

type Connection = psycopg.Connection[Any]
# Sends a request, and gives the number of rows that came, or of bytes for a COPY.
Request = Callable[[Connection], int]

WINDOW_TARGET_SECONDS = 0.1
PASSWORD = "bench"
# Points spread evenly over 60 by 25 degrees. They lie on a grid, and the windows' sides between its
# lines, since PostGIS compares boxes in single precision.
ROWS = """SELECT i AS id, 'place ' || i % 9973 AS name, round(random() * 1e5) / 100 AS height,
    DATE '2030-01-01' + (i % 999)::int AS day,
    ST_Point(round(random() * 6e4) / 1e3 - 125, round(random() * 25e3) / 1e3 + 25, 4326) AS geom
    FROM range({count}) t(i)"""
COLUMNS = "id bigint, name text, height float8, day date, geom geometry(Point, 4326)"


def make_files(craton: Path, folder: Path, tables: dict[str, int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, count in tables.items():
        path = folder / f"{name}.parquet"
        if not path.exists():
            sql = f"COPY ({ROWS.format(count=count)}) TO '{path}' (layout 'hilbert')"
            subprocess.run([craton, "sql", sql], check=True, stdout=subprocess.DEVNULL)


@contextmanager
def serving(craton: Path, folder: Path) -> Iterator[str]:
    command = [str(craton), "serve", str(folder), "--listen=127.0.0.1:0"]
    env = os.environ | {"CRATON_PASSWORD": PASSWORD}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = next(line for line in server.stderr or [] if line.startswith("connect"))
            yield said.split()[-1].replace("//", f"//bench:{PASSWORD}@")
        finally:
            server.kill()


def load(source: str, target: Connection, url: str, table: str) -> None:
    """Copies a table from Craton, unless PostGIS has it."""
    if target.execute("SELECT to_regclass(%s)", [table]).fetchone() != (None,):
        return
    target.execute(f"CREATE TABLE {table} ({COLUMNS})")
    unload = ["psql", "-Xq", source, "-c", f"COPY {table} TO STDOUT (FORMAT binary)"]
    with subprocess.Popen(unload, stdout=subprocess.PIPE) as rows:
        command = ["psql", "-Xq", url, "-c", f"COPY {table} FROM STDIN (FORMAT binary)"]
        subprocess.run(command, stdin=rows.stdout, check=True)
    if table == "places":
        target.execute("CREATE INDEX ON places USING gist (geom)")
    target.execute(f"VACUUM ANALYZE {table}")


def fetch(connection: Connection, query: str) -> int:
    """Reads through a binary cursor, as QGIS does."""
    connection.execute(f"BEGIN READ ONLY; DECLARE c BINARY CURSOR FOR {query}")
    counts = [2000]
    while counts[-1] == 2000:
        counts.append(connection.pgconn.exec_(b"FETCH FORWARD 2000 FROM c").ntuples)
    connection.execute("CLOSE c; COMMIT")
    return sum(counts[1:])


def select(connection: Connection, result_format: int) -> int:
    result = connection.pgconn.exec_params(b"SELECT * FROM large", [], result_format=result_format)
    return int(result.ntuples)


def copy(connection: Connection, format_name: str) -> int:
    """Gives the bytes. psql reads them, since a loop in Python would be slower than the servers."""
    sql = f"COPY large TO STDOUT (FORMAT {format_name})"
    words = ["-o", "|wc -c", "-c", sql]
    info = connection.info
    url = f"postgresql://{info.user}@{info.host}:{info.port}/{info.dbname}"
    env = os.environ | {"PGPASSWORD": info.password}
    return int(subprocess.check_output(["psql", "-Xq", url, *words], env=env))


def windows(degrees: float) -> list[Request]:
    draw = random.Random(1)
    requests: list[Request] = []
    for _ in range(30):
        west = draw.randrange(-124_000, -70_000) / 1000 + 0.0005
        south = draw.randrange(26_000, 45_000) / 1000 + 0.0005
        box = f"ST_MakeEnvelope({west}, {south}, {west + degrees}, {south + degrees}, 4326)"
        query = f"SELECT ST_AsBinary(geom, 'NDR'), ctid FROM places WHERE geom && {box}"
        requests.append(partial(fetch, query=query))
    return requests


def measure(connection: Connection, requests: list[Request]) -> tuple[list[float], list[int]]:
    """The seconds and the rows of each request, after one that warms the caches."""
    requests[0](connection)
    times, counts = [], []
    for request in requests:
        start = time.perf_counter()
        counts.append(request(connection))
        times.append(time.perf_counter() - start)
    return times, counts


def report(ours: Connection, theirs: Connection, runs: int) -> bool:
    """Prints the table, and gives whether every target is met with the same counts."""
    cases: dict[str, list[Request]] = {
        **{f"Map window of {side} degrees": windows(side) for side in (0.25, 1, 3)},
        "SELECT, text": [partial(select, result_format=0)] * runs,
        "SELECT, binary": [partial(select, result_format=1)] * runs,
        "Binary cursor": [partial(fetch, query="SELECT * FROM large")] * runs,
        "COPY, CSV": [partial(copy, format_name="csv")] * runs,
        "COPY, binary": [partial(copy, format_name="binary")] * runs,
    }
    print("| Request | Rows or bytes | Craton, ms | Its slowest | PostGIS, ms | Target | Counts |")
    print("|---|--:|--:|--:|--:|---|---|")
    is_met = True
    for name, requests in cases.items():
        times, counts = measure(ours, requests)
        their_times, their_counts = measure(theirs, requests)
        median, their_median = statistics.median(times), statistics.median(their_times)
        is_fast = median < (WINDOW_TARGET_SECONDS if name.startswith("Map") else their_median)
        agrees = counts == their_counts and min(counts) > 0
        is_met &= is_fast and agrees
        print(
            f"| {name} | {statistics.median(counts):,.0f} | {1000 * median:,.1f} "
            f"| {1000 * max(times):,.1f} | {1000 * their_median:,.1f} "
            f"| {'met' if is_fast else 'missed'} | {'agree' if agrees else 'differ'} |",
            flush=True,
        )
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    arguments.add_shared(parser, needs_craton=True)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the map's table")
    parser.add_argument("--runs", type=int, default=3, help="0 only makes and loads the data")
    parser.add_argument("--postgis", metavar="URL", help="a database that keeps the tables")
    options = parser.parse_args()

    folder = options.data.expanduser() / f"served-{options.rows}"
    tables = {"places": options.rows, "large": options.rows // 5}
    make_files(options.craton, folder, tables)
    with ExitStack() as stack:
        our_url = stack.enter_context(serving(options.craton, folder))
        their_url = options.postgis or stack.enter_context(postgres.running())
        ours, theirs = (
            stack.enter_context(psycopg.connect(url, autocommit=True))
            for url in (our_url, their_url)
        )
        for table in tables:
            load(our_url, theirs, their_url, table)
        return int(options.runs > 0 and not report(ours, theirs, options.runs))


if __name__ == "__main__":
    sys.exit(main())
