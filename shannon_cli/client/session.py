"""The state of a run that sends requests: targets, credentials, connections and the log."""

import math
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from shannon_cli.client.frontend import Frontend
from shannon_cli.config.credentials import CredentialResolver
from shannon_cli.config.loader import Settings
from shannon_cli.config.settings import LogSettings
from shannon_cli.config.targets import ResolvedTarget, TargetResolver
from shannon_cli.core import limits
from shannon_cli.core.clock import Clock
from shannon_cli.core.errors import UsageError
from shannon_cli.core.redaction import Secret
from shannon_cli.core.target import Credentials
from shannon_cli.middleware.connection import LazyConnection
from shannon_cli.middleware.pipeline import Pipeline
from shannon_cli.middleware.response_recorder import ResponseRecorder, UndeliveredTexts
from shannon_cli.storage.log import RequestLog, RetentionPolicy, database

if TYPE_CHECKING:
    from shannon_cli.batch.executors.context import RunLimits
    from shannon_cli.client.resources import SharedResources
    from shannon_cli.middleware.cache import ResponseCache
    from shannon_cli.middleware.daily_budget import DailyLimits
    from shannon_cli.transport.backend import HttpBackend, ResponseHook

_FIRST_TOKEN_TIMEOUT_SECONDS = 600.0
_IDLE_TIMEOUT_SECONDS = 120.0


class Session:
    """One command, or one call of `Client`. It must be closed."""

    def __init__(
        self, settings: Settings, frontend: Frontend, resources: "SharedResources | None"
    ) -> None:
        """Without `resources`, the process ends with this run, so nothing is reused."""
        if resources:
            resources.discard_if_forked()
        self.settings = settings
        self.frontend = frontend
        self.targets = TargetResolver(settings)
        key_cache = resources.key_cache if resources else {}
        self.credentials = CredentialResolver(settings, self.targets, key_cache)
        self._resources = resources
        self._daily_limits = _build_daily_limits(settings.log)
        self._has_reported_log_error = False
        self.log: RequestLog | None = None
        self.undelivered_texts: UndeliveredTexts | None = None  # None if the log stores no text
        if settings.log.mode != "none":
            retention = build_retention_policy(settings.log)
            self.log = resources.get_log(retention) if resources else RequestLog(retention)
        if self.log and settings.log.mode != "counts":
            self.undelivered_texts = UndeliveredTexts(self.log, self._print_unsaved_text)
        elif settings.log.cache:
            raise UsageError(f"--cache needs text that --log {settings.log.mode} does not store")

    @property
    def stores_history(self) -> bool:
        return self.settings.log.mode == "all" or self.frontend.is_interactive

    def close(self) -> None:
        if self.undelivered_texts:
            self.undelivered_texts.flush_texts()
        if self.log and self._resources:
            self.log.flush()
        elif self.log:
            self.log.close()
        self._report_log_error()

    def build_pipeline(
        self,
        targets: Sequence[ResolvedTarget],
        pool_size: int | None = None,
        response_hook: "ResponseHook | None" = None,
    ) -> Pipeline:
        """`pool_size` connections to each server stay open between requests."""
        connections = [
            LazyConnection(
                target.target,
                partial(self.get_backend, target, pool_size=pool_size, response_hook=response_hook),
                self.credentials.get_other_provider_keys(target),
            )
            for target in targets
        ]
        return Pipeline(
            connections,
            max_retries=self.settings.server.retries,
            max_rounds=self.settings.tools.max_rounds,
            prices=self.settings.server.get_prices(),
            daily_limits=self._daily_limits,
            log=self.log,
            clock=Clock(),
        )

    def build_run_limits(self) -> "RunLimits":
        from shannon_cli.batch.executors.context import RunLimits

        group, timeout = self.settings.concurrency, self.settings.server.timeout
        return RunLimits(group.jobs, group.requests_per_minute, group.token_budget, timeout)

    def get_backend(
        self,
        target: ResolvedTarget,
        *,
        key: Secret | None = None,
        pool_size: int | None = None,
        response_hook: "ResponseHook | None" = None,
    ) -> "HttpBackend":
        """`key`, if given, replaces the configured API key."""
        credentials = self.credentials.resolve_credentials(target, key)
        from shannon_cli.transport.backend import HttpBackend, Timeouts

        server, idle = target.target.server, self.settings.server.idle_timeout
        timeouts = Timeouts(idle or _FIRST_TOKEN_TIMEOUT_SECONDS, idle or _IDLE_TIMEOUT_SECONDS)
        create_backend = partial(HttpBackend, server, credentials, timeouts)
        if self._resources is None or response_hook:
            return create_backend(pool_size, response_hook)
        pool_size = self.settings.concurrency.jobs
        endpoint = (server.address.build_url(), server.api, server.capabilities)
        cache_key = (endpoint, _make_cache_key(credentials), timeouts, pool_size)
        return self._resources.get_backend(cache_key, partial(create_backend, pool_size))

    def create_cache(
        self, pipeline: Pipeline, accepts_packed: bool = False
    ) -> "ResponseCache | None":
        # --record needs a response from the server.
        if not self.settings.log.cache or self.settings.prompt.record_file or self.log is None:
            return None
        from shannon_cli.middleware.cache import ResponseCache

        return ResponseCache(self.log, pipeline.targets, accepts_packed=accepts_packed)

    def create_recorder(self, pipeline: Pipeline) -> ResponseRecorder | None:
        texts = self.undelivered_texts
        if self.log is None or texts is None:
            return None
        return ResponseRecorder(self.log, texts, pipeline.targets, self.stores_history)

    def clear_terminal_session(self, terminal_id: str) -> None:
        """Detach the log's entries from this terminal, so that `--continue` finds none."""
        if self.log:
            self.log.clear_terminal_session(terminal_id)
        elif database.has_database_file():
            with closing(RequestLog(RetentionPolicy(math.inf, math.inf))) as log:
                log.clear_terminal_session(terminal_id)

    def _print_unsaved_text(self, text: str) -> None:
        self._report_log_error()
        self.frontend.print_unsaved_text(text)

    def _report_log_error(self) -> None:
        if self.log and self.log.error_message and not self._has_reported_log_error:
            self._has_reported_log_error = True
            path = database.get_database_path()
            self.frontend.print_notice(
                f"the log in {path} cannot be used: {self.log.error_message}"
            )


def build_retention_policy(settings: LogSettings) -> RetentionPolicy:
    return RetentionPolicy(settings.retention_days, settings.max_size_mib * limits.MIB)


def _build_daily_limits(settings: LogSettings) -> "DailyLimits | None":
    if settings.daily_tokens is None and settings.daily_cost is None:
        return None
    if settings.mode == "none":
        raise UsageError("a daily budget needs the usage counts that --log none does not store")
    from shannon_cli.middleware.daily_budget import DailyLimits

    return DailyLimits(settings.daily_tokens, settings.daily_cost)


def _make_cache_key(credentials: Credentials) -> tuple[object, ...]:
    """A `Secret` compares by identity, so the key holds the values."""
    values = [credentials.api_key, *credentials.headers, *credentials.headers.values()]
    revealed = [each.get_secret_value() if isinstance(each, Secret) else each for each in values]
    return (*revealed, credentials.key_header, credentials.forbids_remote_proxy)
