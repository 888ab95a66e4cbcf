"""Installation, imported modules, help, man pages and shell completions."""

import re
import shutil
import site
import subprocess
import sys

import pytest

from shannon_cli import cli
from shannon_cli.cli.docgen.__main__ import generate_files
from shannon_cli.core.exit_status import ExitStatus
from tests.support.command import REPOSITORY_ROOT, require_programs
from tests.support.streams import make_chat_stream
from tests.support.terminal import Terminal

LAZY_MODULES = {
    "jsonschema_rs",
    "markdown_it",
    "platformdirs",
    "portalocker",
    "prompt_toolkit",
    "pygments",
    "rich",
    "shannon_cli.cli.output.terminal",
    "subprocess",
    "tomllib",
    "tqdm",
}
PROVIDER_CONFIG = '[providers.work]\nbase_url = "http://127.0.0.1:1/v1"\n'


@pytest.mark.parametrize(
    ("args", "uses_requests"), [("--help", False), ("decode raw", False), ("ask hi", True)]
)
def test_command_without_options_imports_no_lazy_module(shannon, server, args, uses_requests):
    server.set_responses(make_chat_stream("ok"))
    shannon.write_file("raw", b"".join(make_chat_stream("ok")))
    program = (sys.executable, "-X", "importtime", "-m", "shannon_cli")
    result = shannon(*args.split(), program=program)
    imported = set(re.findall(r"\| +(\S+)\r?$", result.stderr, re.M))
    assert result.exit_code == ExitStatus.COMPLETE
    assert ("requests" in imported) == uses_requests
    assert imported & LAZY_MODULES == set()


@pytest.mark.parametrize("name", ["", *cli.COMMAND_NAMES])
def test_help_starts_with_examples(shannon, name):
    result = shannon(*name.split(), "--help")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout.startswith("Examples:\n")


def test_prompt_without_command_suggests_ask_and_sends_no_request(shannon, server):
    result = shannon("a prompt")
    assert result.exit_code == ExitStatus.USAGE
    assert server.connection_count == 0
    assert "shannon ask 'a prompt'" in result.stderr


def test_committed_man_pages_and_completions_match_generator():
    paths = [*REPOSITORY_ROOT.glob("man/*"), *REPOSITORY_ROOT.glob("completions/*")]
    committed_files = {
        path.relative_to(REPOSITORY_ROOT).as_posix(): path.read_text("utf-8") for path in paths
    }
    assert committed_files == generate_files(), "run: python -m shannon_cli.cli.docgen"


def test_man_pages_render_without_warnings(shannon):
    require_programs("man")
    for page in REPOSITORY_ROOT.glob("man/*"):
        result = shannon("--warnings", "-l", page, program=["man"])
        assert result.stderr == ""
        assert "EXIT STATUS" in result.stdout


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", "source <(shannon completion bash)"),
        ("zsh -f", "autoload -U compinit; compinit -uD; source <(shannon completion zsh)"),
        ("zsh -f", f"fpath+={REPOSITORY_ROOT}/completions; autoload -U compinit; compinit -uD"),
        ("fish -N", "set fish_autosuggestion_enabled 0; shannon completion fish | source"),
    ],
)
def test_tab_completes_commands_flags_and_values(shannon, shell, setup):
    require_programs(shell.split()[0])
    shannon.write_config(
        '[profiles.commit]\n[profiles.commit.set]\n[profiles."gpt-4.1"]\n' + PROVIDER_CONFIG
    )
    shannon.write_file(shannon.get_conversation_path("holiday"), "")
    shannon.write_file("prompts.txt", "")
    terminal = Terminal(shannon, program=shell.split(), columns=250)
    terminal.send_keys(f"{setup}; printf 'rea%s\\n' dy\r")
    terminal.wait_for_text("ready")
    for keys, expected_line in (
        ("bat\tpro\t--retry-f\t", "batch prompts.txt --retry-failed"),
        (
            "ask -p c\t-c h\t--api m\t-f pro\t",
            "ask -p commit -c holiday --api messages -f prompts.txt",
        ),
        ("ask two words --atom\t", "ask two words --atomic"),
        ("chat -p g\t", "chat -p gpt-4.1"),
        ("conv\tsh\th\t", "conversations show holiday"),
        ("conv\t--json rm x h\t", "conversations --json rm x holiday"),
        ("log --log-days 1 sh\t--j\t", "log --log-days 1 show --json"),
        ("config se\tidle\t", "config set idle_timeout"),
        ("login anth\t--forg\t", "login anthropic --forget"),
        ("models wo\t", "models work"),
    ):
        terminal.send_keys(f"\x15shannon {keys}")
        terminal.wait_for_text(f"shannon {expected_line}")
    terminal.send_keys("\x15exit\r")
    terminal.wait_for_exit()


@pytest.mark.posix
def test_wheel_built_from_sdist_installs_command_and_data_files(shannon, tmp_path):
    def run_program(*command):
        subprocess.run(command, check=True, capture_output=True, cwd=tmp_path)

    ignore_artifacts = shutil.ignore_patterns(".*", "*.egg-info", "build", "dist", "__pycache__")
    shutil.copytree(REPOSITORY_ROOT, tmp_path / "source", ignore=ignore_artifacts)
    run_program(sys.executable, "-m", "build", "--no-isolation", "--outdir", ".", "source")
    venv, wheel = tmp_path / "venv", next(tmp_path.glob("*.whl"))
    run_program(sys.executable, "-m", "venv", "--without-pip", venv)
    run_program(
        sys.executable, "-m", "pip", "--python", venv, "install", "--no-deps", "--no-index", wheel
    )
    # A .pth file exposes the dependencies without network access or the editable install.
    site_packages = next(venv.glob("lib/*/site-packages"))
    (site_packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    result = shannon.run_decode(make_chat_stream("ok"), program=[venv / "bin/shannon"])
    assert result.stdout == "ok\n"
    assert shannon("--help", program=[venv / "bin/shannon"]).exit_code == ExitStatus.COMPLETE
    installed = {path.name for path in (venv / "share").rglob("*")}
    assert {name.partition("/")[2] for name in generate_files()} <= installed
