"""Lists the models of a server."""

from shannon_cli.client.session import Session
from shannon_cli.core import jsonio
from shannon_cli.core.clock import Clock, Deadline
from shannon_cli.core.errors import RequestRejectedError, ShannonError, truncate_for_display
from shannon_cli.core.jsonio import JsonObject


def fetch_models(session: Session, provider: str | None) -> dict[str, JsonObject]:
    """Return the entries of every page by model id. Raises RequestRejectedError if none exist."""
    backend = session.get_backend(session.targets.resolve_provider(provider))
    deadline = Deadline(session.settings.server.timeout, Clock())
    models: dict[str, JsonObject] = {}
    query: dict[str, str] = {}
    while True:
        try:
            page, has_more = _parse_page(backend.fetch_path("/models", query, deadline))
        except ShannonError as error:
            if error.details.http_status in (404, 405, 501) and not query:
                raise _make_no_model_list_error(error.message) from None
            raise
        has_new_models = not models.keys() >= page.keys()
        models |= page
        if not models:
            raise _make_no_model_list_error("the list is empty")
        if not has_more or not has_new_models:
            return models
        query = {"after_id": list(page)[-1]}


def _parse_page(body: bytes) -> tuple[dict[str, JsonObject], bool]:
    try:
        page = jsonio.loads_trusted(body)
        if isinstance(page, list):
            page = {"data": page}
        return {model["id"]: model for model in page["data"]}, bool(page.get("has_more"))
    except (ValueError, TypeError, KeyError):
        raise _make_no_model_list_error(f"body: {truncate_for_display(body, 200)}") from None


def _make_no_model_list_error(reason: str) -> ShannonError:
    hint = "Any name may still work with -m: see the server's documentation."
    return RequestRejectedError(f"the server has no list of models ({reason})", hint)
