"""Writes the polygon and point files as GeoParquet 1.1, with WKB in longitude and latitude."""

import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import shapely


def geo_metadata(geometry_types: Sequence[str]) -> dict[str, str]:
    """Schema metadata for a column `geometry`. With no `crs` key, the CRS is OGC:CRS84."""
    column = {"encoding": "WKB", "geometry_types": list(geometry_types)}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    return {"geo": json.dumps(geo)}


def write_zones(path: Path, names: Sequence[str], polygons: Sequence[shapely.Geometry]) -> None:
    """Writes `name` and `geometry`. Refuses invalid polygons, on which engines may disagree."""
    for name, valid in zip(names, shapely.is_valid(polygons), strict=True):
        if not valid:
            raise ValueError(f"the polygon of {name} is invalid")
    table = pa.table(
        {"name": names, "geometry": pa.array(shapely.to_wkb(polygons), pa.binary())},
        metadata=geo_metadata(sorted({polygon.geom_type for polygon in polygons})),
    )
    pq.write_table(table, path, compression="snappy", use_dictionary=False)
