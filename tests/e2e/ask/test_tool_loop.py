"""The tool loop of `--run-tools`."""

import os
import signal

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.processes import find_processes_in
from tests.support.streams import WEATHER_CALL, make_chat_stream
from tests.support.tool_runs import ASK_WITH_TOOLS, WEATHER_CALL_STREAM
from tests.support.tools import get_tool_results, make_tool_call_stream


def test_tool_output_is_sent_to_model(shannon, server):
    shannon.write_tools_file("cat")
    server.set_responses(WEATHER_CALL_STREAM, make_chat_stream("Sunny."))
    result = shannon(*ASK_WITH_TOOLS, "-u", "hi")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout == "Sunny.\n"
    assert server.prompts[1] == '{"city":"Paris"}\n'
    assert 'tool get_weather {"city":"Paris"}: ok' in result.stderr
    assert "20 tokens in" in result.stderr
    assert b"command" not in server.requests[0].body_bytes


@pytest.mark.posix
def test_call_without_command_ends_tool_loop(shannon, server):
    executable_tool = shannon.write_tools_file(None) | {"command": ["touch", "ran"]}
    shannon.write_file("tools.json", [executable_tool, {"function": {"name": "other"}}])
    server.set_responses(make_chat_stream(calls=[WEATHER_CALL, ("call_2", "other", "{}")]))
    assert [call["name"] for call in shannon(*ASK_WITH_TOOLS, "hi").json_lines] == [
        "get_weather",
        "other",
    ]
    assert "ran" not in shannon.list_files()


def test_api_key_is_absent_from_tool_environment_and_output(shannon, server):
    shannon.write_tools_file("env | tee environment; cat key")
    shannon.write_file("key", API_KEY)
    server.set_responses(WEATHER_CALL_STREAM, make_chat_stream("ok"))
    shannon(*ASK_WITH_TOOLS, "hi", env={"COPY": f"Bearer {API_KEY}"})
    assert "HOME=" in shannon.read_file("environment")
    assert API_KEY not in shannon.read_file("environment")
    assert API_KEY not in server.prompts[1]


@pytest.mark.parametrize(
    ("command", "arguments", "expected_error"),
    [
        ("echo oops >&2; exit 3", WEATHER_CALL[2], "exited with 3\noops"),
        ("sleep 600 & sleep 600", WEATHER_CALL[2], "timed out after 2 s"),
        ("yes", WEATHER_CALL[2], "1 MiB"),
        ("touch ran", '{"city": 5}', "$.city"),
    ],
)
def test_tool_error_is_sent_to_model(shannon, server, command, arguments, expected_error):
    shannon.write_tools_file(command)
    server.set_responses(
        make_chat_stream(calls=[("c", "get_weather", arguments)]), make_chat_stream("Sorry.")
    )
    assert shannon(*ASK_WITH_TOOLS, "--tool-timeout", 2, "hi").stdout == "Sorry.\n"
    assert expected_error in server.prompts[1]
    assert "ran" not in shannon.list_files()


def test_exceeding_max_rounds_exits_truncated(shannon, server):
    shannon.write_tools_file("echo >> runs")
    server.set_responses(WEATHER_CALL_STREAM)
    result = shannon(*ASK_WITH_TOOLS, "--max-rounds", 2, "hi")
    assert result.exit_code == ExitStatus.TRUNCATED
    assert result.stdout == ""
    assert shannon.read_file("runs") == "\n\n"
    assert len(server.requests) == 3


def test_api_key_of_other_profile_is_absent_from_tool_environment(shannon, server):
    shannon.write_config('[profiles.other]\nkey_env = "OTHER"')
    shannon.write_tools_file('echo "<$OTHER>"')
    server.set_responses(WEATHER_CALL_STREAM, make_chat_stream("ok"))
    shannon(*ASK_WITH_TOOLS, "hi", env={"OTHER": "sk-other"})
    assert server.prompts[1] == "<>\n"


def test_placeholder_api_key_is_not_redacted(shannon, server):
    shannon.write_tools_file("echo $MODELS")
    server.set_responses(WEATHER_CALL_STREAM, make_chat_stream("run ollama"))
    shannon(
        *ASK_WITH_TOOLS,
        "--record",
        "raw",
        "hi",
        env={"SHANNON_API_KEY": "ollama", "MODELS": "/ollama"},
    )
    assert server.prompts[1] == "/ollama\n"
    assert shannon("decode", "raw").stdout == "run ollama\n"


