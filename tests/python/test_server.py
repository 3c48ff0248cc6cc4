"""`craton serve` with psql, psycopg and JDBC. Every file, served or not, is made here."""

import datetime
import decimal
import json
import re
import signal
import subprocess
import threading
from pathlib import Path

import numpy
import openpyxl
import psycopg
import pytest
import rasterio
import shapely
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from endings import contents, wait_for
from serving import error, one

JDBC_DRIVER = "/usr/share/java/postgresql.jar"
ENDLESS = "SELECT sum(i % 7) FROM range(1000000000000) t(i)"
OSLO = shapely.to_wkb(shapely.set_srid(shapely.Point(10.75, 59.9), 4326), True, include_srid=True)


def test_psql_queries_and_describes(serve):
    server = serve()
    script = "SELECT 'a;b' AS é; SELECT geometry FROM 'towns.csv' LIMIT 1"
    assert server.psql(script).split() == f"é a;b (1 row) geometry {OSLO} (1 row)".split()
    listed = server.psql("CREATE VIEW big AS SELECT name FROM towns", "\\d")
    assert "public|big|view" in listed and "public|towns|table" in listed
    described = server.psql("\\d towns")
    assert "people|bigint" in described and "lon|double precision" in described
    assert "towns" in server.psql("\\dt", "\\dn", "\\l")
    assert "towns" in server.psql("SHOW TABLES")


def test_jdbc(serve):
    server = serve()
    client = Path(__file__).with_name("JdbcClient.java")
    command = ["java", "-cp", JDBC_DRIVER, client, f"jdbc:{server.url}", server.password]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    columns = ["name text", "people int8", "lon float8", "lat float8", "geometry geometry"]
    assert done.stdout.splitlines() == [
        "schema public",
        "table towns",
        *(f"column {column}" for column in columns),
        *[f"near Oslo 700000 {OSLO}"] * 7,
        "type int8",
        "inserted 2",
        "key n seen_pkey",
        "index seen_pkey n",
        "time 2031-02-03 04:05:06.0 2031-02-03 Infinity",
        "fetched 24",
        "canceled 57014",
        "valid true",
    ]


