"""Conversations, the log and stored API keys on every platform."""

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.streams import echo_prompt


def test_conversation_is_continued_and_removed(shannon, server):
    server.set_responses(echo_prompt)
    shannon("ask", "-c", "trip", "é")
    shannon("ask", "-c", "trip", "b")
    assert [message["content"] for message in server.body["messages"]] == ["é", "re: é", "b"]
    assert shannon("conversations", "rm", "trip").exit_code == ExitStatus.COMPLETE
    assert list(shannon.get_conversation_path("trip").parent.iterdir()) == []


def test_log_counts_requests_and_is_cleared(shannon, server):
    server.set_responses(echo_prompt)
    shannon("ask", "a")
    shannon("batch", input="b\nc\n")
    assert shannon("usage", "--json").json["requests"] == 3
    assert shannon("log", "clear").exit_code == ExitStatus.COMPLETE
    assert shannon("log", "--json").json_lines == []


def test_stored_api_key_is_sent(shannon, server):
    server.set_responses(echo_prompt)
    no_key = {"SHANNON_API_KEY": None}
    for key in ("sk-the-first-of-two-keys", API_KEY):
        assert shannon("login", input=f"{key}\r\n", env=no_key).exit_code == ExitStatus.COMPLETE
    assert shannon("ask", "hi", env=no_key).exit_code == ExitStatus.COMPLETE
    assert server.requests[-1].headers["Authorization"] == f"Bearer {API_KEY}"
