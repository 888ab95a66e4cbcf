"""How options, stdin and files determine the request body."""

import subprocess

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import find_closed_port
from tests.support.streams import APIS, STREAM_BUILDERS, WEATHER_CALL, make_chat_stream

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def test_dry_run_prints_minimal_body_without_api_key(shannon):
    env = {"SHANNON_BASE_URL": "", "SHANNON_API_KEY": ""}
    env["https_proxy"] = f"http://127.0.0.1:{find_closed_port()}"
    assert shannon("ask", "--dry-run", "two", "words", env=env).json == {
        "model": "shannon-3",
        "messages": [{"role": "user", "content": "two words"}],
        "stream": True,
    }


def test_options_are_sent_in_request_body(shannon, server):
    server.set_responses(make_chat_stream(calls=[WEATHER_CALL]))
    tool = shannon.write_tools_file("true")
    flags = "-s be -m any --max-tokens 5 --temperature 0 --reasoning-effort off --web-search"
    flags += f" --tools tools.json --tool-choice get_weather --set seed={2**70} --set user=a=b"
    result = shannon("ask", *flags.split(), "--set", 'stop=["x"]', "hi")
    assert result.exit_code == ExitStatus.COMPLETE
    assert server.requests[0].path == "/v1/chat/completions"
    assert server.body == {
        "model": "any",
        "messages": [{"role": "system", "content": "be"}, {"role": "user", "content": "hi"}],
        "max_tokens": 5,
        "temperature": 0,
        "reasoning_effort": "off",
        "web_search": True,
        "tools": [tool],
        "tool_choice": {"type": "function", "function": {"name": "get_weather"}},
        "seed": 2**70,
        "user": "a=b",
        "stop": ["x"],
        "stream_options": {"include_usage": True},
        "stream": True,
    }


def test_no_stream_options_omits_field(shannon):
    assert "stream_options" not in shannon("ask", "--dry-run", "--no-stream-options", "hi").json


@pytest.mark.parametrize(
    ("args", "stdin", "expected"),
    [
        (["Why?"], "log\n", "Why?\n\nlog\n"),
        ([], "  log\r\n", "  log\r\n"),
        (["Why?"], "", "Why?"),
        (["-n", "Why?"], "log", "Why?"),
        ([], b"\xef\xbb\xbf\x1b[31mcaf\xc3\xa9 \xff \xe2\x9c\x85", "\x1b[31mcafé \ufffd ✅"),
        ([], "a log line\n" * 20 + "\0", "a log line\n" * 20 + "\0"),
        (["caf\udce9"], "", "caf\ufffd"),
        (["-t", "{{ lang }}: {{input}}", "--var", "lang=fr"], "{{lang}}", "fr: {{lang}}"),
        (["-t", 'Like {{"a":1}}', "words"], "", 'Like {{"a":1}}\n\nwords'),
    ],
)
def test_prompt_combines_arguments_stdin_and_template(shannon, args, stdin, expected):
    body = shannon("ask", "--dry-run", *args, input=stdin).json
    assert body["messages"][-1]["content"] == expected


@pytest.mark.parametrize(
    ("args", "stdin", "expected_message"),
    [
        ("", "", "no prompt"),
        ("", " \n", "no prompt"),
        ("--require-stdin hi", "\n", "stdin is empty"),
        ("hi", PNG, "binary"),
        ("hi", bytes(range(128, 256)), "binary"),
        ("-f /dev/zero hi", "", "64 MiB"),
        ("-f missing hi", "", "missing"),
        ("-f binary hi", "", "not text"),
        ("--tools text hi", "", "not valid JSON"),
        ("--messages list hi", "", "message 1"),
        ("--tools list hi", "", "tool 1"),
        ("--tool-choice nope hi", "", "--tool-choice"),
        ("--run-tools hi", "", "--tools"),
        ("--set stream=false hi", "", "stream"),
        ("--set novalue hi", "", "NAME=VALUE"),
        ("--json --events hi", "", "together"),
        ("--temperature nan hi", "", "nan"),
        ("--timeout inf hi", "", "--timeout"),
        ("--base-url localhost:80 hi", "", "base URL"),
        ("-t {{nothing}} hi", "", "{{nothing}}"),
        ("--jsno hi", "", "--json"),
    ],
)
def test_invalid_input_sends_no_request(shannon, server, args, stdin, expected_message):
    shannon.write_file("binary", b"PK\3\4\0\0")
    shannon.write_file("text", "words")
    shannon.write_file("list", [{"content": "no role"}])
    result = shannon("ask", *args.split(), input=stdin)
    assert result.exit_code == ExitStatus.USAGE
    assert result.stdout == ""
    assert server.connection_count == 0
    assert expected_message in result.stderr


def test_unbounded_stdin_exceeds_size_limit(shannon):
    result = shannon.run_shell("yes | shannon ask hi")
    assert result.exit_code == ExitStatus.USAGE
    assert "64 MiB" in result.stderr


def test_slow_stdin_prints_notice_and_is_read_to_eof(shannon, server):
    server.set_responses(make_chat_stream("ok"))
    process = shannon.start_process("ask", "hi", stdin=subprocess.PIPE, bufsize=0)
    assert b"waiting for stdin" in process.stderr.readline()
    result = shannon.wait_for_result(process, "late")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stderr == ""
    assert server.prompts == ["hi\n\nlate"]


def test_no_stdin_option_leaves_stdin_unread(shannon, server):
    server.set_responses(make_chat_stream("ok"))
    shannon.run_shell('while read -r line; do shannon ask -n "$line"; done', input="a\nb\n")
    assert server.prompts == ["a", "b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_file_encoding_is_detected(shannon, encoding):
    shannon.write_file("a.txt", "café €5\n".encode(encoding))
    body = shannon("ask", "--dry-run", "-f", "a.txt", "--system-file", "a.txt", "hi").json
    assert [message["content"] for message in body["messages"]] == [
        "café €5\n",
        'hi\n\n<file name="a.txt">\ncafé €5\n</file>',
    ]


def test_messages_file_precedes_prompt_with_image(shannon):
    earlier_messages = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    shannon.write_file("earlier.json", earlier_messages)
    shannon.write_file("picture", PNG)
    body = shannon("ask", "--dry-run", "--messages", "earlier.json", "-f", "picture", "hi").json
    image = {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64,iVBORw0KGgoAAAANSUhEUg=="},
    }
    user_message = {"role": "user", "content": [{"type": "text", "text": "hi"}, image]}
    assert body["messages"] == [*earlier_messages, user_message]


def test_invalid_url_scheme_with_port_is_rejected(shannon, server):
    result = shannon("ask", "--base-url", server.url.replace("http", "htps"), "hi")
    assert result.exit_code == ExitStatus.USAGE
    assert "base URL" in result.stderr
    assert server.connection_count == 0


@pytest.mark.parametrize("api", APIS)
def test_large_input_is_sent_and_stored_unmodified(shannon, server, api):
    text = 'a "quoted" é\n' * 200_000 + "😀"
    shannon.write_file("long", text)
    server.set_responses(STREAM_BUILDERS[api]("ok"))
    flags = ("--api", api, "-c", "talk", "--log", "all", "-f", "long")
    assert shannon("ask", *flags, "Why?", input=text).exit_code == ExitStatus.COMPLETE
    expected = f'Why?\n\n{text}\n\n<file name="long">\n{text}\n</file>'
    assert server.prompts == [expected]
    assert shannon("conversations", "show", "talk", "--json").json[0]["content"] == expected
