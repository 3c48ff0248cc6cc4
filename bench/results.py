"""What the engines' outcomes on one workload add up to."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bench.answers import PUBLISHED_SLACK, Row, first_difference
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
    published: Sequence[Row] | None = None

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
        if self.published is not None:
            query = self.workload.query
            for engine, run in self.finished().items():
                if wrong := first_difference(
                    run.answers[0], self.published, query, PUBLISHED_SLACK
                ):
                    yield f"{ENGINE_TITLES[engine]} and the published answer differ: {wrong}"

    def _disagreements(self) -> Iterator[str]:
        """Holds every run of every engine against one answer, a peer's if there is one."""
        finished = {engine: run for engine, run in self.finished().items() if run.answers}
        if not finished or not self.workload.query.is_comparable:
            return
        reference = min(finished, key=lambda engine: engine == CRATON)
        expected = finished[reference].answers[0]
        if not expected:
            yield f"{ENGINE_TITLES[reference]} gave no rows, so agreement would prove nothing"
        for engine, outcome in finished.items():
            for run, answer in enumerate(outcome.answers, start=1):
                if difference := first_difference(answer, expected, self.workload.query):
                    titles = ENGINE_TITLES[engine], ENGINE_TITLES[reference]
                    yield f"{titles[0]} (run {run}) and {titles[1]} differ: {difference}"
                    break


def mean_speedup(results: Sequence[Result]) -> Speedup | None:
    """The geometric mean of the ratios. None unless every workload has one."""
    speedups = [speedup for result in results if (speedup := result.speedup())]
    if len(speedups) < len(results):
        return None
    ratio = statistics.geometric_mean(speedup.ratio for speedup in speedups)
    return Speedup(ratio, any(speedup.is_lower_bound for speedup in speedups))