def test_values_come_back_as_they_went(serve):
    connection = serve().connect()
    values = [
        *(None, True, 2**62, -0.1, float("inf"), decimal.Decimal("0.05"), b"\0\xff"),
        *("it's", '{"a", b}', [1, None], datetime.date(1899, 12, 31), datetime.time(1, 2, 3)),
        datetime.datetime(2031, 2, 3, 4, 5, 6, 7),
        datetime.datetime(2031, 2, 3, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
        datetime.timedelta(days=2, seconds=5),
    ]
    for value in values:
        assert one(connection, "SELECT %t", value) == (value,)
        assert one(connection, "SELECT %b", value, binary=True) == (value,)


@pytest.mark.parametrize("binary", [False, True])
def test_types_that_postgresql_lacks_keep_their_values(serve, binary):
    tiny, small = "arrow_cast(-5, 'Int8')", "0." + "0" * 32 + "123"
    sql = (
        f"SELECT {tiny}, [{tiny}], arrow_cast(123, 'Decimal128(5, 1)'), '{small}'::decimal(38, 35)"
    )
    assert one(serve().connect(), sql, binary=binary) == (-5, [-5], 123, decimal.Decimal(small))


@pytest.mark.parametrize("binary", [False, True])
def test_times_follow_the_zone_that_the_client_sets(serve, binary):
    connection = serve().connect()
    connection.execute("SET TIME ZONE 'Asia/Tokyo'")
    gaps = "DATE '2031-01-03' - TIMESTAMP '2031-01-01 12:00', NULL::interval"
    sql = f"SELECT t, extract(hour FROM t), {gaps} FROM (SELECT to_timestamp(0) AS t)"
    instant, *rest = one(connection, sql, binary=binary)
    assert instant.isoformat() == "1970-01-01T09:00:00+09:00"
    assert rest == [9, datetime.timedelta(hours=36), None]
    connection.execute("SET TIME ZONE 'Asia/Kolkata'")
    instant, [listed] = one(connection, "SELECT to_timestamp(0), [to_timestamp(0)]", binary=binary)
    assert instant.timestamp() == listed.timestamp() == 0


@pytest.mark.parametrize("binary", [False, True])
def test_decimals_are_sent_with_all_their_digits(serve, binary):
    connection = serve().connect()
    connection.execute("CREATE TABLE fees (amount numeric)")
    for text in ["9000000000000000000.25", "-0.00001", "0", "10000", "0.1234567890123456789"]:
        connection.execute("DELETE FROM fees")
        connection.execute(f"INSERT INTO fees VALUES ({text})")
        sql = "SELECT amount, [amount, NULL] FROM fees"
        amount = decimal.Decimal(text)
        assert one(connection, sql, binary=binary) == (amount, [amount, None])


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_a_local_setting_ends_with_its_transaction(serve, ending):
    connection = serve().connect()
    hour = "SELECT extract(hour FROM to_timestamp(0))"
    connection.execute("BEGIN")
    connection.execute("SET LOCAL TIME ZONE 'Asia/Tokyo'")
    assert one(connection, hour) == (9,)
    connection.execute(ending)
    assert one(connection, hour) == (0,)


def test_a_number_too_long_for_a_parameter_is_not_rounded(serve):
    connection = serve().connect()
    with pytest.raises(psycopg.Error, match="more than 76 digits"):
        one(connection, "SELECT %b", decimal.Decimal("0." + "123" * 26))
    for whole in map(decimal.Decimal, ["0.00", "1.50", "1000000", "1E+3", "0." + "123" * 11]):
        assert one(connection, "SELECT %b, %t", whole, whole) == (whole, whole)


def test_geometry_parameters_and_nested_values(serve):
    connection = serve().connect()
    found = "SELECT name FROM read(%s) WHERE ST_Intersects(geometry, %s) LIMIT %s"
    assert one(connection, found, "towns.csv", OSLO, 1) == ("Oslo",)
    nested = "SELECT [geometry], named_struct('at', geometry), NULL::geometry FROM towns LIMIT 1"
    listed, record, missing = one(connection, nested)
    assert (listed, json.loads(record), missing) == ([OSLO], {"at": OSLO}, None)
    assert one(connection, "SELECT current_user, current_schema()") == ("ann", "public")
    assert one(connection, "SELECT current_setting('server_version_num')") == ("160006",)
    assert "out of range" in error(connection, "SELECT arrow_cast(2000000000, 'Date32')")


def test_describing_a_statement_runs_nothing(serve):
    connection = serve("--allow-writes").connect()
    client = connection.pgconn
    client.prepare(b"copy", b"COPY towns TO 'copy.csv'")
    assert client.describe_prepared(b"copy").nfields == 0
    assert not Path("served/copy.csv").exists()
    client.prepare(b"big", b"SELECT name, people + $1 FROM towns WHERE people > $1")
    described = client.describe_prepared(b"big")
    assert (described.param_type(0), described.ftype(0), described.ftype(1)) == (20, 25, 20)
    assert client.exec_prepared(b"big", [b"300000"]).get_value(0, 1) == b"1000000"


def test_sessions_are_apart_and_outlive_errors(serve):
    server = serve()
    first, second = server.connect(autocommit=False), server.connect()
    first.execute("CREATE TABLE mine AS SELECT 1 AS n; SET craton.index = 'rtree'")
    first.commit()
    first.execute("INSERT INTO mine VALUES (2)")
    with pytest.raises(psycopg.errors.UndefinedColumn, match="HINT:  the columns are n"):
        first.execute("SELECT m FROM mine WHERE n = %s", [1])
    with pytest.raises(psycopg.errors.InFailedSqlTransaction):
        first.execute("SELECT 1")
    first.rollback()
    assert one(first, "SELECT sum(n) FROM mine") == (1,)
    assert "not found" in error(second, "SELECT n FROM mine")
    assert [one(it, "SHOW craton.index")[1] for it in (first, second)] == ["rtree", "auto"]


def test_cancel_and_timeout(serve):
    connection = serve("--threads", 1).connect()
    timer = threading.Timer(1, connection.cancel)
    timer.start()
    assert "user request" in error(connection, ENDLESS)
    timer.join()
    with pytest.raises(psycopg.errors.QueryCanceled):
        for (row,) in connection.cursor().stream("SELECT * FROM range(1000000000000)"):
            if row == 10:
                connection.cancel()
    connection.execute("SET statement_timeout = '300ms'")
    assert "statement timeout" in error(connection, ENDLESS)
    connection.execute("RESET statement_timeout")
    assert one(connection, "SELECT 1") == (1,)


def test_a_password_is_always_needed(craton, serve):
    made = serve()
    assert len(made.password) >= 20
    for password in ("", "wrong"):
        with pytest.raises(psycopg.OperationalError, match="password"):
            made.connect(password=password)
    craton.env["CRATON_PASSWORD"] = "sesame"
    given = serve()
    assert given.password is None
    assert one(given.connect(password="sesame"), "SELECT 1") == (1,)
    assert "password is empty" in craton.fails("serve", "served", "--password", "")


def write_certificate():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    Path("cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    Path("key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))


