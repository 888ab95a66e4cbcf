"""Costs, and the `usage` command."""

import pytest

from tests.support.streams import echo_prompt, make_chat_stream, make_error_event, make_text_chunk

PRICES_TOML = """
[prices.shannon-3]
input = 1000
output = 2000
[prices.expensive]
input = 1e4
output = 0
"""


def test_every_attempt_is_counted_at_its_model_price(shannon, server):
    shannon.write_config(PRICES_TOML)
    server.set_responses(
        [make_text_chunk("par"), make_error_event(), *make_chat_stream()], echo_prompt
    )
    assert shannon("ask", "--json", "hi").json["cost"] == pytest.approx(0.04)
    body = {"model": "expensive", "messages": [{"role": "user", "content": "a"}]}
    shannon.write_file("in.jsonl", {"custom_id": "1", "body": body})
    assert shannon("batch", "in.jsonl").json["cost"] == pytest.approx(0.1)
    usage = shannon("usage", "--json", "--by", "model").json
    assert usage["requests"] == 3
    assert usage["total_tokens"] == 45
    assert usage["cost"] == pytest.approx(0.14)
    request_counts = [(group["model"], group["requests"]) for group in usage["groups"]]
    assert request_counts == [("expensive", 1), ("shannon-3", 2)]
    assert server.url in shannon("usage", "--by", "server", "--since", "7d").stdout


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"prompt_tokens": 10, "completion_tokens": 5, "cost": 7}, 7),
        ({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 110}, 0.21),
    ],
)
def test_cost_uses_reported_cost_or_includes_hidden_reasoning_tokens(shannon, server, usage, cost):
    shannon.write_config(PRICES_TOML)
    server.set_responses(make_chat_stream("ok", usage=usage))
    assert shannon("ask", "--json", "hi").json["cost"] == pytest.approx(cost)


def test_response_without_usage_is_estimated_as_unreported_tokens(shannon, server):
    server.set_responses(make_chat_stream("word" * 100, usage=None))
    shannon("ask", "hi")
    totals = shannon("usage", "--json").json
    assert totals["total_tokens"] == 0
    assert 100 <= totals["unreported_tokens"] < 120
