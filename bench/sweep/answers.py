"""Decides whether two engines gave the same value for one call."""

import math
from contextlib import suppress

import numpy as np
import shapely

TOLERANCE = 1e-6


def are_same(ours: object, theirs: object) -> bool:
    """Numbers and geometries may differ by rounding. Anything else must be equal."""
    if isinstance(ours, int | float) and isinstance(theirs, int | float):
        return math.isclose(ours, theirs, rel_tol=TOLERANCE, abs_tol=TOLERANCE**2)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(are_same, ours, theirs))
    if isinstance(theirs, dict):
        if isinstance(ours, dict):
            return are_same(list(ours.values()), list(theirs.values()))
        # SedonaDB pairs a geometry with its CRS, and DuckDB has a point that is a struct.
        if theirs.keys() == {"item", "crs"}:
            return are_same(ours, theirs["item"])
        if theirs.keys() == {"x", "y"}:
            return are_same(ours, f"POINT({theirs['x']} {theirs['y']})")
    a = _geometry(ours)
    b = _geometry(theirs)
    return ours == theirs if a is None or b is None else _are_same_points(a, b)


def _geometry(value: object) -> shapely.Geometry | None:
    """The geometry that a value spells as WKT, hexadecimal WKB or GeoJSON, if it does."""
    if isinstance(value, str):
        for read in (shapely.from_wkt, shapely.from_wkb, shapely.from_geojson):
            with suppress(shapely.errors.ShapelyError):
                return read(value.removeprefix("\\x"))
    return None


def _are_same_points(a: shapely.Geometry, b: shapely.Geometry) -> bool:
    """Whether they cover the same points in the plane, in whatever order and as whatever type."""
    if a.is_empty or b.is_empty:
        return bool(a.is_empty and b.is_empty)
    slack = TOLERANCE * max(1, np.abs(a.bounds).max() / 1000)
    return bool(
        shapely.hausdorff_distance(a, b) <= slack and abs(a.area - b.area) <= slack * a.length
    )
