"""Queries that would run for hours end when they are stopped, and hold up nothing meanwhile."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from clusters import finish
from endings import wait_for
from test_cluster import shuffle_files

PAIRS = "range(2000000) a(x), range(2000000) b(y)"
# A line that crosses itself a hundred million times.
SCRIBBLE = "ST_LineFromMultiPoint(ST_GeneratePoints(ST_MakeEnvelope(0, 0, 1, 1), 40000, 1))"
LINES = f"(SELECT ST_Translate({SCRIBBLE}, i, 0) AS g FROM range(2) t(i))"
CROSS_JOIN = f"SELECT sum(x # y) FROM {PAIRS}"
GEOS_CALL = f"SELECT max(ST_NPoints(ST_Node(g))) FROM {LINES}"
ENDLESS = {
    "series": "SELECT sum(i) FROM generate_series(1, 1000000000000000) t(i)",
    "rows of a batch": """SELECT sum(ST_Area(ST_Buffer(ST_Point(i % 90, 0, 4326), '100 m')))
        FROM range(1000000000000) t(i)""",
    "cross join": CROSS_JOIN,
    "nested loop": f"SELECT count(*) FROM {PAIRS} WHERE x # y < 0",
    "hash join": """SELECT count(*) FROM range(300000) a(x) JOIN range(1000000000) b(y)
        ON x / 1000000 = y / 10000000000 AND x # y < 0""",
    "recursion": """WITH RECURSIVE r(n) AS (SELECT 1::bigint UNION ALL SELECT n + 1 FROM r)
        SELECT count(*) FROM r""",
    "regular expression": """SELECT regexp_replace(repeat('ab', 1000000 + i::int),
        '(a|ab)(x|b.*c)?', '', 'g') FROM range(2) t(i)""",
    "call of GEOS": GEOS_CALL,
    "constant": f"SELECT ST_NPoints(ST_Node({SCRIBBLE}))",
    "dissolve": f"SELECT ST_NPoints(ST_Union_Agg(g)) FROM {LINES}",
    "sphere": f"""SELECT ST_Intersection(g::geography, ST_Translate(g, 0.1, 0)::geography)
        FROM {LINES}""",
    "spatial join": """SELECT count(*) FROM range(200000) a(x) JOIN range(1000000000) b(y)
        ON ST_DWithin(ST_Point(x, 0), ST_Point(y % 9, 1), 1e9) AND x # y < 0""",
}


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_until_busy(process):
    before = cpu_seconds(process)
    wait_for(lambda: cpu_seconds(process) > before + 0.6, process)


def wait_until_idle(process):
    """The states of threads tell this however little of the machine the process gets."""

    def is_idle():
        for _ in range(10):
            time.sleep(0.01)
            for thread in Path(f"/proc/{process.pid}/task").iterdir():
                try:
                    if (thread / "stat").read_text().rsplit(") ", 1)[1][0] == "R":
                        return False
                except OSError:
                    return False
        return True

    wait_for(is_idle, process)


@pytest.mark.parametrize("sql", ENDLESS.values(), ids=ENDLESS)
def test_a_cancel_request_ends_the_work_and_others_are_served_meanwhile(serve, sql):
    server = serve("--threads", 2)
    connection = server.connect()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(connection.execute, sql)
        wait_until_busy(server.process)
        assert server.connect().execute("SELECT 1").fetchone() == (1,)
        connection.cancel()
        with pytest.raises(psycopg.errors.QueryCanceled, match="user request"):
            running.result(timeout=120)
    assert connection.execute("SELECT 2").fetchone() == (2,)
    wait_until_idle(server.process)


def test_a_timeout_stops_a_change_before_it_is_made(serve):
    server = serve("--threads", 1)
    connection = server.connect()
    connection.execute("CREATE TEMP TABLE counts AS SELECT 1::bigint AS n")
    connection.execute("SET statement_timeout = '500ms'")
    with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
        connection.execute(f"INSERT INTO counts {GEOS_CALL}")
    wait_until_idle(server.process)
    connection.execute("RESET statement_timeout")
    assert connection.execute("SELECT count(*) FROM counts").fetchone() == (1,)


@pytest.mark.parametrize("sql", [CROSS_JOIN, GEOS_CALL], ids=["cross join", "call of GEOS"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_a_cluster_drops_the_query_of_a_client_that_has_gone(make_cluster, sql, ending):
    cluster = make_cluster(workers=1)
    [worker] = cluster.workers
    client = cluster.start(sql)
    wait_until_busy(worker)
    client.send_signal(ending)
    client.communicate(timeout=60)
    # The worker has one thread, which the first query would hold for hours.
    assert cluster.rows("SELECT count(*) FROM range(5) WHERE value > 1") == [(3,)]
    wait_for(lambda: not shuffle_files(worker))
    wait_until_idle(worker)


def test_a_query_survives_a_worker_that_is_lost_with_its_result(make_cluster):
    cluster = make_cluster(workers=1)
    [first] = cluster.workers
    client = cluster.start("""SELECT i % 30000 AS n, max(random()) AS r FROM range(120000) t(i)
        WHERE ST_Area(ST_Buffer(ST_Point(i, 0), 1, 16)) > 3 GROUP BY 1""")
    wait_for(lambda: shuffle_files(first), client)
    client.send_signal(signal.SIGSTOP)
    try:
        # The scheduler logs the job when it has ended, and its result lies on the one worker.
        assert "error=none" in cluster.scheduler.stderr.readline()
        first.kill()
        second = cluster.add_worker()
    finally:
        client.send_signal(signal.SIGCONT)
    assert sorted(n for n, _ in finish(client)) == list(range(30000))
    assert "error=none" in second.stderr.readline()


def test_rows_that_have_begun_to_come_no_longer_need_their_worker(make_cluster):
    cluster = make_cluster(workers=1)
    client = cluster.start("SELECT i, md5(i::text) FROM range(200000) t(i)")
    assert client.stdout.readline()
    cluster.workers[0].kill()
    assert len(set(client.stdout)) == 199_999
    client.communicate(timeout=60)
    assert client.returncode == 0
