"""`--database`: with DuckDB on the other side, with other processes, and with kills."""

import importlib
import json
import random
import re
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pytest

FIXTURE = Path(__file__).parents[1] / "data" / "database_1"
NAME = "work.ducklake"


class Database:
    def __init__(self, craton, name=NAME):
        self.craton = craton
        self.words = ("--database", name, "sql", "--format", "jsonl")

    def run(self, script):
        return self.craton.run(*self.words, script).stdout

    def rows(self, sql):
        return [tuple(json.loads(line).values()) for line in self.run(sql).splitlines()]

    def error(self, script):
        return self.craton.fails(*self.words, script)

    def start(self, script):
        return self.craton.start(*self.words, script)


@pytest.fixture
def db(craton):
    return Database(craton)


@contextmanager
def in_duckdb(options=""):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        for name in ("spatial", "sqlite_scanner", "ducklake"):
            root = Path(importlib.import_module(f"duckdb_extension_{name}").__file__).parent
            folder = root / "extensions" / f"v{duckdb.__version__}"
            connection.load_extension(str(folder / f"{name}.duckdb_extension"))
        connection.execute(f"ATTACH 'ducklake:sqlite:{NAME}' AS lake {options}; USE lake")
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


def duck_run(script, options=""):
    with in_duckdb(options) as duck:
        duck.execute(script)


def assert_same(db, *queries):
    with in_duckdb() as duck:
        expected = [row for sql in queries for row in duck.execute(sql).fetchall()]
    assert expected
    assert db.rows(";".join(queries)) == expected


def catalog(sql):
    with closing(sqlite3.connect(NAME)) as connection, connection:
        return connection.execute(sql).fetchall()


def test_duckdb_reads_what_craton_wrote(db):
    db.run("""
        CREATE SCHEMA survey;
        CREATE TABLE survey.sites (id serial PRIMARY KEY, name text DEFAULT 'it''s', depth float8,
            price numeric(8, 2), seen timestamptz DEFAULT now(), day date, tags text[], doc jsonb,
            geom geometry(Point, 3857), place geography);
        INSERT INTO survey.sites (name, depth, price, day, tags, doc, geom, place)
        SELECT repeat('é', (value % 90)::int) || value, value / 8.0, value / 4.0,
            DATE '2030-01-01' + value::int,
            ARRAY['a', value::text], '{"k": 1}', ST_Point(value, -value), ST_Point(1,
            value / 10.0)::geography
        FROM range(300);
        INSERT INTO survey.sites (depth) VALUES ('NaN'), (-5);
        DELETE FROM survey.sites WHERE id % 7 = 0;
        UPDATE survey.sites SET price = -price WHERE id % 5 = 0;
        ALTER TABLE survey.sites RENAME COLUMN name TO label;
        ALTER TABLE survey.sites ADD COLUMN grade int;
        INSERT INTO survey.sites (grade) VALUES (3);
        CREATE TABLE "odd/name" AS SELECT {a: value, b: [value]} AS s,
            MAP {'k': value} AS m FROM range(3);
        CREATE VIEW deep (n) AS SELECT id FROM survey.sites WHERE depth > 30;
        COMMENT ON TABLE survey.sites IS 'Bore holes';
    """)
    table = "FROM survey.sites"
    assert_same(
        db,
        f"""SELECT id, label, price::text, day::text, tags, doc ->> 'k', ST_AsText(geom) IS NULL,
            ST_X(geom), ST_Y(place::geometry), grade {table} ORDER BY id""",
        f"SELECT count(*), min(id), max(id) {table}",
        *[
            f"SELECT count(*) {table} WHERE {condition}"
            for condition in (
                "id > 300",
                "depth > 1000",
                "depth < 0",
                "price < 0",
                "grade IS NULL",
                "grade = 3",
                "label > repeat('é', 80)",
                "seen > TIMESTAMP '2020-01-01'",
                "day = DATE '2030-01-02'",
                "ST_Intersects(geom, ST_MakeEnvelope(10, -50, 50, -10))",
            )
        ],
        "SELECT s.a, s.b, m['k'] FROM \"odd/name\" ORDER BY 1",
        "SELECT sum(n) FROM deep",
        f"SELECT count(*) {table} AT (VERSION => 3)",
    )
    with in_duckdb() as duck:
        comments = duck.sql("SELECT comment FROM duckdb_tables() WHERE table_name = 'sites'")
        assert comments.fetchall() == [("Bore holes",)]


