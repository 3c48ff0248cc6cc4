"""A file that is made on first use and found again by its parameters."""

import hashlib
import sys
import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Self

# Raise this when a generator writes other bytes for the same parameters.
GENERATOR_VERSION = 1


class DataError(Exception):
    """An input file cannot be made. The message says what to do about it."""


@dataclass(frozen=True)
class Dataset(ABC):
    """The recipe for one file. Its fields, through `repr`, are the key that it is kept under."""

    @abstractmethod
    def file_name(self) -> str:
        """A readable name with the format's extension. It need not be unique."""

    @abstractmethod
    def write(self, path: Path) -> None:
        """Writes the file. Its folder is scratch space, removed afterwards."""

    def scaled(self, scale: float) -> Self:
        """The same recipe with `scale` times the rows. By default the size is fixed."""
        return self

    def path_in(self, folder: Path) -> Path:
        key = hashlib.sha256(f"{GENERATOR_VERSION} {self!r}".encode()).hexdigest()[:8]
        name = Path(self.file_name())
        return folder / f"{name.stem}-{key}{name.suffix}"

    def make_in(self, folder: Path) -> Path:
        """Makes the file unless it is there. It appears whole or not at all."""
        path = self.path_in(folder)
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
                partial = Path(scratch) / path.name
                self.write(partial)
                partial.replace(path)
        return path
