"""The command-line options that the benchmark and the sweep share."""

import argparse
import shutil
from pathlib import Path


def add_shared(parser: argparse.ArgumentParser, *, needs_craton: bool) -> None:
    add = parser.add_argument
    add("--craton", type=_program, required=needs_craton, metavar="PATH", help="the craton program")
    add(
        "--data",
        type=Path,
        default="~/.cache/craton/bench-data",
        metavar="DIR",
        help="default: %(default)s",
    )


def _program(text: str) -> Path:
    found = shutil.which(text)
    if found is None:
        raise argparse.ArgumentTypeError(f"{text} is not an executable file")
    return Path(found).absolute()
