"""Builders for MCP server configurations and for responses with tool calls."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.streams import make_chat_stream

SUPPORT_DIRECTORY = Path(__file__).parent
MCP_BEARER_TOKEN = "tok-0123456789-for-mcp"  # required by mcp_sdk_server.py


def make_plain_server_config(*modes, **fields):
    return {
        "command": sys.executable,
        "args": [str(SUPPORT_DIRECTORY / "mcp_plain_server.py"), *modes],
        **fields,
    }


def make_installed_server_config(program, *arguments):
    """Return the configuration for `program`, installed in this venv by pip or `npm --prefix`."""
    directories = [Path(sys.executable).parent, Path(sys.prefix, "node_modules", ".bin")]
    path = shutil.which(program, path=os.pathsep.join([*map(str, directories), os.environ["PATH"]]))
    if not path:
        pytest.skip(f"{program} is not installed")
    return {"command": path, "args": list(arguments)}


def make_tool_call_stream(*calls):
    """Return a chat stream with `calls`, each a `(name, arguments)` pair."""
    numbered = enumerate(calls, 1)
    return make_chat_stream(
        calls=[(f"call_{n}", name, json.dumps(values)) for n, (name, values) in numbered]
    )


def get_declared_tool_names(server):
    return [tool["function"]["name"] for tool in server.requests[0].body["tools"]]


def get_tool_results(server):
    """Return the content of each tool message in the last request to `server`."""
    return [message["content"] for message in server.body["messages"] if message["role"] == "tool"]
