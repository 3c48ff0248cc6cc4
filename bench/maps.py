"""Times `craton map` beside counting the same points, and prints a Markdown table.

python -m bench.maps --craton target/release/craton
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from bench import arguments
from bench.data.layouts import CONTIGUOUS_US, Uniform
from bench.data.points import Points
from bench.workloads import MILLION, PICKUPS

TARGET_RATIO = 2
SPREAD = Points(100 * MILLION, Uniform(CONTIGUOUS_US))
CASES = {
    "clustered, Parquet": PICKUPS,
    "uniform, Parquet": SPREAD,
    "uniform, GeoParquet": replace(SPREAD, count=20 * MILLION, format="geoparquet"),
    "clustered, CSV": replace(PICKUPS, count=20 * MILLION, format="csv"),
}


@dataclass(frozen=True)
class Timed:
    seconds: float
    points: int


def timed(options: argparse.Namespace, *words: object, count_pattern: str) -> Timed:
    """The median time in process, after one run that warms the page cache."""
    command = [str(it) for it in (options.craton, *words, "--timing", "--threads", options.threads)]
    times = []
    for _ in range(options.runs + 1):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr)
        times += [float(seconds) for seconds in re.findall(r"time: (\S+) s", done.stderr)]
    [count] = re.findall(count_pattern, done.stdout + done.stderr)
    return Timed(statistics.median(times[1:]), int(count))


def measure(options: argparse.Namespace, points: Points, picture: Path) -> tuple[Timed, ...]:
    """The times of the map, of counting the points, and of only scanning their columns."""
    table = f"'{points.make_in(options.data.expanduser())}'"
    is_stored = points.format == "geoparquet"
    point = "geometry" if is_stored else "ST_Point(lon, lat)"
    # A bare count(*) would read nothing but a Parquet file's footer.
    counts = [
        f"count({point})",
        "count(geometry)" if is_stored else "least(count(lon), count(lat))",
    ]
    drawn = ("map", f"SELECT {point} FROM {table}", "-o", picture)
    counted = [("sql", "--format", "jsonl", f"SELECT {it} AS n FROM {table}") for it in counts]
    return (
        timed(options, *drawn, count_pattern=r"map of (\d+)"),
        *(timed(options, *words, count_pattern=r'"n":\s*(\d+)') for words in counted),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    arguments.add_shared(parser, needs_craton=True)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()

    print(
        f"| Points | Map | Count | Scan | Map / count, under {TARGET_RATIO} | Map / scan | Rows |"
    )
    print("|---|--:|--:|--:|--:|--:|---|")
    all_agree = True
    with tempfile.TemporaryDirectory() as folder:
        for name, recipe in CASES.items():
            points = recipe.scaled(options.scale)
            drawn, *others = results = measure(options, points, Path(folder) / "map.png")
            agree = all(result.points == points.count for result in results)
            all_agree &= agree
            cells = [
                f"{points.count:,}, {name}",
                *(f"{result.seconds:.3f} s" for result in results),
                *(f"{drawn.seconds / other.seconds:.2f}" for other in others),
                "same" if agree else "DIFFERENT",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
