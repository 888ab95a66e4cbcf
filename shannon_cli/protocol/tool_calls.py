"""Assembles tool calls from streamed fragments, for every wire format."""

from typing import Any

from shannon_cli.core import jsonio, limits
from shannon_cli.core.errors import InvalidResponseError, truncate_for_display
from shannon_cli.core.messages import ToolCall

_CALL_OVERHEAD_CHARACTERS = 40  # the JSON syntax around one logged call


class PartialToolCall:
    """A tool call whose fragments are still being received."""

    def __init__(self) -> None:
        self.id = ""
        self.name = ""
        self.argument_fragments: list[str] = []
        self.extra_content: Any = None  # Gemini's thought signature


class ToolCallAccumulator:
    def __init__(self) -> None:
        self.partial_calls: list[PartialToolCall] = []
        self.by_index: dict[Any, PartialToolCall] = {}

    def add_fragment(self, index: Any, call_id: str, name: str, arguments: str) -> PartialToolCall:
        """Append a fragment. Only the first `call_id` and `name` are used: servers repeat them."""
        if self.is_new_call(index, call_id, name):
            self.by_index[index] = PartialToolCall()
            self.partial_calls.append(self.by_index[index])
        call = self.by_index[index]
        call.id = call.id or call_id
        call.name = call.name or name
        if arguments:
            call.argument_fragments.append(arguments)
        return call

    def is_new_call(self, index: Any, call_id: str, name: str) -> bool:
        current_call = self.by_index.get(index)
        if current_call is None:
            return True
        if not name or not current_call.name:
            return False
        if call_id:  # some servers use the same index for every call
            return call_id != current_call.id
        return index is None  # others send neither an index nor an id

    def get_raw_calls(self) -> list[ToolCall]:
        """Return the calls with unparsed arguments, truncated to the size that the log stores."""
        calls = []
        remaining_characters = limits.MAX_LOGGED_FAILED_CALL_CHARS
        for call in self.partial_calls:
            fields = call.id, call.name, "".join(call.argument_fragments)
            texts = [text[:remaining_characters] for text in fields]
            calls.append(ToolCall(*map(jsonio.repair_surrogates, texts)))
            remaining_characters -= sum(map(len, texts)) + _CALL_OVERHEAD_CHARACTERS
            if remaining_characters <= 0:
                break
        return calls

    def finalize_calls(self) -> list[ToolCall]:
        """Return the parsed calls, each with a unique id, because results are matched by id.

        Raises `InvalidResponseError` for a call with no name, or with arguments that are not JSON.
        """
        calls_by_id: dict[str, ToolCall] = {}
        for call_number, call in enumerate(self.partial_calls, 1):
            if not call.name:
                raise InvalidResponseError(f"tool call {call_number} has no name")
            call.id = jsonio.repair_surrogates(call.id) or f"call_{call_number}"
            while call.id in calls_by_id:
                call.id += f"_{call_number}"
            name = jsonio.repair_surrogates(call.name)
            calls_by_id[call.id] = ToolCall(call.id, name, _parse_arguments(call))
        return list(calls_by_id.values())


def _parse_arguments(call: PartialToolCall) -> Any:
    try:
        arguments = jsonio.loads("".join(call.argument_fragments).strip() or "{}")
    except ValueError as error:
        subject = f"the arguments of the call to {truncate_for_display(call.name, 80)}"
        raise InvalidResponseError(f"{subject} are not JSON: {error}") from None
    return {} if arguments is None else arguments
