"""Generated data: polygons that tile a city, as its zip codes do."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from bench.data.dataset import Dataset
from bench.data.geoparquet import write_zones
from bench.data.layouts import NEW_YORK, Coordinates


@dataclass(frozen=True)
class Districts(Dataset):
    """They tile NEW_YORK. A thousand have about 2 km² and 170 vertices each."""

    count: int
    seed: int = 7

    def file_name(self) -> str:
        return f"districts-{self.count}.parquet"

    def write(self, path: Path) -> None:
        centres = shapely.multipoints(NEW_YORK.sample(np.random.default_rng(self.seed), self.count))
        city = shapely.box(NEW_YORK.west, NEW_YORK.south, NEW_YORK.east, NEW_YORK.north)
        cells = shapely.get_parts(shapely.voronoi_polygons(centres, extend_to=city))
        detailed = shapely.segmentize(shapely.intersection(cells, city), 0.0004)
        names = [f"district {number}" for number in range(self.count)]
        write_zones(path, names, shapely.transform(detailed, _wind))


def _wind(points: Coordinates) -> Coordinates:
    """Bends straight borders. Neighbours bend alike, and too gently for a ring to cross itself."""
    return points + 0.0004 * np.sin(points[:, ::-1] * 700)
