"""An MCP server on stdio. It avoids the SDK to start quickly and to simulate protocol errors.

Each argument enables a mode: `read_file`, `stateless`, `cursor_loop`, `ignore_sigterm`,
`no_response` or `wait_for_peer`. The server appends its process id to `pids` and each message
that it receives to `received.jsonl`.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

MODES = sys.argv[1:]
PIXEL_PNG_BASE64 = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
    "AAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
TEXT_SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOL_SCHEMAS = {"echo": TEXT_SCHEMA} | {
    name: {"type": "object"} for name in ("raw_result", "env", "hang", "crash", "big", "odd.name/x")
}
if "read_file" in MODES:
    TOOL_SCHEMAS["read_file"] = TEXT_SCHEMA
STDOUT_LOCK = threading.Lock()


def append_line(name, line):
    with open(name, "a", encoding="utf-8", newline="") as file:
        file.write(f"{line}\n")


def make_text_result(text):
    return {"content": [{"type": "text", "text": text}]}


def call_tool(name, arguments):
    if name == "echo":
        return make_text_result(arguments["text"])
    if name == "env":
        return make_text_result(json.dumps(dict(os.environ)))
    if name == "big":
        return make_text_result("x" * arguments["size"])
    if name == "hang":
        time.sleep(600)
    if name == "crash":
        os._exit(1)
    return arguments  # the `raw_result` tool returns its arguments as the result


def list_tools(cursor):
    """Return the page at `cursor`. Each page has one tool."""
    index = int(cursor or 0)
    name = list(TOOL_SCHEMAS)[index]
    page = {
        "tools": [{"name": name, "description": f"Does {name}", "inputSchema": TOOL_SCHEMAS[name]}]
    }
    if "cursor_loop" in MODES:
        page["nextCursor"] = "1"
    elif index + 1 < len(TOOL_SCHEMAS):
        page["nextCursor"] = str(index + 1)
    return page


def build_response(method, params):
    capabilities = {"capabilities": {"tools": {}}}
    if method == "initialize" and "stateless" in MODES:
        data = {"supported": ["2026-07-28"], "requested": params["protocolVersion"]}
        return {"error": {"code": -32022, "message": "Unsupported version", "data": data}}
    if method == "initialize":
        server_info = {
            "protocolVersion": "2024-11-05",
            "serverInfo": {"name": "plain", "version": "1"},
        }
        return {"result": server_info | capabilities}
    if method == "server/discover" and "stateless" in MODES:
        result = {"supportedVersions": ["2026-07-28"]} | capabilities
    elif method == "tools/list":
        result = list_tools(params.get("cursor"))
    elif method == "tools/call":
        result = call_tool(params["name"], params["arguments"])
    else:
        os._exit(1)  # servers on early SDK versions exit on an unknown method
    if "stateless" in MODES:
        result |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    return {"result": result}


def send_response(request):
    response = build_response(request["method"], request.get("params") or {})
    with STDOUT_LOCK:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | response), flush=True)


def main():
    if "ignore_sigterm" in MODES:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = [sys.executable, "-c", "import time; time.sleep(600)"]
        append_line("pids", subprocess.Popen(child).pid)
    append_line("pids", os.getpid())
    print("log noise on stdout", flush=True)
    print("log noise on stderr " * 10_000, file=sys.stderr, flush=True)
    while "wait_for_peer" in MODES and len(Path("pids").read_text().split()) < 2:
        time.sleep(0.01)
    for line in map(bytes.decode, sys.stdin.buffer):
        append_line("received.jsonl", line.strip())
        request = json.loads(line)
        if "id" in request and "no_response" not in MODES:
            threading.Thread(target=send_response, args=(request,), daemon=True).start()
    if "ignore_sigterm" in MODES:
        time.sleep(600)
    append_line("exit_reason", "stdin closed")


if __name__ == "__main__":
    main()
