"""shannon login"""

from shannon_cli.attachments.text_files import decode_stdin_text, read_stdin
from shannon_cli.cli import options
from shannon_cli.cli.command import Command
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.options import Argument, Option
from shannon_cli.config.loader import Settings
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.system.streams import is_terminal


def run_login(settings: Settings, provider: str | None, forget: bool) -> ExitStatus:
    from shannon_cli.client.login import delete_key, store_key

    frontend = ConsoleFrontend(settings)
    with frontend.create_client().open_session() as session:
        target = session.targets.resolve_provider(provider)
        if forget:
            delete_key(session, target)
        elif is_terminal(0):
            store_key(session, target, _prompt_for_key(target.address.netloc), should_verify=True)
        else:
            text = decode_stdin_text(read_stdin(frontend.print_notice))
            store_key(session, target, text, should_verify=False)
    return ExitStatus.COMPLETE


def _prompt_for_key(server_name: str) -> str:
    from getpass import getpass

    try:
        return getpass(f"Key for {server_name} (not shown as you type): ")
    except EOFError:
        return ""


command = Command(
    "login",
    run_login,
    arguments=[Argument("provider", "[PROVIDER]")],
    examples=["shannon login", "shannon login openai", "pass show groq | shannon login groq"],
    about="""Store an API key, from a hidden prompt or stdin.

    It is used only for that provider, or else for the effective server. A key that is
    typed at a terminal is tested first, where the server allows a free test.""",
    sections={
        "Options": [
            options.PROFILE,
            options.BASE_URL,
            Option("--forget", "Remove the stored key instead."),
            options.QUIET,
        ]
    },
)
