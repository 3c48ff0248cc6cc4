"""Each long command, ended by a signal, a full disk or a target that it may not write.

It must stop soon and say why, and leave the old output whole and nothing else behind.
"""

import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from endings import contents, fill_disk, is_spilling, obey_permissions, wait_for
from rasters import patches, write_raster
from servers import Handler, serving

ENDLESS = "range(1000000000000)"
POINTS = "SELECT md5(value::text) AS name, ST_Point(value % 90, value % 83, 4326) AS geometry FROM"
SORT = f"SELECT md5(value::text) AS name FROM {ENDLESS} ORDER BY name"


@pytest.fixture(autouse=True)
def folders(craton):
    Path("out").mkdir()
    Path("scratch").mkdir()
    craton.env["TMPDIR"] = str(Path("scratch").resolve())


def stop(process, ending=signal.SIGINT):
    """Gives its exit code, and what it said."""
    try:
        process.send_signal(ending)
        said = process.communicate(timeout=20)[1]
    finally:
        process.kill()
    assert not list(Path("scratch").iterdir())
    return process.returncode, said


def has_scratch_file():
    return any(path.is_file() for path in Path("scratch").rglob("*"))


def has_draft():
    return any(Path("out").glob(".*.craton-draft/files"))


def endless_raster():
    """It has no source, so its pixels are zeros and take no room."""
    band = '<VRTRasterBand dataType="Byte" band="1"/>'
    Path("a.vrt").write_text(
        f'<VRTDataset rasterXSize="99000" rasterYSize="99000">{band}</VRTDataset>'
    )
    return "a.vrt"


@pytest.mark.parametrize(
    ("command", "ending", "cause"),
    [(command, signal.SIGINT, "interrupted") for command in ["sql", "sql -o", "map", "script"]]
    + [("sql -o", signal.SIGTERM, "terminated")],
)
def test_a_signal_ends_a_query_that_spills(craton, command, ending, cause):
    Path("out/a.csv").write_text("old")
    Path("out/a.png").write_text("old")
    Path("a.sql").write_text(SORT)
    old = contents("out")
    words = {
        "sql": ["sql", SORT],
        "sql -o": ["sql", SORT, "-o", "out/a.csv"],
        "map": [
            "map",
            f"SELECT ST_Point(ascii(name), 1) FROM ({SORT} OFFSET 1)",
            "-o",
            "out/a.png",
        ],
        "script": [],
    }[command]
    with Path("a.sql").open() as script:
        process = craton.start(*words, "--memory-limit", "40MB", "--threads", "1", stdin=script)
    wait_for(lambda: is_spilling(process, "scratch"), process)
    assert stop(process, ending) == (128 + ending, f"error: {cause}\n")
    assert contents("out") == old


def test_ctrl_c_leaves_no_draft_while_every_thread_is_in_one_long_call(craton):
    disc = "ST_Buffer(ST_Point(value, 1), 1, 3000)"
    query = f"SELECT ST_Area(ST_Buffer({disc}, 1, 300)) FROM {ENDLESS}"
    process = craton.start("sql", query, "-o", "out/a.csv", "--threads", "1")
    wait_for(has_draft, process)
    time.sleep(0.3)
    assert stop(process) == (130, "error: interrupted\n")
    assert not contents("out")


def test_ctrl_c_ends_a_query_whose_reader_has_stalled(craton):
    process = craton.start("sql", "--format", "csv", f"SELECT * FROM {ENDLESS}")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=20) == 130
    process.communicate()


@pytest.mark.parametrize("target", ["a.parquet", "a.gpkg", "a.shp"])
@pytest.mark.parametrize("command", ["convert", "polygonize"])
def test_ctrl_c_ends_the_writing_of_one_file(craton, command, target):
    craton.run("sql", f"{POINTS} range(3)", "-o", f"out/{target}")
    old, flags = contents("out"), ["-o"] * (command == "polygonize")
    process = craton.start(command, endless_raster(), *flags, f"out/{target}")
    wait_for(has_draft, process)
    code, said = stop(process)
    assert code == 130 and said.endswith("error: interrupted\n")
    assert contents("out") == old


def test_ctrl_c_ends_a_job_and_leaves_its_ledger(craton):
    process = craton.start("polygonize", endless_raster(), "-o", "out")
    wait_for(lambda: any(Path("out").glob("*/*.seam")), process)
    assert stop(process) == (130, "error: interrupted\n")
    assert not list(Path("out").rglob(".*")) and not list(Path("out").rglob("*#*"))
    assert craton.value("SELECT state FROM jobs('out')") in ("pending", "begun")


