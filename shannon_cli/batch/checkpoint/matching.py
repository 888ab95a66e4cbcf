"""Assigns stored results to rows.

A result matches a row if their fingerprints are equal. Duplicate rows each have their own result,
so several may match. They are then assigned by rank: complete results, then truncated and invalid
ones, then the rest. Within a rank, a row gets the result with its row key, usually the id, so
that duplicate rows keep their answers when reordered. The rest are assigned in file order.
"""

from collections import defaultdict
from collections.abc import Callable, MutableSequence, Sequence
from functools import cached_property
from itertools import compress, product

from shannon_cli.batch.checkpoint.index import ResultIndex
from shannon_cli.core.exit_status import UNUSABLE_RESPONSE_STATUSES, ExitStatus

NO_ENTRY = -1
_RANKS: dict[int, int] = {ExitStatus.COMPLETE: 0, **dict.fromkeys(UNUSABLE_RESPONSE_STATUSES, 1)}
_LAST_RANK = 2
_LookupKey = tuple[int, bytes, int | None]  # rank, fingerprint, and row hash (None for any)


class ResultMatcher:
    """Assigns each of `entries` at most once, across any number of `match_rows` calls."""

    def __init__(self, index: ResultIndex, entries: Sequence[int]) -> None:
        self._index = index
        self._entries = entries
        self._entries_in_file_order = iter(entries)
        self._unmatched_flags = bytearray([True]) * len(index)

    def get_unmatched_entries(self) -> list[int]:
        return list(compress(self._entries, map(self._unmatched_flags.__getitem__, self._entries)))

    def match_rows(
        self,
        row_indices: Sequence[int],
        get_fingerprint: Callable[[int], bytes],
        get_row_hash: Callable[[int], int],
        entry_by_row: MutableSequence[int],
    ) -> Sequence[int]:
        """Set `entry_by_row` for the rows that match, and return the indices of the others."""
        if not self._entries:
            return row_indices
        index, unmatched_rows = self._index, []
        # Fast path, with no lookup table, for complete results that are in row order.
        for row_index in row_indices:
            entry = next(self._entries_in_file_order, NO_ENTRY)
            if (
                entry != NO_ENTRY
                and self._unmatched_flags[entry]
                and index.statuses[entry] == ExitStatus.COMPLETE
                and index.row_hashes[entry] == get_row_hash(row_index)
                and index.fingerprints[entry] == get_fingerprint(row_index)
            ):
                entry_by_row[row_index], self._unmatched_flags[entry] = entry, False
            else:
                unmatched_rows.append(row_index)
        if not unmatched_rows or not self._lookup_table:
            return unmatched_rows
        fingerprints = list(map(get_fingerprint, unmatched_rows))
        for rank, requires_key in product(range(_LAST_RANK + 1), (True, False)):
            for row_index, fingerprint in zip(unmatched_rows, fingerprints, strict=True):
                if entry_by_row[row_index] == NO_ENTRY:
                    row_hash = get_row_hash(row_index) if requires_key else None
                    entry_by_row[row_index] = self._take_entry((rank, fingerprint, row_hash))
        return [row_index for row_index in unmatched_rows if entry_by_row[row_index] == NO_ENTRY]

    def release_entry(self, entry: int) -> None:
        """Make `entry` unmatched again. From now on, it matches only by its row key."""
        self._unmatched_flags[entry] = True

    def _take_entry(self, key: _LookupKey) -> int:
        entries = self._lookup_table.get(key)
        while entries:
            if self._unmatched_flags[entry := entries.pop()]:
                self._unmatched_flags[entry] = False
                return entry
        return NO_ENTRY

    @cached_property
    def _lookup_table(self) -> dict[_LookupKey, list[int]]:
        index, table = self._index, defaultdict[_LookupKey, list[int]](list)
        for entry in reversed(self.get_unmatched_entries()):  # the earliest is popped first
            rank = _RANKS.get(index.statuses[entry], _LAST_RANK)
            fingerprint = index.fingerprints[entry]
            table[rank, fingerprint, index.row_hashes[entry]].append(entry)
            table[rank, fingerprint, None].append(entry)
        return table
