"""`--daily-tokens` and `--daily-cost`."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.server import make_error_response, wait_until
from tests.support.streams import echo_prompt, make_chat_stream

PRICES_TOML = "[prices.shannon-3]\ninput = 1000\noutput = 2000\n"
USAGE_OF_1000_TOKENS = {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000}


@pytest.mark.parametrize("limit", [("--daily-tokens", 5500), ("--daily-cost", 6)])
def test_daily_budget_is_per_server_and_shared_by_parallel_processes(
    shannon, server, other_server, limit
):
    shannon.write_config(PRICES_TOML)
    server.set_responses([0.2, *make_chat_stream("ok", usage=USAGE_OF_1000_TOKENS)])
    processes = [shannon.start_process("ask", *limit, "hi") for _ in range(12)]
    exit_codes = sorted(shannon.wait_for_result(process).exit_code for process in processes)
    assert exit_codes == [ExitStatus.COMPLETE] * 5 + [ExitStatus.UNAUTHORIZED] * 7
    assert len(server.requests) == 5
    other_server.set_responses(echo_prompt)
    result = shannon("ask", *limit, "--base-url", other_server.url, "hi")
    assert result.exit_code == ExitStatus.COMPLETE


def test_exhausted_daily_budget_skips_remaining_batch_rows(shannon, server):
    server.set_responses([0.02, *make_chat_stream("ok", usage=USAGE_OF_1000_TOKENS)])
    result = shannon("batch", "-j", 32, "--daily-tokens", 20_500, input="a\n" * 100)
    assert result.exit_code == ExitStatus.UNAUTHORIZED
    assert len(server.requests) == 20
    assert sum(row["status"] == "skipped" for row in result.json_lines) == 80


def test_reservation_of_killed_process_expires(shannon, server):
    server.set_responses([600], echo_prompt)
    process = shannon.start_process("ask", "--daily-tokens", 999, "hi")
    wait_until(lambda: server.requests)
    process.kill()
    process.communicate()
    assert shannon("ask", "--daily-tokens", 999, "hi").exit_code == ExitStatus.COMPLETE


def test_rejected_request_uses_no_budget(shannon, server):
    server.set_responses(make_error_response(400), echo_prompt)
    args = ("ask", "--daily-tokens", 20, "hi")
    assert shannon(*args).exit_code == ExitStatus.REJECTED
    assert shannon(*args).exit_code == ExitStatus.COMPLETE
    assert shannon(*args).exit_code == ExitStatus.UNAUTHORIZED
    assert shannon(*args, "--json").json["attempts"] == 0


@pytest.mark.parametrize("flags", [("--daily-cost", 1), ("--daily-tokens", 99, "--log", "none")])
@pytest.mark.parametrize("command", ["ask", "batch"])
def test_daily_budget_without_price_or_log_is_usage_error(shannon, server, flags, command):
    assert shannon(command, *flags, input="hi").exit_code == ExitStatus.USAGE
    assert server.requests == []
