"""The `craton` command. It stands outside the package so as to report a failure to import that."""

import signal
import sys


def main() -> int:
    try:
        from craton import _craton
    except ImportError as cause:
        print(f"error: {cause}", file=sys.stderr)
        return 1
    # Python's handler would only act once the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _craton.main(["craton", *sys.argv[1:]])
