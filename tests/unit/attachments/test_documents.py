"""Text extraction from Office files, their size limits, and lazy imports."""

import datetime
import random
import struct
import subprocess
import sys

import pytest

from shannon_cli.attachments.documents import extraction
from shannon_cli.attachments.loader import PAGE_MARKER_PATTERN
from shannon_cli.core.errors import UsageError
from tests.support.documents import (
    make_docx,
    make_paragraph,
    make_pdf,
    make_pdf_text_page,
    make_pptx,
    make_xlsx,
    make_zip,
    read_zip,
)

SAMPLES = [
    make_pdf(make_pdf_text_page("a")),
    make_pptx(("a", "b")),
    make_xlsx(S=[["a", 1.5], ["=A1", True]]),
]


def extract_text(data):
    return extraction.extract_text(data, "file", 2**26, print).decode().strip()


def make_run(text, style=""):
    return f"<r><rPr>{style}</rPr><t>{text}</t></r>"


def make_cell(text, style=""):
    return f"<tc><tcPr>{style}</tcPr>{make_paragraph(text)}</tc>"


@pytest.mark.parametrize(
    ("content_xml", "expected"),
    [
        (make_run("10") + make_run("6", '<vertAlign val="superscript"/>'), "10^6"),
        (make_run("old", "<strike/>") + make_run("new", '<strike val="0"/>'), "~~old~~new"),
        (f"<f><num>{make_run(3)}</num><den>{make_run(4)}</den></f>", "(3)/(4)"),
        (f'<d><dPr><begChr val="|"/><endChr val="|"/></dPr><e>{make_run("x")}</e></d>', "|x|"),
        (f"<moveFrom>{make_run('here')}</moveFrom><moveTo>{make_run('there')}</moveTo>", "there"),
        ("<r><instrText>PAGE</instrText></r>" + make_run(7), "7"),
        ("<checkBox><default val='0'/><checked/></checkBox>", "☒"),
        ("<ddList><result val='1'/><listEntry val='no'/><listEntry val='yes'/></ddList>", "yes"),
        ("<pPr><numPr><numId val='3'/></numPr></pPr>" + make_run("item"), "- item"),
        (
            f"<AlternateContent><Choice>{make_run('a')}</Choice>"
            f"<Fallback>{make_run('a')}</Fallback></AlternateContent>",
            "a",
        ),
    ],
)
def test_paragraph_markup_is_converted_to_markdown(content_xml, expected):
    assert extract_text(make_docx(f"<p>{content_xml}</p>")) == expected


def test_merged_cells_are_padded_to_align_columns():
    merged_cell = make_cell("wide", '<gridSpan val="2"/>')
    rows = f"<tr>{merged_cell}{make_cell('c')}</tr>"
    rows += f"<tr><trPr><gridBefore val='2'/></trPr>{make_cell('d')}</tr>"
    lines = extract_text(make_docx(f"<tbl>{rows}</tbl>")).splitlines()
    assert lines == ["| wide |  | c |", "| --- | --- | --- |", "|  |  | d |"]


def test_formula_with_stored_empty_string_is_an_empty_cell():
    parts = read_zip(make_xlsx(S=[["a", '=""']]))
    name = "xl/worksheets/sheet1.xml"
    parts[name] = parts[name].replace(b'r="B1"', b'r="B1" t="str"')
    assert "formula" not in extract_text(make_zip(parts))


def test_calamine_panic_raises_usage_error():
    parts = read_zip(make_xlsx(S=[[datetime.date(1900, 1, 5)]]))
    name = "xl/worksheets/sheet1.xml"
    parts[name] = parts[name].replace(b"<v>5</v>", b"<v>-1e15</v>")
    with pytest.raises(UsageError, match="corrupt"):
        extract_text(make_zip(parts))


def test_declared_size_over_limit_is_rejected():
    data = bytearray(make_xlsx(S=[["a"]]))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 2**31)
    with pytest.raises(UsageError, match="1024 MiB"):
        extract_text(bytes(data))


def test_shared_string_expansion_over_limit_is_rejected():
    with pytest.raises(UsageError, match="1024 MiB"):
        extract_text(make_xlsx(S=[["a" * 32_000] * 20] * 1700))


@pytest.mark.parametrize("data", SAMPLES, ids=["pdf", "pptx", "xlsx"])
def test_page_marker_matches_the_split_pattern(data):
    assert PAGE_MARKER_PATTERN.match(extract_text(data))


@pytest.mark.parametrize(
    "data", [make_docx(make_paragraph("a")), *SAMPLES[1:]], ids=["docx", "pptx", "xlsx"]
)
def test_corrupt_xml_raises_only_usage_error(data):
    rng = random.Random(1)
    rejected_count = 0
    for _ in range(150):
        parts = read_zip(data)
        name = rng.choice(list(parts))
        offset = rng.randrange(len(parts[name]))
        parts[name] = parts[name][:offset] + parts[name][offset + rng.randint(1, 9) :]
        try:
            extract_text(make_zip(parts))
        except UsageError:
            rejected_count += 1
    assert rejected_count > 0


def test_reading_a_text_file_imports_no_parser_library():
    script = (
        "import sys; from shannon_cli.attachments import loader;"
        f"loader.read_attachments([{__file__!r}], loader.ReadOptions(), print); print(*sys.modules)"
    )
    imported_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    lazy_modules = {
        "chardet",
        "pathspec",
        "pypdfium2",
        "python_calamine",
        "html_to_markdown",
        "xml",
    }
    assert lazy_modules.isdisjoint(imported_modules)
