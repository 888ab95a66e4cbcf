"""Wraps styled text to a width in terminal cells, and encodes it as ANSI."""

from rich.color import ColorSystem
from rich.console import Console, RenderableType
from rich.text import Text

from shannon_cli.cli.output.terminal.live import NO_COLOR

_MIN_COLUMNS = 2  # the width of a wide character
# Used only for measuring and wrapping: `LiveRegion` does the writing.
_CONSOLE = Console(width=80, height=25, color_system=None, legacy_windows=False)


def wrap_plain_text(text: str, columns: int) -> list[str]:
    return [line.plain for line in wrap_styled_text(Text(text), columns)]


def wrap_styled_text(text: Text, columns: int) -> list[Text]:
    """Wrap at spaces where possible. A word longer than `columns` is split, never cropped."""
    lines = list(text.wrap(_CONSOLE, max(columns, _MIN_COLUMNS), overflow="fold", tab_size=4))
    for line in lines:
        line.rstrip()
    return lines


def wrap_preserving_urls(text: Text, columns: int) -> list[Text]:
    """Wrap `text`, but let the terminal wrap a long URL, so that it can be copied and clicked."""
    lines: list[Text] = []
    for line in wrap_styled_text(text, columns):
        last_word = lines[-1].plain.rpartition(" ")[2] if lines else ""
        if "://" in last_word and line.plain and last_word + line.plain[0] in text.plain:
            lines[-1].append(line)
        else:
            lines.append(line)
    return lines


def render_lines(renderable: RenderableType, columns: int) -> list[Text]:
    options = _CONSOLE.options.update(width=max(columns, _MIN_COLUMNS))
    options.encoding = "utf-8"  # otherwise rich may draw boxes in ASCII
    lines = []
    for segments in _CONSOLE.render_lines(renderable, options, pad=False):
        line = Text()
        line.append_tokens((segment.text, segment.style) for segment in segments)
        line.rstrip()
        lines.append(line)
    return lines


def render_ansi(line: Text) -> str:
    """Encode `line` with the terminal's 16-colour palette, which suits its background."""
    if NO_COLOR or not (line.spans or line.style):
        return line.plain
    line.stylize_before(line.style)
    return "".join(
        style.render(text, color_system=ColorSystem.STANDARD) if style else text
        for text, style, _ in line.render(_CONSOLE)
    )
