"""API key sources and redaction. `ShannonRunner` asserts that no output contains `API_KEY`."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import API_KEY
from tests.support.routing import NO_API_KEY_ENV, get_sent_api_key
from tests.support.server import ScriptedResponse, make_error_response
from tests.support.streams import make_chat_stream, make_error_event


@pytest.fixture(autouse=True)
def default_responses(server, other_server):
    server.set_responses(make_chat_stream("ok"))
    other_server.set_responses(make_chat_stream("ok"))


@pytest.mark.parametrize(
    ("args", "env", "expected"),
    [
        ("", {}, API_KEY),
        ("", {"SHANNON_API_KEY": f" {API_KEY}\n"}, API_KEY),
        ("", NO_API_KEY_ENV | {"SHANNON_API_KEY_FILE": "key"}, "from-file"),
        ("--key-file key", {}, "from-file"),
        ("--key-env OTHER", {"OTHER": "from-other"}, "from-other"),
        ("", NO_API_KEY_ENV, None),
    ],
)
def test_api_key_is_read_from_selected_source(shannon, server, args, env, expected):
    shannon.write_file("key", "\ufefffrom-file\r\n")
    shannon.write_file(shannon.home / ".netrc", "machine 127.0.0.1 login a password b")
    assert shannon("ask", *args.split(), "hi", env=env).exit_code == ExitStatus.COMPLETE
    assert get_sent_api_key(server) == expected


def test_other_server_receives_no_api_key_and_hint_explains_why(shannon, other_server):
    other_server.set_responses(make_error_response(401))
    result = shannon("ask", "--base-url", other_server.url, "hi")
    assert result.exit_code == ExitStatus.UNAUTHORIZED
    assert get_sent_api_key(other_server) is None
    assert "only to the server it was configured for" in result.stderr


@pytest.mark.posix
def test_configured_key_is_scoped_to_base_url_of_same_source(shannon, server, other_server):
    shannon.write_config(f"""
        key_command = "echo for-the-default-server"
        [profiles.other]
        base_url = "{other_server.url}"
        key_command = ["printf", "from-manager\\\\nnotes"]
        [profiles.bare]
        key_env = "HOME"
    """)
    shannon("ask", "-p", "other", "hi")
    assert get_sent_api_key(other_server) == "from-manager"
    for flags in (("-p", "other", "--base-url", server.url), ("-p", "bare"), ()):
        assert shannon("ask", *flags, "hi", env=NO_API_KEY_ENV).exit_code == ExitStatus.COMPLETE
        assert get_sent_api_key(server) is None


def test_missing_key_for_default_server_sends_no_request(shannon, server):
    env = NO_API_KEY_ENV | {"SHANNON_BASE_URL": "", "https_proxy": server.origin}
    result = shannon("ask", "--json", "hi", env=env)
    assert result.exit_code == ExitStatus.UNAUTHORIZED
    assert result.json["status"] == "unauthorized"
    assert server.connection_count == 0
    assert len(result.stderr.splitlines()) == 3
    assert "shannon login" in result.stderr


@pytest.mark.parametrize(
    "response",
    [
        make_error_response(401, f"bad key {API_KEY}", code=API_KEY),
        make_error_response(401, "x" * 485 + API_KEY),
        ScriptedResponse([API_KEY.encode()], 500),
        ScriptedResponse([], 302, {"Location": f"/?key={API_KEY}"}),
        [make_error_event(message=API_KEY)[:40], 0.05, make_error_event(message=API_KEY)[40:]],
        [f"<p>{API_KEY}</p>".encode()],
        [f"data: {{{API_KEY}\n".encode()],
    ],
)
def test_api_key_echoed_by_server_is_redacted(shannon, server, response):
    server.set_responses(response)
    result = shannon("ask", "--json", "--retries", 0, "--record", "raw", "hi")
    assert "[key]" in result.stderr
    assert API_KEY[:12] not in result.stderr + result.stdout + shannon.read_file("raw")


@pytest.mark.parametrize(
    ("args", "env"),
    [
        (["ask", "--key-env", API_KEY, "hi"], {}),
        (["ask", "--key-file", API_KEY, "hi"], {}),
        (["ask", f"--api-key={API_KEY}", "hi"], {}),
        (["ask", "--base-url", f"http://me:{API_KEY}@127.0.0.1", "hi"], {}),
        (["login", API_KEY], {}),
        (["ask", "--api", API_KEY], {}),
        ([API_KEY], {}),
        (["ask", "hi"], {"SHANNON_API_KEY": f"{API_KEY}\nX-Injected: 1"}),
    ],
)
def test_misplaced_api_key_is_not_printed(shannon, server, args, env):
    assert shannon(*args, env=env).exit_code == ExitStatus.USAGE
    assert server.requests == []
