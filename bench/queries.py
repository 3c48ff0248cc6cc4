"""The questions that workloads ask, each spelled the fastest way found for every engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.data.dataset import Dataset
from bench.data.layouts import SERVICE_AREA
from bench.data.points import Points
from bench.data.spatialbench import StandInZones

NO_SQL_PEERS: Mapping[str, str | None] = {"duckdb": None, "sedonadb": None}


@dataclass(frozen=True)
class Query:
    tables: Mapping[str, Dataset]
    sql: str
    """Craton's SQL, in which `{name}` stands for the quoted path of `tables[name]`."""
    peer_sql: Mapping[str, str | None] = field(default_factory=dict)
    """For the SQL peers that need another spelling, or are faster with one. None sits out."""
    function: str | None = None
    """What answers it in each data frame peer's module. A peer that lacks it sits out."""
    arguments: Mapping[str, str | None] = field(default_factory=dict)
    """Passed to `function` by name, along with the path of each table."""
    key: tuple[str, ...] = ()
    """The columns that tell the answer's rows apart. Row order is not compared."""
    tolerance: float = 1e-9
    """The share by which doubles may differ. Engines add them in different orders."""
    is_scalable: bool = True
    """False if the SQL or its known answer holds only for the tables at their full size."""
    output: "Output | None" = None
    is_comparable: bool = True
    """False if a peer's answer is known to be wrong."""
    statements: int = 1
    """How many statements the SQL has. Their times are added up."""


@dataclass(frozen=True)
class Output:
    """A file that the query writes, for which `{output}` stands. Its rows are the answer."""

    suffix: str
    summary_sql: str
    """What DuckDB asks of the file afterwards, untimed."""


def count_inside(points: Points) -> Query:
    """How many of the points are in the service area."""
    polygon = f"ST_GeomFromText('{SERVICE_AREA.wkt}')"
    arguments = {"polygon_wkt": SERVICE_AREA.wkt}

    def sql(polygon: str, point: str) -> str:
        return f"SELECT count(*) AS n FROM {{points}} WHERE ST_Contains({polygon}, {point})"

    if points.format == "geoparquet":
        craton = sql(polygon, "geometry")
        # SedonaDB refuses to compare a geometry that has a CRS with one that has none.
        peer_sql = {"sedonadb": sql(f"ST_SetSRID({polygon}, 4326)", "geometry")}
    else:
        craton = sql(polygon, "ST_Point(lon, lat)")
        # DuckDB's columnar types bypass GEOS, which halves its time.
        peer_sql = {"duckdb": sql(f"{polygon}::POLYGON_2D", "ST_Point2D(lon, lat)")}
    if points.format == "orc":
        return Query({"points": points}, craton, NO_SQL_PEERS, "count_inside", arguments)
    return Query({"points": points}, craton, peer_sql, "count_inside", arguments)


def count_per_zone(
    zones: Dataset, points: Points, *, mean_of: str | None = None, huge_zones: bool = False
) -> Query:
    """For each zone with a point in it, the count, and the mean of the column `mean_of`.

    `huge_zones` tunes the peers for zones of very many vertices.
    """
    mean = f", avg(p.{mean_of}) AS mean" if mean_of else ""

    def sql(point: str) -> str:
        return (
            f"SELECT z.name, count(*) AS n{mean} FROM {{zones}} z JOIN {{points}} p "
            f"ON ST_Contains(z.geometry, {point}) GROUP BY z.name"
        )

    if points.format == "geoparquet":
        craton = sedonadb = sql("p.geometry")
    else:
        craton = sql("ST_Point(p.lon, p.lat)")
        sedonadb = sql("ST_Point(p.lon, p.lat, 4326)")
    if huge_zones:
        # Prepared GEOS polygons beat SedonaDB's default on huge zones, and lose on simple ones.
        sedonadb = (
            "SET sedona.spatial_join.spatial_library = 'geos'; "
            f"SET sedona.spatial_join.execution_mode = 'prepare_build'; {sedonadb}"
        )
    tables, peer_sql = {"zones": zones, "points": points}, {"sedonadb": sedonadb}
    return Query(tables, craton, peer_sql, "count_per_zone", {"mean_of": mean_of}, key=("name",))


