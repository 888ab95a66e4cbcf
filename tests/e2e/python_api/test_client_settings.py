"""How a `Client` combines its settings with those of a call, the environment and the file."""

import pytest

from shannon_cli import Client, ExitStatus, ShannonError
from tests.support.command import API_KEY
from tests.support.streams import make_chat_stream

CLIENT_KEY = "sk-client-0123456789abcdefgh"

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture(autouse=True)
def _set_responses(server, other_server):
    server.set_responses(make_chat_stream('{"a": 1}'))
    other_server.set_responses(make_chat_stream('{"a": 1}'))


def test_call_overrides_client_which_overrides_the_file(shannon, server):
    shannon.write_config('temperature = 0.1\nmax_tokens = 1\nsystem = "file"\n')
    with Client(max_tokens=2, system="client") as client:
        client.send_prompt("hi", system="call")
    assert server.body["temperature"] == 0.1
    assert server.body["max_tokens"] == 2
    assert server.body["messages"][0]["content"] == "call"
    assert server.requests[0].headers["Authorization"] == f"Bearer {API_KEY}"


def test_profile_is_loaded_from_the_file(client, shannon, server):
    shannon.write_config('[profiles.short]\ntemplate = "Briefly: {{input}}"\n')
    client.send_prompt("hi", profile="short")
    assert server.prompts == ["Briefly: hi"]


def test_none_unsets_a_setting_of_the_client(server):
    with Client(schema={"type": "object"}) as client:
        results = [client.send_prompt("hi"), client.send_prompt("hi", schema=None)]
    assert [result.data for result in results] == [{"a": 1}, None]


def test_mapping_settings_of_call_and_client_are_merged_by_key(server):
    with Client(set={"top_k": 1, "seed": 1}) as client:
        client.send_prompt("hi", set={"seed": 2})
    assert server.body["top_k"] == 1
    assert server.body["seed"] == 2


@pytest.mark.parametrize("selects_by_provider", [False, True])
def test_client_api_key_is_not_sent_when_call_selects_another_server(
    shannon, server, other_server, monkeypatch, selects_by_provider
):
    monkeypatch.setenv("CLIENT_KEY", CLIENT_KEY)
    shannon.write_config(f'[providers.other]\nbase_url = "{other_server.url}"\n')
    target = {"model": "m@other"} if selects_by_provider else {"base_url": other_server.url}
    with Client(base_url=server.url, key_env="CLIENT_KEY") as client:
        client.send_prompt("hi", model="another-model")
        client.send_prompt("hi", **target)
    assert server.requests[0].headers["Authorization"] == f"Bearer {CLIENT_KEY}"
    assert "Authorization" not in other_server.requests[0].headers


@pytest.mark.posix
def test_key_command_runs_once_for_a_client(shannon, server):
    with Client(key_command=f"echo run >> runs.txt; echo {CLIENT_KEY}") as client:
        client.send_prompt("one")
        client.send_prompt("two")
    assert shannon.read_file("runs.txt") == "run\n"
    assert server.requests[1].headers["Authorization"] == f"Bearer {CLIENT_KEY}"


def test_changed_key_is_used_by_the_next_call(client, server, monkeypatch):
    client.send_prompt("one")
    monkeypatch.setenv("SHANNON_API_KEY", CLIENT_KEY)
    client.send_prompt("two")
    assert server.requests[1].headers["Authorization"] == f"Bearer {CLIENT_KEY}"


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"modle": "m"}, "unknown setting modle"),
        ({"api_key": CLIENT_KEY}, "unknown setting api_key"),
        ({"retries": -1}, "retries must be an integer from 0 to 1,000, not -1"),
        ({"cache": "yes"}, "cache must be true or false, not 'yes'"),
        ({"messages": [{"role": "user"}]}, "messages must be a file name"),
        ({"schema": "a", "extract": True}, "schema and extract cannot be used together"),
    ],
)
def test_invalid_setting_is_rejected_by_the_constructor(settings, expected_message):
    with pytest.raises(ShannonError, match=expected_message) as raised:
        Client(**settings)
    assert raised.value.exit_status == ExitStatus.USAGE


@pytest.mark.parametrize("settings", [{"pack": 5}, {"output": "a.txt"}, {"dry_run": True}])
def test_setting_unsupported_by_send_prompt_sends_no_request(client, server, settings):
    with pytest.raises(ShannonError, match=next(iter(settings))):
        client.send_prompt("hi", **settings)
    assert server.requests == []
