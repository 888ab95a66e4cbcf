"""An in-memory index of the results in a file."""

import codecs
from array import array
from collections.abc import Iterable, Sequence

import orjson

from shannon_cli.batch.checkpoint.migrations import is_legacy_result
from shannon_cli.batch.fingerprint import FingerprintArray
from shannon_cli.batch.results import RESULT_LINE_START, RowResult
from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, UsageError, add_error_location
from shannon_cli.core.exit_status import RESPONSE_STATUSES
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import validate_messages

_STATUS_BY_LABEL = {status.label: status for status in RESPONSE_STATUSES}


class ResultIndex:
    """An entry is an index into parallel arrays, so a million entries take 50 MB."""

    def __init__(self, validator_hash: str | None, row_key_field: str = "id") -> None:
        self._validator_hash = validator_hash
        self._row_key_field = row_key_field
        self.offsets = array("q")
        self.sizes = array("q")
        self.slots = array("Q")
        self.row_hashes = array("q")  # of `row_key_field`, which distinguishes duplicate rows
        self.fingerprints = FingerprintArray()
        self.statuses = bytearray()
        self.done_flags = bytearray()  # complete, and validated by this run's validator
        self.has_legacy_entries = False

    def __len__(self) -> int:
        return len(self.offsets)

    def add_entry(self, offset: int, size: int, fields: JsonObject) -> int:
        is_validated = fields["error"] is None and fields.get("check") == self._validator_hash
        self.statuses.append(_STATUS_BY_LABEL[fields["status"]])
        self.done_flags.append(is_validated and fields["status"] == "complete")
        self.fingerprints.append(bytes.fromhex(fields["request"]))
        self.slots.append(int(fields["slot"], 16))
        self.row_hashes.append(hash(jsonio.to_text(fields[self._row_key_field])))
        self.sizes.append(size)
        self.offsets.append(offset)
        return len(self.offsets) - 1

    def scan_lines(self, lines: Iterable[bytes], file_name: str) -> int:
        """Index a file's results, and return its size without any partial last line."""
        offset, initial_entry_count = 0, len(self)
        for line_number, line in enumerate(lines, 1):
            try:
                self._scan_line(offset, line, file_name)
            except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
                has_prefix = RESULT_LINE_START.startswith(
                    strip_line(line)[: len(RESULT_LINE_START)]
                )
                message = f"{file_name}, line {line_number}: not a batch result; file not modified"
                if len(self) == initial_entry_count and not has_prefix:
                    raise UsageError(message, code=ErrorCode.NOT_A_RESULTS_FILE) from None
                if isinstance(error, orjson.JSONDecodeError) and not line.endswith(b"\n"):
                    break
                raise UsageError(message, "Fix or delete that line.") from None
            offset += len(line)
        return offset

    def select_latest_entries(self, entries: range) -> Sequence[int]:
        """Return the last of `entries` for each slot."""
        slots = self.slots[entries.start : entries.stop]
        if len(set(slots)) == len(slots):
            return entries
        return list(dict(zip(slots, entries, strict=True)).values())

    def _scan_line(self, offset: int, line: bytes, file_name: str) -> None:
        try:
            fields = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            if not strip_line(line):
                return
            try:  # orjson rejects a byte-order mark, and a number that overflows a float
                fields = jsonio.loads_trusted(line)
            except ValueError:
                raise error from None
        if fields["batch_format"] > RowResult.batch_format:
            raise UsageError(f"{file_name} was written by a newer shannon", "Upgrade shannon-cli.")
        if "request" not in fields and fields["attempts"] == 0:
            return  # the row was not sent
        # The file may have been edited, and reading a result later must not fail.
        get_field = fields.get
        if (type(fields["id"]), type(fields["input"]), type(fields["answer"])) != (str, dict, str):
            raise TypeError
        has_lists = (
            get_field("tool_calls") != [] or get_field("sources") or get_field("annotations")
        )
        if has_lists or fields["error"] is not None or "tool_runs" in fields:
            RowResult.from_dict(fields).to_dict()  # too slow to do for every result
        if "rounds" in fields:
            with add_error_location(file_name):
                validate_messages(fields["rounds"])
        self.has_legacy_entries |= is_legacy_result(fields)
        self.add_entry(offset, len(line), fields)


def strip_line(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()
