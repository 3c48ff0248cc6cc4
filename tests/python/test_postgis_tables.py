"""Reading and writing the tables of a real PostGIS, which is reached over TLS with a password."""

import datetime
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import geopandas
import psycopg
import pytest
import shapely
from differential.answers import Failure
from differential.servers import NOBODY, Craton, find_programs

PASSWORD = "s3cr:et/p@ss"
ENCODED_PASSWORD = "s3cr:et%2Fp@ss"
EVERY_TYPE = r"""
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE TABLE kinds (id int, b bool, s smallint, l bigint, r real, d float8, n numeric(12, 3),
  wide numeric(60, 20), free numeric, t text, v varchar(9), bytes bytea, day date, clock time,
  at timestamp, instant timestamptz, span interval, j json, jb jsonb, ints int[], texts text[],
  prices numeric(6, 2)[], docs jsonb[], p positive, u uuid, m mood, moods mood[], ip inet,
  c char(4), g geometry(MultiPolygonZ, 27700), any_shape geometry, globe geography);
INSERT INTO kinds VALUES
 (1, true, -32768, 9007199254740993, 1.1, 0.1::float8 + 0.2, -123456789.012,
  1234567890123456789012345678901234567890.00000000000000000001, 0.0000000000000000015,
  E'Å "x"\\\n\t', '00420', '\x00ff', '0044-03-15 BC', '23:59:59.999999',
  '9999-12-31 23:59:59.000001', '1969-07-20 20:17:40.5+05:30', '1 year -2 days 03:04:05.000006',
  '{"b": 1,  "a": 1.50}', '{"b": [1, null], "a": 1.50}', '{1,NULL,3}', '{"a,b",NULL,""}',
  '{0.01,-9999.99}', '{"{}","1"}', 7,
  'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'high', '{low,high}', '10.0.0.0/8', 'ab',
  'SRID=27700;MULTIPOLYGON Z (((0 0 1, 9 0 2, 0.1 9 3, 0 0 1)))', 'SRID=3857;POINT M (1 2 3)',
  'LINESTRING(170 0, -170 1)'),
 (2, false, 0, 0, 'NaN', '-Infinity', 0, 0, 100000000, '', '', '', '2000-01-01', '00:00',
  '2000-01-01', '2000-01-01Z', '0', 'null', 'null', '{}', '{}', '{}', '{}', 1,
  NULL, 'low', '{}', NULL, '',
  'SRID=27700;MULTIPOLYGON Z EMPTY', 'SRID=3857;GEOMETRYCOLLECTION(POINT EMPTY)', 'POINT EMPTY');
INSERT INTO kinds (id) VALUES (3);
"""


class Server:
    """PostgreSQL on loopback, with a self-signed certificate made as its manual says."""

    def __init__(self):
        programs = find_programs()
        self.home = home = Path(tempfile.mkdtemp(prefix="postgis-"))
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        options = {"cwd": home, "env": env | {"PGDATA": f"{home}/data"}}
        if os.geteuid() == 0:
            os.chown(home, NOBODY, NOBODY)
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        quiet = {"check": True, "capture_output": True, **options}
        setup = "--no-sync --locale=C.UTF-8 --auth-local=trust --auth-host=scram-sha-256 -U ann"
        subprocess.run([programs / "initdb", *setup.split()], **quiet)
        for name in ["server", "other"]:
            request = f"""openssl req -new -x509 -days 2 -nodes -subj /CN={name}
                -out data/{name}.crt -keyout data/{name}.key -addext subjectAltName=IP:127.0.0.1"""
            subprocess.run(request.split(), **quiet)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        settings = f"--listen_addresses=127.0.0.1 --port={self.port} --ssl=on --fsync=off --jit=off"
        command = [programs / "postgres", *settings.split(), "-k", home]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **options)
        while True:
            try:
                self.admin = self.connect("template1")
                break
            except psycopg.OperationalError:
                assert self.process.poll() is None
                time.sleep(0.05)
        self.admin.execute(f"ALTER USER ann PASSWORD '{PASSWORD}'; CREATE EXTENSION postgis")

    def connect(self, database):
        where = {"host": str(self.home), "port": self.port, "user": "ann", "dbname": database}
        return psycopg.connect(**where, autocommit=True, prepare_threshold=None)


