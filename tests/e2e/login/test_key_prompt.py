"""The interactive API key prompt of `login`."""

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.terminal import Terminal


def test_typed_api_key_is_not_echoed(shannon):
    terminal = Terminal(shannon, "login").wait_for_text("Key for")
    terminal.send_keys(API_KEY + "\n")
    assert terminal.wait_for_exit() == ExitStatus.COMPLETE
    assert API_KEY not in terminal.text
    assert "is stored" in terminal.text