def summarize_parcels(parcels: Dataset) -> Query:
    """Totals that depend on every property, and on every vertex's longitude and latitude."""

    def sql(source: str, geometry: str) -> str:
        return (
            "SELECT land_use, count(*) AS n, max(name) AS last_name, "
            "sum(residents) AS residents, avg(price) AS price, "
            f"sum(ST_NPoints({geometry})) AS vertices, "
            f"avg(ST_XMin({geometry})) AS west, avg(ST_YMax({geometry})) AS north "
            f"FROM {source} GROUP BY land_use"
        )

    # DuckDB's own JSON reader is faster than ST_Read, which goes through GDAL.
    duckdb_features = (
        "(SELECT unnest(feature.properties), ST_GeomFromGeoJSON(feature.geometry) AS geometry "
        "FROM (SELECT unnest(features) AS feature "
        "FROM read_json({parcels}, maximum_object_size = 200000000, columns = {{features: "
        "'STRUCT(properties STRUCT(name TEXT, land_use TEXT, residents BIGINT, price DOUBLE), "
        "geometry JSON)[]'}})))"
    )
    peer_sql = {
        "sedonadb": sql("{parcels}", "wkb_geometry"),
        "duckdb": sql(duckdb_features, "geometry"),
    }
    craton = sql("{parcels}", "geometry")
    return Query({"parcels": parcels}, craton, peer_sql, "summarize_parcels", key=("land_use",))


def read_parcels(parcels: Dataset) -> Query:
    """Reads every value, and only counts them."""
    columns = ["name", "land_use", "residents", "price", "geometry"]
    counts = ", ".join(f"count({column}) AS n{index}" for index, column in enumerate(columns))
    sql = f"SELECT {counts} FROM {{source}}"
    return Query({"source": parcels}, sql, NO_SQL_PEERS, "count_rows")


def count_near(points: Points, places: Points, distance: float) -> Query:
    """How many pairs of a point and a place are within `distance` degrees."""
    sql = (
        "SELECT count(*) AS n FROM {points} p JOIN {places} q "
        f"ON ST_DWithin(ST_Point(p.lon, p.lat), ST_Point(q.lon, q.lat), {distance})"
    )
    return Query({"points": points, "places": places}, sql)


def mean_distance_to_nearest(points: Points, places: Points, k: int) -> Query:
    """The mean planar distance from each point to its `k` nearest places."""
    sql = (
        "SELECT count(*) AS n, avg(ST_Distance(p.g, q.g)) AS mean "
        "FROM (SELECT ST_Point(lon, lat) AS g FROM {points}) p "
        f"JOIN (SELECT ST_Point(lon, lat) AS g FROM {{places}}) q ON ST_KNN(p.g, q.g, {k}, false)"
    )
    tables = {"points": points, "places": places}
    return Query(tables, sql, {"duckdb": None}, "mean_distance_to_nearest", {"k": str(k)})


def count_intersecting(zones: Dataset, polygons: Dataset) -> Query:
    """For each zone, how many of the polygons meet it."""
    sql = (
        "SELECT z.name, count(*) AS n FROM {zones} z JOIN {polygons} p "
        "ON ST_Intersects(z.geometry, p.geometry) GROUP BY z.name"
    )
    return Query({"zones": zones, "polygons": polygons}, sql, key=("name",))


def project(points: Points, crs: str) -> Query:
    """The mean of the points in another CRS."""

    def sql(more_arguments: str) -> str:
        projected = f"ST_Transform(ST_Point(lon, lat), 'EPSG:4326', '{crs}'{more_arguments})"
        return (
            "SELECT avg(ST_X(g)) AS x, avg(ST_Y(g)) AS y "
            f"FROM (SELECT {projected} AS g FROM {{points}})"
        )

    return Query({"points": points}, sql(""), {"duckdb": sql(", always_xy := true")})


def measure(zones: StandInZones) -> Query:
    """The total area, and the mean latitude of the centroids."""
    sql = (
        "SELECT sum(ST_Area(g)) AS area, avg(ST_Y(ST_Centroid(g))) AS latitude "
        "FROM (SELECT ST_GeomFromWKB(z_boundary) AS g FROM {zones})"
    )
    return Query({"zones": zones}, sql)


def dissolve(polygons: Dataset, by: str | None = None) -> Query:
    """The area of the union: of all the polygons, or for each value of `by`."""
    # SedonaDB rounds the vertices to a fine grid, hence the tolerance.
    key, grouping = (f"{by} AS part", " GROUP BY part") if by else ("0 AS part", "")
    sql = (
        "SELECT part, ST_Area(g) AS area "
        f"FROM (SELECT {key}, ST_Union_Agg(geometry) AS g FROM {{polygons}}{grouping})"
    )
    return Query({"polygons": polygons}, sql, key=("part",), tolerance=1e-6)


def buffer(points: Points, radius: float) -> Query:
    """The total area of a disc round each point."""
    sql = f"SELECT sum(ST_Area(ST_Buffer(ST_Point(lon, lat), {radius}))) AS area FROM {{points}}"
    return Query({"points": points}, sql)
