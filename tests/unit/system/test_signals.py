"""Deferred signals and cleanups at exit, on every platform."""

import signal
import subprocess
import sys
import threading

import pytest

from shannon_cli.core.errors import SignalInterrupt
from shannon_cli.system import signals
from shannon_cli.system.platform import native


@pytest.fixture
def interrupting_signals():
    previous_handlers = {
        number: signal.signal(number, signal.SIG_DFL) for number in native.STOP_SIGNALS
    }
    signals.install_signal_handler(signals.raise_interrupted)
    yield
    for number, handler in previous_handlers.items():
        signal.signal(number, handler)


def test_signal_is_deferred_until_outermost_block_exits(interrupting_signals):
    steps = []
    with pytest.raises(SignalInterrupt), signals.defer_signals():
        with signals.defer_signals():
            signal.raise_signal(signal.SIGINT)
        steps.append("finished")
    assert steps == ["finished"]


def test_worker_thread_does_not_defer_main_thread_signal(interrupting_signals):
    entered, release_event = threading.Event(), threading.Event()

    def run_worker():
        with signals.defer_signals():
            entered.set()
            release_event.wait()

    threading.Thread(target=run_worker, daemon=True).start()
    entered.wait()
    with pytest.raises(SignalInterrupt):
        signal.raise_signal(signal.SIGINT)
    release_event.set()


def test_exit_waits_for_worker_to_register_cleanup():
    code = """
import os, threading, time
from contextlib import ExitStack
from shannon_cli.system import signals

entered, stack = threading.Event(), ExitStack()

def run_worker():
    with signals.defer_signals():
        entered.set()
        time.sleep(0.2)
        with signals.defer_signals():
            stack.enter_context(signals.register_cleanup(lambda: os.write(1, b"cleanup")))
    with signals.defer_signals():
        os.write(1, b"too late")

threading.Thread(target=run_worker, daemon=True).start()
entered.wait()
signals.run_pending_cleanups()
os._exit(0)
"""
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    assert result.stdout == b"cleanup"
