"""Overture Maps on a mock of its layout, beside DuckDB on the mock's files."""

import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pyogrio
import pytest
from conftest import S3_KEYS

sys.path.append(str(Path(__file__).parents[2]))
from bench.overture import mock

OLD, LATEST = mock.RELEASES
WINDOW = "ST_MakeEnvelope(4.5, 0.5, 6.5, 0.7, 4326)"
WITHIN = "bbox.xmin > 4.5 AND bbox.xmax < 6.5 AND bbox.ymin > 0.5 AND bbox.ymax < 0.7"
# The forms that the queries in Overture's documentation take.
RECIPES = {
    "a.geojson": """
        COPY(SELECT id, names.primary as name, CAST(sources AS JSON) as sources, geometry
            FROM read_parquet('{place}/*', filename=true, hive_partitioning=1)
            WHERE categories.primary = 'bakery' AND names.primary ILIKE '%PLACE%'
            AND bbox.xmin BETWEEN 1 AND 3 AND bbox.ymin BETWEEN 0.5 AND 1
        ) TO 'a.geojson' WITH (FORMAT GDAL, DRIVER 'GeoJSON');""",
    "b.geojsonseq": """
        COPY(SELECT id, CAST(height * 3.28084 AS INT) AS ft, sources[1].dataset AS src, geometry,
            FROM read_parquet('{building}/*.parquet')
            WHERE bbox.xmin < 6.5 AND bbox.ymin < 0.7 AND bbox.xmax > 4.5 AND bbox.ymax > 0.5
        ) TO 'b.geojsonseq' WITH (FORMAT GDAL, DRIVER 'GeoJSONSeq', SRS 'EPSG:4326');""",
    "c.gpkg": """
        SET VARIABLE chosen = (SELECT id FROM read_parquet('{division_area}/*.parquet')
            WHERE names.primary = 'division_area 00002-000001' LIMIT 1);
        CREATE OR REPLACE TABLE bounds AS (SELECT id, names.primary, geometry, bbox
            FROM read_parquet('{division_area}/*', hive_partitioning=1)
            WHERE id = getvariable('chosen') AND type = 'division_area');
        SET variable west = (select bbox.xmin FROM bounds);
        SET variable east = (select bbox.xmax FROM bounds);
        SET variable outline = (select geometry FROM bounds);
        SET variable files = '{building}';
        COPY(SELECT id, names.common['en'] AS english, geometry
            FROM read_parquet(getvariable('files') || '/*')
            WHERE bbox.xmin > getvariable('west') AND bbox.xmax < getvariable('east')
            AND ST_INTERSECTS(getvariable('outline'), geometry)
        ) TO 'c.gpkg' WITH (FORMAT GDAL, DRIVER 'GPKG');""",
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("overture")
    mock.write_type(root, "building", 8, 1000, 100, LATEST)
    mock.write_type(root, "place", 3, 400, 100, LATEST)
    mock.write_type(root, "division_area", 4, 5, 5, LATEST)
    mock.write_type(root, "place", 1, 30_000, 30_000, OLD)
    with mock.serving(root) as server:
        yield server


@pytest.fixture
def overture(served, craton):
    served.requests.clear()
    craton.env |= {
        "CRATON_OVERTURE_ENDPOINT": served.url,
        "AWS_ENDPOINT_URL": served.url,
        "AWS_ACCESS_KEY_ID": S3_KEYS[0],
        "AWS_SECRET_ACCESS_KEY": S3_KEYS[1],
        "AWS_REGION": "us-west-2",
    }
    return served


def on_disk(overture, feature_type):
    return f"read_parquet('{overture.root}/{mock.folder_of(feature_type)}/*')"


def numbers_opened(overture, feature_type):
    keys = [key for key in overture.files_opened() if f"type={feature_type}/" in key]
    return sorted(int(key.split("/part-")[1][:5]) for key in keys)


def plan_of(craton, sql):
    return craton.run("sql", "--format", "csv", f"EXPLAIN ANALYZE {sql}").stdout


@pytest.mark.parametrize(
    "condition",
    [
        WITHIN,
        "bbox.xmin BETWEEN 4.5 AND 6.5 AND bbox.ymin BETWEEN 0.5 AND 0.7 AND height > 10",
        "bbox.xmin < 6.5 AND bbox.xmax > 4.5 AND bbox.ymin < 0.7 AND bbox.ymax > 0.5",
        f"ST_Intersects(geometry, {WINDOW})",
    ],
)
def test_a_window_opens_only_the_files_that_it_touches(craton, overture, duck, condition):
    select = "SELECT id, names.primary, sources[1].record_id, theme, type"
    found = craton.rows(f"{select} FROM overture('building') WHERE {condition}")
    theirs = f"{select} FROM {on_disk(overture, 'building')} WHERE {condition} ORDER BY id"
    assert found and found == duck.sql(theirs.replace(", 4326", "")).fetchall()
    # The first file gives the columns.
    assert numbers_opened(overture, "building") == [0, 2, 3]
    assert not any(request.is_signed for request in overture.requests)


@pytest.mark.parametrize(
    "sql",
    [
        """SELECT count(*) FROM {building} WHERE ST_Intersects(geometry,
            (SELECT geometry FROM {area} WHERE id = '00002-000001'))""",
        """SELECT count(*) FROM {building} b JOIN {area} a ON ST_Intersects(a.geometry, b.geometry)
            WHERE a.id = '00002-000001'""",
    ],
)
def test_a_window_may_come_from_another_table(craton, overture, duck, sql):
    found = craton.rows(
        sql.format(building="overture('building')", area="overture('division_area')")
    )
    tables = {"building": on_disk(overture, "building"), "area": on_disk(overture, "division_area")}
    assert found == duck.sql(sql.format(**tables)).fetchall() != [(0,)]
    assert numbers_opened(overture, "building") == [0, 2]


def test_releases_are_found_by_name_and_mistakes_are_explained(craton, overture):
    count = "SELECT count(*) FROM overture"
    assert craton.value(f"{count}('place')") == 1200
    assert craton.value(f"{count}('place', release => '{OLD}')") == 30_000
    assert f"{OLD}, {LATEST}" in craton.error(f"{count}('place', release => '2020-01-01.0')")
    assert "no release's name" in craton.error(f"{count}('place', release => '../x')")
    assert "building, division_area, place" in craton.error(f"{count}('buildings')")
    assert "one type" in craton.error(f"{count}()")
    assert "catalog.json" in craton.error(f"{count}('place', endpoint => '{overture.url}/none')")


def test_a_file_whose_columns_differ_from_the_first_ones_is_an_error(craton, tmp_path):
    for release in mock.RELEASES:
        mock.write_type(tmp_path, "place", 2, 5, 5, release)
    path = tmp_path / mock.folder_of("place") / "part-00001-c000.zstd.parquet"
    table = pyarrow.parquet.ParquetFile(path).read()
    pyarrow.parquet.write_table(table.append_column("floors", [[1] * 5]), path)
    with mock.serving(tmp_path) as server:
        sql = f"SELECT max(id) FROM overture('place', endpoint => '{server.url}')"
        assert "its column floors is missing" in craton.error(sql)


def test_a_preview_opens_one_file(craton, overture):
    assert len(craton.rows("FROM overture('building') LIMIT 3")) == 3
    assert len(numbers_opened(overture, "building")) <= 2


@pytest.mark.parametrize("output", RECIPES)
def test_recipes_for_duckdb_run_as_written(craton, overture, duck, output):
    def script(base):
        folders = {kind: f"{base}/{mock.folder_of(kind)}" for kind in mock.THEMES}
        return RECIPES[output].format(**folders)

    def written():
        rows = pyogrio.read_dataframe(output).sort_values("id")
        Path(output).unlink()
        return rows.drop(columns=["geometry", "sources"], errors="ignore").to_csv(index=False)

    preamble = "INSTALL spatial; LOAD spatial; LOAD httpfs; SET s3_region='us-west-2';"
    craton.run("sql", preamble + script("s3:/"))
    ours = written()
    duck.execute(script(overture.root))
    assert ours == written() and ours.count("\n") > 3


def test_variables_and_srs_refuse_what_they_cannot_mean(craton):
    assert "no variable x" in craton.error("SELECT getvariable('x')")
    copy = "COPY (SELECT ST_Point(1, 2, 3857)) TO 'a.gpkg' (FORMAT GDAL, SRS 'EPSG:4326')"
    assert "ST_Transform" in craton.error(copy)


def test_one_sided_filters_on_a_covering_prune_row_groups(craton, overture):
    path = overture.root / mock.folder_of("building") / "part-00002-c000.zstd.parquet"
    ranges = pyarrow.parquet.read_table(path)["bbox"].to_pylist()
    groups = {row // 100 for row, box in enumerate(ranges) if 0.5 < box["ymin"] < 0.7}
    plan = plan_of(craton, f"SELECT id FROM '{path}' WHERE {WITHIN} AND height BETWEEN 0 AND 99")
    assert f"row_groups_pruned={10 - len(groups)}" in plan


def test_the_boxes_of_empty_geometries_are_not_pruned_away(craton):
    shapes = "VALUES ('POINT(1 1)'::geometry), ('POINT EMPTY'::geometry)"
    craton.run("sql", f"COPY (FROM ({shapes}) t(geometry)) TO 'a.parquet'")
    assert (
        craton.value("SELECT count(*) FROM 'a.parquet' WHERE bbox.xmin > 5 AND bbox.ymax > 5") == 1
    )


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT names.primary FROM {} WHERE names.primary LIKE '%77'",
        "SELECT max(names.primary) FROM {}",
        "SELECT n.primary FROM (SELECT names AS n FROM {}) ORDER BY 1 LIMIT 2",
    ],
)
def test_only_the_used_members_of_a_struct_are_fetched(craton, overture, sql):
    path = overture.root / mock.folder_of("place", OLD) / "part-00000-c000.zstd.parquet"
    group = pyarrow.parquet.read_metadata(path).row_group(0)
    chunks = [group.column(index) for index in range(group.num_columns)]
    unused = sum(it.total_compressed_size for it in chunks if "names.common" in it.path_in_schema)
    assert craton.rows(sql.format(f"overture('place', release => '{OLD}')"))
    assert overture.sent_bytes() < unused / 2


