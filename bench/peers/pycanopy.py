"""PyCanopy on Polars. It has no GeoJSON reader."""

import polars as pl
import pyarrow as pa
import pyarrow.orc
import pycanopy
import shapely

from bench.peers import DataFrameFunctions, Job, TimedRun


def count_inside(points: str, polygon_wkt: str) -> pa.Table:
    # A join to one polygon is several times as fast as `points_within_distance_of_polygon`.
    zone = pl.DataFrame({"name": [""], "geometry": [shapely.from_wkt(polygon_wkt).wkb]})
    counts = _join(zone, points).agg(n=pycanopy.agg.count())
    return counts.select(pl.col("n").sum()).to_arrow()


def count_per_zone(zones: str, points: str, mean_of: str | None) -> pa.Table:
    aggregates = {"n": pycanopy.agg.count()}
    if mean_of:
        aggregates["mean"] = pycanopy.agg.mean(mean_of)
    return _join(pl.read_parquet(zones), points).agg(**aggregates).to_arrow()


def _join(zones: pl.DataFrame, points: str) -> pycanopy.SpatialGroupBy:
    """The form that PyCanopy aggregates in Rust, without making the pairs."""
    indexed = pycanopy.SpatialFrame.from_wkb_polygons(zones, "geometry")
    return indexed.lazy().within_join(_read_points(points), "lon", "lat").group_by("name")


def _read_points(path: str) -> pl.DataFrame:
    if path.endswith(".orc"):
        return pl.DataFrame(pyarrow.orc.read_table(path))
    points = pl.read_csv(path) if path.endswith(".csv") else pl.read_parquet(path)
    if "geometry" not in points.columns:
        return points
    lon, lat = pycanopy.wkb_points_to_xy(points["geometry"])
    return points.drop("geometry").hstack([pl.Series("lon", lon), pl.Series("lat", lat)])


FUNCTIONS: DataFrameFunctions = {
    "count_inside": count_inside,
    "count_per_zone": count_per_zone,
}


def prepare(job: Job) -> TimedRun | None:
    return job.bind(FUNCTIONS)
