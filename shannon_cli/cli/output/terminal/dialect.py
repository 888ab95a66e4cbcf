"""The Markdown dialect of model output, which has paths, formulas and code outside of fences.

These markdown-it rules preserve characters that CommonMark would drop but that may be significant.
A rule returns whether it matches at the parser's position. If it matches, it advances past the
match, and adds tokens unless the parser is only looking ahead (`silent`).
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, blockquote
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode as Node

_VERBATIM_PATTERN = re.compile(
    r"""
      \\\( .{1,500}? \\\)   # a formula in \( \)
    | \\\[ .{1,500}? \\\]   # or in \[ \]
    | \$\$ .{1,500}? \$\$   # or in $$ $$
    | \$ [^\s$`*] [^$`\n]{0,200} (?<=[^\s*]) \$ (?!\d)   # or in $ $, but not two prices
    | \\ [^\s\w] | \\_      # a backslash, with the character that it would escape
    """,
    re.VERBOSE,
)
# CommonMark does not close bold text between full-width punctuation and a letter.
_BOLD_LABEL_PATTERN = re.compile("\\*\\*([^*`\n]{1,80}[\uff1a\u3002\uff09])\\*\\*")
_FORMULA_CLOSING_DELIMITERS = {"$$": "$$", "\\[": "\\]"}
_INTERRUPTIBLE_BLOCKS = ["paragraph", "blockquote", "list"]


class _Parser(MarkdownIt):
    """A parser that does not normalize URLs."""

    def normalizeLink(self, url: str) -> str:
        return url

    normalizeLinkText = normalizeLink  # type: ignore[assignment]

    def validateLink(self, url: str) -> bool:
        return re.search("[:/#]", url) is not None  # handlers[i](event) is not a link


def _parse_verbatim(state: StateInline, silent: bool) -> bool:
    match = _VERBATIM_PATTERN.match(state.src, state.pos, state.posMax)
    if match is None:
        return False
    if not silent:
        state.pending += match[0]
    state.pos = match.end()
    return True


def _parse_bold_label(state: StateInline, silent: bool) -> bool:
    match = _BOLD_LABEL_PATTERN.match(state.src, state.pos, state.posMax)
    if match is None or silent:
        return False
    state.push("strong_open", "strong", 1).markup = "**"
    state.push("text", "", 0).content = match[1]
    state.push("strong_close", "strong", -1)
    state.pos = match.end()
    return True


def _get_source_line(state: StateBlock, line_index: int) -> str:
    """Return the line without its indentation."""
    start = state.bMarks[line_index] + state.tShift[line_index]
    return state.src[start : state.eMarks[line_index]]


def _parse_formula_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a display formula, up to its closing delimiter or a blank line, as a code block."""
    closing_delimiter = _FORMULA_CLOSING_DELIMITERS.get(_get_source_line(state, start).rstrip())
    if closing_delimiter is None:
        return False
    if silent:
        return True
    stop = start + 1
    while stop < end and not state.isEmpty(stop):
        stop += 1
        if closing_delimiter in _get_source_line(state, stop - 1):
            break
    token = state.push("code_block", "code", 0)
    token.content = state.getLines(start, stop, state.blkIndent, keepLastLF=True)
    token.map = [start, stop]
    state.line = stop
    return True


def _parse_blockquote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Require a space after the marker, to exclude ">= 10" and ">>> print()"."""
    has_marker = _get_source_line(state, start)[:2] in (">", "> ")
    return has_marker and blockquote(state, start, end, silent)


_PARSER = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["entity", "escape", "reference", "lheading", "newline"])
_PARSER.inline.ruler.before("backticks", "verbatim", _parse_verbatim)
_PARSER.inline.ruler.before("backticks", "bold_label", _parse_bold_label)
_PARSER.block.ruler.before("fence", "formula", _parse_formula_block, {"alt": _INTERRUPTIBLE_BLOCKS})
_PARSER.block.ruler.at("blockquote", _parse_blockquote, {"alt": _INTERRUPTIBLE_BLOCKS})


def parse_markdown(source: str) -> list[Node]:
    return Node(_PARSER.parse(source)).children


def get_line_range(block: Node) -> range:
    """Return the indices of the source lines of `block`."""
    return range(*(block.map or (0, 0)))
