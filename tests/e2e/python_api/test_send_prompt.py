"""`Client.send_prompt` and `Client.stream_events`, against a loopback server."""

import dataclasses
import json
import pickle
import threading

import pytest

from shannon_cli import (
    ExitStatus,
    ReasoningDelta,
    RequestResult,
    RetryScheduled,
    ShannonError,
    TextDelta,
)
from tests.support.command import API_KEY
from tests.support.server import ScriptedResponse, make_error_response
from tests.support.streams import (
    WEATHER_CALL,
    WEATHER_CALL_JSON,
    echo_prompt,
    make_chat_stream,
    make_error_event,
    make_text_chunk,
)

DISCONNECTED_STREAM = ScriptedResponse([make_text_chunk("half")], disconnect=True)


def test_result_equals_the_json_of_the_command(client, shannon, server):
    server.set_responses(make_chat_stream('{"name": "Herbert", "born": 1920}', reasoning=["hm"]))
    result = client.send_prompt("Who wrote Dune?", schema="name, born int")
    expected = shannon("ask", "--json", "--schema", "name, born int", "Who wrote Dune?").json
    assert result.data["born"] == 1920
    assert result.to_dict() == expected
    assert {name: getattr(result, name) for name in expected} == expected
    assert server.requests[0].body_bytes == server.requests[1].body_bytes


def test_result_survives_pickle_and_json_round_trips(client, server):
    server.set_responses(make_chat_stream("ok", calls=[WEATHER_CALL]))
    result = client.send_prompt("hi")
    assert result.tool_calls == [WEATHER_CALL_JSON]
    assert pickle.loads(pickle.dumps(result)) == result
    assert RequestResult.from_dict(json.loads(json.dumps(result.to_dict()))) == result


@pytest.mark.parametrize("name", ["answer", "response"])
def test_result_is_frozen(client, server, name):
    server.set_responses(make_chat_stream("ok"))
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(client.send_prompt("hi"), name, "other")


@pytest.mark.parametrize(
    ("response", "expected_status", "expected_answer"),
    [
        (DISCONNECTED_STREAM, ExitStatus.INCOMPLETE, "half"),
        ([make_text_chunk("half"), make_error_event()], ExitStatus.STREAM_ERROR, "half"),
        (make_error_response(400), ExitStatus.REJECTED, ""),
        (make_error_response(401, f"bad key {API_KEY}"), ExitStatus.UNAUTHORIZED, ""),
        (make_error_response(503), ExitStatus.UNAVAILABLE, ""),
        (make_chat_stream("half", finish_reason="length"), ExitStatus.TRUNCATED, "half"),
        (make_chat_stream(), ExitStatus.INVALID, ""),
    ],
)
def test_failure_raises_a_picklable_error_with_its_result(
    client, server, response, expected_status, expected_answer
):
    server.set_responses(response)
    with pytest.raises(ShannonError) as raised:
        client.send_prompt("hi", retries=0)
    pickled = pickle.dumps(raised.value)
    error = pickle.loads(pickled)
    assert type(error) is type(raised.value)
    assert str(error) == str(raised.value)
    assert error.exit_status == expected_status
    assert error.result.answer == expected_answer
    assert error.result.error["message"] == str(error)
    assert API_KEY.encode() not in pickled


def test_error_before_any_request_has_no_result(client, server):
    with pytest.raises(ShannonError) as raised:
        client.send_prompt("")
    assert raised.value.exit_status == ExitStatus.USAGE
    assert raised.value.result is None
    assert server.requests == []


def test_disconnected_stream_is_retried(client, server):
    server.set_responses(DISCONNECTED_STREAM, make_chat_stream("complete"))
    result = client.send_prompt("hi")
    assert result.answer == "complete"
    assert result.attempts == 2


def test_text_of_a_failed_response_is_in_the_log(client, shannon, server):
    server.set_responses(DISCONNECTED_STREAM)
    with pytest.raises(ShannonError):
        client.send_prompt("hi", retries=0)
    assert shannon("last").stdout == "half\n"


def test_usage_is_in_the_log_before_the_client_closes(client, shannon, server):
    server.set_responses(make_chat_stream("ok"))
    client.send_prompt("hi")
    assert shannon("usage", "--json").json["total_tokens"] == 15


def test_conversation_is_shared_with_the_command(client, shannon, server):
    server.set_responses(echo_prompt)
    first = client.send_prompt("one", conversation="trip")
    shannon("ask", "-c", "trip", "two")
    contents = [message["content"] for message in server.body["messages"]]
    assert contents == ["one", first.answer, "two"]


def test_cached_answer_sends_no_request(client, server):
    server.set_responses(make_chat_stream("ok"))
    results = [client.send_prompt("hi", cache=True) for _ in range(2)]
    assert [result.cached for result in results] == [False, True]
    assert len(server.requests) == 1


def test_split_result_attempts_include_every_chunk_request(client, shannon, server):
    server.set_responses(make_chat_stream("short"))
    path = shannon.write_file("long.txt", "".join(f"line number {n}\n" for n in range(500)))
    result = client.send_prompt("Summarize", file=path, split=500)
    assert result.answer == "short"
    assert result.attempts == len(server.requests)
    assert result.attempts > 3


@pytest.mark.posix
def test_tool_runs_until_the_model_answers(client, server):
    server.set_responses(make_chat_stream(calls=[WEATHER_CALL]), make_chat_stream("sunny"))
    result = client.send_prompt("Weather?", tool="get_weather: echo {{city}}")
    assert result.answer == "sunny"
    assert result.tool_runs[0]["content"].strip() == "Paris"


def test_stream_yields_text_before_the_response_ends(client, server):
    release_event = threading.Event()
    reasoning, first, *rest = make_chat_stream("a", "b", reasoning=["hm"])
    server.set_responses([reasoning, first, release_event.wait, *rest])
    events = client.stream_events("hi")
    assert isinstance(next(events), ReasoningDelta)
    assert next(events).text == "a"
    release_event.set()
    second, result = events
    assert second.text == "b"
    assert result.answer == "ab"


def test_stream_is_not_retried_after_its_first_text(client, server):
    server.set_responses(DISCONNECTED_STREAM, make_chat_stream("complete"))
    events = client.stream_events("hi")
    assert next(events).text == "half"
    with pytest.raises(ShannonError) as raised:
        next(events)
    assert raised.value.exit_status == ExitStatus.INCOMPLETE
    assert len(server.requests) == 1


def test_stream_yields_only_the_validated_answer(client, server):
    server.set_responses(make_chat_stream("prose"), make_chat_stream('{"a"', ": 1}"))
    events = list(client.stream_events("hi", schema="a int"))
    assert list(map(type, events)) == [RetryScheduled, TextDelta, RequestResult]
    assert events[1].text == '{"a": 1}'


def test_closing_a_stream_early_saves_its_text_in_the_log(client, shannon, server):
    server.set_responses([make_text_chunk("billed"), 30])
    events = client.stream_events("hi")
    next(events)
    events.close()
    assert shannon("last").stdout == "billed\n"
