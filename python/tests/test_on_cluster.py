"""Frames, maps and the server on a cluster of real processes."""

import contextlib
import os
import subprocess

import pandas
import psycopg
import pytest

import craton

COMMAND = os.environ["CRATON"]


@pytest.fixture
def start():
    """Starts a command that runs until it is stopped, and gives its standard error."""
    with contextlib.ExitStack() as stack:

        def start(*words):
            member = subprocess.Popen([COMMAND, *words], stderr=subprocess.PIPE, text=True)
            stack.enter_context(member)
            stack.callback(member.terminate)
            return member.stderr

        yield start


def start_cluster(start, *words):
    url = start("scheduler", "--listen", "127.0.0.1:0", *words).readline().split()[1]
    start("worker", "--threads", "2", "--scheduler", url, *words).readline()
    return url


@pytest.fixture
def scheduler(start):
    return start_cluster(start)


def test_frames_give_the_same_rows_there(db, scheduler, scatter, zones, tmp_path):
    scatter(3000).to_parquet(tmp_path / "homes.parquet")
    scatter(900, seed=5).to_parquet(tmp_path / "shops.parquet")

    def results(connection):
        homes, shops = (connection.read(tmp_path / f"{it}.parquet") for it in ("homes", "shops"))
        connection.create_function("twice", lambda numbers: 2 * numbers, "bigint")
        counts = homes.sjoin(zones).groupby("kind").size().assign(size="twice(size)")
        yield counts.sort_values("kind").to_pandas()
        yield (
            homes.spatial_partition(4)
            .groupby("partition")
            .size()
            .sort_values("size")
            .to_pandas()[["size"]]
        )
        lasts = homes.assign(key=homes.id % 7).drop_duplicates("key", keep="last")
        yield shops.assign(key=shops.id % 7).merge(lasts, on="key").to_pandas()
        for memory in ("auto", "32KB"):
            connection.sql("SET craton.join_memory = $1", [memory])
            yield homes.nearest(shops, 3).sort_values(["id_left", "rank"]).to_pandas()

    for there, here in zip(results(craton.connect(cluster=scheduler)), results(db), strict=True):
        pandas.testing.assert_frame_equal(there, here)


def test_a_connection_needs_the_clusters_certificates(start, tmp_path):
    for name in ("ours", "theirs"):
        subprocess.run([COMMAND, "certificates", tmp_path / name], check=True)
    url, query = start_cluster(start, "--tls", tmp_path / "ours"), "SELECT * FROM range(7)"
    assert craton.connect(cluster=url, tls=tmp_path / "ours").sql(query).count() == 7
    with pytest.raises(craton.ExecutionError, match="cannot reach the scheduler"):
        craton.connect(cluster=url, tls=str(tmp_path / "theirs")).sql(query).count()
    with pytest.raises(craton.ExecutionError, match=r"(?s)cannot reach the scheduler.*--tls"):
        craton.connect(cluster=url).sql(query).count()


def test_a_map_is_the_same_picture_there(scheduler, scatter, zones, tmp_path):
    scatter(30_000).to_parquet(tmp_path / "homes.parquet", row_group_size=4000)
    zones.to_parquet(tmp_path / "zones.parquet")

    def draw(*words):
        layers = ["SELECT * FROM 'zones.parquet'", "SELECT geometry FROM 'homes.parquet'"]
        command = [COMMAND, "map", *layers, "-o", "map.png", "--width", "200", *words]
        subprocess.run(command, cwd=tmp_path, check=True)
        return (tmp_path / "map.png").read_bytes()

    assert draw("--cluster", scheduler) == draw()


def test_a_server_runs_its_queries_there_and_keeps_to_its_folder(start, scheduler, zones, tmp_path):
    (tmp_path / "served").mkdir()
    for path in ("served/zones.parquet", "private.parquet"):
        zones.to_parquet(tmp_path / path)
    said = {}
    for line in start(
        "serve", tmp_path / "served", "--listen", "127.0.0.1:0", "--cluster", scheduler
    ):
        kind, said[kind] = line.strip().split(": ", 1)
        if kind == "connect":
            break
    url, query = said["connect"].split()[1], "SELECT count(*) FROM zones WHERE kind = 'park'"
    with psycopg.connect(url, user="ann", password=said["password"], autocommit=True) as client:
        assert client.execute(query).fetchone() == (10,)
        assert "ClusterExec" in str(client.execute(f"EXPLAIN {query}").fetchall())
        assert ("zones",) in client.execute("SELECT tablename FROM pg_tables").fetchall()
        with pytest.raises(psycopg.Error, match="outside the folder"):
            client.execute(f"SELECT * FROM '{tmp_path / 'private.parquet'}'")
