"""Runs a script on a SQL peer, and prints what `craton sql --format jsonl --timing -f` would.

    python -m bench.sweep.peer PEER SCRIPT_FILE

Each line is a statement. One that the peer refuses prints `time: none`, and the rest still run.
"""

import importlib
import sys
from functools import partial
from pathlib import Path

from bench.peers.__main__ import time_and_print

TIME_LIMIT = 20


def main(peer: str, script_file: str) -> None:
    run = importlib.import_module(f"bench.peers.{peer}").connect(threads=1)
    for statement in Path(script_file).read_text().splitlines():
        try:
            time_and_print(partial(run, statement.removesuffix(";")), TIME_LIMIT)
        except Exception:  # Each peer has exceptions of its own, with no other common base.
            print("time: none", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
