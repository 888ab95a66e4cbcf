"""The public Python API. docs/python.md is its manual."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Self

from shannon_cli.client.frontend import Frontend
from shannon_cli.client.prompt_run import PromptRun
from shannon_cli.client.prompt_setup import PromptSetup, open_prompt
from shannon_cli.client.session import Session
from shannon_cli.config.loader import Settings
from shannon_cli.core.errors import ShannonError, UsageError
from shannon_cli.core.events import ReasoningDelta, RetryScheduled, TextDelta, ToolResult
from shannon_cli.core.result import RequestResult

if TYPE_CHECKING:
    from shannon_cli.batch.results import RowResult
    from shannon_cli.client.batch_setup import BatchSetup

StreamEvent = TextDelta | ReasoningDelta | RetryScheduled | ToolResult | RequestResult
Rows = str | os.PathLike[str] | Iterable[Mapping[str, Any] | str | RequestResult]


class Client:
    """Sends prompts and batches, with the same configuration and API keys as the command.

    Settings are the keys of the configuration file. Those of a call override those of the client,
    which override profiles, the environment and the file. Threads may share a client.

        with Client(model="llama3.2@ollama") as client:
            born = client.send_prompt("Who wrote Dune?", schema="name, born int").data["born"]

    Raises:
        ShannonError: If a setting is unknown or has an invalid value.
    """

    def __init__(self, **settings: Any) -> None:
        from shannon_cli.client.call_settings import convert_keywords
        from shannon_cli.client.resources import SharedResources

        self._source = convert_keywords(settings)
        self._frontend = Frontend()
        self._resources: SharedResources | None = SharedResources()
        self._command_settings: Settings | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop unfinished batches, and close the connections and the log.

        A later call opens them again.
        """
        if self._resources:
            self._resources.close()

    def send_prompt(self, prompt: str = "", **settings: Any) -> RequestResult:
        """Send `prompt`, with retries, and return the complete answer.

        Raises:
            ShannonError: Wherever `shannon ask` would exit with a non-zero status. If a request
                was sent, its `result` has the text that arrived.
        """
        *_, result = self._iter_prompt_events(prompt, settings, is_streaming=False)
        assert isinstance(result, RequestResult)
        return result

    def stream_events(
        self, prompt: str = "", **settings: Any
    ) -> Generator[StreamEvent, None, None]:
        """Send `prompt`, and yield its events as they arrive. The last is the `RequestResult`.

        The `TextDelta` events add up to the answer, exactly once: a request is not retried after
        the first one. An answer that must be validated first comes as one `TextDelta` at the end.

        Raises:
            ShannonError: In place of the last event, as `send_prompt` does.
        """
        return self._iter_prompt_events(prompt, settings, is_streaming=True)

    def run_batch(self, rows: Rows, **settings: Any) -> "Generator[RowResult, None, None]":
        """Send each of `rows`, and yield the results in input order, failed rows included.

        `rows` is a path, or an iterable of dicts or strings. Nothing is sent until iteration
        starts. With `output`, results are stored in that file, and a later run resumes from it.

        Raises:
            ShannonError: For invalid input, before anything is sent. After the last result, if
                the run was aborted, as by a rejected API key or an exhausted budget.
        """
        source = os.fspath(rows) if isinstance(rows, os.PathLike) else rows
        results = self._iter_batch_results(source, settings)
        if self._resources:
            self._resources.track_generator(results)
        return results

    # The command line uses the members below, which are not part of the stable API.

    @classmethod
    def for_command(cls, settings: Settings, frontend: Frontend) -> Self:
        """Return a client for a process that ends with its one command."""
        client = cls.__new__(cls)
        client._command_settings, client._frontend, client._resources = settings, frontend, None
        return client

    @contextmanager
    def open_session(self, *, is_batch: bool = False, **keywords: Any) -> Iterator[Session]:
        settings = self._command_settings
        if settings is None:
            from shannon_cli.client.call_settings import load_call_settings

            settings = load_call_settings(self._source, keywords, is_batch)
        with closing(Session(settings, self._frontend, self._resources)) as session:
            yield session

    @contextmanager
    def open_prompt(self, **settings: Any) -> Iterator[PromptSetup]:
        with (
            self.open_session(is_batch=False, **settings) as session,
            open_prompt(session) as setup,
        ):
            yield setup

    @contextmanager
    def open_batch(self, source: object, **settings: Any) -> Iterator["BatchSetup"]:
        from shannon_cli.client.batch_run import open_batch

        session_context = self.open_session(is_batch=True, **settings)
        with session_context as session, open_batch(session, source) as setup:
            yield setup

    def _iter_batch_results(
        self, source: object, settings: Mapping[str, Any]
    ) -> "Generator[RowResult, None, None]":
        from shannon_cli.client.batch_run import BatchRun

        with self.open_batch(source, **settings) as setup:
            run = BatchRun(setup, source)
            yield from run.iter_results()
        if run.last_result:
            yield run.last_result
        run.raise_if_aborted()

    def _iter_prompt_events(
        self, prompt: str, settings: Mapping[str, Any], is_streaming: bool
    ) -> Generator[StreamEvent, None, None]:
        if not isinstance(prompt, str):
            raise UsageError(f"prompt must be a str, not {type(prompt).__name__}")
        run: PromptRun | None = None
        try:
            with self.open_prompt(**settings) as setup, setup.open_run(prompt) as run, run:
                is_streaming &= not setup.must_hold_answer
                for event in run.stream_events(is_streaming):
                    if isinstance(event, ReasoningDelta | RetryScheduled | ToolResult) or (
                        is_streaming and isinstance(event, TextDelta)
                    ):
                        yield event
                result = run.result
                if result.exception:
                    raise result.exception
                if result.answer and not is_streaming:
                    yield TextDelta([result.answer])
                run.was_delivered = True
        except ShannonError as error:
            was_sent = run is not None and (run.result.attempts > 0 or run.result.cached)
            raise error.copy_with(result=run.result if run and was_sent else None) from None
        yield result