def test_craton_reads_what_duckdb_wrote_and_changed(db):
    duck_run(
        """
        CREATE TABLE t (id int NOT NULL, name text, part int, s STRUCT(a int, b text), gone int);
        INSERT INTO t SELECT i, 'n' || i, i % 3, {a: i, b: 'x'}, i FROM range(100) r(i);
        INSERT INTO t VALUES (200, 'inlined', 0, {a: 1, b: 'it''s, {so}'}, 0), (201, NULL, 1,
            NULL, 0);
        DELETE FROM t WHERE id IN (3, 201);
        DELETE FROM t WHERE id BETWEEN 10 AND 30;
        DELETE FROM t WHERE id BETWEEN 40 AND 60;
        ALTER TABLE t RENAME COLUMN name TO swapped;
        ALTER TABLE t DROP COLUMN gone;
        ALTER TABLE t ADD COLUMN name text DEFAULT 'new';
        ALTER TABLE t ALTER COLUMN id TYPE bigint;
        ALTER TABLE t RENAME COLUMN s.a TO first;
        ALTER TABLE t ADD COLUMN s.c int;
        ALTER TABLE t SET PARTITIONED BY (part);
        INSERT INTO t SELECT i, 'p', i % 3, {first: i, b: 'y', c: 5}, 'q' FROM range(300, 350) r(i);
        INSERT INTO t SELECT i, 'p', i % 3, NULL, 'r' FROM range(400, 450) r(i);
        CALL ducklake_merge_adjacent_files('lake', 't');
        UPDATE t SET swapped = 'u' WHERE id BETWEEN 80 AND 310;
        CREATE VIEW "Halves" (half, n) AS SELECT part / 2, count(*)::DOUBLE
            FROM lake.main.t GROUP BY part;
        CREATE TABLE shapes AS SELECT ST_SetCRS(ST_Point(i, 1), 'EPSG:3857') AS g, ST_Point(i,
            2) AS u
            FROM range(20) r(i);
        CREATE TABLE added (a int, b text, k int);
        COPY (SELECT 'x' AS b, 1 AS a, 7 AS k) TO 'outside' (FORMAT parquet, PARTITION_BY (k));
        CALL ducklake_add_data_files('lake', 'added', 'outside/k=7/data_0.parquet',
            hive_partitioning => true);
        """,
        "(DATA_PATH 'lake_data')",
    )
    [(latest,)] = catalog("SELECT max(snapshot_id) FROM ducklake_snapshot")
    assert_same(
        db,
        "SELECT id, swapped, part, s.first, s.b, s.c, name FROM t ORDER BY id",
        "SELECT count(*) FROM t",
        "SELECT count(*) FROM t WHERE name = 'new' AND swapped >= 'n5' AND id < 99",
        "SELECT half, n FROM halves ORDER BY 1",
        "SELECT * FROM added",
        "SELECT sum(ST_X(g) + ST_Y(u)) FROM shapes",
        *[f"SELECT count(*), sum(id) FROM t AT (VERSION => {n})" for n in range(1, latest + 1)],
    )
    assert db.rows("SELECT DISTINCT ST_SRID(g), ST_SRID(u) FROM shapes") == [(3857, 0)]


