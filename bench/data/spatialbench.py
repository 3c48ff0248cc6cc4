"""The tables of SpatialBench at scale factor 1. Geometry is plain WKB with no CRS."""

import struct
import sysconfig
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.data.dataset import Dataset
from bench.data.layouts import INHABITED_WORLD, Coordinates, wandering_ring
from bench.data.packages import run_tool

TRIP_COUNT = 6_000_000
SEDONA = (-111.7610, 34.8697)
SEDONA_ZONE = "Coconino County"
ZONES_PER_ROW_GROUP = 10_000


@dataclass(frozen=True)
class GeneratedTable(Dataset):
    """One of the real tables, as `spatialbench-cli` writes it."""

    table: Literal["trip", "building", "customer"]
    scale_factor: int = field(default=1, repr=False)

    def file_name(self) -> str:
        suffix = f"-sf{self.scale_factor}" if self.scale_factor > 1 else ""
        return f"spatialbench-{self.table}{suffix}.parquet"

    def write(self, path: Path) -> None:
        generator = Path(sysconfig.get_path("scripts"), "spatialbench-cli")
        options = ["--scale-factor", str(self.scale_factor), "--tables", self.table]
        run_tool([str(generator), *options], path.parent)
        (path.parent / f"{self.table}.parquet").replace(path)


@dataclass(frozen=True)
class StandInZones(Dataset):
    """Stands in for the zone table, which needs a download: polygons of about 500 vertices.

    They overlap, and a point on land or sea is in about one. The first is `SEDONA_ZONE`.
    """

    count: int = 156_000
    seed: int = 4

    def file_name(self) -> str:
        return f"stand-in-zones-{self.count}.parquet"

    def scaled(self, scale: float) -> Self:
        return replace(self, count=max(1, round(self.count * scale)))

    def write(self, path: Path) -> None:
        random = np.random.default_rng(self.seed)
        centres = INHABITED_WORLD.sample(random, self.count)
        radii = random.lognormal(np.log(0.22), 0.6, self.count)
        names = [f"Zone {key}" for key in range(1, self.count + 1)]
        centres[0], radii[0], names[0] = SEDONA, 1.2, SEDONA_ZONE
        schema = pa.schema({"z_zonekey": "int64", "z_name": "string", "z_boundary": "binary"})
        with pq.ParquetWriter(path, schema, compression="snappy", use_dictionary=False) as writer:
            for start in range(0, self.count, ZONES_PER_ROW_GROUP):
                rows = range(start, min(start + ZONES_PER_ROW_GROUP, self.count))
                columns = [
                    [row + 1 for row in rows],
                    [names[row] for row in rows],
                    [_polygon_wkb(_boundary(random, centres[row], radii[row])) for row in rows],
                ]
                writer.write_table(pa.table(columns, schema=schema))


def _boundary(random: np.random.Generator, centre: Coordinates, radius: float) -> Coordinates:
    vertex_count = 8 + int(random.lognormal(np.log(385), 0.7))
    return wandering_ring(random, centre, radius, vertex_count)


def _polygon_wkb(ring: Coordinates) -> bytes:
    return struct.pack("<BIII", 1, 3, 1, len(ring)) + ring.astype("<f8").tobytes()
