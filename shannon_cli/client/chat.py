"""The state of an interactive chat: its conversation, model, system prompt and attachments."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from shannon_cli.attachments.loader import read_attachments
from shannon_cli.client.conversation import Conversation, lock_conversation, select_conversation
from shannon_cli.client.prompt_run import PromptRun
from shannon_cli.client.request_builder import RequestBuilder, build_read_options
from shannon_cli.client.session import Session
from shannon_cli.client.tool_setup import ToolSetup, open_tool_setup
from shannon_cli.core.errors import UsageError
from shannon_cli.core.messages import Message, get_message_text
from shannon_cli.core.usage import UsageTotals
from shannon_cli.middleware.pipeline import Pipeline
from shannon_cli.prompts.conversation import retry_last_turn, start_turn
from shannon_cli.storage import conversations
from shannon_cli.storage.history import Endpoint


class Chat:
    def __init__(self, session: Session, conversation: Conversation, tools: ToolSetup) -> None:
        self._session = session
        self._conversation = conversation
        if conversation.name is not None:
            history = conversations.read_conversation(conversation.name)
            self._conversation = conversation._replace(history=history)
        request_builder = RequestBuilder(session, session.settings.attachments.names, ())
        self.validator = request_builder.create_validator(tools.tool_executor)
        self.builder = request_builder.create_prompt_builder("", tools.definitions)
        self.usage_totals = UsageTotals()
        # The last prompt, if its turn failed before anything was added to the history.
        self._unstored_prompt: list[Message] | None = None
        self._pipeline = self._build_pipeline(self._conversation.history.endpoint, None)

    @property
    def model_name(self) -> str:
        target = self._pipeline.targets[0]
        return target.name if target.provider else target.model

    @property
    def system_prompt(self) -> str | None:
        return self.builder.base_request.system or self._conversation.history.system

    def list_prompts(self) -> list[str]:
        messages = self._conversation.history.messages
        return [get_message_text(message) for message in messages if message["role"] == "user"]

    @contextmanager
    def open_run(self, text: str | None) -> Iterator[PromptRun]:
        """Yield the run for the prompt `text` or, for None, a retry of the last prompt."""
        builder, messages = self.builder, self._unstored_prompt
        if text is not None:
            messages = builder.build_messages(builder.render_template(text))
        base_request = builder.base_request._replace(model=self._pipeline.targets[0].model)
        with lock_conversation(self._session, self._conversation) as self._conversation:
            history = self._conversation.history
            if messages is None:
                turn = retry_last_turn(history, base_request)
            else:
                runs_tools = self.validator.tool_executor is not None
                turn = start_turn(history, base_request, messages, runs_tools)
            run = PromptRun(self._session, self._pipeline, self.validator, self._conversation, turn)
            try:
                yield run
            finally:
                self.usage_totals = self.usage_totals.merge_with(run.result.totals)
                self._unstored_prompt = None if turn.is_stored else messages
                if turn.is_stored:  # the attachments are in the history now
                    self.builder = builder._replace(attachments=())

    def set_model(self, model: str) -> None:
        current = self._pipeline.targets[0]
        self._pipeline = self._build_pipeline(Endpoint.from_target(current, current.model), model)

    def set_system_prompt(self, text: str) -> None:
        base_request = self.builder.base_request._replace(system=text)
        self.builder = self.builder._replace(base_request=base_request)

    def attach_files(self, name: str) -> int:
        """Attach a file, a directory or a pattern to the next prompt. Returns the file count."""
        options = build_read_options(self._session.settings)
        print_notice = self._session.frontend.print_notice
        files = read_attachments([os.path.expanduser(name)], options, print_notice)
        self.builder = self.builder._replace(attachments=[*self.builder.attachments, *files])
        return len(files)

    def undo_last_turn(self) -> None:
        if self._unstored_prompt is None:
            with lock_conversation(self._session, self._conversation) as self._conversation:
                if not self._conversation.history.get_messages_through_last_prompt():
                    raise UsageError("there is no prompt to undo")
                self._conversation.history.undo_last_turn()
        self._unstored_prompt = None
        self.builder = self.builder._replace(attachments=())

    def save_conversation(self, name: str) -> None:
        """Store the history under `name`, where later turns are then added."""
        if name != self._conversation.name:
            with lock_conversation(self._session, self._conversation._replace(name=name)) as saved:
                if saved.history.messages:
                    raise UsageError(f"there is already a conversation named {name}")
                for step in self._conversation.history.to_steps():
                    saved.history.add_step(step)
        self._conversation = self._conversation._replace(name=name)

    def _build_pipeline(self, endpoint: Endpoint, model: str | None) -> Pipeline:
        targets = self._session.targets.resolve_targets(endpoint, model)
        if self._session.credentials.get_key_origin(targets[0]) is None:
            self._session.credentials.resolve_credentials(targets[0])  # raises if a key is needed
        return self._session.build_pipeline(targets)


@contextmanager
def open_chat(session: Session, name: str | None) -> Iterator[Chat]:
    if name is not None and session.settings.console.continues:
        raise UsageError("--continue and a name cannot be used together")
    conversation = select_conversation(session, name)
    conversation = conversation._replace(retains_responses=True, retains_partial_responses=True)
    with open_tool_setup(session, confirm_local_tools=True) as tools:
        yield Chat(session, conversation, tools)
