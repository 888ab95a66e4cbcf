"""Renders the blocks that markdown-it parses as lines of styled text, using rich for layout."""

import re
from collections import Counter

from markdown_it.tree import SyntaxTreeNode as Node
from rich import box
from rich.console import JustifyMethod
from rich.table import Table
from rich.text import Text

from shannon_cli.cli.output.terminal import inline
from shannon_cli.cli.output.terminal.cells import render_lines, wrap_preserving_urls
from shannon_cli.cli.output.terminal.code import Highlighter, split_code
from shannon_cli.cli.output.terminal.dialect import get_line_range

_HEADING_STYLES = {"h1": "bold underline magenta", "h2": "bold magenta"}
_ALIGNMENTS: dict[str, JustifyMethod] = {"text-align:right": "right", "text-align:center": "center"}
_MAX_RULE_WIDTH = 40
_MIN_TABLE_COLUMN_WIDTH = 6
_WHITESPACE_AND_MARKUP_PATTERN = re.compile(r"[\s*_~`#>|+:\\()\[\]<!'\"-]+")
_CELL_SEPARATOR_PATTERN = re.compile(r"(?<!\\)\|")


class CodeLine(Text):
    """A line that is neither indented nor wrapped, so that it can be copied verbatim."""


def render_block(block: Node, source_lines: list[str], columns: int) -> list[Text]:
    """Render `block`, or return its source text if rendering would drop any content."""
    span = get_line_range(block)
    raw_lines = source_lines[span.start : span.stop]
    raw_text = "\n".join(raw_lines).rstrip()
    try:
        lines = _render_node(block, columns)
    except RecursionError:
        lines = []
    rendered_text = "".join(line.plain for line in lines)
    dropped_characters = _count_content(raw_text) - _count_content(rendered_text)
    if dropped_characters or (block.type == "table" and _has_surplus_cells(raw_lines)):
        return wrap_preserving_urls(Text(raw_text), columns)
    return lines


def render_code_lines(highlighter: Highlighter, code: str, is_finished: bool = True) -> list[Text]:
    lines = highlighter.highlight_lines(split_code(code), is_finished)
    return [CodeLine(line.plain, spans=line.spans) for line in lines]


def _count_content(text: str) -> Counter[str]:
    """Count each character that is neither whitespace nor possible Markdown syntax."""
    return Counter(_WHITESPACE_AND_MARKUP_PATTERN.sub("", text))


def _has_surplus_cells(rows: list[str]) -> bool:
    """Return whether a row has more cells than the header row. The parser drops those cells."""
    cell_counts = [len(_CELL_SEPARATOR_PATTERN.split(row.strip().strip("|"))) for row in rows]
    return max(cell_counts) > cell_counts[0]


def _render_node(block: Node, columns: int) -> list[Text]:
    match block.type:
        case "heading":
            style = _HEADING_STYLES.get(block.tag, "bold")
            return wrap_preserving_urls(inline.render_inline(block, style), columns)
        case "fence":
            opening_line = CodeLine(block.markup + block.info, "dim")
            code_lines = render_code_lines(Highlighter(block.info), block.content)
            return [opening_line, *code_lines, CodeLine(block.markup, "dim")]
        case "code_block":
            return render_code_lines(Highlighter(""), block.content)
        case "hr":
            return [Text("─" * min(columns, _MAX_RULE_WIDTH), "dim")]
        case "table":
            return _render_table(block, columns)
        case "blockquote":
            return _add_margin(_render_children(block, columns - 2), "│ ", "│ ")
        case "bullet_list" | "ordered_list":
            return _render_children(block, columns)
        case "list_item":
            # "+" and "-" are preserved, because they may be signs or diff markers.
            marker = "• " if block.markup == "*" else f"{block.info}{block.markup} "
            lines = _render_children(block, columns - len(marker))
            return _add_margin(lines, marker, " " * len(marker))
    return wrap_preserving_urls(inline.render_inline(block), columns)


def _render_children(parent: Node, columns: int) -> list[Text]:
    lines: list[Text] = []
    for block in parent.children:
        if _is_after_blank_line(block):
            lines.append(Text())
        lines += _render_node(block, columns)
    return lines


def _is_after_blank_line(block: Node) -> bool:
    previous = block.previous_sibling
    if previous is None:
        return False
    if get_line_range(block).start > get_line_range(previous).stop:
        return True
    if block.type != "list_item":
        return False
    # The parser marks paragraphs as hidden in a list that has no blank lines between its items.
    return any(child.type == "paragraph" and not child.hidden for child in block.children)


def _add_margin(lines: list[Text], first_margin: str, continuation_margin: str) -> list[Text]:
    if not lines or isinstance(lines[0], CodeLine):
        lines = [Text(), *lines]  # an extra line for `first_margin`
    indented = []
    margin = first_margin
    for line in lines:
        if not isinstance(line, CodeLine):
            line = Text.assemble((margin, "cyan"), line)
            line.rstrip()
        indented.append(line)
        margin = continuation_margin
    return indented


def _render_table(block: Node, columns: int) -> list[Text]:
    headings, *rows = [row.children for section in block.children for row in section.children]
    if columns < _MIN_TABLE_COLUMN_WIDTH * len(headings):
        return []  # too narrow for a grid, so `render_block` returns the source text
    table = Table(box=box.ROUNDED, border_style="dim", header_style="")
    for heading in headings:
        justify = _ALIGNMENTS.get(str(heading.attrs.get("style")), "left")
        table.add_column(inline.render_inline(heading, "bold"), justify=justify, overflow="fold")
    for cells in rows:
        table.add_row(*map(inline.render_inline, cells))
    return render_lines(table, columns)
