"""Regenerates docs/terminal.svg by running the command: python -m tests.devtools.picture"""

import tempfile
from html import escape
from itertools import groupby

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import REPOSITORY_ROOT, ShannonRunner
from tests.support.server import MockServer
from tests.support.terminal import Terminal

COLUMNS, CELL_WIDTH, CELL_HEIGHT = 84, 8.4, 17
COLOURS = {"brightblack": "#7f849c", "magenta": "#cba6f7", "cyan": "#89dceb", "green": "#a6e3a1"}
COMMAND_LINE = 'shannon ask "How do server-sent events work?"'


def capture_screen():
    events = (REPOSITORY_ROOT / "docs/sample.sse").read_bytes().splitlines(True)
    with tempfile.TemporaryDirectory() as directory, MockServer() as server:
        server.set_responses([part for event in events for part in (event, 0.2)])
        script = f"echo '$ {COMMAND_LINE}'; {COMMAND_LINE}"
        shannon = ShannonRunner(directory, server.url)
        terminal = Terminal(shannon, script, program=("sh", "-c"), columns=COLUMNS, rows=40)
        assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    return terminal.cells[: len(terminal.text.splitlines())]


def generate_svg(rows):
    width, height = round((COLUMNS + 2) * CELL_WIDTH), (len(rows) + 2) * CELL_HEIGHT
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-size="14" '
        'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" xml:space="preserve">\n'
        '<rect width="100%" height="100%" rx="8" fill="#1e1e2e"/>\n'
    )
    for y, row in enumerate(rows):
        x = 2
        for (colour, bold), cells in groupby(row, lambda cell: (cell.fg, cell.bold)):
            text = "".join(cell.data for cell in cells)
            if text.strip():
                weight = ' font-weight="bold"' * bold
                yield (
                    f'<text x="{x * CELL_WIDTH:.1f}" y="{(y + 1.8) * CELL_HEIGHT:.1f}"{weight} '
                    f'fill="{COLOURS.get(colour, "#cdd6f4")}">{escape(text.rstrip())}</text>\n'
                )
            x += len(text)
    yield "</svg>\n"


if __name__ == "__main__":
    svg = "".join(generate_svg(capture_screen()))
    (REPOSITORY_ROOT / "docs/terminal.svg").write_text(svg, encoding="utf-8")
