"""The base class of the middleware that holds a permit while a request is in flight."""

from abc import ABC, abstractmethod
from contextlib import closing
from typing import Generic, TypeVar

from shannon_cli.core.clock import Clock
from shannon_cli.core.errors import ShannonError
from shannon_cli.core.events import RequestAborted, ResponseCompleted
from shannon_cli.core.interfaces import Backend, EventStream
from shannon_cli.core.request import Request

POLL_INTERVAL_SECONDS = 0.1  # how often a waiting request checks whether the run has stopped

Permit = TypeVar("Permit")


class PermitMiddleware(ABC, Generic[Permit]):
    def __init__(self, inner: Backend, clock: Clock, extends_deadline: bool) -> None:
        """With `extends_deadline`, the wait for a permit does not count against the deadline."""
        self._inner = inner
        self._clock = clock
        self._extends_deadline = extends_deadline

    def stream_events(self, request: Request) -> EventStream:
        queued_at = self._clock.get_time()
        permit = self._acquire_permit(request)
        if self._extends_deadline:
            request.deadline.extend_by(self._clock.get_time() - queued_at)
        if isinstance(permit, ShannonError):
            yield RequestAborted(permit)
            return
        is_released = False
        try:
            with closing(self._inner.stream_events(request)) as events:
                for event in events:
                    if isinstance(event, ResponseCompleted):
                        is_released = True
                        if error := self._release_permit(permit, event):
                            event = event._replace(error=error)
                    yield event
        finally:
            if not is_released:
                self._release_permit(permit, None)

    @abstractmethod
    def _acquire_permit(self, request: Request) -> Permit | ShannonError:
        """Block until `request` may be sent, or return the error that aborts it."""

    @abstractmethod
    def _release_permit(
        self, permit: Permit, completion: ResponseCompleted | None
    ) -> ShannonError | None:
        """Release `permit`, and optionally return an error that replaces `completion.error`.

        `completion` is None if the request was not sent, or was cancelled in flight.
        """
