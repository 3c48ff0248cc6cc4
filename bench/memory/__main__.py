"""Runs each query with no memory limit and then under one, and compares the answers.

The exit status is 1 if a query fails, gives another answer, or passes its bound on peak memory.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench import arguments
from bench.answers import first_difference
from bench.engines import CRATON, Finished, Outcome, Settings, run_engine
from bench.memory.cases import CASES, Case
from bench.report import markdown_row

COLUMNS = ["Case", "Threads", "Limit", "Peak MB", "Seconds", "With no limit", "Answer"]
SAME = "the same"


def verdict(case: Case, free: Outcome, limited: Outcome) -> str:
    if not isinstance(free, Finished):
        return f"**with no limit: {free}**"
    if not isinstance(limited, Finished):
        return f"**{limited}**"
    if difference := first_difference(free.answers[0], limited.answers[0], case.query):
        return f"**differs: {difference}**"
    if limited.peak_bytes >= case.peak_mb * 1e6:
        return f"{SAME}, **but over {case.peak_mb} MB**"
    return SAME


def figures(outcome: Outcome) -> tuple[str, str]:
    """The peak in megabytes, and the seconds."""
    if not isinstance(outcome, Finished):
        return "", ""
    return f"{outcome.peak_bytes / 1e6:,.0f}", f"{outcome.seconds:.1f}"


def measure(case: Case, craton: Path, threads: list[int], folder: Path) -> Iterator[list[str]]:
    """One row of the table for each number of threads."""
    paths = {name: table.make_in(folder) for name, table in case.query.tables.items()}
    settings = Settings(craton, threads[0], runs=1, time_limit=600)
    free = run_engine(CRATON, case.query, paths, settings)
    free_peak, free_seconds = figures(free)
    for count in threads:
        options = ("--memory-limit", case.limit)
        under_limit = replace(settings, threads=count, craton_options=options)
        limited = run_engine(CRATON, case.query, paths, under_limit)
        without = f"{free_seconds} ({free_peak} MB)"
        answer = verdict(case, free, limited)
        yield [case.name, str(count), case.limit, *figures(limited), without, answer]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.memory", description=__doc__)
    names = ", ".join(case.name for case in CASES)
    parser.add_argument("cases", nargs="*", help=f"the beginnings of names among: {names}")
    arguments.add_shared(parser, needs_craton=True)
    parser.add_argument(
        "--threads", type=int, nargs="+", default=[2, 16], metavar="N", help="default: 2 16"
    )
    options = parser.parse_args()
    chosen = [case for case in CASES if case.name.startswith(tuple(options.cases or [""]))]
    if not chosen:
        parser.error("no case has such a name")
    folder = options.data.expanduser().resolve()
    print(markdown_row(COLUMNS), markdown_row(["---"] * len(COLUMNS)), sep="\n")
    has_failed = False
    for case in chosen:
        for row in measure(case, options.craton, options.threads, folder):
            print(markdown_row(row), flush=True)
            has_failed |= row[-1] != SAME
    sys.exit(int(has_failed))


if __name__ == "__main__":
    main()
