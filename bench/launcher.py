"""Runs a command and records its exit status and peak resident memory.

    python -I -S launcher.py REPORT_FILE CORES SECONDS COMMAND...

A child's `ru_maxrss` starts from the memory of the process that forked it, so the harness, which
holds data and answers, cannot be the parent. This bare interpreter sets a floor of under 10 MB.
"""

import os
import signal
import sys


def main(report_file: str, cores: str, seconds: str, *command: str) -> None:
    child = os.fork()
    if child == 0:
        # Both survive exec. The affinity also binds the thread pools that have no setting.
        if sys.platform == "linux":
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
        signal.setitimer(signal.ITIMER_REAL, float(seconds))
        os.execvp(command[0], command)
    _, status, usage = os.wait4(child, 0)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    with open(report_file, "w", encoding="ascii") as report:  # noqa: PTH123 (pathlib costs memory)
        report.write(f"{os.waitstatus_to_exitcode(status)} {peak_bytes}")


if __name__ == "__main__":
    main(*sys.argv[1:])
