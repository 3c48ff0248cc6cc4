"""Ways to make a command fail or to catch it at work, and to see what it leaves."""

import ctypes
import os
import resource
import signal
import time
from contextlib import suppress
from pathlib import Path


def fill_disk():
    """As a `preexec_fn`, it lets no file grow beyond 100 kB."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


def obey_permissions():
    """As a `preexec_fn`, it gives up root's right to write whatever the permissions are."""
    pr_capbset_drop, cap_dac_override = 24, 1
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(pr_capbset_drop, cap_dac_override, 0, 0, 0) == 0


def contents(folder=".", with_hidden=True):
    """The bytes of each file below it, and `None` for each folder."""
    paths = Path(folder).rglob("*")
    shown = [path for path in paths if with_hidden or not path.parts[0].startswith(".")]
    return {path: path.read_bytes() if path.is_file() else None for path in shown}


def wait_for(condition, process=None):
    """Kills the process if the condition never holds."""
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline or (process and process.poll() is not None):
            if process:
                process.kill()
            raise AssertionError(process and process.communicate())
        time.sleep(0.005)


def is_spilling(process, folder):
    """Spill files have no names, so they show only among the process's open files."""
    with suppress(FileNotFoundError):
        files = Path(f"/proc/{process.pid}/fd").iterdir()
        return any(file.readlink().is_relative_to(Path(folder).resolve()) for file in files)
    return False
