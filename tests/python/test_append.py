"""An append adds all its rows or none, whatever else happens."""

import random
import signal
import time
from pathlib import Path

import pyogrio
import pytest
from endings import contents, fill_disk, wait_for

TARGETS = {
    "a/": "",
    "p/": "partition_by k,",
    "c/": "format csv,",
    "j/": "format geojson,",
    "o/": "format orc,",
    "a.gpkg": "",
}
ATOMIC_TARGETS = ["a/", "p/", "a.gpkg"]


def rows(start, stop, column="value"):
    geometry = "ST_Point(value % 90, 1, 4326) AS geometry"
    return f"SELECT {column} AS n, value % 5 AS k, {geometry} FROM range({start}, {stop})"


def append(query, target, options=None):
    return f"COPY ({query}) TO '{target}' ({options or TARGETS[target]} append true)"


def totals(craton, target):
    [found] = craton.rows(f"SELECT count(*), count(DISTINCT n), sum(n - k) % 5 FROM '{target}'")
    return found


@pytest.mark.parametrize("target", TARGETS)
def test_columns_are_matched_by_name_and_checked(craton, target):
    craton.run("sql", append(rows(0, 10), target))
    shuffled = f"SELECT geometry AS geom, k::int AS k, n::int AS n FROM ({rows(10, 20)})"
    assert craton.value(append(shuffled, target)) == 10
    assert totals(craton, target) == (20, 20, 0)
    assert craton.value(f"SELECT count(*) FROM '{target}' WHERE ST_X(geometry) = n") == 20
    assert craton.types(f"'{target}'")["n"] == "BIGINT"

    old = contents()
    refused = {"*, 1 AS more": "has no column more", "k, geometry": "which the new rows lack"}
    if target != "c/":
        refused["n, k, ST_Transform(geometry, 3857) AS geometry"] = "EPSG:3857"
    if target not in ["c/", "j/"]:
        refused["n::text AS n, k, geometry"] = "VARCHAR in the new rows"
        refused["n + 0.5 AS n, k, geometry"] = "cannot hold 0.5"
        refused["n, k, ST_SetSRID(geometry, 0) AS geometry"] = "ST_SetSRID"
    for columns, cause in refused.items():
        assert cause in craton.error(append(f"SELECT {columns} FROM ({rows(0, 3)})", target))
        assert contents() == old


def test_the_layout_is_checked(craton):
    craton.run("sql", append(rows(0, 10), "p/"))
    craton.run("sql", append(rows(0, 10), "a/"))
    old = contents()
    assert "partitioned by k" in craton.error(append(rows(0, 1), "p/", " "))
    assert "not partitioned" in craton.error(append(rows(0, 1), "a/", "partition_by k,"))
    assert "option format" in craton.error(append(rows(0, 1), "a/", "format csv,"))
    assert "only a folder or a GeoPackage" in craton.error(append(rows(0, 1), "a.parquet", " "))
    assert craton.value(append(rows(0, 0), "p/")) == 0
    assert contents() == old


@pytest.mark.parametrize("more", ["", ", WRITE_PARTITION_COLUMNS true"])
def test_another_programs_folder_keeps_all_it_holds(craton, duck, more):
    query = "SELECT range AS n, range % 5 AS k FROM range({}, {})"
    duck.sql(f"COPY ({query.format(0, 10)}) TO 'p' (FORMAT parquet, PARTITION_BY (k){more})")
    Path("p/README.md").write_text("mine")
    Path("p/k=1").chmod(0o750)
    old = contents()
    craton.run("sql", append("SELECT value AS n, value % 5 AS k FROM range(10, 20)", "p/"))
    assert old.items() < contents().items()
    assert Path("p/k=1").stat().st_mode & 0o777 == 0o750
    assert totals(craton, "p") == (20, 20, 0)
    assert duck.sql("SELECT count(*) FROM 'p/*/*.parquet' WHERE n % 5 = k").fetchall() == [(20,)]


