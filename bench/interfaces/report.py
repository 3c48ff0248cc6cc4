"""The table of ratios, the table of growth, and the worst gaps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bench.engines import CRATON, ENGINE_TITLES, Finished, Outcome
from bench.interfaces.features import Feature
from bench.interfaces.runner import Timing
from bench.report import markdown_row
from bench.results import Result
from bench.workloads import Workload

SMALL_QUERY_SECONDS = 0.1
# Ten times the rows may take this many times as long, which allows for a sort and for noise.
MOST_GROWTH = 13
GAPS_SHOWN = 15


@dataclass(frozen=True)
class Line:
    """One feature at one size."""

    feature: Feature
    size: str
    workload: Workload
    peers: Mapping[str, Outcome]
    interfaces: Mapping[str, Timing]

    def result(self, interface: str) -> Result:
        return Result(self.workload, {CRATON: self.interfaces[interface].outcome, **self.peers})

    def peer_seconds(self) -> dict[str, float]:
        finished = Result(self.workload, self.peers).finished()
        return {peer: run.seconds for peer, run in finished.items()}

    def failures(self) -> Iterator[str]:
        of_peers = list(Result(self.workload, self.peers).failures())
        yield from (f"{self.workload.name}: {failure}" for failure in of_peers)
        for interface in self.interfaces:
            # With no peer's answer to go by, the interfaces must at least agree with each other.
            result = self.result(interface)
            if not self.peer_seconds():
                first = next(iter(self.interfaces.values())).outcome
                result = Result(self.workload, {**result.outcomes, self.feature.peers[0]: first})
            own = (failure for failure in result.failures() if failure not in of_peers)
            yield from (f"{self.workload.name}, {interface}: {failure}" for failure in own)


def heading(interfaces: Sequence[str], runs: int) -> str:
    caption = (
        "The fastest peer's time over Craton's, and Craton's milliseconds. A process is the whole "
        f"command's time.\nCores: 2. Runs, of which the median is shown: {runs}."
    )
    return _table(caption, ["Feature", "Rows", "Fastest peer", "Process", *interfaces])


def ratio_row(line: Line, interfaces: Sequence[str]) -> str:
    times, command = line.peer_seconds(), line.interfaces.get("command")
    fastest = min(times, key=times.__getitem__, default=None)
    cells = [
        line.feature.name,
        f"{line.feature.rows_at(line.size):,}",
        f"{ENGINE_TITLES[fastest]} {_ms(times[fastest])}" if fastest else "none finished",
        _ms(command.process_seconds) if command and command.process_seconds else "",
    ]
    return markdown_row([*cells, *(_ratio_cell(line, name) for name in interfaces)])


def growth_table(lines: Sequence[Line], interfaces: Sequence[str]) -> str:
    caption = "\nThe time for ten times the usual rows, over the usual time."
    rows = [
        markdown_row(
            [name, *(f"{by[it]:.1f}x" if it in by else "" for it in ["peer", *interfaces])]
        )
        for name, by in _growth(lines).items()
    ]
    return "\n".join([_table(caption, ["Feature", "Fastest peer", *interfaces]), *rows])


def gaps(lines: Sequence[Line]) -> str:
    """Each feature's worst gap of each kind and size, ordered by the factor that would close it."""
    found: list[tuple[float, str]] = []
    for line in lines:
        speedups = {name: line.result(name).speedup() for name in line.interfaces}
        slower = {name: 1 / it.ratio for name, it in speedups.items() if it and it.ratio < 1}
        if slower:
            said = f"{line.workload.name} takes longer than the peer: {_listed(slower)}"
            found.append((max(slower.values()), said))
        command = line.interfaces.get("command")
        if line.size == "small" and command and command.process_seconds > SMALL_QUERY_SECONDS:
            said = f"{line.workload.name} takes the command {_ms(command.process_seconds)} ms"
            found.append((command.process_seconds / SMALL_QUERY_SECONDS, said))
    for name, by in _growth(lines).items():
        steep = {it: factor for it, factor in by.items() if it != "peer" and factor > MOST_GROWTH}
        if steep:
            said = f"{name} grows faster than its input: {_listed(steep)}"
            found.append((max(steep.values()) / 10, said))
    worst = [f"- {said}" for _, said in sorted(found, reverse=True)[:GAPS_SHOWN]]
    return "\n".join([f"\nGaps: {len(found)}.", *(["", *worst] if worst else [])])


def _growth(lines: Sequence[Line]) -> dict[str, dict[str, float]]:
    def seconds(line: Line) -> dict[str, float]:
        outcomes = {name: timing.outcome for name, timing in line.interfaces.items()}
        own = {name: it.seconds for name, it in outcomes.items() if isinstance(it, Finished)}
        return own | ({"peer": min(peers.values())} if (peers := line.peer_seconds()) else {})

    usual, large = (
        {line.feature.name: seconds(line) for line in lines if line.size == size}
        for size in ["usual", "large"]
    )
    return {
        name: {it: large[name][it] / before[it] for it in before if it in large[name]}
        for name, before in usual.items()
        if name in large
    }


def _ratio_cell(line: Line, interface: str) -> str:
    if interface not in line.interfaces:
        return ""
    outcome, speedup = line.interfaces[interface].outcome, line.result(interface).speedup()
    if not isinstance(outcome, Finished):
        return "**failed**"
    if speedup is None:
        return f"({_ms(outcome.seconds)})"
    ratio = f"{'> ' if speedup.is_lower_bound else ''}{speedup.ratio:.{1 + (speedup.ratio < 1)}f}x"
    return f"{f'**{ratio}**' if speedup.ratio < 1 else ratio} ({_ms(outcome.seconds)})"


def _listed(factors: Mapping[str, float]) -> str:
    names = sorted(factors, key=factors.__getitem__, reverse=True)
    return ", ".join(f"{name} {factors[name]:.1f}x" for name in names)


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:,.{int(seconds < 0.01)}f}"


def _table(caption: str, columns: Sequence[str]) -> str:
    return "\n".join([caption, "", markdown_row(columns), markdown_row(["---"] * len(columns))])
