"""The package as part of a process: imports, signals, terminals, forks and the command."""

import os
import pty
import signal
import subprocess
import sys

import pytest

ENDLESS = "SELECT sum(ST_X(ST_Point(value, 1))) FROM range(1000000000000000)"
OTHERS = "import shapely, pyogrio, rasterio, pyproj"


@pytest.mark.parametrize("imports", [f"import craton; {OTHERS}", f"{OTHERS}; import craton"])
def test_it_works_beside_other_copies_of_geos_gdal_and_proj(python, imports, tmp_path):
    script = f"""{imports}
disc = craton.connect().sql("SELECT ST_Buffer(ST_Point(9, 50, 4326), 1) AS geometry").to_crs(3857)
disc.write("disc.gpkg")
read = pyogrio.read_dataframe("disc.gpkg")
assert read.crs == pyproj.CRS(3857) == pyproj.CRS(rasterio.crs.CRS.from_epsg(3857).to_wkt())
centre = shapely.Point(pyproj.Transformer.from_crs(4326, 3857).transform(50, 9))
assert read.buffer(1).contains(centre).all()
assert craton.connect().read("disc.gpkg").range_query(centre).count() == 1
"""
    done = python(script, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_importing_it_imports_no_other_library(python):
    done = python(
        "import craton, sys; craton.connect().sql('SELECT 1').show(); print(*sys.modules)"
    )
    assert not {"numpy", "pandas", "pyarrow", "shapely"} & set(done.stdout.split())
    assert "(1 row)" in done.stdout


def test_ctrl_c_stops_a_query_that_leaves_other_threads_free(python, tmp_path):
    script = f"""
import craton, os, signal, threading
db = craton.connect(threads=1)
endless = db.sql("{ENDLESS}")
for run in (endless.to_arrow_table, endless.to_batches, lambda: endless.write("o.parquet")):
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        run()
    except KeyboardInterrupt:
        print(db.sql("SELECT 1").count())
"""
    done = python(script, cwd=tmp_path)
    assert (done.stdout.split(), done.stderr) == (["1"] * 3, "")
    assert not (tmp_path / "o.parquet").exists()


def test_ctrl_c_ends_the_work_of_a_cross_join(python):
    script = """
import craton, os, signal, threading, time
db = craton.connect(threads=1)
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    db.sql("SELECT sum(x # y) FROM range(2000000) a(x), range(2000000) b(y)").show()
except KeyboardInterrupt:
    print(db.sql("SELECT 1").count())
before = -1
while time.process_time() > before + 0.005:
    before = time.process_time()
    time.sleep(0.5)
"""
    done = python(script)
    assert (done.stdout.split(), done.stderr) == (["1"], "")


def test_a_long_query_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    script = f"import craton; craton.connect().sql('{ENDLESS}').show()"
    with subprocess.Popen([sys.executable, "-c", script], stderr=terminal) as process:
        os.close(terminal)
        try:
            assert os.read(screen, 10) == b"\rrunning, "
        finally:
            process.kill()
            os.close(screen)


def test_a_forked_process_needs_a_connection_of_its_own(python):
    script = """
import craton, os
db = craton.connect()
if os.fork() == 0:
    try:
        db.sql("SELECT 1")
    except craton.CratonError as error:
        print(error.message, craton.connect().sql("SELECT 1").count())
else:
    os.wait()
"""
    assert python(script).stdout == "a connection does not survive a fork 1\n"


def test_the_command():
    command = [sys.executable, "-m", "craton", "sql", "--format", "csv"]
    assert subprocess.check_output([*command, "SELECT ST_Point(1, 2) AS p"]) == b"p\nPOINT(1 2)\n"
    assert subprocess.run([*command, "SELEC"], capture_output=True).returncode == 1
    with subprocess.Popen([*command, f"SELECT 1; {ENDLESS}"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) in (130, -signal.SIGINT)


def test_a_forked_process_does_not_wait_for_its_parents_pool(python):
    script = """
import craton, geopandas, numpy, os
db = craton.connect(threads=2)
points = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(*numpy.ones((2, 90_000))))
db.read(points)
if os.fork() == 0:
    print(db.read(points).columns, flush=True)
    del db
else:
    os.wait()
"""
    assert python(script).stdout == "['geometry']\n"
