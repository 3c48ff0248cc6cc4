"""Craton alone, at sizes where memory and the time for each row are what matters.

It needs about 15 GB of disk for its data. The exit status is 1 if a run fails or answers differ.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import rasterio
import rasterio.windows

from bench import arguments, raster_queries, spatialbench
from bench.answers import first_difference
from bench.data.dataset import Dataset
from bench.data.parcels import ParcelsGeoJson
from bench.data.rasters import Patches
from bench.data.spatialbench import GeneratedTable, StandInZones
from bench.engines import CRATON, Finished, Settings, run_engine
from bench.queries import Output, Query
from bench.report import markdown_row

type Line = tuple[str, Finished, str]


@dataclass(frozen=True)
class OneLineGeoJson(Dataset):
    """The features of a smaller file, over and over, with no line break."""

    part: ParcelsGeoJson
    gigabytes: int

    def file_name(self) -> str:
        return f"one-line-{self.gigabytes}gb.geojson"

    def write(self, path: Path) -> None:
        self.part.write(path)
        head, *features, tail = path.read_bytes().splitlines()
        body = b"".join(features)
        with path.open("wb") as file:
            file.write(head + body)
            while file.tell() < self.gigabytes * 10**9:
                file.write(b"," + body)
            file.write(tail)


@dataclass(frozen=True)
class Mosaic(Dataset):
    """One raster of patches, mirrored over and over, so that regions run across its copies."""

    part: Patches
    side: int

    def file_name(self) -> str:
        return f"mosaic-{self.side}.tif"

    def write(self, path: Path) -> None:
        self.part.write(path)
        with rasterio.open(path) as raster:
            pixels, profile = raster.read(1), raster.profile
        profile |= {"width": self.side, "height": self.side, "BIGTIFF": "YES"}
        wide = np.pad(pixels, [(0, 0), (0, self.side - len(pixels))], mode="symmetric")
        with rasterio.open(path, "w", **profile) as raster:
            for copy, top in enumerate(range(0, self.side, len(pixels))):
                rows = wide[:: -1 if copy % 2 else 1][: self.side - top]
                raster.write(rows, 1, window=rasterio.windows.Window(0, top, self.side, len(rows)))


@dataclass(frozen=True)
class Bench:
    settings: Settings
    folder: Path

    def run(self, query: Query, *options: str) -> Finished:
        paths = {name: table.make_in(self.folder) for name, table in query.tables.items()}
        outcome = run_engine(CRATON, query, paths, replace(self.settings, craton_options=options))
        if not isinstance(outcome, Finished):
            sys.exit(f"error: {query.sql}: {outcome}")
        return outcome


def spilled_join(bench: Bench) -> Iterator[Line]:
    sql = """SELECT count(*) AS n, sum(a.z_zonekey * b.z_zonekey) AS total FROM {a} a JOIN {b} b
        ON ST_Intersects(ST_GeomFromWKB(a.z_boundary), ST_GeomFromWKB(b.z_boundary))"""
    query = Query({"a": StandInZones(), "b": StandInZones(seed=9)}, sql)
    free, limited = bench.run(query), bench.run(query, "--memory-limit", "256MB")
    if difference := first_difference(free.answers[0], limited.answers[0], query):
        sys.exit(f"error: the join's answers differ: {difference}")
    yield "Join two tables of 1.2 GB", free, ""
    yield "The same under `--memory-limit 256MB`", limited, "the same answer"


def one_line(bench: Bench) -> Iterator[Line]:
    output = Output("parquet", "SELECT count(*) AS n FROM {output}")
    tables: dict[str, Dataset] = {"features": OneLineGeoJson(ParcelsGeoJson(100_000), 5)}
    done = bench.run(Query(tables, "COPY (SELECT * FROM {features}) TO {output}", output=output))
    yield "5 GB of GeoJSON on one line, to GeoParquet", done, f"{done.answers[0][0]['n']:,} rows"


def large_raster(bench: Bench) -> Iterator[Line]:
    for side in [12_650, 40_000]:
        raster = Mosaic(Patches(4096, smoothing=14, classes=3), side)
        done = bench.run(raster_queries.polygonize(raster))
        rate = f"{done.seconds / side**2 * 1e9:.2f} ns a pixel"
        yield f"Polygonize {side:,} x {side:,} pixels", done, rate


def ten_times(bench: Bench) -> Iterator[Line]:
    """The generated tables grow with the scale factor. The zones stay the same."""
    for number, question in spatialbench.QUESTIONS.items():
        query = question.published()
        tables = {
            name: replace(table, scale_factor=10) if isinstance(table, GeneratedTable) else table
            for name, table in query.tables.items()
        }
        small, large = bench.run(query), bench.run(replace(query, tables=tables))
        ratio = large.seconds / small.seconds / 10
        yield f"SpatialBench Q{number} at SF10", large, f"{ratio:.2f}x SF1's time for each trip"


PARTS: dict[str, Callable[[Bench], Iterator[Line]]] = {
    "join": spilled_join,
    "geojson": one_line,
    "raster": large_raster,
    "sf10": ten_times,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.limits", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(PARTS), help="default: all")
    arguments.add_shared(parser, needs_craton=True)
    parser.add_argument("--threads", type=int, default=2, metavar="N", help="default: 2")
    options = parser.parse_intermixed_args()
    settings = Settings(options.craton, options.threads, runs=1, time_limit=900)
    bench = Bench(settings, options.data.expanduser().resolve())
    print(markdown_row(["Workload", "Seconds", "Peak MB", ""]), markdown_row(["---"] * 4), sep="\n")
    for part in options.parts or PARTS:
        for title, done, note in PARTS[part](bench):
            cells = [title, f"{done.seconds:.1f}", f"{done.peak_bytes / 1e6:.0f}", note]
            print(markdown_row(cells), flush=True)


if __name__ == "__main__":
    main()
