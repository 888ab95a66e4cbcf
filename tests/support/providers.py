"""A mock of each built-in provider, which rejects the requests that the provider rejects.

The validators derive from the providers' SDKs and public reports, not from our provider table.
"""

import json

from tests.support.server import make_error_response
from tests.support.streams import (
    DONE_EVENT,
    STREAM_BUILDERS,
    USAGE,
    WEATHER_CALL,
    make_chat_stream,
    make_chunk,
    make_text_chunk,
)

ANSWER_TEXT = '{"age": 36}'
REASONING_TEXT = "The user wants the weather."
THOUGHT_SIGNATURE = {"google": {"thought_signature": "SIGNED"}}
COMMON_FIELDS = {
    "model",
    "messages",
    "stream",
    "temperature",
    "tools",
    "tool_choice",
    "response_format",
}


class InvalidRequestError(Exception):
    pass


def require_condition(condition, message):
    if not condition:
        raise InvalidRequestError(message)


def get_response_format(body):
    return body.get("response_format", {}).get("type")


def get_tool_call_messages(body):
    return [message for message in body["messages"] if message.get("tool_calls")]


def check_request_fields(body, *extra_fields):
    unknown_fields = body.keys() - COMMON_FIELDS - set(extra_fields)
    require_condition(not unknown_fields, f"unknown fields {sorted(unknown_fields)}")


def check_message_fields(body):
    for message in body["messages"]:
        unknown_fields = message.keys() - {"role", "content", "tool_calls", "tool_call_id"}
        require_condition(not unknown_fields, f"unknown message fields {sorted(unknown_fields)}")
        for call in message.get("tool_calls", ()):
            require_condition("extra_content" not in call, "unknown field extra_content")


def check_reasoning_effort(body):
    require_condition(
        body.get("reasoning_effort") in (None, "none", "low", "high"), "unknown effort"
    )


def check_json_is_mentioned(body):
    if get_response_format(body) == "json_object":
        require_condition(
            "json" in json.dumps(body["messages"]).lower(), "messages must contain 'json'"
        )


def validate_shannon_request(body):
    check_request_fields(body, "max_tokens", "reasoning_effort", "web_search")


def validate_openai_request(body):
    check_request_fields(
        body, "max_completion_tokens", "reasoning_effort", "web_search_options", "stream_options"
    )
    check_message_fields(body)
    check_reasoning_effort(body)
    check_json_is_mentioned(body)
    for message in body["messages"]:
        if message["role"] == "tool":
            require_condition(
                "image_url" not in json.dumps(message), "images are for the user role only"
            )


def validate_anthropic_request(body):
    check_request_fields(body, "max_tokens", "system", "thinking", "output_config")
    require_condition("response_format" not in body, "unknown field response_format")
    check_strict_schema(body.get("output_config", {}).get("format"))


def check_strict_schema(schema):
    if isinstance(schema, dict):
        require_condition(not schema.keys() & {"minimum", "maxItems"}, "unsupported keyword")
        if schema.get("type") == "object":
            require_condition(
                schema.get("additionalProperties") is False, "an object must be closed"
            )
        for subschema in schema.values():
            check_strict_schema(subschema)


def validate_gemini_request(body):
    check_request_fields(body, "max_tokens", "reasoning_effort", "stream_options")
    check_reasoning_effort(body)
    for message in get_tool_call_messages(body):
        require_condition(
            message["tool_calls"][0].get("extra_content") == THOUGHT_SIGNATURE,
            "no thought_signature",
        )


def validate_openrouter_request(body):
    check_request_fields(body, "max_tokens", "reasoning_effort", "plugins", "stream_options")
    check_reasoning_effort(body)
    check_json_is_mentioned(body)


def validate_deepseek_request(body):
    check_request_fields(body, "max_tokens", "thinking", "stream_options")
    require_condition(
        get_response_format(body) != "json_schema", "This response_format type is unavailable now"
    )
    check_json_is_mentioned(body)
    for message in get_tool_call_messages(body):
        require_condition("reasoning_content" in message, "Missing `reasoning_content` field")


