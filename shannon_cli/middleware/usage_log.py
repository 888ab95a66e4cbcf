"""Records the usage of every request in the log."""

from contextlib import closing

from shannon_cli.core.events import RequestStarted, ResponseCompleted
from shannon_cli.core.interfaces import Backend, EventStream
from shannon_cli.core.request import Request
from shannon_cli.storage.log import RequestLog


class UsageLogMiddleware:
    def __init__(self, inner: Backend, log: RequestLog) -> None:
        self._inner = inner
        self._log = log

    def stream_events(self, request: Request) -> EventStream:
        start = None
        try:
            with closing(self._inner.stream_events(request)) as events:
                for event in events:
                    if isinstance(event, RequestStarted):
                        start = event
                        self._log.start_request(start, request.estimate_prompt_tokens())
                    elif isinstance(event, ResponseCompleted) and start:
                        self._log.end_request(start, event)
                        start = None
                    yield event
        finally:
            if start:  # cancelled in flight, but still billed
                self._log.end_request(start, None)
