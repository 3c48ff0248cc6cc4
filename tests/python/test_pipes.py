"""Standard input, standard output and named pipes, and what `convert` selects."""

import io
import os
import re
import socket
import subprocess
import threading
from pathlib import Path

import geopandas
import pytest
from conftest import BINARY
from servers import Handler, serving
from serving import error

POINTS = "SELECT value AS n, 'p' || value AS name, ST_Point(value % 360 - 180, 1, 4326) AS geometry"
ROWS = f"{POINTS} FROM range(1000)"
TOTALS = "SELECT count(*), sum(n), sum(ST_X(geometry))"


def piped(craton, *words, data=b""):
    command = [BINARY, *words]
    return subprocess.run(command, input=data, capture_output=True, env=craton.env, timeout=200)


@pytest.mark.parametrize(
    "extension", "parquet orc arrow arrows csv geojson geojsonl zip gpkg fgb kml xlsx".split()
)
def test_every_format_goes_through_a_pipe(craton, extension):
    written = piped(craton, "sql", ROWS, "-o", "-", f"--write=format={extension}")
    assert written.returncode == 0, written.stderr
    assert os.listdir() == []
    converted = piped(craton, "convert", "-", "out.parquet", data=written.stdout)
    assert converted.returncode == 0, converted.stderr
    assert craton.rows(f"{TOTALS} FROM 'out.parquet'") == craton.rows(f"{TOTALS} FROM ({ROWS})")


def test_other_programs_at_both_ends(craton, plots):
    text = plots.to_crs(4326).to_json().encode()
    done = piped(craton, "convert", "-", "-", "--format", "parquet", data=text)
    assert geopandas.read_parquet(io.BytesIO(done.stdout)).geometry.equals(
        plots.to_crs(4326).geometry
    )


def test_standard_input_is_one_table_for_all_statements(craton, make_cluster, tmp_path_factory):
    craton.run("sql", ROWS, "-o", "a.csv.gz")
    flags = make_cluster(workers=1).flags
    craton.env["TMPDIR"] = str(scratch := tmp_path_factory.mktemp("scratch"))
    script = "SELECT count(*) FROM '-' a JOIN '/dev/stdin' b USING (n); SELECT max(n) FROM '-'"
    for more in [[], flags]:
        done = piped(
            craton, "sql", "--format=csv", script, *more, data=Path("a.csv.gz").read_bytes()
        )
        assert done.stdout.split()[1::2] == [b"1000", b"999"], done.stderr
    assert list(scratch.iterdir()) == []


def test_copy_prints_no_count_among_its_rows(craton):
    for target in ["-", "/dev/stdout"]:
        assert craton.run("sql", f"COPY (SELECT 1 AS a) TO '{target}'").stdout == "a\n1\n"
    craton.run("sql", "COPY (SELECT 1 AS a) TO './-' (format csv)")
    assert craton.value("SELECT a FROM read('./-', format => 'csv')") == 1


def test_a_late_value_of_another_type_repeats_no_row(craton):
    lines = [f"{n},{'x' * 60}" for n in range(150_000)]
    for late in [70_001, 149_000]:
        lines[late] = "0.5,y"
    done = piped(craton, "convert", "-", "-", data="\n".join(["n,text", *lines]).encode())
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == 150_001


def test_a_reader_that_leaves_ends_the_query(craton):
    process = craton.start(
        "sql", f"{POINTS} FROM range({10**12})", "-o", "-", "--write=geometry=xy"
    )
    assert process.stdout.readline() == "n,name,longitude,latitude\n"
    process.stdout.close()
    assert process.wait(60) == 0
    assert process.stderr.read() == ""


def test_named_pipes(craton):
    os.mkfifo("pipe.parquet")
    writer = craton.start("sql", ROWS, "-o", "pipe.parquet")
    assert craton.value("SELECT count(*) FROM 'pipe.parquet'") == 1000
    assert writer.communicate() == ("", "")
    os.mkfifo("plain")
    threading.Thread(target=Path("plain").write_text, args=['{"a": 1}\n{"a": 2}\n']).start()
    assert craton.value("SELECT sum(a) FROM 'plain'") == 3
    assert Path("pipe.parquet").is_fifo()


