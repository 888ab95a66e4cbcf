"""Results from release 0.1.0, whose fingerprints include the token limit.

They have neither a `server` nor a `max_tokens` field. Such a result matches a row only under the
token limit with which it was sent, and is then rewritten with the current fingerprint.
"""

from dataclasses import replace

from shannon_cli.batch.results import RowResult
from shannon_cli.batch.rows import Row, RowSpool
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.protocol.formats import build_canonical_body


def is_legacy_result(fields: JsonObject) -> bool:
    return "server" not in fields


def compute_legacy_fingerprint(rows: RowSpool, token_limit_field: str, row_index: int) -> bytes:
    fingerprinter, request = rows.row_validator.fingerprinter, rows.read_row(row_index).request
    body = build_canonical_body(request, fingerprinter.api, token_limit_field)
    return fingerprinter.hash_body(body)


def migrate_result(result: RowResult, row: Row) -> RowResult:
    return replace(result, request=row.fingerprint.hex(), max_tokens=row.request.token_limit)
