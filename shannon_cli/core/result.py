"""The result of a prompt, and its JSON form. docs/ask.md describes the fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from shannon_cli.core.errors import ShannonError
from shannon_cli.core.events import RequestStarted, ResponseCompleted, ToolResult, ValidatedOutput
from shannon_cli.core.exit_status import STATUS_BY_LABEL, ExitStatus
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import ToolCall
from shannon_cli.core.response import ModelResponse
from shannon_cli.core.usage import Usage, UsageTotals


@dataclass(frozen=True, eq=False, repr=False)
class RequestResult:
    """The result of one prompt, which may have taken several requests.

    Each field of the JSON result is a property with the same name and value. A field that the
    JSON omits is None or empty. Two results are equal if their JSON is.
    """

    response: ModelResponse  # of the last request
    totals: UsageTotals  # of all requests
    best_partial_response: ModelResponse | None = None  # an earlier, failed one with more text
    tool_results: Sequence[ToolResult] = ()

    @classmethod
    def from_error(cls, error: ShannonError) -> Self:
        """Return the result of a prompt for which no request was sent."""
        return cls(ModelResponse(None, ResponseCompleted(error)), UsageTotals())

    @classmethod
    def from_response(cls, response: ModelResponse) -> Self:
        """Return the result of a prompt that took one request."""
        return cls(response, UsageTotals(1, response.completion.usage, response.completion.cost))

    @classmethod
    def from_dict(cls, fields: JsonObject) -> Self:
        """The inverse of `to_dict`. The JSON has no request id or requested model."""
        status = STATUS_BY_LABEL[fields["status"]]
        error = fields.get("error")
        usage = Usage(fields["usage"]) if fields.get("usage") else None
        completion = ResponseCompleted(
            ShannonError.from_dict(status, error) if error else None,
            tool_calls=[ToolCall.from_dict(call) for call in fields.get("tool_calls", ())],
            finish_reason=fields.get("finish_reason"),
            usage=usage,
            model=fields.get("model"),
            sources=fields.get("sources") or (),
            annotations=fields.get("annotations") or (),
            logprobs=fields.get("logprobs"),
            cost=fields.get("cost"),
            validated_output=ValidatedOutput(
                fields["answer"], "data" in fields, fields.get("data")
            ),
            is_truncation_allowed=status is ExitStatus.TRUNCATED and not error,
            is_cached=fields.get("cached", False),
            pack_size=fields.get("packed"),
        )
        start = RequestStarted(0, fields.get("server"), "")
        return cls(
            ModelResponse(start, completion, fields["answer"], fields.get("reasoning", "")),
            UsageTotals(fields.get("attempts", 0), usage, completion.cost),
            tool_results=tuple(map(_deserialize_tool_result, fields.get("tool_runs", ()))),
        )

    def to_dict(self) -> JsonObject:
        """Return the JSON result, as `shannon ask --json` prints it."""
        fields: JsonObject = {"status": self.status, "answer": self.answer}
        validated_output = self.response.completion.validated_output
        if validated_output and validated_output.is_json:
            fields["data"] = validated_output.data
        fields |= {
            "reasoning": self.reasoning,
            "tool_calls": self.tool_calls,
            "finish_reason": self.finish_reason,
            "usage": self.usage,
            "cost": self.cost,
            "cached": self.cached,
            "model": self.model,
            "server": self.server,
            "sources": self.sources,
            "annotations": self.annotations,
            "attempts": self.attempts,
            "error": self.error,
        }
        optional = {"logprobs": self.logprobs, "packed": self.packed, "tool_runs": self.tool_runs}
        return fields | {name: value for name, value in optional.items() if value}

    def with_earlier_usage(self, totals: UsageTotals) -> Self:
        """Return a copy that also counts `totals`, the usage of requests that led to this one."""
        return replace(self, totals=totals.merge_with(self.totals))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RequestResult) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.to_dict().items())
        return f"{type(self).__name__}({fields})"

    @property
    def exception(self) -> ShannonError | None:
        """The `error` field as an exception."""
        return self.response.completion.error

    @property
    def is_success(self) -> bool:
        """Whether the answer is complete, or is truncated and `allow_truncated` was set."""
        return self.exception is None

    # The JSON fields

    @property
    def status(self) -> str:
        return self.response.status.label

    @property
    def answer(self) -> str:
        return self.response.content

    @property
    def data(self) -> Any:
        validated_output = self.response.completion.validated_output
        return validated_output.data if validated_output else None

    @property
    def reasoning(self) -> str:
        return self.response.reasoning

    @property
    def tool_calls(self) -> list[JsonObject]:
        return [call.to_dict() for call in self.response.tool_calls]

    @property
    def finish_reason(self) -> str | None:
        return self.response.completion.finish_reason

    @property
    def usage(self) -> JsonObject | None:
        return self.totals.usage.reported if self.totals.usage else None

    @property
    def cost(self) -> float | None:
        return self.totals.cost

    @property
    def cached(self) -> bool:
        return self.response.completion.is_cached

    @property
    def model(self) -> str | None:
        return self.response.completion.model

    @property
    def server(self) -> str | None:
        return self.response.start.server if self.response.start else None

    @property
    def sources(self) -> list[Any]:
        return list(self.response.completion.sources)

    @property
    def annotations(self) -> list[Any]:
        return list(self.response.completion.annotations)

    @property
    def attempts(self) -> int:
        return self.totals.request_count

    @property
    def error(self) -> JsonObject | None:
        return self.exception.to_dict() if self.exception else None

    @property
    def logprobs(self) -> Any:
        return self.response.completion.logprobs

    @property
    def packed(self) -> int | None:
        return self.response.completion.pack_size

    @property
    def tool_runs(self) -> list[JsonObject]:
        return [serialize_tool_result(tool_result) for tool_result in self.tool_results]


def serialize_tool_result(tool_result: ToolResult) -> JsonObject:
    return tool_result.call.to_dict() | {"content": tool_result.content, "error": tool_result.error}


def _deserialize_tool_result(fields: JsonObject) -> ToolResult:
    return ToolResult(ToolCall.from_dict(fields), fields["content"], fields["error"], 0.0)
