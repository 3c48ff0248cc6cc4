"""Generated data: where points fall."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
import shapely
from numpy.typing import NDArray

type Coordinates = NDArray[np.float64]
"""One row of longitude and latitude for each point."""


@dataclass(frozen=True)
class Box:
    west: float
    south: float
    east: float
    north: float

    def sample(self, random: np.random.Generator, count: int) -> Coordinates:
        return random.uniform((self.west, self.south), (self.east, self.north), (count, 2))


CONTIGUOUS_US = Box(-125.0, 24.5, -66.9, 49.4)
INHABITED_WORLD = Box(-180.0, -60.0, 180.0, 80.0)
NEW_YORK = Box(-74.26, 40.49, -73.70, 40.92)
INNER_NEW_YORK = Box(-74.06, 40.64, -73.88, 40.82)


def star_ring(
    random: np.random.Generator, centre: Coordinates, radii: NDArray[np.float64]
) -> Coordinates:
    """A closed ring with a vertex at each distance in `radii` from `centre`, to six decimals.

    It winds once round the centre, so with five vertices or more it cannot cross itself.
    """
    steps = np.arange(len(radii)) + random.uniform(-0.3, 0.3, len(radii))
    angles = 2 * np.pi * steps / len(radii)
    ring = np.round(centre + np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None], 6)
    return np.concatenate([ring, ring[:1]])


def wandering_ring(
    random: np.random.Generator, centre: Coordinates, radius: float, vertex_count: int
) -> Coordinates:
    """A ring whose distance from `centre` wanders round `radius`, and returns to where it began."""
    steps = random.standard_normal(vertex_count)
    wander = np.cumsum(steps - steps.mean()) * 0.6 / np.sqrt(vertex_count)
    return star_ring(random, centre, radius * np.exp(wander - wander.mean()))


def _service_area() -> shapely.Polygon:
    """A concave polygon of 37 vertices, about 20 km across, in the middle of NEW_YORK."""
    random = np.random.default_rng(0)
    radii = random.uniform(0.07, 0.15, 37)
    polygon = shapely.Polygon(star_ring(random, np.array([-73.97, 40.73]), radii))
    shapely.prepare(polygon)
    return polygon


SERVICE_AREA = _service_area()


class Layout(Protocol):
    """A distribution of points. Implementations are frozen dataclasses: `repr` is a cache key."""

    label: ClassVar[str]

    def sample(self, random: np.random.Generator, count: int) -> Coordinates:
        """`count` points in random order. Every call draws from the same distribution."""


@dataclass(frozen=True)
class Uniform:
    label: ClassVar[str] = "uniform"
    box: Box

    def sample(self, random: np.random.Generator, count: int) -> Coordinates:
        return self.box.sample(random, count)


@dataclass(frozen=True)
class Clustered:
    """Gaussian clusters centred in `box`, whose sizes follow Zipf's law as those of towns do."""

    label: ClassVar[str] = "clustered"
    box: Box
    clusters: int
    typical_radius: float

    def sample(self, random: np.random.Generator, count: int) -> Coordinates:
        fixed = np.random.default_rng(self.clusters)
        centres = self.box.sample(fixed, self.clusters)
        radii = self.typical_radius * fixed.lognormal(0.0, 0.6, self.clusters)
        weights = 1 / np.arange(1, self.clusters + 1)
        cluster = random.choice(self.clusters, count, p=weights / weights.sum())
        return centres[cluster] + random.standard_normal((count, 2)) * radii[cluster, None]


@dataclass(frozen=True)
class Pickups:
    """Taxi-like hot spots, with `inside_share` of the points in SERVICE_AREA.

    The rest lie round the area, many of them within its box, so a box test cannot settle them.
    """

    label: ClassVar[str] = "pickups"
    inside_share: float

    def sample(self, random: np.random.Generator, count: int) -> Coordinates:
        inside = random.random(count) < self.inside_share
        inside_count = int(inside.sum())
        downtown = Clustered(INNER_NEW_YORK, clusters=60, typical_radius=0.012)
        suburbs = Clustered(NEW_YORK, clusters=200, typical_radius=0.02)
        points = np.empty((count, 2))
        points[inside] = _sample_one_side(downtown, random, inside_count, inside=True)
        points[~inside] = _sample_one_side(suburbs, random, count - inside_count, inside=False)
        return points


def _sample_one_side(
    layout: Layout, random: np.random.Generator, count: int, *, inside: bool
) -> Coordinates:
    points = np.empty((0, 2))
    while len(points) < count:
        candidates = layout.sample(random, count - len(points))
        on_side = shapely.contains_xy(SERVICE_AREA, candidates) == inside
        points = np.concatenate([points, candidates[on_side]])
    return points