def test_inlined_values_read_as_those_in_files_do(db):
    row = r"""true, -1::tinyint, 18446744073709551615::ubigint, 0.1::float, 0.1::double + 0.2,
        1.25::decimal(10, 2), DATE '2020-01-02', TIME '01:02:03.5',
            TIMESTAMP '2020-01-02 03:04:05.678',
        TIMESTAMPTZ '2020-01-02 03:04:05+02', 'a\x00b'::blob, '{"a": 1}'::json,
        '550e8400-e29b-41d4-a716-446655440000'::uuid, ['a,b', 'c''d\', NULL, 'NULL', '', ' x',
            '[y'],
        {a: [[1], []], 'b: c': 'x=y'}, MAP {'k=1': 1, 'l': NULL}, ['\xFF''b'::blob]"""
    names = ", ".join(f"c{n}" for n in range(17))
    duck_run(
        f"""CREATE TABLE filed AS SELECT v.* FROM (VALUES ({row})) v({names}), range(20);
        CREATE TABLE inlined AS FROM filed LIMIT 0; INSERT INTO inlined FROM filed LIMIT 1""",
        "(DATA_PATH 'lake_data')",
    )
    assert catalog("SELECT count(*) FROM ducklake_data_file") == [(1,)]
    assert db.run("FROM inlined") == db.run("FROM filed LIMIT 1")


def test_the_two_take_turns_at_changing_one_table(db):
    generator = random.Random(7)
    db.run("CREATE TABLE t AS SELECT value AS id, 0 AS n FROM range(60)")
    model = dict.fromkeys(range(60), 0)
    for turn in range(1, 8):
        low = generator.choice(sorted(model))
        span = generator.choice([2, 25])
        new = range(turn * 100, turn * 100 + span)
        values = ", ".join(f"({key}, 0)" for key in new)
        script = f"""INSERT INTO t (id, n) VALUES {values};
            UPDATE t SET n = n + {turn} WHERE id BETWEEN {low} AND {low + span};
            DELETE FROM t WHERE id % 29 = {turn};"""
        if turn % 3 == 0:
            script += f"ALTER TABLE t ADD COLUMN extra_{turn} int"
        (db.run if turn % 2 else duck_run)(script)
        model |= dict.fromkeys(new, 0)
        model = {k: n + turn * (low <= k <= low + span) for k, n in model.items() if k % 29 != turn}
    assert db.rows("SELECT id, n FROM t ORDER BY id") == sorted(model.items())
    queries = ["SELECT id, n FROM t ORDER BY id", "SELECT count(*) FROM t WHERE id < 50"]
    assert_same(db, *queries, "SELECT count(*) FROM t")
    db.run("VACUUM t; CALL expire_snapshots('0 days')")
    assert_same(db, *queries)
    assert len(list(Path().rglob("*.parquet"))) == 1


def test_every_type_comes_back_as_it_went_in(craton, db):
    query = """SELECT 1::smallint AS a, 'NaN'::real AS b, 1.5::numeric(9, 2) AS c, 'x'::bytea AS d,
        TIME '01:02:03.000004' AS e, INTERVAL '-1 month 2 days -00:00:03.000004' AS f,
        TIMESTAMP '2031-01-02 03:04:05.000006' - TIMESTAMP '2030-01-01' AS g, '[1,  2]'::json AS h,
        '{"b":1,"a":2}'::jsonb AS i, [[1, NULL], []] AS j, {k: ['x']} AS k,
        'SRID=5070;POINT ZM (1 2 3 4)'::geometry AS l, 'LINESTRING EMPTY'::geometry AS m,
        'POINT(179 1)'::geography AS n, TIMESTAMPTZ '2030-01-01 00:00+02' AS o"""
    db.run(f"CREATE TABLE t AS {query}")
    assert db.rows("FROM t") == craton.rows(query)
    assert dict(db.rows("DESCRIBE t")) == craton.types(f"({query})")