def test_background_process_survives_normal_tool_exit(shannon, server):
    shannon.write_tools_file("sleep 30 & echo started")
    server.set_responses(WEATHER_CALL_STREAM, make_chat_stream("ok"))
    shannon(*ASK_WITH_TOOLS, "--tool-timeout", 4, "hi")
    assert server.prompts[1] == "started\n"
    [process_id] = find_processes_in(shannon.cwd)
    os.kill(process_id, signal.SIGKILL)


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "web", "function": 3},
        {"type": ["a"], "function": {"name": "f"}},
        {"function": {"name": "f"}, "command": "a shell line"},
        {"function": {"name": "f", "parameters": {"type": 5}}, "command": ["true"]},
    ],
)
def test_malformed_tool_is_usage_error(shannon, server, tool):
    shannon.write_file("tools.json", [tool])
    assert shannon(*ASK_WITH_TOOLS, "hi").exit_code == ExitStatus.USAGE
    assert server.requests == []


@pytest.mark.parametrize(("key", "expected_output"), [("ollama", "ollama"), (API_KEY, "[key]")])
def test_failed_tool_output_is_redacted(shannon, server, key, expected_output):
    shannon.write_tools_file("cat key; exit 1")
    shannon.write_file("key", key)
    server.set_responses(WEATHER_CALL_STREAM, make_chat_stream("ok"))
    shannon(*ASK_WITH_TOOLS, "hi", env={"SHANNON_API_KEY": key})
    assert server.prompts[1] == f"Error: the command exited with 1\n{expected_output}"


def test_missing_executable_is_error_only_with_run_tools(shannon, server):
    shannon.write_file("tools.json", [{"function": {"name": "f"}, "command": ["./missing"]}])
    server.set_responses(make_chat_stream("ok"))
    result = shannon(*ASK_WITH_TOOLS, "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert "the tool f: the program './missing' cannot be found" in result.stderr
    assert server.requests == []
    assert shannon("ask", "--tools", "tools.json", "hi").exit_code == ExitStatus.COMPLETE


def test_json_output_lists_tool_runs(shannon, server):
    shannon.write_tools_file("echo sun")
    server.set_responses(
        make_tool_call_stream(("get_weather", {"city": "Rome"}), ("get_weather", {})),
        make_chat_stream("ok"),
    )
    successful_run, failed_run = shannon(*ASK_WITH_TOOLS, "--json", "hi").json["tool_runs"]
    assert successful_run["name"] == "get_weather"
    assert successful_run["arguments"] == {"city": "Rome"}
    assert not successful_run.get("error")
    assert "city" in failed_run["error"]


def test_atomic_events_include_tool_runs_before_retry(shannon, server):
    shannon.write_tools_file("echo sun")
    server.set_responses(
        WEATHER_CALL_STREAM, make_chat_stream("Lost")[:1], make_chat_stream("Sunny.")
    )
    result = shannon(*ASK_WITH_TOOLS, "--events", "--atomic", "hi")
    assert [event["type"] for event in result.json_lines].count("tool_run") == 1
    assert "Lost" not in result.stdout


def test_undeclared_tool_error_is_sent_to_model(shannon, server):
    shannon.write_tools_file("echo sun")
    server.set_responses(
        make_tool_call_stream(("other", {}), ("get_weather", {"city": "Rome"})),
        make_chat_stream("Sunny."),
    )
    assert shannon(*ASK_WITH_TOOLS, "hi").stdout == "Sunny.\n"
    undeclared_result, declared_result = get_tool_results(server)
    assert undeclared_result.startswith("Error: ")
    assert declared_result == "sun\n"


def test_missing_required_call_is_retried(shannon, server):
    shannon.write_tools_file("echo sun")
    server.set_responses(
        make_chat_stream("Prose."), WEATHER_CALL_STREAM, make_chat_stream("Sunny.")
    )
    assert shannon(*ASK_WITH_TOOLS, "--tool-choice", "required", "hi").stdout == "Sunny.\n"


def test_tool_choice_applies_to_first_round_only(shannon, server):
    shannon.write_tools_file("echo sun")
    server.set_responses(WEATHER_CALL_STREAM, make_chat_stream("Sunny."))
    assert shannon(*ASK_WITH_TOOLS, "--tool-choice", "required", "hi").stdout == "Sunny.\n"
    assert server.requests[0].body["tool_choice"] == "required"
    assert server.requests[1].body.get("tool_choice", "auto") == "auto"
