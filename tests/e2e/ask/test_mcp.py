"""Declaring and calling MCP tools, and stopping their servers."""

import json
import signal
import sys

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.mcp_plain_server import PIXEL_PNG_BASE64
from tests.support.processes import signal_until_exit, wait_until_no_process_in
from tests.support.server import make_error_response, wait_until
from tests.support.streams import APIS, STREAM_BUILDERS, make_chat_stream
from tests.support.tool_runs import (
    ALLOW_ALL_OPTIONS,
    MCP_OPTIONS,
    read_mcp_messages,
    wait_until_mcp_call,
    write_mcp_file,
)
from tests.support.tools import (
    get_declared_tool_names,
    get_tool_results,
    make_plain_server_config,
    make_tool_call_stream,
)

pytest.importorskip("mcp_types")

ASK_WITH_MCP = ("ask", *MCP_OPTIONS, *ALLOW_ALL_OPTIONS)
ECHO_CALL = ("a__echo", {"text": "héllo"})


@pytest.mark.parametrize("modes", [(), ("stateless",)])
def test_tool_call_succeeds_in_each_protocol_revision(shannon, server, modes):
    write_mcp_file(shannon, a=make_plain_server_config(*modes, autoApprove=["an unknown field"]))
    server.set_responses(make_tool_call_stream(ECHO_CALL), make_chat_stream("Done."))
    result = shannon(*ASK_WITH_MCP, "hi")
    assert result.exit_code == ExitStatus.COMPLETE, result.stderr
    assert result.stdout == "Done.\n"
    assert get_tool_results(server) == ["héllo"]
    assert "log noise" not in result.stderr
    assert shannon.read_file("exit_reason") == "stdin closed\n"
    assert len(shannon.read_file("pids").split()) == 1


def test_all_pages_of_tools_are_declared_after_command_tools(shannon, server):
    write_mcp_file(
        shannon, a=make_plain_server_config(), off=make_plain_server_config(disabled=True)
    )
    server.set_responses(make_chat_stream("ok"))
    shannon(*ASK_WITH_MCP, "--tool", "own: python", "hi")
    names = ["big", "crash", "echo", "env", "hang", "odd_name_x", "raw_result"]
    assert get_declared_tool_names(server) == ["own", *(f"a__{name}" for name in names)]
    assert server.body["tools"][1]["function"] == {
        "name": "a__big",
        "description": "Does big",
        "parameters": {"type": "object", "properties": {}},
    }


def test_call_preserves_original_name_and_big_integers(shannon, server):
    write_mcp_file(shannon, a=make_plain_server_config())
    odd_call = ("a__odd_name_x", {"content": [], "n": 10**30})
    server.set_responses(make_tool_call_stream(odd_call), make_chat_stream("ok"))
    shannon(*ASK_WITH_MCP, "hi")
    [call] = read_mcp_messages(shannon, "tools/call")
    assert call["params"]["name"] == "odd.name/x"
    assert call["params"]["arguments"]["n"] == 10**30


@pytest.mark.parametrize("api", APIS)
def test_image_result_is_sent_to_model(shannon, server, api):
    write_mcp_file(shannon, a=make_plain_server_config())
    image = {"type": "image", "mimeType": "image/png", "data": PIXEL_PNG_BASE64}
    call = ("c", "a__raw_result", json.dumps({"content": [image]}))
    server.set_responses(STREAM_BUILDERS[api](calls=[call]), STREAM_BUILDERS[api]("A dot."))
    assert shannon(*ASK_WITH_MCP, "--api", api, "hi").stdout == "A dot.\n"
    last_message = server.body.get("messages", server.body.get("input"))[-1]
    assert PIXEL_PNG_BASE64 in json.dumps(last_message)
    assert "image" in json.dumps(last_message)


def test_tool_errors_are_sent_to_model_as_text(shannon, server):
    write_mcp_file(shannon, a=make_plain_server_config())
    calls = [
        ("a__raw_result", {"content": [{"type": "text", "text": "no such city"}], "isError": True}),
        ("a__echo", {"text": 5}),
        ("a__big", {"size": 2 << 20}),
        ("a__hang", {}),
        ECHO_CALL,
        ("a__crash", {}),
        ECHO_CALL,
    ]
    server.set_responses(make_tool_call_stream(*calls), make_chat_stream("Sorry."))
    assert shannon(*ASK_WITH_MCP, "--tool-timeout", 3, "hi").stdout == "Sorry.\n"
    assert get_tool_results(server) == [
        "Error: no such city",
        'Error: the arguments fail the schema at $.text: 5 is not of type "string"',
        "Error: the output exceeds the limit of 1 MiB",
        "Error: the call timed out after 3 s",
        "héllo",
        "Error: the server process has exited",
        "Error: the server process has exited",
    ]
    assert len(read_mcp_messages(shannon, "notifications/cancelled")) == 1


def test_api_key_is_passed_only_by_reference_and_is_redacted(shannon, server):
    variables = {"NAMED": "${SHANNON_API_KEY}", "PORT": 80, "MODE": "${UNSET:-fast}"}
    write_mcp_file(shannon, a=make_plain_server_config(), b=make_plain_server_config(env=variables))
    server.set_responses(
        make_tool_call_stream(("a__env", {}), ("b__env", {})), make_chat_stream("ok")
    )
    shannon(*ASK_WITH_MCP, "hi", env={"COPY": API_KEY})
    first_env, second_env = map(json.loads, get_tool_results(server))
    assert "[key]" not in first_env.values()
    assert [name for name in second_env if second_env[name] == "[key]"] == ["NAMED"]
    assert second_env["PORT"] == "80"
    assert second_env["MODE"] == "fast"


