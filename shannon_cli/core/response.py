"""The model's response to one request."""

from collections.abc import Sequence
from typing import NamedTuple

from shannon_cli.core.errors import ShannonError
from shannon_cli.core.events import RequestStarted, ResponseCompleted
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.messages import Message, ToolCall, make_assistant_message


class ModelResponse(NamedTuple):
    start: RequestStarted | None  # None if no request was sent
    completion: ResponseCompleted
    text: str = ""  # the full output text, of which a validator may extract a part as `content`
    reasoning: str = ""

    @property
    def status(self) -> ExitStatus:
        if self.completion.error:
            return self.completion.error.exit_status
        if self.completion.is_truncation_allowed:
            return ExitStatus.TRUNCATED
        return ExitStatus.COMPLETE

    @property
    def content(self) -> str:
        validated_output = self.completion.validated_output
        return validated_output.content if validated_output else self.text

    @property
    def tool_calls(self) -> Sequence[ToolCall]:
        return () if self.completion.error else self.completion.tool_calls

    @property
    def withheld_tool_calls(self) -> Sequence[ToolCall]:
        """The calls of a failed or truncated response: billed, but not to be executed."""
        if self.completion.error:
            return self.completion.tool_calls or self.completion.invalid_tool_calls
        return self.completion.invalid_tool_calls

    @property
    def has_content(self) -> bool:
        return bool(self.text or self.reasoning or self.tool_calls or self.withheld_tool_calls)

    def with_error(self, error: ShannonError) -> "ModelResponse":
        return self._replace(completion=self.completion._replace(error=error))

    def to_message(self) -> Message:
        """Return the assistant message that represents this response in later requests."""
        message = make_assistant_message(self.text)
        if self.tool_calls:
            message["tool_calls"] = [call.to_message_dict() for call in self.tool_calls]
            if self.completion.provider_metadata:
                message["native"] = self.completion.provider_metadata
        return message
