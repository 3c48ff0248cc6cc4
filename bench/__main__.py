"""Makes any missing data, times each engine on it, compares the answers and prints a table.

The exit status is 1 if answers differ or an engine fails. A missed target is only reported.
"""

import argparse
import math
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import report
from bench.data.dataset import DataError
from bench.engines import CRATON, ENGINE_TITLES, Settings, craton_sql, run_engine
from bench.results import Result
from bench.workloads import WORKLOADS, Workload


def main() -> int:
    options = _parse_arguments()
    by_name = {workload.name: workload for workload in WORKLOADS}
    workloads = [by_name[name] for name in options.workloads] or WORKLOADS
    folder = options.data.expanduser().resolve()
    try:
        inputs = [(load, _make_files(load, options.scale, folder)) for load in workloads]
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
    for workload, paths in inputs:
        failures += _run_workload(workload, paths, options.engines, settings)
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    return 1 if failures else 0


def _make_files(workload: Workload, scale: float, folder: Path) -> dict[str, Path]:
    tables = workload.query.tables
    return {name: dataset.scaled(scale).make_in(folder) for name, dataset in tables.items()}


def _run_workload(
    workload: Workload, paths: dict[str, Path], engines: Sequence[str], settings: Settings
) -> list[str]:
    """Prints the workload's row of the table and returns its failures."""
    outcomes = {}
    for engine in engines:
        for path in paths.values():
            _warm_page_cache(path)
        outcomes[engine] = run_engine(engine, workload.query, paths, settings)
    result = Result(workload, outcomes)
    failures = [f"{workload.name}: {failure}" for failure in result.failures()]
    print(report.row(result, has_failures=bool(failures)), flush=True)
    return failures


def _warm_page_cache(path: Path) -> None:
    """Otherwise the first engine would pay for the disk, and the others would not."""
    with path.open("rb", buffering=0) as file:
        buffer = bytearray(1 << 20)
        while file.readinto(buffer):
            pass


def _parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {load.name:20}{load.description}" for load in WORKLOADS)
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    names = [workload.name for workload in WORKLOADS]
    add("workloads", nargs="*", choices=names, metavar="WORKLOAD", help="default: all")
    add("--craton", type=_program, metavar="PATH", help="the craton program")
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
    add(
        "--data",
        type=Path,
        default="~/.cache/craton/bench-data",
        metavar="DIR",
        help="default: %(default)s",
    )
    add("--prepare", action="store_true", help="only make the data and print Craton's SQL")
    options = parser.parse_intermixed_args()
    if CRATON in options.engines and options.craton is None and not options.prepare:
        parser.error("give --craton PATH, or leave craton out of --engines")
    return options


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _program(text: str) -> Path:
    found = shutil.which(text)
    if found is None:
        raise argparse.ArgumentTypeError(f"{text} is not an executable file")
    return Path(found).absolute()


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
