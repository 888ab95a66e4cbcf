"""The `requests` table, its per-minute `totals`, and `reservations` against a daily budget."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from shannon_cli.core import events, jsonio, redaction
from shannon_cli.core.budget import BudgetUsage, InFlightRequests
from shannon_cli.core.events import RequestStarted, ResponseCompleted
from shannon_cli.core.response import ModelResponse

if TYPE_CHECKING:
    from sqlite3 import Connection

_MINUTES_PER_DAY = 24 * 60
_RESERVATION_TTL_SECONDS = 5.0  # unless renewed, so that a killed process's reservations expire


class FinishedRequest(NamedTuple):
    start: RequestStarted
    estimated_prompt_tokens: int
    completion: ResponseCompleted


class DailyUsage(NamedTuple):
    """One server's usage since 00:00 UTC."""

    budget_usage: BudgetUsage
    output_tokens: int
    cost: float
    tokens_with_cost: int
    in_flight: InFlightRequests


class _TotalsAccumulator:
    def __init__(self) -> None:
        self.request_count = self.prompt_tokens = self.total_tokens = 0
        self.requests_with_cost = self.tokens_with_cost = 0
        self.cost = 0.0
        self.budget_usage = BudgetUsage()

    def add_request(self, completion: ResponseCompleted, estimated_prompt_tokens: int) -> None:
        budget_usage = BudgetUsage.from_completion(completion, estimated_prompt_tokens)
        self.budget_usage = self.budget_usage.merge_with(budget_usage)
        self.request_count += 1
        if completion.usage:
            self.prompt_tokens += completion.usage.prompt_tokens
            self.total_tokens += completion.usage.total_tokens
        if completion.cost is not None:
            self.requests_with_cost += 1
            self.tokens_with_cost += budget_usage.tokens
            self.cost += completion.cost

    def to_row(self) -> tuple[float, ...]:
        counts = self.request_count, self.prompt_tokens, self.total_tokens
        costs = self.requests_with_cost, self.tokens_with_cost, self.cost
        return *counts, *costs, *self.budget_usage


def add_requests(connection: "Connection", requests: Sequence[FinishedRequest]) -> None:
    if not requests:
        return
    rows = []
    totals: dict[tuple[int, str | None, str], _TotalsAccumulator] = defaultdict(_TotalsAccumulator)
    for start, estimated_prompt_tokens, completion in requests:
        status = ModelResponse(start, completion).status.label
        usage = completion.usage.reported if completion.usage else None
        rows.append((start.id, start.server, start.model, status, usage, completion.cost))
        minute = int(events.get_request_timestamp(start.id) // 60)
        totals[minute, start.server, start.model].add_request(completion, estimated_prompt_tokens)
    # One statement for all rows, because each SQLite step releases and reacquires the GIL.
    connection.execute(
        """INSERT OR IGNORE INTO requests
        SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'),
            json_extract(value, '$[2]'), json_extract(value, '$[3]'),
            json_extract(value, '$[4]'), json_extract(value, '$[5]')
        FROM json_each(?)""",
        [redaction.redact_data(jsonio.dumps(rows).decode())],
    )
    for (minute, server, model), total in totals.items():
        connection.execute(
            """INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (minute, server, model) DO UPDATE SET
                requests = requests + excluded.requests,
                prompt_tokens = prompt_tokens + excluded.prompt_tokens,
                total_tokens = total_tokens + excluded.total_tokens,
                requests_with_cost = requests_with_cost + excluded.requests_with_cost,
                tokens_with_cost = tokens_with_cost + excluded.tokens_with_cost,
                cost = cost + excluded.cost,
                budget_tokens = budget_tokens + excluded.budget_tokens,
                cut_replies = cut_replies + excluded.cut_replies,
                whole_replies = whole_replies + excluded.whole_replies,
                beyond_prompts = beyond_prompts + excluded.beyond_prompts,
                most_beyond_prompt = max(most_beyond_prompt, excluded.most_beyond_prompt)""",
            (minute, _sanitize_name(server), _sanitize_name(model), *total.to_row()),
        )


def query_daily_usage(connection: "Connection", server: str) -> DailyUsage:
    now = time.time()
    minute = int(now // 60)
    *budget_usage, output_tokens, cost, tokens_with_cost = connection.execute(
        """SELECT total(budget_tokens), total(cut_replies), total(whole_replies),
            total(beyond_prompts), coalesce(max(most_beyond_prompt), 0),
            total(total_tokens - prompt_tokens), total(cost), total(tokens_with_cost)
        FROM totals WHERE minute >= ? AND server = ?""",
        (minute - minute % _MINUTES_PER_DAY, _sanitize_name(server)),
    ).fetchone()
    connection.execute("DELETE FROM reservations WHERE expires < ?", [now])
    query = "SELECT count(*), total(prompt_tokens) FROM reservations WHERE server = ?"
    reserved = connection.execute(query, [_sanitize_name(server)]).fetchone()
    in_flight = InFlightRequests(*reserved)
    return DailyUsage(BudgetUsage(*budget_usage), output_tokens, cost, tokens_with_cost, in_flight)


def insert_reservation(connection: "Connection", server: str, prompt_tokens: int) -> int:
    """Return the id of the new reservation."""
    reservation_id = events.generate_request_id()
    expires_at = time.time() + _RESERVATION_TTL_SECONDS
    row = reservation_id, _sanitize_name(server), prompt_tokens, expires_at
    connection.execute("INSERT OR REPLACE INTO reservations VALUES (?, ?, ?, ?)", row)
    return reservation_id


def renew_reservations(connection: "Connection", reservation_ids: Collection[int]) -> None:
    connection.execute(
        "UPDATE reservations SET expires = ? WHERE id IN (SELECT value FROM json_each(?))",
        (time.time() + _RESERVATION_TTL_SECONDS, jsonio.dumps(list(reservation_ids)).decode()),
    )


def delete_reservation(connection: "Connection", reservation_id: int) -> None:
    connection.execute("DELETE FROM reservations WHERE id = ?", [reservation_id])


def _sanitize_name(name: str | None) -> str:
    return redaction.redact_data(jsonio.repair_surrogates(name or ""))
