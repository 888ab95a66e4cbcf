"""A JSON response from a server that ignores `stream: true`."""

import json

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import APIS, USAGE, WEATHER_CALL, WEATHER_CALL_JSON, make_chat_stream
from tests.support.wire import decode_recording, read_response


def make_json_response(api, is_truncated):
    call_id, name, arguments = WEATHER_CALL
    function = {"name": name, "arguments": arguments}
    if api == "chat":
        calls = [{"id": call_id, "type": "function", "function": function}]
        message = {"content": "ok", "reasoning_content": "hm", "tool_calls": calls}
        choice = {"message": message, "finish_reason": "length" if is_truncated else "tool_calls"}
        return {"error": None, "model": "m", "choices": [choice], "usage": USAGE}
    common_fields = {"model": "m", "usage": {"input_tokens": 10, "output_tokens": 5}}
    if api == "messages":
        call = {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)}
        content = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "ok"}, call]
        reason = "max_tokens" if is_truncated else "tool_use"
        return common_fields | {"type": "message", "content": content, "stop_reason": reason}
    reasoning_item = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]}
    message_item = {"type": "message", "content": [{"type": "output_text", "text": "ok"}]}
    call_item = {"type": "function_call", "call_id": call_id} | function
    output = [reasoning_item, message_item, call_item]
    status = "incomplete" if is_truncated else "completed"
    return common_fields | {"object": "response", "output": output, "status": status}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("indent", [None, 2])
def test_json_response_matches_equivalent_stream(api, indent):
    body = b"\n\n" + json.dumps(make_json_response(api, is_truncated=False), indent=indent).encode()
    result = read_response((bytes([byte]) for byte in body), api).to_dict()
    equivalent_stream = make_chat_stream("ok", reasoning=["hm"], calls=[WEATHER_CALL])
    assert result == decode_recording(equivalent_stream).to_dict()
    assert result["tool_calls"] == [WEATHER_CALL_JSON]
    assert decode_recording([body]).to_dict() == result
    assert decode_recording([body[:-1]]).response.status == ExitStatus.INCOMPLETE


@pytest.mark.parametrize("api", APIS)
def test_json_response_with_length_finish_reason_is_truncated(api):
    body = json.dumps(make_json_response(api, is_truncated=True)).encode()
    assert decode_recording([body]).response.status == ExitStatus.TRUNCATED


@pytest.mark.parametrize(
    ("body", "expected_status"),
    [
        ({"error": {"message": "no"}}, ExitStatus.STREAM_ERROR),
        ([{"error": {"message": "no"}}], ExitStatus.STREAM_ERROR),
        ({"ok": True}, ExitStatus.INCOMPLETE),
    ],
)
def test_json_error_or_unrelated_object_is_not_complete(body, expected_status):
    result = decode_recording([json.dumps(body, indent=2).encode()])
    assert result.response.status == expected_status
