"""Reads the results that earlier runs stored, and decides which rows to send."""

import os
from array import array
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial

from shannon_cli.batch.checkpoint import migrations, resume_policy
from shannon_cli.batch.checkpoint.index import ResultIndex, strip_line
from shannon_cli.batch.checkpoint.matching import NO_ENTRY, ResultMatcher
from shannon_cli.batch.results import RowResult, parse_result_line
from shannon_cli.batch.rows import RowSpool
from shannon_cli.batch.span_reader import SpanReader
from shannon_cli.core.errors import wrap_os_error
from shannon_cli.core.request import TOKEN_LIMIT_FIELDS
from shannon_cli.middleware.validation import ResponseValidator

STALE_FILE_SUFFIX = ".stale"


class StoredResults:
    """A read-only view of a results file and its stale file, by row. It must be closed."""

    _ROW_KEY_FIELD = "id"

    def __init__(self, path: str | None, rows: RowSpool, validator: ResponseValidator) -> None:
        self.path = path
        self.rows = rows
        self._validator = validator
        self._validator_hash = resume_policy.compute_validator_hash(validator)
        self._index = ResultIndex(self._validator_hash, self._ROW_KEY_FIELD)
        self._entry_by_row = array("q")
        with ExitStack() as stack:
            self._reader, self._scanned_size = self._scan_file(path, stack)
            first_stale_entry = len(self._index)
            self._stale_reader, _ = self._scan_file(path and path + STALE_FILE_SUFFIX, stack)
            self._exit_stack = stack.pop_all()
        self._stale_entries = range(first_stale_entry, len(self._index))
        self._matcher = ResultMatcher(self._index, self._select_current_entries())
        self.match_new_rows()

    def close(self) -> None:
        self._exit_stack.close()

    def match_new_rows(self) -> Sequence[int]:
        """Match the rows that were spooled since the last call. Returns the sendable ones."""
        rows, start_index = self.rows, len(self._entry_by_row)
        self._entry_by_row += array("q", [NO_ENTRY]) * (len(rows) - start_index)
        row_indices = rows.get_sendable_indices(start_index)
        match_rows = partial(
            self._matcher.match_rows,
            get_row_hash=self._hash_row_key,
            entry_by_row=self._entry_by_row,
        )
        unmatched_rows = match_rows(row_indices, rows.fingerprints.__getitem__)
        for field in TOKEN_LIMIT_FIELDS if self._index.has_legacy_entries else ():
            get_fingerprint = partial(migrations.compute_legacy_fingerprint, rows, field)
            candidate_rows = set(unmatched_rows)
            unmatched_rows = match_rows(unmatched_rows, get_fingerprint)
            for row_index in candidate_rows.difference(unmatched_rows):
                self._index.done_flags[self._entry_by_row[row_index]] = False  # until migrated
        return row_indices

    def select_pending_indices(self, row_indices: Iterable[int], retry_failed: bool) -> list[int]:
        """Return the rows to send. Likely failures go last, so they cannot abort the run early."""
        new_rows: list[int] = []
        failed_rows: list[int] = []
        rejected_rows: list[int] = []
        for row_index in row_indices:
            if not self.has_result(row_index):
                new_rows.append(row_index)
            elif not self.is_done(row_index) and (result := self.read_result(row_index)):
                request = self.rows.read_row(row_index).request
                if resume_policy.should_resend(result, request, self._validator, retry_failed):
                    group = rejected_rows if result.status == "rejected" else failed_rows
                    group.append(row_index)
        return new_rows + failed_rows + rejected_rows

    def has_result(self, row_index: int) -> bool:
        return self._entry_by_row[row_index] != NO_ENTRY

    def is_done(self, row_index: int) -> bool:
        entry = self._entry_by_row[row_index]
        return entry != NO_ENTRY and bool(self._index.done_flags[entry])

    def read_result(self, row_index: int) -> RowResult | None:
        """Return the row's result, migrated and revalidated for this run."""
        if not self.has_result(row_index):
            return None
        stored = parse_result_line(self._read_line(self._entry_by_row[row_index]))
        return self._upgrade_result(row_index, stored)

    def _hash_row_key(self, row_index: int) -> int:
        return self.rows.id_hashes[row_index]

    def _upgrade_result(self, row_index: int, result: RowResult) -> RowResult:
        """Return `result` itself if it needs no change."""
        if result.request != self.rows.fingerprints[row_index].hex():
            result = migrations.migrate_result(result, self.rows.read_row(row_index))
        if result.check == self._validator_hash:
            return result
        request = self.rows.read_row(row_index).request
        return resume_policy.revalidate_result(result, request, self._validator)

    def _read_line(self, entry: int) -> bytes:
        reader = self._stale_reader if entry in self._stale_entries else self._reader
        assert reader
        return strip_line(reader.read(self._index.offsets[entry], self._index.sizes[entry])) + b"\n"

    def _scan_file(self, path: str | None, stack: ExitStack) -> tuple[SpanReader | None, int]:
        if path is None or not os.path.exists(path):
            return None, 0
        with wrap_os_error(f"read {path}"):
            file = stack.enter_context(open(path, "rb", buffering=1 << 18))  # noqa: SIM115
            return SpanReader(file.fileno()), self._index.scan_lines(file, path)

    def _select_current_entries(self) -> Sequence[int]:
        index, stale_entries = self._index, self._stale_entries
        entries = index.select_latest_entries(range(stale_entries.start))
        if not stale_entries:
            return entries
        # After a crash, a result may be in both files.
        slots = set(index.slots[: stale_entries.start])
        latest_stale_entries = index.select_latest_entries(stale_entries)
        return [
            *entries,
            *(each for each in latest_stale_entries if index.slots[each] not in slots),
        ]
