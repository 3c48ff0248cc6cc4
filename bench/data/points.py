"""Generated data: tables of points."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq

from bench.data.dataset import Dataset
from bench.data.geoparquet import geo_metadata
from bench.data.layouts import Coordinates, Layout

ROW_GROUP_ROWS = 1024 * 1024
WKB_POINT = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])


@dataclass(frozen=True)
class Points(Dataset):
    """Columns `lon` and `lat`, or `geometry` in GeoParquet, and optionally `fare`.

    Parquet is Snappy with no dictionary, as a writer leaves columns of distinct doubles.
    """

    count: int
    layout: Layout
    format: Literal["parquet", "geoparquet", "csv", "orc"] = "parquet"
    spatially_sorted: bool = False
    with_fare: bool = False
    seed: int = 1

    def file_name(self) -> str:
        traits = {
            "wkb": self.format == "geoparquet",
            "sorted": self.spatially_sorted,
            "fare": self.with_fare,
        }
        words = [self.layout.label, str(self.count), *(word for word in traits if traits[word])]
        return "-".join(words) + "." + self.format.removeprefix("geo")

    def scaled(self, scale: float) -> Self:
        # A few thousand rows cost nothing, and fewer might match no polygon and so check nothing.
        return replace(self, count=max(round(self.count * scale), min(self.count, 2000)))

    def write(self, path: Path) -> None:
        random = np.random.default_rng(self.seed)
        tables = (self._table(points, random) for points in self._row_groups(random))
        first = next(tables)
        if self.format == "orc":
            pyarrow.orc.write_table(pa.concat_tables([first, *tables]), path, compression="snappy")
            return
        if self.format == "csv":
            writer = pyarrow.csv.CSVWriter(path, first.schema)
        else:
            writer = pq.ParquetWriter(
                path, first.schema, compression="snappy", use_dictionary=False
            )
        with writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)

    def _row_groups(self, random: np.random.Generator) -> Iterator[Coordinates]:
        starts = range(0, self.count, ROW_GROUP_ROWS)
        groups = (
            self.layout.sample(random, min(ROW_GROUP_ROWS, self.count - start)) for start in starts
        )
        if not self.spatially_sorted:
            return groups
        points = _in_z_order(np.concatenate(list(groups)))
        return (points[start : start + ROW_GROUP_ROWS] for start in starts)

    def _table(self, points: Coordinates, random: np.random.Generator) -> pa.Table:
        if self.format == "geoparquet":
            table = pa.table({"geometry": to_wkb(points)}, metadata=geo_metadata(["Point"]))
        else:
            table = pa.table({"lon": points[:, 0], "lat": points[:, 1]})
        if self.with_fare:
            fares = np.round(random.lognormal(2.5, 0.6, len(points)), 2)
            table = table.append_column("fare", pa.array(fares))
        return table


def to_wkb(points: Coordinates) -> pa.Array:
    records = np.empty(len(points), WKB_POINT)
    records["little_endian"] = 1
    records["type"] = 1
    records["xy"] = points
    buffers = [None, pa.py_buffer(records.tobytes())]
    fixed_width = pa.Array.from_buffers(pa.binary(WKB_POINT.itemsize), len(points), buffers)
    return fixed_width.cast(pa.binary())


def _in_z_order(points: Coordinates) -> Coordinates:
    bits = 16
    fractions = (points - points.min(axis=0)) / np.ptp(points, axis=0)
    column, row = (fractions * (2**bits - 1)).astype(np.uint32).T
    codes = np.zeros(len(points), np.uint32)
    for bit in range(bits):
        codes |= (column >> bit & 1) << 2 * bit | (row >> bit & 1) << 2 * bit + 1
    return points[np.argsort(codes, kind="stable")]
