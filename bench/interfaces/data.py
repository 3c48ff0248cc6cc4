"""Generated data of awkward shapes: repeated points, thin polygons, holes, lines and long text."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import shapely
from numpy.typing import NDArray

from bench.data.dataset import Dataset
from bench.data.geoparquet import geo_metadata, write_zones
from bench.data.layouts import Box, Coordinates, star_ring
from bench.data.parcels import LAND_USES

REGION = Box(6.0, 46.0, 16.0, 54.0)
NOTES = ["", "on time", 'held at "Süd", gate 3', "Łódź to Zürich, by way of Plzeň and München"]


@dataclass(frozen=True)
class Stops:
    """Half the points repeat the places of 5,000 stops, by Zipf's law. The rest are uniform."""

    label: ClassVar[str] = "stops"

    def sample(self, random: np.random.Generator, count: int) -> Coordinates:
        stops = REGION.sample(np.random.default_rng(20), 5000)
        weights = 1 / np.arange(1, len(stops) + 1)
        at_stops = stops[random.choice(len(stops), count, p=weights / weights.sum())]
        return np.where(random.random((count, 1)) < 0.5, at_stops, REGION.sample(random, count))


@dataclass(frozen=True)
class Pings(Dataset):
    """Columns `id`, `vehicle`, `note`, `lon` and `lat`."""

    count: int
    format: Literal["parquet", "csv"]

    def file_name(self) -> str:
        return f"pings-{self.count}.{self.format}"

    def write(self, path: Path) -> None:
        random = np.random.default_rng(21)
        lon, lat = np.round(Stops().sample(random, self.count), 6).T
        vehicles = pa.array([f"vehicle {number:05}" for number in range(20_000)])
        columns = {
            "id": np.arange(self.count),
            "vehicle": vehicles.take(random.integers(len(vehicles), size=self.count)),
            "note": pa.array(NOTES).take(random.integers(len(NOTES), size=self.count)),
        }
        write = pyarrow.csv.write_csv if self.format == "csv" else pq.write_table
        write(pa.table({**columns, "lon": lon, "lat": lat}), path)


@dataclass(frozen=True)
class Roads(Dataset):
    """Winding lines of 20 vertices, about 20 km long."""

    count: int

    def file_name(self) -> str:
        return f"roads-{self.count}.parquet"

    def write(self, path: Path) -> None:
        lines = shapely.linestrings(_paths(np.random.default_rng(22), self.count, 20, 0.01))
        columns = {"geometry": shapely.to_wkb(lines)}
        pq.write_table(pa.table(columns, metadata=geo_metadata(["LineString"])), path)


@dataclass(frozen=True)
class Corridors(Dataset):
    """Winding polygons 100 times as long as they are wide, which fill little of their boxes."""

    count: int

    def file_name(self) -> str:
        return f"corridors-{self.count}.parquet"

    def write(self, path: Path) -> None:
        lines = shapely.linestrings(_paths(np.random.default_rng(23), self.count, 40, 0.02))
        names = [f"corridor {number}" for number in range(self.count)]
        write_zones(path, names, shapely.buffer(lines, 0.004, quad_segs=2))


@dataclass(frozen=True)
class Sieves(Dataset):
    """Polygons of four holes each, named by their land use. They are as dense at any count."""

    count: int

    def file_name(self) -> str:
        return f"sieves-{self.count}.parquet"

    def write(self, path: Path) -> None:
        random = np.random.default_rng(24)
        centres = random.uniform(0, 0.02 * self.count**0.5, (self.count, 2))
        polygons = [_sieve(random, centre, 0.02, 12, 2) for centre in centres]
        write_zones(path, random.choice(LAND_USES, self.count).tolist(), polygons)


@dataclass(frozen=True)
class TrailsGeoJson(Dataset):
    """The parcels' properties, with escapes and nulls, after multi-part lines. It is one line."""

    count: int

    def file_name(self) -> str:
        return f"trails-{self.count}.geojson"

    def write(self, path: Path) -> None:
        random = np.random.default_rng(25)
        with path.open("w", encoding="utf-8") as file:
            file.write('{"type": "FeatureCollection", "features": [')
            for number, line in enumerate(_paths(random, self.count, 12, 0.001)):
                parts = [line[:5].tolist(), line[5:].tolist()]
                feature = {
                    "geometry": {"coordinates": parts, "type": "MultiLineString"},
                    "properties": {
                        "name": f"{NOTES[number % len(NOTES)]} {number}",
                        "land_use": LAND_USES[number % len(LAND_USES)],
                        "residents": number % 90 if number % 7 else None,
                        "price": random.lognormal(),
                    },
                    "type": "Feature",
                }
                file.write((", " if number else "") + json.dumps(feature))
            file.write("]}")


def lake() -> shapely.Polygon:
    """A polygon in the middle of REGION, of 200 vertices and 100 holes."""
    return _sieve(np.random.default_rng(26), np.array([11.0, 50.0]), 4.0, 200, 10)


def _sieve(
    random: np.random.Generator, centre: Coordinates, radius: float, vertices: int, across: int
) -> shapely.Polygon:
    """The holes are a square of `across` by `across`, in the middle half of the polygon."""
    shell = star_ring(random, centre, radius * random.uniform(0.85, 1, vertices))
    steps = radius * ((np.arange(across) + 0.5) / across - 0.5)
    holes = [
        star_ring(random, centre + np.array([x, y]), radius / across * random.uniform(0.2, 0.4, 6))
        for x in steps
        for y in steps
    ]
    return shapely.Polygon(shell, holes)


def _paths(
    random: np.random.Generator, count: int, vertices: int, step: float
) -> NDArray[np.float64]:
    """For each path its vertices, `step` apart, on a heading that drifts."""
    turns = random.normal(0, 0.15, (count, vertices))
    headings = random.uniform(0, 2 * np.pi, (count, 1)) + np.cumsum(turns, axis=1)
    steps = step * np.stack([np.cos(headings), np.sin(headings)], axis=2)
    paths: NDArray[np.float64] = REGION.sample(random, count)[:, None] + np.cumsum(steps, axis=1)
    return paths
