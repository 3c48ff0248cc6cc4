"""Loading the compiled module, and the packages that only some features need."""

import importlib
import re
from typing import Any

try:
    from craton._craton import __version__ as version
except ImportError as cause:
    wanted = re.search(r"libgdal[\w.]*", str(cause))
    if wanted is None:
        raise
    raise ImportError(
        f"Craton needs the system's GDAL, and cannot load {wanted[0]}\n"
        "help: install it with 'apt install libgdal-dev' or 'brew install gdal'; if yours is "
        "another version than this wheel was built for, install Craton from its source"
    ) from cause

__all__ = ["optional", "version"]


def optional(package: str, extra: str) -> Any:
    """Imports a package, or says which of Craton's extras has it."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as cause:
        if cause.name != package:
            raise
        message = f"this needs {package}\nhelp: pip install {package}, or Craton's extra [{extra}]"
        raise ModuleNotFoundError(message, name=package) from cause