def test_tls(craton, serve):
    assert "needs TLS" in craton.fails("serve", "served", "--listen", "0.0.0.0:0")
    write_certificate()
    files = ("--certificate", "cert.pem", "--key", "key.pem")
    server = serve(*files)
    assert one(server.connect(sslmode="verify-ca", sslrootcert="cert.pem"), "SELECT 1") == (1,)
    with pytest.raises(psycopg.OperationalError, match="needs TLS"):
        server.connect(sslmode="disable")
    assert "clients could read this key" in craton.fails("serve", ".", *files)
    Path("cert.pem").write_text("damaged")
    assert "cert.pem" in craton.fails("serve", "served", *files)


def write_raster(path):
    place = rasterio.Affine(1, 0, 0, 0, -1, 2)
    with rasterio.open(path, "w", "GTiff", 2, 2, 1, dtype="uint8", transform=place) as raster:
        raster.write(numpy.full((1, 2, 2), 7, "uint8"))


def test_clients_read_only_within_the_folder(craton, serve):
    private = craton.folder / "served-not"
    private.mkdir()
    (private / "secret.csv").write_text("word\nhidden\n")
    write_raster(private / "secret.tif")
    write_raster("served/open.tif")
    Path("served/door").symlink_to(private)
    Path("served/box").mkdir()
    Path("served/box/link.csv").symlink_to(private / "secret.csv")
    Path("served/alias.csv").symlink_to("towns.csv")
    craton.run("convert", "served/towns.csv", "served/parts.shp")
    craton.run("convert", "served/towns.csv", "served/zipped.zip")
    Path("served/parts.dbf").rename(private / "parts.dbf")
    Path("served/parts.dbf").symlink_to(private / "parts.dbf")
    connection = serve().connect()

    for path in ("alias.csv", "*s.csv", "zipped.zip", craton.folder / "served/towns.csv"):
        assert one(connection, f"SELECT max(name) FROM '{path}'") == ("Oslo",)
    assert one(connection, "SELECT value FROM polygonize('open.tif')") == (7,)
    outside = [
        *(private / "secret.csv", private / "absent.csv", "../served-not/secret.csv"),
        *("door/secret.csv", "door/*.csv", "*/s*.csv", "box", "parts.shp"),
        f"/vsisubfile/0,{private}/secret.tif",
    ]
    for path in outside:
        assert "outside the folder" in error(connection, f"SELECT * FROM '{path}'"), path
    assert "secret" not in error(connection, "SELECT * FROM 'door/*'")
    for sql in (
        "SELECT * FROM polygonize('door/secret.tif')",
        "SELECT RS_Value('door/secret.tif', ST_Point(1, 1))",
        "SELECT * FROM jobs('door')",
    ):
        assert "outside the folder" in error(connection, sql), sql
    assert "hidden names" in error(connection, "SELECT * FROM '.*/served-not/*.csv'")
    assert "no URL" in error(connection, f"SELECT * FROM '{private.as_uri()}/secret.csv'")


