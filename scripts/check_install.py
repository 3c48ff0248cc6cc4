"""Uses an installed Craton as a new user would. `scripts/check-dist` runs it.

Usage: python scripts/check_install.py [COMMAND], from the repository root, in an environment where
the wheel is installed. COMMAND is the one from the archive, on a machine that has no GDAL.
"""

import importlib.util
import itertools
import math
import subprocess
import sys
import tempfile
from pathlib import Path

JOIN = """SELECT s.name AS state, count(*) AS airports
    FROM 'examples/data/states.geojson' s
    JOIN 'examples/data/airports.csv' a ON ST_Contains(s.geometry, a.geometry)
    GROUP BY s.name ORDER BY airports DESC LIMIT 3"""
JOINED = ["Alaska,251", "Texas,209", "California,205"]

# London on the British National Grid. Shifts by a datum grid and by parameters differ by 2 m there.
TRANSFORM = """SELECT ST_X(p) AS x, ST_Y(p) AS y
    FROM (SELECT ST_Transform(ST_SetSRID(ST_Point(-0.1276, 51.5072), 4326), 27700) AS p)"""
TRANSFORMED = (530043, 180358)
TOLERANCE_METRES = 5

WRITE_GEOTIFF = """
import sys, numpy, rasterio
pixels = numpy.array([[1, 1, 2], [1, 2, 2], [2, 2, 2]], "uint8")
grid = {"width": 3, "height": 3, "crs": 27700, "transform": rasterio.Affine(10, 0, 0, 0, -10, 30)}
with rasterio.open(sys.argv[1], "w", count=1, dtype="uint8", **grid) as file:
    file.write(pixels, 1)
"""
RUN_SQL = """
import sys, craton
table = craton.connect().sql(sys.argv[1]).to_arrow_table()
print(*table.column_names, sep=",")
for row in table.to_pylist():
    print(*row.values(), sep=",")
"""
# Each of these brings native libraries of its own.
NEIGHBOURS = ["pyarrow", "psycopg"]


def rows_of(*command: str | Path) -> list[str]:
    """The lines that a command prints after its heading. It runs in a process of its own."""
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"error: {command} exited with {result.returncode}\n{result.stderr}")
    return result.stdout.splitlines()[1:]


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"error: {what}: expected {wanted}, found {found}")
    print(f"ok: {what}")


def check_transform(name: str, runner: list[str | Path]) -> None:
    [row] = rows_of(*runner, TRANSFORM)
    error = math.dist(list(map(float, row.split(","))), TRANSFORMED)
    expect(f"{name}: ST_Transform to EPSG:27700 gives {row}", error < TOLERANCE_METRES, True)


def check_queries(name: str, runner: list[str | Path], scratch: Path) -> None:
    """Runs the four queries by `runner`, a command that takes SQL and prints CSV."""
    expect(f"{name}: the README's join", rows_of(*runner, JOIN), JOINED)
    check_transform(name, runner)

    geopackage = scratch / f"{name}.gpkg"
    rows_of(*runner, f"COPY (FROM 'examples/data/states.geojson') TO '{geopackage}'")
    join = JOIN.replace("examples/data/states.geojson", str(geopackage))
    expect(f"{name}: a GeoPackage, written and joined", rows_of(*runner, join), JOINED)

    geotiff = scratch / f"{name}.tif"
    rows_of(sys.executable, "-c", WRITE_GEOTIFF, geotiff)
    areas = f"""SELECT value, ST_Area(geometry)::int AS area, ST_SRID(geometry) AS srid
        FROM polygonize('{geotiff}') ORDER BY value"""
    expect(f"{name}: a GeoTIFF", rows_of(*runner, areas), ["1,300,27700", "2,600,27700"])


def check_import_orders() -> None:
    installed = [package for package in NEIGHBOURS if importlib.util.find_spec(package)]
    for order in itertools.permutations(["craton", *installed]):
        imports = f"import {', '.join(order)}"
        check_transform(imports, [sys.executable, "-c", imports + RUN_SQL])


def check_command_without_gdal(command: str) -> None:
    expect("archive: the README's join", rows_of(command, "sql", "--format=csv", JOIN), JOINED)
    result = subprocess.run([command, "sql", TRANSFORM], capture_output=True, text=True)
    says_what_to_install = "GDAL" in result.stderr and "install" in result.stderr
    outcome = (result.returncode, says_what_to_install)
    expect(f"archive: without GDAL, it says {result.stderr!r}", outcome, (1, True))


def main(archive_commands: list[str]) -> None:
    script = Path(sys.executable).with_name("craton")
    with tempfile.TemporaryDirectory() as scratch:
        check_queries("module", [sys.executable, "-c", RUN_SQL], Path(scratch))
        check_queries("command", [script, "sql", "--format=csv"], Path(scratch))
    check_import_orders()
    for command in archive_commands:
        check_command_without_gdal(command)


if __name__ == "__main__":
    main(sys.argv[1:])
