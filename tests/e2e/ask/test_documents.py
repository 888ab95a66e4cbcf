"""PDF, Word, PowerPoint, Excel, gzip and HTML files as attachments."""

import base64
import datetime
import gzip
import io
import json
import os
import re
import unicodedata
from pathlib import Path

import pytest
from PIL import Image

from tests.support.documents import (
    PDF_ENCRYPTION_TRAILER,
    PDF_SCANNED_PAGE,
    make_docx,
    make_paragraph,
    make_pdf,
    make_pdf_text_page,
    make_pptx,
    make_xlsx,
)
from tests.support.dry_run import extract_attachment_text, get_usage_error, run_ask_dry_run

OLE_FILE = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(500)
HTML_PAGE = (
    "<!DOCTYPE html><script>track()</script><nav>Menu</nav><form><h1>Hi</h1><p>There</p></form>"
)
CORPUS = os.environ.get("SHANNON_TEST_DOCUMENTS")
EXPECTED = json.loads(Path(CORPUS, "expected.json").read_bytes()) if CORPUS else {}


def test_pdf_is_detected_by_content_and_has_page_markers(shannon):
    pdf = make_pdf(make_pdf_text_page("one", "two"), "", make_pdf_text_page("three"))
    text = extract_attachment_text(shannon, pdf, name="a.txt")
    assert text == "--- page 1 ---\none\ntwo\n--- page 2 ---\n--- page 3 ---\nthree"


def test_text_file_with_pdf_extension_is_read_as_text(shannon):
    assert extract_attachment_text(shannon, "plain", name="a.pdf") == "plain"


def test_pdf_text_includes_form_values_and_comments(shannon):
    annotations = [
        "/Subtype /Widget /FT /Tx /T (Name) /V (Alice)",
        "/Subtype /Widget /FT /Ch /Ff 131072 /T (Land) /Opt [[(1) (Peru)] [(2) (Chad)]] /V (2)",
        "/Subtype /Text /Contents (Check this)",
    ]
    pdf = make_pdf(make_pdf_text_page("Form"), annotations=annotations)
    assert extract_attachment_text(shannon, pdf).splitlines()[1:] == [
        "Form",
        "[Form field Name: Alice]",
        "[Form field Land: Chad]",
        "[Comment: Check this]",
    ]


def test_scanned_pages_get_a_placeholder_and_a_notice(shannon):
    stamped_scan = PDF_SCANNED_PAGE + " " + make_pdf_text_page("Exhibit 3")
    shannon.write_file("a.pdf", make_pdf(make_pdf_text_page("one"), PDF_SCANNED_PAGE, stamped_scan))
    prompt, stderr = run_ask_dry_run(shannon, "-f", "a.pdf")
    assert "--- page 2 ---\n[This page is a scan" in prompt
    assert "Exhibit 3\n[This page is a scan" in prompt
    assert "a.pdf: no extractable text on scanned pages 2, 3" in stderr


def test_pages_as_images_sends_one_jpeg_per_page(shannon):
    shannon.write_file("a.pdf", make_pdf(PDF_SCANNED_PAGE, make_pdf_text_page("two")))
    parts, _ = run_ask_dry_run(shannon, "-f", "a.pdf", "--pages-as-images")
    assert [part["type"] for part in parts] == ["text", "image_url", "image_url"]
    url_prefix, data = parts[1]["image_url"]["url"].split(",")
    assert url_prefix == "data:image/jpeg;base64"
    assert Image.open(io.BytesIO(base64.b64decode(data))).height == pytest.approx(1600, abs=1)


def test_pages_as_images_rejects_more_than_100_pages(shannon):
    shannon.write_file("a.pdf", make_pdf(*[""] * 101))
    assert "101 pages" in get_usage_error(shannon, "ask", "-f", "a.pdf", "--pages-as-images", "hi")


def test_docx_text_has_header_footnotes_and_accepted_changes(shannon):
    body = (
        "<p><ins><r><t>Added</t></r></ins><del><r><delText>Removed</delText></r></del>"
        '<r><footnoteReference id="7"/></r></p>'
    )
    notes = f'<footnote id="7">{make_paragraph("Small print")}</footnote>'
    docx = make_docx(body, footnotes=notes, header=make_paragraph("Draft"))
    text = extract_attachment_text(shannon, docx)
    assert text == "[Page header: Draft]\nAdded[^footnote 1]\n\n[^footnote 1]: Small print"


def test_pptx_text_has_slides_in_order_with_speaker_notes(shannon):
    text = extract_attachment_text(shannon, make_pptx(("First", "Smile"), ("Second", "")))
    assert text == "--- slide 1 ---\nFirst\n\n[Speaker's notes: Smile]\n--- slide 2 ---\nSecond"


