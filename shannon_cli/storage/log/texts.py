"""The `texts` table: stored responses and their prompts."""

import time
from typing import TYPE_CHECKING, NamedTuple

from shannon_cli.core import jsonio, limits, redaction
from shannon_cli.core.errors import IncompleteResponseError
from shannon_cli.core.events import RequestStarted
from shannon_cli.core.messages import Message, ToolCall
from shannon_cli.core.response import ModelResponse
from shannon_cli.core.result import RequestResult

if TYPE_CHECKING:
    from sqlite3 import Connection

    from shannon_cli.storage.history import Endpoint


class RetentionPolicy(NamedTuple):
    max_age_days: float
    max_bytes: float

    def get_cutoff_timestamp(self) -> float:
        return time.time() - self.max_age_days * 24 * 3600


class LoggedPrompt(NamedTuple):
    messages: list[Message]
    system: str | None
    endpoint: "Endpoint"
    conversation: str | None  # the name, if it is a named conversation


class TextRecord(NamedTuple):
    """A row of the table, with API keys redacted."""

    request_id: int
    request_hash: bytes  # empty if the response is not cacheable
    terminal: str | None
    response_json: str
    prompt_json: str | None

    @property
    def size_bytes(self) -> int:
        return sum(len(text.encode()) for text in (self.response_json, self.prompt_json or ""))


def build_text_record(
    response: ModelResponse,
    request_hash: bytes | None,
    prompt: LoggedPrompt | None,
    terminal: str | None,
) -> TextRecord:
    if len(response.text) + len(response.reasoning) > limits.MAX_LOGGED_TEXT_CHARS:
        response, request_hash = _truncate_response(response), None
    assert response.start
    result = RequestResult.from_response(response).to_dict()
    result["asked_model"] = response.start.model
    if response.text != response.content:
        result["text"] = response.text
    if response.completion.provider_metadata:
        result["native"] = response.completion.provider_metadata
    if response.withheld_tool_calls:
        result["withheld_calls"] = [call.to_dict() for call in response.withheld_tool_calls]
    if response.completion.is_chunk_response:
        result["part"] = True
    response_json = jsonio.dumps(result).decode()
    redacted_json = redaction.redact_data(response_json)
    if redacted_json != response_json:  # the cache must not serve an altered response
        request_hash = None
    prompt_json = None
    if prompt:
        fields = {
            "messages": prompt.messages,
            "system": prompt.system,
            "place": prompt.endpoint.to_dict(),
            "conversation": prompt.conversation,
        }
        prompt_json = redaction.redact_data(jsonio.dumps(fields).decode())
    return TextRecord(response.start.id, request_hash or b"", terminal, redacted_json, prompt_json)


def _truncate_response(response: ModelResponse) -> ModelResponse:
    """Truncate to a short prefix, because orjson allocates many times the size of a text."""
    text = response.text[: limits.MAX_LOGGED_PREFIX_CHARS]
    reasoning = response.reasoning[: limits.MAX_LOGGED_PREFIX_CHARS - len(text)]
    error = IncompleteResponseError("the log stores only a prefix of this response")
    completion = response.completion._replace(error=error, validated_output=None)
    return ModelResponse(response.start, completion, text, reasoning)


def deserialize_response(request_id: int, stored_json: str) -> ModelResponse:
    """Parse `TextRecord.response_json`: a result's JSON, plus the log's own fields."""
    fields = jsonio.loads_trusted(stored_json.encode())
    response = RequestResult.from_dict(fields).response
    completion = response.completion._replace(
        provider_metadata=fields.get("native"),
        invalid_tool_calls=[ToolCall.from_dict(call) for call in fields.get("withheld_calls", ())],
        is_chunk_response=fields.get("part", False),
    )
    start = RequestStarted(request_id, fields.get("server"), fields.get("asked_model", ""))
    return ModelResponse(start, completion, fields.get("text") or response.text, response.reasoning)


def deserialize_prompt(stored_json: str) -> LoggedPrompt:
    from shannon_cli.storage.history import Endpoint

    fields = jsonio.loads_trusted(stored_json.encode())
    endpoint = Endpoint.from_dict(fields["place"])
    return LoggedPrompt(fields["messages"], fields["system"], endpoint, fields["conversation"])


def insert_text(connection: "Connection", text_record: TextRecord) -> None:
    connection.execute(
        """INSERT OR REPLACE INTO texts
            (request_id, request_hash, terminal, reply, prompt, time, size)
        VALUES (?, ?, ?, ?, ?, ?, ?)""",
        (*text_record, time.time(), text_record.size_bytes),
    )


def find_response(
    connection: "Connection", request_hash: bytes, retention: RetentionPolicy
) -> ModelResponse | None:
    rows = connection.execute(
        """SELECT request_id, reply FROM texts WHERE request_hash = ? AND time >= ?
        ORDER BY id DESC LIMIT 1""",
        (request_hash, retention.get_cutoff_timestamp()),
    ).fetchall()
    return deserialize_response(*rows[0]) if rows else None


def delete_text(connection: "Connection", request_hash: bytes) -> None:
    connection.execute("DELETE FROM texts WHERE request_hash = ?", [request_hash])


def clear_terminal_session(connection: "Connection", terminal: str) -> None:
    """Detach all entries from `terminal`, so that `--continue` finds none of them."""
    connection.execute("UPDATE texts SET terminal = NULL WHERE terminal = ?", [terminal])


def has_expired_texts(connection: "Connection", retention: RetentionPolicy) -> bool:
    query = "SELECT 1 FROM texts WHERE time < ? LIMIT 1"
    return bool(connection.execute(query, [retention.get_cutoff_timestamp()]).fetchall())


def prune_texts(connection: "Connection", retention: RetentionPolicy) -> bool:
    """Delete expired texts, then the oldest beyond `max_bytes`. Return whether any was deleted."""
    changes_before = connection.total_changes
    connection.execute("DELETE FROM texts WHERE time < ?", [retention.get_cutoff_timestamp()])
    while connection.execute("SELECT bytes FROM text_size").fetchone()[0] > retention.max_bytes:
        cursor = connection.execute("DELETE FROM texts WHERE id = (SELECT min(id) FROM texts)")
        if not cursor.rowcount:
            break
    return connection.total_changes > changes_before
