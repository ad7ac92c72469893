"""The command line. Importing it is quick: each command imports the library only when it runs."""

import os
import signal
import sys

FINDINGS, MISTAKE = 1, 2  # exit codes


def main() -> None:
    from foldwise.cli.app import app

    # After each call, idle BLAS threads spin for 2**28 cycles by default, which wastes a core for most of a fit.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # As an exception, so that half-written drafts are removed on the way out.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    app(prog_name="foldwise")
