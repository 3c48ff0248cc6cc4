"""Derives this folder's files. Run from the repository root: python -m examples.data.make"""

import gzip
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path

import shapely

from bench.data.packages import npm_file
from bench.data.us_atlas import US_ATLAS, Area, read_areas

FOLDER = Path(__file__).parent
GRID_DEGREES = 1e-4


def _feature(area: Area, properties: dict[str, str]) -> str:
    # Snapping keeps the polygon valid, which plain rounding might not.
    polygon = shapely.orient_polygons(shapely.set_precision(area.polygon, GRID_DEGREES))
    feature = {
        "type": "Feature",
        "properties": {"name": area.name} | properties,
        "geometry": shapely.geometry.mapping(polygon),
    }
    return json.dumps(feature, separators=(",", ":"))


def _collection(features: Iterable[str]) -> bytes:
    lines = ",\n".join(features)
    return f'{{"type":"FeatureCollection","features":[\n{lines}\n]}}\n'.encode()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        states = sorted(read_areas(US_ATLAS, "states", Path(scratch)), key=lambda state: state.name)
        counties = list(read_areas(US_ATLAS, "counties", Path(scratch)))
        airports = npm_file("vega-datasets@3.3.1", "data/airports.csv", Path(scratch))
    (FOLDER / "states.geojson").write_bytes(_collection(_feature(state, {}) for state in states))
    names = {state.fips_code: state.name for state in states}
    features = (
        _feature(c, {"state": names[c.fips_code[:2]], "fips": c.fips_code}) for c in counties
    )
    (FOLDER / "counties.geojson.gz").write_bytes(gzip.compress(_collection(features), mtime=0))
    (FOLDER / "airports.csv").write_bytes(airports.replace(b"latitude,longitude", b"lat,lon", 1))


if __name__ == "__main__":
    main()
