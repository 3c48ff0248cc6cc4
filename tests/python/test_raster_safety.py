"""Rasters that are cut off, that are not what their names say, or that fail while they are read."""

import struct
import subprocess
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
from rasters import write_raster
from servers import Handler, serving

SUMMARY = "SELECT count(*), sum(value), min(ST_XMin(geometry)) FROM polygonize('{}')"
NOISE = np.random.default_rng(1).integers(10, 250, (2, 30, 40)).astype("uint8")


def write_bytes_vrt(path, source):
    """A VRT whose pixels are the first bytes of a file beside it. GDAL 3.12 refuses any other."""
    Path(path).write_text(
        '<VRTDataset rasterXSize="4" rasterYSize="1">'
        '<Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>'
        '<VRTRasterBand dataType="Byte" band="1" subClass="VRTRawRasterBand">'
        f'<SourceFilename relativeToVRT="1">{source}</SourceFilename></VRTRasterBand></VRTDataset>'
    )


def uses_of(path):
    return [
        f"SELECT * FROM '{path}'",
        f"SELECT * FROM polygonize('{path}')",
        f"SELECT RS_Value('{path}', ST_Point(0.5, 0.5))",
    ]


@pytest.mark.parametrize("extension", ["tif", "TIFF", "img", "asc", "jp2", "grib2", "nc", "png"])
def test_only_a_vrt_is_read_as_one(craton, extension):
    Path("notes.txt").write_text("mine")
    write_bytes_vrt("a.vrt", "notes.txt")
    assert craton.value("SELECT RS_Value('a.vrt', ST_Point(0.5, 0.5))") == ord("m")
    path = Path("a.vrt").rename(f"a.{extension}")
    for query in uses_of(path):
        assert str(path) in craton.error(query)


def test_a_mask_file_must_be_a_tiff(craton):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write_raster("a.tif", np.uint8([[1, 2, 3, 4]]), mask=np.array([[True, False, True, True]]))
    assert Path("a.tif.msk").exists()
    assert craton.value("SELECT sum(band_1) FROM 'a.tif'") == 8
    Path("notes.txt").write_text("mine")
    write_bytes_vrt("a.tif.msk", "notes.txt")
    assert ".msk" in craton.error("SELECT sum(band_1) FROM 'a.tif'")


def assert_cuts_are_noticed(craton, path, query, lengths):
    """Each cut is an error, unless it took nothing that the answer needs."""
    whole, expected = Path(path).read_bytes(), craton.run("sql", query).stdout
    for length in [len(whole) // 3, *lengths]:
        Path(path).write_bytes(whole[:length])
        done = craton.attempt("sql", query)
        assert (done.returncode, done.stdout) in [(1, ""), (0, expected)], length
        assert done.returncode == 0 or (path in done.stderr and "HDF5-DIAG" not in done.stderr)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("a.tif", ""),
        ("a.tif", "-of COG"),
        ("a.tif", "-b 1 -co COMPRESS=JPEG"),
        ("a.img", "-of HFA"),
        ("a.img", "-of ENVI"),
        ("a.bil", "-of EHdr"),
        ("a.asc", "-b 1"),
        ("a.grb2", "-of GRIB"),
        ("a.jp2", ""),
        ("a.png", ""),
        ("a.jpg", "-b 1"),
        ("a.hdf", "-of HDF4Image"),
        ("a.nc", "-b 1 -co FORMAT=NC4"),
    ],
)
def test_a_cut_raster_is_an_error(craton, path, options):
    write_raster("whole.tif", NOISE, "EPSG:4326", rasterio.Affine(0.01, 0, 5, 0, -0.01, 50))
    subprocess.run(["gdal_translate", "-q", *options.split(), "whole.tif", path], check=True)
    last_value = -len(f" {NOISE[0, -1, -1]}\n")
    assert_cuts_are_noticed(craton, path, SUMMARY.format(path), [-200, last_value])


def test_a_geotiff_does_not_lose_its_mask_or_its_tags_in_silence(craton):
    write_raster("a.tif", NOISE[0])
    unmasked = Path("a.tif").stat().st_size
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open("a.tif", "r+") as raster:
        raster.write_mask(NOISE[1] > 99)
    assert_cuts_are_noticed(craton, "a.tif", SUMMARY.format("a.tif"), [unmasked, unmasked + 50])

    write_raster("a.tif", NOISE[0])
    with rasterio.open("a.tif", "r+") as raster:
        raster.nodata = 100
    assert_cuts_are_noticed(craton, "a.tif", SUMMARY.format("a.tif"), range(-150, 0, 30))


def test_a_grib_file_does_not_lose_a_band_in_silence(craton):
    write_raster("a.tif", NOISE, "EPSG:4326", rasterio.Affine(0.01, 0, 5, 0, -0.01, 50))
    subprocess.run(["gdal_translate", "-q", "-of", "GRIB", "a.tif", "a.grb2"], check=True)
    second = Path("a.grb2").read_bytes().rindex(b"GRIB")
    assert_cuts_are_noticed(craton, "a.grb2", SUMMARY.format("a.grb2"), [second + 2, second + 9])


