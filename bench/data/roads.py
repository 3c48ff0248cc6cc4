"""Generated data: short winding lines."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from bench.data.dataset import Dataset
from bench.data.geoparquet import write_zones
from bench.data.layouts import CONTIGUOUS_US


@dataclass(frozen=True)
class Roads(Dataset):
    """Scattered over the contiguous US. Each has 12 vertices, about a kilometre apart."""

    count: int
    seed: int = 10

    def file_name(self) -> str:
        return f"roads-{self.count}.parquet"

    def write(self, path: Path) -> None:
        random = np.random.default_rng(self.seed)
        starts = CONTIGUOUS_US.sample(random, self.count)
        turns = random.normal(0, 0.3, (self.count, 12)).cumsum(axis=1)
        headings = random.uniform(0, 2 * np.pi, (self.count, 1)) + turns
        steps = 0.01 * np.stack([np.cos(headings), np.sin(headings)], axis=-1)
        lines = shapely.linestrings(starts[:, np.newaxis] + steps.cumsum(axis=1))
        write_zones(path, [f"road {number}" for number in range(self.count)], list(lines))
