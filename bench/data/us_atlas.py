"""Real data: the US Census Bureau's 2017 cartographic boundaries, from `us-atlas` on npm."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from bench.data.dataset import Dataset
from bench.data.geoparquet import write_zones
from bench.data.packages import npm_file

US_ATLAS = "us-atlas@3.0.1"


@dataclass(frozen=True)
class Counties(Dataset):
    """About 3,200 simple polygons. County names repeat, so `name` ends in the FIPS code."""

    package: str = US_ATLAS

    def file_name(self) -> str:
        return "counties.parquet"

    def write(self, path: Path) -> None:
        areas = list(read_areas(self.package, "counties", path.parent))
        names = [f"{area.name} {area.fips_code}" for area in areas]
        write_zones(path, names, [area.polygon for area in areas])


@dataclass(frozen=True)
class Area:
    fips_code: str
    name: str
    polygon: shapely.Geometry


def read_areas(package: str, layer: str, scratch: Path) -> Iterator[Area]:
    """Decodes the TopoJSON of `layer`, "counties" or "states", to valid polygons.

    Simplification has made some rings cross themselves or collapse. The first are repaired and
    the second dropped, along with any area that has no ring left.
    """
    topology = json.loads(npm_file(package, f"{layer}-10m.json", scratch))
    scale, offset = topology["transform"]["scale"], topology["transform"]["translate"]
    arcs = [np.cumsum(deltas, axis=0) * scale + offset for deltas in topology["arcs"]]

    def ring(arc_numbers: list[int]) -> NDArray[np.float64]:
        # A negative number is the complement of an arc to be walked backwards. Each arc starts
        # where the last one ends.
        first, *rest = (arcs[n] if n >= 0 else arcs[~n][::-1] for n in arc_numbers)
        return np.concatenate([first, *(arc[1:] for arc in rest)])

    for feature in topology["objects"][layer]["geometries"]:
        parts = feature["arcs"] if feature["type"] == "MultiPolygon" else [feature["arcs"]]
        polygons = [
            shapely.Polygon(shell, [hole for hole in holes if len(hole) >= 4])
            for shell, *holes in (map(ring, part) for part in parts)
            if len(shell) >= 4
        ]
        polygon = shapely.union_all(
            shapely.make_valid(polygons, method="structure", keep_collapsed=False)
        )
        if not polygon.is_empty:
            yield Area(feature["id"], feature["properties"]["name"], polygon)
