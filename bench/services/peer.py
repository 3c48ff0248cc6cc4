"""What a user of Dask writes: a chunker, and `from_map` of `GeoDataFrame.from_features`.

It is told the number of features and their columns, which Craton has to ask the server for.
"""

import json
import urllib.request
from functools import partial

import dask
import dask.dataframe
import geopandas
import pandas

from bench.answers import Row

TYPES = {"id": int, "name": str, "country": str, "fuel": str, "capacity": float, "year": int}


def call(function: str, **arguments: object) -> dict[str, object]:
    nodes = {k: v if isinstance(v, dict) else {"constantValue": v} for k, v in arguments.items()}
    return {"functionInvocationValue": {"functionName": function, "arguments": nodes}}


def load(offset: int, url: str, size: int) -> geopandas.GeoDataFrame:
    table = call("Collection.loadTable", tableId="plants")
    chunk = call("Collection.toList", collection=table, count=size, offset=offset)
    expression = {"result": "0", "values": {"0": call("Collection", features=chunk)}}
    body = json.dumps({"expression": expression, "pageSize": size}).encode()
    with urllib.request.urlopen(f"{url}/v1/projects/bench/table:computeFeatures", body) as reply:
        return geopandas.GeoDataFrame.from_features(json.load(reply)["features"], crs=4326)


def summarize(frame: geopandas.GeoDataFrame) -> pandas.DataFrame:
    sums = {
        "rows": len(frame),
        "ids": frame.id.sum(),
        "letters": frame.name.str.len().sum() + frame.country.str.len().sum(),
        "fuels": frame.fuel.count(),
        "capacity": frame.capacity.sum(),
        "years": frame.year.sum(),
        "north": frame.geometry.y.sum(),
    }
    return pandas.DataFrame([sums])


def read(url: str, count: int, size: int, concurrency: int, only_id: int | None) -> list[Row]:
    """The summary of all features, or of the one whose id is `only_id`."""
    columns = {name: pandas.Series(dtype=of_type) for name, of_type in TYPES.items()}
    meta = geopandas.GeoDataFrame({"geometry": geopandas.GeoSeries(crs=4326)} | columns)
    with dask.config.set({"dataframe.convert-string": False}):
        chunk = partial(load, url=url, size=size)
        frame = dask.dataframe.from_map(chunk, range(0, count, size), meta=meta)
        if only_id is not None:
            frame = frame[frame.id == only_id]
        parts = frame.map_partitions(summarize, meta=summarize(meta))
        sums = parts.compute(scheduler="threads", num_workers=concurrency)
    return [{name: sums[name].sum().item() for name in sums}]