def test_a_window_reads_few_row_groups_after_compaction_and_renaming(db):
    db.run("""
        CREATE TABLE t AS SELECT value AS id, ST_Point(value * 7919 % 1000,
            value * 104729 % 997) AS g
            FROM range(270000);
        CLUSTER t; ALTER TABLE t RENAME COLUMN g TO geom; DELETE FROM t WHERE id % 1000 = 0""")
    query = "SELECT count(*) FROM t WHERE ST_Intersects(geom, ST_MakeEnvelope(0, 0, 9, 9))"
    plan = db.run(f"EXPLAIN ANALYZE {query}")
    assert re.search(r"row_groups_pruned=[34]\b", plan), plan
    inside = [n for n in range(270000) if n * 7919 % 1000 <= 9 and n * 104729 % 997 <= 9]
    assert db.rows(query) == [(sum(n % 1000 != 0 for n in inside),)]


def test_an_earlier_snapshot_is_read_by_number_or_by_time(db):
    db.run("CREATE TABLE t AS SELECT 1 AS n; INSERT INTO t VALUES (2); DROP TABLE t")
    assert db.rows("SELECT version FROM snapshots()") == [(0,), (1,), (2,), (3,)]
    time_of_first = "(SELECT time FROM snapshots() WHERE version = 1)"
    both = f"""SELECT new.n FROM t new AT (VERSION => 2)
        WHERE n NOT IN (SELECT t.n FROM t AT (TIMESTAMP => {time_of_first}))"""
    assert db.rows(both) == [(2,)]
    assert "had no table t" in db.error("FROM t AT (VERSION => 3)")
    assert db.rows("CALL expire_snapshots('1 day')") == [(0, 0)]
    assert db.rows("CALL expire_snapshots('0 days')") == [(3, 2)]
    assert "no such snapshot" in db.error("FROM t AT (VERSION => 2)")


def test_a_kill_at_any_moment_leaves_the_last_commit_whole(db):
    db.run("""CREATE TABLE accounts AS SELECT value AS id, 100 AS n FROM range(50);
        CREATE TABLE log (id serial PRIMARY KEY)""")
    transfer = """BEGIN; UPDATE accounts SET n = n - 1 WHERE id = 0; INSERT INTO log DEFAULT VALUES;
        UPDATE accounts SET n = n + 1 WHERE id = 1; COMMIT; SELECT 'committed' AS done;"""
    state = """SELECT sum(n), count(*), max(n) - 100 - (SELECT count(*) FROM log),
        (SELECT count(*) FROM log) FROM accounts"""
    generator = random.Random(3)
    confirmed = 0
    for _ in range(6):
        process = db.start((transfer + "VACUUM accounts;") * 100)
        next(line for line in process.stdout if "committed" in line)
        time.sleep(generator.uniform(0, 0.15))
        process.kill()
        confirmed += 1 + process.communicate()[0].count("committed")
        [(total, rows, unlogged, transfers)] = db.rows(state)
        assert (total, rows, unlogged) == (5000, 50, 0)
        assert transfers >= confirmed
    assert_same(db, state)


def test_processes_that_write_at_once_lose_nothing(db):
    create = """CREATE TABLE IF NOT EXISTS t AS SELECT 0 AS n;
        CREATE TABLE IF NOT EXISTS ids (id serial PRIMARY KEY);"""
    script = create + "UPDATE t SET n = n + 1; INSERT INTO ids DEFAULT VALUES;" * 3
    for process in [db.start(script) for _ in range(4)]:
        _, errors = process.communicate(timeout=200)
        assert process.returncode == 0, errors
    assert db.rows("FROM t; SELECT count(DISTINCT id), max(id) FROM ids") == [(12,), (12, 12)]


def test_what_is_no_database_of_this_version_is_refused_and_left_alone(craton, db):
    db.run("CREATE TABLE t AS SELECT 1 AS n")
    catalog("UPDATE ducklake_tag SET value = replace(value, '\"version\":1', '\"version\":2')")
    assert "version 2 of Craton's tags" in db.error("FROM t")
    catalog("UPDATE ducklake_metadata SET value = '1.1' WHERE key = 'version'")
    assert "it is DuckLake version 1.1" in db.error("FROM t")
    craton.run("sql", "COPY (SELECT ST_Point(1, 2) AS geometry) TO 'a.gpkg'")
    Path("notes.txt").write_text("These are notes, and no database.\n" * 9)
    for name in ("a.gpkg", "notes.txt"):
        before = Path(name).read_bytes()
        assert "not a DuckLake catalog" in Database(craton, name).error("SELECT 1")
        assert Path(name).read_bytes() == before


