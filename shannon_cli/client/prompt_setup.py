"""Prepares a single prompt: its files, its tools, its conversation and its targets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shannon_cli.attachments.text_files import decode_stdin_text, read_stdin, read_text_file
from shannon_cli.client.conversation import Conversation, lock_conversation, select_conversation
from shannon_cli.client.prompt_run import PromptRun
from shannon_cli.client.request_builder import (
    RequestBuilder,
    list_input_paths,
    require_distinct_paths,
)
from shannon_cli.client.session import Session
from shannon_cli.client.tool_setup import open_tool_setup
from shannon_cli.config.loader import Settings
from shannon_cli.core import jsonio
from shannon_cli.core.errors import UsageError
from shannon_cli.middleware.pipeline import Pipeline
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.prompts.builder import PromptBuilder
from shannon_cli.prompts.conversation import Turn, start_turn, submit_tool_results
from shannon_cli.storage.history import History


class PromptInput(NamedTuple):
    text: str
    piped: bytes  # UTF-8
    tool_results: str | None


class PromptSetup(NamedTuple):
    session: Session
    conversation: Conversation
    builder: PromptBuilder  # its model is set once the conversation has been loaded
    validator: ResponseValidator

    @property
    def must_hold_answer(self) -> bool:
        """Whether text may be rejected or superseded later, and so cannot be streamed."""
        may_reject = self.validator.output_validator or self.builder.base_request.requires_tool_call
        return bool(may_reject or self.validator.tool_executor)

    @contextmanager
    def open_run(self, text: str, piped: bytes = b"") -> Iterator[PromptRun]:
        """Lock the conversation, and yield the run for the prompt `text` and the input `piped`."""
        session, settings = self.session, self.session.settings
        recorder = None
        if settings.prompt.record_file is not None:
            from shannon_cli.storage.stream_recorder import StreamRecorder

            recorder = StreamRecorder(settings.prompt.record_file)
        prompt = PromptInput(jsonio.repair_surrogates(text), piped, _read_tool_results(session))
        with lock_conversation(session, self.conversation) as conversation:
            targets = session.targets.resolve_targets(conversation.history.endpoint)
            pool_size = settings.concurrency.jobs if settings.prompt.split_tokens else None
            hook = recorder.record_chunks if recorder else None
            pipeline = session.build_pipeline(targets, pool_size, hook)
            yield self._create_run(pipeline, conversation, prompt)
        if recorder and recorder.error:
            raise recorder.error

    def _create_run(
        self, pipeline: Pipeline, conversation: Conversation, prompt: PromptInput
    ) -> PromptRun:
        base_request = self.builder.base_request._replace(model=pipeline.targets[0].model)
        builder = self.builder._replace(base_request=base_request)
        chunk_tokens = self.session.settings.prompt.split_tokens
        if chunk_tokens is None:
            turn = self._build_turn(builder, conversation.history, prompt)
            return PromptRun(self.session, pipeline, self.validator, conversation, turn)
        from shannon_cli.client.split_run import SplitInput, SplitRun

        split_input = SplitInput(builder, prompt.text, prompt.piped, chunk_tokens)
        turn = Turn(conversation.history, base_request, [])
        if split_input.fits_one_request:
            turn = self._build_turn(builder, conversation.history, prompt)
        return SplitRun(self.session, pipeline, self.validator, conversation, turn, split_input)

    def _build_turn(self, builder: PromptBuilder, history: History, prompt: PromptInput) -> Turn:
        if prompt.tool_results is None:
            messages = builder.build_messages_with_stdin(prompt.text, prompt.piped)
            runs_tools = self.validator.tool_executor is not None
            return start_turn(history, builder.base_request, messages, runs_tools)
        # The template and a profile's files were sent with the prompt that led to the calls.
        messages = []
        if prompt.text.strip() or prompt.piped.strip():
            messages = builder.build_messages_with_stdin(prompt.text, prompt.piped)
        elif self.session.settings.is_argument("file"):
            messages = builder.build_messages("")
        return submit_tool_results(history, builder.base_request, messages, prompt.tool_results)


@contextmanager
def open_prompt(session: Session) -> Iterator[PromptSetup]:
    """Read the files that the settings name, and start the tools."""
    settings = session.settings
    output_paths = _validate_output_paths(settings)
    if settings.prompt.split_tokens and settings.prompt.tool_results_file:
        raise UsageError("--split and --tool-results cannot be used together")
    conversation = select_conversation(session, settings.prompt.conversation)
    request_builder = RequestBuilder(session, settings.attachments.names, output_paths)
    with open_tool_setup(session) as tools:
        builder = request_builder.create_prompt_builder("", tools.definitions)
        validator = request_builder.create_validator(tools.tool_executor)
        yield PromptSetup(session, conversation, builder, validator)


def _validate_output_paths(settings: Settings) -> list[str]:
    """Return the files that the run writes. Only --output may also be an input."""
    paths = {"tool_calls": settings.output.tool_calls_file, "record": settings.prompt.record_file}
    require_distinct_paths(output=settings.output.path, **paths)
    for input_path in list_input_paths(settings):
        require_distinct_paths(input=input_path, **paths)
    return [path for path in (settings.output.path, *paths.values()) if path]


def _read_tool_results(session: Session) -> str | None:
    path = session.settings.prompt.tool_results_file
    if path == "-":
        return decode_stdin_text(read_stdin(session.frontend.print_notice))
    return None if path is None else read_text_file(path)
