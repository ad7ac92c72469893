"""The command line. Importing it is quick: each command imports the library only when it runs."""

import signal
import sys

FINDINGS, MISTAKE = 1, 2  # exit codes


def main() -> None:
    from foldwise.cli.app import app

    # As an exception, so that half-written drafts are removed on the way out.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    app(prog_name="foldwise")
