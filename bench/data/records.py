"""Generated data: a plain table with keys, numbers, text and geometry."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.data.dataset import Dataset
from bench.data.geoparquet import geo_metadata
from bench.data.points import ROW_GROUP_ROWS, to_wkb


@dataclass(frozen=True)
class Records(Dataset):
    """Rows in no order.

    | Column | Values |
    |---|---|
    | `id` | Each number below `count`, once |
    | `key` | Random numbers below `count`, and NULL in one row of a thousand |
    | `skewed` | 0 in nine rows of ten, and otherwise `id` |
    | `kind` | Three values |
    | `amount` | Random doubles |
    | `name` | 32 bytes or so of text, different in every row |
    | `geometry` | Random points |
    """

    count: int
    seed: int = 1

    def file_name(self) -> str:
        return f"records-{self.count}.parquet"

    def scaled(self, scale: float) -> Self:
        return replace(self, count=round(self.count * scale))

    def write(self, path: Path) -> None:
        random = np.random.default_rng(self.seed)
        ids = random.permutation(self.count)
        parts = np.split(ids, range(ROW_GROUP_ROWS, self.count, ROW_GROUP_ROWS))
        tables = (self._table(part, random) for part in parts)
        first = next(tables)
        with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)

    def _table(self, ids: np.ndarray, random: np.random.Generator) -> pa.Table:
        rows = len(ids)
        digits = pa.array(ids).cast(pa.string())
        columns = {
            "id": ids,
            "key": pa.array(random.integers(self.count, size=rows), mask=ids % 1000 == 0),
            "skewed": np.where(ids % 10 == 0, ids, 0),
            "kind": ids % 3,
            "amount": random.lognormal(2.5, 0.6, rows),
            "name": pc.binary_join_element_wise(digits, "is the number of this row", " "),
            "geometry": to_wkb(random.uniform(-80, 80, (rows, 2))),
        }
        return pa.table(columns, metadata=geo_metadata(["Point"]))
