"""Questions about geography, which of the peers only SedonaDB can answer."""

from bench.data.dataset import Dataset
from bench.data.points import Points
from bench.queries import Query

# The radius of SedonaDB's sphere is 1.2 m more than that of PostGIS's, which Craton measures on.
AREA_TOLERANCE = 1e-6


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
