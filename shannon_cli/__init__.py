"""The LLM command line that a script can trust, and its Python API (see docs/python.md)."""

TYPE_CHECKING = False  # importing `typing` would slow `import shannon_cli`
if TYPE_CHECKING:
    from shannon_cli.batch.results import RowResult
    from shannon_cli.client.api import Client
    from shannon_cli.core.errors import ShannonError
    from shannon_cli.core.events import ReasoningDelta, RetryScheduled, TextDelta, ToolResult
    from shannon_cli.core.exit_status import ExitStatus
    from shannon_cli.core.result import RequestResult
    from shannon_cli.core.version import __version__

__all__ = [
    "Client",
    "ExitStatus",
    "ReasoningDelta",
    "RequestResult",
    "RetryScheduled",
    "RowResult",
    "ShannonError",
    "TextDelta",
    "ToolResult",
    "__version__",
]

_MODULES_BY_NAME = {
    "Client": "client.api",
    "ExitStatus": "core.exit_status",
    "ReasoningDelta": "core.events",
    "RequestResult": "core.result",
    "RetryScheduled": "core.events",
    "RowResult": "batch.results",
    "ShannonError": "core.errors",
    "TextDelta": "core.events",
    "ToolResult": "core.events",
    "__version__": "core.version",
}

if not TYPE_CHECKING:  # so that a type checker still reports an unknown name

    def __getattr__(name: str) -> object:
        """Import each public name on first use."""
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
