"""shannon completion"""

from shannon_cli.cli.command import Command
from shannon_cli.cli.options import Argument
from shannon_cli.cli.output.streams import stdout
from shannon_cli.config.loader import Settings
from shannon_cli.core.errors import UsageError
from shannon_cli.core.exit_status import ExitStatus


def print_completion_script(settings: Settings, shell: str) -> ExitStatus:
    from shannon_cli.cli.docgen.completions import SCRIPT_GENERATORS

    if shell not in SCRIPT_GENERATORS:
        raise UsageError("the shell argument must be bash, zsh or fish")
    stdout.write(SCRIPT_GENERATORS[shell]())
    return ExitStatus.COMPLETE


command = Command(
    "completion",
    print_completion_script,
    arguments=[Argument("shell", "bash|zsh|fish", is_required=True)],
    examples=[
        "source <(shannon completion bash)",
        "source <(shannon completion zsh)",
        "shannon completion fish > ~/.config/fish/completions/shannon.fish",
    ],
    about="""Print the completion script for a shell.

    It completes commands, options, profiles and conversations without starting Python.""",
)
