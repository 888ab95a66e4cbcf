"""The results file: append-only during a run, and compacted into row order at its end.

Each result is appended when it arrives, so a crash loses only the requests in flight. A result has
a slot: a random id that stays the same when its row is resent. A later line supersedes an earlier
one with the same slot. Results that match no row move to the stale file, and return when one does.
"""

import os
import stat
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from shannon_cli.batch.checkpoint import resume_policy
from shannon_cli.batch.checkpoint.reader import STALE_FILE_SUFFIX, StoredResults
from shannon_cli.batch.results import RowResult, build_unsent_line_suffix, parse_result_line
from shannon_cli.batch.rows import Row, RowSpool
from shannon_cli.batch.span_reader import SpanReader
from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError, wrap_os_error
from shannon_cli.core.events import RequestStarted
from shannon_cli.core.messages import Message
from shannon_cli.core.result import RequestResult
from shannon_cli.core.usage import UsageTotals
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.system import files
from shannon_cli.system.locked_file import LockedFile


def open_results_file(path: str | None) -> LockedFile:
    """Without a `path`, return a temporary file that holds results until they are delivered."""
    if path is None:
        with wrap_os_error("open a temporary file"):
            return LockedFile.create_temporary()
    if files.is_special_file(path):
        raise UsageError(f"{path} is not a regular file", "Without -o, results go to stdout.")
    files.AtomicFileWriter(path)  # raises now if the file could not be replaced at the end
    with wrap_os_error(f"open {path}"):
        try:
            return LockedFile(path)
        except BlockingIOError:
            raise UsageError(f"another shannon batch is writing to {path}") from None


class CheckpointFile(StoredResults):
    """The constructor only reads, and `open_for_writing` must precede any write. Thread-safe."""

    def __init__(
        self, file: LockedFile, path: str | None, rows: RowSpool, validator: ResponseValidator
    ) -> None:
        # The id and model of the request that answered each row in this run, for the log.
        self._request_ids = array("q")
        self._request_models: list[str | None] = []
        super().__init__(path, rows, validator)
        self._file = file
        self._reader = SpanReader(file.fd)
        self._lock = threading.Lock()
        self._is_writable = False

    def match_new_rows(self) -> Sequence[int]:
        new_row_count = len(self.rows) - len(self._request_ids)
        self._request_ids += array("q", [0]) * new_row_count
        self._request_models += [None] * new_row_count
        return super().match_new_rows()

    def open_for_writing(self) -> None:
        self._file.truncate_partial_line(self._scanned_size)
        self._is_writable = True
        self.restore_results(range(len(self.rows)))

    def close_for_writing(self) -> None:
        """Discard any result that a worker records from now on."""
        with self._lock:
            self._is_writable = False

    def restore_results(self, row_indices: Iterable[int]) -> None:
        """Append each matched result that is in the stale file, or is migrated or revalidated."""
        for row_index in filter(self.has_result, row_indices):
            entry = self._entry_by_row[row_index]
            if entry in self._stale_entries or not self._index.done_flags[entry]:
                stored = parse_result_line(self._read_line(entry))
                result = self._upgrade_result(row_index, stored)
                if result is not stored or entry in self._stale_entries:
                    self._append_result(row_index, result)

    def move_unmatched_results(self) -> int:
        """Move the results that match no row to the stale file, and return how many moved."""
        entries = self._matcher.get_unmatched_entries()
        self._write_stale_file(entries)
        return sum(entry not in self._stale_entries for entry in entries)

    def record_result(
        self, row: Row, result: RequestResult, tool_messages: Sequence[Message] = ()
    ) -> bool:
        """Return whether `result` was stored. An earlier, better result is not replaced."""
        stored = self.read_result(row.row_index)
        if stored and not resume_policy.can_replace_result(stored, result):
            if tool_messages:
                self._append_result(row.row_index, replace(stored, rounds=tool_messages))
            return False
        if (start := result.response.start) and not result.cached:
            self._request_ids[row.row_index] = start.id
            self._request_models[row.row_index] = start.model
        row_result = RowResult(
            **vars(result),
            id=row.row_id,
            input=row.content.fields,
            request=row.fingerprint.hex(),
            slot=stored.slot if stored else generate_slot(),
            max_tokens=row.request.token_limit,
            check=self._validator_hash,
            rounds=tool_messages if tool_messages and result.status != "complete" else None,
        )
        return self._append_result(row.row_index, row_result)

    def add_usage(self, row_index: int, totals: UsageTotals) -> None:
        if stored := self.read_result(row_index):
            self._append_result(row_index, stored.with_earlier_usage(totals))

    def iter_new_results(self, start_index: int) -> Iterator[tuple[Row, RequestResult]]:
        """Yield the results that this run was billed for, with their request ids."""
        for row_index in range(start_index, len(self._request_ids)):
            model = self._request_models[row_index]
            if model is not None and (result := self.read_result(row_index)):
                start = RequestStarted(self._request_ids[row_index], result.server, model)
                response = result.response._replace(start=start)
                yield self.rows.read_row(row_index), RequestResult(response, result.totals)

    def iter_lines(self, row_indices: Iterable[int], skip_reason: str) -> Iterator[bytes]:
        """Yield the final line of each row, with the id and input that the row has in this run."""
        for row_index in row_indices:
            prefix = self.rows.read_line_prefix(row_index)
            if skipped_row := self.rows.skipped_rows.get(row_index):
                yield prefix + build_unsent_line_suffix(skipped_row.status, skipped_row.error)
            elif not self.has_result(row_index):
                yield prefix + build_unsent_line_suffix("skipped", skip_reason)
            elif (line := self._read_line(self._entry_by_row[row_index])).startswith(prefix):
                yield line
            else:
                row_fields = jsonio.loads_trusted(prefix[:-1] + b"}")
                yield jsonio.dump_line(jsonio.loads_trusted(line) | row_fields)

    def compact_file(self, skip_reason: str) -> None:
        self.close()  # Windows cannot replace a file that is open
        self._file.replace_contents(self._iter_compacted_lines(skip_reason))

    def _iter_compacted_lines(self, skip_reason: str) -> Iterator[bytes]:
        return self.iter_lines(range(len(self.rows)), skip_reason)

    def _append_result(self, row_index: int, result: RowResult) -> bool:
        fields = result.to_dict()
        line = jsonio.dump_line(fields)
        with self._lock:
            if self._is_writable:
                offset = self._file.append_bytes(line)
                self._entry_by_row[row_index] = self._index.add_entry(offset, len(line), fields)
            return self._is_writable

    def _write_stale_file(self, entries: list[int]) -> None:
        """A result is durable in its new file before it leaves the old one."""
        if entries == list(self._stale_entries):
            return
        path = self._file.path + STALE_FILE_SUFFIX

        def iter_stale_lines() -> Iterator[bytes]:
            yield from map(self._read_line, entries)
            self.close()  # Windows cannot replace a file that is open

        with wrap_os_error(f"write {path}"):
            self._file.sync_to_disk()
            if entries:
                mode = stat.S_IMODE(os.fstat(self._file.fd).st_mode)
                files.AtomicFileWriter(path, mode).replace_contents(iter_stale_lines())
            else:
                self.close()
                os.unlink(path)


def generate_slot() -> str:
    return os.urandom(8).hex()
