"""The interactive `chat` loop."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import echo_prompt, make_chat_stream, make_text_chunk
from tests.support.terminal import Terminal

termios = pytest.importorskip("termios")


class ChatTerminal(Terminal):
    def wait_for_prompt(self):
        """Wait until the line editor has put the terminal in raw mode and shows an empty prompt."""
        for _ in range(600):
            is_raw_mode = not termios.tcgetattr(self.fd)[3] & termios.ICANON
            if is_raw_mode and self.text.endswith("\n>"):
                return self
            assert self.read_output(), self.text
        raise AssertionError(self.text)

    def submit_line(self, keys, expected_text):
        """Send `keys` and Enter, and wait for one more occurrence of `expected_text`."""
        expected_count = self.wait_for_prompt().text.count(expected_text) + 1
        self.send_keys(keys + "\r")
        self.wait_for_text(expected_text, expected_count)

    def exit_chat(self):
        self.wait_for_prompt().send_keys("\x04")
        assert self.wait_for_exit() == ExitStatus.COMPLETE


@pytest.fixture(autouse=True)
def echo_responses(server):
    server.set_responses(echo_prompt)


def get_message_contents(server):
    return [message["content"] for message in server.body["messages"]]


def test_line_editing_history_and_paste_produce_expected_prompts(shannon, server):
    terminal = ChatTerminal(shannon, "chat")
    terminal.submit_line("ne\x01o", "re: one")
    terminal.submit_line("\x1b[A more", "re: one more")
    terminal.submit_line("\x1b[200~first\nsecond\x1b[201~", "re: first")
    terminal.exit_chat()
    assert get_message_contents(server)[::2] == ["one", "one more", "first\nsecond"]
    assert shannon("conversations", "list").stdout == ""


def test_model_retry_help_and_save_commands_update_session(shannon, server):
    server.set_responses(make_chat_stream("poor"), echo_prompt)
    terminal = ChatTerminal(shannon, "chat", "-s", "be")
    terminal.submit_line("a", "poor")
    terminal.submit_line("/model other", "The model is other")
    terminal.submit_line("/retry", "re: a")
    assert server.body["model"] == "other"
    assert get_message_contents(server) == ["be", "a"]
    terminal.submit_line("/hlep", "Did you mean /help?")
    terminal.submit_line("/help", "Alt-Enter")
    terminal.submit_line("/save talk", "Saved as talk")
    terminal.submit_line("b", "re: b")
    terminal.exit_chat()
    shannon("ask", "-c", "talk", "c")
    assert get_message_contents(server) == ["be", "a", "re: a", "b", "re: b", "c"]


def test_named_chat_continues_conversation_from_ask(shannon, server):
    server.set_responses(make_chat_stream("poor"), echo_prompt)
    shannon("ask", "-c", "talk", "a")
    terminal = ChatTerminal(shannon, "chat", "talk")
    terminal.submit_line("/retry", "re: a")
    terminal.exit_chat()
    shannon("ask", "-c", "talk", "b")
    assert get_message_contents(server) == ["a", "re: a", "b"]


def test_interrupted_response_is_stored_as_incomplete(shannon, server):
    server.set_responses([make_text_chunk("partial text"), 600], echo_prompt)
    terminal = ChatTerminal(shannon, "chat")
    terminal.submit_line("a", "partial text")
    terminal.send_keys("\x03")
    terminal.submit_line("b", "re: b")
    terminal.submit_line("/save talk", "Saved")
    terminal.exit_chat()
    assert get_message_contents(server) == ["a", "partial text", "b"]
    assert (
        "[assistant (incomplete)]\npartial text" in shannon("conversations", "show", "talk").stdout
    )


def test_chat_without_terminal_is_usage_error(shannon):
    result = shannon("chat")
    assert result.exit_code == ExitStatus.USAGE
    assert "ask -c" in result.stderr


def test_undo_system_and_file_commands_change_next_request_and_cost_prints_usage(shannon, server):
    shannon.write_file("notes.txt", "NOTES")
    terminal = ChatTerminal(shannon, "chat", "talk")
    terminal.submit_line("a", "re: a")
    terminal.submit_line("wedge", "re: wedge")
    terminal.submit_line("/undo", "The last prompt is removed")
    terminal.submit_line("/system be", "The system prompt is: be")
    terminal.submit_line("/file notes.txt", "1 file")
    terminal.submit_line("b", "re: b")
    terminal.submit_line("/cost", "3 requests: 30 tokens in")
    terminal.exit_chat()
    shannon("ask", "-c", "talk", "c")
    contents = get_message_contents(server)
    assert contents[:4] == ["be", "a", "re: a", 'b\n\n<file name="notes.txt">\nNOTES\n</file>']
    assert len(contents) == 6


def test_truncation_hint_omits_options_unavailable_in_chat(shannon, server):
    server.set_responses(make_chat_stream("par", finish_reason="length"))
    terminal = ChatTerminal(shannon, "chat")
    terminal.submit_line("a", "--max-tokens")
    terminal.exit_chat()
    assert "--allow-truncated" not in terminal.text


def test_continue_flag_resumes_last_request_of_terminal(shannon, server):
    terminal = ChatTerminal(
        shannon, "-c", "shannon ask a; shannon chat --continue", program=["bash"]
    )
    terminal.submit_line("b", "re: b")
    terminal.exit_chat()
    assert get_message_contents(server) == ["a", "re: a", "b"]
