"""Arbitrary XML in an Office file is read or rejected, and no Word text is lost or duplicated."""

import re
from contextlib import suppress

from shannon_cli.attachments.documents import extraction
from shannon_cli.core.errors import UsageError
from shannon_cli.datasets.xlsx_reader import iter_sheet_records
from tests.devtools.fuzz.choices import FuzzedDataProvider
from tests.support.documents import (
    make_docx,
    make_paragraph,
    make_pptx,
    make_xlsx,
    make_zip,
    read_zip,
)

# Elements whose text is part of the document at any depth.
CONTAINER_PATHS = ["p", "r", "ins", "sdt", "hyperlink", "txbxContent", "num", "sup", "nary"]
CONTAINER_PATHS += ["tbl/tr/tc", "d/e"]
# Elements without text. Each @ is replaced with one of VALUES.
PROPERTY_PATHS = [
    *('pPr/pStyle val="H"', 'pPr/numPr/numId val="1"', "rPr/strike", "footnoteReference id='1'"),
    *("tcPr/gridSpan val=@", "trPr/gridBefore val=@", "pPr/numPr/ilvl val=@", "rPr baseline=@"),
    *("ddList/result val=@", "checkBox/checked val=@", "chart r:id=@", "relIds r:dm=@"),
    *("br", "sym"),
]
VALUES = ["1", "0", "-1", "99", "", "chart", "styles", "footnotes"]
OTHER_PARTS = {
    "styles": '<style styleId="H"><name val="heading 1"/></style>',
    "footnotes": f'<footnote id="1">{make_paragraph("note")}</footnote>',
    "chart": '<ser><cat><pt idx="0"><v>a</v></pt></cat><val><pt idx="0"><v>1</v></pt></val></ser>',
}
ARCHIVES = [
    read_zip(make_docx(f"<tbl><tr><tc>{make_paragraph('a')}</tc></tr></tbl>", **OTHER_PARTS)),
    read_zip(make_pptx(("a", "b"))),
    read_zip(make_xlsx(S=[["prompt", "n"], ["a", 1.5], ["b", "=A1"], ["c", True]])),
]
PARTS = [
    (archive, name)
    for archive in ARCHIVES
    for name in archive
    if not re.search("theme|docProps|Content_Types", name)
]


def extract_text(data):
    return extraction.extract_text(data, "file", 2**22, lambda notice: None).decode()


def wrap_in_elements(path, xml):
    for element in reversed(path.split("/")):
        xml = f"<{element}>{xml}</{element.split()[0]}>"
    return xml


def generate_elements(choices, tokens, depth=0):
    """Return arbitrarily nested XML, and append the text of each `t` element to `tokens`."""
    xml = ""
    while kind := choices.pick_index(4):
        if kind == 1 and depth < 8:
            path = choices.pick_value(CONTAINER_PATHS)
            xml += wrap_in_elements(path, generate_elements(choices, tokens, depth + 1))
        elif kind == 2:
            path = choices.pick_value(PROPERTY_PATHS)
            xml += wrap_in_elements(path.replace("@", f'"{choices.pick_value(VALUES)}"'), "")
        else:
            tokens.append(f"word{len(tokens)}_")
            xml += f"<t>{tokens[-1]}</t>"
    return xml


def check_word_text(choices):
    tokens = []
    try:
        text = extract_text(make_docx(generate_elements(choices, tokens), **OTHER_PARTS))
    except UsageError as error:
        assert "invalid literal for int" in error.message  # a non-numeric attribute value
        return
    assert re.findall(r"word\d+_", text) == tokens


def check_any_part(choices):
    archive, name = choices.pick_value(PARTS)
    data = make_zip(archive | {name: choices.consume_remaining_bytes()})
    with suppress(UsageError):
        extract_text(data)
    with suppress(UsageError):
        for _, fields in iter_sheet_records(data, "file", None, ["prompt"]):
            assert all(isinstance(value, str) for value in fields.values())


def check_input(data):
    choices = FuzzedDataProvider(data)
    choices.pick_value([check_word_text, check_any_part])(choices)


SEEDS = [
    b"\0\1\0\2\0\0\1\1\3\0\0\1\x09\2\4\3\3\0\3",
    *(bytes([1, index]) + archive[name] for index, (archive, name) in enumerate(PARTS)),
]
