"""`polygonize` beside GDAL's polygonizer."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from rasters import burn, by_gdal, canonical, patches, polygons, write_raster
from servers import Handler, serving


@pytest.mark.parametrize("tile_size", [3, 16, 1024])
def test_the_polygons_are_gdals_at_any_tile_size(craton, tile_size):
    write_raster("a.tif", pixels := patches(1))
    found = polygons(craton, f"polygonize('a.tif', tile_size => {tile_size})")
    assert canonical(found) == canonical(by_gdal(pixels))


def test_corners_join_regions_into_valid_shapes(craton):
    write_raster("a.tif", pixels := patches(2))
    found = polygons(craton, "polygonize('a.tif', connectivity => 8, tile_size => 7)")
    assert all(shape.is_valid for _, shape in found)
    areas = sorted((value, shape.area) for value, shape in found)
    assert areas == sorted((value, shape.area) for value, shape in by_gdal(pixels, connectivity=8))
    assert (burn(found, pixels.shape) == pixels).all()


def test_unstitched_pieces_stay_in_their_tiles(craton):
    write_raster("a.tif", pixels := patches(3))
    found = polygons(craton, "polygonize('a.tif', tile_size => 8, stitch => false)")
    assert max(shape.envelope.area for _, shape in found) == 80 * 80
    assert (burn(found, pixels.shape) == pixels).all()


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("int16", [-32768, 5]),
        ("uint32", [2**32 - 2, 2**32 - 1]),
        ("int64", [2**53, 2**53 + 1]),
        ("float64", [0.3, 0.1 + 0.2]),
    ],
)
def test_values_are_compared_exactly(craton, dtype, values):
    write_raster("a.tif", np.array([values], dtype))
    rows = craton.rows("SELECT value FROM polygonize('a.tif') ORDER BY value")
    assert rows == [(value,) for value in values]


def test_nodata_nan_and_masked_pixels_give_no_rows(craton):
    pixels = np.array([[1, -9, np.nan, 2]], "float32")
    write_raster("a.tif", pixels, nodata=-9)
    write_raster("b.tif", pixels, mask=np.array([[False, False, True, True]]))
    query = "SELECT value FROM polygonize('{}') ORDER BY value"
    assert craton.rows(query.format("a.tif")) == [(1,), (2,)]
    assert craton.rows(query.format("b.tif")) == [(2,)]


def test_files_and_bands_are_named(craton):
    for name in ["a.tif", "b.tif"]:
        write_raster(name, np.arange(3, dtype="uint8").reshape(3, 1, 1))
    rows = craton.rows("SELECT file, band, value FROM polygonize('*.tif', bands => [1, 3])")
    found = sorted((Path(file).name, band, value) for file, band, value in rows)
    assert found == [("a.tif", 1, 0), ("a.tif", 3, 2), ("b.tif", 1, 0), ("b.tif", 3, 2)]
    assert "band 4" in craton.error("SELECT * FROM polygonize('a.tif', bands => 4)")


def test_large_rows_are_cut_in_the_outputs_encoding(craton):
    write_raster("a.tif", pixels := patches(4, classes=2), crs=None)
    craton.run("polygonize", "a.tif", "-o", "a.geojsonl", "--max-row-bytes", "900")
    lines = Path("a.geojsonl").read_text().splitlines()
    assert max(map(len, lines)) <= 900

    craton.run("polygonize", "a.tif", "-o", "a.parquet", "--max-row-bytes", "900")
    pieces = polygons(craton, "'a.parquet'")
    assert all(shape.is_valid and len(shape.wkb) <= 900 for _, shape in pieces)
    whole = "(SELECT value, ST_Union_Agg(geometry) AS geometry FROM 'a.parquet' GROUP BY region, 1)"
    assert canonical(polygons(craton, whole)) == canonical(by_gdal(pixels))
    assert sum(shape.area for _, shape in pieces) == pixels.size * 100
    regions = {json.loads(line)["properties"]["region"] for line in lines}
    assert len(lines) > len(regions) == len(by_gdal(pixels))


def test_rasters_are_read_over_http_and_s3(craton, bucket, s3):
    write_raster("a.tif", pixels := patches(5), tiled=True, blockxsize=16, blockysize=16)
    body = Path("a.tif").read_bytes()
    s3.put_object(Bucket=bucket.removeprefix("s3://"), Key="a.tif", Body=body)

    class Files(Handler):
        def do_GET(self):
            return self.reply_with_range(body) if self.path == "/a.tif" else self.reply(404)

        def do_HEAD(self):
            return self.do_GET()

    with serving(Files) as server:
        for place in [bucket, server.url]:
            found = polygons(craton, f"polygonize('{place}/a.tif', tile_size => 20)")
            assert canonical(found) == canonical(by_gdal(pixels))


def test_a_truncated_raster_is_an_error(craton):
    write_raster("a.tif", patches(6, (300, 300)))
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:40_000])
    assert "a.tif" in craton.error("SELECT count(*) FROM polygonize('a.tif')")


def test_polygons_have_the_rasters_crs(craton):
    write_raster("a.tif", np.ones((1, 1), "uint8"))
    query = "SELECT ST_SRID(geometry), ST_AsText(geometry) FROM polygonize('a.tif')"
    [(srid, wkt)] = craton.rows(query)
    assert srid == 32633
    assert shapely.from_wkt(wkt).equals(shapely.box(500_000, 3_999_990, 500_010, 4_000_000))
