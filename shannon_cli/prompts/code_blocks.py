"""Finds the first fenced code block in a response.

In CommonMark, the first bare fence closes a block. But models nest fences of the same length, for
example in a README. So a fence with a language opens an inner block, and the next bare fence closes
it. A bare inner fence is indistinguishable from the end of the outer block: where one is possible,
`AmbiguousFenceError` is raised, because a validator must not return a guess.
"""

import re
from typing import NamedTuple

_FENCE_PATTERN = re.compile(
    r"(?m)^(?P<margin>[ \t]*+(?:(?:[-*+]|\d++[.)]) ++)?)"
    r"(?P<delimiter>`{3,}+(?=[^`\n]*+$)|~{3,}+)(?P<language>.*+)\n?"
)
_NESTED_FENCE_LANGUAGES = ("markdown", "md", "mdx", "text", "txt", "plaintext")


class FencedBlock(NamedTuple):
    code: str
    surrounding_text: str


class AmbiguousFenceError(Exception):
    """The block could end at more than one fence."""


def find_first_block(text: str) -> FencedBlock | None:
    """Return the first block, or None if `text` has none or it is never closed."""
    opening = _FENCE_PATTERN.search(text)
    if opening is None:
        return None
    later_fences = _FENCE_PATTERN.finditer(text, opening.end())
    fences = [fence for fence in later_fences if _can_close_block(fence, opening)]
    if not fences:
        return None
    closing_index = _find_closing_index(fences)
    closing, *remaining_fences = fences[closing_index:]
    may_be_nested = closing_index > 0 or _get_language(opening) in _NESTED_FENCE_LANGUAGES
    if may_be_nested and remaining_fences and not _get_language(remaining_fences[0]):
        raise AmbiguousFenceError
    code = text[opening.end() : closing.start()]
    if indent := len(opening["margin"]):
        code = re.sub(rf"(?m)^[ \t]{{1,{indent}}}", "", code)
    return FencedBlock(code, text[: opening.start()] + text[closing.end() :])


def has_fence(text: str) -> bool:
    return _FENCE_PATTERN.search(text) is not None


def _find_closing_index(fences: list[re.Match[str]]) -> int:
    depth = 1
    for index, fence in enumerate(fences):
        starts_list_item = fence["margin"].strip() != ""
        depth += 1 if _get_language(fence) or starts_list_item else -1
        if depth == 0:
            return index
    raise AmbiguousFenceError


def _can_close_block(fence: re.Match[str], opening: re.Match[str]) -> bool:
    """Return whether `fence` has the indentation and delimiter required to close `opening`."""
    is_aligned = len(fence["margin"]) <= len(opening["margin"]) + 3
    return is_aligned and fence["delimiter"].startswith(opening["delimiter"])


def _get_language(fence: re.Match[str]) -> str:
    return fence["language"].strip().lower().partition(" ")[0]
