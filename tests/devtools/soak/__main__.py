"""python -m tests.devtools.soak [SCENARIO ...] [--rows N] [--seed N]

Asserts that each row has its own answer, and that the logged tokens equal the billed tokens,
except for the responses that were in flight at a SIGKILL.
"""

import argparse
import random
import signal
import sys
import tempfile
import time

from tests.devtools.soak.runner import SoakRunner
from tests.devtools.soak.scenarios import SCENARIOS
from tests.support.command import ShannonRunner
from tests.support.server import MockServer


def run_scenario(name, row_count, seed):
    """Return whether the logged usage is consistent with the billed usage."""
    start_time = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as directory,
        MockServer() as server,
        MockServer() as fallback_server,
    ):
        runner = SoakRunner(ShannonRunner(directory, server.url), random.Random(seed))
        summary = SCENARIOS[name](runner, server, fallback_server, row_count)
    print(f"{name}: all answers are correct after {time.monotonic() - start_time:.0f} s: {summary}")
    return runner.report_usage()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"of {', '.join(SCENARIOS)}; all by default")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown_names := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"unknown scenario: {unknown_names.pop()}")
    # A shell ignores SIGINT in a background job, and the subprocesses would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    names = options.scenarios or SCENARIOS
    results = [run_scenario(name, options.rows, options.seed) for name in names]
    if not all(results):
        sys.exit("The logged usage does not match the billed usage.")


if __name__ == "__main__":
    main()
