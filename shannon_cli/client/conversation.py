"""Selects the conversation of a prompt: a named one, the terminal's latest, or a new one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shannon_cli.client.session import Session, build_retention_policy
from shannon_cli.core.errors import UsageError
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.response import ModelResponse
from shannon_cli.storage.history import History, HistoryStep
from shannon_cli.storage.log import LoggedPrompt


class Conversation(NamedTuple):
    history: History
    name: str | None = None
    retains_responses: bool = False  # complete responses are added to `history`
    retains_partial_responses: bool = False


def select_conversation(session: Session, name: str | None) -> Conversation:
    if not session.settings.console.continues:
        return Conversation(History(), name, retains_responses=name is not None)
    response, prompt = _read_latest_entry(session)
    history = History()
    if prompt.conversation:
        return Conversation(history, prompt.conversation, retains_responses=True)
    step = HistoryStep(prompt.messages, prompt.endpoint, prompt.system)
    history.add_step(step)
    if response.text.strip() or response.tool_calls:
        status = None if response.status is ExitStatus.COMPLETE else response.status.label
        history.add_step(step._replace(messages=[response.to_message()], incomplete_status=status))
    else:  # continue from before the unanswered prompt
        history.undo_last_turn()
    if not history.messages:
        raise UsageError("the latest prompt in this terminal had no answer", "Send it again.")
    return Conversation(history)


@contextmanager
def lock_conversation(session: Session, conversation: Conversation) -> Iterator[Conversation]:
    """Load a named conversation, and block other runs from adding to it meanwhile."""
    name = conversation.name
    if name is None:
        yield conversation
        return
    from shannon_cli.storage.conversations import open_conversation, read_conversation

    if session.settings.output.dry_run:
        yield conversation._replace(history=read_conversation(name))
        return
    timeout = session.settings.server.timeout
    with open_conversation(name, timeout, session.frontend.print_notice) as history:
        yield conversation._replace(history=history)


def _read_latest_entry(session: Session) -> tuple[ModelResponse, LoggedPrompt]:
    from shannon_cli.storage.log.reader import open_log_reader

    terminal_id = session.frontend.get_terminal_id()
    if terminal_id is None:
        hint = "In a script, name a conversation with -c NAME."
        raise UsageError("--continue needs a terminal", hint)
    with open_log_reader(build_retention_policy(session.settings.log)) as log:
        entry = log.find_latest_for_terminal(terminal_id)
    if entry is None or entry.prompt is None:
        raise UsageError(
            "the latest exchange in this terminal was not stored, or there is none",
            "An exchange is stored when stdout is the terminal, or with --log all.",
        )
    return entry.response, entry.prompt