def test_a_layer_that_gdal_made(craton, plots):
    plots.to_file("a.gpkg", layer="Plots", FID="id")
    craton.run("convert", "a.gpkg", "a.gpkg", "--select=name,big,share,open", "--write=append=true")
    again = pyogrio.read_dataframe("a.gpkg", fid_as_index=True)
    assert list(again.index) == [1, 2, 3, 4, 5, 6]
    assert again[3:].reset_index(drop=True).equals(again[:3].reset_index(drop=True))
    assert len(pyogrio.read_dataframe("a.gpkg", bbox=(1e5, 1e5, 2e5, 2e5))) == 2

    layer = "layer plots,"
    assert "UNIQUE" in craton.error(append("FROM 'a.gpkg'", "a.gpkg", layer))
    several = "SELECT * REPLACE (id + 50 AS id, ST_Multi(geom) AS geom) FROM 'a.gpkg'"
    assert "only Polygon" in craton.error(append(several, "a.gpkg", layer))
    craton.run("sql", append("SELECT * REPLACE (id + 50 AS id) FROM 'a.gpkg'", "a.gpkg", layer))
    assert craton.rows("SELECT count(*), max(id) FROM 'a.gpkg'") == [(12, 56)]

    craton.run("sql", append(rows(0, 2), "a.gpkg", "layer other,"))
    assert [name for name, _ in pyogrio.list_layers("a.gpkg")] == ["Plots", "other"]
    assert "has the layers" in craton.error(append(rows(0, 2), "a.gpkg"))


@pytest.mark.parametrize("target", ATOMIC_TARGETS)
def test_concurrent_appends_lose_nothing(craton, target):
    def script(writer):
        starts = range(writer * 300, writer * 300 + 300, 100)
        return ";".join(append(rows(start, start + 100), target) for start in starts)

    for writer in [craton.start("sql", script(writer)) for writer in range(6)]:
        _, errors = writer.communicate(timeout=200)
        assert writer.returncode == 0, errors
    assert totals(craton, target) == (1800, 1800, 0)


@pytest.mark.parametrize("target", ATOMIC_TARGETS)
def test_a_failed_or_killed_append_adds_nothing(craton, target):
    craton.run("sql", append(rows(0, 10), target))
    old = contents()
    assert "by zero" in craton.error(append(rows(0, 30000, "1 / (25000 - value)"), target))
    scattered = rows(0, 99_000, "(random() * 1e15)::bigint")
    assert "cannot write" in craton.fails("sql", append(scattered, target), preexec_fn=fill_disk)
    assert contents() == old
    for ending in [signal.SIGINT, signal.SIGKILL]:
        process = craton.start("sql", append(rows(0, 10**12), target))
        wait_for(lambda: any(Path().glob(".*.craton-draft/files")), process)
        time.sleep(0.2)
        process.send_signal(ending)
        process.communicate()
        assert contents(with_hidden=ending == signal.SIGINT) == old
    craton.run("sql", append(rows(10, 20), target))
    assert totals(craton, target) == (20, 20, 0)


@pytest.mark.parametrize("target", ATOMIC_TARGETS)
def test_a_kill_at_any_moment_leaves_whole_appends(craton, duck, target):
    """Each process appends again and again, so that some kills land within a commit."""
    craton.run("sql", append(rows(0, 10), target))
    delays = random.Random(1)
    for _ in range(6):
        process = craton.start("sql", ";".join([append(rows(0, 10), target)] * 200))
        process.stdout.readline()
        time.sleep(delays.uniform(0, 0.1))
        process.kill()
        process.communicate()
        table = f"ST_Read('{target}')" if target == "a.gpkg" else f"'{target}**/*.parquet'"
        counts = duck.sql(f"SELECT count(*) FROM {table} GROUP BY n").fetchall()
        assert len(counts) == 10 and len(set(counts)) == 1


def test_an_object_store_shows_only_committed_appends(craton, bucket, s3):
    def keys():
        listed = s3.list_objects_v2(Bucket=bucket.removeprefix("s3://"))
        return {found["Key"] for found in listed["Contents"]}

    target, options = f"{bucket}/p/", "partition_by k,"
    for writer in [craton.start("sql", append(rows(n, n + 10), target, options)) for n in [0, 10]]:
        _, errors = writer.communicate(timeout=200)
        assert writer.returncode == 0, errors
    old = keys()
    assert "has no column more" in craton.error(
        append(f"SELECT *, 1 AS more FROM ({rows(0, 1)})", target, options)
    )
    assert keys() == old

    process = craton.start("sql", append(rows(0, 9000), target, f"{options} file_rows 1,"))
    wait_for(lambda: any("k=0" in key for key in keys() - old), process)
    process.kill()
    process.communicate()
    assert totals(craton, target) == (20, 20, 0)
    assert totals(craton, f"{target}k=0/") == (4, 4, 0)
    assert "could overwrite" in craton.error(append(rows(0, 1), f"{bucket}/a.gpkg", " "))
