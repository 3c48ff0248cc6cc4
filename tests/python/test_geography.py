"""Geography against S2 and PostGIS on seeded shapes, and its joins against testing every pair."""

import itertools
import json

import numpy
import pandas
import pyarrow.parquet
import pytest
import shapely
import spherely
from differential.servers import Postgres

# The poles, the antimeridian, an edge and a corner of S2's cube, and a plain place.
CENTRES = [(0, 90), (0, -90), (180, 0), (-180, 66), (45, 0), (135, 35.2643896828), (-98, 40)]
PREDICATES = {
    # S2's own `intersects` and `contains` give a polygon only part of its boundary.
    "ST_Intersects": lambda a, b: spherely.distance(a, b) == 0,
    "ST_Contains": lambda a, b: spherely.covers(a, b) & ~spherely.touches(a, b),
    "ST_Covers": spherely.covers,
    "ST_Touches": spherely.touches,
    "ST_Equals": spherely.equals,
}
OPERATIONS = {
    "ST_Intersection": spherely.intersection,
    "ST_Union": spherely.union,
    "ST_Difference": spherely.difference,
    "ST_SymDifference": spherely.symmetric_difference,
}
RADIUS = 6371008.771415059
PAIRS = "(SELECT id, a::geography AS a, b::geography AS b FROM 'pairs.parquet')"


def on_globe(shape, centre, scale):
    """The shape whose gnomonic projection about `centre` is `shape` times `scale`."""
    lon, lat = numpy.radians(centre)
    up = numpy.array(
        [numpy.cos(lat) * numpy.cos(lon), numpy.cos(lat) * numpy.sin(lon), numpy.sin(lat)]
    )
    east = numpy.array([-numpy.sin(lon), numpy.cos(lon), 0])
    north = numpy.cross(up, east)

    def unproject(points):
        x, y, z = (up + scale * (points[:, :1] * east + points[:, 1:] * north)).T
        return numpy.degrees([numpy.arctan2(y, x), numpy.arctan2(z, numpy.hypot(x, y))]).T

    return shapely.transform(shapely.orient_polygons(shape), unproject)


def shape_from(random, pool):
    """A point, line or polygon through some of `pool`, so that shapes share borders."""
    while True:
        kind, count = [
            (shapely.Point, 1),
            (shapely.LineString, 3),
            (shapely.Polygon, 3),
            (shapely.Polygon, 5),
        ][random.integers(4)]
        shape = kind(random.permutation(pool)[:count])
        if shape.is_valid and shape.is_simple:
            return shape


def large_polygon(random):
    """An anticlockwise ring that encloses more than a hemisphere."""
    angles = (numpy.arange(40) + random.uniform(0, 0.9, 40)) * numpy.pi / 20
    ring = numpy.array([160 * numpy.cos(angles), 75 * numpy.sin(angles)]).T
    ring = ring * random.uniform(0.9, 1, (40, 1)) + [random.uniform(-180, 180), 0]
    ring[:, 0] = (ring[:, 0] + 180) % 360 - 180
    return shapely.Polygon(ring)


def make_pairs(count, large=True):
    random = numpy.random.default_rng(count)
    pairs = []
    for case in range(count):
        pool = random.uniform(-1, 1, (7, 2))
        place = CENTRES[case % len(CENTRES)], [1e-4, 0.02, 0.7][case % 3]
        a, b = (on_globe(shape_from(random, pool), *place) for _ in range(2))
        if large and case % 10 == 0:
            a = large_polygon(random)
            b = large_polygon(random) if case % 20 == 0 else b
        pairs.append((a, b))
    a, b = shapely.to_wkb(numpy.array(pairs).T)
    pandas.DataFrame({"id": range(count), "a": a, "b": b}).to_parquet("pairs.parquet")
    return a, b


def in_s2(column):
    return numpy.array([spherely.from_wkb(wkb, oriented=True) for wkb in column])


def length_without_repeats(geography):
    """S2 keeps a stretch that two lines share once for each of them."""
    parts = shapely.get_parts(shapely.get_parts(shapely.from_wkb(spherely.to_wkb(geography))))
    lines = [part.coords for part in parts if part.geom_type == "LineString"]
    edges = {tuple(sorted(edge)) for line in lines for edge in itertools.pairwise(line)}
    return sum(spherely.length(spherely.create_linestring(list(edge)), RADIUS) for edge in edges)


