"""What the engines' outcomes on one workload add up to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bench.answers import first_difference
from bench.engines import CRATON, ENGINE_TITLES, Failed, Finished, Outcome, TimedOut
from bench.workloads import Workload


@dataclass(frozen=True)
class Speedup:
    ratio: float
    """The fastest peer's time over Craton's."""
    is_lower_bound: bool
    """No peer finished, so the time limit stands in for the fastest one."""


@dataclass(frozen=True)
class Result:
    workload: Workload
    outcomes: Mapping[str, Outcome]

    def finished(self) -> dict[str, Finished]:
        return {name: run for name, run in self.outcomes.items() if isinstance(run, Finished)}

    def speedup(self) -> Speedup | None:
        peers = self.finished()
        craton = peers.pop(CRATON, None)
        if craton is None:
            return None
        if peers:
            fastest = min(peer.seconds for peer in peers.values())
            return Speedup(fastest / craton.seconds, is_lower_bound=False)
        limits = [run.limit for run in self.outcomes.values() if isinstance(run, TimedOut)]
        return Speedup(min(limits) / craton.seconds, is_lower_bound=True) if limits else None

    def failures(self) -> Iterator[str]:
        """Crashes and wrong answers. A missed target is no failure, as timings are noisy."""
        for engine, outcome in self.outcomes.items():
            if isinstance(outcome, Failed):
                yield f"{ENGINE_TITLES[engine]} {outcome.reason}"
            elif isinstance(outcome, TimedOut) and engine == CRATON:
                yield "Craton did not finish in time"
        yield from self._disagreements()

    def _disagreements(self) -> Iterator[str]:
        """Holds every run of every engine against one answer, a peer's if there is one."""
        finished = self.finished()
        if not finished:
            return
        reference = min(finished, key=lambda engine: engine == CRATON)
        expected = finished[reference].answers[0]
        if not expected:
            yield f"{ENGINE_TITLES[reference]} gave no rows, so agreement would prove nothing"
        for engine, outcome in finished.items():
            for run, answer in enumerate(outcome.answers, start=1):
                if difference := first_difference(answer, expected, self.workload.query.key):
                    titles = ENGINE_TITLES[engine], ENGINE_TITLES[reference]
                    yield f"{titles[0]} (run {run}) and {titles[1]} differ: {difference}"
                    break
