"""The rows of the benchmark. To add one, add a declaration to WORKLOADS."""

from dataclasses import dataclass, replace

from bench import (
    analysis_queries,
    conversions,
    geography_queries,
    queries,
    raster_queries,
    spatialbench,
)
from bench.data.layouts import CONTIGUOUS_US, INHABITED_WORLD, Clustered, Pickups, Uniform
from bench.data.parcels import ParcelsByGdal, ParcelsGeoJson, SmallPolygons
from bench.data.points import Points
from bench.data.rasters import Patches, Surface
from bench.data.roads import Roads
from bench.data.spatialbench import StandInZones
from bench.data.tracts import Tracts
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
    published_answer: str | None = None
    """The name of the file that holds the right answer, if one has been published."""


@dataclass(frozen=True)
class Suite:
    """Workloads that share a target for the geometric mean of their ratios."""

    name: str
    description: str
    workloads: list[Workload]
    target: float


MILLION = 1_000_000
PICKUPS = Points(100 * MILLION, Pickups(inside_share=0.97))
TRIPS = replace(PICKUPS, count=5 * MILLION, format="geoparquet", with_fare=True)
US_POINTS = Points(5 * MILLION, Uniform(CONTIGUOUS_US))
WORLD_POINTS = Points(5 * MILLION, Uniform(INHABITED_WORLD))
US_TOWNS = Clustered(CONTIGUOUS_US, clusters=300, typical_radius=0.15)
US_PLACES = Points(235_000, Uniform(CONTIGUOUS_US), seed=5)
CLUSTERED_PLACES = replace(US_PLACES, layout=US_TOWNS)
FINE_PATCHES = Patches(3000, smoothing=2.3, classes=6)
TRACTS = Tracts(20_000, vertices=40)
OTHER_TRACTS = Tracts(2000, vertices=120, seed=9, inset=0.01)
FARES = Points(200_000, Uniform(CONTIGUOUS_US), with_fare=True)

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
        "distance",
        "5M points within a distance of 235k points",
        queries.count_near(US_POINTS, US_PLACES, 0.05),
        target=8,
    ),
    Workload(
        "distance-clustered",
        "5M clustered points within a distance of 235k clustered points",
        queries.count_near(replace(US_POINTS, layout=US_TOWNS), CLUSTERED_PLACES, 0.002),
    ),
    Workload(
        "nearest",
        "5 nearest of 235k points, for 5M points",
        queries.mean_distance_to_nearest(US_POINTS, US_PLACES, 5),
        target=3,
    ),
    Workload(
        "nearest-clustered",
        "5 nearest of 235k clustered points, for 5M points that are mostly far from them",
        queries.mean_distance_to_nearest(US_POINTS, CLUSTERED_PLACES, 5),
    ),
    Workload(
        "polygon-pairs",
        "3,200 counties intersecting the 520 countries and states",
        queries.count_intersecting(CountriesAndStates(), Counties()),
        target=3,
    ),
    Workload(
        "project",
        "Project 5M points to Web Mercator",
        queries.project(US_POINTS, "EPSG:3857"),
        target=2,
    ),
    Workload(
        "project-albers",
        "Project 5M points to an Albers equal-area CRS",
        queries.project(US_POINTS, "EPSG:5070"),
    ),
    Workload(
        "measure",
        "Area and centroid of 156k polygons (1.2 GB)",
        queries.measure(StandInZones()),
        target=1.5,
    ),
    Workload("dissolve", "Dissolve the 3,200 counties", queries.dissolve(Counties()), target=2),
    Workload(
        "dissolve-grouped",
        "Dissolve the counties in bands of longitude",
        queries.dissolve(Counties(), by="CAST(floor(ST_XMin(geometry) / 2) AS INTEGER)"),
    ),
    Workload(
        "dissolve-overlapping",
        "Dissolve 50k small polygons, many of which overlap",
        queries.dissolve(SmallPolygons(50_000)),
    ),
    Workload(
        "buffer",
        "Buffer 200k points",
        queries.buffer(replace(US_POINTS, count=200_000), 0.01),
        target=2,
    ),
    Workload(
        "geojson",
        "Read 84 MB of GeoJSON, using every property and vertex",
        summarize_parcels(ParcelsGeoJson(197_000)),
        target=10,
    ),
    Workload(
        "filter-orc",
        "20M lon/lat rows of ORC in one polygon, 97% inside",
        count_inside(replace(PICKUPS, count=20 * MILLION, format="orc")),
        target=4,
    ),
    Workload(
        "shapefile",
        "Read a Shapefile of 400k polygons",
        queries.read_parcels(ParcelsByGdal(400_000, "shp")),
        target=3,
    ),
    Workload(
        "geojson-to-csv",
        "Convert 84 MB of GeoJSON to CSV",
        conversions.convert_parcels(ParcelsGeoJson(197_000), "csv"),
        target=10,
    ),
    Workload(
        "geojson-to-parquet",
        "Convert it to GeoParquet",
        conversions.convert_parcels(ParcelsGeoJson(197_000), "parquet"),
        target=10,
    ),
    Workload(
        "csv-to-parquet",
        "Convert 20M lon/lat rows of CSV to GeoParquet",
        conversions.points_to_geoparquet(replace(PICKUPS, count=20 * MILLION, format="csv")),
        target=1.5,
    ),
    Workload(
        "partition-few",
        "Write 5M points to 20 Hive partitions",
        conversions.partition_points(TRIPS, 20),
    ),
    Workload(
        "partition-many",
        "Write them to 2,000",
        conversions.partition_points(TRIPS, 2000),
    ),
    Workload(
        "geopackage-to-parquet",
        "Convert a GeoPackage of 400k polygons, which GDAL only reads",
        conversions.convert_parcels(ParcelsByGdal(400_000, "gpkg"), "parquet", "only_read"),
    ),
    Workload(
        "polygonize-coarse",
        "Polygonize 84M pixels to about 25k polygons",
        raster_queries.polygonize(Patches(9165, smoothing=9.8, classes=3)),
        target=8,
    ),
    Workload(
        "polygonize-fine",
        "Polygonize 9M pixels to about 1M polygons",
        raster_queries.polygonize(FINE_PATCHES),
        target=3,
    ),
    Workload(
        "polygonize-larger",
        "Polygonize 17M pixels to about 2M polygons",
        raster_queries.polygonize(replace(FINE_PATCHES, side=4123)),
        target=4,
    ),
    Workload(
        "raster-to-parquet",
        "Write those 1M polygons as GeoParquet",
        raster_queries.polygonize_to_file(FINE_PATCHES),
        target=10,
    ),
    Workload(
        "raster-to-geojsonl",
        "Write those 1M polygons as GeoJSON lines",
        raster_queries.polygonize_to_lines(FINE_PATCHES),
        target=10,
    ),
    Workload(
        "zonal",
        "The mean of 23M pixels in each of the counties",
        raster_queries.zonal_means(Surface(120), Counties()),
        target=3,
    ),
    Workload(
        "overlay",
        "Union overlay of two layers of 1,200 polygons of 400 vertices, to about 5,500 pieces",
        analysis_queries.overlay(
            Tracts(1200, vertices=400), Tracts(1200, vertices=400, seed=9, inset=0.01), "union"
        ),
        target=5,
    ),
    Workload(
        "overlay-intersection",
        "Intersection overlay of 20k polygons and 2,000",
        analysis_queries.overlay(TRACTS, OTHER_TRACTS, "intersection"),
        target=5,
    ),
    Workload(
        "clip",
        "Clip 20k polygons by 12 that cover half of them",
        analysis_queries.clip(TRACTS, Tracts(12, vertices=1000, seed=9, inset=0.15)),
        target=5,
    ),
    Workload(
        "largest-overlap",
        "Pair each of 20k polygons with the one of 2,000 that it overlaps most",
        analysis_queries.largest_overlap(TRACTS, OTHER_TRACTS),
        target=5,
    ),
    Workload(
        "area-interpolate",
        "Interpolate a count and a rate from 20k polygons to 2,000",
        analysis_queries.area_interpolate(TRACTS, OTHER_TRACTS),
        target=5,
    ),
    Workload(
        "getis-ord",
        "Gi* of 100k points, with about 15 neighbours each within a distance",
        analysis_queries.getis_ord(replace(FARES, count=100_000), 0.26),
        target=5,
    ),
    Workload(
        "local-moran",
        "Local Moran's I of 20k polygons, by queen contiguity",
        analysis_queries.local_moran(TRACTS),
        target=5,
    ),
    Workload(
        "global-moran",
        "Moran's I of 200k points, by their 8 nearest",
        analysis_queries.global_moran(FARES, 8),
        target=5,
    ),
    Workload(
        "outlier-factor",
        "The local outlier factor of 500k points, among their 20 nearest",
        analysis_queries.local_outlier_factor(replace(FARES, count=500_000), 20),
        target=5,
    ),
]

