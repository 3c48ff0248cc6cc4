"""The same requests to `craton serve` and to a real PostGIS, which must get the same answers."""

import random
from pathlib import Path

import psycopg
import pytest
from differential.servers import Postgres
from serving import error, one

TABLE = """CREATE TEMP TABLE things (id serial PRIMARY KEY, flag boolean, small smallint, r real,
    f float8, d numeric(9, 3), t text, b bytea, day date, clock time, at timestamp,
    instant timestamptz, span interval, j json, jb jsonb, ns int[], ts text[],
    g geometry(PointZ, 27700), gg geography(Point, 4326))"""
ROWS = r"""INSERT INTO things VALUES (1, true, -3, 1.5, 1e-7, -12.5, E'a\t"b",\\ \n', '\x00ff',
    '1899-12-31', '01:02:03.5', '2031-02-03 04:05:06.000007', '2031-02-03 04:05+02',
    '1 month 2 days 00:00:03', '{"b":  1}', '{"b": 1, "a": [2]}', '{1,NULL}', '{"a b",""}',
    'SRID=27700;POINT(1 2 3)', 'POINT(10 60)');
    INSERT INTO things (id, f, t, ns) VALUES (2, 'Infinity', '', '{}'), (3, 1e15, '\.', NULL)"""


@pytest.fixture(scope="module")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture
def both(serve, postgres):
    place = {"host": postgres.folder.name, "port": 5432, "user": "craton", "dbname": "postgres"}
    with serve().connect() as ours, psycopg.connect(**place, autocommit=True) as theirs:
        for connection in (ours, theirs):
            connection.execute(f"SET TIME ZONE 'Asia/Kolkata'; {TABLE}; {ROWS}")
        yield ours, theirs


def outcome(connection, sql, is_binary=False):
    """The tag, the names and the bytes of the values, or else the SQLSTATE."""
    client = connection.pgconn
    encoded = sql.encode()
    result = (
        client.exec_params(encoded, [], result_format=1) if is_binary else client.exec_(encoded)
    )
    if result.status == psycopg.pq.ExecStatus.FATAL_ERROR:
        return result.error_field(psycopg.pq.DiagnosticField.SQLSTATE)
    columns = range(result.nfields)
    rows = [[result.get_value(row, it) for it in columns] for row in range(result.ntuples)]
    return result.command_status, [result.fname(it) for it in columns], rows


def assert_alike(both, statements, is_binary=False):
    ours, theirs = ([(sql, outcome(it, sql, is_binary)) for sql in statements] for it in both)
    assert [(a, b[1]) for a, b in zip(ours, theirs, strict=True) if a != b] == []


@pytest.mark.parametrize("is_binary", [False, True])
def test_values_have_the_same_bytes(both, is_binary):
    statements = ["SELECT * FROM things ORDER BY id", "SELECT 26::oid, 'r'::\"char\", '(1,2)'::tid"]
    assert_alike(both, statements, is_binary)


def test_columns_have_the_same_types_and_modifiers(both):
    def described(connection):
        names = dict(connection.execute("SELECT oid, typname FROM pg_type"))
        result = connection.pgconn.exec_(b"SELECT * FROM things")
        columns = range(result.nfields)
        return [(names[result.ftype(it)], result.fmod(it), result.ftablecol(it)) for it in columns]

    assert described(both[0]) == described(both[1])


