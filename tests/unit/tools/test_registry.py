"""The registry in a library process: no output, no process-wide state and no leaked resources."""

import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shannon_cli.core.clock import Clock, Deadline
from shannon_cli.core.errors import UsageError
from shannon_cli.core.messages import ToolCall
from shannon_cli.tools.definitions import parse_inline_tool
from shannon_cli.tools.registry import ToolPermissions, open_tool_registry
from tests.support.tools import make_plain_server_config

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

ALLOW_ALL = ToolPermissions(["*"], None, False)


def list_child_processes():
    """Return the ids of this process's children, including zombies."""
    command = ["grep", "-lsx", f"PPid:\t{os.getpid()}", *Path("/proc").glob("[0-9]*/status")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as grep:
        return set(grep.stdout.read().split())


def get_resources():
    return {
        "threads": set(threading.enumerate()),
        "descriptors": set(os.listdir("/proc/self/fd")),
        "children": list_child_processes(),
    }


def assert_no_new_resources(baseline):
    for kind, resources in get_resources().items():
        assert resources - baseline[kind] == set(), kind


def call_tool(registry, name, **arguments):
    return registry.run_tool(ToolCall("call_1", name, arguments), Deadline(60, Clock())).content


def run_in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def make_mcp_files(**server_configs):
    pytest.importorskip("mcp_types")
    return {"mcp.json": {"mcpServers": server_configs}}


@pytest.fixture(autouse=True)
def working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("command", "expected"),
    [("echo ok", "ok"), ("false", "exited with 1"), ("sleep 600", "timed out"), ("yes", "1 MiB")],
)
def test_command_call_in_worker_thread_leaks_nothing(command, expected):
    def run_tool():
        with open_tool_registry([parse_inline_tool(f"t: {command}")], {}, ALLOW_ALL, 2) as registry:
            baseline = get_resources()
            assert expected in call_tool(registry, "t")
            assert_no_new_resources(baseline)

    run_in_thread(run_tool)


def test_descendant_holding_unread_stdin_leaks_nothing():
    tool = parse_inline_tool("t: sh -c 'exec 3<&0; sleep 600 <&3 & echo $!'")
    tool.parameters["additionalProperties"] = True
    baseline = get_resources()
    with open_tool_registry([tool], {}, ALLOW_ALL, 60) as registry:
        descendant_id = int(call_tool(registry, "t", text="x" * 500_000))
    try:
        assert_no_new_resources(baseline)
    finally:
        os.kill(descendant_id, signal.SIGKILL)


@pytest.mark.parametrize("modes", [(), ("stateless",), ("ignore_sigterm",)])
def test_mcp_server_in_worker_thread_is_released_on_exit(modes):
    mcp_files = make_mcp_files(a=make_plain_server_config(*modes))

    def run_tool():
        with open_tool_registry([], mcp_files, ALLOW_ALL, 60) as registry:
            return call_tool(registry, "a__echo", text="hi")

    baseline = get_resources()
    assert run_in_thread(run_tool) == "hi"
    assert_no_new_resources(baseline)


@pytest.mark.parametrize("command", ["no-such-program", "false"])
def test_startup_error_releases_other_servers(command):
    mcp_files = make_mcp_files(a=make_plain_server_config(), b={"command": command})
    baseline = get_resources()
    with (
        pytest.raises(UsageError, match="b did not start"),
        open_tool_registry([], mcp_files, ALLOW_ALL, 60),
    ):
        pass
    assert_no_new_resources(baseline)


def test_registry_leaves_process_wide_state_unchanged():
    import resource

    def get_process_state():
        handlers = [*logging.getLogger().handlers, *map(signal.getsignal, signal.valid_signals())]
        return resource.getrlimit(resource.RLIMIT_NOFILE), warnings.showwarning, handlers

    mcp_files = make_mcp_files(a=make_plain_server_config())
    original_limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, original_limits[1]))
    try:
        expected_state = get_process_state()
        with open_tool_registry([], mcp_files, ALLOW_ALL, 60):
            assert get_process_state() == expected_state
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, original_limits)


@pytest.mark.parametrize("logger_name", ["mcp.shared", "client"])
def test_sdk_log_records_are_not_printed(monkeypatch, capfd, logger_name):
    with open_tool_registry([], make_mcp_files(a=make_plain_server_config()), ALLOW_ALL, 60):
        monkeypatch.setattr(logging.getLogger(), "handlers", [])
        logging.getLogger(logger_name).error("a record of the SDK")
    assert capfd.readouterr().err == ""
