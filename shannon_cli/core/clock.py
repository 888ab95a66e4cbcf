"""An injectable monotonic clock, and deadlines."""

import threading
import time

_MAX_WAIT_SECONDS = 0.25


class Clock:
    """Monotonic time in seconds. After `stop_waiting`, every `sleep_for` returns immediately."""

    def __init__(self) -> None:
        self._stopped = threading.Event()

    def get_time(self) -> float:
        return time.monotonic()

    def sleep_for(self, seconds: float) -> None:
        # A signal that arrives just before a wait starts is not handled until that wait ends.
        end_time = time.monotonic() + seconds
        while (remaining_seconds := end_time - time.monotonic()) > 0 and not self.is_stopped:
            self._stopped.wait(min(remaining_seconds, _MAX_WAIT_SECONDS))

    def stop_waiting(self) -> None:
        self._stopped.set()

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()


class Deadline:
    """The expiry time of one prompt, including its retries and tool iterations."""

    __slots__ = ("_clock", "_expires_at")

    def __init__(self, seconds: float, clock: Clock) -> None:
        self._clock = clock
        self._expires_at = clock.get_time() + seconds

    def get_remaining_seconds(self) -> float:
        return self._expires_at - self._clock.get_time()

    def is_expired(self) -> bool:
        return self.get_remaining_seconds() <= 0

    def extend_by(self, seconds: float) -> None:
        """Exclude `seconds` spent in a batch's queue or waiting for user input."""
        self._expires_at += seconds


NO_DEADLINE = Deadline(float("inf"), Clock())
