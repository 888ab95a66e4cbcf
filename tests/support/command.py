"""Runs the installed command with a temporary home directory and working directory."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
SCRIPTS_DIRECTORY = Path(sysconfig.get_path("scripts"))
IS_WINDOWS = sys.platform == "win32"
API_KEY = "sk-test-0123456789abcdef"

SIGINT_EXIT_CODE = 130 if IS_WINDOWS else -signal.SIGINT

# On Windows, Ctrl-C reaches every process in a console, and only an attached process can send it.
CTRL_C_SCRIPT = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


@dataclass
class CommandResult:
    exit_code: int
    stdout_bytes: bytes
    stderr: str

    @property
    def stdout(self):
        return self.stdout_bytes.decode()

    @property
    def json(self):
        return json.loads(self.stdout_bytes)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.stdout_bytes.splitlines()]


def require_programs(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def require_posix():
    if IS_WINDOWS:
        pytest.skip("needs POSIX")


def press_ctrl_c(process):
    if IS_WINDOWS:
        command = [sys.executable, "-c", CTRL_C_SCRIPT, str(process.pid)]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    else:
        process.send_signal(signal.SIGINT)


def make_rlimit_setter(resource_name, limit):
    resource = pytest.importorskip("resource")
    return lambda: resource.setrlimit(getattr(resource, f"RLIMIT_{resource_name}"), (limit, limit))


def build_windows_environment(home):
    """Return the variables that Windows programs require, and XDG directories under `home`."""
    inherited = {name: os.environ[name] for name in ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP")}
    return inherited | {
        "USERPROFILE": str(home),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "XDG_DATA_HOME": str(home / ".local/share"),
        "XDG_STATE_HOME": str(home / ".local/state"),
    }


class ShannonRunner:
    def __init__(self, directory, url):
        self.home, self.cwd = Path(directory, "home"), Path(directory, "work")
        self.home.mkdir()
        self.cwd.mkdir()
        self.env = {
            "PATH": os.pathsep.join([str(SCRIPTS_DIRECTORY), os.environ["PATH"]]),
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "SHANNON_BASE_URL": url,
            "SHANNON_API_KEY": API_KEY,
        }
        if IS_WINDOWS:
            self.env |= build_windows_environment(self.home)

    def build_environment(self, overrides):
        env = {name: value for name, value in (self.env | (overrides or {})).items() if value}
        # A test that uses the default base URL must set `https_proxy` to a loopback address.
        assert "SHANNON_BASE_URL" in env or "//127.0.0.1:" in env["https_proxy"]
        return env

    def start_process(self, *args, env=None, program=(SCRIPTS_DIRECTORY / "shannon",), **options):
        if options.keys() & {"preexec_fn", "pass_fds", "start_new_session"}:
            require_posix()
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        options = {"stdin": subprocess.DEVNULL, **pipes, "cwd": self.cwd, **options}
        if "preexec_fn" in options:  # RLIMIT_FSIZE would leave a truncated .pyc file
            env = {"PYTHONDONTWRITEBYTECODE": "1"} | (env or {})
        if IS_WINDOWS:
            options["creationflags"] = subprocess.CREATE_NO_WINDOW  # a separate console
        return subprocess.Popen(
            [*program, *map(str, args)], env=self.build_environment(env), **options
        )

    def __call__(self, *args, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        return self.wait_for_result(self.start_process(*args, **options), input)

    def wait_for_result(self, process, input=None):
        try:
            stdout, stderr = process.communicate(
                input.encode() if isinstance(input, str) else input, 100
            )
        finally:
            process.kill()
        result = CommandResult(process.returncode, stdout or b"", (stderr or b"").decode())
        assert "Traceback" not in result.stderr, result.stderr
        assert "internal error" not in result.stderr, result.stderr
        assert API_KEY not in result.stderr
        assert API_KEY.encode() not in result.stdout_bytes
        return result

    def run_shell(self, script, **options):
        require_posix()
        return self(script, program=("bash", "-c"), **options)

    def run_decode(self, events, *args, **options):
        return self("decode", *args, input=b"".join(events), **options)

    def write_file(self, name, content):
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read_file(self, name):
        return (self.cwd / name).read_bytes().decode()

    def read_rows(self, name="out.jsonl"):
        return [json.loads(line) for line in (self.cwd / name).read_bytes().splitlines()]

    def list_files(self):
        return sorted(path.name for path in self.cwd.iterdir())

    def write_config(self, toml):
        return self.write_file(self.home / ".config/shannon/config.toml", toml)

    def get_conversation_path(self, name):
        return self.home / f".local/share/shannon/conversations/{name}.jsonl"

    def write_tools_file(self, command, name="get_weather"):
        """Write tools.json with one tool, which runs `command` with `sh -c` if it is given."""
        if command:
            require_posix()
        parameters = {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        }
        tool = {"type": "function", "function": {"name": name, "parameters": parameters}}
        self.write_file(
            "tools.json", [tool | ({"command": ["sh", "-c", command]} if command else {})]
        )
        return tool
