"""Selects the reader for a document. Each reader is imported on first use."""

import io
from contextlib import closing

from shannon_cli.attachments.documents import is_pdf
from shannon_cli.attachments.text_files import InputTooLargeError
from shannon_cli.core.interfaces import NoticeCallback


def extract_text(data: bytes, name: str, max_bytes: int, print_notice: NoticeCallback) -> bytes:
    """Return the UTF-8 text of `data`, which must satisfy `is_document`."""
    if is_pdf(data):
        from shannon_cli.attachments.documents.pdf import iter_lines
    else:
        from shannon_cli.attachments.documents.office import iter_lines
    utf8 = io.BytesIO()
    # closing() releases the document if the size limit ends the loop.
    with closing(iter_lines(data, name, print_notice)) as lines:
        for line in lines:
            utf8.write(line.encode(errors="replace") + b"\n")
            if utf8.tell() > max_bytes:
                raise InputTooLargeError(f"the text of {name}", max_bytes)
    return utf8.getvalue()
