"""Retries, signals and reruns in the tool loop. Some cases also run through `batch`."""

import signal

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.processes import signal_until_exit, wait_until_no_process_in
from tests.support.server import make_error_response, wait_until
from tests.support.streams import make_chat_stream
from tests.support.tool_runs import ASK_WITH_TOOLS, BATCH_WITH_TOOLS, WEATHER_CALL_STREAM
from tests.support.tools import get_tool_results, make_tool_call_stream


def test_retry_does_not_repeat_tool_call(shannon, server):
    shannon.write_tools_file("echo >> runs")
    server.set_responses(
        WEATHER_CALL_STREAM[:-1],
        WEATHER_CALL_STREAM,
        make_chat_stream("Sun")[:1],
        make_chat_stream("Sunny."),
    )
    assert shannon(*ASK_WITH_TOOLS, "hi").stdout == "Sunny.\n"
    assert shannon.read_file("runs") == "\n"


@pytest.mark.parametrize(
    "command", [(*ASK_WITH_TOOLS, "--json", "-c", "talk", "hi"), BATCH_WITH_TOOLS]
)
@pytest.mark.parametrize("is_killed", [False, True])
def test_rerun_does_not_repeat_tool_call(shannon, server, command, is_killed):
    shannon.write_tools_file("echo >> runs; echo sun")
    shannon.write_file("in", "hi")
    server.set_responses(
        WEATHER_CALL_STREAM,
        [600] if is_killed else make_error_response(400),
        make_chat_stream("Sunny."),
    )
    process = shannon.start_process(*command)
    wait_until(lambda: len(server.requests) == 2)
    if is_killed:
        process.kill()
    assert shannon.wait_for_result(process).exit_code != ExitStatus.COMPLETE
    result = shannon(*command)
    assert result.exit_code == ExitStatus.COMPLETE
    assert shannon.read_file("runs") == "\n"
    assert server.requests[2].body == server.requests[1].body
    assert (result.json_lines or shannon.read_rows())[0]["answer"] == "Sunny."


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_signal_kills_running_tool(shannon, server, name):
    shannon.write_tools_file("cat > arguments; sleep 600 & touch started; sleep 600")
    server.set_responses(WEATHER_CALL_STREAM)
    process = shannon.start_process(*ASK_WITH_TOOLS, "hi")
    wait_until(lambda: "started" in shannon.list_files())
    process.send_signal(signal.Signals[name])
    assert shannon.wait_for_result(process).exit_code == -signal.Signals[name]
    wait_until_no_process_in(shannon.cwd)


@pytest.mark.parametrize("command", [(*ASK_WITH_TOOLS, "hi"), BATCH_WITH_TOOLS])
def test_signal_during_tool_startup_kills_tool(shannon, server, command):
    shannon.write_tools_file("while kill -TERM $PPID; do sleep 0.05; done; exec sleep 600")
    shannon.write_file("in", "".join(f"{number}\n" for number in range(60)))
    server.set_responses(WEATHER_CALL_STREAM)
    assert shannon(*command).exit_code == -signal.SIGTERM
    wait_until_no_process_in(shannon.cwd)


def test_timed_out_round_is_not_stored(shannon, server):
    shannon.write_tools_file("sleep 600")
    server.set_responses(WEATHER_CALL_STREAM)
    result = shannon(*ASK_WITH_TOOLS, "--json", "-c", "talk", "--timeout", 2, "hi")
    assert result.exit_code == ExitStatus.INCOMPLETE
    assert result.json["attempts"] == 1
    assert not shannon.get_conversation_path("talk").exists()


def test_rerun_with_tool_results_resumes_from_checkpoint(shannon, server):
    shannon.write_tools_file("echo >> runs")
    server.set_responses(
        WEATHER_CALL_STREAM,
        WEATHER_CALL_STREAM,
        make_error_response(400),
        make_chat_stream("Sunny."),
    )
    shannon("ask", "-c", "talk", "hi")
    command = (*ASK_WITH_TOOLS, "-c", "talk", "--tool-results", "-")
    lines = [f'{{"id":"call_{number}","content":""}}' for number in (1, 9, 1)]
    exit_codes = [shannon(*command, input=line).exit_code for line in lines]
    assert exit_codes == [ExitStatus.REJECTED, ExitStatus.USAGE, ExitStatus.COMPLETE]
    assert shannon.read_file("runs") == "\n"


@pytest.mark.parametrize("command", [(*ASK_WITH_TOOLS, "-c", "talk", "hi"), BATCH_WITH_TOOLS])
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_completed_call_of_interrupted_round_is_not_repeated(shannon, server, command, name):
    shannon.write_tools_file("cat >> runs; grep -q Oslo runs && mkdir once && sleep 600; echo sun")
    shannon.write_file("in", "hi")
    calls = [("get_weather", {"city": city}) for city in ("Rome", "Oslo")]
    server.set_responses(make_tool_call_stream(*calls), make_chat_stream("ok"))
    process = shannon.start_process(*command)
    wait_until(lambda: "once" in shannon.list_files())
    signal_until_exit(process, signal.Signals[name])
    assert shannon.wait_for_result(process).exit_code == -signal.Signals[name]
    assert shannon(*command).exit_code == ExitStatus.COMPLETE
    assert [run["city"] for run in shannon.read_rows("runs")] == ["Rome", "Oslo", "Oslo"]
    assert get_tool_results(server) == ["sun\n", "sun\n"]
    assert len(server.requests) == 2
