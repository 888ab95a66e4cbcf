"""Verification of an API key that is typed at a terminal."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.routing import OTHER_API_KEY, get_sent_api_key
from tests.support.server import make_error_response
from tests.support.streams import echo_prompt
from tests.support.terminal import Terminal


@pytest.mark.parametrize(
    ("response", "expected_status"),
    [
        (make_error_response(401), ExitStatus.UNAUTHORIZED),
        ([b'{"data": []}'], ExitStatus.COMPLETE),
        (make_error_response(404), ExitStatus.COMPLETE),
    ],
)
def test_login_verifies_typed_key_before_storing(shannon, other_server, response, expected_status):
    shannon.write_config(f'providers.other.base_url = "{other_server.url}"')
    other_server.set_responses(response, echo_prompt)
    terminal = Terminal(shannon, "login", "other").wait_for_text("Key for")
    terminal.send_keys(OTHER_API_KEY + "\n")
    assert terminal.wait_for_exit() == expected_status
    assert get_sent_api_key(other_server) == OTHER_API_KEY
    shannon("ask", "-m", "m@other", "hi")
    assert get_sent_api_key(other_server) == (None if expected_status else OTHER_API_KEY)
