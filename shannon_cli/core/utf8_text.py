"""Large text that remains UTF-8-encoded until it is sent.

One emoji makes a Python string use four bytes per character, so each copy of 60 MB of text would
use 240 MB.
"""

import codecs
from collections.abc import Iterator, Sequence

_SLICE_BYTES = 1 << 18


class Utf8Text:
    """Not a `str` subclass, so code that cannot handle it raises instead of dropping the text."""

    def __init__(self, chunks: Sequence[bytes]) -> None:
        self._chunks = chunks

    def __len__(self) -> int:
        """Return the size in bytes."""
        return sum(map(len, self._chunks))

    def __str__(self) -> str:
        return "".join(self.iter_slices())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | Utf8Text) and str(self) == str(other)

    def isspace(self) -> bool:
        return all(text.isspace() for text in self.iter_slices() if text)

    def iter_slices(self) -> Iterator[str]:
        for chunk in self._chunks:
            offsets = range(0, len(chunk), _SLICE_BYTES)
            byte_slices = (chunk[offset : offset + _SLICE_BYTES] for offset in offsets)
            yield from codecs.iterdecode(byte_slices, "utf-8")


def get_utf8_size(text: str | Utf8Text) -> int:
    if isinstance(text, Utf8Text) or text.isascii():
        return len(text)
    return len(text.encode(errors="replace"))