def test_the_catalog_and_its_functions_agree(both):
    own = "'things'::regclass"
    assert_alike(
        both,
        [
            f"""SELECT attname, attnum, format_type(atttypid, atttypmod), attnotnull, attlen
                FROM pg_catalog.pg_attribute WHERE attrelid = {own} AND attnum > 0 ORDER BY 2""",
            f"""SELECT indkey, indkey[0], indkey::text, indexrelid::regclass, indisprimary,
                pg_get_indexdef(indexrelid, 1, true) FROM pg_index WHERE indrelid = {own}""",
            f"SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = {own}",
            """SELECT column_name, data_type, udt_name, numeric_precision, numeric_scale
                FROM information_schema.columns WHERE table_name = 'things'
                ORDER BY ordinal_position""",
            """SELECT t.id, typname, typreceive FROM things t JOIN pg_type ON oid = t.id + 19
                ORDER BY 1""",
            "SELECT postgis_typmod_type(1107482), postgis_typmod_dims(1107482)",
            "SELECT to_regtype('int4[]'), to_regtype('hstore'), to_regclass('none')",
            "SELECT ST_Extent(g), ST_Extent(g)::text, Box3D(ST_Collect(g)), count(*) FROM things",
            "SELECT boolout(flag)::text, array_out(ts)::text, 1 + 1 FROM things ORDER BY id",
            "SELECT set_config('app.name', 'x', false), pg_size_pretty(123456::bigint)",
            "SHOW app.name",
            "SELECT 'none'::regclass",
            "SELECT * FROM none",
        ],
    )


def test_cursors_move_alike(both):
    draw = random.Random(7)
    ways = ["FORWARD {}", "BACKWARD {}", "ABSOLUTE {}", "RELATIVE {}", "{}", "PRIOR", "LAST"]
    counts = [0, 1, 2, -1, -2, 5, 9000, -9000]
    moves = [
        f"{'MOVE' if abs(count) > 5 else 'FETCH'} {draw.choice(ways).format(count)} FROM c"
        for count in draw.choices(counts, k=300)
    ]
    numbers = "SELECT n::int FROM generate_series(1, 17000) n ORDER BY 1"
    script = ["BEGIN", f"DECLARE c BINARY SCROLL CURSOR FOR {numbers}", *moves]
    script += [f"DECLARE held CURSOR WITH HOLD FOR {numbers}", "COMMIT", "FETCH 2 IN held"]
    script += ["FETCH c", "CLOSE ALL", "FETCH held", f"DECLARE c CURSOR FOR {numbers}"]
    script += [
        "BEGIN",
        f"DECLARE undone CURSOR WITH HOLD FOR {numbers}",
        "ROLLBACK",
        "FETCH undone",
    ]
    assert_alike(both, script)


def test_transactions_and_prepared_statements_agree(both):
    count = "SELECT count(*) FROM things"
    script = ["PREPARE p (int) AS INSERT INTO things (id) VALUES ($1) RETURNING id + 1"]
    script += ["EXECUTE p(1)", "EXECUTE p(2 * 5)", "EXECUTE p", "EXECUTE q"]
    script += ["EXECUTE p(11); EXECUTE p(11)", count]
    script += ["BEGIN", "DELETE FROM things", "SAVEPOINT s", "SELECT * FROM none", count]
    script += ["ROLLBACK TO s", count, "EXECUTE p(NULL)", "COMMIT", count]
    script += ["BEGIN READ ONLY", "CREATE TABLE other (n int)", "ROLLBACK"]
    script += ["DEALLOCATE p", "DEALLOCATE p"]
    assert_alike(both, script)


def copied(connection, sql):
    with connection.cursor().copy(sql) as copy:
        return b"".join(map(bytes, copy))


def load(connection, sql, data, step=7):
    with connection.cursor().copy(sql) as copy:
        for start in range(0, len(data), step):
            copy.write(data[start : start + step])


@pytest.mark.parametrize(
    "options",
    [
        "",
        "(FORMAT binary)",
        "WITH CSV HEADER",
        "(FORMAT csv, DELIMITER ';', ESCAPE '\\', NULL 'x')",
    ],
)
def test_copy_writes_and_reads_the_same_bytes(both, options):
    unload = f"COPY (SELECT * FROM things ORDER BY id) TO STDOUT {options}"
    data = copied(both[1], unload)
    assert copied(both[0], unload) == data
    both[0].execute("TRUNCATE things")
    load(both[0], f"COPY things FROM STDIN {options}", data)
    assert copied(both[0], unload) == data


