"""Large polygons that a join repeats, with ample memory and with little, beside Shapely."""

import json
from collections import Counter

import geopandas
import numpy
import pyarrow.parquet
import pytest
import shapely

# Some share their names, some are copies of others, and two differ only near their ends.
RING = shapely.get_coordinates(shapely.Point(0, 0).buffer(1, 200))
DENTED = RING.copy()
DENTED[-5] *= 0.999
ZONES = [
    ("a", shapely.Polygon(RING)),
    ("a", shapely.Polygon(DENTED)),
    ("a", shapely.Polygon(RING)),
    ("b", shapely.Polygon(RING)),
    ("b", shapely.box(-0.5, -0.5, 0.5, 0.5)),
    (None, shapely.Point(0.5, 0).buffer(0.6, 100)),
    *((f"c{n}", shapely.Point(0, n / 100).buffer(0.3, 1000)) for n in range(8)),
]
POINTS = [(n, shapely.Point((n * 37 % 2001) / 800 - 1.2501, 0.0001)) for n in range(600)]
JOIN = "'zones.parquet' z JOIN 'points.parquet' p ON ST_Contains(z.geometry, p.geometry)"


@pytest.fixture(scope="module")
def pairs():
    """Each match as the zone's number, name and polygon, and the point's id."""
    shapely.prepare([zone for _, zone in ZONES])
    return [
        (number, name, zone, n)
        for number, (name, zone) in enumerate(ZONES)
        for n, point in POINTS
        if zone.contains(point)
    ]


@pytest.fixture(params=["4MB", "4GB"])
def rows(request, craton):
    zones = geopandas.GeoDataFrame(ZONES, columns=["name", "geometry"], crs=3857)
    zones.reset_index(names="zone").to_parquet("zones.parquet")
    points = geopandas.GeoDataFrame(POINTS, columns=["id", "geometry"], crs=3857)
    points.to_parquet("points.parquet")

    def rows(sql):
        options = ("--format", "jsonl", "--threads", 2, "--memory-limit", request.param)
        lines = craton.run("sql", *options, sql).stdout.splitlines()
        return [tuple(json.loads(line).values()) for line in lines]

    return rows


def vertices(zone):
    return int(shapely.get_num_coordinates(zone))


def test_functions_of_one_side(rows, pairs):
    sql = f"""SELECT sum(ST_NPoints(ST_Boundary(z.geometry))) AS n,
        sum(ST_XMax(ST_Translate(z.geometry, z.zone, 1))) AS x,
        count(DISTINCT md5(ST_AsText(z.geometry) || z.name)) AS texts,
        sum(CASE WHEN p.id % 2 = 0 THEN ST_NPoints(ST_Reverse(z.geometry)) END) AS even
        FROM {JOIN} WHERE length(ST_AsText(z.geometry)) > p.id / 3000"""
    [(n, x, texts, even)] = rows(sql)
    assert n == sum(vertices(zone) for _, _, zone, _ in pairs)
    assert x == pytest.approx(sum(zone.bounds[2] + number for number, _, zone, _ in pairs))
    assert texts == len({(name, zone.wkb) for name, zone in ZONES if name})
    assert even == sum(vertices(zone) for _, _, zone, n in pairs if n % 2 == 0)


def test_functions_of_both_sides(rows, pairs):
    sql = f"""SELECT sum(ST_XMax(ST_Translate(z.geometry, p.id, 0))) AS x
        FROM {JOIN}
        WHERE ST_XMin(ST_Translate(z.geometry, p.id, 0)) < ST_XMin(z.geometry) + 99.5"""
    expected = sum(zone.bounds[2] + n for _, _, zone, n in pairs if n < 100)
    assert rows(sql) == [(pytest.approx(expected),)]


