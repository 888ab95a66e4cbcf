"""The messages of a conversation, and the steps that modify them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import Message
from shannon_cli.core.target import Target


class Endpoint(NamedTuple):
    """The model and server of a conversation. Older files have only `model`."""

    model: str | None = None
    base_url: str | None = None
    api: str | None = None
    provider: str | None = None

    @classmethod
    def from_target(cls, target: Target, model: str) -> "Endpoint":
        return cls(model, target.server.address.build_url(), target.server.api, target.provider)

    def to_dict(self) -> JsonObject:
        return {
            "model": self.model,
            "base_url": self.base_url,
            "api": self.api,
            "provider": self.provider,
        }

    @classmethod
    def from_dict(cls, fields: JsonObject) -> "Endpoint":
        return cls(
            model=fields.get("model"),
            base_url=fields.get("base_url"),
            api=fields.get("api"),
            provider=fields.get("provider"),
        )


class HistoryStep(NamedTuple):
    """A response, or part of a tool iteration, with the messages that preceded it."""

    messages: Sequence[Message]
    endpoint: Endpoint
    system: str | None  # the system prompt from this step on
    retained_message_count: int | None = None  # of the earlier messages; None retains all
    tools: Sequence[JsonObject] = ()  # the declared tools, if calls are pending
    incomplete_status: str | None = None  # the response status, unless it is complete


class History:
    """A conversation, which is only in memory unless `persist_step` is set."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.endpoint = Endpoint()
        self.system: str | None = None
        self.tools: Sequence[JsonObject] = ()
        self.incomplete_statuses: dict[int, str] = {}  # by message index
        self.persist_step: Callable[[HistoryStep], None] | None = None

    def add_step(self, step: HistoryStep) -> None:
        if self.persist_step:
            self.persist_step(step)
        if (count := step.retained_message_count) is not None:
            del self.messages[count:]
            statuses = self.incomplete_statuses.items()
            self.incomplete_statuses = {
                index: status for index, status in statuses if index < count
            }
        self.messages += step.messages
        if step.incomplete_status:
            self.incomplete_statuses[len(self.messages) - 1] = step.incomplete_status
        if step.endpoint.model:
            self.endpoint = step.endpoint
        self.system = step.system
        self.tools = step.tools

    def undo_last_turn(self) -> None:
        """Remove the last user message and all later messages."""
        retained_message_count = max(len(self.get_messages_through_last_prompt()) - 1, 0)
        self.add_step(HistoryStep([], self.endpoint, self.system, retained_message_count))

    def to_steps(self) -> list[HistoryStep]:
        """Return the minimal list of steps that reproduces this history."""
        steps: list[HistoryStep] = []
        if not self.messages:
            return steps
        start = 0
        for end in sorted({*self.incomplete_statuses, len(self.messages) - 1}):
            step = HistoryStep(self.messages[start : end + 1], self.endpoint, self.system)
            status = self.incomplete_statuses.get(end)
            steps.append(step._replace(tools=self.tools, incomplete_status=status))
            start = end + 1
        return steps

    def get_messages_through_last_prompt(self) -> list[Message]:
        for index in reversed(range(len(self.messages))):
            if self.messages[index]["role"] == "user":
                return self.messages[: index + 1]
        return []
