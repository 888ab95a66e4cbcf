"""Provider-specific API behaviour. `protocol/providers.py` has the built-in values."""

from typing import Literal, NamedTuple


class ProviderCapabilities(NamedTuple):
    """Each field is also a key of `[providers.NAME]`. The defaults apply to unknown servers.

    docs/servers.md describes each value, and `protocol/adaptation.py` applies most of them.
    """

    stream_options: bool = True  # usage is reported only on request
    end_mark: bool = True  # a complete stream ends with the wire format's terminator
    token_limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    reasoning_off: Literal["off", "none", "thinking", "chat_template", "never"] = "off"
    json_mode: Literal["native", "needs_word", "prompt"] = "native"
    json_schema: Literal["native", "chat_only", "closed", "prompt"] = "native"
    web_search: Literal["field", "options", "plugin", "tool", "always", "never"] = "field"
    needs_reasoning_content: bool = False  # on every assistant message with tool calls
    cuts_prompts: bool = False  # Ollama truncates an oversized prompt and reports success