def test_predicates_agree_with_s2(craton):
    a, b = map(in_s2, make_pairs(3000))
    calls = ", ".join(f"{name}(a, b) AS {name}" for name in PREDICATES)
    ours = numpy.array(craton.rows(f"SELECT {calls} FROM {PAIRS} ORDER BY id")).T
    for found, (name, theirs) in zip(ours, PREDICATES.items(), strict=True):
        wrong = numpy.flatnonzero(found != theirs(a, b))
        assert not len(wrong), (name, len(wrong), str(a[wrong[0]]), str(b[wrong[0]]))
        assert 10 < found.sum() < len(found)


def test_overlays_and_hulls_agree_with_s2(craton):
    a, b = map(in_s2, make_pairs(1500))
    calls = {f"{name}(a, b)": theirs(a, b) for name, theirs in OPERATIONS.items()}
    # S2 leaves out the borders that two polygons only share, and adds up a collection's rings.
    are_lines = (spherely.get_dimension(a) == 1) & (spherely.get_dimension(b) == 1)
    own, other = (spherely.length(it[are_lines], RADIUS) for it in (a, b))
    shared = numpy.array([*map(length_without_repeats, calls["ST_Intersection(a, b)"][are_lines])])
    lengths = [shared, own + other - shared, own - shared, own + other - 2 * shared]
    for (call, theirs), expected in zip(calls.items(), lengths, strict=True):
        measures = (
            "ST_Area(g, false) AS area, ST_Length(g, false) AS length, ST_IsValid(g) AS valid"
        )
        rows = craton.rows(
            f"SELECT {measures} FROM (SELECT id, {call} AS g FROM {PAIRS}) ORDER BY id"
        )
        area, length, valid = numpy.array(rows).T
        assert valid.all()
        assert area == pytest.approx(spherely.area(theirs, RADIUS), rel=1e-7, abs=1), call
        assert length[are_lines] == pytest.approx(expected, rel=1e-9, abs=1e-4), call
    hulls = craton.rows(f"SELECT ST_Area(ST_ConvexHull(b), false) FROM {PAIRS} ORDER BY id")
    expected = spherely.area(spherely.convex_hull(b), RADIUS)
    assert numpy.ravel(hulls) == pytest.approx(expected, rel=1e-7, abs=1)


def test_intersects_and_covers_agree_with_postgis(craton):
    a, b = make_pairs(1500, large=False)
    # PostGIS takes the smaller side of a ring. Its ST_Covers is only sure of points in polygons.
    tests = (
        "ST_Intersects(a, b) AS meets, CASE WHEN GeometryType(a) = 'POLYGON' "
        "AND GeometryType(b) = 'POINT' THEN ST_Covers(a, b) ELSE false END AS covers"
    )
    ours = craton.rows(f"SELECT {tests} FROM {PAIRS} ORDER BY id")
    values = ",".join(
        f"({id}, '{first.hex()}'::geography, '{second.hex()}'::geography)"
        for id, (first, second) in enumerate(zip(a, b, strict=True))
    )
    server = Postgres()
    try:
        client = server.connect("public")
        rows = client.run(f"SELECT {tests} FROM (VALUES {values}) t(id, a, b) ORDER BY id").rows
        client.close()
    finally:
        server.close()
    theirs = [tuple(value == b"t" for value in row) for row in rows]
    wrong = [id for id in range(len(a)) if ours[id] != theirs[id]]
    assert not wrong, (len(wrong), wrong, shapely.from_wkb([a[wrong[0]], b[wrong[0]]]))


def test_joins_find_the_pairs_of_brute_force_in_memory_on_disk_and_on_a_cluster(
    craton, make_cluster
):
    make_pairs(300)
    cluster = make_cluster()
    for predicate, kind in [
        ("ST_Intersects", "INNER"),
        ("ST_Within", "FULL"),
        ("ST_Covers", "LEFT"),
        ("ST_Touches", "RIGHT"),
        ("ST_Equals", "FULL"),
    ]:
        totals = "count(*) AS n, count(l.id) AS l, count(r.id) AS r, sum(l.id * 1000 + r.id) AS ids"
        join = f"SELECT {totals} FROM {PAIRS} l {kind} JOIN {PAIRS} r ON {predicate}(l.a, r.b)"
        brute_force = f"{join} OR l.id + r.id < 0"
        assert "relation=Spherical" in str(craton.rows(f"EXPLAIN {join}"))
        assert "SpatialJoinExec" not in str(craton.rows(f"EXPLAIN {brute_force}"))
        expected = craton.rows(brute_force)
        assert craton.rows(join) == expected
        small = f"SET craton.join_memory = '20KB'; {join}"
        assert craton.rows(small) == expected
        assert cluster.rows(join) == cluster.rows(small) == expected


