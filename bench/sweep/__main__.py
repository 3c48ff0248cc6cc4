"""Times each function on points, small polygons and large ones, and prints the worst ratio first.

Tables are in memory and each engine has one thread. The exit status is 1 if Craton refuses a call,
or if no peer gives the same values on a few rows and `KNOWN_DIFFERENCES` does not say why.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import arguments
from bench.engines import BENCH_FOLDER, CRATON, ENGINE_TITLES, quoted
from bench.report import markdown_row
from bench.sweep.answers import are_same
from bench.sweep.cases import KNOWN_DIFFERENCES, PARTS, SHAPES, Case, Cost

PEERS = ["sedonadb", "duckdb"]
RUNS = 2
GEOMETRY_COLUMNS = ["g", "h", "p", "line", "measured"]
PLAIN_COLUMNS = ["id", "x", "y", "wkb", "wkt", "hex", "json"]


@dataclass(frozen=True)
class Timing:
    case: Case
    shape: str
    seconds: Mapping[str, float]
    """The better run of each engine that has the function."""

    def ratio(self) -> float | None:
        peers = [self.seconds[peer] for peer in PEERS if peer in self.seconds]
        return min(peers) / self.seconds[CRATON] if peers and CRATON in self.seconds else None

    def row(self) -> str:
        rows = SHAPES[self.shape].count // self.case.cost.value
        times = [self.seconds.get(engine) for engine in [CRATON, *PEERS]]
        cells = ["n/a" if time is None else f"{time / rows * 1e9:,.0f}" for time in times]
        return markdown_row([self.case.name, self.shape, *cells, f"{self.ratio():.2f}x"])


def main() -> int:
    options = _parse_arguments()
    chosen = [case for part in options.parts or PARTS for case in PARTS[part]]
    chosen = [case for case in chosen if re.search(options.only, case.name, re.IGNORECASE)]
    timings = []
    differences: list[str] = []
    for shape, dataset in SHAPES.items():
        cases = [case for case in chosen if shape in case.shapes]
        path = dataset.make_in(options.data.expanduser().resolve())
        times = {e: _time(e, cases, shape, path, options.craton) for e in [CRATON, *PEERS]}
        for index, case in enumerate(cases):
            seconds = {engine: time for engine in times if (time := times[engine][index])}
            timings.append(Timing(case, shape, seconds))
        samples = {
            engine: _sample(engine, cases, times[engine], shape, path, options.craton)
            for engine in times
        }
        differences += _differences(cases, shape, samples)

    ratios = [(ratio, timing) for timing in timings if (ratio := timing.ratio())]
    titles = [ENGINE_TITLES[engine] for engine in [CRATON, *PEERS]]
    print("Nanoseconds for a row. The ratio is the faster peer's time over Craton's.\n")
    print(markdown_row(["Function", "Shapes", *titles, "Ratio"]))
    print(markdown_row(["---"] * (len(titles) + 3)))
    for _, timing in sorted(ratios, key=lambda pair: pair[0]):
        print(timing.row())
    if ratios:
        mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
        print(f"\nGeometric mean of {len(ratios)} ratios: {mean:.2f}x. Target: 2x.")
    for timing in timings:
        if timing.ratio() is None:
            who = "no peer ran" if CRATON in timing.seconds else "error: Craton did not run"
            print(f"{who} {timing.case.call} on {timing.shape}", file=sys.stderr)
    for difference in differences:
        print(f"error: {difference}", file=sys.stderr)
    return 0 if all(CRATON in timing.seconds for timing in timings) and not differences else 1


def _sample(
    engine: str,
    cases: Sequence[Case],
    times: Sequence[float | None],
    shape: str,
    path: Path,
    craton: Path,
) -> dict[int, list[object]]:
    """The first few values of each case that the engine could time, by the case's index."""
    queries = [
        case.sample_sql(engine, _table(case.cost), index)
        for index, case in enumerate(cases)
        if times[index]
    ]
    printed = _run([*_tables(queries, shape, path), *queries], engine, craton).stdout
    rows = [row for row in map(json.loads, printed.splitlines()) if "k" in row]
    values: dict[int, list[object]] = {index: [] for index, time in enumerate(times) if time}
    for row in sorted(rows, key=lambda row: row["k"]):
        values[row["n"]].append(row["v"])
    return values


