"""Runs one job on one peer, and prints what `craton sql --format jsonl --timing` would."""

import gc
import importlib
import json
import signal
import sys
import time
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from bench.peers import NOT_SUPPORTED_STATUS, Job, TimedRun


def main(job_file: str) -> int:
    job = Job.from_json(Path(job_file).read_text())
    pa.set_cpu_count(job.threads)
    peer = importlib.import_module(f"bench.peers.{job.peer}")
    for _ in range(job.runs):
        run = peer.prepare(job)
        if run is None:
            return NOT_SUPPORTED_STATUS
        time_and_print(run, job.time_limit)
        del run
        gc.collect()
    return 0


def time_and_print(run: TimedRun, time_limit: float) -> None:
    # With no handler the alarm ends the process, even from deep in native code.
    signal.setitimer(signal.ITIMER_REAL, time_limit)
    start = time.perf_counter()
    answer = run()
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    # In small batches, so that printing adds little to the peer's peak memory.
    for batch in answer.to_batches(max_chunksize=1024):
        for row in batch.to_pylist():
            print(json.dumps(row, default=_as_json))
    sys.stdout.flush()
    print(f"time: {seconds:.6f} s", file=sys.stderr, flush=True)


def _as_json(value: Decimal | date | bytes) -> int | float | str:
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, date):
        return value.isoformat()
    # DuckDB sums integers to a 128-bit type, which reaches Arrow as a decimal.
    return int(value) if value == int(value) else float(value)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
