"""Request ids, and the events that `Client.stream_events` exposes."""

import subprocess
import sys

import pytest

from shannon_cli.core.events import ReasoningDelta, TextDelta

PRINT_REQUEST_ID_SCRIPT = """
import random, time
random.seed(0)
time.time = lambda: 1.0
from shannon_cli.core.events import generate_request_id
print(generate_request_id())
"""


def test_request_ids_differ_between_processes_with_same_random_seed():
    command = [sys.executable, "-c", PRINT_REQUEST_ID_SCRIPT]
    request_ids = {subprocess.check_output(command) for _ in range(3)}
    assert len(request_ids) > 1


@pytest.mark.parametrize(
    ("delta_class", "expected"),
    [(TextDelta, "TextDelta(text='ab')"), (ReasoningDelta, "ReasoningDelta(text='ab')")],
)
def test_delta_repr_shows_class_and_text(delta_class, expected):
    assert repr(delta_class(["a", "b"])) == expected
