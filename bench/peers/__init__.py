"""The peers' side of the benchmark, run as `python -m bench.peers JOB_FILE`.

Each peer has a module with `prepare(job)`. It does the untimed set-up for one run, on a fresh
connection so that nothing is cached, and returns what is to be timed, or None if the peer cannot
answer. A process imports only its own peer, so that its memory is that peer's alone.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Self

import pyarrow as pa

NOT_SUPPORTED_STATUS = 69

type TimedRun = Callable[[], pa.Table]
"""Goes from the files to the last row of the answer."""

type RunSql = Callable[[str], pa.Table]
type DataFrameFunctions = dict[str | None, Callable[..., pa.Table]]


@dataclass(frozen=True)
class Job:
    """SQL peers run `sql`. Data frame peers call `function` with `arguments`."""

    peer: str
    sql: str
    function: str | None
    arguments: dict[str, str | None]
    threads: int
    runs: int
    time_limit: float

    def bind(self, functions: DataFrameFunctions) -> TimedRun | None:
        function = functions.get(self.function)
        return partial(function, **self.arguments) if function else None

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))
