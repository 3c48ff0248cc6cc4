"""Many clients of one server: 100 that sort at once, and 30 that stop reading their results.

It needs Linux, which reports the server's peak memory. The exit status is 1 if a query fails or
gives another answer than it does alone, or if the peak passes twice the limit.
"""

import argparse
import os
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from bench import arguments
from bench.cluster import free_port, running
from bench.data.records import Records
from bench.engines import quoted
from bench.memory.cases import RECORDS
from bench.report import markdown_row

TABLES = {"large": RECORDS, "small": Records(300_000)}
SMALL_SORT = """SELECT sum(n % 1000 * id), max(name) FROM (
    SELECT id, name, row_number() OVER (ORDER BY amount, id) AS n FROM {small})"""
# The stalled queries have produced all that they can after this long.
SETTLING_SECONDS = 10


@dataclass(frozen=True)
class Server:
    address: str
    process_id: int
    tables: dict[str, str]

    def connect(self) -> psycopg.Connection:
        return psycopg.connect(self.address, autocommit=True)

    def answer(self, sql: str) -> object:
        with self.connect() as connection:
            try:
                return connection.execute(sql.format_map(self.tables).encode()).fetchall()
            except psycopg.Error as error:
                return error

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.process_id}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", status)[0])


@contextmanager
def serving(craton: Path, folder: Path, limit_mb: int) -> Iterator[Server]:
    tables = {name: quoted(Path(table.make_in(folder).name)) for name, table in TABLES.items()}
    port = free_port()
    password = secrets.token_hex()
    options = ["--listen", f"127.0.0.1:{port}", "--memory-limit", f"{limit_mb}MB", "--threads", 2]
    env = os.environ | {"CRATON_PASSWORD": password}
    with running([craton, "serve", folder, *options], env, subprocess.DEVNULL) as process:
        address = f"host=127.0.0.1 port={port} user=bench password={password}"
        server = Server(address, process.pid, tables)
        while process.poll() is None:
            try:
                server.connect().close()
            except psycopg.OperationalError:
                time.sleep(0.1)
            else:
                yield server
                return
        sys.exit("error: the server did not start")


def failures(server: Server, clients: int, expected: object) -> tuple[int, float]:
    """How many of so many small sorts at once do not give `expected`, and the seconds for all."""
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        answers = list(threads.map(server.answer, [SMALL_SORT] * clients))
    return sum(answer != expected for answer in answers), time.perf_counter() - start


def sorts(server: Server) -> tuple[int, float]:
    return failures(server, 100, server.answer(SMALL_SORT))


def beside_stalled(sql: str) -> Callable[[Server], tuple[int, float]]:
    def run(server: Server) -> tuple[int, float]:
        expected = server.answer(SMALL_SORT)
        with ExitStack() as stalled:
            for _ in range(30):
                connection = server.connect()
                stalled.callback(connection.close)
                connection.pgconn.send_query(sql.format_map(server.tables).encode())
            time.sleep(SETTLING_SECONDS)
            return failures(server, 5, expected)

    return run


CASES = [
    ("100 sorts at once", 1024, sorts),
    ("5 sorts beside 30 stalled scans", 256, beside_stalled("FROM {large}")),
    ("5 sorts beside 30 stalled sorts", 256, beside_stalled("FROM {small} ORDER BY amount")),
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.memory.server", description=__doc__)
    arguments.add_shared(parser, needs_craton=True)
    options = parser.parse_args()
    folder = options.data.expanduser().resolve()
    columns = ["Case", "Limit", "Peak MB", "Seconds", "Failed"]
    print(markdown_row(columns), markdown_row(["---"] * len(columns)), sep="\n")
    has_failed = False
    for name, limit_mb, run in CASES:
        with serving(options.craton, folder, limit_mb) as server:
            failed, seconds = run(server)
            peak_mb = server.peak_bytes() / 1e6
        cells = [name, f"{limit_mb}MB", f"{peak_mb:,.0f}", f"{seconds:.1f}", str(failed)]
        print(markdown_row(cells), flush=True)
        has_failed |= failed > 0 or peak_mb >= 2 * limit_mb
    sys.exit(int(has_failed))


if __name__ == "__main__":
    main()