def test_skipping_members_changes_no_answer(craton, duck):
    required = pyarrow.field("n", pyarrow.int32(), nullable=False)
    label = pyarrow.field("label", pyarrow.string(), nullable=False)
    inner = pyarrow.struct([("list", pyarrow.list_(pyarrow.int64())), required, ("x", "float64")])
    outer = pyarrow.struct([label, ("inner", inner), ("y", "int64")])
    values = [
        {"label": "a", "inner": {"list": [1, 2], "n": 3, "x": 0.5}, "y": 7},
        {"label": "b", "inner": None, "y": 5},
        None,
    ]
    columns = {"id": [1, 2, 3], "s": pyarrow.array(values, outer)}
    pyarrow.parquet.write_table(pyarrow.table(columns), "a.parquet")
    queries = [
        "SELECT s.inner.x FROM 'a.parquet' ORDER BY id",
        "SELECT s.inner FROM 'a.parquet' WHERE s.inner.n = 3",
        "SELECT s FROM 'a.parquet' WHERE s.y = 7",
        "SELECT s.inner IS NULL, s.y FROM 'a.parquet' ORDER BY id",
        "SELECT s.label FROM 'a.parquet' WHERE s.y > 0 ORDER BY s.y",
        "SELECT sum(s.y), max(s.label) FILTER (WHERE s.inner.x > 0) FROM 'a.parquet'",
        "SELECT a.s.label, b.s.y FROM 'a.parquet' a JOIN 'a.parquet' b USING (id) WHERE id = 1",
    ]
    for sql in queries:
        assert craton.rows(sql) == duck.sql(sql).fetchall(), sql


def test_a_cluster_reads_the_same_rows(craton, overture, make_cluster):
    sql = f"SELECT type, count(names.primary) FROM overture('building') WHERE {WITHIN} GROUP BY 1"
    assert make_cluster(workers=1).rows(sql) == craton.rows(sql)
    assert numbers_opened(overture, "building") == [0, 2, 3]
