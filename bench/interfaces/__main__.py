"""Times each feature through each interface, at three sizes, beside the fastest peer.

It runs on Linux. The exit status is 1 if answers differ or a run fails. A gap is only reported.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import arguments
from bench.interfaces import report
from bench.interfaces.features import FEATURES, SIZES, Feature
from bench.interfaces.report import Line
from bench.interfaces.runner import INTERFACES, Runner, rust_program, start
from bench.workloads import Workload

# At the large size a peer sits out if, at the usual size, it took this many times the fastest one.
HOPELESS = 3


def main() -> int:
    options = _parse_arguments()
    folder, interfaces = options.data.expanduser().resolve() / "interfaces", options.interfaces
    program = rust_program(options.craton)
    if not program.exists() and any(name.startswith("rust") for name in interfaces):
        print(f"warning: Rust is left out, since {program} is missing", file=sys.stderr)
        print("help: run cargo build --release --workspace --example interfaces", file=sys.stderr)
        interfaces = [name for name in interfaces if not name.startswith("rust")]
    features = [it for it in FEATURES if it.name in options.features and _ways(it, interfaces)]
    sizes = [size for size in SIZES if size in options.sizes]
    if not features:
        sys.exit("error: none of these features is timed through these interfaces")
    for feature in features:
        for size in sizes:
            for table in feature.query_for(feature.rows_at(size)).tables.values():
                table.make_in(folder)

    print(report.heading(interfaces, options.runs), flush=True)
    lines: list[Line] = []
    with start(options.craton, folder, interfaces, options.runs, options.time_limit) as runner:
        for feature in features:
            peers = list(feature.peers)
            for size in sizes:
                lines.append(_measure(runner, feature, size, peers, interfaces, folder))
                print(report.ratio_row(lines[-1], interfaces), flush=True)
                if size == "usual" and (times := lines[-1].peer_seconds()):
                    peers = [it for it in times if times[it] < HOPELESS * min(times.values())]
    if {"usual", "large"} <= set(sizes):
        print(report.growth_table(lines, interfaces))
    print(report.gaps(lines))
    failures = [failure for line in lines for failure in line.failures()]
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    return 1 if failures else 0


def _ways(feature: Feature, interfaces: Sequence[str]) -> list[str]:
    return [name for name in interfaces if feature.form in (None, INTERFACES[name])]


def _measure(
    runner: Runner,
    feature: Feature,
    size: str,
    peers: Sequence[str],
    interfaces: Sequence[str],
    folder: Path,
) -> Line:
    query = feature.query_for(feature.rows_at(size))
    paths = {name: table.path_in(folder) for name, table in query.tables.items()}
    for path in paths.values():
        # Otherwise whoever runs first would pay for the disk.
        path.read_bytes()
    return Line(
        feature,
        size,
        Workload(f"{feature.name} ({size})", feature.description, query),
        {peer: runner.time(peer, feature, query, paths).outcome for peer in peers},
        {name: runner.time(name, feature, query, paths) for name in _ways(feature, interfaces)},
    )


def _parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {it.name:14}{it.description}" for it in FEATURES)
    parser = argparse.ArgumentParser(
        prog="python -m bench.interfaces",
        description=__doc__,
        epilog=f"features:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    arguments.add_shared(parser, needs_craton=True)
    add = parser.add_argument
    for option, names in [
        ("--features", [feature.name for feature in FEATURES]),
        ("--interfaces", list(INTERFACES)),
        ("--sizes", SIZES),
    ]:
        default = f"default: {' '.join(names)}"
        add(option, nargs="+", choices=names, default=names, metavar="NAME", help=default)
    add("--runs", type=int, choices=range(1, 100), default=1, metavar="N", help="default: 1")
    add("--time-limit", type=float, default=10.0, metavar="S", help="for a run; default: 10")
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(main())