def _differences(
    cases: Sequence[Case], shape: str, samples: Mapping[str, Mapping[int, list[object]]]
) -> Iterator[str]:
    """Describes each case that Craton and some peer ran, but in which no peer confirms Craton."""
    for index, case in enumerate(cases):
        ours = samples[CRATON].get(index)
        theirs = {peer: samples[peer][index] for peer in PEERS if index in samples[peer]}
        if ours is None or not theirs or case.name in KNOWN_DIFFERENCES:
            continue
        if not ours or not any(are_same(ours, values) for values in theirs.values()):
            shown = "".join(f"\n  {peer}: {values!s:.200}" for peer, values in theirs.items())
            yield f"no peer confirms {case.call} on {shape}\n  {CRATON}: {ours!s:.200}{shown}"


def _tables(queries: Sequence[str], shape: str, path: Path) -> list[str]:
    """Statements that load the tables and columns that `queries` name."""
    columns = {name: name for name in PLAIN_COLUMNS}
    for name in GEOMETRY_COLUMNS:
        columns[name] = f"ST_GeomFromWKB({name})"
        columns[f"flipped_{name}"] = f"ST_FlipCoordinates(ST_GeomFromWKB({name}))"
    statements = []
    for cost in Cost:
        table = _table(cost)
        words = {word for sql in queries if table in sql for word in re.findall(r"\w+", sql)}
        if listed := ", ".join(f"{sql} AS {n}" for n, sql in columns.items() if n in words):
            rows = f"FROM {quoted(path)} WHERE id < {SHAPES[shape].count // cost.value}"
            statements.append(f"CREATE TABLE {table} AS SELECT {listed} {rows}")
    return statements


def _table(cost: Cost) -> str:
    return f"{cost.name.lower()}_rows"


def _time(
    engine: str, cases: Sequence[Case], shape: str, path: Path, craton: Path
) -> list[float | None]:
    """The time of each case. If one ends the engine's process, another takes over at the next."""
    times: list[float | None] = []
    while queries := [case.sql(engine, _table(case.cost)) for case in cases[len(times) :]]:
        tables = _tables(queries, shape, path)
        statements = [*tables, *(sql for sql in queries for _ in range(RUNS))]
        printed, errors = _read_times(_run(statements, engine, craton).stderr)
        if len(printed) < len(tables) or None in printed[: len(tables)]:
            sys.exit(f"error: {ENGINE_TITLES[engine]} could not load {path}: {errors}")
        for start in range(len(tables), len(printed) - RUNS + 1, RUNS):
            times.append(min(filter(None, printed[start : start + RUNS]), default=None))
        if len(times) < len(cases):
            print(
                f"{ENGINE_TITLES[engine]} ended at {cases[len(times)].call}: {errors}",
                file=sys.stderr,
            )
            times.append(None)
    return times


def _run(statements: Sequence[str], engine: str, craton: Path) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", prefix="craton-sweep-", suffix=".sql") as script:
        script.writelines(f"{statement};\n" for statement in statements)
        script.flush()
        command = [sys.executable, "-m", "bench.sweep.peer", engine]
        if engine == CRATON:
            command = [str(craton), "sql", "--threads", "1", "--format", "jsonl", "--timing", "-f"]
        return subprocess.run(
            [*command, script.name],
            cwd=BENCH_FOLDER.parent,
            capture_output=True,
            text=True,
            check=False,
        )


def _read_times(stderr: str) -> tuple[list[float | None], str]:
    """The time of each statement that was reached, and whatever else was on standard error."""
    timing = re.compile(r"^time: (?:none|(\S+) s)\n", re.MULTILINE)
    times = [float(time) if time else None for time in timing.findall(stderr)]
    return times, timing.sub("", stderr).strip()


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", choices=list(PARTS), metavar="PART", help=f"any of {', '.join(PARTS)}")
    arguments.add_shared(parser, needs_craton=True)
    add("--only", default="", metavar="REGEX", help="only the functions whose names match")
    return parser.parse_intermixed_args()


if __name__ == "__main__":
    sys.exit(main())
