"""The package uses the GDAL of pyogrio and rasterio, and leaves those two as it found them."""

import os
import sys

import netCDF4
import pytest

WORK = """
import craton
db = craton.connect()
db.sql("SELECT ST_Transform(ST_Point(0, 51, 4326), 27700) AS geometry").write("point.fgb")
def one(sql):
    [row] = db.sql(sql).to_arrow_table().to_pylist()
    return tuple(row.values())
assert one("SELECT ST_SRID(geometry), round(ST_X(geometry), -3) FROM 'point.fgb'") == (27700, 540e3)
assert one("SELECT sum(depth) FROM 'grid.nc'") == (10,)
"""


@pytest.fixture
def folder(tmp_path):
    with netCDF4.Dataset(tmp_path / "grid.nc", "w") as file:
        file.createDimension("y", 2)
        file.createDimension("x", 2)
        file.createVariable("depth", "f8", ("y", "x"))[:] = [[1, 2], [3, 4]]
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "proj.db").write_text("of another installation")
    return tmp_path


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("variables", [(), ("PROJ_DATA", "GDAL_DATA"), ("PROJ_LIB",)])
def test_the_wheels_libraries_are_loaded_without_their_packages(python, folder, variables):
    script = f"""
import craton, pathlib, sys
def loaded():
    paths = pathlib.Path("/proc/self/maps").read_text().split()
    return {{pathlib.Path(path).parent.name for path in paths if "/libgdal" in path}}
craton.sql("SELECT ST_Point(1, 2, 4326)").to_arrow_table()
assert not loaded()
{WORK}
assert loaded() == {{"pyogrio.libs", "rasterio.libs"}}, loaded()
assert not {{"pyogrio", "rasterio"}} & set(sys.modules)
"""
    done = python(script, cwd=folder, env=os.environ | dict.fromkeys(variables, "other"))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("variables", [(), ("PROJ_DATA",)])
@pytest.mark.parametrize("order", ["{work}\n{imports}", "{imports}\n{work}"])
def test_rasterio_and_pyogrio_are_as_they_would_be_alone(python, folder, order, variables):
    imports = "import pyogrio, rasterio, rasterio._env"
    state = """
names = ["GDAL_ONE_BIG_READ", "CPL_VSIL_GZIP_WRITE_PROPERTIES", "GML_FIELDTYPES", "GDAL_DATA"]
print([rasterio.env.get_gdal_config(name) for name in [*names, "GDAL_CACHEMAX"]])
print([pyogrio.get_gdal_config_option(name) for name in names])
print(rasterio._env.get_proj_data_search_paths(), sorted(pyogrio.list_drivers()))
with rasterio.Env() as env:
    print(sorted(env.drivers()))
try:
    rasterio.open("missing.tif")
except rasterio.RasterioIOError as cause:
    print(cause)
"""
    env = os.environ | dict.fromkeys(variables, "other")
    alone = python(imports + state, cwd=folder, env=env)
    together = python(order.format(work=WORK, imports=imports) + state, cwd=folder, env=env)
    assert together.returncode == 0, together.stderr
    assert "missing.tif" in alone.stdout
    assert together.stdout == alone.stdout


def test_without_gdal_it_imports_and_says_what_to_install(python, folder):
    env = os.environ | {"CRATON_GDAL": "/no/such/libgdal.so"}
    assert python("import craton; craton.sql('SELECT 1').show()", env=env).returncode == 0
    assert "pip install pyogrio rasterio" in python(WORK, cwd=folder, env=env).stderr


def test_the_command_finds_the_same_libraries(python, folder):
    command = "import craton_command, sys; sys.argv[1:] = ['sql', \"FROM 'grid.nc'\"]; "
    env = os.environ | {"GDAL_SKIP": "netCDF HDF5"}
    done = python(command + "craton_command.main()", cwd=folder, env=env)
    assert "needs GDAL's" in done.stderr and "rasterio" in done.stderr
