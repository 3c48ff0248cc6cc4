"""Real data: the Digital Chart of the World, as the GMT team publishes it (LGPL 3 or later)."""

import os
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import shapely

from bench.data.dataset import DataError, Dataset
from bench.data.geoparquet import write_zones
from bench.data.packages import debian_file

# Coordinates are 16-bit steps across each region's box. This longitude starts a ring instead,
# and the latitude beside it is 1 if the ring is a hole.
RING_MARKER = 65535
SOURCE_VARIABLE = "DCW_GMT_FILE"


@dataclass(frozen=True)
class CountriesAndStates(Dataset):
    """Every country, and the states of the largest ones, which overlap their countries.

    Release 2.1.1 has 523 multipolygons of 18M vertices. It comes from Debian's `gmt-dcw`, or from
    the file that the environment variable DCW_GMT_FILE names.
    """

    def file_name(self) -> str:
        return "countries-and-states.parquet"

    def write(self, path: Path) -> None:
        with h5py.File(_find_source(path.parent)) as chart:
            codes = sorted(name.removesuffix("_lon") for name in chart if name.endswith("_lon"))
            regions = [_read_region(chart[f"{code}_lon"], chart[f"{code}_lat"]) for code in codes]
        write_zones(path, codes, regions)


def _find_source(scratch: Path) -> Path:
    if SOURCE_VARIABLE in os.environ:
        return Path(os.environ[SOURCE_VARIABLE])
    try:
        return debian_file("gmt-dcw", "usr/share/gmt-dcw/dcw-gmt.nc", scratch)
    except DataError as error:
        raise DataError(
            f"{error}\nhelp: set {SOURCE_VARIABLE} to a copy of dcw-gmt.nc from DCW-GMT"
        ) from error


def _read_region(lon: h5py.Dataset, lat: h5py.Dataset) -> shapely.MultiPolygon:
    steps = np.column_stack([lon[:], lat[:]])
    origin = np.concatenate([lon.attrs["min"], lat.attrs["min"]])
    steps_per_degree = np.concatenate([lon.attrs["scale"], lat.attrs["scale"]])
    shells: list[shapely.Polygon] = []
    holes: list[shapely.Polygon] = []
    for marked_ring in np.split(steps, np.flatnonzero(steps[:, 0] == RING_MARKER)[1:]):
        is_hole, ring = marked_ring[0, 1] == 1, origin + marked_ring[1:] / steps_per_degree
        if len(ring) < 4:
            continue
        # Regions that span the antimeridian are stored with longitudes up to 360.
        if ring[:, 0].min() >= 180:
            ring[:, 0] -= 360
        (holes if is_hole else shells).append(shapely.Polygon(ring))
    region = _valid_union(shells)
    if holes:
        region = region.difference(_valid_union(holes))
    parts = shapely.multipolygons(shapely.get_parts(region))
    return _repeat_vertices(parts, sum(shapely.get_num_coordinates(shells + holes)))


def _valid_union(polygons: list[shapely.Polygon]) -> shapely.Geometry:
    """Rounding to 16 bits has made rings cross themselves and their neighbours."""
    repaired = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    return shapely.disjoint_subset_union_all(repaired[~shapely.is_empty(repaired)])


def _repeat_vertices(region: shapely.MultiPolygon, vertex_count: int) -> shapely.MultiPolygon:
    """Repeats evenly spaced vertices until there are `vertex_count`. The shape stays the same.

    A fifth of the source's vertices repeat the one before. That is valid, but the repair drops
    them, which would leave the engines less to read than the published data holds.
    """
    kind, vertices, (ring_starts, *outer_offsets) = shapely.to_ragged_array([region])
    if len(vertices) >= vertex_count:
        return region
    new_positions = np.arange(len(vertices) + 1) * int(vertex_count) // len(vertices)
    repeated = np.repeat(vertices, np.diff(new_positions), axis=0)
    offsets = (new_positions[ring_starts], *outer_offsets)
    return shapely.from_ragged_array(kind, repeated, offsets)[0]
