"""Loads files as text and images. The file type is detected from the content, not the name."""

import base64
import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from shannon_cli.attachments import documents, encoding
from shannon_cli.attachments.documents import PAGE_MARKER_PATTERN as PAGE_MARKER_PATTERN
from shannon_cli.attachments.encoding import BinaryInputError
from shannon_cli.attachments.text_files import InputTooLargeError, decompress_gzip, read_file
from shannon_cli.core import jsonio, limits
from shannon_cli.core.errors import UsageError
from shannon_cli.core.interfaces import NoticeCallback

_IMAGE_SIGNATURE_PATTERN = re.compile(
    rb"(?s)(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)"
)


class ReadOptions(NamedTuple):
    encoding: str | None = None
    html_to_markdown: bool = False
    pages_as_images: bool = False
    exclude: Sequence[str] = ()
    max_bytes: int = limits.MAX_INPUT_BYTES


class Attachment(NamedTuple):
    name: str
    utf8: bytes
    images: Sequence[str] = ()  # data URLs


def read_attachments(
    names: Sequence[str],
    read_options: ReadOptions,
    print_notice: NoticeCallback,
    output_paths: Collection[str] = (),
) -> list[Attachment]:
    """Read each file once. A name is a file, a directory or a glob pattern.

    Directories and patterns skip `output_paths`, the files that the command writes.
    """
    attachments: dict[str, Attachment] = {}
    total_bytes = 0
    for attachment in _iter_attachments(names, read_options, print_notice, output_paths):
        path = os.path.abspath(attachment.name)
        if path in attachments:
            continue
        attachments[path] = attachment._replace(name=jsonio.repair_surrogates(attachment.name))
        total_bytes += len(attachment.utf8) + sum(len(url) * 3 // 4 for url in attachment.images)
        if total_bytes > read_options.max_bytes:
            raise InputTooLargeError("the total size of the attachments", read_options.max_bytes)
        if len(attachments) > limits.MAX_ATTACHED_FILES:
            raise UsageError(f"too many attachments: the limit is {limits.MAX_ATTACHED_FILES:,}")
    return list(attachments.values())


def read_confined_attachment(
    directory: str, name: str, read_options: ReadOptions, print_notice: NoticeCallback
) -> Attachment:
    """Read the file that a row names. Rows are untrusted, so it must be inside `directory`."""
    from pathlib import Path

    from shannon_cli.attachments.directories import is_inside_directory

    path = Path(directory, name.replace("\\", "/")).as_posix()  # the table may come from Windows
    if "\0" in name or not is_inside_directory(path, directory):
        raise UsageError(f"{name!r} is outside the directory {directory}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"{path} is not a regular file")
    return read_attachment(path, read_options, print_notice)._replace(name=name)


def read_attachment(path: str, options: ReadOptions, print_notice: NoticeCallback) -> Attachment:
    data = _read_decompressed(path, options.max_bytes)
    if signature := _IMAGE_SIGNATURE_PATTERN.match(data):
        return Attachment(path, b"", [_to_data_url(data, signature.lastgroup)])
    if options.pages_as_images and documents.is_pdf(data):
        from shannon_cli.attachments.documents import pdf

        pages = pdf.render_page_images(data, path)
        return Attachment(path, b"", [_to_data_url(page, "jpeg") for page in pages])
    if documents.is_document(data):
        from shannon_cli.attachments.documents.extraction import extract_text

        return Attachment(path, extract_text(data, path, options.max_bytes, print_notice))
    utf8 = encoding.to_utf8(data, path, options.encoding)
    if options.html_to_markdown:
        from shannon_cli.attachments.documents import html

        utf8 = html.convert_html_to_markdown(utf8, path)
    return Attachment(path, utf8)


def _iter_attachments(
    names: Sequence[str],
    options: ReadOptions,
    print_notice: NoticeCallback,
    output_paths: Collection[str],
) -> Iterator[Attachment]:
    skipped_paths: dict[str, str] = {}
    for name in names:
        is_pattern = re.search(r"[*?[]", name) and not os.path.lexists(name)
        if not is_pattern and not os.path.isdir(name):
            yield read_attachment(name, options, print_notice)
            continue
        from shannon_cli.attachments import directories

        search = directories.FileSearch(name, options.exclude, output_paths, restricted=True)
        has_readable_file = False
        for file_match in search.iter_files():
            if file_match.read_error:
                raise UsageError(file_match.read_error)
            try:
                yield read_attachment(file_match.path, options, print_notice)
                has_readable_file = True
            except BinaryInputError:
                search.skipped_paths[file_match.path] = "binary"
        if not has_readable_file:
            raise search.make_no_match_error()
        skipped_paths.update(search.skipped_paths)
    for name in names:  # a file that is also named explicitly was not skipped
        skipped_paths.pop(os.path.normpath(name).replace(os.sep, "/"), None)
    if skipped_paths:
        print_notice(f"skipped {directories.format_skipped_paths(skipped_paths)}")


def _read_decompressed(path: str, max_bytes: int) -> bytes:
    """An oversized unsupported binary raises BinaryInputError, so that a directory skips it."""
    try:
        return decompress_gzip(read_file(path, max_bytes), path, max_bytes)
    except InputTooLargeError as error:
        prefix = error.file_prefix
        is_supported = _IMAGE_SIGNATURE_PATTERN.match(prefix) or documents.is_document(prefix)
        is_text = encoding.detect_bom_encoding(prefix) or not encoding.is_binary(prefix)
        if not is_supported and not is_text and prefix.strip(b"\0"):
            raise BinaryInputError(path) from None
        raise


def _to_data_url(image: bytes, subtype: str | None) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(image).decode()}"
