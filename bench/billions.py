"""Times Craton on over two billion points, and checks every count against other libraries.

    python -m bench.billions --craton target/release/craton

The points are one file of 100M rows that a query reads 23 times, under as many names.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import h3.api.basic_int as h3
import numpy as np
import pyarrow.parquet as pq
import shapely
from numpy.typing import NDArray

from bench import arguments
from bench.answers import Row, first_difference
from bench.data.districts import Districts
from bench.data.layouts import SERVICE_AREA
from bench.data.points import ROW_GROUP_ROWS, Points
from bench.engines import CRATON, Finished, Settings, run_engine
from bench.queries import Query, count_inside, count_per_zone
from bench.report import markdown_row
from bench.workloads import PICKUPS

READINGS = 23
H3_RESOLUTION = 9
MEMORY_TARGET = 500e6
DISTRICTS = Districts(1000)

type Ordinates = NDArray[np.float64]
type Counts = Iterator[tuple[str | int | None, int]]
"""Groups, each with a number of points. A query with no groups has the one group None."""
type Reference = Callable[[Ordinates, Ordinates, Mapping[str, Path]], Counts]


@dataclass(frozen=True)
class Case:
    title: str
    query: Query
    reference: Reference
    """Counts some of the points without Craton."""
    target_seconds: float | None = None
    is_cold: bool = False
    """The file is dropped from the page cache and read once, since a second reading is warm."""


def in_area(x: Ordinates, y: Ordinates, _: Mapping[str, Path]) -> Counts:
    yield None, int(shapely.contains_xy(SERVICE_AREA, x, y).sum())


def in_districts(x: Ordinates, y: Ordinates, paths: Mapping[str, Path]) -> Counts:
    zones, order = pq.read_table(paths["zones"]).to_pydict(), np.argsort(x)
    x, y = x[order], y[order]
    for name, zone in zip(zones["name"], shapely.from_wkb(zones["geometry"]), strict=True):
        west, south, east, north = zone.bounds
        strip = slice(*np.searchsorted(x, [west, east]))
        near = (y[strip] > south) & (y[strip] < north)
        yield name, int(shapely.contains_xy(zone, x[strip][near], y[strip][near]).sum())


def in_h3_cells(x: Ordinates, y: Ordinates, _: Mapping[str, Path]) -> Counts:
    points = zip(y.tolist(), x.tolist(), strict=True)
    yield from Counter(h3.latlng_to_cell(*point, H3_RESOLUTION) for point in points).items()


def cases(points: Points) -> list[Case]:
    parquet, orc = count_inside(points), count_inside(replace(points, format="orc"))
    by_cell = Query(
        {"points": points},
        f"SELECT h3_cell(ST_Point(lon, lat), {H3_RESOLUTION}) AS cell, count(*) AS n "
        "FROM {points} GROUP BY cell",
        key=("cell",),
    )
    return [
        Case("One 37-vertex polygon, Parquet", parquet, in_area, target_seconds=19),
        Case("One 37-vertex polygon, ORC", orc, in_area, target_seconds=38),
        Case("Count in each of 1,000 districts", count_per_zone(DISTRICTS, points), in_districts),
        Case(f"Count by H3 cell of resolution {H3_RESOLUTION}", by_cell, in_h3_cells),
        Case("One polygon, Parquet, cold disk", parquet, in_area, is_cold=True),
        Case("One polygon, ORC, cold disk", orc, in_area, is_cold=True),
    ]


def expected_rows(case: Case, paths: Mapping[str, Path], parquet: Path, times: int) -> list[Row]:
    """The answer for reading the points `times` times. That for one reading is kept on disk."""
    others = [path.stem for name, path in paths.items() if name != "points"]
    kept = parquet.with_name("-".join([parquet.stem, case.reference.__name__, *others]) + ".json")
    if not kept.exists():
        print(f"making {kept}", file=sys.stderr)
        totals: Counter[str | int | None] = Counter()
        for batch in pq.ParquetFile(parquet).iter_batches(ROW_GROUP_ROWS):
            x, y = batch["lon"].to_numpy(), batch["lat"].to_numpy()
            totals.update(dict(case.reference(x, y, paths)))
        kept.write_text(json.dumps(list((+totals).items())))
    return [
        {**dict.fromkeys(case.query.key, group), "n": count * times}
        for group, count in json.loads(kept.read_text())
    ]


def set_cached(path: Path, *, is_cached: bool) -> None:
    with path.open("rb", buffering=0) as file:
        if is_cached:
            while file.read(1 << 24):
                pass
        else:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(case: Case, points: Points, data: Path, settings: Settings) -> tuple[list[str], bool]:
    """The cells of the case's row in the table, and whether its answer was right."""
    paths = {name: table.make_in(data) for name, table in case.query.tables.items()}
    file, times = paths["points"], 1 if case.is_cold else READINGS
    expected = expected_rows(case, paths, points.make_in(data), times)
    with tempfile.TemporaryDirectory(dir=data, prefix=".readings-") as folder:
        for reading in range(times):
            Path(folder, f"{reading}{file.suffix}").hardlink_to(file)
        set_cached(file, is_cached=not case.is_cold)
        paths["points"] = Path(folder, f"*{file.suffix}")
        runs = 1 if case.is_cold else settings.runs
        outcome = run_engine(CRATON, case.query, paths, replace(settings, runs=runs))
    rows = points.count * times
    cells = [case.title, f"{rows:,}"]
    if not isinstance(outcome, Finished):
        return [*cells, "", "", "", "", f"**failed**: {outcome}"], False
    target = ""
    if case.target_seconds and points.count == PICKUPS.count:
        is_met = outcome.seconds < case.target_seconds and outcome.peak_bytes < MEMORY_TARGET
        target = f"{case.target_seconds:g} s and 500 MB, {'met' if is_met else '**missed**'}"
    differences = (first_difference(answer, expected, case.query) for answer in outcome.answers)
    difference = next(filter(None, differences), None)
    matched = sum(int(str(row["n"])) for row in expected)
    groups = f" in {len(expected):,} groups" if case.query.key else ""
    cells += [
        f"{outcome.seconds:.2f}",
        f"{rows / outcome.seconds / 1e6:,.1f}",
        f"{outcome.peak_bytes / 1e6:,.0f} MB",
        target,
        f"**wrong**: {difference}" if difference else f"{matched:,}{groups}, checked",
    ]
    return cells, difference is None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.billions", description=__doc__)
    arguments.add_shared(parser, needs_craton=True)
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--scale", type=float, default=1, help="the share of the file's rows")
    options = parser.parse_args()
    points, data = PICKUPS.scaled(options.scale), options.data.expanduser().absolute()
    settings = Settings(options.craton, options.threads, options.runs, time_limit=900)
    columns = ["Query", "Rows", "Seconds", "Million rows/s", "Peak memory", "Target", "Count"]
    print(
        f"One file of {points.count:,} points, read {READINGS} times from the page cache, or once "
        f"from a cold disk. Threads: {settings.threads}. Runs: {settings.runs}. "
        "Counts are checked against Shapely and the H3 library.\n"
    )
    print(markdown_row(columns), markdown_row(["---"] * len(columns)), sep="\n")
    all_right = True
    for case in cases(points):
        if case.is_cold and not hasattr(os, "posix_fadvise"):
            continue
        cells, is_right = measure(case, points, data, settings)
        print(markdown_row(cells), flush=True)
        all_right &= is_right
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