def write_classic(kind, has_records, names="v"):
    with netCDF4.Dataset("a.nc", "w", format=kind) as file:
        file.history = "odd"
        for name, length in [("t", None if has_records else 4), ("y", 3), ("x", 5)]:
            file.createDimension(name, length)
        for name in names:
            variable = file.createVariable(name, "i2", ["t", "y", "x"])
            variable.flags, variable[:] = np.int8([1, 2, 3]), np.full((4, 3, 5), 257)


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"])
@pytest.mark.parametrize(("has_records", "names"), [(False, "v"), (True, "v"), (True, "vw")])
def test_a_cut_classic_netcdf_is_an_error(craton, kind, has_records, names):
    write_classic(kind, has_records, names)
    assert craton.value("SELECT sum(v) FROM 'a.nc'") == 60 * 257
    whole = Path("a.nc").read_bytes()
    last_value = whole.rindex(b"\x01\x01")
    for length, query in zip([last_value + 1, len(whole) // 3, -40], uses_of("a.nc"), strict=True):
        Path("a.nc").write_bytes(whole[:length])
        assert "a.nc: it is cut off" in craton.error(query)


def test_a_cut_source_of_a_vrt_is_an_error(craton):
    write_classic("NETCDF3_CLASSIC", has_records=True)
    write_raster("a.img", NOISE, driver="ENVI")
    for path, source in [("a.nc", 'NETCDF:"a.nc":v'), ("a.img", "a.img")]:
        subprocess.run(["gdal_translate", "-q", source, "a.vrt"], check=True)
        assert_cuts_are_noticed(craton, path, SUMMARY.format("a.vrt"), [-9])


def test_many_zones_of_a_downloaded_raster(craton):
    write_raster("a.tif", np.ones((4, 4), "uint8"))

    class WithoutRanges(Handler):
        def do_GET(self):
            self.reply(*((200, Path("a.tif").read_bytes()) if self.path == "/a.tif" else (404,)))

    with serving(WithoutRanges) as server:
        total = f"sum(RS_ZonalStats('{server.url}/a.tif', ST_MakeEnvelope(0, n, 1e6, 1e7), 'sum'))"
        assert craton.value(f"SELECT {total} FROM generate_series(1, 200) AS t(n)") == 3200


@pytest.mark.parametrize("fault", ["403", "changed"])
def test_a_remote_raster_that_fails_midway_is_an_error(craton, fault):
    write_raster("a.tif", np.ones((2048, 2048), "uint8"), tiled=True)
    body = Path("a.tif").read_bytes()

    class Failing(Handler):
        def do_GET(self):
            if self.path != "/a.tif":
                return self.reply(404)
            is_late = int(self.headers["Range"].removeprefix("bytes=").split("-")[0]) > 10**6
            if is_late and fault == "403":
                return self.reply(403)
            return self.reply_with_range(body, ETag=f'"{is_late}"')

    craton.env["CRATON_DEBUG"] = "1"
    zone = "ST_MakeEnvelope(0, 0, 1e6, 1e7)"
    with serving(Failing) as server:
        url = f"{server.url}/a.tif"
        for query in [
            f"SELECT sum(band_1) FROM '{url}'",
            f"SELECT RS_ZonalStats('{url}', {zone}, 'sum')",
            *[f"SELECT count(*) FROM polygonize('{url}')"] * 3,
        ]:
            assert fault in craton.fails("sql", "--threads", "4", query)


def test_a_wide_raw_raster_that_is_cut_off_gives_no_zeros(craton):
    grid = rasterio.Affine(1, 0, 0, 0, -1, 100)
    write_raster("a.bil", np.ones((100, 43200), "int16"), None, grid, driver="EHdr")
    subprocess.run(["gdal_translate", "-q", "a.bil", "a.vrt"], check=True)
    Path("a.bil").write_bytes(Path("a.bil").read_bytes()[: 43200 * 100])
    for path in ["a.bil", "a.vrt"]:
        for query in [
            f"SELECT RS_Value('{path}', ST_Point(0.5, 0.5))",
            f"SELECT RS_ZonalStats('{path}', ST_MakeEnvelope(0, 0, 9, 9), 'sum')",
            f"SELECT count(*) FROM polygonize('{path}')",
        ]:
            assert path in craton.error(query)


def test_an_arcinfo_binary_grid_opens(craton):
    def headed(body):
        return struct.pack(">2I16xI72x", 0x270A, 0xFFFFFC14, 50 + len(body) // 2) + body

    Path("grid").mkdir()
    for name, content in {
        "hdr": struct.pack(">16sI236x2d16x5I", b"GRID1.2", 2, 1, 1, 1, 1, 2, 1, 2),
        "dblbnd": struct.pack(">4d", 0, 0, 2, 2),
        "sta": struct.pack(">4d", 1, 4, 2.5, 1.1),
        "w001001": headed(struct.pack(">H4f", 8, 1, 2, 3, 4)),
        "w001001x": headed(struct.pack(">2I", 50, 8)),
    }.items():
        Path(f"grid/{name}.adf").write_bytes(content)
    assert craton.value("SELECT RS_Value('grid/hdr.adf', ST_Point(0.5, 0.5))") == 3


@pytest.mark.parametrize(
    ("path", "driver"), [("a.lan", "LAN"), ("a.rdr", "ISCE"), ("a.dem", "ROI_PAC")]
)
def test_a_format_that_declares_no_extension_opens(craton, path, driver):
    write_raster("a.tif", np.int16([[1, 2], [3, 4]]))
    subprocess.run(["gdal_translate", "-q", "-of", driver, "a.tif", path], check=True)
    assert craton.value(f"SELECT sum(value) FROM polygonize('{path}')") == 10
