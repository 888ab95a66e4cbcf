"""Converts the paragraphs and tables of a Word or PowerPoint part to Markdown.

Both formats use the same tags: `p` contains runs of `t`, and `tbl` contains `tr` and `tc`. The
traversal descends into every unknown element, so no text is lost inside a container such as a text
box, a content control or a tracked insertion.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from xml.etree.ElementTree import Element

from shannon_cli.attachments.documents import format_markdown_table
from shannon_cli.attachments.documents.ooxml_archive import OoxmlArchive

IMAGE_PLACEHOLDER_PREFIX = "[image"
EMBEDDED_FILE_PLACEHOLDER = "[An embedded file is here. It could not be read.]"
NOTE_KINDS = ("footnote", "endnote", "comment")
NoteLabels = dict[tuple[str, str], str]  # by the kind and id of the note

# Tracked deletions, formatting properties and phonetic guides.
_SKIPPED_TAGS = {"del", "moveFrom", "pPr", "rPr", "rt"}
_EMBEDDED_FILE_TAGS = ("altChunk", "OLEObject", "oleObj")
_CHARACTERS_BY_TAG = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# The prefix and suffix of each equation element.
_EQUATION_DELIMITERS = {
    "num": ("(", ")/"),
    "den": ("(", ")"),
    "sup": ("^(", ")"),
    "sub": ("_(", ")"),
    "rad": ("√(", ")"),
    "deg": ("degree ", ": "),
}
_NOTE_KINDS_BY_TAG = {f"{kind}Reference": kind for kind in NOTE_KINDS}
_MAX_COLUMN_SPAN = 64  # Word allows 63 columns


class MarkdownConverter:
    def __init__(self, archive: OoxmlArchive, part: str, prefixes: Mapping[str, str] = {}) -> None:
        """`prefixes` maps a style id to the prefix of its paragraphs, such as "## "."""
        self._archive = archive
        self._relationships = archive.read_relationships(part)
        self._style_prefixes = prefixes
        # Each URL is written once, because a hyperlink may span several runs.
        self._pending_urls = {
            key: url for key, (kind, url) in self._relationships.items() if kind == "hyperlink"
        }
        self._note_counts: Counter[str] = Counter()
        self.note_labels: NoteLabels = {}
        self._converters_by_tag: dict[str, Callable[[Element], str]] = {
            "t": lambda element: element.text or "",
            "r": self._convert_run,
            "p": self._convert_paragraph,
            "tbl": self._convert_table,
            "txbxContent": lambda element: "\n" + self._convert_children(element),
            "AlternateContent": self._convert_alternate_content,
            "hyperlink": self._convert_hyperlink,
            "chart": lambda chart: self._convert_part(chart.get("r:id"), self._format_chart),
            "relIds": lambda diagram: self._convert_part(diagram.get("r:dm"), self.to_markdown),
            "d": self._convert_delimited_group,
            "mr": lambda matrix_row: f"[{', '.join(map(self._convert_children, matrix_row))}]",
            "nary": lambda nary: _get_value(nary, "naryPr/chr", "∫") + self._convert_children(nary),
            "pic": _convert_image,
            "imagedata": _convert_image,
            "sym": lambda symbol: f"[symbol {symbol.get('char')} of {symbol.get('font')}]",
            "checkBox": _convert_checkbox,
            "ddList": _convert_dropdown,
            **dict.fromkeys(_NOTE_KINDS_BY_TAG, self._convert_note_reference),
            **dict.fromkeys(_EMBEDDED_FILE_TAGS, lambda _: EMBEDDED_FILE_PLACEHOLDER + "\n"),
        }

    def to_markdown(self, element: Element) -> str:
        return re.sub(r"\n{3,}", "\n\n", self._convert_children(element)).strip()

    def _convert_children(self, element: Element) -> str:
        children = (child for child in element if child.tag not in _SKIPPED_TAGS)
        return "".join([self._convert_element(child) for child in children])

    def _convert_element(self, element: Element) -> str:
        if element.tag in self._converters_by_tag:
            return self._converters_by_tag[element.tag](element)
        if element.tag in _CHARACTERS_BY_TAG:
            return _CHARACTERS_BY_TAG[element.tag]
        text = self._convert_children(element)
        if text and element.tag in _EQUATION_DELIMITERS:
            prefix, suffix = _EQUATION_DELIMITERS[element.tag]
            return prefix + text + suffix
        return text

    def _convert_run(self, run: Element) -> str:
        """Preserve only the formatting that changes the meaning."""
        text = self._convert_children(run)
        style = run.find("rPr")
        if style is None or not text.strip():
            return text
        if _is_superscript(style) and re.match(r"[-\u2212]?\d", text):
            text = "^" + text
        if _is_enabled(style.find("strike")) or style.get("strike", "noStrike") != "noStrike":
            text = f"~~{text}~~"
        return text + self._consume_url_suffix(style.find("hlinkClick"), text)

    def _convert_paragraph(self, paragraph: Element) -> str:
        text = self._convert_children(paragraph).strip()
        if not text:
            return ""
        prefix = self._style_prefixes.get(_get_value(paragraph, "pPr/pStyle"), "")
        is_list_item = _get_value(paragraph, "pPr/numPr/numId") not in ("", "0")
        if is_list_item and not prefix.startswith("#"):
            prefix = "  " * min(int(_get_value(paragraph, "pPr/numPr/ilvl") or 0), 8) + "- "
        return f"{prefix}{text}\n\n"

    def _convert_table(self, table: Element) -> str:
        rows = _iter_nearest_descendants(table, "tr")
        cells_by_row = [self._convert_row(row) for row in rows if row.find("trPr/del") is None]
        return "\n" + "\n".join(format_markdown_table(filter(any, cells_by_row))) + "\n\n"

    def _convert_row(self, row: Element) -> list[str]:
        """A merged cell is followed by empty cells, so that the columns stay aligned."""
        cells = [""] * _get_column_span(row, "trPr/gridBefore", 0)
        for cell in _iter_nearest_descendants(row, "tc"):
            cells.append(self.to_markdown(cell))
            cells += [""] * (_get_column_span(cell, "tcPr/gridSpan", 1) - 1)
        return cells

    def _convert_alternate_content(self, alternatives: Element) -> str:
        """Use the first non-empty alternative: the others repeat it for older applications."""
        return next(filter(None, map(self._convert_children, alternatives)), "")

    def _convert_hyperlink(self, hyperlink: Element) -> str:
        text = self._convert_children(hyperlink)
        return text + self._consume_url_suffix(hyperlink, text)

    def _consume_url_suffix(self, hyperlink: Element | None, text: str) -> str:
        url = None if hyperlink is None else self._pending_urls.pop(hyperlink.get("r:id", ""), None)
        return "" if url is None or url.rstrip("/").endswith(text.strip()) else f" <{url}>"

    def _convert_note_reference(self, reference: Element) -> str:
        kind = _NOTE_KINDS_BY_TAG[reference.tag]
        key = (kind, reference.get("id", ""))
        if key not in self.note_labels:
            self._note_counts[kind] += 1
            self.note_labels[key] = f"[^{kind} {self._note_counts[kind]}]"
        return self.note_labels[key]

    def _convert_delimited_group(self, group: Element) -> str:
        items = map(self._convert_children, group.iterfind("e"))
        content = _get_value(group, "dPr/sepChr", "|").join(items)
        return _get_value(group, "dPr/begChr", "(") + content + _get_value(group, "dPr/endChr", ")")

    def _convert_part(self, relationship_id: str | None, convert: Callable[[Element], str]) -> str:
        if relationship := self._relationships.get(relationship_id or ""):
            return f"\n{convert(self._archive.parse_part(relationship.target))}\n\n"
        return ""

    def _format_chart(self, root: Element) -> str:
        """Return a line with the titles, and a line of data points for each series."""
        titles = [self.to_markdown(title) for title in root.iter("title")]
        lines = [" ".join(["[chart]", *filter(None, titles)])]
        for series in root.iter("ser"):
            labels = _read_series_points(series, "cat") or _read_series_points(series, "xVal")
            values = _read_series_points(series, "val") or _read_series_points(series, "yVal")
            points = [f"{labels.get(index, index)} = {value}" for index, value in values.items()]
            lines.append(f"{series.findtext('tx//v', 'Series')}: {'; '.join(points)}")
        return "\n".join(lines)


def convert_part_to_markdown(archive: OoxmlArchive, part: str) -> str:
    return MarkdownConverter(archive, part).to_markdown(archive.parse_part(part))


def _iter_nearest_descendants(element: Element, tag: str) -> Iterator[Element]:
    """Search below the children too, because a content control may wrap a row or a cell."""
    for child in element:
        if child.tag == tag:
            yield child
        elif child.tag not in _SKIPPED_TAGS:
            yield from _iter_nearest_descendants(child, tag)


def _get_value(element: Element, path: str, default: str = "") -> str:
    """Return the `val` attribute of the descendant at `path`."""
    child = element.find(path)
    return default if child is None else child.get("val", default)


def _get_column_span(element: Element, path: str, default: int) -> int:
    return min(int(_get_value(element, path) or default), _MAX_COLUMN_SPAN)


def _is_enabled(toggle_element: Element | None) -> bool:
    return toggle_element is not None and toggle_element.get("val") not in ("0", "false", "off")


def _is_superscript(style: Element) -> bool:
    if _get_value(style, "vertAlign") == "superscript":
        return True
    return not style.get("baseline", "0").startswith(("0", "-"))


def _read_series_points(series: Element, axis: str) -> dict[str, str]:
    points = series.iterfind(f"{axis}//pt")
    return {point.get("idx", ""): point.findtext("v", "") for point in points}


def _convert_image(picture: Element) -> str:
    properties = picture.find(".//cNvPr[@descr]")
    description = "" if properties is None else " ".join(properties.attrib["descr"].split())
    return IMAGE_PLACEHOLDER_PREFIX + (f": {description}] " if description else "] ")


def _convert_checkbox(checkbox: Element) -> str:
    state = checkbox.find("checked")
    if state is None:
        state = checkbox.find("default")
    return "☒" if _is_enabled(state) else "☐"


def _convert_dropdown(field: Element) -> str:
    entries = [entry.get("val", "") for entry in field.iter("listEntry")]
    return entries[int(_get_value(field, "result") or 0)] if entries else ""
