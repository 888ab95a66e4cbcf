"""shannon conversations"""

import os
import time
from collections.abc import Sequence

from shannon_cli.cli import options
from shannon_cli.cli.command import Command, Group
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.options import Argument
from shannon_cli.cli.output import tables
from shannon_cli.cli.output.streams import stdout
from shannon_cli.config.loader import Settings
from shannon_cli.core import formatting, jsonio
from shannon_cli.core.errors import ShannonError, truncate_for_display
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.messages import get_message_text
from shannon_cli.core.request import Request
from shannon_cli.storage import conversations


def list_conversations(settings: Settings) -> ExitStatus:
    names = conversations.list_conversation_names()
    if settings.console.json:
        for name in names:
            updated = formatting.format_utc_time(_get_modification_time(name))
            stdout.write(jsonio.dump_line({"name": name, "updated": updated}))
    elif stdout.is_terminal:
        stdout.write(tables.format_table([_format_summary_row(name) for name in names]))
    else:
        stdout.write("".join(f"{name}\n" for name in names))
    return ExitStatus.COMPLETE


def show_conversation(settings: Settings, name: str) -> ExitStatus:
    conversations.require_conversation(name)
    history = conversations.read_conversation(name)
    messages = Request("", history.messages, history.system).get_all_messages()
    if settings.console.json:
        stdout.write(jsonio.dump_line(messages))
        return ExitStatus.COMPLETE
    first_index = len(history.messages) - len(messages)  # the system prompt has no index
    formatted_messages = [
        tables.format_message(message, history.incomplete_statuses.get(index))
        for index, message in enumerate(messages, first_index)
    ]
    stdout.write("\n".join(formatted_messages))
    return ExitStatus.COMPLETE


def remove_conversations(settings: Settings, names: Sequence[str]) -> ExitStatus:
    for name in names:
        conversations.require_conversation(name)
    print_notice = ConsoleFrontend(settings).print_notice
    for name in set(names):
        conversations.remove_conversation(name, settings.server.timeout, print_notice)
    return ExitStatus.COMPLETE


def _get_modification_time(name: str) -> float:
    return os.path.getmtime(conversations.get_conversation_path(name))


def _format_summary_row(name: str) -> list[str]:
    date = time.strftime("%Y-%m-%d %H:%M", time.localtime(_get_modification_time(name)))
    try:
        history = conversations.read_conversation(name)
    except ShannonError:
        return [name, date, "", "(unreadable)"]
    user_messages = (message for message in history.messages if message["role"] == "user")
    first_line = next(map(get_message_text, user_messages), "").strip().partition("\n")[0]
    model = truncate_for_display(history.endpoint.model or "", 30)
    return [name, date, model, truncate_for_display(first_line, 50)]


_OPTIONS = {"Options": [options.JSON]}

command = Group(
    "conversations",
    list_conversations,
    [
        Command("list", list_conversations, about="List the conversations.", sections=_OPTIONS),
        Command(
            "show",
            show_conversation,
            arguments=[Argument("name", "NAME", is_required=True)],
            about="Print one conversation.",
            sections=_OPTIONS,
        ),
        Command(
            "rm",
            remove_conversations,
            arguments=[Argument("names", "NAME...", is_required=True, is_repeatable=True)],
            about="Remove these conversations.",
        ),
    ],
    examples=[
        "shannon conversations list",
        "shannon conversations show trip --json > messages.json",
        "shannon conversations rm trip",
    ],
    about="""List, show or remove stored conversations.

    With --json, list prints a line for each, and show prints an array that --messages takes.""",
    sections=_OPTIONS,
)
