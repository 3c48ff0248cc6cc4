"""Makes the examples' inputs in `in/`, from the files of `data/` and from seeded random numbers."""

import json
from pathlib import Path

import geopandas
import numpy as np
import pandas
import rasterio

DATA, INPUTS = Path(__file__).parent / "data", Path(__file__).parent / "in"


def yearly_downloads(airports: pandas.DataFrame, random: np.random.Generator) -> None:
    """Inspections, as a portal gives them: with a nested property, and one that starts late."""
    for year in (2021, 2022, 2023):
        features = []
        for airport in airports.sample(200, random_state=random).itertuples():
            properties = {"iata": airport.iata, "score": int(random.integers(40, 100))}
            properties["place"] = {"city": airport.city, "state": airport.state}
            if year > 2021:
                properties["passed"] = properties["score"] >= 60
            point = {"type": "Point", "coordinates": [airport.lon, airport.lat]}
            features.append({"type": "Feature", "properties": properties, "geometry": point})
        collection = {"type": "FeatureCollection", "features": features}
        (INPUTS / f"{year}.geojson").write_text(json.dumps(collection))


def pings(airports: pandas.DataFrame, random: np.random.Generator) -> None:
    """A file for each day, of positions near airports."""
    for day in (1, 2):
        near = airports.sample(10_000, replace=True, random_state=random)[["lon", "lat"]]
        table = (near + random.normal(0, 0.2, near.shape)).round(6)
        table.insert(0, "device", random.integers(0, 500, len(table)))
        table.to_csv(INPUTS / f"pings-{day}.csv", index=False)


def counties() -> None:
    """Those of four states, as a Shapefile in NAD83."""
    table = geopandas.read_file(f"/vsigzip/{DATA}/counties.geojson.gz")
    chosen = table[table.state.isin(["Colorado", "Kansas", "Nebraska", "Wyoming"])]
    chosen.set_crs(4269, allow_override=True).to_file(INPUTS / "counties.shp")


def scenes(random: np.random.Generator) -> None:
    """Land cover in five classes, with a band for each of three years and pixels of 30 m."""
    for number in (1, 2):
        classes = random.integers(1, 6, (3, 32, 32), "uint8").repeat(8, 1).repeat(8, 2)
        grid = rasterio.Affine(30, 0, 400_000 + 10_000 * number, 0, -30, 4_400_000)
        about = {"count": 3, "height": 256, "width": 256, "crs": "EPSG:32613", "transform": grid}
        with rasterio.open(INPUTS / f"scene-{number}.tif", "w", dtype="uint8", **about) as scene:
            scene.write(classes)


def main() -> None:
    INPUTS.mkdir(exist_ok=True)
    airports = pandas.read_csv(DATA / "airports.csv", keep_default_na=False)
    random = np.random.default_rng(1)
    yearly_downloads(airports, random)
    pings(airports, random)
    counties()
    scenes(random)


if __name__ == "__main__":
    main()
