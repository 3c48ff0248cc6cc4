"""What the user is told while a query runs, and after it."""

import sys
import threading
import warnings
from pathlib import Path
from types import FrameType
from typing import Any

from craton.errors import CratonWarning

QUIET_SECONDS = 2.0
BAR_WIDTH = 30
PACKAGE = str(Path(__file__).parent)


class Watcher(threading.local):
    """Shows a long query's progress in a notebook or on a terminal. Each thread has its own bar."""

    def __init__(self, shows_progress: bool) -> None:
        self._shows_progress = shows_progress
        self._display: Any = None
        self._line = ""

    def tick(self, fraction: float, seconds: float) -> None:
        """`fraction` is how much of its files the query has read."""
        if not self._shows_progress or seconds < QUIET_SECONDS:
            return
        filled = "=" * round(fraction * BAR_WIDTH)
        bar = f"[{filled:<{BAR_WIDTH}}] {fraction:.0%} read" if fraction else "running"
        line = f"{bar}, {seconds:.0f} s"
        if line == self._line:
            return
        if _is_in_notebook():
            from IPython.display import DisplayHandle

            is_new = self._display is None
            self._display = self._display or DisplayHandle()
            show = self._display.display if is_new else self._display.update
            show({"text/plain": line}, raw=True)
        elif sys.stderr is not None and sys.stderr.isatty():
            print(f"\r{line:<{len(self._line)}}", end="", file=sys.stderr, flush=True)
        else:
            return
        self._line = line

    def finish(self, notes: list[str]) -> None:
        """Takes the bar away, and raises the query's warnings."""
        if self._display is not None:
            self._display.update({"text/plain": ""}, raw=True)
        elif self._line:
            print(f"\r{' ' * len(self._line)}\r", end="", file=sys.stderr, flush=True)
        self._display = None
        self._line = ""
        for note in notes:
            warn(note)


def warn(note: str) -> None:
    """Raises a warning at the line that called into this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and str(Path(frame.f_code.co_filename).parent) == PACKAGE:
        frame = frame.f_back
        level = level + 1
    warnings.warn(note, CratonWarning, stacklevel=level)


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
