"""Access to the files that released versions wrote. See tests/devtools/stored_fixtures.py."""

import json
import shutil

from tests.support.command import REPOSITORY_ROOT
from tests.support.streams import make_chat_stream

FIXTURE_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures/stored"
VERSIONS = ["0.1.0", "0.2.0"]
BASE_URL = "http://models.test/v1"
NEW_ANSWER = "new answer"


def install_release_files(shannon, server, version):
    """Copy the inputs and the configuration, and make `server` the proxy for `.test` hosts."""
    directory = FIXTURE_DIRECTORY / version
    shutil.copytree(directory / "inputs", shannon.cwd, dirs_exist_ok=True)
    if (directory / "config.toml").exists():
        shannon.write_config((directory / "config.toml").read_bytes())
    shannon.env |= {
        "SHANNON_BASE_URL": BASE_URL,
        "SHANNON_API_KEY": None,
        "http_proxy": server.origin,
    }
    server.set_responses(make_chat_stream(NEW_ANSWER))
    return directory


def read_commands(version, section):
    return json.loads((FIXTURE_DIRECTORY / version / "commands.json").read_bytes())[section]


def read_json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def get_message_contents(request):
    return [message["content"] for message in request.body["messages"]]
