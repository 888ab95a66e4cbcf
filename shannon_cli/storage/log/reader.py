"""Log queries for the commands that display it. Unlike `RequestLog`, they raise LocalError."""

import os
import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, LocalError, ShannonError
from shannon_cli.core.events import get_min_request_id
from shannon_cli.core.messages import get_message_text
from shannon_cli.core.response import ModelResponse
from shannon_cli.core.usage import Usage
from shannon_cli.storage.log import database, texts
from shannon_cli.storage.log.texts import LoggedPrompt, RetentionPolicy

_GROUP_BY_SQL = {"model": "model", "server": "server", "day": "date(minute * 60, 'unixepoch')"}
_MAX_REQUEST_ID = 2**63 - 1
_BUSY_TIMEOUT_SECONDS = 10.0


class LoggedRequest(NamedTuple):
    id: int
    server: str
    model: str
    status: str
    usage: Usage | None
    cost: float | None


class LogEntry(NamedTuple):
    response: ModelResponse
    prompt: LoggedPrompt | None

    def contains_text(self, search_text: str) -> bool:
        searched_texts = [self.response.text]
        if self.prompt:
            searched_texts.append(self.prompt.system or "")
            searched_texts.extend(map(get_message_text, self.prompt.messages))
        return any(search_text.casefold() in text.casefold() for text in searched_texts)


class UsageSummary(NamedTuple):
    request_count: int = 0
    prompt_tokens: int = 0
    total_tokens: int = 0
    cost: float | None = None  # of the requests whose cost is known
    tokens_without_cost: int = 0
    unreported_tokens: int = 0  # estimated, for responses that reported no usage


class LogReader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def iter_requests(
        self, since: float, with_text_only: bool, newest_first: bool
    ) -> Iterator[LoggedRequest]:
        condition = "id >= ?"
        if with_text_only:
            condition += " AND id IN (SELECT request_id FROM texts)"
        condition += " ORDER BY id DESC" if newest_first else " ORDER BY id"
        return self._query_requests(condition, min(get_min_request_id(since), _MAX_REQUEST_ID))

    def get_request(self, request_id: int) -> LoggedRequest | None:
        if not 0 < request_id <= _MAX_REQUEST_ID:
            return None
        return next(self._query_requests("id = ?", request_id), None)

    def get_entries(self, request_id: int) -> list[LogEntry]:
        """Return the stored texts of a request. A packed request has one per row."""
        return list(self._query_entries("WHERE request_id = ? ORDER BY id", request_id))

    def find_latest_with_content(self) -> LogEntry | None:
        with closing(self._query_entries("ORDER BY id DESC")) as entries:
            return next((entry for entry in entries if entry.response.has_content), None)

    def find_latest_for_terminal(self, terminal: str) -> LogEntry | None:
        entries = self._query_entries("WHERE terminal = ? ORDER BY id DESC LIMIT 1", terminal)
        return next(entries, None)

    def query_totals(self, since: float, grouping: str | None) -> dict[str, UsageSummary]:
        group_expression = _GROUP_BY_SQL[grouping] if grouping else "''"
        rows = self._connection.execute(
            f"""SELECT {group_expression}, sum(requests), sum(prompt_tokens), sum(total_tokens),
                CASE WHEN sum(requests_with_cost) THEN round(sum(cost), 12) END,
                max(sum(total_tokens - tokens_with_cost), 0),
                max(sum(budget_tokens - total_tokens), 0)
            FROM totals WHERE minute >= ? GROUP BY 1 ORDER BY 1""",
            [int(since // 60)],
        )
        return {name: UsageSummary(*column_values) for name, *column_values in rows}

    def _query_requests(self, condition: str, value: int) -> Iterator[LoggedRequest]:
        rows = self._connection.execute(f"SELECT * FROM requests WHERE {condition}", [value])
        for request_id, server, model, status, usage, cost in rows:
            parsed_usage = Usage(jsonio.loads_trusted(usage.encode())) if usage else None
            yield LoggedRequest(request_id, server, model, status, parsed_usage, cost)

    def _query_entries(self, clauses: str, *values: int | str) -> Generator[LogEntry, None, None]:
        query = f"SELECT request_id, reply, prompt FROM texts {clauses}"
        with closing(self._connection.execute(query, values)) as rows:
            for request_id, response_json, prompt_json in rows:
                prompt = texts.deserialize_prompt(prompt_json) if prompt_json else None
                yield LogEntry(texts.deserialize_response(request_id, response_json), prompt)


@contextmanager
def open_log_reader(retention: RetentionPolicy | None) -> Iterator[LogReader]:
    """Open the log. With `retention`, delete expired text first."""
    with _open_connection() as connection:
        if retention and texts.has_expired_texts(connection, retention):
            with suppress(sqlite3.OperationalError):  # a read-only log is still readable
                texts.prune_texts(connection, retention)
        yield LogReader(connection)


def clear_log() -> None:
    """Delete all requests and text from disk. The totals remain, so budgets still apply."""
    try:
        with _open_connection() as connection:
            connection.execute("DELETE FROM texts")
            connection.execute("DELETE FROM requests")
            connection.execute("VACUUM")
            is_blocked = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            if is_blocked:
                raise LocalError(
                    "cannot clear the log while another process reads it", "Try again."
                )
    except ShannonError as error:
        if error.code is not ErrorCode.CORRUPT_LOG:
            raise
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                os.unlink(database.get_database_path() + suffix)


@contextmanager
def _open_connection() -> Iterator[sqlite3.Connection]:
    try:
        if database.has_database_file():
            connection = database.open_database(_BUSY_TIMEOUT_SECONDS)
        else:
            connection = database.open_empty_database()
        with closing(connection):
            yield connection
    except BrokenPipeError:
        raise
    except (OSError, sqlite3.Error) as error:
        error_name = getattr(error, "sqlite_errorname", "")
        is_corrupt = error_name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
        reason = database.describe_error(error)
        message = f"cannot use the log in {database.get_database_path()}: {reason}"
        raise LocalError(message, code=ErrorCode.CORRUPT_LOG if is_corrupt else None) from None
