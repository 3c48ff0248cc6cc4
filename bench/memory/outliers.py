"""Points joined to small polygons among which are outliers, huge shapes or duplicates."""

from bench.data.lattice import Quadrilaterals
from bench.large_join import join_sql
from bench.queries import Query

POLYGONS = Quadrilaterals((3, 1))
EXTRA_ROWS = {
    "none": None,
    "far": "SELECT -1, ST_MakeEnvelope(170, -80, 170.001, -79.999, 4326)",
    "farther": "SELECT -1, ST_MakeEnvelope(1e12, 1e12, 2e12, 2e12, 4326)",
    "world": "SELECT -1, ST_MakeEnvelope(-180, -90, 180, 90, 4326)",
    "huge": """SELECT -1, ST_MakeEnvelope(-180 + value, -90, 180, 90 - value, 4326)
        FROM range(10)""",
    "duplicates": "SELECT id, geometry FROM {polygons}, range(20000) WHERE id = 1000",
}


def with_extra_rows(name: str) -> Query:
    """The join of 2M points to 187,500 small polygons and the rows of `EXTRA_ROWS[name]`."""
    parts = filter(None, ["SELECT id, geometry FROM {polygons}", EXTRA_ROWS[name]])
    polygons = f"({' UNION ALL '.join(parts)})"
    return Query({"polygons": POLYGONS}, join_sql(polygons, POLYGONS.points_sql(2_000_000)))
