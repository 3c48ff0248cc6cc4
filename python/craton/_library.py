"""Loading the compiled module, and finding the packages that only some features need."""

import importlib
import importlib.machinery
import importlib.util
from pathlib import Path
from typing import Any

from craton._craton import __version__ as version
from craton._craton import use_gdal_of

__all__ = ["optional", "version"]


def _module_linked_to_gdal(package: str) -> str | None:
    """The file of a small compiled module of pyogrio or rasterio, found without importing it."""
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return None
    folders = (spec.submodule_search_locations or []) if spec else []
    suffixes = importlib.machinery.EXTENSION_SUFFIXES
    files = (Path(folder, f"_err{suffix}") for folder in folders for suffix in suffixes)
    return next((str(file) for file in files if file.is_file()), None)


# rasterio's wheel lacks most vector drivers, and pyogrio's lacks NetCDF, HDF5 and JPEG 2000.
use_gdal_of(vectors=_module_linked_to_gdal("pyogrio"), rasters=_module_linked_to_gdal("rasterio"))


def optional(package: str, extra: str) -> Any:
    """Imports a package, or says which of Craton's extras has it."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as cause:
        if cause.name != package:
            raise
        message = f"this needs {package}\nhelp: pip install {package}, or Craton's extra [{extra}]"
        raise ModuleNotFoundError(message, name=package) from cause
