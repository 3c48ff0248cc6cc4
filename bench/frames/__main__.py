"""Times `sjoin` and `nearest` from two GeoDataFrames to a third, with all conversions.

Each run gets fresh frames, so that GeoPandas has no index and no prepared geometry left from the
last. The exit status is 1 if the answers differ.
"""

import argparse
import gc
import importlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from geopandas import GeoDataFrame, read_parquet

from bench import arguments
from bench.data.layouts import CONTIGUOUS_US, Clustered, Layout, Uniform
from bench.data.us_atlas import Counties
from bench.report import markdown_row

# Both rank neighbours in the plane only in a projected CRS, so degrees are labelled as metres.
CRS = "EPSG:5070"
UNIFORM = Uniform(CONTIGUOUS_US)
CLUSTERED = Clustered(CONTIGUOUS_US, clusters=300, typical_radius=0.4)
FEW_ROWS = 1000
RUNS_OF_FEW_ROWS = 51


@dataclass(frozen=True)
class Workload:
    layout: Layout
    points: int
    others: int
    """How many counties the points are joined to, or how many points the nearest is among."""
    is_nearest: bool
    target: float

    def title(self) -> str:
        left = f"{self.points:,} {self.layout.label} points"
        if self.is_nearest:
            return f"`nearest` of {self.others:,} points, for {left}"
        return f"`sjoin` of {left} to {self.others:,} counties"


def main() -> int:
    options = _parse_arguments()
    counties = read_parquet(Counties().make_in(options.data.expanduser().resolve()))
    many, shops = (max(FEW_ROWS, round(count * options.scale)) for count in (5_000_000, 235_000))
    workloads = [
        *(Workload(layout, many, len(counties), False, 5) for layout in (UNIFORM, CLUSTERED)),
        *(Workload(layout, many, shops, True, 5) for layout in (UNIFORM, CLUSTERED)),
        Workload(UNIFORM, FEW_ROWS, FEW_ROWS, False, 1),
        Workload(UNIFORM, FEW_ROWS, 100, False, 1),
        Workload(UNIFORM, FEW_ROWS, FEW_ROWS, True, 1),
    ]
    print(f"Milliseconds, the median of several runs. Scale: {options.scale:g}.\n")
    columns = ["Workload", "Craton", "GeoPandas", "Ratio", "Target", "Answers"]
    print(markdown_row(columns), markdown_row(["---"] * len(columns)), sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        db = _import_craton(options.craton, Path(folder)).connect(progress=False)
        agreed = [_compare(db, workload, counties, options.runs) for workload in workloads]
    return 0 if all(agreed) else 1


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.frames", description=__doc__)
    arguments.add_shared(parser, needs_craton=False)
    parser.add_argument("--scale", type=float, default=1, help="a share of the millions of rows")
    parser.add_argument("--runs", type=int, default=3, help="of the millions of rows")
    return parser.parse_args()


def _import_craton(command: Path | None, folder: Path) -> Any:
    """The package on the module that was built with `command`, or else the installed one."""
    if command is not None:
        importlib.import_module("python.in_place").link_package(command, folder)
        sys.path.insert(0, str(folder))
    return importlib.import_module("craton")


def _compare(db: Any, workload: Workload, counties: GeoDataFrame, runs: int) -> bool:
    def ours(left: GeoDataFrame, right: GeoDataFrame) -> GeoDataFrame:
        frame = db.read(left)
        return (frame.nearest(right) if workload.is_nearest else frame.sjoin(right)).to_geopandas()

    def theirs(left: GeoDataFrame, right: GeoDataFrame) -> GeoDataFrame:
        if workload.is_nearest:
            return left.sjoin_nearest(right, distance_col="distance")
        return left.sjoin(right)

    runs = RUNS_OF_FEW_ROWS if workload.target == 1 else runs
    (own, own_answer), (peer, peer_answer) = (
        _time(join, workload, counties, runs) for join in (ours, theirs)
    )
    agree = own_answer.shape == peer_answer.shape and np.allclose(
        own_answer, peer_answer, rtol=1e-12
    )
    ratio = peer / own
    target = f"{workload.target:g}x, {'met' if ratio >= workload.target else '**missed**'}"
    times = [f"{seconds * 1000:,.{2 if seconds < 0.1 else 0}f}" for seconds in (own, peer)]
    answers = "agree" if agree else "**differ**"
    print(markdown_row([workload.title(), *times, f"{ratio:.2f}x", target, answers]), flush=True)
    return bool(agree)


def _time(
    join: Callable[[GeoDataFrame, GeoDataFrame], GeoDataFrame],
    workload: Workload,
    counties: GeoDataFrame,
    runs: int,
) -> tuple[float, Any]:
    """The median time, and the rows as numbers, in order."""
    seconds = []
    for _ in range(runs):
        result = None
        left, right = _inputs(workload, counties)
        gc.collect(0)
        start = time.perf_counter()
        result = join(left, right)
        seconds.append(time.perf_counter() - start)
    assert result is not None
    measures = ["id", "other", "fare", *(["distance"] if workload.is_nearest else [])]
    rows = np.column_stack([result[measures].to_numpy(float), result.geometry.x, result.geometry.y])
    return statistics.median(seconds), rows[np.lexsort((rows[:, 1], rows[:, 0]))]


def _inputs(workload: Workload, counties: GeoDataFrame) -> tuple[GeoDataFrame, GeoDataFrame]:
    random = np.random.default_rng(1)
    points = shapely.points(workload.layout.sample(random, workload.points))
    columns = {"id": np.arange(len(points)), "fare": random.uniform(3, 60, len(points))}
    if workload.is_nearest:
        shapes = shapely.points(workload.layout.sample(random, workload.others))
    else:
        shapes = shapely.from_wkb(shapely.to_wkb(counties.geometry.to_numpy()[: workload.others]))
    numbers = np.arange(len(shapes))
    others = {"other": numbers, "name": np.char.add("place ", numbers.astype(str))}
    return GeoDataFrame(columns, geometry=points, crs=CRS), GeoDataFrame(
        others, geometry=shapes, crs=CRS
    )


if __name__ == "__main__":
    sys.exit(main())
