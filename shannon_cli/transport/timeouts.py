"""The socket timeouts and the deadline of one request."""

from typing import NamedTuple

from shannon_cli.core.clock import Clock, Deadline

_CLOCK = Clock()


class Timeouts(NamedTuple):
    """The maximum time without socket activity, in seconds."""

    first_token_seconds: float  # from the end of the upload until the first content delta
    idle_seconds: float  # in every other phase


class RequestTimeout:
    """Supplies the timeout of each socket operation, so that none outlasts the deadline."""

    __slots__ = ("_timeouts", "deadline", "read_timeout_seconds")

    def __init__(self, timeouts: Timeouts, deadline: Deadline) -> None:
        self._timeouts = timeouts
        self.deadline = deadline
        self.read_timeout_seconds = timeouts.idle_seconds

    def get_socket_timeout(self) -> float:
        """Return the timeout in seconds. Raises `TimeoutError` if the deadline has expired."""
        remaining_seconds = self.deadline.get_remaining_seconds()
        if remaining_seconds <= 0:
            raise TimeoutError
        return min(remaining_seconds, self.read_timeout_seconds)

    def record_upload_complete(self) -> None:
        self.read_timeout_seconds = self._timeouts.first_token_seconds

    def record_first_token(self) -> None:
        self.read_timeout_seconds = self._timeouts.idle_seconds

    def cap_deadline(self, seconds: float) -> None:
        """Move the deadline to at most `seconds` from now, to read a non-essential body."""
        self.deadline = Deadline(min(seconds, self.deadline.get_remaining_seconds()), _CLOCK)