def test_bad_input_is_an_error(craton):
    whole = piped(craton, "sql", ROWS, "-o", "-", "--write=format=parquet").stdout
    for data, cause in [
        (b"", b"nothing came through"),
        (whole[:-9], b"cut off"),
        (b"<html>", b"format"),
    ]:
        done = piped(craton, "convert", "-", "out.parquet", data=data)
        assert done.returncode == 1 and cause in done.stderr and b"stdin" in done.stderr
    for option, cause in [
        ("format=shp", "write a .zip"),
        ("partition_by=n", "cannot be partitioned"),
    ]:
        assert cause in craton.fails("sql", ROWS, "-o", "-", "--write", option)
    assert os.listdir() == []


def test_a_servers_clients_get_no_pipe(serve):
    connection = serve("--allow-writes").connect()
    os.mkfifo("served/pipe.csv")
    for path in ["-", "pipe.csv", "/dev/stdin", "/dev/stdout"]:
        for sql in [f"SELECT * FROM '{path}'", f"COPY (SELECT 1) TO '{path}' (format csv)"]:
            assert re.search("no pipe|being served|data files", error(connection, sql)), sql


def test_convert_selects_rows_and_columns(craton):
    def converted(*flags):
        craton.run("convert", "a.parquet", "b.parquet", *flags)
        return craton.records("FROM 'b.parquet'")

    craton.run("sql", f"{POINTS} FROM range(360)", "-o", "a.parquet")
    assert converted("--select=NAME", "--where", "n = 7") == [
        {"name": "p7", "geometry": "POINT(-173 1)"}
    ]
    assert converted("--no-geometry", "--bbox", "-180,0,-179.5,2") == [{"n": 0, "name": "p0"}]
    either_side = converted(
        "--select=n", "--no-geometry", "--bbox=178.5,0,-179,2", "--where=n > 0 OR false"
    )
    assert either_side == [{"n": 1}, {"n": 359}]
    assert [row["n"] for row in converted("--bbox=0,0,1,1", "--to-crs=EPSG:3857")] == [180, 181]
    assert converted("--no-geometry", "--where=bbox.xmin > 178") == [{"n": 359, "name": "p359"}]
    assert "nme" in craton.fails("convert", "a.parquet", "b.parquet", "--select=nme")
    assert "least x and y" in craton.fails("convert", "a.parquet", "b.parquet", "--bbox=0,2,1,1")

    arc = "SELECT 1 AS n, 'LINESTRING(-60 60, 60 60)'::geography AS geometry"
    craton.run("sql", arc, "-o", "a.parquet")
    assert [len(converted(f"--bbox=-1,{y},1,{y + 2}")) for y in [59, 73]] == [0, 1]


class Gateway(Handler):
    def do_GET(self):
        self.server.requests += 1
        self.reply(502)


def test_a_host_that_is_down_fails_all_its_sources_at_once(craton):
    Path("here.csv").write_text("a\n1\n")
    with socket.socket() as closed, serving(Gateway) as gateway:
        closed.bind(("127.0.0.1", 0))
        gateway.requests = 0
        refusing = f"http://127.0.0.1:{closed.getsockname()[1]}"
        craton.env |= {"AWS_ENDPOINT_URL": refusing, "AWS_REGION": "us-east-1"}
        craton.env |= {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret"}
        runs = []
        for number, host in enumerate([refusing, gateway.url, "s3://bucket"]):
            sources = [
                f"{host}/{n}.csv?token=hush" if number < 2 else f"{host}/{n}.csv" for n in range(40)
            ]
            runs.append(craton.start("convert", *sources, "here.csv", f"{number}/{{stem}}.csv"))
        for number, run in enumerate(runs):
            _, errors = run.communicate(timeout=200)
            assert errors.count("its host is down") >= 39 and "hush" not in errors
            assert "40 of the sources failed" in errors
            assert Path(f"{number}/here.csv").exists()
        assert gateway.requests == 7 + 39
