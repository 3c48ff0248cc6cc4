"""The rows of the benchmark. To add one, add a declaration to WORKLOADS."""

from dataclasses import dataclass, replace

from bench.data.layouts import CONTIGUOUS_US, INHABITED_WORLD, Clustered, Pickups, Uniform
from bench.data.parcels import ParcelsGeoJson, SmallPolygons
from bench.data.points import Points
from bench.data.us_atlas import Counties
from bench.data.world import CountriesAndStates
from bench.queries import Query, count_inside, count_per_zone, summarize_parcels


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    query: Query
    target: float = 1
    """How many times as fast as the fastest peer Craton should be. It should never be slower."""


MILLION = 1_000_000
PICKUPS = Points(100 * MILLION, Pickups(inside_share=0.97))
US_POINTS = Points(5 * MILLION, Uniform(CONTIGUOUS_US))
WORLD_POINTS = Points(5 * MILLION, Uniform(INHABITED_WORLD))
US_TOWNS = Clustered(CONTIGUOUS_US, clusters=300, typical_radius=0.15)

WORKLOADS = [
    Workload(
        "filter",
        "100M lon/lat rows of Parquet in one 37-vertex polygon, 97% inside",
        count_inside(PICKUPS),
        target=10,
    ),
    Workload(
        "filter-selective",
        "100M lon/lat rows of Parquet in that polygon, 1% inside",
        count_inside(replace(PICKUPS, layout=Pickups(inside_share=0.01))),
    ),
    Workload(
        "filter-wkb",
        "20M WKB points of GeoParquet in that polygon, 97% inside",
        count_inside(replace(PICKUPS, count=20 * MILLION, format="geoparquet")),
    ),
    Workload(
        "filter-csv",
        "20M lon/lat rows of CSV in that polygon, 97% inside",
        count_inside(replace(PICKUPS, count=20 * MILLION, format="csv")),
        target=2,
    ),
    Workload(
        "counties",
        "5M uniform points in 3,200 US counties, count per county",
        count_per_zone(Counties(), US_POINTS),
        target=5,
    ),
    Workload(
        "counties-clustered",
        "5M clustered points in the counties",
        count_per_zone(Counties(), replace(US_POINTS, layout=US_TOWNS)),
    ),
    Workload(
        "counties-sorted",
        "5M spatially sorted points in the counties",
        count_per_zone(Counties(), replace(US_POINTS, spatially_sorted=True)),
    ),
    Workload(
        "counties-wkb",
        "5M WKB points in the counties",
        count_per_zone(Counties(), replace(US_POINTS, format="geoparquet")),
    ),
    Workload(
        "counties-tiny",
        "1,000 points in the counties",
        count_per_zone(Counties(), replace(US_POINTS, count=1000)),
    ),
    Workload(
        "counties-mean",
        "5M points in the counties, count and mean fare per county",
        count_per_zone(Counties(), replace(US_POINTS, with_fare=True), mean_of="fare"),
    ),
    Workload(
        "countries",
        "5M points in 520 countries and states of 18M vertices",
        count_per_zone(CountriesAndStates(), WORLD_POINTS, huge_zones=True),
        target=10,
    ),
    Workload(
        "small-polygons",
        "5M points in 200k small overlapping polygons",
        count_per_zone(SmallPolygons(200_000), US_POINTS),
    ),
    Workload(
        "geojson",
        "Read 84 MB of GeoJSON, using every property and vertex",
        summarize_parcels(ParcelsGeoJson(197_000)),
        target=10,
    ),
]
