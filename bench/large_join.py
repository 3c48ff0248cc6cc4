"""Points joined to more small polygons than fit in memory, with the answer worked out apart.

The points are made as they are read. The largest run needs 2 GB of disk for its polygons, and 8 GB
under TMPDIR. The exit status is 1 if a run fails or its answer is wrong.
"""

import argparse
import resource
import sys
from dataclasses import dataclass
from pathlib import Path

from bench import arguments
from bench.data.lattice import Quadrilaterals
from bench.engines import CRATON, Finished, Settings, run_engine
from bench.queries import Query
from bench.report import markdown_row

COLUMNS = ["Polygons", "Their order", "Points", "Limit", "Seconds", "CPU seconds"]
COLUMNS += ["Million points/s", "Peak MB", "Matches"]


@dataclass(frozen=True)
class Size:
    polygons: Quadrilaterals
    points: int
    limit: str


SIZES = {
    "20M-scattered": Size(Quadrilaterals((20, 16), "scattered"), 20_000_000, "1GB"),
    "20M": Size(Quadrilaterals((20, 16)), 20_000_000, "1GB"),
    "140M": Size(Quadrilaterals((56, 40)), 500_000_000, "4GB"),
}


def join_sql(polygons: str, points: str) -> str:
    return f"""SELECT count(*) AS n, sum(b.id) AS total
        FROM {polygons} b JOIN ({points}) p ON ST_Contains(b.geometry, ST_Point(p.x, p.y))"""


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(size: Size, craton: Path, threads: int, folder: Path) -> list[str]:
    polygons = size.polygons
    query = Query({"polygons": polygons}, join_sql("{polygons}", polygons.points_sql(size.points)))
    settings = Settings(craton, threads, 1, 3600, ("--memory-limit", size.limit))
    paths = {"polygons": polygons.make_in(folder)}
    before = children_cpu()
    done = run_engine(CRATON, query, paths, settings)
    cpu = children_cpu() - before
    if not isinstance(done, Finished):
        sys.exit(f"error: {done}")
    count, total = polygons.matches(size.points)
    if done.answers[0] != [{"n": count, "total": total}]:
        sys.exit(f"error: expected {count} matches that add up to {total}, not {done.answers[0]}")
    cells = [f"{polygons.count:,}", polygons.order, f"{size.points:,}", size.limit]
    cells += [f"{done.seconds:.1f}", f"{cpu:.1f}", f"{size.points / done.seconds / 1e6:.1f}"]
    return [*cells, f"{done.peak_bytes / 1e6:,.0f}", f"{count:,}, checked"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.large_join", description=__doc__)
    parser.add_argument("sizes", nargs="*", choices=list(SIZES), help="default: all")
    arguments.add_shared(parser, needs_craton=True)
    parser.add_argument("--threads", type=int, default=2, metavar="N", help="default: 2")
    options = parser.parse_intermixed_args()
    folder = options.data.expanduser().resolve()
    print(markdown_row(COLUMNS), markdown_row(["---"] * len(COLUMNS)), sep="\n")
    for name in options.sizes or SIZES:
        row = measure(SIZES[name], options.craton, options.threads, folder)
        print(markdown_row(row), flush=True)


if __name__ == "__main__":
    main()