class Database:
    def __init__(self, server):
        self.name = f"gis_{uuid.uuid4().hex}"
        server.admin.execute(f"CREATE DATABASE {self.name}")
        self.server = server
        self.connection = server.connect(self.name)
        self.location = f"127.0.0.1:{server.port}/{self.name}"
        self.url = f"postgresql://ann:{ENCODED_PASSWORD}@{self.location}"

    def run(self, sql):
        self.connection.execute(sql)

    def rows(self, sql):
        return self.connection.execute(sql).fetchall()

    def table(self, name, more=""):
        return f"read('{self.url}', table => '{name}'{more})"

    def copy(self, query, options):
        return f"COPY ({query}) TO '{self.url}' ({options})"

    def wait_for(self, condition):
        deadline = time.monotonic() + 60
        while self.rows(f"SELECT {condition}") != [(True,)]:
            assert time.monotonic() < deadline, condition
            time.sleep(0.05)


@pytest.fixture(scope="module")
def server():
    server = Server()
    yield server
    server.process.send_signal(signal.SIGQUIT)
    server.process.wait()
    shutil.rmtree(server.home)


@pytest.fixture
def db(server, craton):
    craton.env = {name: value for name, value in craton.env.items() if not name.startswith("PG")}
    database = Database(server)
    yield database
    database.connection.close()


def test_a_round_trip_keeps_every_value(craton, db):
    db.run(EVERY_TYPE + "CREATE TABLE same (LIKE kinds)")
    everything = f"SELECT * FROM {db.table('kinds')}"
    craton.run("sql", db.copy(everything, "table 'made'"))
    craton.run("sql", db.copy(everything, "table 'same', mode 'append'"))
    names = [column.name for column in db.connection.execute("TABLE kinds").description]
    texts = f"SELECT {', '.join(f'{name}::text' for name in names)} FROM"
    expected = db.rows(f"{texts} kinds ORDER BY id")
    assert db.rows(f"{texts} made ORDER BY id") == expected
    assert db.rows(f"{texts} same ORDER BY id") == expected
    declared = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attnum > 0"
    [before, after] = (
        dict(db.rows(f"{declared} AND attrelid = '{t}'::regclass")) for t in ["kinds", "made"]
    )
    assert {name for name in names if before[name] != after[name]} == {
        *"v p u m moods ip c globe".split()
    }


def test_values_mean_what_they_do_in_postgresql(craton, db):
    db.run(EVERY_TYPE + f"ALTER DATABASE {db.name} SET timezone = 'Asia/Kolkata'")
    db.run("SET timezone = 'UTC'")
    values = """s; l; n; free; t; encode(bytes, 'hex'); day - DATE '2000-01-01'; clock; at; instant;
        span; j; jb; jb->'b'->>0; ints[3]; texts[1]; prices[2]; m; c; ST_AsEWKT(g);
        ST_SRID(any_shape); round(ST_Length(globe))::bigint"""
    texts = [f"({value})::text" for value in values.split(";")]
    select = f"SELECT {', '.join(f'{text} AS c{i}' for i, text in enumerate(texts))} FROM"
    assert craton.rows(f"{select} {db.table('kinds')} ORDER BY id") == db.rows(
        f"{select} kinds ORDER BY id"
    )


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("'infinity'::date", "infinite"),
        ("'-infinity'::timestamptz", "infinite"),
        ("'NaN'::numeric", "NaN"),
        ("1 / 3.0", "more digits"),
        ("'{{1},{2}}'::int[]", "dimensions"),
        ("'[0:1]={1,2}'::int[]", "start at 1"),
        ("unnest(ARRAY['SRID=4326;POINT(1 2)', 'POINT(1 2)']::geometry[])", "SRID 0"),
        ("'CIRCULARSTRING(0 0, 1 1, 2 0)'::geometry", "curve"),
    ],
)
def test_a_value_that_cannot_be_held_is_an_error(craton, db, value, cause):
    db.run(f"CREATE TABLE odd AS SELECT {value} AS x")
    error = craton.error(f"SELECT * FROM {db.table('odd')}")
    assert "column x" in error and cause in error


