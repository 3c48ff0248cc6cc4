"""The twelve queries of SpatialBench, each in its published form and in one with no limit."""

from dataclasses import dataclass, replace

from bench.data.dataset import Dataset
from bench.data.layouts import Box
from bench.data.spatialbench import SEDONA, SEDONA_ZONE, TRIP_COUNT, GeneratedTable, StandInZones
from bench.queries import Query

TABLES: dict[str, Dataset] = {
    "trip": GeneratedTable("trip"),
    "building": GeneratedTable("building"),
    "customer": GeneratedTable("customer"),
    "zone": StandInZones(),
}
ROWS_SHOWN = 100


@dataclass(frozen=True)
class Question:
    description: str
    sql: str
    """Sorted, with ties broken by key, and with no limit."""
    key: tuple[str, ...] = ()
    is_limited: bool = True
    """Whether the published form ends in `LIMIT 100`."""
    least_rows: int = 0
    """About how many rows a large answer has; no more than it has."""
    sedonadb_spelling: tuple[str, str] | None = None
    """A piece of the SQL, and what SedonaDB needs in its place."""
    duckdb_can_answer: bool = True

    def published(self) -> Query:
        return self._query(f" LIMIT {ROWS_SHOWN}" if self.is_limited else "")

    def unlimited(self) -> Query:
        """Makes and sorts every row. Of a large answer it prints the end, or it would time JSON."""
        return self._query(f" OFFSET {self.least_rows - ROWS_SHOWN}" if self.least_rows else "")

    def _query(self, ending: str) -> Query:
        sql = " ".join(self.sql.split()) + ending
        peer_sql: dict[str, str | None] = {} if self.duckdb_can_answer else {"duckdb": None}
        if self.sedonadb_spelling:
            peer_sql["sedonadb"] = sql.replace(*self.sedonadb_spelling)
        tables = {name: table for name, table in TABLES.items() if f"{{{name}}}" in sql}
        return Query(tables, sql, peer_sql, key=self.key, is_scalable=False)


def _box(box: Box) -> str:
    west, south, east, north = box.west, box.south, box.east, box.north
    corners = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    return f"ST_GeomFromText('POLYGON(({', '.join(f'{x} {y}' for x, y in corners)}))')"


PICKUP, DROPOFF = "ST_GeomFromWKB(t.t_pickuploc)", "ST_GeomFromWKB(t.t_dropoffloc)"
ZONE, BUILDING = "ST_GeomFromWKB(z.z_boundary)", "ST_GeomFromWKB(b.b_boundary)"
CENTRE = f"ST_GeomFromText('POINT({SEDONA[0]} {SEDONA[1]})')"
MONTH = "date_trunc('month', t.t_pickuptime)"
DISTANCE = "CAST(t.t_distance AS DOUBLE)"
DURATION = "date_part('epoch', t.t_dropofftime - t.t_pickuptime)"
NEAREST_BUILDINGS = f"{{trip}} t JOIN {{building}} b ON ST_KNN({PICKUP}, {BUILDING}, 5, false)"

