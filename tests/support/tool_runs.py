"""Arguments, files and mock responses shared by the tests that run tools."""

import json

from tests.support.server import wait_until
from tests.support.streams import WEATHER_CALL, make_chat_stream
from tests.support.tools import make_tool_call_stream

ASK_WITH_TOOLS = ("ask", "--tools", "tools.json", "--run-tools")
BATCH_WITH_TOOLS = ("batch", "in", "-o", "out.jsonl", *ASK_WITH_TOOLS[1:])
WEATHER_CALL_STREAM = make_chat_stream("One moment.", calls=[WEATHER_CALL])

MCP_OPTIONS = ("--mcp", "mcp.json")
ALLOW_ALL_OPTIONS = ("--allow-tool", "*")
APPROVAL_PROMPT = "[a]lways in this run:"
DECLINED_RESULT = "Error: the user declined this call"


def write_mcp_file(shannon, **server_configs):
    shannon.write_file("mcp.json", {"mcpServers": server_configs})


def read_mcp_messages(shannon, method):
    """Return the messages with `method` that mcp_plain_server.py received."""
    messages = map(json.loads, shannon.read_file("received.jsonl").splitlines())
    return [message for message in messages if message["method"] == method]


def wait_until_mcp_call(shannon):
    wait_until(lambda: "received.jsonl" in shannon.list_files())
    wait_until(lambda: "tools/call" in shannon.read_file("received.jsonl"))


def make_echo_call_stream(*texts):
    return make_tool_call_stream(*(("a__echo", {"text": text}) for text in texts))


def echo_prompt_through_tool(request):
    """Respond to a prompt with a call of `a__echo`, and to the tool result with its text."""
    if request.body["messages"][-1]["role"] == "tool":
        return make_chat_stream(request.prompt)
    return make_echo_call_stream(request.prompt)


def send_approval_inputs(terminal, *inputs):
    for prompt_count, keys in enumerate(inputs, 1):
        terminal.wait_for_text(APPROVAL_PROMPT, prompt_count).send_keys(keys)
