"""Run a released version of shannon to generate its fixtures in tests/fixtures/stored.

    python -m tests.devtools.stored_fixtures RELEASE OUTPUT_DIRECTORY

RELEASE is the release's `shannon` executable or its source tree. OUTPUT_DIRECTORY must not exist.
Requires Linux. Add a directory for each new release. Never regenerate an existing one with later
code: the fixtures stand for the files that users already have.

Fingerprints and cache hashes include the base URL, so it is a constant under the reserved `.test`
TLD, with the loopback server as `http_proxy`. commands.json records the arguments of each fixture.
"""

import argparse
import base64
import itertools
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import termios
from contextlib import closing
from pathlib import Path

from tests.support.command import ShannonRunner
from tests.support.model import parse_packed_rows
from tests.support.server import MockServer, make_error_response, wait_until
from tests.support.streams import (
    APIS,
    STREAM_BUILDERS,
    WEATHER_CALL,
    make_chat_stream,
    make_data_event,
)
from tests.support.terminal import Terminal

BASE_URL = "http://models.test/v1"
OTHER_BASE_URL = "http://other.test/v1"
CONFIG = """\
[providers.work]
base_url = "http://work.test/v1"
like = "openai"

[prices."shannon-3"]
input = 1000.0
output = 4000.0
"""
TOOL_SOURCE = "open('tool_runs.txt', 'a').write('run\\n'); print('sunny', end='')"
TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the weather.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
    "command": ["python", "-c", TOOL_SOURCE],
}
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
CITATION = {"title": "Source", "url": "http://source.test/"}
METADATA_CHUNK = {
    "sources": [CITATION],
    "choices": [
        {
            "index": 0,
            "delta": {
                "content": "stored",
                "annotations": [{"type": "url_citation", "url_citation": CITATION}],
            },
            "logprobs": {"content": [{"token": "stored", "logprob": -0.5}]},
        }
    ],
}
OPENAI_BODY = {"model": "m", "max_tokens": 70, "messages": [{"role": "user", "content": "one"}]}
INPUT_FILES = {
    "one.txt": "one\n",
    "prompts.txt": 'one\ntwo "é" \\ 日本\n',
    "four.txt": "one\ntwo\nthree\nfour\n",
    "stopped.txt": "one\nUNAUTHORIZED\nthree\n",
    "follow.txt": "one\nFAIL\nthree\n",
    "rounds.txt": "FAIL\n",
    "reviews.csv": "id,review\na,good\nb,très bon\n",
    "statuses.csv": "id,review\na,good\nb,FAIL\nc,TRUNCATE\nd,INVALID\n",
    "blank.csv": "id,review\na,good\nb,\n",
    "rows.jsonl": {"id": 7, "messages": [{"role": "user", "content": "one"}]},
    "system.jsonl": {"system": "Be brief.", "prompt": "one"},
    "openai.jsonl": {"custom_id": "a", "body": OPENAI_BODY},
    "messages.json": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}],
    "schema.json": {"type": "object", "properties": {"mood": {"type": "string"}}},
    "tools.json": [TOOL],
    "pixel.png": PNG,
    "documents/a.txt": "one\n",
    "documents/b.bin": b"\0\1\2\3" * 4,
    "long.txt": "".join(f"line {index:03} of the long input\n" for index in range(200)),
}

TEMPLATE = ["-t", "Classify: {{review}}"]
SCHEMA = ["--schema", "mood good|bad"]
TOOLS = ["--tools", "tools.json"]
RUN_TOOLS = [*TOOLS, "--run-tools"]
LIMIT = ["--max-tokens", "50"]
OPTIONS = [
    *("-m", "large", "-s", "Be brief.", "--temperature", "0.5", "--reasoning-effort", "low"),
    *("--set", "top_p=0.9", "--messages", "messages.json", "-f", "one.txt", "-f", "pixel.png"),
]
BATCH_ARGUMENTS = {
    "plain": ["prompts.txt"],
    "template": ["reviews.csv", "-t", "{{verb}}: {{review}}", "--var", "verb=Rate", "-s", "Be ok."],
    "schema_file": ["one.txt", "--schema", "schema.json"],
    "json_answer": ["one.txt", "--json-answer"],
    "extract": ["one.txt", "--extract"],
    "extract_run_tools": ["one.txt", "--extract", *RUN_TOOLS],
    "metadata": ["one.txt", "-t", "METADATA", "--set", "logprobs=true"],
    "json_rows": ["rows.jsonl"],
    "row_system": ["system.jsonl"],
    "openai_rows": ["openai.jsonl"],
    "statuses": ["statuses.csv", *TEMPLATE, *SCHEMA, *LIMIT, "-s", "Be brief."],
    "stopped": ["stopped.txt"],
    "rounds": ["rounds.txt", *RUN_TOOLS],
}
for api in APIS:
    for name, options in {
        "options": OPTIONS,
        "schema": SCHEMA,
        "max_tokens": LIMIT,
        "web_search": ["--web-search"],
        "tool_calls": [*TOOLS, "--tool-choice", "required"],
        "run_tools": RUN_TOOLS,
    }.items():
        BATCH_ARGUMENTS[f"{api}_{name}"] = ["one.txt", "--api", api, *options]