def test_group_by_and_distinct(rows, pairs):
    wkb = [zone.wkb for _, zone in ZONES]
    groups = Counter((name, wkb[number]) for number, name, _, _ in pairs)
    sql = f"""SELECT name, ST_NPoints(z.geometry) AS n, count(*), max(ST_NPoints(z.geometry))
        FROM {JOIN} GROUP BY name, z.geometry"""
    sizes = {wkb[number]: vertices(zone) for number, (_, zone) in enumerate(ZONES)}
    expected = [(name, sizes[key], count, sizes[key]) for (name, key), count in groups.items()]
    assert Counter(rows(sql)) == Counter(expected)
    assert rows(f"SELECT count(DISTINCT z.geometry) FROM {JOIN}") == [(len(set(wkb)),)]

    rows(f"COPY (SELECT DISTINCT name, z.geometry FROM {JOIN}) TO 'distinct.parquet'")
    written = geopandas.read_parquet("distinct.parquet")
    assert Counter(written.geometry.to_wkb()) == Counter(key for _, key in groups)


def test_groups_can_be_joined_on_their_keys(rows):
    sql = f"""SET datafusion.optimizer.hash_join_single_partition_threshold = 0;
        SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0;
        SELECT count(*) FROM (SELECT DISTINCT ST_AsBinary(z.geometry) AS wkb FROM {JOIN}) d
        JOIN 'zones.parquet' z ON d.wkb = ST_AsBinary(z.geometry)"""
    assert rows(sql) == [(len(ZONES),)]


def test_order_by(rows, pairs):
    sql = f"SELECT id, ST_NPoints(g) FROM (SELECT id, zone, z.geometry AS g FROM {JOIN} {{}})"
    by_id = sorted(pairs, key=lambda pair: (pair[3], pair[0]))
    found = rows(sql.format("ORDER BY id, zone OFFSET 1"))
    assert found == [(n, vertices(zone)) for _, _, zone, n in by_id[1:]]

    wkb = [zone.wkb for _, zone in ZONES]
    ranks = [sorted(wkb).index(own) for own in wkb]
    expected = sorted((ranks[number], n, number) for number, _, _, n in pairs)
    found = rows(f"SELECT id, zone FROM {JOIN} ORDER BY z.geometry, id, zone")
    assert found == [row[1:] for row in expected]


def test_windows(rows, pairs):
    sql = f"""SELECT DISTINCT zone, n, ST_NPoints(g) FROM (
        SELECT zone, z.geometry AS g, count(*) OVER (PARTITION BY z.geometry) AS n FROM {JOIN})"""
    wkb = [zone.wkb for _, zone in ZONES]
    counts = Counter(wkb[number] for number, *_ in pairs)
    expected = [(n, counts[wkb[n]], vertices(zone)) for n, (_, zone) in enumerate(ZONES)]
    assert sorted(rows(sql)) == expected

    sql = f"""SELECT max(n), sum(ST_NPoints(g)) FROM (SELECT z.geometry AS g,
        count(*) FILTER (WHERE ST_NPoints(z.geometry) = 5) OVER (ORDER BY id) AS n FROM {JOIN})"""
    sizes = [vertices(zone) for _, _, zone, _ in pairs]
    assert rows(sql) == [(sizes.count(5), sum(sizes))]


def test_every_repeat_is_written_and_printed(rows, pairs):
    query = f"SELECT zone, z.geometry FROM {JOIN} WHERE id BETWEEN 24 AND 27"
    expected = Counter(number for number, _, _, n in pairs if 24 <= n <= 27)
    rows(f"COPY ({query}) TO 'all.parquet'")
    written = geopandas.read_parquet("all.parquet")
    assert Counter(written.zone) == expected
    assert all(row.geometry == ZONES[row.zone][1] for row in written.itertuples())
    printed = rows(query.replace("z.geometry", "ST_AsBinary(z.geometry)"))
    assert Counter(zone for zone, _ in printed) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "snappy"},
        {"compression": "snappy", "use_dictionary": False, "data_page_version": "2.0"},
        {"compression": "zstd", "use_dictionary": False},
    ],
)
def test_a_parquet_page_that_is_larger_than_the_limit(craton, options):
    random = numpy.random.default_rng(1)
    values = [None if n == 3 else random.bytes(1000 * n) + bytes(9000 * n) for n in range(80)]
    pyarrow.parquet.write_table(
        pyarrow.table({"id": range(80), "v": values}), "a.parquet", **options
    )
    sql = "COPY (FROM 'a.parquet' WHERE id > 1) TO 'b.parquet'"
    craton.run("sql", "--memory-limit", "16MB", sql)
    assert pyarrow.parquet.read_table("b.parquet")["v"].to_pylist() == values[2:]
