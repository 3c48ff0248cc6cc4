"""The package as it is in the checkout, on a module that cargo has built. It needs no wheel."""

import sys
from pathlib import Path

SOURCE = Path(__file__).parent


def link_package(command: Path, folder: Path) -> None:
    """Makes `craton` importable from `folder`, with the module that was built beside `command`."""
    library = command.with_name(f"lib_craton.{'dylib' if sys.platform == 'darwin' else 'so'}")
    if not library.exists():
        raise SystemExit(f"{library} is missing: run cargo build --workspace")
    (folder / "craton").mkdir()
    for file in [*SOURCE.glob("craton/*.py"), SOURCE / "craton_command.py"]:
        (folder / file.relative_to(SOURCE)).symlink_to(file)
    (folder / "craton" / "_craton.abi3.so").symlink_to(library)
