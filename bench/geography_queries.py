"""Questions about geography, which of the peers only SedonaDB can answer."""

import re
from dataclasses import replace

from bench.data.dataset import Dataset
from bench.data.points import Points
from bench.queries import Query
from bench.spatialbench import QUESTIONS

# The radius of SedonaDB's sphere is 1.2 m more than that of PostGIS's, which Craton measures on.
AREA_TOLERANCE = 1e-6
OUR_RADIUS_OVER_THEIRS = 6371008.771415059 / 6371010
# SpatialBench's geography suite has these distances in metres, for those in degrees.
METRES = {"0.45": 50_000, "0.045": 5000, "0.0045": 500}


def _query(tables: dict[str, Dataset], craton: str, sedonadb: str | None = None) -> Query:
    peer_sql = {"duckdb": None, "sedonadb": sedonadb or craton}
    return Query(tables, craton, peer_sql, key=("name",), tolerance=AREA_TOLERANCE)


def _geographies(table: str) -> str:
    return f"(SELECT name, ST_ToGeography(geometry) AS g FROM {{{table}}})"


def count_points(zones: Dataset, points: Points) -> Query:
    """For each zone with a point in it, the count."""
    sql = (
        f"SELECT z.name, count(*) AS n FROM {_geographies('zones')} z "
        "JOIN (SELECT ST_GeogPoint(lon, lat) AS g FROM {points}) p "
        "ON ST_Intersects(z.g, p.g) GROUP BY z.name"
    )
    return _query({"zones": zones, "points": points}, sql)


def count_intersecting(zones: Dataset, shapes: Dataset) -> Query:
    """For each zone, how many of the shapes meet it."""
    sql = (
        f"SELECT z.name, count(*) AS n FROM {_geographies('zones')} z "
        f"JOIN {_geographies('shapes')} s ON ST_Intersects(z.g, s.g) GROUP BY z.name"
    )
    return _query({"zones": zones, "shapes": shapes}, sql)


def shared_area(zones: Dataset, polygons: Dataset) -> Query:
    """For each zone, the area on the sphere that it shares with the polygons."""

    def sql(more_arguments: str) -> str:
        return (
            f"SELECT z.name, sum(ST_Area(ST_Intersection(z.g, s.g){more_arguments})) AS area "
            f"FROM {_geographies('zones')} z JOIN {_geographies('polygons')} s "
            "ON ST_Intersects(z.g, s.g) GROUP BY z.name"
        )

    return _query({"zones": zones, "polygons": polygons}, sql(", false"), sql(""))


def spatialbench(number: int) -> Query:
    """A query of SpatialBench's geography suite: the planar one, in metres on the sphere."""
    planar = QUESTIONS[number].published()

    def sql(text: str, metre: float) -> str:
        text = re.sub(r"(?<!ST_[XY]\()ST_GeomFromWKB", "ST_GeogFromWKB", text)
        text = text.replace("ST_GeomFromText", "ST_GeogFromWKT").replace(" / 0.000009", "")
        return re.sub(r", (0\.0*45)\)", lambda found: f", {METRES[found[1]] * metre})", text)

    ours = _on_the_sphere(sql(planar.sql, OUR_RADIUS_OVER_THEIRS))
    theirs = sql(planar.peer_sql.get("sedonadb") or planar.sql, 1)
    peer_sql = {"duckdb": None, "sedonadb": theirs}
    # Q5 ranks hulls by area, and SedonaDB gives the area 0 to many wide ones.
    return replace(
        planar, sql=ours, peer_sql=peer_sql, tolerance=AREA_TOLERANCE, is_comparable=number != 5
    )


def _on_the_sphere(sql: str) -> str:
    """SedonaDB measures on a sphere, so Craton is asked to as well, by a last argument."""
    for call in reversed(list(re.finditer(r"ST_(Area|Length|Distance|DWithin)\(", sql))):
        end = call.end()
        while sql.count("(", call.start(), end) > sql.count(")", call.start(), end):
            end += 1
        sql = f"{sql[: end - 1]}, false{sql[end - 1 :]}"
    return sql
