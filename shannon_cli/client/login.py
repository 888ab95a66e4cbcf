"""Stores and deletes the API key of a server."""

from shannon_cli.client.session import Session
from shannon_cli.config.credentials import LOGIN_COMMAND
from shannon_cli.config.key_sources import validate_api_key
from shannon_cli.config.targets import ResolvedTarget
from shannon_cli.core.clock import Clock, Deadline
from shannon_cli.core.errors import ErrorCode, ShannonError
from shannon_cli.core.redaction import Secret
from shannon_cli.storage import keys

_KEY_TEST_TIMEOUT_SECONDS = 15.0


def store_key(session: Session, target: ResolvedTarget, text: str, should_verify: bool) -> None:
    key = validate_api_key(text, "the input")
    if should_verify:
        _verify_key(session, target, key)
    keys.store_api_key(target.address, key)
    print_notice = session.frontend.print_notice
    print_notice(f"the key for {target.address.public_url} is stored in {keys.get_keys_path()}")
    origin = session.credentials.get_key_origin(target)
    if origin != LOGIN_COMMAND:
        print_notice(f"the key from {origin} takes precedence while it is set")


def delete_key(session: Session, target: ResolvedTarget) -> None:
    keys.store_api_key(target.address, None)
    session.frontend.print_notice(f"no key is stored for {target.address.public_url} now")


def _verify_key(session: Session, target: ResolvedTarget, key: Secret) -> None:
    """Raise only if the server rejects the key: it may merely be unreachable."""
    path = target.provider.definition.key_test_path
    if path is None:
        return
    try:
        deadline = Deadline(_KEY_TEST_TIMEOUT_SECONDS, Clock())
        session.get_backend(target, key=key).fetch_path(path, {}, deadline)
    except ShannonError as error:
        if error.code is ErrorCode.API_KEY_REJECTED:
            raise error.copy_with(hint="The key was not stored.") from None
        session.frontend.print_notice(f"the key could not be tested: {error.message}")
    else:
        session.frontend.print_notice("the server accepts the key")
