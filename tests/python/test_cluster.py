"""A cluster of real processes: writes, jobs, lost members and certificates."""

import os
import re
import signal
import socket
import ssl
from pathlib import Path

import geopandas
import numpy as np
import pandas
import pytest
from clusters import finish
from endings import wait_for
from rasters import patches, write_raster

ROWS = 120_000
IN_PARTS = "SET craton.join_memory = '100KB'"
JOIN = """SELECT count(*), sum(p.id * z.id) FROM 'pings.parquet' p JOIN 'zones.parquet' z
    ON ST_DWithin(z.geometry, ST_Point(p.x, p.y), 0.02)"""
# Each row costs enough that a query over all of them is still running when it is disturbed.
SLOW = "SELECT id, ST_Area(ST_Buffer(ST_Point(x, y), 1, 16)) > 3 AS wide FROM 'pings.parquet'"


def shuffle_files(worker, stage="*"):
    """Ballista's folders are named for the job and the stage."""
    return list(worker.scratch.glob(f"craton-scratch-*/*/{stage}/*"))


@pytest.fixture
def tables(craton):
    """Clustered points, a fifth of them at one place, and small zones among them."""
    random = np.random.default_rng(3)
    x, y = random.random((2, ROWS)) ** 4 * 10
    x[::5] = y[::5] = 2.5
    pings = pandas.DataFrame({"id": np.arange(ROWS), "x": x, "y": y})
    pings.to_parquet("pings.parquet", row_group_size=ROWS // 24)
    centres = geopandas.points_from_xy(*random.random((2, 3000)) * 10)
    zones = geopandas.GeoDataFrame({"id": np.arange(3000)}, geometry=centres.buffer(0.05, 4))
    zones.to_parquet("zones.parquet", row_group_size=500)


def test_clustered_rows_are_spread_evenly(craton, make_cluster, tables):
    cluster = make_cluster()
    assert cluster.rows(f"{IN_PARTS}; {JOIN}") == craton.rows(JOIN)
    [(_, plan)] = cluster.rows(f"{IN_PARTS}; EXPLAIN ANALYZE {JOIN}")
    counts = rf"InputExec: input=1, metrics=.output_rows={ROWS}, output_rows_of_fullest_task=(\d+)"
    parts = int(re.search(r"tasks=(\d+).*(\n.*){1,4}mode=Partitioned", plan).group(1))
    assert parts > 1 and int(re.search(counts, plan).group(1)) < 1.5 * ROWS / parts, plan


def test_scans_prune_on_the_workers(craton, make_cluster, tables):
    craton.run("convert", "zones.parquet", "sorted.parquet", "--write", "layout=hilbert",
               "--write", "row_group_rows=100")  # fmt: skip
    craton.run("sql", "SELECT ST_MakeEnvelope(1, 1, 2, 2) AS g", "-o", "one.parquet")
    sql = """SELECT count(*) FROM 'one.parquet' o JOIN 'sorted.parquet' z
        ON ST_Intersects(o.g, z.geometry)"""
    cluster = make_cluster()
    assert cluster.rows(sql) == craton.rows(sql)
    [(_, plan)] = cluster.rows(f"EXPLAIN ANALYZE {sql}")
    assert 0 < int(re.search(r"sorted.parquet.*output_rows=(\d+)", plan).group(1)) < 2000, plan


@pytest.mark.parametrize("in_store", [False, True])
def test_all_workers_write_one_folder(craton, make_cluster, tables, bucket, in_store):
    cluster, target = make_cluster(), f"{bucket}/out/" if in_store else "out/"
    craton.run("convert", "zones.parquet", target, *cluster.flags)
    assert craton.rows(f"SELECT * FROM '{target}'") == craton.rows("SELECT * FROM 'zones.parquet'")
    files = cluster.rows(f"SELECT DISTINCT f FROM read('{target}', source_column => 'f')")
    assert len(files) > 1
    empty = f"COPY (SELECT * FROM 'zones.parquet' WHERE id < 0) TO '{target[:-1]}2/'"
    assert cluster.rows(empty) == [(0,)]
    assert craton.types(f"'{target[:-1]}2/'") == craton.types("'zones.parquet'")


def test_a_failed_write_leaves_the_old_folder(craton, make_cluster, tables):
    cluster = make_cluster()
    cluster.rows("COPY (SELECT 1 AS n) TO 'out/'")
    failing = "COPY (SELECT 1 / (id - 100000) AS n FROM 'pings.parquet') TO 'out/'"
    assert "division by zero" in craton.fails("sql", failing, *cluster.flags)
    assert craton.rows("SELECT * FROM 'out/'") == [(1,)]


def test_a_late_value_that_widens_a_column_plans_again(craton, make_cluster):
    Path("late.csv").write_text(
        "n,text\n" + "1,some text to fill the sample\n" * 200_000 + "0.5,x\n"
    )
    assert make_cluster().rows("SELECT sum(n) FROM 'late.csv'") == [(200_000.5,)]


def test_polygonizing_gives_what_one_process_does(craton, make_cluster):
    for seed, name in enumerate(["a.tif", "b.tif"]):
        write_raster(name, np.stack([patches(seed), patches(seed + 9)]))
    cluster, job = (
        make_cluster(),
        ["polygonize", "a.tif", "b.tif", "--tile-size", "24", "-o", "out"],
    )
    craton.run(*job, *cluster.flags)
    select = "SELECT file, band, value, region, ST_AsText(geometry) FROM"
    expected = sorted(craton.rows(f"{select} polygonize('*.tif')"))
    assert sorted(craton.rows(f"{select} 'out'")) == expected
    assert sorted(cluster.rows(f"{select} polygonize('*.tif', tile_size => 16)")) == expected
    assert craton.rows("SELECT DISTINCT state FROM jobs('out')") == [("done",)]


def test_a_worker_killed_during_a_partitioned_join(craton, make_cluster, tables):
    cluster = make_cluster()
    slow = JOIN.replace("sum(p.id * z.id)", "sum(p.id * ST_NPoints(ST_Buffer(z.geometry, p.x)))")
    client, victim = cluster.start(f"{IN_PARTS}; {slow}"), cluster.workers[0]
    wait_for(lambda: shuffle_files(victim, stage=2), client)
    victim.kill()
    assert client.poll() is None
    assert finish(client) == craton.rows(slow)


def test_a_worker_killed_during_a_write(craton, make_cluster, tables):
    cluster = make_cluster()
    client = cluster.start(f"COPY ({SLOW}) TO 'out/' (file_rows 2000)")
    draft = Path(".out.craton-draft/files")
    wait_for(lambda: len(list(draft.glob("part-*"))) > 3, client)
    cluster.workers[0].kill()
    assert finish(client) == [(ROWS,)]
    assert craton.rows("SELECT count(*), count(DISTINCT id) FROM 'out/'") == [(ROWS, ROWS)]
    assert all(path.suffix == ".parquet" for path in Path("out").iterdir())
    assert not draft.parent.exists()


def test_a_worker_that_joins_midway_gets_work(make_cluster, tables):
    cluster = make_cluster(workers=1)
    client = cluster.start(f"SELECT count(*) FROM ({SLOW}) WHERE wide")
    wait_for(lambda: shuffle_files(cluster.workers[0]), client)
    cluster.workers[0].send_signal(signal.SIGSTOP)
    late = cluster.add_worker()
    wait_for(lambda: shuffle_files(late), client)
    cluster.workers[0].send_signal(signal.SIGCONT)
    assert finish(client) == [(ROWS,)]


def test_ctrl_c_stops_the_workers_too(make_cluster):
    cluster = make_cluster(workers=1)
    client = cluster.start("SELECT sum(value % 7) FROM range(1000000000000000)")
    [worker] = cluster.workers
    wait_for(lambda: shuffle_files(worker), client)
    client.send_signal(signal.SIGINT)
    assert client.communicate(timeout=60)[1] == "error: interrupted\n"
    assert client.returncode == 130
    # The worker has one thread, which the first query would hold for days.
    assert cluster.rows("SELECT count(*) FROM range(5) WHERE value > 1") == [(3,)]
    wait_for(lambda: not shuffle_files(worker))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_members_stop_cleanly_and_are_missed(craton, make_cluster, ending):
    cluster = make_cluster(workers=1)
    [worker], query = cluster.workers, ["sql", "SELECT 1", *cluster.flags]
    craton.run(*query)
    worker.send_signal(ending)
    assert worker.wait(timeout=60) == 0 and not list(worker.scratch.iterdir())
    assert "the cluster has no workers" in craton.fails(*query)
    cluster.scheduler.send_signal(ending)
    assert cluster.scheduler.wait(timeout=60) == 0
    assert "cannot reach the scheduler" in craton.fails(*query)


def test_ctrl_c_stops_a_worker_that_is_busy(make_cluster):
    cluster = make_cluster(workers=1)
    client = cluster.start("SELECT sum(value % 7) FROM range(1000000000000000)")
    [worker] = cluster.workers
    wait_for(lambda: shuffle_files(worker), client)
    worker.send_signal(signal.SIGINT)
    try:
        assert worker.wait(timeout=20) == 0 and not list(worker.scratch.iterdir())
    finally:
        client.kill()
        client.communicate()


def test_a_scheduler_that_dies_ends_the_query(make_cluster):
    cluster = make_cluster(workers=1)
    client = cluster.start("SELECT sum(value % 7) FROM range(1000000000000000)")
    wait_for(lambda: shuffle_files(cluster.workers[0]), client)
    cluster.scheduler.kill()
    assert "the scheduler" in client.communicate(timeout=60)[1] and client.returncode == 1


def test_a_path_that_only_the_client_sees(craton, make_cluster):
    Path("own.csv").write_text("n\n1\n")
    cluster = make_cluster(workers=1)
    with Path("own.csv").open() as file:
        # For each process, this path is its own open file.
        number = os.dup2(file.fileno(), 700)
        sql = f"SELECT * FROM read('/proc/self/fd/{number}', format => 'csv')"
        error = craton.fails("sql", sql, *cluster.flags, pass_fds=[number])
        os.close(number)
    assert "a worker cannot see /proc/self/fd/700" in error


def test_only_those_with_the_certificates_get_in(craton, make_cluster, tables):
    for folder in ["ours", "theirs"]:
        craton.run("certificates", folder)
    assert Path("ours/member.key").stat().st_mode & 0o077 == 0
    assert "exists already" in craton.fails("certificates", "ours")
    cluster = make_cluster("--tls", "ours")
    assert cluster.rows(f"{IN_PARTS}; {JOIN}") == craton.rows(JOIN)

    url = cluster.scheduler.address
    for words in [[url, "--tls", "theirs"], [url], [url.replace("https", "http")]]:
        assert "cannot reach" in craton.fails("sql", "SELECT 1", "--cluster", *words)
        assert "cannot reach" in craton.fails("worker", "--scheduler", *words)

    def greeting(member, folder):
        context = ssl.create_default_context(cafile="ours/authority.pem")
        context.verify_flags = ssl.VERIFY_DEFAULT
        context.set_alpn_protocols(["h2"])
        if folder:
            context.load_cert_chain(f"{folder}/member.pem", f"{folder}/member.key")
        plain = socket.create_connection(("127.0.0.1", int(member.address.rsplit(":")[-1])), 30)
        with context.wrap_socket(plain, server_hostname="member.craton.invalid") as secure:
            return secure.recv(1)

    for member in cluster.members:
        assert greeting(member, "ours")
        for folder in [None, "theirs"]:
            with pytest.raises(ssl.SSLError):
                greeting(member, folder)


def test_a_cluster_on_loopback_admits_only_its_own_user(craton, make_cluster):
    cluster = make_cluster(workers=1)
    url = cluster.scheduler.address
    for spelling in [url, url.replace("https", "http")]:
        assert "42" in craton.run("sql", "SELECT 6 * 7", "--cluster", spelling).stdout
    assert Path(".craton/cluster/member.key").stat().st_mode & 0o077 == 0

    craton.env["HOME"] = str(craton.folder / "another user")
    assert "cannot reach" in craton.fails("sql", "SELECT 1", "--cluster", url)
    assert "cannot reach" in craton.fails("worker", "--scheduler", url)


def test_members_log_each_query_without_its_text(craton, make_cluster):
    cluster = make_cluster(workers=1)
    assert len(cluster.rows("SELECT value, 'sesame' AS word FROM range(3)")) == 3
    failing = "SELECT ('sesame' || value)::int FROM range(3)"
    assert "sesame" in craton.fails("sql", failing, *cluster.flags)

    logs = []
    for member in cluster.members:
        lines = [member.stderr.readline() for _ in range(2)]
        assert all(line.startswith("query: ") and "sesame" not in line for line in lines)
        entries = [dict(pair.split("=") for pair in line.split()[1:]) for line in lines]
        logs.append(sorted((entry["rows"], entry["error"], entry["job"]) for entry in entries))
    assert [entry[:2] for entry in logs[0]] == [("0", "execution"), ("3", "none")]
    assert logs[1] == logs[0]


def test_any_address_but_loopback_needs_certificates(craton):
    assert "needs certificates" in craton.fails("scheduler", "--listen", "0.0.0.0:0")


def test_the_device_setting_reaches_the_workers(craton, make_cluster, tables):
    cluster, inside = make_cluster(workers=1), "ST_Contains(z.geometry, ST_Point(p.x, p.y))"
    sql = f"SELECT count(*) FROM 'pings.parquet' p JOIN 'zones.parquet' z ON {inside}"
    assert cluster.rows(f"SET craton.device = 'gpu'; {sql}") == craton.rows(sql)
    [(_, plan)] = cluster.rows(f"SET craton.device = 'gpu'; EXPLAIN ANALYZE {sql}")
    assert re.search(rf"rows_on_gpu[^=]*={ROWS}", plan), plan
