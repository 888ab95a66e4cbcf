"""Signal handling, and cleanups that must run however the process exits.

Only the command line installs handlers. `defer_signals` and `register_cleanup` work without one.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

from shannon_cli.core.errors import SignalInterrupt
from shannon_cli.system.platform import native

_MAX_EXIT_DELAY_SECONDS = 5.0


class _ExitBarrier:
    """Tracks the worker threads in a deferred block. Once closed, it blocks all others."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._active_thread_ids: list[int] = []  # a thread is listed once for each nested block
        self._is_closed = False

    @contextmanager
    def defer_exit(self) -> Iterator[None]:
        thread_id = threading.get_ident()
        with self._condition:
            while self._is_closed and thread_id not in self._active_thread_ids:
                self._condition.wait()  # until the process exits
            self._active_thread_ids.append(thread_id)
        try:
            yield
        finally:
            with self._condition:
                self._active_thread_ids.remove(thread_id)
                self._condition.notify_all()

    def close_and_wait(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.wait_for(lambda: not self._active_thread_ids, _MAX_EXIT_DELAY_SECONDS)


_exit_barrier = _ExitBarrier()
_pending_cleanups: set[Callable[[], None]] = set()
_deferred_handlers: list[Callable[[], None]] | None = None  # a list while signals are deferred

make_waits_interruptible = native.make_waits_interruptible
reraise_signal = native.reraise_signal


def is_ctrl_c(signal_number: int) -> bool:
    return signal_number in native.CTRL_C_SIGNALS


def is_hangup(signal_number: int) -> bool:
    return signal_number in native.HANGUP_SIGNALS


def raise_interrupted(signal_number: int) -> NoReturn:
    raise SignalInterrupt(signal_number)


def install_signal_handler(handler: Callable[[int], None]) -> None:
    """Call `handler` in the main thread with the number of each termination signal."""

    def handle_signal(signal_number: int, _frame: object) -> None:
        if _deferred_handlers is None:
            handler(signal_number)
        else:
            _deferred_handlers.append(lambda: handler(signal_number))

    for signal_number in native.STOP_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal_number, handle_signal)


def defer_signals() -> AbstractContextManager[None]:
    """Return a context manager for a critical section that no signal interrupts.

    In the main thread, the handler runs after the block. A worker thread receives no signals, but
    process exit would abort it, so `run_pending_cleanups` waits for the block.
    """
    if threading.current_thread() is threading.main_thread():
        return _defer_main_thread_signals()
    return _exit_barrier.defer_exit()


@contextmanager
def _defer_main_thread_signals() -> Iterator[None]:
    global _deferred_handlers
    if _deferred_handlers is not None:  # nested: the outermost block runs the handlers
        yield
        return
    pending_handlers: list[Callable[[], None]] = []
    try:
        _deferred_handlers = pending_handlers
        yield
    finally:
        _deferred_handlers = None
        for handler in pending_handlers:
            handler()


@contextmanager
def register_cleanup(cleanup: Callable[[], None]) -> Iterator[None]:
    """Call `cleanup` after the block, or at process exit if a daemon thread is still inside it."""
    _pending_cleanups.add(cleanup)
    try:
        yield
    finally:
        cleanup()
        _pending_cleanups.discard(cleanup)


def run_pending_cleanups() -> None:
    """Wait for deferred blocks, then run the registered cleanups. Call last before exiting."""
    _exit_barrier.close_and_wait()
    for cleanup in _pending_cleanups.copy():
        cleanup()
