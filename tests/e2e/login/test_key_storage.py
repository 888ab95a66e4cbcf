"""Storing and deleting an API key with `shannon login`."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.routing import NO_API_KEY_ENV, get_sent_api_key
from tests.support.streams import make_chat_stream


@pytest.fixture(autouse=True)
def default_responses(server, other_server):
    server.set_responses(make_chat_stream("ok"))
    other_server.set_responses(make_chat_stream("ok"))


@pytest.mark.posix
def test_login_stores_key_for_one_server_and_forget_deletes_it(shannon, server, other_server):
    assert (
        shannon("login", input=API_KEY + "\n", env=NO_API_KEY_ENV).exit_code == ExitStatus.COMPLETE
    )
    assert (shannon.home / ".local/share/shannon/keys.json").stat().st_mode & 0o777 == 0o600
    shannon("ask", "hi", env=NO_API_KEY_ENV)
    shannon("ask", "--base-url", other_server.url, "hi", env=NO_API_KEY_ENV)
    assert get_sent_api_key(server) == API_KEY
    assert get_sent_api_key(other_server) is None
    assert "shannon login" in shannon("config", env=NO_API_KEY_ENV).stdout
    shannon("login", "--forget")
    shannon("ask", "hi", env=NO_API_KEY_ENV)
    assert get_sent_api_key(server) is None
