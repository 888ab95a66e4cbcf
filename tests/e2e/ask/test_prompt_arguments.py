"""Parsing of prompt arguments, and rejection of ambiguous command lines."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.streams import echo_prompt, make_chat_stream


@pytest.fixture(autouse=True)
def echo_responses(server):
    server.set_responses(echo_prompt)


def get_message_contents(body):
    return [message["content"] for message in body["messages"]]


@pytest.mark.parametrize(
    "args",
    [
        ["what", "does", "sort", "-o", "notes.txt", "do"],
        ["what", "is", "sort", "-o", "notes.txt"],
        ["what", "is", "sort", "-qo", "notes.txt"],
        ["what", "is", "x", "--record=notes.txt"],
        ["what", "does", "grep", "-n", "do"],
        ["-o or -O, which?"],
        ["-of what use?"],
        ["--output means what?"],
        ["-rf means what?"],
    ],
)
def test_option_inside_unquoted_prompt_is_rejected(shannon, server, args):
    shannon.write_file("notes.txt", "mine")
    result = shannon("ask", *args, input="piped")
    assert result.exit_code == ExitStatus.USAGE
    assert server.requests == []
    assert "quotes" in result.stderr
    assert shannon.list_files() == ["notes.txt"]
    assert shannon.read_file("notes.txt") == "mine"


@pytest.mark.parametrize(
    ("args", "prompt"),
    [
        (["-o", "out", "two", "words"], "two words"),
        (["two words", "-o", "out"], "two words"),
        (["two", "words", "-q", "-m", "-o"], "two words"),
        (["-sbe brief", "--system=be very brief", "hi"], "hi"),
        (["--", "what", "is", "-o", "x"], "what is -o x"),
    ],
)
def test_options_before_or_after_prompt_are_accepted(shannon, server, args, prompt):
    assert shannon("ask", *args).exit_code == ExitStatus.COMPLETE
    assert server.prompts == [prompt]


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["-f", "a.py", "b.py", "Review"], "-f 'src/*.py'"),
        (["Review", "-f", "a.py", "b.py"], "-f 'src/*.py'"),
        (["-t", "a.py", "hi"], "--template-file"),
        (["-s", "a.py", "hi"], "--system-file"),
        (["-t", "", "hi"], "empty"),
        (["--system-file", "empty", "hi"], "empty"),
        (["--template-file", "empty", "hi"], "empty"),
    ],
)
def test_misplaced_file_name_or_empty_text_is_rejected(shannon, server, args, expected_message):
    for name, content in (("a.py", "a"), ("b.py", "b"), ("empty", "\n")):
        shannon.write_file(name, content)
    result = shannon("ask", *args)
    assert result.exit_code == ExitStatus.USAGE
    assert server.requests == []
    assert expected_message in result.stderr


def test_template_file_supports_escaped_braces(shannon, server):
    shannon.write_file("prompt.txt", "Keep \\{{name}} in {{input}}\r\n")
    shannon("ask", "--template-file", "prompt.txt", "this")
    assert server.prompts == ["Keep {{name}} in this"]


def test_tools_files_are_merged_by_tool_name(shannon):
    for name, tools in (("a", "fg"), ("b", "gh")):
        definitions = [{"function": {"name": tool, "description": name}} for tool in tools]
        shannon.write_file(name, definitions)
    body = shannon("ask", "--dry-run", "--tools", "a", "--tools", "b", "hi").json
    functions = [list(tool["function"].values()) for tool in body["tools"]]
    assert functions == [["f", "a"], ["g", "b"], ["h", "b"]]


def test_initial_messages_are_added_to_conversation_once(shannon, server):
    shannon.write_file("rules.json", [{"role": "user", "content": "rules"}])
    shannon("ask", "-c", "talk", "a")
    for prompt in "bc":
        shannon("ask", "-c", "talk", "--messages", "rules.json", prompt)
    assert get_message_contents(server.body) == ["a", "re: a", "rules", "b", "re: b", "c"]


def test_directory_from_unquoted_glob_is_rejected(shannon, server):
    shannon.write_file("src/a.py", "a")
    shannon.write_file("src/b/c.py", "c")
    assert shannon("ask", "-f", "src/a.py", "src/b", "Review this").exit_code == ExitStatus.USAGE
    assert not server.requests


@pytest.mark.parametrize("requests_tags", [True, False])
def test_reasoning_tags_are_output_only_if_prompt_requests_them(shannon, server, requests_tags):
    server.set_responses(make_chat_stream("<reasoning>", "why</reasoning>", "so"))
    result = shannon("ask", "Explain in <reasoning> tags" if requests_tags else "Explain")
    assert result.stdout == ("<reasoning>why</reasoning>so\n" if requests_tags else "so\n")