BATCH_ARGUMENTS_SINCE_0_2 = {
    "pack": ["reviews.csv", *TEMPLATE, *SCHEMA, "--pack", "2"],
    "provider": ["one.txt", "-m", "large@work", *LIMIT],
    "empty": ["blank.csv", *TEMPLATE],
    "unreadable": ["documents"],
    "sample": ["four.txt", "--sample", "2"],
}
CACHE_ARGUMENTS = {
    "plain": ["ask", "cached"],
    "schema": ["ask", *SCHEMA, "cached"],
    "extract": ["ask", "--extract", "cached code"],
    "max_tokens": ["ask", *LIMIT, "cached with a limit"],
    **{api: ["ask", "--api", api, *OPTIONS, "cached"] for api in APIS},
    "metadata": ["ask", "--set", "logprobs=true", "METADATA"],
    "rows": ["batch", "prompts.txt"],
    "pack": ["batch", *BATCH_ARGUMENTS_SINCE_0_2["pack"]],
}
SPLIT_ARGUMENTS = {
    "split": ["ask", "--split", "500", "-f", "long.txt", "Summarize"],
    "split_schema": ["ask", "--split", "500", *SCHEMA, "-f", "long.txt", "Summarize"],
}


def make_response(request):
    """Mock a model. Uppercase keywords in the last user message select a failure."""
    body = request.body
    api = request.path.rpartition("/")[2].replace("completions", "chat")
    make_stream = STREAM_BUILDERS[api]
    messages = body.get("messages", body.get("input"))
    prompt = json.dumps([item for item in messages if item.get("role") == "user"][-1])
    has_tool_result = "sunny" in json.dumps(messages)
    if b"get_weather" in request.body_bytes and not has_tool_result:
        return make_stream(reasoning=["Use the tool."], calls=[WEATHER_CALL])
    if "FAIL" in prompt:
        return make_error_response(500)
    if "UNAUTHORIZED" in prompt:
        return make_error_response(401)
    if "TRUNCATE" in prompt:
        return make_stream("partial", finish_reason="length")
    if "INVALID" in prompt:
        return make_stream('{"mood": "unknown"}')
    if "METADATA" in prompt:
        return [make_data_event(METADATA_CHUNK), *make_chat_stream(reasoning=["Stored reasoning."])]
    if "WITHHELD" in prompt:
        return make_stream(calls=[WEATHER_CALL], finish_reason="length")
    if "The rows:" in prompt:
        moods = zip(parse_packed_rows(request), ("good", "bad"), strict=True)
        return make_stream(json.dumps({key: {"mood": mood} for key, mood in moods}))
    if re.search(rb"json_schema|json_object", request.body_bytes):
        return make_stream('{"mood": "good"}')
    keywords = re.findall(r"one|two|three|four|good|bon", prompt)[:1]
    return make_stream(" ".join(["stored", *keywords]))


def make_split_response(request):
    """Force an intermediate reduce pass, then reject the final request.

    Chunk responses stay cached only until the final response has been written.
    """
    if "reduced from" in request.prompt:
        return make_error_response(400)
    first_line = re.search(r"line \d+", request.prompt)[0]
    if "<answer>" in request.prompt:
        return make_chat_stream(f"reduced from {first_line}")
    return make_chat_stream(f"mapped from {first_line} ".ljust(700, "."))