def test_pruning_allows_for_the_bulge_and_the_antimeridian(craton):
    lines = ["LINESTRING(0 50, 40 50)", "LINESTRING(170 0, -170 0)", "LINESTRING(100 -9, 101 -9)"]
    for index, line in enumerate(lines):
        craton.run(
            "sql", f"COPY (SELECT ST_GeomFromText('{line}', 4326) AS g) TO '{index}.parquet'"
        )
    for crossing, pruned in [("LINESTRING(20 51, 20 53)", 1), ("LINESTRING(180 -1, 180 1)", 2)]:
        sql = f"SELECT count(*) FROM '*.parquet' WHERE ST_Intersects(g::geography, '{crossing}')"
        assert craton.value(sql) == 1
        assert f"row_groups_pruned={pruned}" in str(craton.rows(f"EXPLAIN ANALYZE {sql}"))


def test_geojson_is_cut_at_the_antimeridian_and_closed_over_a_pole(craton):
    shapes = [
        "POLYGON((170 -5, -170 -5, -170 5, 170 5, 170 -5))",
        "POLYGON((0 80, 120 80, -120 80, 0 80))",
        "LINESTRING Z (0 0 1, 0.01 0.01 2)",
    ]
    rows = " UNION ALL ".join(
        f"SELECT {id} AS id, '{wkt}'::geography AS g" for id, wkt in enumerate(shapes)
    )
    craton.run("sql", f"COPY ({rows} ORDER BY id) TO 'a.geojson'")
    features = json.loads((craton.folder / "a.geojson").read_text())["features"]
    across, cap, short = (shapely.geometry.shape(feature["geometry"]) for feature in features)
    assert across.is_valid and len(across.geoms) == 2 and across.area == pytest.approx(202, abs=0.5)
    assert (
        cap.is_valid
        and cap.contains(shapely.Point(60, 85))
        and not cap.contains(shapely.Point(60, 84.9))
    )
    assert short.wkt == "LINESTRING Z (0 0 1, 0.01 0.01 2)"


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_declared_orientation_decides_the_inside(craton, is_declared):
    square = [(0, 0), (10, 0), (10, 10), (0, 10)]
    hole = [(2, 2), (2, 4), (4, 4), (4, 2)]
    cap = [(0, 60), (120, 60), (-120, 60)]
    polygons = [
        shapely.Polygon(square, [hole]),
        shapely.Polygon(square[::-1]),
        shapely.Polygon(cap),
        shapely.MultiPolygon([shapely.Polygon(cap[::-1])]),
        shapely.Polygon(hole, [square]),
    ][: 5 if is_declared else 4]
    boxes = [dict(zip(["xmin", "ymin", "xmax", "ymax"], it.bounds, strict=True)) for it in polygons]
    about = {"encoding": "WKB", "geometry_types": [], "edges": "spherical"}
    about["covering"] = {"bbox": {side: ["bbox", side] for side in boxes[0]}}
    about |= {"orientation": "counterclockwise"} if is_declared else {}
    geo = json.dumps({"version": "1.1.0", "primary_column": "g", "columns": {"g": about}})
    columns = {"id": range(len(polygons)), "g": list(shapely.to_wkb(polygons)), "bbox": boxes}
    table = pyarrow.table(columns).replace_schema_metadata({"geo": geo})
    pyarrow.parquet.write_table(table, "a.parquet", row_group_size=1)

    theirs = numpy.array([spherely.from_wkb(it.wkb, oriented=is_declared) for it in polygons])
    areas = craton.rows("SELECT ST_Area(g, false) FROM 'a.parquet' ORDER BY id")
    assert numpy.ravel(areas) == pytest.approx(spherely.area(theirs, RADIUS), rel=1e-9)
    for x, y in [(1, 1), (3, 3), (0, 90), (100, -50), (180, 0)]:
        found = f"SELECT id FROM 'a.parquet' WHERE ST_Contains(g, ST_GeogPoint({x}, {y}))"
        expected = numpy.flatnonzero(spherely.contains(theirs, spherely.create_point(x, y)))
        assert sorted(id for (id,) in craton.rows(found)) == list(expected)