def test_retry_does_not_repeat_tool_call(shannon, server):
    write_mcp_file(shannon, a=make_plain_server_config())
    server.set_responses(
        make_tool_call_stream(ECHO_CALL),
        make_error_response(503),
        make_chat_stream("Do")[:1],
        make_chat_stream("Done."),
    )
    assert shannon(*ASK_WITH_MCP, "hi").stdout == "Done.\n"
    assert len(read_mcp_messages(shannon, "tools/call")) == 1


def test_startup_error_includes_server_name_and_stderr(shannon, server):
    script = "import os, sys; sys.exit('noise\\n' * 9999 + 'bad token ' + os.environ['T'])"
    broken = {"command": sys.executable, "args": ["-c", script], "env": {"T": "${SHANNON_API_KEY}"}}
    write_mcp_file(shannon, a=make_plain_server_config("no_response"), broken=broken)
    result = shannon(*ASK_WITH_MCP, "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert "the MCP server broken did not start" in result.stderr
    assert result.stderr.endswith("bad token [key]\n")
    assert len(result.stderr) < 3000
    assert server.requests == []
    wait_until_no_process_in(shannon.cwd)


@pytest.mark.parametrize(
    ("server_config", "expected_error"),
    [
        ({"command": "no-such-program"}, "'no-such-program' cannot be found"),
        (make_plain_server_config(cwd="nowhere"), '"cwd" is not a directory: nowhere'),
        (make_plain_server_config("${UNSET}"), "UNSET is not set"),
        (make_plain_server_config("\0"), "embedded null"),
        (make_plain_server_config("cursor_loop"), "repeated pagination cursor"),
    ],
)
def test_unusable_server_is_usage_error(shannon, server, server_config, expected_error):
    write_mcp_file(shannon, a=server_config)
    result = shannon(*ASK_WITH_MCP, "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert expected_error in result.stderr
    assert server.requests == []


@pytest.mark.parametrize(
    ("response", "expected_status"),
    [
        (make_chat_stream("ok"), ExitStatus.COMPLETE),
        (make_error_response(400), ExitStatus.REJECTED),
    ],
)
def test_server_ignoring_sigterm_is_killed_with_its_child(
    shannon, server, response, expected_status
):
    write_mcp_file(shannon, a=make_plain_server_config("ignore_sigterm"))
    server.set_responses(response)
    assert shannon(*ASK_WITH_MCP, "hi").exit_code == expected_status
    wait_until_no_process_in(shannon.cwd)


@pytest.mark.posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGKILL"])
def test_signal_during_call_kills_server(shannon, server, name):
    signal_number = signal.Signals[name]
    write_mcp_file(shannon, a=make_plain_server_config("ignore_sigterm"))
    server.set_responses(make_tool_call_stream(("a__hang", {})))
    process = shannon.start_process(*ASK_WITH_MCP, "hi")
    wait_until_mcp_call(shannon)
    process.send_signal(signal_number)
    assert shannon.wait_for_result(process).exit_code == -signal_number
    wait_until_no_process_in(shannon.cwd)


@pytest.mark.posix
def test_second_signal_during_shutdown_kills_server(shannon, server):
    write_mcp_file(shannon, a=make_plain_server_config("ignore_sigterm"))
    server.set_responses([600])
    process = shannon.start_process(*ASK_WITH_MCP, "hi")
    wait_until(lambda: server.requests)
    signal_until_exit(process, signal.SIGTERM)
    assert shannon.wait_for_result(process).exit_code == -signal.SIGTERM
    wait_until_no_process_in(shannon.cwd)


@pytest.mark.posix
def test_signal_during_startup_kills_server(shannon):
    write_mcp_file(shannon, a=make_plain_server_config("ignore_sigterm", "no_response"))
    process = shannon.start_process(*ASK_WITH_MCP, "hi")
    wait_until(lambda: "received.jsonl" in shannon.list_files())
    process.terminate()
    assert shannon.wait_for_result(process).exit_code == -signal.SIGTERM
    wait_until_no_process_in(shannon.cwd)


def test_missing_sdk_error_includes_install_command(shannon, server):
    write_mcp_file(shannon, a=make_plain_server_config())
    shannon.write_file("hidden/sitecustomize.py", "import sys; sys.modules['mcp_types'] = None")
    result = shannon(*ASK_WITH_MCP, "hi", env={"PYTHONPATH": "hidden"})
    assert result.exit_code == ExitStatus.USAGE
    assert "pip install 'shannon-cli[mcp]'" in result.stderr
    assert "pids" not in shannon.list_files()


def test_sdk_is_not_imported_without_mcp_option(shannon, server):
    server.set_responses(make_chat_stream("ok"))
    result = shannon("ask", "--tool", "own: python", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "shannon_cli.tools.registry" in result.stderr
    assert "mcp" not in result.stderr
    assert "anyio" not in result.stderr
