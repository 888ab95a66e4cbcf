"""Ollama's silent prompt truncation in a batch."""

import pytest

from tests.support.ollama import MockOllama


@pytest.mark.parametrize("model", ["m@ollama", "m"])
def test_only_row_exceeding_context_is_rejected(shannon, server, model):
    # A separate path, so that "m" does not inherit the provider's capabilities by its base URL.
    shannon.write_config(f'[providers.ollama]\nbase_url = "{server.origin}/named/v1"')
    server.set_responses(MockOllama())
    rows = "\n".join("word " * count for count in (400, 600, 400, 3))
    statuses = [row["status"] for row in shannon("batch", "-m", model, input=rows).json_lines]
    assert statuses == ["complete", "rejected", "complete", "complete"]
