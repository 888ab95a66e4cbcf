"""Starts the mock server, configures each program to use it, and times the programs."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import certifi
import trustme

from tests.devtools.benchmark.server import make_deltas
from tests.support.command import REPOSITORY_ROOT, ShannonRunner

SCRIPT_DIRECTORY = Path(__file__).parent


def get_children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class BenchmarkRunner:
    def __init__(self, directory, peer_python, baseline=None):
        """`baseline` is the `shannon` executable of an earlier release, to time for comparison."""
        authority = trustme.CA()
        pem, bundle = Path(directory, "server.pem"), Path(directory, "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        bundle.write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
        command = [sys.executable, "-m", "tests.devtools.benchmark.server", pem]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        self.server = subprocess.Popen(command, cwd=REPOSITORY_ROOT, text=True, **pipes)
        ports = self.server.stdout.readline().split()
        self.local_url, self.delayed_url = (f"https://127.0.0.1:{port}/v1" for port in ports)
        self.shannon = ShannonRunner(directory, self.local_url)
        self.shannon.env |= dict.fromkeys(("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"), str(bundle))
        self.shannon.env["OPENAI_API_KEY"] = "unused"
        self.peer_python = peer_python
        self.baseline = baseline

    def configure_programs(self, model, url=None):
        """Configure every program for `model` at `url`, and return the command lines by name."""
        url, shannon = url or self.local_url, self.shannon
        shannon.env |= {"SHANNON_MODEL": model, "SHANNON_BASE_URL": url, "OPENAI_BASE_URL": url}
        client = {
            "type": "openai-compatible",
            "name": "c",
            "api_base": url,
            "models": [{"name": model}],
        }
        api = {"base-url": url, "api-key": "unused", "models": {model: {"max-input-chars": 10**9}}}
        configs = {  # JSON is YAML too
            "aichat/config.yaml": {"model": f"c:{model}", "clients": [client]},
            "mods/mods.yml": {
                "default-api": "openai",
                "default-model": model,
                "apis": {"openai": api},
            },
            "io.datasette.llm/extra-openai-models.yaml": [
                {"model_id": "m", "model_name": model, "api_base": url, "supports_schema": True}
            ],
        }
        for name, config in configs.items():
            shannon.write_file(shannon.home / ".config" / name, json.dumps(config))
        return {
            "shannon": ["shannon", "ask", "hi"],
            "aichat": ["aichat", "hi"],
            "llm": [self.peer_python, "-m", "llm", "-n", "-m", "m", "hi"],
            "mods": ["mods", "--no-cache", "--quiet", "hi"],
            "SDK": [self.peer_python, SCRIPT_DIRECTORY / "sdk_script.py", model, "64"],
            "aiohttp": [self.peer_python, SCRIPT_DIRECTORY / "aiohttp_script.py", model, "64"],
            "API": [sys.executable, SCRIPT_DIRECTORY / "api_script.py", "64"],
            "imports": [sys.executable, "-c", "import click, requests, orjson"],
        }

    def select_commands(self, model, *peers, url=None):
        """Configure every program, and return the command lines of shannon and `peers`."""
        commands = self.configure_programs(model, url)
        return {name: commands[name] for name in ("shannon", *peers)}

    def run_command(self, command, stdin=os.devnull):
        """Run `command`, and return the elapsed seconds and its stdout."""
        with open(self.shannon.cwd / stdin, "rb") as source:
            started = time.perf_counter()
            process = self.shannon.start_process(program=command, stdin=source)
            output, stderr = process.communicate()
            seconds = time.perf_counter() - started
        assert process.returncode == 0, (command, stderr[-500:])
        return seconds, output

    def compare_times(self, commands, rounds, stdin=os.devnull, answer_count=1):
        """Return the median seconds by name. Runs are interleaved, and every output is checked."""
        shape, count, _ = self.shannon.env["SHANNON_MODEL"].split("-")
        expected = "".join(make_deltas(shape, int(count))).encode()
        if self.baseline and "shannon" in commands:
            commands = commands | {"baseline": [self.baseline, *commands["shannon"][1:]]}
        times = {name: [] for name in commands}
        for _ in range(rounds + 1):  # the first round warms the caches
            for name, command in commands.items():
                seconds, output = self.run_command(command, stdin)
                if "--events" in command:
                    output = "".join(
                        json.loads(e).get("text", "") for e in output.splitlines()
                    ).encode()
                assert name == "imports" or output.count(expected) == answer_count, (
                    name,
                    output[:200],
                )
                times[name].append(seconds)
        return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}

    def measure_resources(self, command, stdin=os.devnull):
        """Return the elapsed seconds, CPU seconds, peak memory in MB and stdout of `command`."""
        # Use GNU time: a direct child would inherit this process's peak RSS.
        seconds, output = self.run_command(
            ["time", "-o", "rusage", "-f", "%U %S %M", *command], stdin
        )
        user, system, peak = map(float, self.shannon.read_file("rusage").split())
        return seconds, user + system, peak * 1024 / 1e6, output
