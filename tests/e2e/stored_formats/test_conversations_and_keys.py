"""Conversations and API keys that released versions wrote remain usable."""

import json
import shutil

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.e2e.stored_formats.releases import (
    BASE_URL,
    NEW_ANSWER,
    VERSIONS,
    get_message_contents,
    install_release_files,
    read_json_lines,
)
from tests.support.streams import STREAM_BUILDERS

TOOL_RESULT = json.dumps({"id": "call_1", "content": "rainy"})
for_each_version = pytest.mark.parametrize("version", VERSIONS)
for_version_0_2 = pytest.mark.parametrize("version", ["0.2.0"])


@pytest.fixture(autouse=True)
def release_directory(shannon, server, version):
    directory = install_release_files(shannon, server, version)
    conversation_directory = shannon.get_conversation_path("system").parent
    shutil.copytree(directory / "conversations", conversation_directory)
    return directory


@pytest.fixture
def stored_keys(shannon, release_directory):
    path = shannon.home / ".local/share/shannon/keys.json"
    shannon.write_file(path, (release_directory / "keys.json").read_bytes()).chmod(0o600)


def send_tool_result(shannon, name, *options):
    return shannon("ask", "-c", name, "--tool-results", "-", *options, input=TOOL_RESULT)


def get_sent_authorization(shannon, server, base_url):
    shannon("ask", "--base-url", base_url, "--allow-http", "hi")
    return server.requests.pop().headers["Authorization"]


@for_each_version
def test_list_names_every_stored_conversation(shannon, release_directory):
    expected_names = sorted(path.stem for path in release_directory.glob("conversations/*"))
    listing = shannon("conversations", "list", "--json").json_lines
    assert [conversation["name"] for conversation in listing] == expected_names


@for_each_version
@pytest.mark.parametrize(
    ("name", "expected_contents"),
    [
        ("system", ["Be formal.", "one", "stored one", "two", "stored two"]),
        ("keep", ["one", "retried"]),
        ("tools", ["one", None, "sunny", "stored one"]),
    ],
)
class TestMessageHistory:
    def test_show_prints_effective_messages(self, shannon, name, expected_contents):
        messages = shannon("conversations", "show", name, "--json").json
        assert [message["content"] for message in messages] == expected_contents

    def test_continuing_sends_effective_messages(self, shannon, server, name, expected_contents):
        assert shannon("ask", "-c", name, "next").exit_code == ExitStatus.COMPLETE
        assert get_message_contents(server.requests[-1]) == [*expected_contents, "next"]


@for_each_version
def test_continuing_appends_to_stored_lines(shannon):
    path = shannon.get_conversation_path("system")
    stored_bytes = path.read_bytes()
    shannon("ask", "-c", "system", "next")
    assert path.read_bytes().startswith(stored_bytes)
    assert read_json_lines(path)[-1]["messages"][-1]["content"] == NEW_ANSWER


@for_each_version
def test_continuing_uses_stored_model(shannon, server):
    shannon("ask", "-c", "system", "next")
    assert server.body["model"] == "large"


@for_each_version
def test_continuing_sends_stored_image(shannon, server):
    (record,) = read_json_lines(shannon.get_conversation_path("image"))
    shannon("ask", "-c", "image", "next")
    assert server.body["messages"][:-1] == record["messages"]


@for_each_version
def test_result_of_pending_call_is_sent_with_stored_call_and_tools(shannon, server):
    (record,) = read_json_lines(shannon.get_conversation_path("pending"))
    assert send_tool_result(shannon, "pending").exit_code == ExitStatus.COMPLETE
    _, call_message, result_message = server.body["messages"]
    assert call_message["tool_calls"] == record["messages"][1]["tool_calls"]
    assert result_message == {"role": "tool", "tool_call_id": "call_1", "content": "rainy"}
    assert server.body["tools"] == record["tools"]


@for_each_version
@pytest.mark.parametrize("api", ["messages", "responses"])
def test_native_reasoning_is_sent_back_to_its_api(shannon, server, api):
    (record,) = read_json_lines(shannon.get_conversation_path(f"native_{api}"))
    server.set_responses(STREAM_BUILDERS[api](NEW_ANSWER))
    assert send_tool_result(shannon, f"native_{api}", "--api", api).exit_code == ExitStatus.COMPLETE
    items = server.body["input"] if api == "responses" else server.body["messages"][1]["content"]
    assert record["messages"][1]["native"]["items"][0] in items


@for_version_0_2
def test_native_reasoning_is_not_sent_to_another_server(shannon, server):
    server.set_responses(STREAM_BUILDERS["messages"](NEW_ANSWER))
    endpoint = ["--api", "messages", "--base-url", "http://other.test/v1"]
    assert send_tool_result(shannon, "native_messages", *endpoint).exit_code == ExitStatus.COMPLETE
    assert b"SIGNED" not in server.requests[-1].body_bytes


@for_version_0_2
def test_continuing_uses_stored_base_url_and_api(shannon, server):
    server.set_responses(STREAM_BUILDERS["messages"](NEW_ANSWER))
    assert shannon("ask", "-c", "endpoint", "next").exit_code == ExitStatus.COMPLETE
    assert server.requests[-1].path == "http://other.test/v1/messages"


@for_version_0_2
def test_continuing_uses_capabilities_of_stored_provider(shannon, server):
    shannon("ask", "-c", "provider", "--max-tokens", "50", "next")
    assert server.requests[-1].path == "http://work.test/v1/chat/completions"
    assert server.body["max_completion_tokens"] == 50
    assert read_json_lines(shannon.get_conversation_path("provider"))[-1]["provider"] == "work"


@for_version_0_2
def test_show_prints_status_of_truncated_response(shannon):
    assert "truncated" in shannon("conversations", "show", "cut").stdout


@for_version_0_2
def test_continuing_sends_truncated_response(shannon, server):
    shannon("ask", "-c", "cut", "next")
    assert get_message_contents(server.requests[-1]) == ["one", "partial", "next"]


@pytest.mark.usefixtures("stored_keys")
@pytest.mark.parametrize(
    ("version", "base_url", "expected_header"),
    [
        ("0.1.0", BASE_URL, "Bearer fake-key-models"),
        ("0.1.0", "http://models.test/team/v1", "Bearer fake-key-models"),
        ("0.1.0", "http://other.test/v1", "Bearer fake-key-other"),
        ("0.1.0", "http://models.test:81/v1", None),
        ("0.1.0", "http://unknown.test/v1", None),
        ("0.2.0", BASE_URL, "Bearer fake-key-models"),
        ("0.2.0", "http://models.test/team/v1", "Bearer fake-key-team"),
        ("0.2.0", "http://other.test/v1", "Bearer fake-key-other"),
        ("0.2.0", "http://models.test/unknown/v1", None),
        ("0.2.0", "http://unknown.test/v1", None),
    ],
)
def test_stored_key_is_sent_only_to_its_server(shannon, server, base_url, expected_header):
    assert get_sent_authorization(shannon, server, base_url) == expected_header


@for_each_version
@pytest.mark.usefixtures("stored_keys")
def test_login_for_another_base_url_preserves_stored_key(shannon, server):
    new_base_url = "http://models.test/new/v1"
    shannon("login", "--base-url", new_base_url, input="fake-key-new")
    assert get_sent_authorization(shannon, server, new_base_url) == "Bearer fake-key-new"
    assert get_sent_authorization(shannon, server, BASE_URL) == "Bearer fake-key-models"