def test_xlsx_text_has_a_markdown_table_per_sheet(shannon):
    def fill_annotated_sheet(sheet):
        sheet.write_formula("B2", "=1/0", None, "#DIV/0!")
        sheet.write_formula("C2", "=B2<1")
        sheet.write_comment("B2", "Why?")

    workbook = make_xlsx(
        Q1=[["a|b", 2.0], [], [datetime.date(2024, 1, 31), True]], Q2=fill_annotated_sheet
    )
    assert extract_attachment_text(shannon, workbook).splitlines() == [
        '--- sheet "Q1" ---',
        r"| a\|b | 2 |",
        "| --- | --- |",
        "| 2024-01-31 | true |",
        '--- sheet "Q2" ---',
        "| #DIV/0! | [formula with no stored value: =B2<1] |",
        "| --- | --- |",
        "[Comment on B2: Why?]",
    ]


def test_multi_member_gzip_is_decompressed(shannon):
    data = gzip.compress(b"one\n") + gzip.compress(b"two")
    assert extract_attachment_text(shannon, data) == "one\ntwo"


def test_gzipped_document_is_extracted(shannon):
    data = gzip.compress(make_docx(make_paragraph("Word")))
    assert extract_attachment_text(shannon, data) == "Word"


def test_html_is_converted_only_with_readable(shannon):
    assert extract_attachment_text(shannon, HTML_PAGE) == HTML_PAGE
    assert extract_attachment_text(shannon, HTML_PAGE, "--readable") == "# Hi\n\nThere"


def test_readable_does_not_change_non_html_files(shannon):
    source = "print('<b>a</b>')"
    assert extract_attachment_text(shannon, source, "--readable") == source


def fill_distant_cells(sheet):
    sheet.write("A1", 1)
    sheet.write("XFD99999", 1)


TEXT_PAGE = make_pdf_text_page("a")
# The values are factories, so that the large files are not built during test collection.
INVALID_FILES_BY_ERROR = {
    "--pages-as-images": lambda: make_pdf(PDF_SCANNED_PAGE),
    "is password-protected": lambda: make_pdf(TEXT_PAGE, trailer=PDF_ENCRYPTION_TRAILER),
    "without a password": lambda: OLE_FILE + "EncryptedPackage".encode("utf-16-le"),
    "legacy Office file": lambda: OLE_FILE,
    "corrupt PDF": lambda: b"%PDF-1.7 and nothing else",
    "the file is truncated": lambda: make_pdf(TEXT_PAGE, make_pdf_text_page("b"))[:-300],
    "corrupt Office file": lambda: make_docx(make_paragraph("a"))[:-40],
    "corrupt gzip": lambda: gzip.compress(b"text" * 99)[:-9],
    "only images": lambda: make_docx("<p><r><pic/></r></p>"),
    "10,001 pages": lambda: make_pdf(*[""] * 10_001),
    "decompressed, is larger than the limit": lambda: gzip.compress(b"a" * 2**20) * 5000,
    "the XML of file is larger than the limit": lambda: make_docx(" " * 2**26),
    "limit of 50,000,000 cells": lambda: make_xlsx(S=fill_distant_cells),
}


@pytest.mark.parametrize("expected_error", INVALID_FILES_BY_ERROR)
def test_invalid_file_is_a_usage_error_that_names_the_cause(shannon, server, expected_error):
    shannon.write_file("file", INVALID_FILES_BY_ERROR[expected_error]())
    assert expected_error in get_usage_error(shannon, "ask", "-f", "file", "hi")
    assert server.connection_count == 0


def normalize_text(text):
    text = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"[\s|]+", " ", re.sub(r"[\\*\u200b\u202a-\u202e]", "", text))


def find_column_index(cell, text):
    rows = [[value.strip() for value in line.split("|")] for line in text.splitlines()]
    return next(row.index(cell) for row in rows if cell in row)


@pytest.mark.skipif(not CORPUS, reason="SHANNON_TEST_DOCUMENTS is not set")
@pytest.mark.parametrize("name", EXPECTED or [""])
def test_corpus_document_has_expected_text(shannon, name):
    expected = EXPECTED[name]
    flags = ("-f", Path(CORPUS, name), "--readable")
    if "outcome" in expected:
        errors = {"no_text": "--pages-as-images", "needs_password": "a password"}
        assert errors[expected["outcome"]] in get_usage_error(shannon, "ask", *flags, "hi")
        return
    text, _ = run_ask_dry_run(shannon, *flags)
    full_text = remaining_text = normalize_text(text)
    for phrase in map(normalize_text, expected["in_order"]):
        assert phrase in remaining_text
        remaining_text = remaining_text.partition(phrase)[2]
    for phrase in expected.get("anywhere", []):
        assert normalize_text(re.sub(r"^[\d.]+ ", "", phrase)) in full_text  # no auto-numbering
    for phrase in expected.get("absent", []):
        assert normalize_text(phrase) not in full_text
    for upper, lower in expected.get("same_column", []):
        assert find_column_index(upper, text) == find_column_index(lower, text)
    assert len(re.findall(r"(?m)^--- page \d+ ---$", text)) == expected.get("pages", 0)
    assert re.findall(r'(?m)^--- sheet "(.+)" ---$', text) == expected.get("sheets", [])
    for cells in expected.get("cells", {}).values():
        for value in cells.values():
            cell_text = value if isinstance(value, str) else json.dumps(value)
            assert f"| {cell_text} |" in text
