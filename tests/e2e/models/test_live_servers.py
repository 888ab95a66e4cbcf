"""`models` against a real model server. See tests/support/live_servers.py."""

import pytest

from tests.support.live_servers import MODEL, URL_VARIABLES, make_live_runner


@pytest.mark.parametrize("provider", URL_VARIABLES)
def test_loaded_model_is_listed(shannon, provider):
    make_live_runner(shannon, provider)  # sets the base URL
    assert MODEL in shannon("models").stdout