def test_a_free_numeric_can_be_read_as_a_double_or_text(craton, db):
    db.run("CREATE TABLE third AS SELECT 1 / 3.0 AS x")
    assert craton.value(f"FROM {db.table('third', ', numeric => ' + repr('double'))}") == 1 / 3
    assert (
        craton.value(f"FROM {db.table('third', ', numeric => ' + repr('text'))}") == "0." + "3" * 20
    )


def test_filters_are_pushed_down_and_change_no_answer(craton, db):
    db.run("""
        CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE t AS SELECT i AS id, (i % 5)::smallint AS s, (i / 10.0)::real AS r,
          i / 4.0::float8 AS d, (i / 8.0)::numeric(9, 3) AS n, nullif(i % 3, 2) = 1 AS b,
          DATE '2020-01-01' + i AS day, TIMESTAMPTZ '2020-01-01Z' + i * INTERVAL '1.5 s' AS at,
          (ARRAY['a', 'A', 'b', 'é', 'it''s', 'x\\y', NULL])[i % 7 + 1] COLLATE loose AS "a ""name",
          md5(i::text)::uuid AS u, ST_Point(i % 20, i / 20, 4326)::geometry(Point, 4326) AS g
        FROM generate_series(1, 400) i;
        CREATE INDEX ON t USING gist (g)""")
    name = '"a ""name"'
    conditions = [
        *["id < 9", "9 >= id", "s IN (1, 2, 3, 4) AND id > 390", "NOT (s = 1 OR b)", "b IS NULL"],
        *["r = 0.3", "d > 99.5", "id > 7.5::float8", "n = 0.125", "u > 'f'"],
        *["day BETWEEN '2020-02-01' AND '2020-02-03'", "at <= '2020-01-01 00:00:04.5Z'"],
        *[f"{name} = 'a'", f"{name} <> 'a'", f"{name} > 'Z'", f"{name} LIKE '_t%s'"],
        f"{name} NOT IN ('a', 'it''s', 'x\\y', 'é')",
        "ST_Intersects(g, ST_MakeEnvelope(2, 2, 4, 4, 4326))",
        "ST_DWithin(g, 'POINT(5 5)', 1)",
        "g && ST_MakeEnvelope(2, 2, 4, 4, 4326)",
    ]
    script = f"CREATE TABLE whole AS FROM {db.table('t')};"
    for condition in conditions:
        ids = f"SELECT array_agg(id ORDER BY id) FROM {{}} WHERE {condition}"
        script += (
            f"SELECT ({ids.format(db.table('t'))}) AS pushed, ({ids.format('whole')}) AS plain;"
        )
    results = [record for record in craton.records(script) if "pushed" in record]
    for condition, record in zip(conditions, results, strict=True):
        assert record["pushed"] == record["plain"] and 0 < len(record["plain"]) < 400, condition
    plans = "".join(f"EXPLAIN SELECT id FROM {db.table('t')} WHERE {it};" for it in conditions)
    scans = str(craton.rows(plans)).split("PostgisScanExec")[1:]
    for condition, scan in zip(conditions, scans, strict=True):
        assert '"t" WHERE' in scan.partition("\\n")[0], condition
    assert 'sql=SELECT "s" FROM "public"."t" LIMIT 3' in str(
        craton.rows(f"EXPLAIN SELECT s FROM {db.table('t')} LIMIT 3")
    )
    assert craton.value(f"SELECT count(*) FROM {db.table('t')}") == 400


def test_a_large_table_is_read_in_parallel_within_one_snapshot(craton, db):
    db.run("""CREATE TABLE accounts WITH (fillfactor = 10) AS
        SELECT i AS id, 0 AS balance, repeat('x', 500) AS pad FROM generate_series(1, 4200) i""")
    total = f"SELECT count(*) AS n, sum(balance) AS total FROM {db.table('accounts')};"
    assert (
        "connections=4"
        in craton.run("sql", "--threads", 4, "--format", "jsonl", f"EXPLAIN {total}").stdout
    )
    process = craton.start("sql", "--threads", 4, "--format", "jsonl", total * 6)
    while process.poll() is None:
        db.run("UPDATE accounts SET balance = balance + sign(id - 2) WHERE id IN (1, 4200)")
    assert process.communicate()[0].split() == ['{"n":4200,"total":0}'] * 6


