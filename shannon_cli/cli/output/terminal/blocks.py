"""Incremental Markdown rendering, which separates finished lines from lines that may still change.

Only unprinted text is retained, and it is parsed again for each frame. A block is finished once
another block follows it: it is then rendered permanently and removed from the pending text. The
last block is rendered as a preview, which the next frame replaces.

A long list or code block would make the preview taller than the screen, so these finish
incrementally. Each list item counts as a block. Each complete line of code is finished
immediately, and only the opening fence is retained, so that later text is still parsed as code.
"""

from markdown_it.tree import SyntaxTreeNode as Node
from rich.text import Text

from shannon_cli.cli.output.terminal import markdown
from shannon_cli.cli.output.terminal.cells import render_ansi, wrap_styled_text
from shannon_cli.cli.output.terminal.code import Highlighter, split_code
from shannon_cli.cli.output.terminal.dialect import get_line_range, parse_markdown
from shannon_cli.cli.output.terminal.live import Frame

# A longer unfinished block is previewed as its unrendered suffix, to bound the cost of a frame.
_MAX_PREVIEW_CHARS = 8000


class IncrementalRenderer:
    def __init__(self) -> None:
        self._pending_text = ""
        self._highlighter: Highlighter | None = None  # set once an opening fence is printed
        self._has_printed = False
        self._needs_blank_line = False

    def append_text(self, text: str) -> None:
        self._pending_text += text

    def render_frame(self, columns: int, height: int) -> Frame:
        finished_lines = [render_ansi(line) for line in self._consume_finished_blocks(columns)]
        live_lines: list[str] = []
        for line in self._render_preview(columns)[-height:]:
            live_lines += map(render_ansi, wrap_styled_text(line, columns))
        return Frame(finished_lines, live_lines)

    def flush_pending(self, columns: int) -> list[str]:
        """Render all pending text as finished. Call it at the end of the stream."""
        source_lines = self._pending_text.split("\n")
        lines = []
        for block in _parse_blocks(self._pending_text):
            lines += self._finalize_block(block, source_lines, columns)
        self._pending_text = ""
        return [render_ansi(line) for line in lines]

    def _consume_finished_blocks(self, columns: int) -> list[Text]:
        # Only complete lines determine block boundaries: "#" may become "#hashtag".
        end = self._pending_text.rfind("\n") + 1
        complete_text, partial_line = self._pending_text[:end], self._pending_text[end:]
        source_lines = remaining_lines = complete_text.split("\n")
        blocks = _parse_blocks(complete_text)
        unfinished_block = blocks.pop() if blocks and not _is_closed_fence(blocks[-1]) else None
        lines = []
        for block in blocks:
            lines += self._finalize_block(block, source_lines, columns)
            remaining_lines = source_lines[get_line_range(block).stop :]
        if unfinished_block is not None and unfinished_block.type == "fence":
            lines += self._render_leading_blank_line(unfinished_block, source_lines)
            lines += self._render_new_code_lines(unfinished_block)
            opening_line = source_lines[get_line_range(unfinished_block).start]
            remaining_lines = [opening_line, ""]
        self._pending_text = "\n".join(remaining_lines) + partial_line
        return lines

    def _finalize_block(self, block: Node, source_lines: list[str], columns: int) -> list[Text]:
        lines = self._render_leading_blank_line(block, source_lines)
        if block.type == "fence":
            lines += self._render_new_code_lines(block)
            if _is_closed_fence(block):
                lines.append(markdown.CodeLine(block.markup, "dim"))
            self._highlighter = None
        else:
            lines += markdown.render_block(block, source_lines, columns)
        self._has_printed = True
        # A list item's range includes its trailing blank line, which is removed with the item.
        self._needs_blank_line = not source_lines[get_line_range(block).stop - 1].strip()
        return lines

    def _render_leading_blank_line(self, block: Node, source_lines: list[str]) -> list[Text]:
        if not self._has_printed or self._highlighter is not None:
            return []
        start = get_line_range(block).start
        follows_blank_line = start > 0 and not source_lines[start - 1].strip()
        return [Text()] if follows_blank_line or self._needs_blank_line else []

    def _render_new_code_lines(self, fence: Node) -> list[Text]:
        """Render the unprinted lines of `fence`, excluding its closing delimiter."""
        lines: list[Text] = []
        if self._highlighter is None:
            self._highlighter = Highlighter(fence.info)
            lines.append(markdown.CodeLine(fence.markup + fence.info, "dim"))
        return lines + markdown.render_code_lines(self._highlighter, fence.content)

    def _render_preview(self, columns: int) -> list[Text]:
        if self._highlighter is not None:
            partial_line = self._pending_text.partition("\n")[2][-_MAX_PREVIEW_CHARS:]
            return markdown.render_code_lines(self._highlighter, partial_line, is_finished=False)
        if len(self._pending_text) > _MAX_PREVIEW_CHARS:
            return [Text(line) for line in self._pending_text[-_MAX_PREVIEW_CHARS:].split("\n")]
        source_lines = self._pending_text.split("\n")
        lines = []
        for block in _parse_blocks(self._pending_text):
            lines += self._render_leading_blank_line(block, source_lines)
            lines += markdown.render_block(block, source_lines, columns)
        return lines


def _parse_blocks(text: str) -> list[Node]:
    """Return the top-level blocks, with each list replaced by its items."""
    blocks = []
    for node in parse_markdown(text):
        blocks += node.children if node.type in ("bullet_list", "ordered_list") else [node]
    return blocks


def _is_closed_fence(block: Node) -> bool:
    """The parser has no flag for this, but a closed fence spans two lines more than its code."""
    line_count = len(get_line_range(block))
    return block.type == "fence" and line_count >= len(split_code(block.content)) + 2
