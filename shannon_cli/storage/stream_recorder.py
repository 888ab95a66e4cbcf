"""Records the raw response stream of the last request (--record)."""

from collections.abc import Iterable, Iterator

from shannon_cli.core import redaction
from shannon_cli.core.errors import LocalError, ShannonError
from shannon_cli.system.files import AtomicFileWriter, open_for_overwrite, write_chunks


class StreamRecorder:
    def __init__(self, path: str) -> None:
        self._path = AtomicFileWriter(path).path
        self.error: ShannonError | None = None  # reported later, so the response is not lost

    def record_chunks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            file = open_for_overwrite(self._path)
        except OSError as error:
            self._record_error(error)
            yield from chunks
            return
        # Only complete lines are written, so that an API key is never split before redaction.
        partial_line = bytearray()
        with file:
            try:
                for chunk in chunks:
                    last_line_end = chunk.rfind(b"\n") + 1
                    if last_line_end:
                        self._write_redacted(file.fileno(), partial_line + chunk[:last_line_end])
                        partial_line.clear()
                    partial_line += chunk[last_line_end:]
                    yield chunk
            finally:
                self._write_redacted(file.fileno(), partial_line)

    def _write_redacted(self, fd: int, data: bytearray) -> None:
        text = data.decode("latin-1")  # round-trips every byte value
        try:
            write_chunks(fd, [redaction.redact_data(text).encode("latin-1")])
        except OSError as error:
            self._record_error(error)

    def _record_error(self, error: OSError) -> None:
        self.error = LocalError(f"cannot write {self._path}: {error.strerror}")
