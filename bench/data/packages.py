"""Fetches files from published packages, through each package manager's own client."""

import shutil
import subprocess
import tarfile
from pathlib import Path

from bench.data.dataset import DataError


def npm_file(package: str, member: str, scratch: Path) -> bytes:
    """The bytes of `member` in `package`, which is given as `name@version`."""
    archive_name = run_tool(["npm", "pack", "--silent", package], scratch).strip()
    with tarfile.open(scratch / archive_name) as archive:
        file = archive.extractfile(f"package/{member}")
        if file is None:
            raise DataError(f"{member} in {package} is not a plain file")
        return file.read()


def debian_file(package: str, member: str, scratch: Path) -> Path:
    """Unpacks `package` under `scratch`, without installing it, and returns `member`'s path."""
    run_tool(["apt-get", "download", package], scratch)
    (archive,) = scratch.glob(f"{package}_*.deb")
    run_tool(["dpkg-deb", "--extract", archive.name, package], scratch)
    return scratch / package / member


def run_tool(command: list[str], folder: Path) -> str:
    if shutil.which(command[0]) is None:
        raise DataError(f"`{' '.join(command)}` needs {command[0]}, which is not installed")
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise DataError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout
