"""Signatures, markers and errors that the PDF, Word, PowerPoint and Excel readers share.

Request fingerprints depend on the extracted text, so markers and placeholders must not change.
"""

import re
from collections.abc import Iterable, Iterator

from shannon_cli.core import formatting, limits
from shannon_cli.core.errors import UsageError
from shannon_cli.core.interfaces import NoticeCallback

PAGE_MARKER_PATTERN = re.compile(r"^--- (?:page \d+|slide \d+|sheet .+) ---$", re.MULTILINE)
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # a legacy or an encrypted Office file
_OFFICE_PART_PATTERN = re.compile(rb"\[Content_Types\]|(_rels|docProps|customXml|word|ppt|xl)/")


def is_pdf(data: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\s{0,1000}%PDF-\d", data) is not None


def is_document(data: bytes) -> bool:
    """Check the signature only: the remaining data may be corrupt or missing."""
    if data.startswith(b"PK\x03\x04"):  # a ZIP file, with the name of its first entry at offset 30
        return _OFFICE_PART_PATTERN.match(data, 30) is not None or b"[Content_Types].xml" in data
    return is_pdf(data) or data.startswith(OLE_SIGNATURE)


def format_page_marker(kind: str, label: object) -> str:
    """Return the first line of a page, a slide or a sheet."""
    return f"--- {kind} {label} ---"


def check_page_count(count: int, name: str, max_pages: int = limits.MAX_DOCUMENT_PAGES) -> None:
    if count > max_pages:
        message = f"{name} has {count:,} pages, and the limit is {max_pages:,}"
        raise UsageError(message, "Split the document.")


def report_embedded_files(count: int, name: str, print_notice: NoticeCallback) -> None:
    if count:
        print_notice(f"{name}: skipped {formatting.format_count(count, 'embedded file')}")


def make_password_protected_error(name: str) -> UsageError:
    return UsageError(f"{name} is password-protected", "Save a copy without a password.")


def format_markdown_table(rows: Iterable[list[str]]) -> Iterator[str]:
    for index, cells in enumerate(rows):
        texts = ("<br>".join(filter(None, cell.strip().splitlines())) for cell in cells)
        yield "| " + " | ".join(text.replace("|", "\\|") for text in texts) + " |"
        if index == 0:
            yield "|" + " --- |" * len(cells)