def test_a_missing_file_is_an_error(db):
    db.run("CREATE TABLE t AS SELECT 1 AS n")
    next(Path().rglob("*.parquet")).unlink()
    assert "the database lists this file, but it is not there" in db.error("SELECT count(*) FROM t")


def test_gdal_keeps_its_own_sqlite(db):
    script = """CREATE TABLE t AS SELECT 7 AS n, ST_Point(1, 2, 4326) AS geometry;
        COPY t TO 'a.gpkg'; INSERT INTO t SELECT n, geometry FROM 'a.gpkg'; SELECT sum(n) FROM t"""
    assert db.rows(script)[-1] == (14,)


def test_the_data_may_be_in_an_object_store(craton, db, bucket, s3):
    create = "CREATE TABLE t AS SELECT value AS id, ST_Point(value, 0, 4326) AS g FROM range(10)"
    craton.run("--database", NAME, "--data-path", f"{bucket}/lake", "sql", create)
    db.run("DELETE FROM t WHERE id < 3; UPDATE t SET id = -id WHERE id = 9")
    assert db.rows("SELECT sum(id), sum(ST_X(g)) FROM t") == [(24, 42)]
    assert not list(Path().rglob("*.parquet"))
    db.run("VACUUM; CALL expire_snapshots('0 days')")
    assert s3.list_objects_v2(Bucket=bucket.removeprefix("s3://"))["KeyCount"] == 1
    assert db.rows("SELECT sum(id) FROM t") == [(24,)]
    assert "its data is in" in craton.fails(
        "--database", NAME, "--data-path", "x", "sql", "SELECT 1"
    )


def test_the_first_stored_format_still_opens(craton):
    """The fixture was made by its `make.sql`. It must never be made again."""
    shutil.copytree(FIXTURE, "moved")
    db = Database(craton, "moved/town.ducklake")
    wells = "SELECT id, label, depth, ST_AsEWKT(geom) FROM wells ORDER BY id"
    assert db.rows(wells) == [
        (1, "north", 12.5, "SRID=25832;POINT(500000 5400000)"),
        (3, "east", 8, None),
    ]
    assert db.rows("SELECT name FROM wells AT (VERSION => 3) ORDER BY id")[1] == ("south",)
    assert db.rows("FROM survey.deep") == [("north",)]
    routes = "SELECT round(ST_Length(path)), took::text, notes ->> 'by', stops FROM survey.routes"
    assert db.rows(routes) == [(111319, "1 day 02:00:00", "bike", [1, 3])]
    assert db.rows("INSERT INTO wells (label) VALUES ('west') RETURNING id, depth") == [(4, 8)]
    assert "two rows would have the key" in db.error("INSERT INTO wells (label) VALUES ('east')")


def test_reading_a_stored_view_writes_no_file(db):
    Path("a.csv").write_text("n\n1\n")
    query = "SELECT * FROM read('a.csv', on_error => 'skip', rejects => 'bad.csv')"
    assert "rejects in a stored view" in db.error(f"CREATE VIEW v AS {query}")
    assert "computed from no table" in db.error(f"CREATE TABLE t (n int DEFAULT ({query}))")
    db.run("CREATE VIEW v AS FROM 'a.csv'")
    catalog(f"""UPDATE ducklake_view SET sql = '{query.replace("'", "''")}'""")
    assert "rejects in a stored view" in db.error("FROM v")
    assert not Path("bad.csv").exists()


def test_a_script_that_ends_in_a_transaction_says_that_it_kept_nothing(craton, db):
    done = craton.run(*db.words, "BEGIN; CREATE TABLE t (n int)")
    assert "rolled back" in done.stderr
    assert db.rows("SELECT count(*) FROM snapshots()") == [(1,)]
