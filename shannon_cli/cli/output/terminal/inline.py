"""Renders inline Markdown (emphasis, links and code spans) as styled text."""

import re

from markdown_it.tree import SyntaxTreeNode as Node
from rich.text import Text

from shannon_cli.cli.output.terminal.live import NO_COLOR

_EMPHASIS_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
_TRAILING_OPERAND_PATTERN = re.compile(r"[A-Za-z0-9)\]}.\\]\Z")


def render_inline(parent: Node, style: str = "") -> Text:
    text = Text()
    for node in parent.children:
        if node.type in _EMPHASIS_STYLES and _are_delimiters_literal(node):
            delimiter = Text(node.markup, style)
            text.append(delimiter).append(render_inline(node, style)).append(delimiter)
        elif node.type in _EMPHASIS_STYLES:
            text.append(render_inline(node, f"{style} {_EMPHASIS_STYLES[node.type]}"))
        elif node.type in ("link", "image"):
            text.append(render_inline(node, f"{style} underline"))
            if node.markup != "autolink":  # an autolink's text is its URL
                url = node.attrs.get("href", node.attrs.get("src", ""))
                title = f' "{node.attrs["title"]}"' if "title" in node.attrs else ""
                text.append(f" ({url}{title})", "dim")
        elif node.type == "inline":
            text.append(render_inline(node, style))
        else:
            text.append(node.content, f"{style} cyan" if node.type == "code_inline" else style)
    return text


def _are_delimiters_literal(emphasis: Node) -> bool:
    """Return whether the delimiters of `emphasis` are content and not markup."""
    if emphasis.markup == "__":  # __init__
        return True
    if emphasis.type == "s" and NO_COLOR:  # only the delimiters can indicate strikethrough
        return True
    if _TRAILING_OPERAND_PATTERN.search(_get_node_text(emphasis.previous_sibling)):  # 2*3*4, x_{i}
        return True
    if len(emphasis.markup) == 1 and emphasis.children:  # *.py and lib/*
        return _get_node_text(emphasis.children[0]).startswith((".", ",", "/"))
    return False


def _get_node_text(node: Node | None) -> str:
    return node.content if node is not None and node.type == "text" else ""
