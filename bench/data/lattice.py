"""Small polygons in the squares of a lattice, and points whose matches follow from arithmetic."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from bench.data.dataset import Dataset

type Integers = npt.NDArray[np.int64]

TILE_SIDE = 250
"""A row group holds a tile of this many squares a side."""
SQUARE_UNITS = 1 << 16
UNITS_PER_DEGREE = 1 << 27
"""So a square is about 50 m wide, and every coordinate is exact in a double."""
ORIGIN = (-100, 35)
RING = np.dtype([("head", "u1", 13), ("xy", "<f8", (5, 2))])
POLYGON_HEAD = (1, 3, 0, 0, 0, 1, 0, 0, 0, 5, 0, 0, 0)
BOX_MEMBERS = ("xmin", "ymin", "xmax", "ymax")


def hilbert_order(width: int, height: int) -> tuple[Integers, Integers]:
    """The columns and rows of a grid's cells, along a Hilbert curve."""
    rows, columns = np.divmod(np.arange(width * height), width)
    x, y, distance = columns, rows, np.zeros_like(rows)
    for bit in reversed(range(max(width, height).bit_length())):
        right, up = x >> bit & 1, y >> bit & 1
        distance = distance << 2 | (3 * right) ^ up
        flip = -(right & ~up & 1)
        x, y = np.where(up, x, y ^ flip), np.where(up, y, x ^ flip)
    order = np.argsort(distance)
    return columns[order], rows[order]


def corners(ids: Integers) -> list[tuple[Integers | int, Integers | int]]:
    """Each polygon's corners within its square, anticlockwise. One lies near each side."""
    step = SQUARE_UNITS // 16
    bits = ids * 2654435761 >> 16
    a, b, c, d = ((4 + (bits >> shift & 7)) * step for shift in (0, 3, 6, 9))
    return [(a, step), (15 * step, b), (c, 15 * step), (step, d)]


@dataclass(frozen=True)
class Quadrilaterals(Dataset):
    """GeoParquet of `id` and a slanted quadrilateral in each square, which covers 38% of it."""

    tiles: tuple[int, int]
    order: Literal["hilbert", "scattered"] = "hilbert"

    @property
    def width(self) -> int:
        return self.tiles[0] * TILE_SIDE

    @property
    def height(self) -> int:
        return self.tiles[1] * TILE_SIDE

    @property
    def count(self) -> int:
        return self.width * self.height

    def file_name(self) -> str:
        return f"quadrilaterals-{self.count}-{self.order}.parquet"

    def write(self, path: Path) -> None:
        covering = {"bbox": {name: ["bbox", name] for name in BOX_MEMBERS}}
        column = {"encoding": "WKB", "geometry_types": ["Polygon"], "covering": covering}
        geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
        schema = self._table(np.arange(1)).schema.with_metadata({"geo": json.dumps(geo)})
        boxes = [f"bbox.{name}" for name in BOX_MEMBERS]
        columns, rows = hilbert_order(TILE_SIDE, TILE_SIDE)
        with pq.ParquetWriter(
            path,
            schema,
            compression="zstd",
            use_dictionary=boxes,
            write_statistics=boxes,
            column_encoding={"id": "DELTA_BINARY_PACKED"},
        ) as writer:
            for left, bottom in zip(*hilbert_order(*self.tiles), strict=True):
                ids = (bottom * TILE_SIDE + rows) * self.width + left * TILE_SIDE + columns
                if self.order == "scattered":
                    # The factor is a prime, so this permutes the squares.
                    ids = ids * 2654435761 % self.count
                writer.write_table(self._table(ids))

    def _table(self, ids: Integers) -> pa.Table:
        row, column = np.divmod(ids, self.width)
        left = ORIGIN[0] + column * (SQUARE_UNITS / UNITS_PER_DEGREE)
        bottom = ORIGIN[1] + row * (SQUARE_UNITS / UNITS_PER_DEGREE)
        ring = [
            (left + x / UNITS_PER_DEGREE, bottom + y / UNITS_PER_DEGREE) for x, y in corners(ids)
        ]
        wkb = np.empty(len(ids), RING)
        wkb["head"] = POLYGON_HEAD
        for vertex, (x, y) in enumerate([*ring, ring[0]]):
            wkb["xy"][:, vertex, 0], wkb["xy"][:, vertex, 1] = x, y
        offsets = pa.py_buffer(np.arange(len(ids) + 1, dtype=np.int32) * RING.itemsize)
        geometry = pa.Array.from_buffers(pa.binary(), len(ids), [None, offsets, pa.py_buffer(wkb)])
        sides = [ring[3][0], ring[0][1], ring[1][0], ring[2][1]]
        box = pa.StructArray.from_arrays([side.astype("f4") for side in sides], BOX_MEMBERS)
        return pa.table({"id": ids, "geometry": geometry, "bbox": box})

    def points_sql(self, count: int) -> str:
        """A query of `x` and `y`, which a hash of the row's number scatters over the lattice."""
        x, y = (
            f"(h * {factor} / 1024 % {squares * SQUARE_UNITS})::float8 / {UNITS_PER_DEGREE} + {at}"
            for factor, squares, at in zip(
                ["(h + 12345)", "(n + 54321)"], [self.width, self.height], ORIGIN, strict=True
            )
        )
        return f"""SELECT {x} AS x, {y} AS y FROM (
            SELECT n, n * 1103515245 % 2147483647 AS h FROM generate_series(1, {count}) s(n))"""

    def matches(self, count: int) -> tuple[int, int]:
        """How many points of `points_sql` are in a polygon, and the sum of those polygons' ids.

        It uses only whole numbers, and tests each point against the polygon of its own square.
        """
        inside, total, step = 0, 0, 1 << 14
        for first in range(1, count + 1, step):
            n = np.arange(first, min(first + step, count + 1))
            h = n * 1103515245 % 2147483647
            u = (h * (h + 12345) >> 10) % (self.width * SQUARE_UNITS)
            v = (h * (n + 54321) >> 10) % (self.height * SQUARE_UNITS)
            ids = v // SQUARE_UNITS * self.width + u // SQUARE_UNITS
            x, y = u & SQUARE_UNITS - 1, v & SQUARE_UNITS - 1
            ring = corners(ids)
            is_inside = np.ones(len(n), bool)
            for (x0, y0), (x1, y1) in zip(ring, [*ring[1:], ring[0]], strict=True):
                is_inside &= (x1 - x0) * (y - y0) > (y1 - y0) * (x - x0)
            inside += int(np.count_nonzero(is_inside))
            total += int(ids @ is_inside)
        return inside, total