def test_a_query_is_read_and_can_change_nothing(craton, db, make_cluster):
    db.run("CREATE SEQUENCE counter; CREATE TABLE t AS SELECT 1 AS a")
    query = f"read('{db.url}', query => $q${{}}$q$)"
    points = query.format(
        "SELECT i, ST_Point(i, 0, 3857) AS g FROM generate_series(1, 3) i -- all;"
    )
    sql = f"SELECT sum(ST_X(g)) AS x, max(ST_SRID(g)) AS srid FROM {points} WHERE i > 1"
    assert craton.rows(sql) == make_cluster().rows(sql) == [(5, 3857)]
    assert "read-only" in craton.error("FROM " + query.format("SELECT nextval('counter')"))
    assert "multiple commands" in craton.error(
        "FROM " + query.format("SELECT 1) x; COMMIT; DROP TABLE t; SELECT (1")
    )
    assert "its tables are t" in craton.error(f"FROM '{db.url}'")
    assert "no table s" in craton.error(f"FROM {db.table('s')}")


def test_names_stay_names(craton, db):
    table = 'Odd "one"; DROP TABLE x --'
    craton.run("sql", db.copy("""SELECT 1 AS "a"", b", 2 AS "Select" """, f"table '{table}'"))
    assert db.rows("SELECT relname FROM pg_stat_user_tables WHERE relname LIKE 'O%'") == [(table,)]
    assert craton.records(f"FROM {db.table(table)}") == [{'a", b': 1, "Select": 2}]
    db.run('CREATE SCHEMA gis; CREATE TABLE gis."Roads" AS SELECT 1 AS a')
    assert craton.value(f"FROM {db.table('gis.Roads')}") == 1
    assert "63 bytes" in craton.error(db.copy(f"SELECT 1 AS {'n' * 64}", "table 't'"))


def test_a_new_table_has_its_kind_of_geometry_its_key_and_an_index(craton, db, plots):
    plots.to_parquet("plots.parquet")
    craton.run("sql", db.copy("FROM 'plots.parquet'", "table 'plots', primary_key 'share'"))
    assert db.rows("SELECT type, srid FROM geometry_columns") == [("POLYGON", 27700)]
    indexes = db.rows("SELECT indexdef FROM pg_indexes WHERE tablename = 'plots' ORDER BY 1")
    assert [index.partition("USING ")[2] for (index,) in indexes] == [
        "gist (geometry)",
        "btree (share)",
    ]
    rows = db.rows("SELECT name, big, ST_AsBinary(geometry) FROM plots")
    assert [row[:2] for row in rows] == [('Å "b", c', 2**53 + 1), ("00420", -7), (None, None)]
    assert list(shapely.from_wkb([row[2] for row in rows])) == list(plots.geometry)

    late = """SELECT CASE WHEN value < 20000 THEN ST_Point(1, 2, 4326)
        ELSE ST_GeomFromText('{}', 4326) END AS g FROM range(20001)"""
    for last, declared in [
        ("LINESTRING(0 0, 1 1)", "geometry(Geometry,4326)"),
        ("POINT Z (0 0 0)", "geometry"),
    ]:
        craton.run(
            "sql", db.copy(late.format(last), "table 'mixed', mode 'replace', spatial_index false")
        )
        found = "SELECT format_type(atttypid, atttypmod), (SELECT count(g) FROM mixed)"
        found += " FROM pg_attribute"
        assert db.rows(f"{found} WHERE attrelid = 'mixed'::regclass AND attname = 'g'") == [
            (declared, 20001)
        ]


def test_convert_loads_and_exports(craton, db, plots):
    plots.to_file("plots.gpkg")
    load = ["convert", "plots.gpkg", db.url, "--write", "table=plots"]
    assert "left as it was" in craton.fails(*load[:2], "missing.gpkg", *load[2:])
    assert "s3cr" not in craton.run(*load).stderr
    craton.run("convert", db.url, "{stem}.parquet", "--service", "table=plots")
    back = geopandas.read_parquet("plots.parquet")
    assert back.crs == plots.crs and list(back.geometry) == list(plots.geometry)


