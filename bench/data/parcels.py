"""Generated data: many small polygons."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyogrio
import shapely

from bench.data.dataset import Dataset
from bench.data.geoparquet import write_zones
from bench.data.layouts import CONTIGUOUS_US, Coordinates, star_ring

LAND_USES = ["farm", "forest", "housing", "industry", "park", "retail", "water", "wetland"]


@dataclass(frozen=True)
class SmallPolygons(Dataset):
    """Scattered over the contiguous US. With 200,000, a point is in about one on average."""

    count: int
    seed: int = 2

    def file_name(self) -> str:
        return f"small-polygons-{self.count}.parquet"

    def write(self, path: Path) -> None:
        rings = _random_rings(np.random.default_rng(self.seed), self.count)
        names = [f"parcel {number}" for number in range(self.count)]
        write_zones(path, names, [shapely.Polygon(ring) for ring in rings])


@dataclass(frozen=True)
class ParcelsGeoJson(Dataset):
    """A FeatureCollection of small polygons with four properties, one feature a line."""

    count: int
    seed: int = 3

    def file_name(self) -> str:
        return f"parcels-{self.count}.geojson"

    def scaled(self, scale: float) -> Self:
        return replace(self, count=max(1, round(self.count * scale)))

    def write(self, path: Path) -> None:
        random = np.random.default_rng(self.seed)
        with path.open("w", encoding="utf-8") as file:
            file.write('{"type":"FeatureCollection","features":[')
            for number, ring in enumerate(_random_rings(random, self.count)):
                feature = {
                    "type": "Feature",
                    "properties": {
                        "name": f"parcel {number}",
                        "land_use": LAND_USES[random.integers(len(LAND_USES))],
                        "residents": int(random.integers(500)),
                        "price": round(random.lognormal(12.0, 1.0), 2),
                    },
                    "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]},
                }
                file.write(",\n" if number else "\n")
                file.write(json.dumps(feature, separators=(",", ":")))
            file.write("\n]}\n")


@dataclass(frozen=True)
class ParcelsByGdal(Dataset):
    """The same features in a format that GDAL writes."""

    count: int
    suffix: str

    def file_name(self) -> str:
        return f"parcels-{self.count}.{self.suffix}"

    def scaled(self, scale: float) -> Self:
        return replace(self, count=max(1, round(self.count * scale)))

    def write(self, path: Path) -> None:
        source = path.with_name("source.geojson")
        ParcelsGeoJson(self.count).write(source)
        pyogrio.write_dataframe(pyogrio.read_dataframe(source), path)
        for sidecar in path.parent.glob(f"{path.stem}.*"):
            if sidecar != path:
                sidecar.replace(path.parent.with_name(sidecar.name))


def _random_rings(random: np.random.Generator, count: int) -> Iterator[Coordinates]:
    """Rings of 5 to 16 vertices, typically 9 km across."""
    for centre in CONTIGUOUS_US.sample(random, count):
        size = random.lognormal(np.log(0.058), 0.4)
        yield star_ring(random, centre, size * random.uniform(0.5, 1.0, random.integers(5, 17)))
