"""The state that the jobs of a batch share: the thread pool, the rate limiters and the budget."""

from typing import NamedTuple

from shannon_cli.batch.executors.thread_pool import WorkerPool
from shannon_cli.core.clock import Deadline
from shannon_cli.middleware.budget import MemoryLedger
from shannon_cli.middleware.pipeline import Pipeline
from shannon_cli.middleware.rate_limit import RateLimiter


class RunLimits(NamedTuple):
    max_concurrency: int
    requests_per_minute: float | None
    token_budget: int | None
    timeout: float  # seconds per job


class BatchRuntime:
    def __init__(self, pipeline: Pipeline, limits: RunLimits) -> None:
        self.clock = pipeline.clock
        self.limits = limits
        max_concurrency, requests_per_minute, token_budget, timeout = limits
        self.pool = WorkerPool(max_concurrency, self.clock)
        self.budget = MemoryLedger(token_budget)
        rate_limiters = {
            target.name: RateLimiter(max_concurrency, requests_per_minute, timeout, self.clock)
            for target in pipeline.targets
        }
        self.pipeline = pipeline._replace(run_ledger=self.budget, rate_limiters=rate_limiters)

    def create_deadline(self) -> Deadline:
        return Deadline(self.limits.timeout, self.clock)