@pytest.mark.parametrize(
    ("options", "pieces"),
    [
        ("", ["a", "\\N", "\\\\", "\\t", "\\101", "\\x4a", "\\q", "é", " ", "\t", "\t", "\n"]),
        ("CSV", ["a", '"', '""', '"x,\n"', "\\", "é", " ", ",", ",", "\n"]),
        ("(FORMAT csv, ESCAPE '\\', FORCE_NULL (a))", ["a", '"', '""', '"\\""', "\\", ",", ","]),
    ],
)
def test_copy_reads_or_refuses_the_same_lines(both, options, pieces):
    def attempt(connection, data):
        connection.execute("BEGIN; CREATE TEMP TABLE pairs (a text, b text)")
        try:
            load(connection, f"COPY pairs FROM STDIN {options}", data, 2)
            return connection.execute("SELECT * FROM pairs").fetchall()
        except psycopg.errors.BadCopyFileFormat:
            return None
        finally:
            connection.execute("ROLLBACK")

    draw = random.Random(3)
    for _ in range(40):
        data = "".join(draw.choices(pieces, k=5)).encode()
        assert attempt(both[0], data) == attempt(both[1], data), data


def test_a_load_that_fails_or_is_abandoned_adds_nothing(serve):
    connection = serve().connect()
    connection.execute("CREATE TABLE numbers (n int)")
    many = b"1\n" * 20000
    with pytest.raises(psycopg.DataError):
        load(connection, "COPY numbers FROM STDIN", many + b"x\n", 9999)
    with pytest.raises(KeyError), connection.cursor().copy("COPY numbers FROM STDIN") as copy:
        copy.write(many)
        raise KeyError
    assert one(connection, "SELECT count(*) FROM numbers") == (0,)
    for change in ["COPY towns FROM STDIN", "DELETE FROM towns", "DROP TABLE towns"]:
        assert "is the file towns.csv" in error(connection, change)


def test_each_row_of_a_file_keeps_its_key(craton, serve):
    rows = "SELECT n, n % 7 AS part, ST_Point(n, 0) AS g FROM range(30000) t(n)"
    craton.run("sql", f"COPY ({rows}) TO 'served/grouped.parquet' (row_group_rows 4000)")
    craton.run("sql", f"COPY ({rows}) TO 'served/parted/' (partition_by 'part')")
    craton.run("sql", f"COPY ({rows}) TO 'served/lines.csv'")
    connection = serve("--threads", 3).connect()
    connection.execute(f"CREATE TABLE stored AS {rows}")
    for table in ["grouped", "parted", "lines", "stored"]:
        keys = dict(connection.execute(f"SELECT n, ctid FROM {table}"))
        assert len(set(keys.values())) == 30000
        some = f"SELECT n, ctid FROM {table} WHERE n > 25000 AND part = 3"
        assert connection.execute(some).fetchall() == [(n, keys[n]) for n in range(25007, 30000, 7)]
        found = connection.execute(f"SELECT * FROM {table} WHERE ctid = %s", [keys[12345]])
        assert [(row[0], len(row)) for row in found] == [(12345, 3)]


def test_the_catalog_follows_the_folder(serve):
    connection = serve().connect()
    listed = "SELECT array_agg(attname ORDER BY attnum) FROM pg_attribute WHERE attnum > 0"
    assert one(connection, listed) == (["name", "people", "lon", "lat", "geometry"],)
    Path("served/towns.csv").write_text("code\n1\n")
    Path("served/broken.parquet").write_text("no")
    assert one(connection, listed) == (["code"],)
    [(plan,)] = connection.execute("EXPLAIN (FORMAT JSON) SELECT 1 FROM range(1) LIMIT 0")
    assert plan[0]["Plan"]["Plan Rows"] == 0
