"""Lays the results out as a Markdown table, a row at a time."""

from collections.abc import Sequence

from bench.engines import ENGINE_TITLES, Failed, Finished, NotSupported, Outcome, Settings, TimedOut
from bench.results import Result, Speedup, mean_speedup
from bench.workloads import Suite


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
    return "\n".join([caption, "", markdown_row(columns), markdown_row(["---"] * len(columns))])


def row(result: Result, has_failures: bool) -> str:
    ratio, target = _against_target(result.speedup(), result.workload.target)
    if has_failures:
        answers = "**failed**"
    else:
        finished_count = sum(bool(run.answers) for run in result.finished().values())
        is_compared = finished_count > 1 and result.workload.query.is_comparable
        answers = f"{finished_count} agree" if is_compared else "not compared"
        if result.published is not None and finished_count:
            answers = f"{finished_count} as published"
    cells = [_cell(outcome) for outcome in result.outcomes.values()]
    return markdown_row([result.workload.name, *cells, ratio, target, answers])


def suite_row(suite: Suite, results: Sequence[Result]) -> str:
    ratio, target = _against_target(mean_speedup(results), suite.target)
    blanks = [""] * len(results[0].outcomes)
    return markdown_row([f"{suite.name}, geometric mean", *blanks, ratio, target, ""])


def _against_target(speedup: Speedup | None, goal: float) -> tuple[str, str]:
    ratio, target = "", f"{goal:g}x"
    if speedup:
        ratio = f"{'> ' if speedup.is_lower_bound else ''}{speedup.ratio:.2f}x"
        if speedup.ratio >= goal:
            target += ", met"
        elif not speedup.is_lower_bound:
            target += ", **missed**"
    return ratio, target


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


def markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
