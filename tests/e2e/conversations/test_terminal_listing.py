"""Output of `conversations list` on a terminal."""

import re

from tests.support.streams import echo_prompt
from tests.support.terminal import Terminal


def test_list_on_terminal_shows_time_model_and_first_line(shannon, server):
    server.set_responses(echo_prompt)
    shannon("ask", "-c", "talk", "-m", "small", "First line\nsecond")
    terminal = Terminal(shannon, "conversations", "list")
    terminal.wait_for_exit()
    assert re.fullmatch(r"talk +[\d-]{10} [\d:]{5} +small +First line", terminal.text)
