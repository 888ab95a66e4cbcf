"""Resources shared between runs: connection pools, the log, and API keys from `key_command`."""

import inspect
import os
import threading
import weakref
from collections.abc import Callable, Generator, Hashable
from typing import TYPE_CHECKING

from shannon_cli.core.redaction import Secret
from shannon_cli.storage.log import RequestLog, RetentionPolicy

if TYPE_CHECKING:
    from shannon_cli.transport.backend import HttpBackend

_AnyGenerator = Generator[object, None, None]


class SharedResources:
    """Shared by all the calls of one `Client`. Thread-safe."""

    def __init__(self) -> None:
        self.key_cache: dict[str, Secret] = {}
        self._reset_state()

    def _reset_state(self) -> None:
        self._process_id = os.getpid()
        self._lock = threading.Lock()
        self._logs: dict[RetentionPolicy, RequestLog] = {}
        self._backends: dict[Hashable, HttpBackend] = {}
        self._finalizers: list[weakref.finalize[..., _AnyGenerator]] = []

    def discard_if_forked(self) -> None:
        """A child must not share its parent's sockets, and has none of its writer threads."""
        if os.getpid() != self._process_id:
            self._reset_state()

    def get_log(self, retention: RetentionPolicy) -> RequestLog:
        with self._lock:
            if retention not in self._logs:
                self._logs[retention] = RequestLog(retention)
            return self._logs[retention]

    def get_backend(
        self, cache_key: Hashable, create: Callable[[], "HttpBackend"]
    ) -> "HttpBackend":
        with self._lock:
            if cache_key not in self._backends:
                self._backends[cache_key] = create()
            return self._backends[cache_key]

    def track_generator(self, generator: _AnyGenerator) -> None:
        """Close `generator` in `close` or at exit, while the log and the workers still run."""
        finalizer = weakref.finalize(
            generator, _close_generator, weakref.ref(generator), os.getpid()
        )
        with self._lock:
            self._finalizers = [each for each in self._finalizers if each.alive] + [finalizer]

    def close(self) -> None:
        self.discard_if_forked()
        for finalizer in self._finalizers:
            finalizer()
        with self._lock:
            logs, self._logs = self._logs, {}
            backends, self._backends = self._backends, {}
        for backend in backends.values():
            backend.close()
        for log in logs.values():
            log.release_resources()


def _close_generator(reference: "weakref.ref[_AnyGenerator]", process_id: int) -> None:
    generator = reference() if os.getpid() == process_id else None  # a fork has no workers
    if generator and inspect.getgeneratorstate(generator) == inspect.GEN_SUSPENDED:
        generator.close()
