"""Terminates a command, and finds the subprocesses that outlive it."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.server import wait_until


def find_processes_in(directory):
    """Return the ids of processes whose working directory is `directory`, excluding zombies."""
    if sys.platform != "linux":
        pytest.skip("processes cannot be listed here")
    process_ids = []
    for process_directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process_directory / "cwd") == str(directory.resolve()):
                process_ids.append(int(process_directory.name))
    return process_ids


def signal_until_exit(process, signal_number):
    """Repeat `signal_number` until `process` exits. After one signal a batch awaits its tools."""
    while process.poll() is None:
        process.send_signal(signal_number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.3)


def wait_until_no_process_in(directory):
    wait_until(lambda: not find_processes_in(directory))
