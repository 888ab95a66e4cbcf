"""Reruns a command under signals until it succeeds, and compares logged with billed usage."""

import signal
import subprocess
from typing import NamedTuple

from shannon_cli.core.exit_status import ExitStatus
from tests.devtools.soak.error_injection import (
    IDLE_TIMEOUT_SECONDS,
    ErrorInjector,
    UsageLedger,
    UsageTotals,
)
from tests.support.command import API_KEY

_MAX_CONCURRENCY = 16
_MAX_RUNS = 500
_RETRYABLE_EXIT_CODES = (
    ExitStatus.INCOMPLETE,
    ExitStatus.STREAM_ERROR,
    ExitStatus.UNAVAILABLE,
    ExitStatus.TRUNCATED,
    ExitStatus.INVALID,
    ExitStatus.PARTIAL,
    -signal.SIGINT,
    -signal.SIGKILL,
)


class RunRecord(NamedTuple):
    sent_signal: signal.Signals | None
    api_key: str
    logged_usage: UsageTotals


class SoakRunner:
    def __init__(self, shannon, rng):
        self.shannon = shannon
        self.rng = rng
        self.ledger = UsageLedger()
        self._runs = []
        self._logged_usage = UsageTotals()

    def make_error_injector(self, generate_text, failure_rate=0.2):
        return ErrorInjector(generate_text, self.ledger, self.rng, failure_rate)

    def run_until_complete(self, *arguments, check_result):
        """Return the result of the successful run. `check_result` is called after every run."""
        flags = ("-j", _MAX_CONCURRENCY, "--idle-timeout", IDLE_TIMEOUT_SECONDS)
        for _ in range(_MAX_RUNS):
            result = self._run_once(*arguments, *flags)
            check_result(result)
            if result.exit_code == ExitStatus.COMPLETE:
                return result
            assert result.exit_code in _RETRYABLE_EXIT_CODES, result.stderr
        raise AssertionError(f"no success in {_MAX_RUNS} runs: {result.stderr}")

    def _run_once(self, *arguments):
        api_key = f"{API_KEY}-{len(self._runs)}"
        env = {"SHANNON_API_KEY": api_key, "FALLBACK_KEY": api_key}
        process = self.shannon.start_process(*arguments, env=env)
        sent_signal = None
        try:
            process.communicate(timeout=self.rng.uniform(0.1, 6))
        except subprocess.TimeoutExpired:
            # No SIGINT before the first response: during Python's startup, it causes a traceback.
            has_started = self.ledger.get_billed_usage(api_key).response_count > 0
            sent_signal = signal.SIGKILL
            if has_started and self.rng.random() < 0.5:
                sent_signal = signal.SIGINT
            process.send_signal(sent_signal)
        result = self.shannon.wait_for_result(process)
        self._runs.append(RunRecord(sent_signal, api_key, self._read_logged_usage_delta()))
        return result

    def _read_logged_usage_delta(self):
        usage = self.shannon("usage", "--json", "--since", "7d").json
        previous_usage = self._logged_usage
        response_count = usage["total_tokens"] - usage["prompt_tokens"]
        self._logged_usage = UsageTotals(response_count, usage["total_tokens"])
        return self._logged_usage - previous_usage

    def report_usage(self):
        """Print billed and logged usage, and return whether they are consistent."""
        print(f"  responses: {dict(self.ledger.response_counts_by_kind.most_common())}")
        is_consistent = True
        for sent_signal in (None, signal.SIGINT, signal.SIGKILL):
            runs = [run for run in self._runs if run.sent_signal == sent_signal]
            billed = [self.ledger.get_billed_usage(run.api_key) for run in runs]
            deficits = [usage - run.logged_usage for run, usage in zip(runs, billed, strict=True)]
            max_in_flight = _MAX_CONCURRENCY if sent_signal == signal.SIGKILL else 0
            print(
                f"  {len(runs)} runs with {sent_signal.name if sent_signal else 'no signal'}:"
                f" billed {sum(usage.tokens for usage in billed):,} tokens,"
                f" logged {sum(run.logged_usage.tokens for run in runs):,};"
                f" at most {max((usage.response_count for usage in deficits), default=0)}"
                " unlogged responses in a run"
            )
            unexpected = [usage for usage in deficits if not _is_expected(usage, max_in_flight)]
            if unexpected:
                is_consistent = False
                print(f"  MISMATCH: {len(unexpected)} runs have unlogged usage: {unexpected}")
        return is_consistent


def _is_expected(deficit, max_in_flight):
    """Whether `deficit` can be the usage of `max_in_flight` responses or fewer."""
    if deficit.response_count == 0:
        return deficit.tokens == 0
    return 0 < deficit.response_count <= max_in_flight and deficit.tokens > 0
