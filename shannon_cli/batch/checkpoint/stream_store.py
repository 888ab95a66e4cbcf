"""The results file of a batch over unbounded input.

A result that matches no row may belong to an earlier part of the stream, so it stays in the file
and does not move to the stale file.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from shannon_cli.batch.checkpoint.index import ResultIndex, strip_line
from shannon_cli.batch.checkpoint.store import CheckpointFile, generate_slot
from shannon_cli.batch.span_reader import SpanReader
from shannon_cli.core import jsonio
from shannon_cli.core.usage import UsageTotals

_BILLED_FIELDS = ("answer", "reasoning", "tool_calls", "rounds", "usage")


class StreamCheckpointFile(CheckpointFile):
    _ROW_KEY_FIELD = "input"  # row numbers restart with each part of the stream

    def restore_results(self, row_indices: Iterable[int]) -> None:
        """A result with other input fields is copied, because its own row must stay in the file."""
        for row_index in row_indices:
            entry = self._entry_by_row[row_index]
            if row_index in self.rows.skipped_rows:
                with self._lock:  # so that a reader of the growing file sees it
                    self._file.append_bytes(next(self.iter_lines([row_index], "")))
            elif self._has_other_input(row_index):
                result, row = self.read_result(row_index), self.rows.read_row(row_index)
                assert result
                result = replace(result, id=row.row_id, input=row.content.fields)
                self._append_result(
                    row_index, replace(result, slot=generate_slot(), totals=UsageTotals())
                )
                self._matcher.release_entry(entry)
            else:
                super().restore_results([row_index])

    def clear(self) -> None:
        """Forget all rows and results. Only for a temporary file, with no request in flight."""
        self._file.truncate_partial_line(0)
        self._reader, self._index = SpanReader(self._file.fd), ResultIndex(self._validator_hash)
        del self._entry_by_row[:], self._request_ids[:], self._request_models[:]
        self.rows.clear()

    def compact_file(self, skip_reason: str) -> None:
        unmatched_entries = self._matcher.get_unmatched_entries()
        self._write_stale_file([each for each in unmatched_entries if each in self._stale_entries])
        super().compact_file(skip_reason)

    def _hash_row_key(self, row_index: int) -> int:
        return hash(self.rows.read_fields_json(row_index).decode())

    def _has_other_input(self, row_index: int) -> bool:
        entry = self._entry_by_row[row_index]
        if not self.has_result(row_index) or entry in self._stale_entries:
            return False
        line, fields_json = self._read_line(entry), self.rows.read_fields_json(row_index)
        if line.startswith(self.rows.read_line_prefix(row_index)):
            return False
        return bool(jsonio.loads_trusted(line)["input"] != jsonio.loads_trusted(fields_json))

    def _iter_compacted_lines(self, skip_reason: str) -> Iterator[bytes]:
        """Yield the earlier lines that this run does not supersede, and then this run's rows.

        An unbilled line, such as a failure, is superseded by any row with the same input.
        """
        superseded_entries = set(range(self._stale_entries.start))
        superseded_entries.difference_update(self._matcher.get_unmatched_entries())
        superseded_offsets = {self._index.offsets[entry] for entry in superseded_entries}
        input_hashes = set(map(self._hash_row_key, range(len(self.rows))))
        offset = 0
        for line in self._file.iter_lines():
            if offset >= self._scanned_size:
                break
            if offset not in superseded_offsets and strip_line(line):
                fields = jsonio.loads_trusted(line)
                is_billed = any(map(fields.get, _BILLED_FIELDS))
                if is_billed or hash(jsonio.to_text(fields.get("input"))) not in input_hashes:
                    yield strip_line(line) + b"\n"
            offset += len(line)
        yield from super()._iter_compacted_lines(skip_reason)
