"""Builders for responses in the three wire formats, as lists of server-sent events."""

import json

APIS = ["chat", "messages", "responses"]
DONE_EVENT = b"data: [DONE]\n\n"
PING_EVENT = b": ping\n\n"
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
WEATHER_CALL = ("call_1", "get_weather", '{"city": "Paris"}')
WEATHER_CALL_JSON = {"id": "call_1", "name": "get_weather", "arguments": {"city": "Paris"}}


def make_data_event(value):
    return b"data: %b\n\n" % json.dumps(value, separators=(",", ":")).encode()


def make_named_event(kind, **fields):
    return b"event: %b\n%b" % (kind.encode(), make_data_event({"type": kind, **fields}))


def make_chunk(delta=None, finish_reason=None, **fields):
    choice = {"index": 0, "delta": delta or {}, "finish_reason": finish_reason}
    metadata = {"id": "chatcmpl-5f0c1e7a9b3d4c62", "object": "chat.completion.chunk", "created": 1}
    return make_data_event({**metadata, "model": "m", "choices": [choice], **fields})


def make_text_chunk(content):
    return make_chunk({"content": content})


def make_error_event(kind="api_error", message="The backend failed."):
    return make_data_event(
        {"error": {"message": message, "type": kind, "code": None, "param": None}}
    )


def make_chat_stream(*text_deltas, reasoning=(), calls=(), finish_reason=None, usage=USAGE):
    fragments = [
        {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
        for index, (call_id, name, arguments) in enumerate(calls)
    ]
    return [
        *(make_chunk({"reasoning_content": delta}) for delta in reasoning),
        *map(make_text_chunk, text_deltas),
        *(make_chunk({"tool_calls": [fragment]}) for fragment in fragments),
        make_chunk(finish_reason=finish_reason or ("tool_calls" if calls else "stop"), usage=usage),
        DONE_EVENT,
    ]


def make_messages_stream(*text_deltas, reasoning=(), calls=(), finish_reason=None):
    blocks = []
    if reasoning:
        deltas = [{"type": "thinking_delta", "thinking": delta} for delta in reasoning]
        signature = {"type": "signature_delta", "signature": "SIGNED"}
        blocks.append(({"type": "thinking", "thinking": ""}, [*deltas, signature]))
    if text_deltas:
        deltas = [{"type": "text_delta", "text": delta} for delta in text_deltas]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call_id, name, arguments in calls:
        fragments = arguments[:3], arguments[3:]
        deltas = [{"type": "input_json_delta", "partial_json": fragment} for fragment in fragments]
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))
    events = [
        make_named_event("message_start", message={"model": "m", "usage": {"input_tokens": 10}})
    ]
    for index, (block, deltas) in enumerate(blocks):
        events.append(make_named_event("content_block_start", index=index, content_block=block))
        events += [
            make_named_event("content_block_delta", index=index, delta=delta) for delta in deltas
        ]
        events.append(make_named_event("content_block_stop", index=index))
    reason = {"length": "max_tokens"}.get(finish_reason, finish_reason) or (
        "tool_use" if calls else "end_turn"
    )
    final_delta = make_named_event(
        "message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 5}
    )
    return [*events, final_delta, make_named_event("message_stop")]


def make_responses_stream(*text_deltas, reasoning=(), calls=(), finish_reason=None):
    items = []
    if reasoning:
        item = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SIGNED"}
        items.append((item, "reasoning_summary_text", reasoning))
    if text_deltas:
        content = [{"type": "output_text", "text": "".join(text_deltas)}]
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
        items.append((item, "output_text", text_deltas))
    for call_id, name, arguments in calls:
        item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        items.append((item, "function_call_arguments", (arguments[:3], arguments[3:])))
    events = [make_named_event("response.created", response={"model": "m", "error": None})]
    for index, (item, kind, deltas) in enumerate(items):
        empty_item = item | {"arguments": "", "content": []}
        events.append(
            make_named_event("response.output_item.added", output_index=index, item=empty_item)
        )
        events += [
            make_named_event(f"response.{kind}.delta", output_index=index, delta=delta)
            for delta in deltas
        ]
        events.append(make_named_event("response.output_item.done", output_index=index, item=item))
    response = {"model": "m", "usage": {"input_tokens": 10, "output_tokens": 5}}
    if finish_reason:
        response["incomplete_details"] = {
            "reason": {"length": "max_output_tokens"}.get(finish_reason, finish_reason)
        }
    return [
        *events,
        make_named_event(
            f"response.{'incomplete' if finish_reason else 'completed'}", response=response
        ),
    ]


STREAM_BUILDERS = {
    "chat": make_chat_stream,
    "messages": make_messages_stream,
    "responses": make_responses_stream,
}


def echo_prompt(request):
    return make_chat_stream("re: ", request.prompt)
