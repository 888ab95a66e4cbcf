"""The read-eval-print loop of `shannon chat`, and its commands."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from shannon_cli.cli import hints
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.output import report
from shannon_cli.cli.output.streams import stderr, stdout
from shannon_cli.cli.run_output import create_printer, print_run
from shannon_cli.client.chat import Chat
from shannon_cli.config.loader import Settings
from shannon_cli.core.errors import ShannonError, SignalInterrupt, UsageError, suggest_close_match
from shannon_cli.core.formatting import format_count
from shannon_cli.system import signals

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

_HELP = """\
/model [NAME]   show the model, or change it
/system [TEXT]  show the system prompt, or change it
/file PATH      attach a file, a directory or a pattern to the next prompt
/retry          send the last prompt again, and replace its response
/undo           remove the last prompt and its response
/cost           show the usage and cost of this chat
/save NAME      store this conversation, and continue in it
/help           show this help
/exit           exit, as Ctrl-D does
Alt-Enter inserts a newline. Ctrl-C stops a response. // begins a prompt with a slash."""


class ChatRepl:
    def __init__(self, chat: Chat, settings: Settings, frontend: ConsoleFrontend) -> None:
        self._chat = chat
        self._settings = settings
        self._frontend = frontend
        self._commands: dict[str, Callable[[str], None]] = {
            "/model": self._set_model,
            "/system": self._set_system_prompt,
            "/file": self._attach_files,
            "/retry": lambda _: self._send_prompt(None),
            "/undo": self._undo_last_turn,
            "/cost": self._show_cost,
            "/save": self._save_conversation,
            "/help": lambda _: stderr.write_line(_HELP),
            "/exit": _exit_loop,
            "/quit": _exit_loop,
        }

    def run_loop(self) -> None:
        previous_prompts = self._chat.list_prompts()
        editor = _create_prompt_session(previous_prompts, list(self._commands))
        greeting = f"Chatting with {self._chat.model_name}."
        if previous_prompts:
            greeting += f" Earlier prompts: {len(previous_prompts)}."
        stderr.write_line(f"{greeting} /help lists the commands, and Ctrl-D exits.")
        with suppress(EOFError):
            while True:
                self._process_next_input(editor)

    def _process_next_input(self, editor: "PromptSession[str]") -> None:
        try:
            stdout.write("\n")
            self._dispatch_input(editor.prompt("> "))
        except KeyboardInterrupt:
            pass  # in the editor, Ctrl-C only clears the line
        except ShannonError as error:
            hints.report_error(error)
        except SignalInterrupt as interrupt:
            if not signals.is_ctrl_c(interrupt.signal_number):
                raise
            stderr.write_line("Stopped. /retry sends the prompt again, and /undo removes it.")

    def _dispatch_input(self, text: str) -> None:
        name, _, argument = text.strip().partition(" ")
        is_single_line = "\n" not in text
        if name in self._commands:
            self._commands[name](argument.strip())
        elif name.startswith("/") and name[1:].isalpha() and is_single_line:
            hint = suggest_close_match(name, list(self._commands)) or "/help lists commands."
            raise UsageError(f"{name} is not a command", hint)
        elif name:
            self._send_prompt(text[1:] if text.startswith("//") and is_single_line else text)

    def _send_prompt(self, text: str | None) -> None:
        requires_tool_call = self._chat.builder.base_request.requires_tool_call
        printer = create_printer(self._settings, self._chat.validator, requires_tool_call)
        with self._chat.open_run(text) as run:
            print_run(run, printer, self._frontend)

    def _set_model(self, name: str) -> None:
        if name:
            self._chat.set_model(name)
        stderr.write_line(f"The model is {self._chat.model_name}.")

    def _set_system_prompt(self, text: str) -> None:
        if text:
            self._chat.set_system_prompt(text)
        system = self._chat.system_prompt
        stderr.write_line(
            f"The system prompt is: {system}" if system else "No system prompt is set."
        )

    def _attach_files(self, path: str) -> None:
        if not path:
            raise UsageError("/file needs a path: /file PATH")
        file_count = self._chat.attach_files(path.strip("'\""))
        stderr.write_line(f"{format_count(file_count, 'file')} will be sent with the next prompt.")

    def _undo_last_turn(self, _: str) -> None:
        self._chat.undo_last_turn()
        stderr.write_line("The last prompt is removed.")

    def _show_cost(self, _: str) -> None:
        totals = self._chat.usage_totals
        requests = format_count(totals.request_count, "request")
        stderr.write_line(f"{requests}: {report.format_usage_totals(totals)}.")

    def _save_conversation(self, name: str) -> None:
        if not name:
            raise UsageError("/save needs a name: /save NAME")
        self._chat.save_conversation(name)
        stderr.write_line(f"Saved as {name}. Later turns are stored there too.")


def _exit_loop(_: str) -> None:
    raise EOFError


def _create_prompt_session(history: list[str], commands: list[str]) -> "PromptSession[str]":
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.history import InMemoryHistory
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.shortcuts import CompleteStyle

    key_bindings = KeyBindings()
    key_bindings.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    return PromptSession(
        history=InMemoryHistory(history),
        key_bindings=key_bindings,
        completer=WordCompleter(commands, sentence=True),
        complete_while_typing=False,
        complete_style=CompleteStyle.READLINE_LIKE,
        enable_suspend=True,
    )