def test_nothing_else_names_files(craton, serve):
    write_raster("secret.tif")
    Path("served/view.vrt").write_text(
        '<VRTDataset rasterXSize="2" rasterYSize="2"><VRTRasterBand dataType="Byte" band="1">'
        f"<SimpleSource><SourceFilename>{craton.folder}/secret.tif</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )
    assert craton.value("SELECT value FROM polygonize('served/view.vrt')") == 7
    connection = serve().connect()
    assert "does not read" in error(connection, "SELECT * FROM polygonize('view.vrt')")
    write_raster("served/masked.tif")
    Path("served/masked.tif.msk").symlink_to(craton.folder / "secret.tif")
    assert "outside the folder" in error(connection, "SELECT * FROM polygonize('masked.tif')")

    project = "SELECT ST_X(ST_Transform(ST_Point(0, 0, 4326), '{}'))"
    assert one(connection, project.format("+proj=merc +ellps=WGS84 +x_0=5")) == (5,)
    for crs in (f"+init={craton.folder}/a:1", f"+proj=longlat +nadgrids={craton.folder}/a.gsb"):
        assert "names a file" in error(connection, project.format(crs))
    external = f"CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{craton.folder}/a.csv'"
    assert "not supported" in error(connection, external)
    spill = f"SET datafusion.runtime.temp_directory = '{craton.folder}'"
    assert "server's own" in error(connection, spill)
    for sql in (f"EXPLAIN ANALYZE {spill}", f"PREPARE p AS {spill}"):
        assert "not supported" in error(connection, sql)


def test_clients_write_only_if_allowed(craton, serve):
    rejects = "SELECT * FROM read('towns.csv', on_error => 'skip', rejects => '{}')"
    reader = serve().connect()
    for sql in ("COPY towns TO 'a.parquet'", "COPY towns TO 'a/'", rejects.format("a.csv")):
        assert "read-only" in error(reader, sql)
    assert [path.name for path in Path("served").iterdir()] == ["towns.csv"]

    Path("served/door").symlink_to(craton.folder)
    Path("served/dangling.csv").symlink_to(craton.folder / "a.csv")
    writer = serve("--allow-writes").connect()
    for name in ("new/a.gpkg", "a.shp", "parts/"):
        assert writer.execute(f"COPY towns TO '{name}'").rowcount == 2
        assert one(reader, f"SELECT count(*) FROM '{name}'") == (2,)
    for path in ("../a.csv", "door/a.csv", "dangling.csv", "new/x/../../../a.csv"):
        assert "being served" in error(writer, f"COPY towns TO '{path}'"), path
    assert "being served" in error(writer, rejects.format("../a.csv"))
    assert [path.name for path in craton.folder.iterdir()] == ["served"]


def test_the_served_folder_itself_cannot_be_replaced(serve):
    Path("served/towns.csv").unlink()
    assert "being served" in error(serve("--allow-writes").connect(), "COPY (SELECT 1) TO './'")


def test_ctrl_c_ends_the_server_amid_a_write(serve):
    server, old = serve("--allow-writes"), contents("served")
    with server.connect() as connection:
        connection.pgconn.send_query(f"COPY ({ENDLESS}) TO 'towns.csv'".encode())
        wait_for(lambda: any(Path("served").glob(".*")), server.process)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(timeout=20) == 130
        connection.close()
    assert contents("served") == old


def test_workbooks_and_json_of_any_kind_are_tables(serve):
    book = openpyxl.Workbook()
    for row in (["name", "day"], ["Mill", datetime.date(2031, 3, 4)]):
        book.active.append(row)
    book.save("served/shops.xlsx")
    Path("served/events.jsonl").write_text('{"n": 1}\n')
    Path("served/masts.json").write_text('{"features": [{"attributes": {"n": 2}}]}')
    mast = {"type": "Point", "coordinates": [0, 0], "properties": {"n": 3}}
    plots = {"plots": {"type": "GeometryCollection", "geometries": [mast]}}
    Path("served/plots.json").write_text(
        json.dumps({"type": "Topology", "objects": plots, "arcs": []})
    )
    query = "SELECT day, events.n, masts.n, plots.n FROM shops, events, masts, plots"
    assert one(serve().connect(), query) == (datetime.date(2031, 3, 4), 1, 2, 3)


def test_each_statement_is_logged_without_its_text(serve):
    server = serve()
    with server.connect() as connection:
        connection.execute("SELECT 'sesame' FROM towns")
        connection.execute("SELECT name FROM towns WHERE name = %s", ["Oslo"])
        assert "sesame" in error(connection, "SELECT sesame FROM towns")
        error(connection, "SELEKT 'sesame'")
    lines = [server.process.stderr.readline() for _ in range(4)]
    assert "sesame" not in "".join(lines)
    pattern = r"query: at=\S+Z client=127.0.0.1:\d+ milliseconds=\d+ rows=(\d+) error=(\w+)\n"
    entries = [re.fullmatch(pattern, line).groups() for line in lines]
    assert entries[:2] == [("2", "none"), ("1", "none")]
    assert entries[2][1].startswith("42") and entries[3] == ("0", "42601")


def test_a_statement_that_is_too_deep_is_refused(serve):
    with serve().connect() as connection:
        for sql in [
            "SELECT " + "+".join(["1"] * 300_000),
            "SELECT 1 FROM towns WHERE " + " OR ".join(["people = 1"] * 100_000),
            " UNION ALL ".join(["SELECT 1"] * 50_000),
            "SELECT " + "+".join(["1"] * 300_000) + " FROM pg_catalog.pg_type",
        ]:
            assert "chains more than 5000" in error(connection, sql)
        assert one(connection, "SELECT " + "+".join(["1"] * 200)) == (200,)