def test_a_crs_that_the_database_lacks_is_added_once_and_read_back(craton, db):
    own = "+proj=laea +lat_0=12 +lon_0=34 +datum=WGS84 +units=m"
    geopandas.GeoDataFrame(geometry=[shapely.Point(0, 0)], crs=own).to_parquet("own.parquet")
    for _ in range(2):
        craton.run("sql", db.copy("FROM 'own.parquet'", "table 'own', mode 'append'"))
    assert db.rows("SELECT count(*) FROM spatial_ref_sys WHERE srid > 900913") == [(1,)]
    centre = "SELECT DISTINCT ST_AsText(ST_Transform(geometry, 4326), 6) FROM"
    assert (
        db.rows(f"{centre} own")
        == craton.rows(f"{centre} {db.table('own')}")
        == [("POINT(34 12)",)]
    )


def test_appending_converts_as_insert_does_and_fills_defaults(craton, db):
    db.run(
        "CREATE TABLE t (id serial, n int, code varchar(3), day date, geom geometry(Point, 4326))"
    )
    row = "SELECT 5::bigint AS \"N\", '{}' AS code, '2031-02-28' AS day, {} AS geometry"
    append = "table 't', mode 'append'"
    craton.run("sql", db.copy(row.format("abc", "ST_Point(1, 2)"), append))
    assert "too long" in craton.error(db.copy(row.format("abcd", "ST_Point(1, 2)"), append))
    assert "cannot mix" in craton.error(db.copy(row.format("a", "ST_Point(1, 2, 3857)"), append))
    assert "no column other" in craton.error(db.copy("SELECT 1 AS other", append))
    expected = (1, 5, "abc", datetime.date(2031, 2, 28), "SRID=4326;POINT(1 2)")
    assert db.rows("SELECT id, n, code, day, ST_AsEWKT(geom) FROM t") == [expected]


def test_types_that_postgresql_lacks_are_widened_or_reported(craton, db):
    row = """SELECT {a: 1, g: ST_Point(1, 2)} AS nested, 18446744073709551615::ubigint AS huge,
        arrow_cast('2020-01-01T00:00:00.000000001', 'Timestamp(Nanosecond, None)') AS fine"""
    assert "column fine lost its nanoseconds" in craton.run("sql", db.copy(row, "table 't'")).stderr
    assert db.rows("SELECT nested, huge FROM t") == [({"a": 1, "g": "POINT(1 2)"}, 2**64 - 1)]


def test_a_write_is_whole_or_nothing(craton, db):
    db.run("CREATE TABLE t AS SELECT 1::bigint AS a")
    failing = "SELECT 1 / (50000 - value) AS a FROM range(60000)"
    endless = "SELECT value AS a FROM range(1000000000000)"
    assert "exists already" in craton.error(db.copy("SELECT 2 AS a", "table 't'"))
    craton.run("sql", "EXPLAIN " + db.copy("SELECT 2 AS a", "table 'planned'"))
    for options in ["table 't', mode 'append'", "table 't', mode 'replace'", "table 'new'"]:
        assert "zero" in craton.error(db.copy(failing, options))
        db.wait_for("count(*) = 0 FROM pg_stat_progress_copy")
        process = craton.start("sql", db.copy(endless, options))
        db.wait_for("max(tuples_processed) > 0 FROM pg_stat_progress_copy")
        process.kill()
        process.communicate()
    assert db.rows("TABLE t") == [(1,)]
    assert db.rows("SELECT relname FROM pg_stat_user_tables ORDER BY 1") == [
        ("spatial_ref_sys",),
        ("t",),
    ]
    craton.run(
        "sql", db.copy(f"SELECT a + 1 AS a FROM {db.table('t')}", "table 't', mode 'replace'")
    )
    assert db.rows("TABLE t") == [(2,)]


def test_the_database_stops_when_the_query_does_and_a_lost_connection_is_an_error(craton, db):
    sleepers = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    sql = f"FROM read('{db.url}', query => 'SELECT pg_sleep(600)::text')"
    process = craton.start("sql", sql)
    db.wait_for(f"count(*) = 1 {sleepers}")
    process.send_signal(signal.SIGINT)
    process.communicate()
    db.wait_for(f"count(*) = 0 {sleepers}")
    process = craton.start("sql", sql)
    db.wait_for(f"bool_or(pg_terminate_backend(pid)) {sleepers}")
    assert "terminating connection" in process.communicate()[1] and process.returncode == 1


