"""Helpers shared by the request encoders."""

from shannon_cli.core.errors import ErrorCode, UsageError
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.core.messages import Message


def make_unsupported_error(api: str, feature: str) -> UsageError:
    message = f"the {api} API does not support {feature}"
    return UsageError(message, code=ErrorCode.UNSUPPORTED_BY_API)


def get_metadata_items(message: Message, api: str) -> list[JsonObject]:
    """Return the provider metadata items of `message`, if the parser for `api` produced them."""
    metadata = message.get("native")
    return metadata["items"] if metadata and metadata["api"] == api else []
