"""Generated data: one kind of geometry, in each form that some function takes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from bench.data.dataset import Dataset
from bench.data.layouts import CONTIGUOUS_US, wandering_ring

RADIUS = 0.1


@dataclass(frozen=True)
class Shapes(Dataset):
    """Points if `vertices` is 1, and otherwise polygons about `RADIUS` degrees round `x` and `y`.

    As WKB, `g` is the shape, `h` another that usually overlaps it, `p` the point at `x` and `y`,
    `line` the shape's ring and `measured` that line with an M from 0 to 1.
    """

    vertices: int
    count: int
    seed: int = 6

    def file_name(self) -> str:
        return f"shapes-{self.vertices}-{self.count}.parquet"

    def write(self, path: Path) -> None:
        random = np.random.default_rng(self.seed)
        centres = np.round(CONTIGUOUS_US.sample(random, self.count), 6)
        nearby = centres + np.round(random.uniform(-1.5, 1.5, centres.shape) * RADIUS, 6)
        if self.vertices == 1:
            shapes = {"g": shapely.points(centres), "h": shapely.points(nearby)}
        else:
            rings, others = (
                np.array([wandering_ring(random, centre, RADIUS, self.vertices) for centre in some])
                for some in (centres, nearby)
            )
            measures = np.tile(np.linspace(0, 1, self.vertices + 1), (self.count, 1))
            with_z = shapely.to_wkt(shapely.linestrings(np.dstack([rings, measures])))
            shapes = {
                "g": shapely.polygons(rings),
                "h": shapely.polygons(others),
                "line": shapely.linestrings(rings),
                "measured": shapely.from_wkt([text.replace("Z", "M") for text in with_z]),
            }
        shapes["p"] = shapely.points(centres)
        columns = {name: shapely.to_wkb(shape, flavor="iso") for name, shape in shapes.items()}
        plain = {
            "id": np.arange(self.count),
            "x": centres[:, 0],
            "y": centres[:, 1],
            "wkb": columns["g"],
            "wkt": shapely.to_wkt(shapes["g"]),
            "hex": shapely.to_wkb(shapes["g"], hex=True),
            "json": shapely.to_geojson(shapes["g"]),
        }
        pq.write_table(pa.table({**columns, **plain}), path)