def validate_groq_request(body):
    check_request_fields(body, "max_tokens", "reasoning_effort")
    check_message_fields(body)
    check_reasoning_effort(body)
    require_condition(
        get_response_format(body) != "json_schema", "This model does not support json_schema"
    )
    check_json_is_mentioned(body)


def validate_mistral_request(body):
    check_request_fields(body, "max_tokens", "reasoning_effort")
    check_message_fields(body)
    check_reasoning_effort(body)


def validate_perplexity_request(body):
    check_request_fields(body, "max_tokens")
    require_condition(
        get_response_format(body) != "json_object", "response_format must be text or json_schema"
    )


def validate_reasoning_effort_request(body):
    check_request_fields(body, "max_tokens", "reasoning_effort", "stream_options")
    check_reasoning_effort(body)


def validate_template_kwargs_request(body):
    check_request_fields(body, "max_tokens", "chat_template_kwargs", "stream_options")


def validate_lmstudio_request(body):
    validate_reasoning_effort_request(body)
    require_condition(
        get_response_format(body) != "json_object", "'response_format.type' must be 'json_schema'"
    )


REQUEST_VALIDATORS = {
    "shannon": validate_shannon_request,
    "openai": validate_openai_request,
    "azure": validate_openai_request,
    "anthropic": validate_anthropic_request,
    "gemini": validate_gemini_request,
    "openrouter": validate_openrouter_request,
    "deepseek": validate_deepseek_request,
    "groq": validate_groq_request,
    "mistral": validate_mistral_request,
    "xai": validate_reasoning_effort_request,
    "perplexity": validate_perplexity_request,
    "ollama": validate_reasoning_effort_request,
    "llamacpp": validate_template_kwargs_request,
    "vllm": validate_template_kwargs_request,
    "lmstudio": validate_lmstudio_request,
}
API_KEY_HEADERS = {"azure": "api-key", "anthropic": "x-api-key"}


def make_tool_call_stream(name):
    if name == "anthropic":
        return STREAM_BUILDERS["messages"](reasoning=[REASONING_TEXT], calls=[WEATHER_CALL])
    if name == "deepseek":
        return make_chat_stream(
            reasoning=[REASONING_TEXT[:5], REASONING_TEXT[5:]], calls=[WEATHER_CALL]
        )
    if name == "gemini":
        call = {"function": {"name": WEATHER_CALL[1], "arguments": WEATHER_CALL[2]}, "id": ""}
        return [
            make_chunk({"tool_calls": [call | {"extra_content": THOUGHT_SIGNATURE}]}, "stop"),
            DONE_EVENT,
        ]
    return make_chat_stream(calls=[WEATHER_CALL])


def make_answer_stream(name):
    if name == "anthropic":
        return STREAM_BUILDERS["messages"](ANSWER_TEXT)
    if name == "groq":
        return [
            make_text_chunk(ANSWER_TEXT),
            make_chunk(finish_reason="stop", x_groq={"usage": USAGE}),
            DONE_EVENT,
        ]
    return make_chat_stream(ANSWER_TEXT)


def make_provider_handler(name, api_key):
    """Return a handler for `set_responses`: a tool call if tools are declared, then an answer."""

    def handle_request(request):
        if not request.path.startswith("/v1/"):
            return make_error_response(404, "not found")
        if api_key not in request.headers.get(API_KEY_HEADERS.get(name, "Authorization"), ""):
            return make_error_response(401, "no key")
        body = request.body
        try:
            REQUEST_VALIDATORS[name](body)
        except InvalidRequestError as error:
            return make_error_response(400, str(error))
        is_first_round = len(body["messages"]) == 1
        has_function = any(tool.get("name") != "web_search" for tool in body.get("tools", ()))
        events = (
            make_tool_call_stream(name)
            if has_function and is_first_round
            else make_answer_stream(name)
        )
        return events[:-1] if name == "perplexity" else events

    return handle_request
