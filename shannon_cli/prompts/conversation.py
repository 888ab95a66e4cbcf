"""One turn of a conversation.

A turn starts in one of four ways: with a new prompt, with the results of pending tool calls, by
resuming an interrupted tool loop, or by resending the last prompt. Each determines which earlier
messages are retained and which new messages follow them. New messages are persisted only together
with the first billed response, so a failed turn leaves the conversation unchanged.
"""

from collections.abc import Sequence

from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, UsageError, add_error_location, truncate_for_display
from shannon_cli.core.messages import Message, get_pending_tool_calls, make_tool_message
from shannon_cli.core.request import Request
from shannon_cli.storage.history import Endpoint, History, HistoryStep

_INTERRUPTED_CALL_MESSAGE = "Error: the call was interrupted, and has no result."


class Turn:
    def __init__(
        self,
        history: History,
        base_request: Request,
        new_messages: list[Message],
        retained_message_count: int | None = None,
    ) -> None:
        """Retain the first `retained_message_count` messages of `history`, or all if None."""
        self._history = history
        self._unsaved_messages = new_messages
        self._retained_message_count = retained_message_count
        self.is_stored = False
        messages = [*history.messages[:retained_message_count], *new_messages]
        system = history.system if base_request.system is None else base_request.system
        self.request = base_request._replace(messages=messages, system=system)
        if _is_last_message_tool_result(messages):
            self.request = self.request.without_forced_tool()

    def store_messages(
        self, messages: Sequence[Message], endpoint: Endpoint, truncation_status: str | None = None
    ) -> None:
        """Persist a response or tool results. `truncation_status` marks an incomplete response."""
        self.request = self.request.with_messages(*messages)
        has_pending_calls = bool(get_pending_tool_calls(self.request.messages))
        step = HistoryStep(
            messages=[*self._unsaved_messages, *messages],
            endpoint=endpoint,
            system=self.request.system,
            retained_message_count=self._retained_message_count,
            tools=self.request.tools if has_pending_calls else (),
            incomplete_status=truncation_status,
        )
        self._history.add_step(step)
        self._unsaved_messages = []
        self._retained_message_count = None
        self.is_stored = True


def start_turn(
    history: History, base_request: Request, user_messages: list[Message], runs_tools: bool
) -> Turn:
    new_messages = [*_get_initial_messages(history, base_request), *user_messages]
    pending_ids = _get_pending_call_ids(history.messages)
    if _is_last_message_tool_result(history.messages):
        if _matches_last_prompt(history, new_messages) and (runs_tools or not pending_ids):
            return resume_tool_loop(history, base_request)
        results = dict.fromkeys(pending_ids, _INTERRUPTED_CALL_MESSAGE)
        new_messages = _build_tool_messages(results, pending_ids) + new_messages
    elif pending_ids:
        message = f"the conversation has pending tool calls: {_format_ids(pending_ids)}"
        raise UsageError(message, code=ErrorCode.TOOL_CALLS_PENDING)
    if not new_messages:
        raise UsageError("no prompt was given", code=ErrorCode.MISSING_PROMPT)
    return Turn(history, base_request, new_messages)


def resume_tool_loop(history: History, base_request: Request) -> Turn:
    """Continue a tool loop that was interrupted in an earlier run."""
    return Turn(history, base_request, [])


def submit_tool_results(
    history: History, base_request: Request, user_messages: list[Message], results_jsonl: str
) -> Turn:
    """`results_jsonl` has one JSON object per pending call. `user_messages` follow the results."""
    initial_messages = _get_initial_messages(history, base_request)
    previous_messages = [*history.messages, *initial_messages]
    if not base_request.tools:
        base_request = base_request._replace(tools=history.tools)
    pending_ids = _get_pending_call_ids(previous_messages)
    if _is_last_message_tool_result(previous_messages):
        tool_messages = [message for message in previous_messages if message["role"] == "tool"]
        completed_ids = [message["tool_call_id"] for message in tool_messages]
        results = _read_results(results_jsonl, known_ids=completed_ids + pending_ids)
        if results.keys().isdisjoint(pending_ids):  # a rerun: the first run stored these results
            return Turn(history, base_request, user_messages)
    elif pending_ids:
        results = _read_results(results_jsonl, known_ids=pending_ids)
    else:
        raise UsageError("there are no pending tool calls", code=ErrorCode.NO_PENDING_TOOL_CALLS)
    tool_messages = _build_tool_messages(results, pending_ids)
    return Turn(history, base_request, [*initial_messages, *tool_messages, *user_messages])


def retry_last_turn(history: History, base_request: Request) -> Turn:
    """Resend the last prompt. The new response replaces all messages after that prompt."""
    retained_message_count = len(history.get_messages_through_last_prompt())
    if not retained_message_count:
        raise UsageError("there is no prompt to retry")
    return Turn(history, base_request, [], retained_message_count)


def _get_pending_call_ids(messages: Sequence[Message]) -> list[str]:
    return [call["id"] for call in get_pending_tool_calls(messages)]


def _is_last_message_tool_result(messages: Sequence[Message]) -> bool:
    return bool(messages) and messages[-1]["role"] == "tool"


def _matches_last_prompt(history: History, new_messages: list[Message]) -> bool:
    messages = history.get_messages_through_last_prompt()
    return not new_messages or messages[-len(new_messages) :] == new_messages


def _format_ids(call_ids: list[str]) -> str:
    return truncate_for_display(", ".join(call_ids))


def _build_tool_messages(results: dict[str, str], pending_ids: list[str]) -> list[Message]:
    if missing_ids := [call_id for call_id in pending_ids if call_id not in results]:
        raise UsageError(f"missing tool results for {_format_ids(missing_ids)}")
    return [make_tool_message(call_id, results[call_id]) for call_id in pending_ids]


def _get_initial_messages(history: History, base_request: Request) -> list[Message]:
    """Return `base_request.messages`, or [] if `history` already contains them."""
    initial_messages = list(base_request.messages)
    previous_messages = history.messages
    for start in range(len(previous_messages) - len(initial_messages) + 1):
        if previous_messages[start : start + len(initial_messages)] == initial_messages:
            return []
    return initial_messages


def _read_results(results_jsonl: str, known_ids: list[str]) -> dict[str, str]:
    results: dict[str, str] = {}
    for line_number, line in enumerate(results_jsonl.split("\n"), 1):
        if not line.strip():
            continue
        with add_error_location(f"tool results, line {line_number}"):
            call_id, content = _read_result(line)
            hint = f"Tool call ids: {_format_ids(known_ids)}"
            if call_id in results:
                raise UsageError(f"duplicate result for {truncate_for_display(call_id, 80)}", hint)
            if call_id not in known_ids:
                raise UsageError(f"{truncate_for_display(call_id, 80)} is not a pending call", hint)
        results[call_id] = content
    return results


def _read_result(line: str) -> tuple[str, str]:
    match jsonio.parse_user_json(line):
        case {"id": str() | int() as call_id, "content": content}:
            return str(call_id), jsonio.to_text(content)
    raise UsageError('expected an object such as {"id": "call_1", "content": "..."}')
