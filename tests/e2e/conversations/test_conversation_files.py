"""Named conversations, and the `conversations` command."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import make_rlimit_setter
from tests.support.streams import echo_prompt, make_chat_stream


def read_message_contents(shannon, name="talk"):
    messages = shannon("conversations", "show", name, "--json").json
    return [message["content"] for message in messages]


def test_log_none_and_dry_run_create_no_files(shannon, server):
    server.set_responses(echo_prompt)
    assert shannon("ask", "--log", "none", "a").exit_code == ExitStatus.COMPLETE
    assert shannon("ask", "--dry-run", "-c", "talk", "a").exit_code == ExitStatus.COMPLETE
    assert not list(shannon.home.iterdir())


@pytest.mark.posix
def test_named_conversation_can_be_resumed_listed_shown_and_removed(shannon, server):
    server.set_responses(echo_prompt)
    shannon("ask", "-c", "talk", "-s", "be brief", "a")
    shannon("ask", "-c", "talk", "b")
    sent_contents = [message["content"] for message in server.body["messages"]]
    assert sent_contents == ["be brief", "a", "re: a", "b"]
    file = shannon.get_conversation_path("talk")
    assert file.stat().st_mode & 0o777 == 0o600
    assert file.parent.stat().st_mode & 0o777 == 0o700
    assert shannon("conversations", "list").stdout == "talk\n"
    transcript = shannon("conversations", "show", "talk").stdout
    assert transcript.endswith("[user]\nb\n\n[assistant]\nre: b\n")
    assert shannon("conversations", "rm", "talk").exit_code == ExitStatus.COMPLETE
    assert shannon("conversations", "show", "talk").exit_code == ExitStatus.USAGE


def test_only_complete_responses_are_stored(shannon, server):
    server.set_responses(
        echo_prompt, make_chat_stream("par")[:-1], make_chat_stream("par", finish_reason="length")
    )
    assert shannon("ask", "-c", "talk", "a").exit_code == ExitStatus.COMPLETE
    assert shannon("ask", "-c", "talk", "b").exit_code == ExitStatus.INCOMPLETE
    assert shannon("ask", "-c", "talk", "c").exit_code == ExitStatus.TRUNCATED
    assert read_message_contents(shannon) == ["a", "re: a"]


@pytest.mark.parametrize("name", ["../x", "/tmp/x", "a/b", ".", "..", "", "a\nb", "x" * 300])
def test_invalid_conversation_name_is_usage_error(shannon, server, name):
    assert shannon("ask", "-c", name, "hi").exit_code == ExitStatus.USAGE
    assert shannon("conversations", "rm", name).exit_code == ExitStatus.USAGE
    assert not server.requests


def test_partial_last_line_is_discarded(shannon, server):
    server.set_responses(echo_prompt)
    shannon("ask", "-c", "talk", "a")
    file = shannon.get_conversation_path("talk")
    file.write_bytes(file.read_bytes() + file.read_bytes()[:40])
    shannon("ask", "-c", "talk", "b")
    assert read_message_contents(shannon) == ["a", "re: a", "b", "re: b"]


def test_full_disk_preserves_earlier_turns_and_prints_response(shannon, server):
    server.set_responses(echo_prompt, make_chat_stream("x" * 2000))
    shannon("ask", "-c", "talk", "a")
    result = shannon(
        "ask", "-c", "talk", "--atomic", "b", preexec_fn=make_rlimit_setter("FSIZE", 1000)
    )
    assert result.exit_code == ExitStatus.LOCAL
    assert len(result.stdout) == 2001
    assert read_message_contents(shannon) == ["a", "re: a"]


def test_parallel_runs_store_every_turn(shannon, server):
    server.set_responses(lambda request: [0.05, *echo_prompt(request)])
    processes = [shannon.start_process("ask", "-c", "talk", prompt) for prompt in "abcdef"]
    exit_codes = [shannon.wait_for_result(process).exit_code for process in processes]
    assert exit_codes == [ExitStatus.COMPLETE] * 6
    texts = read_message_contents(shannon)
    turns = sorted(zip(texts[::2], texts[1::2], strict=True))
    assert turns == [(prompt, f"re: {prompt}") for prompt in "abcdef"]


def test_format_version_1_opens_and_newer_version_is_rejected(shannon):
    turn = '"messages":[{"role":"user","content":"a"},{"role":"assistant","content":"b"}]}\n'
    shannon.write_file(shannon.get_conversation_path("old"), '{"version":1,"system":"s",' + turn)
    shannon.write_file(shannon.get_conversation_path("new"), '{"version":2,' + turn)
    assert read_message_contents(shannon, "old") == ["s", "a", "b"]
    assert "newer shannon" in shannon("ask", "-c", "new", "hi").stderr


def test_initial_messages_are_added_once(shannon, server):
    server.set_responses(echo_prompt)
    shannon.write_file("messages.json", [{"role": "system", "content": "be"}])
    for prompt in "ab":
        shannon("ask", "-c", "talk", "--messages", "messages.json", prompt)
    assert read_message_contents(shannon) == ["be", "a", "re: a", "b", "re: b"]


def test_file_with_invalid_name_is_not_listed(shannon):
    for name in ("a (copy)", "b"):
        shannon.write_file(shannon.get_conversation_path(name), "")
    assert shannon("conversations", "list", "--json").json["name"] == "b"
