"""GeoTIFFs: classes in patches of a chosen size, and a smooth surface."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from bench.data.dataset import Dataset


@dataclass(frozen=True)
class Patches(Dataset):
    """Like land cover: smoothed noise, cut into equally common classes. Pixels are 30 m."""

    side: int
    smoothing: float
    """The width in pixels of the blur. The wider it is, the fewer the polygons."""
    classes: int

    def file_name(self) -> str:
        return f"patches-{self.side}.tif"

    def scaled(self, scale: float) -> Self:
        return replace(self, side=max(16, round(self.side * scale**0.5)))

    def write(self, path: Path) -> None:
        field = _smooth_noise((self.side, self.side), self.smoothing)
        edges = np.quantile(field[::7, ::7], np.arange(1, self.classes) / self.classes)
        pixels = np.digitize(field, edges).astype(np.uint8)
        _write(path, pixels, "EPSG:5070", rasterio.Affine(30, 0, 0, 0, -30, 2_000_000))


@dataclass(frozen=True)
class Surface(Dataset):
    """Like elevation, in floats, over the contiguous United States."""

    pixels_per_degree: int

    def file_name(self) -> str:
        return f"surface-{self.pixels_per_degree}.tif"

    def write(self, path: Path) -> None:
        size = self.pixels_per_degree
        pixels = 1000 + 1000 * _smooth_noise((27 * size, 60 * size), 3)
        _write(path, pixels, "EPSG:4326", rasterio.Affine(1 / size, 0, -126, 0, -1 / size, 50))


def _smooth_noise(shape: tuple[int, int], smoothing: float) -> NDArray[np.float32]:
    noise = np.random.default_rng(11).standard_normal(shape, dtype=np.float32)
    field: NDArray[np.float32] = gaussian_filter(noise, smoothing)
    return field


def _write(path: Path, pixels: NDArray[Any], crs: str, transform: rasterio.Affine) -> None:
    height, width = pixels.shape
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate"}
    grid = {"width": width, "height": height, "crs": crs, "transform": transform}
    with rasterio.open(path, "w", count=1, dtype=pixels.dtype, **grid, **layout) as raster:
        raster.write(pixels, 1)