class FixtureGenerator:
    def __init__(self, release, output_directory, temporary_directory, server):
        self.output_directory, self.server = output_directory, server
        self.shannon = ShannonRunner(temporary_directory, BASE_URL)
        self.shannon.env |= {"http_proxy": server.origin, "SHANNON_API_KEY": None}
        self.program = (release,)
        if release.is_dir():
            self.program = (sys.executable, "-m", "shannon_cli")
            self.shannon.env["PYTHONPATH"] = str(release)
            source = "import shannon_cli; print(shannon_cli.__file__)"
            imported_path = self.shannon(source, program=(sys.executable, "-c")).stdout
            assert imported_path.startswith(str(release)), f"imported {imported_path}"
        self.is_0_1 = " 0.1." in self.run_command("--version").stdout
        self.commands = {"batch": {}}
        self.data_directory = self.shannon.home / ".local/share/shannon"

    def run_command(self, *arguments, exit_codes=(0,), **options):
        result = self.shannon(*arguments, program=self.program, **options)
        assert result.exit_code in exit_codes, (
            f"{arguments}: exit {result.exit_code}: {result.stderr}"
        )
        return result

    def save_file(self, source, relative_path):
        destination = self.output_directory / relative_path
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, destination)

    def set_mock_responses(self, arguments=()):
        code_response = make_chat_stream("Here:\n```\nstored code\n```\n")

        def get_response(request):
            is_tool_call = (
                b"get_weather" in request.body_bytes and b"sunny" not in request.body_bytes
            )
            if "--extract" in arguments and not is_tool_call:
                return code_response
            return make_response(request)

        self.server.set_responses(get_response)

    def generate_all(self):
        for name, content in INPUT_FILES.items():
            self.save_file(self.shannon.write_file(name, content), f"inputs/{name}")
        if not self.is_0_1:
            self.save_file(self.shannon.write_config(CONFIG), "config.toml")
        self.generate_batches()
        self.generate_killed_batch()
        self.generate_conversations()
        if not self.is_0_1:
            self.generate_log()
        self.generate_keys()
        sections = (
            f'"{section}": {{\n'
            + ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in commands.items())
            + "\n}"
            for section, commands in self.commands.items()
        )
        (self.output_directory / "commands.json").write_text("{" + ",\n".join(sections) + "}\n")

    def run_batch(self, name, arguments, **options):
        self.set_mock_responses(arguments)
        output = ["-o", f"{name}.jsonl", "-j", "1", "--retries", "0"]
        self.run_command("batch", *arguments, *output, exit_codes=(0, 6, 10), **options)
        self.save_batch(name, arguments)

    def save_batch(self, name, arguments):
        self.commands["batch"][name] = arguments
        for path in self.shannon.cwd.glob(f"{name}.jsonl*"):
            self.save_file(path, f"batch/{path.name}")

    def generate_batches(self):
        for name, arguments in BATCH_ARGUMENTS.items():
            self.run_batch(name, arguments)
        self.run_batch("stale", ["prompts.txt"])
        self.run_batch("stale", ["four.txt", "-t", "Changed: {{input}}"])
        if not self.is_0_1:
            for name, arguments in BATCH_ARGUMENTS_SINCE_0_2.items():
                self.run_batch(name, arguments)
            self.run_batch("follow", ["--follow"], input=INPUT_FILES["follow.txt"])

    def generate_killed_batch(self):
        """Finish rows 2, 1 and 3 in that order, then send SIGKILL while row 4 is in flight."""
        path = self.shannon.cwd / "killed.jsonl"
        finish_order = ["two", "one", "three"]

        def count_complete_rows():
            return path.read_bytes().count(b'"status":"complete"') if path.exists() else 0

        def get_response(request):
            prompt = request.body["messages"][0]["content"]
            if prompt not in finish_order:
                return [60]
            wait_until(lambda: count_complete_rows() >= finish_order.index(prompt))
            return make_response(request)

        self.server.set_responses(get_response)
        arguments = ["four.txt", *RUN_TOOLS]
        process = self.shannon.start_process(
            "batch", *arguments, "-o", path.name, program=self.program
        )
        try:
            wait_until(lambda: count_complete_rows() == len(finish_order))
        finally:
            process.kill()
            process.communicate()
        # SIGKILL cannot be timed to interrupt a write, so truncate the last line here.
        os.truncate(path, path.stat().st_size - 150)
        self.save_batch("killed", arguments)

    def run_chat(self, name, lines):
        """`lines` has each input line with the output that shows it has been processed."""
        terminal = Terminal(self.shannon, "chat", name, program=self.program)
        for line, expected_output in [*lines, ("\x04", "")]:
            wait_until(
                lambda: (
                    terminal.read_output()
                    and terminal.text.endswith("\n>")
                    and not termios.tcgetattr(terminal.fd)[3] & termios.ICANON
                )
            )
            terminal.send_keys(line)
            terminal.wait_for_text(expected_output)
        terminal.wait_for_exit()

    def generate_conversations(self):
        self.set_mock_responses()
        self.run_command("ask", "-c", "system", "-m", "large", "-s", "Be brief.", "one")
        self.run_command("ask", "-c", "system", "-m", "large", "-s", "Be formal.", "two")
        self.run_command("ask", "-c", "image", "-f", "pixel.png", "one")
        self.run_command("ask", "-c", "pending", *TOOLS, "one")
        for api in ("messages", "responses"):
            self.run_command("ask", "-c", f"native_{api}", "--api", api, *TOOLS, "one")
        self.run_command("ask", "-c", "tools", *RUN_TOOLS, "one")
        if not self.is_0_1:
            endpoint = ["--base-url", OTHER_BASE_URL, "--api", "messages"]
            self.run_command("ask", "-c", "endpoint", *endpoint, "one")
            self.run_command("ask", "-c", "provider", "-m", "large@work", "one")
            self.server.set_responses(make_chat_stream("partial", finish_reason="length"))
            self.run_chat("cut", [("one\r", "partial")])
        self.server.set_responses(make_chat_stream("discarded"), make_chat_stream("retried"))
        self.run_chat("keep", [("one\r", "discarded"), ("/retry\r", "retried")])
        for path in self.data_directory.glob("conversations/*.jsonl"):
            self.save_file(path, f"conversations/{path.name}")

    def generate_keys(self):
        keys = {BASE_URL: "fake-key-models", OTHER_BASE_URL: "fake-key-other"}
        if not self.is_0_1:
            keys["http://models.test/team/v1"] = "fake-key-team"
        for base_url, key in keys.items():
            self.run_command("login", "--base-url", base_url, input=key)
        self.save_file(self.data_directory / "keys.json", "keys.json")

    def generate_log(self):
        state_directory = self.shannon.home / ".local/state/shannon"
        shutil.rmtree(state_directory)
        self.commands["cache"] = CACHE_ARGUMENTS | SPLIT_ARGUMENTS
        for arguments in CACHE_ARGUMENTS.values():
            self.set_mock_responses(arguments)
            self.run_command(*arguments, "--cache")
        self.server.set_responses(make_split_response)
        for arguments in SPLIT_ARGUMENTS.values():
            self.run_command(*arguments, "-j", "1", exit_codes=(5,))
        self.set_mock_responses()
        exchanges = [
            ["-c", "logged", "named exchange"],
            ["--api", "messages", *TOOLS, "tool exchange"],
            ["-m", "large@work", "-s", "Be brief.", "unnamed exchange"],
            ["WITHHELD"],
            ["TRUNCATE"],
        ]
        # All stay open, so that each exchange has a different terminal id.
        terminals = [os.openpty() for _ in exchanges]
        for arguments, (_, terminal_fd) in zip(exchanges, terminals, strict=True):
            self.run_command(
                "ask", "-n", "--log", "all", *arguments, stdin=terminal_fd, exit_codes=(0, 8)
            )
        for fd in itertools.chain(*terminals):
            os.close(fd)
        self.save_file(self.shannon.get_conversation_path("logged"), "log/logged.jsonl")
        # Closing the last connection merges the write-ahead log into the database file.
        with closing(sqlite3.connect(state_directory / "log.sqlite")) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.save_file(state_directory / "log.sqlite", "log/log.sqlite")
        listing = self.run_command("log", "--json")
        request_ids = [request["id"] for request in listing.json_lines]
        outputs = {
            "log.jsonl": listing.stdout_bytes,
            "show.jsonl": b"".join(
                self.run_command("log", "show", request_id, "--json").stdout_bytes
                for request_id in request_ids[-len(exchanges) :]
            ),
            "usage.json": self.run_command("usage", "--json", "--since", "2020-01-01").stdout_bytes,
        }
        for name, output in outputs.items():
            (self.output_directory / f"log/expected_{name}").write_bytes(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", type=Path, help="a shannon executable or a source tree")
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary_directory, MockServer() as server:
        release = arguments.release.absolute()
        generator = FixtureGenerator(
            release, arguments.output_directory, temporary_directory, server
        )
        generator.generate_all()


if __name__ == "__main__":
    main()
