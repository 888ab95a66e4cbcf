"""`batch` against a real model server. See tests/support/live_servers.py."""

import pytest

from tests.support.live_servers import URL_VARIABLES, make_live_runner


@pytest.mark.parametrize("provider", URL_VARIABLES)
def test_each_row_receives_its_own_response(shannon, provider):
    run_live = make_live_runner(shannon, provider)
    result = run_live("batch", "-t", "What is the capital of {{input}}?", input="France\nItaly\n")
    france_row, italy_row = result.json_lines
    assert "Paris" in france_row["answer"]
    assert "Paris" not in italy_row["answer"]
