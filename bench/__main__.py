"""Makes any missing data, times each engine on it, compares the answers and prints a table.

The exit status is 1 if answers differ or an engine fails. A missed target is only reported.
"""

import argparse
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import arguments, report
from bench.answers import Row, read_published
from bench.data.dataset import DataError
from bench.engines import CRATON, ENGINE_TITLES, Outcome, Settings, craton_sql, run_engine
from bench.results import Result
from bench.workloads import SUITES, WORKLOADS, Suite, Workload

CHOICES = {
    **{load.name: [load] for load in WORKLOADS},
    **{load.name: [load] for suite in SUITES for load in suite.workloads},
    **{suite.name: suite.workloads for suite in SUITES},
}


def main() -> int:
    options = _parse_arguments()
    chosen = {load.name: load for name in options.workloads or CHOICES for load in CHOICES[name]}
    workloads = list(chosen.values())
    folder = options.data.expanduser().resolve()
    try:
        inputs = [(load, _make_files(load, options.scale, folder)) for load in workloads]
        published = {load.name: _published_answer(load, options.answers) for load in workloads}
    except (DataError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    if options.prepare:
        for workload, paths in inputs:
            print(f"-- {workload.name}\n{craton_sql(workload.query, paths)};")
        return 0

    settings = Settings(options.craton, options.threads, options.runs, options.time_limit)
    print(report.heading(options.engines, settings, options.scale), flush=True)
    failures: list[str] = []
    results: dict[str, Result] = {}
    for workload, paths in inputs:
        outcomes = _run_engines(workload, paths, options.engines, settings)
        result = results[workload.name] = Result(workload, outcomes, published[workload.name])
        its_failures = [f"{workload.name}: {failure}" for failure in result.failures()]
        print(report.row(result, has_failures=bool(its_failures)), flush=True)
        failures += its_failures
    for suite in SUITES:
        if all(load.name in results for load in suite.workloads):
            print(report.suite_row(suite, [results[load.name] for load in suite.workloads]))
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    return 1 if failures else 0


def _make_files(workload: Workload, scale: float, folder: Path) -> dict[str, Path]:
    tables, scale = workload.query.tables, scale if workload.query.is_scalable else 1
    return {name: dataset.scaled(scale).make_in(folder) for name, dataset in tables.items()}


def _published_answer(workload: Workload, folder: Path | None) -> list[Row] | None:
    """Only the queries that need no zone table have one."""
    if folder is None or workload.published_answer is None or "zone" in workload.query.tables:
        return None
    return read_published(folder / workload.published_answer)


def _run_engines(
    workload: Workload, paths: dict[str, Path], engines: Sequence[str], settings: Settings
) -> dict[str, Outcome]:
    outcomes = {}
    for engine in engines:
        for path in paths.values():
            _warm_page_cache(path)
        outcomes[engine] = run_engine(engine, workload.query, paths, settings)
    return outcomes


def _warm_page_cache(path: Path) -> None:
    """Otherwise the first engine would pay for the disk, and the others would not."""
    with path.open("rb", buffering=0) as file:
        buffer = bytearray(1 << 20)
        while file.readinto(buffer):
            pass


def _parse_arguments() -> argparse.Namespace:
    listed: list[Workload | Suite] = [*WORKLOADS, *SUITES]
    listing = "\n".join(f"  {load.name:24}{load.description}" for load in listed)
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", choices=list(CHOICES), metavar="WORKLOAD", help="default: all")
    arguments.add_shared(parser, needs_craton=False)
    add(
        "--engines",
        type=_engine_list,
        default=list(ENGINE_TITLES),
        metavar="A,B",
        help=f"default: {','.join(ENGINE_TITLES)}",
    )
    add("--scale", type=_positive, default=1.0, metavar="F", help="multiplies the row counts")
    add("--threads", type=_count, default=_core_count(), metavar="N", help="default: all cores")
    add("--runs", type=_count, default=3, metavar="N", help="default: 3")
    add("--time-limit", type=_positive, default=60.0, metavar="S", help="for a run; default: 60")
    add("--answers", type=Path, metavar="DIR", help="SpatialBench's published SF1 answers, as CSV")
    add("--prepare", action="store_true", help="only make the data and print Craton's SQL")
    options = parser.parse_intermixed_args()
    if CRATON in options.engines and options.craton is None and not options.prepare:
        parser.error("give --craton PATH, or leave craton out of --engines")
    return options


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _engine_list(text: str) -> list[str]:
    engines = list(dict.fromkeys(text.split(",")))
    for engine in engines:
        if engine not in ENGINE_TITLES:
            raise argparse.ArgumentTypeError(f"{engine!r} is none of {', '.join(ENGINE_TITLES)}")
    return engines


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a positive integer")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
