"""Passing items between threads."""

from collections import deque
from typing import TypeVar

T = TypeVar("T")


def drain_queue(queue: deque[T]) -> list[T]:
    """Remove and return the items in `queue`. Other threads may append concurrently."""
    return [queue.popleft() for _ in range(len(queue))]
