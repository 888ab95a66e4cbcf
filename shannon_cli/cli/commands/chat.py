"""shannon chat"""

from shannon_cli.cli import options
from shannon_cli.cli.command import Command
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.options import Argument
from shannon_cli.cli.output.streams import stdout
from shannon_cli.config.loader import Settings
from shannon_cli.core.errors import UsageError
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.system.streams import is_terminal


def run_chat(settings: Settings, name: str | None) -> ExitStatus:
    from shannon_cli.cli.repl import ChatRepl
    from shannon_cli.client.chat import open_chat

    if not is_terminal(0) or not stdout.is_terminal:
        raise UsageError("chat needs a terminal", "In a script, use shannon ask -c NAME.")
    frontend = ConsoleFrontend(settings)
    with frontend.create_client().open_session() as session, open_chat(session, name) as chat:
        ChatRepl(chat, settings, frontend).run_loop()
    return ExitStatus.COMPLETE


command = Command(
    "chat",
    run_chat,
    arguments=[Argument("name", "[NAME]")],
    examples=["shannon chat", "shannon chat trip -s 'Answer briefly.'", "shannon chat --continue"],
    about="""Chat with a model at the terminal.

    NAME is a stored conversation, as in shannon ask -c NAME. /help lists the chat commands, such
    as /model, /file, /undo and /save.""",
    sections={
        "Input": [options.CONTINUE, *options.FILE_OPTIONS],
        "Request": options.REQUEST_OPTIONS,
        "Output": [options.QUIET, options.USAGE, *options.TERMINAL_OPTIONS],
        "Tools": options.TOOL_OPTIONS,
        "Log and budgets": options.LOG_OPTIONS,
        "Server": options.SERVER_OPTIONS,
    },
)
