"""Incremental rendering of Markdown as terminal lines."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shannon_cli.cli.output.terminal.blocks import IncrementalRenderer

MARKDOWN_FRAGMENTS = [
    *("word ", "日本", "py", "\n", "\n\n", "    ", "\t"),
    *("- ", "1. ", "```", "# ", "> ", "|", "---", "="),
    *("*", "`", "\\", "<b>", "[k]: u", "[t](v)"),
]


@given(st.lists(st.sampled_from(MARKDOWN_FRAGMENTS), max_size=30), st.integers(4, 60))
def test_any_delta_sequence_preserves_alphanumeric_characters(deltas, columns):
    renderer, lines = IncrementalRenderer(), []
    for delta in deltas:
        renderer.append_text(delta)
        lines += renderer.render_frame(columns, 10).finished_lines
    output = re.sub(r"\x1b\[[\d;]*m", "", "".join(lines + renderer.flush_pending(columns)))
    assert sorted(filter(str.isalnum, output)) == sorted(filter(str.isalnum, "".join(deltas)))


def render_plain_text(source, columns=60):
    renderer = IncrementalRenderer()
    renderer.append_text(source)
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(renderer.flush_pending(columns)))


@pytest.mark.parametrize(
    "source",
    [
        r"C:\Users\me\.ssh\config, \\server\_data and C:\temp\*.txt",
        r"^\d+\.\d+$ or [a-z]*[0-9]*x or (a+b)*(c+d)*(e+f)",
        r"\(S = \{x\}\), $a*b*c$ and \hat{x}_{i} + \hat{y}_{j}",
        "x**2 + y**2 in *.py and lib/*",
        "$$\nf(x)\n=\n- 3x\n* 2\n$$",
        "- old\n+ new",
        '{\n  "a": "say \\"hi\\""\n}',
        "handlers[i](event)",
        ">= 10\n>>> print()",
        "| a |\n|---|\n| `||` |",
        "1. a\n   - b\n\n     more\n\n   - c",
        "https://a.example/" + "long/" * 30,
    ],
)
def test_text_resembling_markup_is_rendered_verbatim(source):
    assert render_plain_text(source) == source


def test_markup_delimiters_are_removed():
    source = "* (**a**), *b*, ~~c~~, $5 or **$6**, **重要\uff1a**这是"
    assert render_plain_text(source) == "• (a), b, c, $5 or $6, 重要\uff1a这是"