@pytest.mark.parametrize("words", ["info URL", "convert URL out/a.csv --keep-downloads out"])
def test_ctrl_c_ends_a_download_that_has_stalled(craton, words):
    release = threading.Event()

    class Stalling(Handler):
        def do_GET(self):
            self.reply(200, b"a,b\n" * 100_000, Content_Length=10**9)
            release.wait()
            self.close_connection = True

    with serving(Stalling) as server:
        process = craton.start(*words.replace("URL", f"{server.url}/a.csv").split())
        try:
            wait_for(has_scratch_file, process)
            assert stop(process) == (130, "error: interrupted\n")
        finally:
            release.set()
    assert not contents("out")


@pytest.fixture
def sources(craton):
    craton.run("sql", f"{POINTS} range(20000)", "-o", "a.parquet")
    write_raster("a.tif", np.stack([patches(seed, (300, 300)) for seed in range(2)]))
    Path("bad.csv").write_text("a,b\n" + "1,2\n" * 30_000 + "1,2,3\n" * 20_000)


NOISE = "SELECT random() AS n, ST_Point(random(), random()) FROM range(9000)"
WRITES = {
    "sql": (["sql", "SELECT * FROM 'a.parquet'", "-o"], "out/a.csv"),
    "folder": (["sql", "SELECT * FROM 'a.parquet'", "-o"], "out/parts/"),
    "convert": (["convert", "a.parquet"], "out/a.gpkg"),
    "polygonize": (["polygonize", "a.tif", "-o"], "out/a.parquet"),
    "map": (["map", NOISE, "--color", "n", "-o"], "out/a.png"),
    "rejects": (["info", "bad.csv", "--read", "on_error=skip", "--read"], "rejects=out/a.csv"),
}


@pytest.mark.parametrize("command", WRITES)
def test_a_full_disk_or_a_read_only_target_is_named(craton, sources, command):
    words, target = WRITES[command]
    craton.run(*words, target)
    old, name = contents("out"), target.split("=")[-1].rstrip("/")

    said = craton.fails(*words, target, preexec_fn=fill_disk)
    assert Path(name).name in said and "cannot write" in said
    assert contents("out") == old

    for protected in [Path("out"), Path(name)]:
        mode = protected.stat().st_mode
        protected.chmod(mode & ~0o222)
        said = craton.fails(*words, target, preexec_fn=obey_permissions)
        protected.chmod(mode)
        assert name in said and ("Permission denied" in said or "read-only" in said)
        assert contents("out") == old
    assert not list(Path("scratch").iterdir())


def test_a_job_stops_at_a_full_disk_and_goes_on_when_there_is_room(craton):
    write_raster("a.tif", patches(1, (200, 3000)))
    job = ["polygonize", "a.tif", "-o", "out", "--tile-size", "200", "--threads", "1"]
    said = craton.fails(*job, preexec_fn=fill_disk)
    assert said.count("File too large") == 1 and "out" in said
    assert not list(Path("out").rglob(".*"))

    Path("out").chmod(0o555)
    assert "Permission denied" in craton.fails(*job, preexec_fn=obey_permissions)
    Path("out").chmod(0o755)

    craton.run(*job)
    assert craton.value("SELECT sum(ST_Area(geometry)) FROM 'out'") == 200 * 3000 * 100


@pytest.mark.parametrize("words", [["sql", "SELECT 1"], ["info", "a.csv"], ["jobs", "out"], []])
def test_a_full_standard_output_is_an_error(craton, words):
    Path("a.csv").write_text("a\n1\n")
    write_raster("a.tif", patches(1))
    craton.run("polygonize", "a.tif", "-o", "out")
    with Path("/dev/full").open("w") as full:
        process = craton.start(*words, stdout=full, stdin=subprocess.PIPE)
    said = process.communicate("SELECT 1;", timeout=60)[1]
    assert process.returncode == 1 and "No space left" in said


def test_a_sort_that_cannot_spill_names_the_folder(craton):
    words = ["sql", SORT, "--memory-limit", "40MB", "--threads", "1"]
    assert "TMPDIR" in craton.fails(*words, preexec_fn=fill_disk)
    assert not list(Path("scratch").iterdir())
    Path("scratch").chmod(0o555)
    said = craton.fails(*words, preexec_fn=obey_permissions)
    assert "Permission denied" in said and craton.env["TMPDIR"] in said
