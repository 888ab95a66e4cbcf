"""Sends one turn of a conversation, and stores its response."""

from collections.abc import Iterator
from contextlib import closing
from typing import Self

from shannon_cli.client.conversation import Conversation
from shannon_cli.client.session import Session
from shannon_cli.core import limits
from shannon_cli.core.accumulator import ResultAccumulator
from shannon_cli.core.clock import Deadline
from shannon_cli.core.errors import ShannonError
from shannon_cli.core.events import ToolCheckpoint
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.interfaces import EventStream
from shannon_cli.core.messages import make_assistant_message
from shannon_cli.core.result import RequestResult
from shannon_cli.middleware.pipeline import Pipeline
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.prompts.conversation import Turn
from shannon_cli.protocol import formats
from shannon_cli.storage.history import Endpoint


class PromptRun:
    """However a run ends, its billed text is either delivered or saved in the log.

    with run:
        for event in run.stream_events(is_streaming_output=True):
            ...
        run.was_delivered = write(run.result)
    """

    def __init__(
        self,
        session: Session,
        pipeline: Pipeline,
        validator: ResponseValidator,
        conversation: Conversation,
        turn: Turn,
    ) -> None:
        self.turn = turn
        self.was_delivered = False
        self.is_recoverable_from_log = False  # set on exit: the log has undelivered text
        self._session = session
        self._pipeline = pipeline
        self._validator = validator
        self._conversation = conversation
        self._accumulator = ResultAccumulator()
        self._events: EventStream | None = None
        self._sent_request = turn.request
        self._storage_error: ShannonError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        try:
            if self._events:
                self._events.close()
        finally:
            self._save_to_log()
        if self._storage_error and exception_type is None:
            raise self._storage_error

    @property
    def result(self) -> RequestResult:
        """The result so far, which is a failure until the response has completed."""
        return self._accumulator.get_result()

    def iter_request_bodies(self) -> Iterator[bytes]:
        """Yield the requests that `stream_events` would send, for --dry-run."""
        self._pipeline.validate_request(self.turn.request)
        yield formats.build_request_body(self.turn.request, self._pipeline.targets[0].server)

    def stream_events(self, is_streaming_output: bool, retains_text: bool = True) -> EventStream:
        """Send the request. A failure ends the stream, and is reported in `result`.

        With `is_streaming_output` the caller delivers text as it arrives, so a request is not
        retried once its text has begun. Without `retains_text`, `result` may omit a long answer.
        """
        if len(self._pipeline.targets) > 1:
            self._pipeline.validate_request(self.turn.request)
        session = self._session
        retains_text |= self._conversation.retains_responses or session.settings.log.cache
        if not retains_text and not session.stores_history:
            self._accumulator = ResultAccumulator(limits.MAX_LOGGED_STREAM_CHARS)
        self._events = self._iter_events(is_streaming_output)
        return self._events

    def _iter_events(self, is_streaming_output: bool) -> EventStream:
        pipeline, turn = self._pipeline, self.turn
        cache = self._session.create_cache(pipeline)
        backend = pipeline.build_backend(self._validator, cache, is_streaming_output)
        deadline = Deadline(self._session.settings.server.timeout, pipeline.clock)
        events = backend.stream_events(turn.request._replace(deadline=deadline))
        endpoint = Endpoint.from_target(pipeline.targets[0], pipeline.targets[0].model)
        try:
            with closing(self._accumulator.observe_events(events)) as observed_events:
                for event in observed_events:
                    if isinstance(event, ToolCheckpoint):
                        turn.store_messages(event.messages, endpoint)
                    yield event
        finally:
            self._sent_request = turn.request
            self._store_response(endpoint)

    def _store_response(self, endpoint: Endpoint) -> None:
        """An error is raised only on exit, so that the answer is delivered regardless."""
        conversation, response = self._conversation, self._accumulator.get_response()
        try:
            if conversation.retains_responses and response.status is ExitStatus.COMPLETE:
                self.turn.store_messages([response.to_message()], endpoint)
            elif conversation.retains_partial_responses and response.text.strip():
                message = make_assistant_message(response.text)
                self.turn.store_messages([message], endpoint, response.status.label)
        except ShannonError as error:
            self._storage_error = error

    def _save_to_log(self) -> None:
        if self._events is None:
            return
        terminal_id = self._session.frontend.get_terminal_id()
        if terminal_id:
            self._session.clear_terminal_session(terminal_id)
        recorder = self._session.create_recorder(self._pipeline)
        name = self._conversation.name
        if recorder and recorder.save_result(
            self._sent_request, self.result, self.was_delivered, terminal_id, name
        ):
            self.is_recoverable_from_log = recorder.undelivered_texts.flush_texts()
