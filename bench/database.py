"""Times a database's loads, commits, changes and map windows, beside DuckDB's DuckLake.

    python -m bench.database --craton target/release/craton

Each engine runs the same statements on a new database of its own, and their answers are compared.
"""

import argparse
import importlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

COMMITS = 100
WINDOWS = 9
CHECK = "SELECT count(*), sum(kind), (SELECT sum(n) FROM log) FROM points"
# DuckDB has no CLUSTER. This is the nearest that it has.
DUCKDB_CLUSTER = """CREATE OR REPLACE TABLE points AS FROM points
    ORDER BY ST_Hilbert(geom, {min_x: 0, min_y: 0, max_x: 1000, max_y: 1000}::BOX_2D)"""
SECONDS = {"µs": 1e-6, "ms": 1e-3, "s": 1.0}

Steps = dict[str, list[str]]


def steps_over(source: Path) -> Steps:
    """The statements of each step, in order. A step's time is their median."""
    corners = [100 * (index + 1) for index in range(WINDOWS)]
    window = "SELECT count(*), sum(id) FROM points WHERE ST_Intersects(geom, ST_MakeEnvelope({}))"
    return {
        "load": [f"CREATE TABLE points AS FROM '{source}'"],
        "create": ["CREATE TABLE log (n bigint)"],
        "commit one row": [f"INSERT INTO log VALUES ({n})" for n in range(COMMITS)],
        "update 1%": ["UPDATE points SET kind = kind + 1 WHERE id % 100 = 0"],
        "delete 1%": ["DELETE FROM points WHERE id % 100 = 1"],
        "sort in space": ["CLUSTER points"],
        "window": [window.format(f"{at}, {at}, {at + 10}, {at + 10}") for at in corners],
    }


def run_craton(binary: str, folder: Path, steps: Steps) -> tuple[list[float], str]:
    """The time of each statement, and the answer to the check."""
    script = ";".join([*(sql for step in steps.values() for sql in step), CHECK])
    command = [binary, "--database", str(folder / "craton.ducklake"), "sql", "--timing"]
    done = subprocess.run(
        [*command, "--format", "csv", script], capture_output=True, text=True, check=True
    )
    times = re.findall(r"([\d.]+) ?(µs|ms|s)\b", done.stderr)
    return [float(value) * SECONDS[unit] for value, unit in times], done.stdout.splitlines()[-1]


def run_duckdb(folder: Path, steps: Steps) -> tuple[list[float], str]:
    """Does as `run_craton`."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("spatial", "sqlite_scanner", "ducklake"):
        root = Path(str(importlib.import_module(f"duckdb_extension_{name}").__file__)).parent
        built = root / "extensions" / f"v{duckdb.__version__}" / f"{name}.duckdb_extension"
        connection.load_extension(str(built))
    catalog = folder / "duckdb.ducklake"
    connection.execute(f"ATTACH 'ducklake:sqlite:{catalog}' AS lake (DATA_PATH '{catalog}.files')")
    connection.execute("USE lake")
    times = []
    for sql in (sql for step in steps.values() for sql in step):
        start = time.perf_counter()
        connection.execute(DUCKDB_CLUSTER if sql.startswith("CLUSTER") else sql).fetchall()
        times.append(time.perf_counter() - start)
    return times, ",".join(map(str, connection.execute(CHECK).fetchall()[0]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--craton", required=True, help="the command to time")
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = folder / "points.parquet"
        points = f"""SELECT value AS id, value % 7 AS kind,
            ST_Point(value * 7919 % 1000003 / 1e3, value * 104729 % 999983 / 1e3) AS geom
            FROM range({arguments.rows})"""
        make = [arguments.craton, "sql", f"COPY ({points}) TO '{source}' (covering false)"]
        subprocess.run(make, check=True, capture_output=True)
        steps = steps_over(source)
        ours, answer = run_craton(arguments.craton, folder, steps)
        theirs, their_answer = run_duckdb(folder, steps)
    print("| Step | Craton | DuckDB |\n|---|---|---|")
    start = 0
    for step, statements in steps.items():
        end = start + len(statements)
        cells = [
            f"{statistics.median(times[start:end]) * 1000:,.1f} ms" for times in (ours, theirs)
        ]
        print(f"| {step} | {' | '.join(cells)} |")
        start = end
    if answer != their_answer:
        print(f"the answers differ: {answer} and {their_answer}", file=sys.stderr)
    return int(answer != their_answer)


if __name__ == "__main__":
    sys.exit(main())
