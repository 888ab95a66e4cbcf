"""Splitting and bisecting preserve every byte once, in order, and never split a character."""

from shannon_cli.map_reduce import chunking
from tests.devtools.fuzz.choices import FuzzedDataProvider

_MIN_CHUNK_BYTES = 4  # the maximum size of a UTF-8 character


def bisect_recursively(chunk):
    if not chunking.can_bisect_chunk(chunk):
        return [chunk]
    halves = chunking.bisect_chunk(chunk)
    assert all(len(half) > 0 for half in halves)
    if len(chunk) == 1:
        assert all(chunking.get_chunk_size(half) > 0 for half in halves)
    return [leaf for half in halves for leaf in bisect_recursively(half)]


def check_coverage(inputs, chunks):
    covered_bytes = {span.file_name: b"" for span in inputs}
    file_order = []
    for chunk in chunks:
        text = chunking.render_chunk(chunk)
        for span in chunk:
            assert span.start == len(covered_bytes[span.file_name])
            utf8 = span.utf8[span.start : span.end]
            assert utf8.decode().strip() in text
            covered_bytes[span.file_name] += utf8
            file_order.append(span.file_name)
    assert covered_bytes == {span.file_name: span.utf8 for span in inputs}
    assert list(dict.fromkeys(file_order)) == list(covered_bytes)


def check_input(data):
    provider = FuzzedDataProvider(data)
    max_bytes = _MIN_CHUNK_BYTES + provider.pick_index(256) * provider.pick_value([1, 8])
    texts = provider.consume_remaining_bytes().decode(errors="replace").split("\0")
    names = [None, *(f"file{number}" for number in range(1, len(texts)))]
    inputs = [
        chunking.TextSpan.from_bytes(name, text.encode())
        for name, text in zip(names, texts, strict=True)
    ]
    chunks = chunking.split_into_chunks(inputs, max_bytes)
    assert all(chunking.get_chunk_size(chunk) <= max_bytes for chunk in chunks)
    check_coverage(inputs, chunks)
    check_coverage(inputs, [leaf for chunk in chunks for leaf in bisect_recursively(chunk)])


_PAGES = "".join(f"--- page {number} ---\n{'wörd 😀 ' * 12}\n" for number in range(1, 5))
SEEDS = [b"\x40\1" + f"piped\ntext\0{_PAGES}\0{'語' * 150}".encode(), b"\3\0a b\nc"]