def test_libpqs_variables_and_files_complete_an_address(craton, db):
    host = f"127.0.0.1:{db.server.port}"
    one = "FROM read('{}', query => 'SELECT 1')"
    assert "PGPASSWORD" in craton.error(one.format(f"postgresql://ann@{db.location}"))
    passwords = craton.folder / ".pgpass"
    passwords.write_text(f"{host}:*:ann:{PASSWORD.replace(':', chr(92) + ':')}\n")
    assert "chmod 600" in craton.error(one.format(f"postgresql://ann@{db.location}"))
    passwords.chmod(0o600)
    assert craton.value(one.format(f"postgres://ann@{db.location}")) == 1
    service = f"[gis]\nhost={db.server.home}\nport={db.server.port}\nuser=ann\ndbname={db.name}\n"
    (craton.folder / ".pg_service.conf").write_text(service)
    assert craton.value(one.format("postgresql://?service=gis")) == 1
    passwords.unlink()
    craton.env |= {"PGHOST": "127.0.0.1", "PGPORT": str(db.server.port), "PGUSER": "ann"}
    craton.env |= {"PGDATABASE": db.name, "PGPASSWORD": PASSWORD}
    assert craton.value(one.format("postgresql://")) == 1


def test_tls_follows_sslmode(craton, db):
    query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    ssl = f"FROM read('{db.url}?{{}}', query => '{query}')"
    ours, other = (f"sslrootcert={db.server.home}/data/{name}.crt" for name in ["server", "other"])
    misnamed = "host=localhost&hostaddr=127.0.0.1"
    assert craton.value(ssl.format("sslmode=disable")) is False
    for given in [
        "",
        "sslmode=require&channel_binding=require",
        f"sslmode=verify-full&{ours}",
        f"sslmode=verify-ca&{ours}&{misnamed}",
    ]:
        assert craton.value(ssl.format(given)) is True
    for given in [
        f"sslmode=verify-ca&{other}",
        f"sslmode=require&{other}",
        f"sslmode=verify-full&{ours}&{misnamed}",
        "sslrootcert=system",
    ]:
        assert "certificate" in craton.error(ssl.format(given))
    assert "needs sslrootcert" in craton.error(ssl.format("sslmode=verify-full"))


def test_no_password_is_shown(craton, db):
    db.run("CREATE TABLE t AS SELECT 1 AS a")
    url, table = db.url, db.table("t")
    for sql in [
        f"EXPLAIN VERBOSE FROM {table}",
        f"EXPLAIN ANALYZE {db.copy(f'FROM {table}', 'table u')}",
        f"SELECT missing FROM {table}",
        f"SELECT (SELECT a FROM {table}), EXISTS (FROM {table})",
        f"SELECT * FROM {table} '{url}'",
        f"SELECT * FROM read('{url}' table => 't')",
        f"SELECT '{url}'.b FROM '{url}'",
        f"FROM read('{url}', table => 't', format => 'csv')",
        f"FROM read(['{url}', '{url}'])",
        f"FROM {table.replace('et%2F', 'et/')}",
        f"FROM {table.replace('p@ss', 'wrong')}",
        f"FROM {table.replace('postgresql', 'postgis')}",
        f"CREATE VIEW v AS FROM {table}; SELECT * FROM information_schema.views; EXPLAIN FROM v",
        f"COPY {table} TO '{url}' (tabel 't')",
    ]:
        done = craton.attempt("sql", "--format", "jsonl", sql)
        assert "s3cr" not in done.stdout + done.stderr, (sql, done)


def test_the_clients_of_a_server_cannot_reach_a_database(craton, db):
    db.run("CREATE TABLE t AS SELECT 1 AS a")
    served = Craton(os.environ["CRATON"], 60)
    try:
        for sql in [f"SELECT * FROM {db.table('t')}", db.copy("SELECT 1 AS a", "table 'u'")]:
            with pytest.raises(Failure, match="only the files of its own folder"):
                served.client.run(sql)
        assert "s3cr" not in served.log.read_text()
    finally:
        served.close()
