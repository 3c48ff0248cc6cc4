"""Small rasters for the tests, and what GDAL makes of them."""

import numpy as np
import rasterio
import rasterio.features
import shapely

GRID = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)


def patches(seed, shape=(45, 61), classes=3):
    """Blocks with noise over them, so that there are large regions, holes and touching corners."""
    random = np.random.default_rng(seed)
    blocks = random.integers(0, classes, [side // 6 + 1 for side in shape])
    pixels = np.kron(blocks, np.ones((6, 6), int))[: shape[0], : shape[1]]
    noise = random.integers(0, classes, shape)
    return np.where(random.random(shape) < 0.25, noise, pixels).astype("uint8")


def write_raster(path, pixels, crs="EPSG:32633", transform=GRID, mask=None, **more):
    bands = pixels.reshape(-1, *pixels.shape[-2:])
    count, height, width = bands.shape
    grid = {"count": count, "height": height, "width": width, "crs": crs, "transform": transform}
    with rasterio.open(path, "w", dtype=bands.dtype, **grid, **more) as raster:
        raster.write(bands)
        if mask is not None:
            raster.write_mask(mask)


def canonical(pairs):
    """Values with their polygons, whatever the order of rows, rings and vertices."""
    return sorted((value, shapely.normalize(shape.simplify(0)).wkt) for value, shape in pairs)


def by_gdal(pixels, **more):
    shapes = rasterio.features.shapes(pixels, transform=GRID, **more)
    return [(value, shapely.geometry.shape(shape)) for shape, value in shapes]


def polygons(craton, table):
    rows = craton.rows(f"SELECT value, ST_AsText(geometry) FROM {table}")
    return [(value, shapely.from_wkt(wkt)) for value, wkt in rows]


def burn(pairs, shape):
    shapes = [(polygon, value) for value, polygon in pairs]
    return rasterio.features.rasterize(shapes, shape, fill=255, transform=GRID, dtype="uint8")
