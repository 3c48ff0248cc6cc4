"""Derives this folder's files. Run from the repository root: python -m examples.data.make"""

import json
import tempfile
from pathlib import Path

import shapely

from bench.data.packages import npm_file
from bench.data.us_atlas import US_ATLAS, Area, read_areas

FOLDER = Path(__file__).parent
GRID_DEGREES = 1e-4


def _feature(state: Area) -> str:
    # Snapping keeps the polygon valid, which plain rounding might not.
    polygon = shapely.orient_polygons(shapely.set_precision(state.polygon, GRID_DEGREES))
    feature = {
        "type": "Feature",
        "properties": {"name": state.name},
        "geometry": shapely.geometry.mapping(polygon),
    }
    return json.dumps(feature, separators=(",", ":"))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        states = sorted(read_areas(US_ATLAS, "states", Path(scratch)), key=lambda state: state.name)
        airports = npm_file("vega-datasets@3.3.1", "data/airports.csv", Path(scratch))
    features = ",\n".join(map(_feature, states))
    collection = f'{{"type":"FeatureCollection","features":[\n{features}\n]}}\n'
    (FOLDER / "states.geojson").write_text(collection, encoding="utf-8")
    (FOLDER / "airports.csv").write_bytes(airports.replace(b"latitude,longitude", b"lat,lon", 1))


if __name__ == "__main__":
    main()
