"""The library does not modify the global state of the host process."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from shannon_cli import Client, ExitStatus
from tests.support.server import make_error_response, wait_until
from tests.support.streams import WEATHER_CALL, echo_prompt, make_chat_stream

PROCESS_STATE_SCRIPT = """
import csv, logging, os, random, resource, signal, sys, threading
from shannon_cli import Client

def get_process_state():
    return (
        [signal.getsignal(number) for number in sorted(signal.valid_signals())],
        os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None,
        resource.getrlimit(resource.RLIMIT_NOFILE),
        random.getstate(),
        csv.field_size_limit(),
        list(logging.getLogger().handlers),
        [name for name, module in sys.modules.items() if module is None],
        dict(os.environ),
    )

def send_requests():
    with Client() as client:
        answers.append(client.send_prompt("hi", tool="get_weather: echo {{city}}").answer)
        answers.extend(row.answer for row in client.run_batch("rows.csv"))

answers = []
state = get_process_state()
thread = threading.Thread(target=send_requests)
thread.start()
thread.join()
assert answers == ["ok"] * 3, answers
assert get_process_state() == state
"""

FORK_SCRIPT = """
import os
from shannon_cli import Client

with Client() as client:
    client.send_prompt("parent")
    if os.fork() == 0:
        client.send_prompt("child")
        os._exit(0)
    os.wait()
    client.send_prompt("parent again")
"""


def run_python(shannon, script):
    return shannon("-c", script, program=[sys.executable])


def test_import_loads_no_other_module(shannon):
    script = "import sys; a = set(sys.modules); import shannon_cli; print(*set(sys.modules) - a)"
    assert run_python(shannon, script).stdout.split() == ["shannon_cli"]


def test_client_does_not_import_the_command_line(shannon, server):
    server.set_responses(make_chat_stream("ok"))
    script = "import sys, shannon_cli; shannon_cli.Client().send_prompt('hi'); print(*sys.modules)"
    modules = run_python(shannon, script).stdout.split()
    assert "requests" in modules
    assert {"click", "shannon_cli.cli"}.isdisjoint(modules)


@pytest.mark.posix
def test_worker_thread_prints_nothing_and_changes_no_process_state(shannon, server):
    tool_call = make_chat_stream(calls=[WEATHER_CALL], reasoning=["hm"])
    server.set_responses(make_error_response(503), tool_call, make_chat_stream("ok"))
    shannon.write_file("rows.csv", "prompt\none\ntwo\n")
    result = run_python(shannon, PROCESS_STATE_SCRIPT)
    assert result.stderr == ""
    assert result.stdout == ""
    assert result.exit_code == ExitStatus.COMPLETE


@pytest.mark.posix
def test_forked_child_uses_its_own_connection_and_log_writer(shannon, server):
    server.set_responses(echo_prompt)
    assert run_python(shannon, FORK_SCRIPT).exit_code == ExitStatus.COMPLETE
    assert server.connection_count == 2
    assert shannon("usage", "--json").json["requests"] == 3


def test_calls_reuse_one_connection(client, server):
    server.set_responses(echo_prompt)
    for prompt in "abc":
        client.send_prompt(prompt)
    assert server.connection_count == 1


def test_threads_that_share_a_client_get_their_own_answers(client, shannon, server):
    server.set_responses(lambda request: make_chat_stream(request.prompt))
    prompts = [f"prompt {index}" for index in range(40)]
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(client.send_prompt, prompts))
    assert [result.answer for result in results] == prompts
    assert shannon("usage", "--json").json["requests"] == 40


@pytest.mark.usefixtures("client")
def test_closed_client_leaves_no_thread_or_connection(server):
    server.set_responses(echo_prompt)
    threads_before = set(threading.enumerate())
    with Client() as client:
        client.send_prompt("hi")
    # The server's handler thread ends only once its connection has been closed.
    wait_until(lambda: set(threading.enumerate()) <= threads_before)
    assert len(server.requests) == 1