QUESTIONS = {
    1: Question(
        "Trips picked up near a point, nearest first",
        f"""SELECT t.t_tripkey, ST_X({PICKUP}) AS pickup_lon, ST_Y({PICKUP}) AS pickup_lat,
                   t.t_pickuptime, ST_Distance({PICKUP}, {CENTRE}) AS distance_to_center
            FROM {{trip}} t WHERE ST_DWithin({PICKUP}, {CENTRE}, 0.45)
            ORDER BY distance_to_center, t.t_tripkey""",
        key=("t_tripkey",),
    ),
    2: Question(
        "Count of pickups in one zone, chosen by name",
        f"""SELECT count(*) AS trips FROM {{trip}} t WHERE ST_Intersects({PICKUP},
                (SELECT {ZONE} FROM {{zone}} z WHERE z.z_name = '{SEDONA_ZONE}' LIMIT 1))""",
        is_limited=False,
    ),
    3: Question(
        "Monthly statistics of the pickups near a box",
        f"""SELECT CAST({MONTH} AS DATE) AS pickup_month, count(t.t_tripkey) AS total_trips,
                   avg({DISTANCE}) AS avg_distance, avg({DURATION}) AS avg_duration_seconds,
                   avg(CAST(t.t_fare AS DOUBLE)) AS avg_fare
            FROM {{trip}} t
            WHERE ST_DWithin({PICKUP}, {_box(Box(-111.9060, 34.7347, -111.6160, 35.0047))}, 0.045)
            GROUP BY pickup_month ORDER BY pickup_month""",
        key=("pickup_month",),
        is_limited=False,
    ),
    4: Question(
        "Zones of the 1,000 best-tipped trips",
        f"""SELECT z.z_zonekey, z.z_name, count(*) AS trips
            FROM {{zone}} z JOIN (SELECT t_pickuploc FROM {{trip}}
                                  ORDER BY t_tip DESC, t_tripkey LIMIT 1000) t
              ON ST_Within({PICKUP}, {ZONE})
            GROUP BY z.z_zonekey, z.z_name ORDER BY trips DESC, z.z_zonekey""",
        key=("z_zonekey",),
    ),
    5: Question(
        "Area of the hull of each customer's dropoffs in each month",
        f"""SELECT c.c_custkey, c.c_name AS customer_name, CAST({MONTH} AS DATE) AS pickup_month,
                   ST_Area(ST_ConvexHull(ST_Collect(array_agg({DROPOFF}))))
                     AS monthly_travel_hull_area,
                   count(*) AS dropoff_count
            FROM {{trip}} t JOIN {{customer}} c ON t.t_custkey = c.c_custkey
            GROUP BY c.c_custkey, c.c_name, pickup_month HAVING count(*) > 5
            ORDER BY monthly_travel_hull_area DESC, c.c_custkey, pickup_month""",
        key=("c_custkey", "pickup_month"),
        least_rows=316_000,
        sedonadb_spelling=(f"ST_Collect(array_agg({DROPOFF}))", f"ST_Collect_Agg({DROPOFF})"),
    ),
    6: Question(
        "Trip statistics of the zones that meet a box",
        f"""SELECT z.z_zonekey, z.z_name, count(t.t_tripkey) AS total_pickups,
                   avg({DISTANCE}) AS avg_distance, avg({DURATION}) AS avg_duration_seconds
            FROM {{trip}} t, {{zone}} z
            WHERE ST_Intersects({_box(Box(-112.2110, 34.4197, -111.3110, 35.3197))}, {ZONE})
              AND ST_Within({PICKUP}, {ZONE})
            GROUP BY z.z_zonekey, z.z_name ORDER BY total_pickups DESC, z.z_zonekey""",
        key=("z_zonekey",),
    ),
    7: Question(
        "Trips by reported distance over straight-line distance",
        f"""SELECT t_tripkey, reported_distance_m, line_distance_m,
                   reported_distance_m / nullif(line_distance_m, 0) AS detour_ratio
            FROM (SELECT t.t_tripkey, {DISTANCE} AS reported_distance_m,
                         ST_Length(ST_MakeLine({PICKUP}, {DROPOFF})) / 0.000009 AS line_distance_m
                  FROM {{trip}} t)
            ORDER BY detour_ratio DESC NULLS LAST, reported_distance_m DESC, t_tripkey""",
        key=("t_tripkey",),
        least_rows=TRIP_COUNT,
    ),
    8: Question(
        "Count of the pickups near each building",
        f"""SELECT b.b_buildingkey, b.b_name, count(*) AS nearby_pickup_count
            FROM {{trip}} t JOIN {{building}} b ON ST_DWithin({PICKUP}, {BUILDING}, 0.0045)
            GROUP BY b.b_buildingkey, b.b_name
            ORDER BY nearby_pickup_count DESC, b.b_buildingkey""",
        key=("b_buildingkey",),
    ),
    9: Question(
        "Pairs of buildings by intersection over union",
        f"""WITH footprints AS (SELECT b.b_buildingkey AS id, {BUILDING} AS g FROM {{building}} b)
            SELECT *, overlap_area / nullif(area1 + area2 - overlap_area, 0) AS iou
            FROM (SELECT a.id AS building_1, b.id AS building_2,
                         ST_Area(a.g) AS area1, ST_Area(b.g) AS area2,
                         ST_Area(ST_Intersection(a.g, b.g)) AS overlap_area
                  FROM footprints a JOIN footprints b ON a.id < b.id AND ST_Intersects(a.g, b.g))
            ORDER BY iou DESC, building_1, building_2""",
        key=("building_1", "building_2"),
    ),
    10: Question(
        "Trip statistics of every zone",
        f"""SELECT z.z_zonekey, z.z_name, avg({DURATION}) AS avg_duration_seconds,
                   avg({DISTANCE}) AS avg_distance, count(t.t_tripkey) AS trips
            FROM {{zone}} z LEFT JOIN {{trip}} t ON ST_Within({PICKUP}, {ZONE})
            GROUP BY z.z_zonekey, z.z_name
            ORDER BY avg_duration_seconds DESC NULLS LAST, z.z_zonekey""",
        key=("z_zonekey",),
        least_rows=StandInZones.count,
    ),
    11: Question(
        "Count of the trips from one zone to another",
        f"""SELECT count(*) AS trips FROM {{trip}} t
            JOIN {{zone}} z ON ST_Within({PICKUP}, {ZONE})
            JOIN {{zone}} d ON ST_Within({DROPOFF}, ST_GeomFromWKB(d.z_boundary))
            WHERE z.z_zonekey != d.z_zonekey""",
        is_limited=False,
    ),
    12: Question(
        "Trips by mean distance to the 5 nearest buildings",
        f"""SELECT t.t_tripkey, avg(ST_Distance({PICKUP}, {BUILDING})) AS avg_distance_to_5_nearest
            FROM {NEAREST_BUILDINGS}
            GROUP BY t.t_tripkey ORDER BY avg_distance_to_5_nearest DESC, t.t_tripkey""",
        key=("t_tripkey",),
        duckdb_can_answer=False,
    ),
}

UNLIMITED_QUESTIONS = QUESTIONS | {
    12: replace(
        QUESTIONS[12],
        description="Every trip with its 5 nearest buildings, by distance",
        sql=f"""SELECT t.t_tripkey, b.b_buildingkey, ST_Distance({PICKUP}, {BUILDING}) AS distance
                FROM {NEAREST_BUILDINGS} ORDER BY distance, b.b_buildingkey, t.t_tripkey""",
        key=("t_tripkey", "b_buildingkey"),
        least_rows=5 * TRIP_COUNT,
    )
}
