"""Lays the results out as a Markdown table, a row at a time."""

from collections.abc import Sequence

from bench.engines import ENGINE_TITLES, Failed, Finished, NotSupported, Outcome, Settings, TimedOut
from bench.results import Result


def heading(engines: Sequence[str], settings: Settings, scale: float) -> str:
    caption = (
        "Seconds and peak resident memory. The ratio is the fastest peer's time over Craton's.\n"
        f"Threads: {settings.threads}. Runs, of which the median is shown: {settings.runs}. "
        f"Scale: {scale:g}."
    )
    if scale != 1:
        caption += " Targets are set for scale 1."
    titles = [ENGINE_TITLES[engine] for engine in engines]
    columns = ["Workload", *titles, "Ratio", "Target", "Answers"]
    return "\n".join([caption, "", _line(columns), _line(["---"] * len(columns))])


def row(result: Result, has_failures: bool) -> str:
    ratio, target = "", f"{result.workload.target:g}x"
    if speedup := result.speedup():
        ratio = f"{'> ' if speedup.is_lower_bound else ''}{speedup.ratio:.2f}x"
        if speedup.ratio >= result.workload.target:
            target += ", met"
        elif not speedup.is_lower_bound:
            target += ", **missed**"
    if has_failures:
        answers = "**failed**"
    else:
        finished_count = len(result.finished())
        answers = f"{finished_count} agree" if finished_count > 1 else "not compared"
    cells = [_cell(outcome) for outcome in result.outcomes.values()]
    return _line([result.workload.name, *cells, ratio, target, answers])


def _cell(outcome: Outcome) -> str:
    match outcome:
        case Finished(seconds, peak_bytes):
            return f"{seconds:.{3 if seconds < 1 else 2}f} ({peak_bytes / 1e6:,.0f} MB)"
        case TimedOut(limit, peak_bytes):
            return f"> {limit:g} ({peak_bytes / 1e6:,.0f} MB)"
        case Failed():
            return "failed"
        case NotSupported():
            return "n/a"


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
