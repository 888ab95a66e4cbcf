"""Incremental syntax highlighting.

A lexer cannot be suspended and resumed, but a line's tokens depend on earlier lines: it may be
inside a string. New lines are therefore lexed together with their context, the lines since the
last restart point. A restart point is a line that starts with a letter, outside any string or
comment.
"""

from functools import cache, lru_cache
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String
from pygments.util import ClassNotFound
from rich.text import Text

_TOKEN_STYLES = {
    Comment: "dim",
    Keyword: "magenta",
    Operator.Word: "magenta",
    String: "green",
    Number: "cyan",
    Name.Builtin: "cyan",
    Name.Tag: "cyan",
    Name.Decorator: "cyan",
    Name.Function: "bold",
    Name.Class: "bold",
    Generic.Inserted: "green",
    Generic.Deleted: "red",
    Generic.Subheading: "cyan",
}
_MAX_CONTEXT_LINES = 120
_MAX_LINE_CHARS = 2000  # a longer line is data, on which some lexers are very slow


class Highlighter:
    """Highlights one code block. The first word of `info_string` names its language."""

    def __init__(self, info_string: str) -> None:
        self._lexer = _get_lexer(info_string.lower().split()[0]) if info_string.strip() else None
        self._context: list[str] = []

    def highlight_lines(self, lines: list[str], is_finished: bool = True) -> list[Text]:
        """Unless `is_finished`, `lines` will be passed again and are not added to the context."""
        plain_lines = [Text(line) for line in lines]
        if self._lexer is None or any(len(line) > _MAX_LINE_CHARS for line in lines):
            return plain_lines
        source_lines = self._context + lines
        styled_lines, restart_index = _tokenize_lines(self._lexer, source_lines)
        new_lines = styled_lines[len(self._context) : len(source_lines)]
        if is_finished:
            self._context = source_lines[restart_index:]
            if len(self._context) > _MAX_CONTEXT_LINES:
                self._context = []
        # Some lexers modify the text.
        return new_lines if [line.plain for line in new_lines] == lines else plain_lines


def split_code(code: str) -> list[str]:
    return code.removesuffix("\n").split("\n") if code else []


def _tokenize_lines(lexer: Lexer, source_lines: list[str]) -> tuple[list[Text], int]:
    """Return the styled lines and the index of the last restart point."""
    styled_lines = [Text()]
    restart_index = 0
    for token_type, text in lexer.get_tokens("\n".join(source_lines) + "\n"):
        style = _get_token_style(token_type)
        first_fragment, *remaining_fragments = text.split("\n")
        styled_lines[-1].append(first_fragment, style)
        for fragment in remaining_fragments:
            index = len(styled_lines)
            if index < len(source_lines) and _is_restart_point(source_lines[index], token_type):
                restart_index = index
            styled_lines.append(Text().append(fragment, style))
    return styled_lines, restart_index


def _is_restart_point(line: str, previous_token_type: Any) -> bool:
    is_in_literal = previous_token_type in String or previous_token_type in Comment.Multiline
    return line[:1].isalpha() and not is_in_literal


@lru_cache(64)
def _get_lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


@cache
def _get_token_style(token_type: Any) -> str:
    """Return the style of `token_type`, or of its nearest ancestor that has one."""
    while token_type is not None and token_type not in _TOKEN_STYLES:
        token_type = token_type.parent
    return _TOKEN_STYLES.get(token_type, "")
