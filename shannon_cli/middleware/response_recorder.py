"""Selects the text that the log stores.

Billed text that could not be delivered is always stored, and goes to stderr if the log fails. As in
a shell, an interactive user also has a history of prompts and answers, and a script does not.
"""

import os
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from shannon_cli.core import limits
from shannon_cli.core.errors import ShannonError
from shannon_cli.core.request import Request
from shannon_cli.core.response import ModelResponse
from shannon_cli.core.result import RequestResult
from shannon_cli.core.target import Target
from shannon_cli.core.usage import BYTES_PER_TOKEN
from shannon_cli.storage.history import Endpoint
from shannon_cli.storage.log import LoggedPrompt, RequestLog

_MAX_PENDING_CHARS = limits.MIB


class UndeliveredTexts:
    """Holds each undelivered text until the log has committed it. Thread-safe."""

    def __init__(self, log: RequestLog, print_unsaved_text: Callable[[str], None]) -> None:
        self._log = log
        self._print_unsaved_text = print_unsaved_text
        self._lock = threading.Lock()
        self._texts: list[str] = []
        self._char_count = 0

    def add_text(self, text: str) -> None:
        """Track `text`, which has already been passed to the log."""
        with self._lock:
            self._texts.append(text)
            self._char_count += len(text)
        if self._char_count > _MAX_PENDING_CHARS:
            self.flush_texts()

    def flush_texts(self) -> bool:
        """Wait for the log, and print the texts if it fails. Returns whether it has them."""
        with self._lock:
            texts, self._texts, self._char_count = self._texts, [], 0
            # An earlier flush by another caller may have consumed the failure of these writes.
            if (not texts or self._log.flush()) and not self._log.error_message:
                return True
            for text in texts:
                self._print_unsaved_text(text)
            return False


class ResponseRecorder(NamedTuple):
    log: RequestLog
    undelivered_texts: UndeliveredTexts
    targets: Sequence[Target]
    is_history_enabled: bool  # store every prompt and answer, not only undelivered text

    def save_result(
        self,
        request: Request,
        result: RequestResult,
        was_written: bool,
        terminal: str | None = None,
        conversation: str | None = None,
    ) -> bool:
        """Store the loggable text of `result`. Returns whether any text was undelivered."""
        undelivered = _find_undelivered_response(result, was_written)
        is_earlier_attempt = undelivered is not None and undelivered is not result.response
        if is_earlier_attempt and result.response.withheld_tool_calls:
            self.log.save_response(result.response, None)
        response = undelivered or (result.response if self.is_history_enabled else None)
        if response is None or response.start is None:
            return False
        from shannon_cli.middleware.cache import ResponseCache

        request_hash = ResponseCache(self.log, self.targets).compute_storage_hash(request, response)
        prompt = self._build_prompt_record(request, conversation)
        self.log.save_response(response, request_hash, prompt, terminal if prompt else None)
        if undelivered:
            self.undelivered_texts.add_text(undelivered.text or undelivered.reasoning)
        return undelivered is not None

    def save_untrusted_response(self, response: ModelResponse, error: ShannonError) -> None:
        """Store a billed response as failed, so that neither the cache nor `last` trusts it."""
        if response.start and response.text:
            response = response.with_error(response.completion.error or error)
            # The log has one text for each request id and hash, and packed rows share the id.
            self.log.save_response(response, request_hash=os.urandom(16))
            self.undelivered_texts.add_text(response.text)

    def _build_prompt_record(
        self, request: Request, conversation: str | None
    ) -> LoggedPrompt | None:
        if not self.is_history_enabled:
            return None
        if request.estimate_prompt_tokens() * BYTES_PER_TOKEN > limits.MAX_LOGGED_TEXT_CHARS:
            return None
        endpoint = Endpoint.from_target(self.targets[0], request.model)
        return LoggedPrompt(list(request.messages), request.system, endpoint, conversation)


def _find_undelivered_response(result: RequestResult, was_written: bool) -> ModelResponse | None:
    if result.best_partial_response and not result.is_success:
        return result.best_partial_response
    if was_written or result.cached or not result.response.has_content:
        return None
    return result.response
