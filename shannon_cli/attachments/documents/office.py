"""Extracts text from Word and PowerPoint files, and dispatches Excel files to `workbook`."""

import re
from collections.abc import Generator, Iterator

from shannon_cli.attachments import documents
from shannon_cli.attachments.documents import markup
from shannon_cli.attachments.documents.markup import MarkdownConverter
from shannon_cli.attachments.documents.ooxml_archive import OoxmlArchive, open_archive
from shannon_cli.attachments.encoding import BinaryInputError
from shannon_cli.core.errors import UsageError
from shannon_cli.core.interfaces import NoticeCallback


def iter_lines(data: bytes, name: str, print_notice: NoticeCallback) -> Generator[str, None, None]:
    embedded_count = 0
    with open_archive(data, name) as archive:
        if archive.root.tag == "document":
            texts = _iter_word_text(archive)
        elif archive.root.tag == "presentation":
            texts = _iter_presentation_text(archive)
        elif archive.root.tag == "workbook":
            from shannon_cli.attachments.documents.workbook import Workbook

            texts = Workbook(archive).iter_lines()
        else:
            raise BinaryInputError(name)
        for text in texts:
            embedded_count += text.count(markup.EMBEDDED_FILE_PLACEHOLDER)
            yield text
    documents.report_embedded_files(embedded_count, name, print_notice)


def _iter_word_text(archive: OoxmlArchive) -> Iterator[str]:
    """Automatic numbering is omitted: Word computes it during layout, and does not store it."""
    converter = MarkdownConverter(archive, archive.main_part, _read_style_prefixes(archive))
    body = converter.to_markdown(archive.root)
    _reject_image_only_document(archive, body)
    yield from _iter_headers_or_footers(archive, "header")
    yield body
    for kind in markup.NOTE_KINDS:
        yield from _iter_notes(archive, kind, converter.note_labels)
    yield from _iter_headers_or_footers(archive, "footer")


def _read_style_prefixes(archive: OoxmlArchive) -> dict[str, str]:
    """Match styles by name, which is always English. Their ids are localized."""
    prefixes = {}
    for part in archive.find_related_parts(archive.main_part, "styles"):
        for style in archive.parse_part(part).iterfind("style/name/.."):
            name = style.findall("name")[0].get("val", "").lower()
            if re.fullmatch(r"heading [1-9]", name):
                prefixes[style.get("styleId", "")] = "#" * int(name[-1]) + " "
            elif name.startswith(("list bullet", "list number")):
                prefixes[style.get("styleId", "")] = "- "
    return prefixes


def _iter_headers_or_footers(archive: OoxmlArchive, kind: str) -> Iterator[str]:
    parts = archive.find_related_parts(archive.main_part, kind)
    texts = [markup.convert_part_to_markdown(archive, part) for part in parts]
    return (f"[Page {kind}: {text}]" for text in dict.fromkeys(texts) if text)


def _iter_notes(archive: OoxmlArchive, kind: str, labels: markup.NoteLabels) -> Iterator[str]:
    """Skip a footnote or endnote without a label: its reference was in a tracked deletion."""
    for part in archive.find_related_parts(archive.main_part, kind + "s"):
        converter = MarkdownConverter(archive, part)
        for entry in archive.parse_part(part):
            label = labels.get((kind, entry.get("id", "")))
            if kind == "comment":
                author = entry.get("author", "")
                yield f"\n{label or '[comment]'}: ({author}) {converter.to_markdown(entry)}"
            elif label:
                yield f"\n{label}: {converter.to_markdown(entry)}"


def _iter_presentation_text(archive: OoxmlArchive) -> Iterator[str]:
    relationships = archive.read_relationships(archive.main_part)
    entries = archive.root.findall("sldIdLst/sldId")
    documents.check_page_count(len(entries), archive.name)
    parts = [relationships[entry.attrib["r:id"]].target for entry in entries]
    slides = ["\n".join(_iter_slide_text(archive, part)) for part in parts]
    _reject_image_only_document(archive, "\n".join(slides))
    for slide_number, text in enumerate(slides, 1):
        yield documents.format_page_marker("slide", slide_number)
        yield text


def _iter_slide_text(archive: OoxmlArchive, part: str) -> Iterator[str]:
    root = archive.parse_part(part)
    if root.get("show") in ("0", "false"):
        yield "[This slide is hidden.]"
    yield MarkdownConverter(archive, part).to_markdown(root)
    for notes_part in archive.find_related_parts(part, "notesSlide"):
        if text := _read_speaker_notes(archive, notes_part):
            yield f"\n[Speaker's notes: {text}]"
    for comments_part in archive.find_related_parts(part, "comments"):
        converter = MarkdownConverter(archive, comments_part)
        for comment in archive.parse_part(comments_part):
            yield f"\n[Comment: {comment.findtext('text') or converter.to_markdown(comment)}]"


def _read_speaker_notes(archive: OoxmlArchive, part: str) -> str:
    root = archive.parse_part(part)
    for shape in root.findall(".//sp"):
        if shape.find(".//ph[@type='sldNum']") is not None:
            shape.clear()
    return MarkdownConverter(archive, part).to_markdown(root)


def _reject_image_only_document(archive: OoxmlArchive, text: str) -> None:
    prefix = markup.IMAGE_PLACEHOLDER_PREFIX
    if prefix in text and not re.sub(re.escape(prefix) + r"[^\]]*\]", "", text).strip():
        hint = "Save it as a PDF, whose pages can be sent as images."
        raise UsageError(f"{archive.name} has no text, only images", hint)