SUITES = [
    Suite(
        "geography",
        "Three jobs on the sphere, and SpatialBench's geography suite: q1-geography and so on",
        [
            Workload(
                "geography-points",
                "500k points in the counties, as geography",
                geography_queries.count_points(Counties(), replace(US_POINTS, count=500_000)),
            ),
            Workload(
                "geography-roads",
                "100k roads of 12 vertices meeting the counties, as geography",
                geography_queries.count_intersecting(Counties(), Roads(100_000)),
            ),
            Workload(
                "geography-overlay",
                "About 3,000 intersections of small polygons with the counties, as geography",
                geography_queries.shared_area(Counties(), SmallPolygons(3000)),
            ),
            *(
                Workload(
                    f"q{n}-geography",
                    spatialbench.QUESTIONS[n].description,
                    geography_queries.spatialbench(n),
                )
                for n in range(1, 12)
            ),
        ],
        target=10,
    ),
    Suite(
        "spatialbench",
        "SpatialBench SF1 as published, with stand-in zones: q1 to q12",
        [
            Workload(f"q{n}", query.description, query.published(), published_answer=f"q{n}.csv")
            for n, query in spatialbench.QUESTIONS.items()
        ],
        target=3,
    ),
    Suite(
        "spatialbench-unlimited",
        "The same with no LIMIT: q1-unlimited to q12-unlimited",
        [
            Workload(f"q{n}-unlimited", query.description, query.unlimited())
            for n, query in spatialbench.UNLIMITED_QUESTIONS.items()
        ],
        target=3,
    ),
]
