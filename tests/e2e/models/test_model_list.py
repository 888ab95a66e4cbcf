"""Listing a server's models with `shannon models`."""

import json

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.routing import set_up_other_provider
from tests.support.server import ScriptedResponse, make_error_response


def test_models_follows_pagination(shannon, server):
    def build_page(request):
        is_last_page = request.path == "/v1/models?after_id=a"
        page = {"data": [{"id": "b" if is_last_page else "a"}], "has_more": not is_last_page}
        return [json.dumps(page).encode()]

    server.set_responses(build_page)
    assert shannon("models").stdout == "a\nb\n"
    assert shannon("models", "--json").json == [{"id": "a"}, {"id": "b"}]


@pytest.mark.parametrize(
    "response", [make_error_response(404), ScriptedResponse([b"<html>"]), ScriptedResponse([b"5"])]
)
def test_server_without_model_list_is_reported(shannon, server, response):
    server.set_responses(response)
    result = shannon("models")
    assert result.exit_code == ExitStatus.REJECTED
    assert result.stdout == ""
    assert "no list of models" in result.stderr


def test_models_lists_named_provider(shannon, server, other_server):
    set_up_other_provider(shannon, server, other_server)
    other_server.set_responses([b'{"data": [{"id": "a"}]}'])
    assert shannon("models", "other").stdout == "a\n"
    assert shannon("models", "nobody").exit_code == ExitStatus.USAGE
