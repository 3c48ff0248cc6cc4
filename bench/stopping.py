"""The time that a server takes to stop each kind of long query.

`Reply` runs from the cancel request to the query's error, and `Idle` until the process has stopped
computing. `Other client` is the slowest of five `SELECT 1` from another connection before that.
It reads the server's CPU time from /proc, and so needs Linux.
"""

import argparse
import os
import secrets
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from bench import arguments
from bench.report import markdown_row

HUGE = "range(1000000000000000)"
PAIRS = "range(3000000) a(x), range(3000000) b(y)"
POINTS = "(SELECT ST_Point(random() * 50, random() * 50, 4326) AS geometry FROM range({}))"
SCRIBBLE = "(SELECT ST_MakeLine(ST_Point(random() * 50, random() * 50)) AS g FROM range({}))"
QUERIES = {
    "series": f"SELECT sum(i % 7) FROM {HUGE} t(i)",
    "buffers": f"SELECT sum(ST_Area(ST_Buffer(geometry, '100 m'))) FROM {POINTS.format(5 * 10**8)}",
    "cross-join": f"SELECT sum(x # y) FROM {PAIRS}",
    "nested-loop": f"SELECT count(*) FROM {PAIRS} WHERE x # y < 0",
    "hash-join": f"SELECT count(*) FROM {PAIRS} WHERE x % 2 = y % 2 AND x # y < 0",
    "recursion": """WITH RECURSIVE r(n) AS (SELECT 1::bigint UNION ALL SELECT n + 1 FROM r)
        SELECT count(*) FROM r""",
    "sort": "SELECT sum(n) FROM (SELECT rank() OVER (ORDER BY random()) n FROM range(100000000))",
    "regular-expression": f"""SELECT max(length(regexp_replace(repeat('ab', 5000 + i::int % 2),
        '(a|ab)(x|b.*c)?', '', 'g'))) FROM {HUGE} t(i)""",
    "geos-noding": f"SELECT ST_NPoints(ST_Node(g)) FROM {SCRIBBLE.format(8000)}",
    "geos-buffer": f"SELECT ST_Area(ST_Buffer(g, 0.001)) FROM {SCRIBBLE.format(8000)}",
    "geos-hull": f"""SELECT ST_Area(ST_ConcaveHull(ST_Collect(geometry), 0.01))
        FROM {POINTS.format(500_000)}""",
    "constant": """SELECT ST_NPoints(ST_Node(ST_LineFromMultiPoint(
        ST_GeneratePoints(ST_MakeEnvelope(0, 0, 1, 1), 8000, 1))))""",
    "spatial-join": f"""SELECT count(*) FROM {POINTS.format(2 * 10**6)} a
        JOIN {POINTS.format(2 * 10**6)} b ON ST_DWithin(a.geometry, b.geometry, 20)""",
    "dissolve": f"""SELECT ST_Area(ST_Union_Agg(ST_Expand(geometry, 0.05)))
        FROM {POINTS.format(10**6)}""",
    "clustering": f"""SELECT max(c) FROM (SELECT ST_ClusterKMeans(geometry, 5000) OVER () AS c
        FROM {POINTS.format(2 * 10**6)})""",
    "sphere": f"""SELECT ST_Intersection(g::geography, ST_Translate(g, 1, 1)::geography)
        FROM {SCRIBBLE.format(4000)}""",
    "planning": "SELECT " + " + ".join(["i"] * 4900) + " AS v FROM range(5) t(i)",
}
LOOK_SECONDS = 0.05
GIVE_UP_SECONDS = 5


@contextmanager
def running_server(craton: Path) -> Iterator[tuple[int, str]]:
    """The id of a new server's process, and its connection string."""
    password = secrets.token_hex()
    environment = os.environ | {"CRATON_PASSWORD": password}
    with tempfile.TemporaryDirectory() as folder:
        command = [os.fspath(craton), "serve", folder, "--listen", "127.0.0.1:0", "--threads", "2"]
        server = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        try:
            url = next(line for line in server.stderr or [] if line.startswith("connect")).split()
            yield server.pid, f"{url[-1]}?user=bench&password={password}&connect_timeout=2"
        finally:
            server.kill()
            server.communicate()


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def seconds_until_idle(process: int, since: float) -> float:
    """The start of the first look in which it uses under a fifth of a core."""
    while (elapsed := time.perf_counter() - since) < GIVE_UP_SECONDS:
        before = cpu_seconds(process)
        time.sleep(LOOK_SECONDS)
        if cpu_seconds(process) - before < LOOK_SECONDS / 5:
            break
    return elapsed


def measure(craton: Path, sql: str, head_start: float) -> list[str]:
    with running_server(craton) as (process, url):
        own = psycopg.connect(url, autocommit=True)
        other = psycopg.connect(url, autocommit=True)
        endings: list[tuple[float, psycopg.Error | None]] = []
        waits: list[float] = []

        def run() -> None:
            try:
                own.execute(sql.encode())
                endings.append((time.perf_counter(), None))
            except psycopg.Error as error:
                endings.append((time.perf_counter(), error))

        def ask() -> None:
            with suppress(psycopg.Error):
                for _ in range(5):
                    start = time.perf_counter()
                    other.execute("SELECT 1")
                    waits.append(time.perf_counter() - start)

        query = threading.Thread(target=run)
        query.start()
        query.join(head_start)
        questions = threading.Thread(target=ask)
        questions.start()
        questions.join(GIVE_UP_SECONDS)
        if endings:
            raise SystemExit(f"error: a query ended by itself: {endings[0][1]}\n{sql[:200]}")
        slowest = max(waits) if len(waits) == 5 else GIVE_UP_SECONDS
        start = time.perf_counter()
        with suppress(psycopg.Error):
            own.cancel_safe(timeout=GIVE_UP_SECONDS)
        query.join(start + GIVE_UP_SECONDS - time.perf_counter())
        reply = endings[0][0] - start if endings else GIVE_UP_SECONDS
        times = [reply, seconds_until_idle(process, start), slowest]
    return [f"{it:.3f}" if it < GIVE_UP_SECONDS else f"over {GIVE_UP_SECONDS}" for it in times]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.stopping", description=__doc__)
    parser.add_argument("queries", nargs="*", choices=list(QUERIES), help="default: all")
    arguments.add_shared(parser, needs_craton=True)
    parser.add_argument("--after", type=float, default=1.5, metavar="S", help="default: 1.5")
    options = parser.parse_intermixed_args()
    print(markdown_row(["Query", "Reply", "Idle", "Other client"]))
    print(markdown_row(["---"] * 4))
    for name in options.queries or QUERIES:
        cells = measure(options.craton, QUERIES[name], options.after)
        print(markdown_row([name, *cells]), flush=True)


if __name__ == "__main__":
    main()
