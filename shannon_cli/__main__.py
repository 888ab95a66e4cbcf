"""The entry point: process start-up, signal handlers and unexpected exceptions."""

import gc
import os
import sys
from typing import NoReturn

_BROKEN_PIPE_EXIT_STATUS = 141  # what a shell reports for a program killed by SIGPIPE


def main() -> NoReturn:
    # Imports allocate many objects and no garbage, so collecting often would only cost time.
    gc.set_threshold(100_000)
    _reserve_standard_descriptors()

    from shannon_cli.core.errors import SignalInterrupt
    from shannon_cli.system import signals

    try:
        try:
            signals.install_signal_handler(signals.raise_interrupted)
            signals.make_waits_interruptible()
            status = _run_cli()
        finally:
            signals.install_signal_handler(lambda number: None)
            signals.run_pending_cleanups()
    except SignalInterrupt as interrupt:
        signals.reraise_signal(interrupt.signal_number)
    # Nothing is buffered, and interpreter finalization would only add time.
    os._exit(status)


def _reserve_standard_descriptors() -> None:
    """Otherwise the next socket or file would get the descriptor of a closed standard stream."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:
            os.open(os.devnull, os.O_RDWR)


def _run_cli() -> int:
    from shannon_cli import cli
    from shannon_cli.cli.output.streams import stderr
    from shannon_cli.core.exit_status import ExitStatus

    if sys.stdout is None:
        stderr.print_notice("stdout is closed")
        return ExitStatus.LOCAL
    try:
        return cli.run_cli(sys.argv[1:])
    except BrokenPipeError:
        return _BROKEN_PIPE_EXIT_STATUS
    except OSError as error:
        stderr.print_notice(str(error))
    except MemoryError:
        stderr.print_notice("out of memory")
    except Exception as error:  # a traceback could show the API key
        stderr.print_notice(f"internal error, please report it: {type(error).__name__}: {error}")
    return ExitStatus.LOCAL


if __name__ == "__main__":
    main()
