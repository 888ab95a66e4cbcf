"""Every setting, declared once with its key, type and default, in small read-only groups.

A key is the name in the configuration file, the keyword of `Client`, and with dashes the long
option. `cli/options.py` adds the short flags and the help.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from shannon_cli.config import value_types as types
from shannon_cli.config.value_types import (
    BOOLEAN,
    COUNT,
    FILE,
    FILE_LIST,
    SECONDS,
    TEXT,
    TEXT_LIST,
    Choice,
    Integer,
    Number,
    ValueType,
)
from shannon_cli.core.address import DEFAULT_URL
from shannon_cli.core.usage import Price

T = TypeVar("T")
Default = TypeVar("Default")

SETTINGS: dict[str, "Setting[Any, Any]"] = {}
_EMPTY_TABLE: Mapping[str, Any] = MappingProxyType({})


class SettingsGroup:
    __slots__ = ("_values",)

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    @classmethod
    def list_keys(cls) -> list[str]:
        return [setting.key for setting in vars(cls).values() if isinstance(setting, Setting)]


class Setting(Generic[T, Default]):
    """A descriptor that returns the effective value of `key`, or `default` if no source sets it."""

    def __init__(self, key: str, value_type: ValueType[T], default: Default) -> None:
        self.key = key
        self.value_type = value_type
        self.default = default
        SETTINGS[key] = self

    def __get__(self, group: SettingsGroup, owner: type) -> T | Default:
        value: T | Default = group._values.get(self.key, self.default)
        return value


class TargetSettings(SettingsGroup):
    """`targets` and `credentials` read these source by source, because their origin matters."""

    profile = Setting("profile", TEXT_LIST, ())
    base_url = Setting("base_url", TEXT, DEFAULT_URL)
    api = Setting("api", Choice("chat", "messages", "responses"), "chat")
    model = Setting("model", TEXT, "shannon-3")
    fallback = Setting("fallback", TEXT_LIST, ())
    key_file = Setting("key_file", FILE, None)
    key_env = Setting("key_env", TEXT, None)
    key_command = Setting("key_command", types.CommandLine(), None)


class ServerSettings(SettingsGroup):
    allow_http = Setting("allow_http", BOOLEAN, False)
    timeout = Setting("timeout", SECONDS, 1800)
    idle_timeout = Setting("idle_timeout", SECONDS, None)
    stream_options = Setting("stream_options", BOOLEAN, None)
    no_end_mark = Setting("no_end_mark", BOOLEAN, False)
    retries = Setting("retries", Integer(0, 1000), 2)
    _prices = Setting("prices", types.PriceTable(), _EMPTY_TABLE)

    def get_prices(self) -> dict[str, Price]:
        return {
            model: Price(price["input"], price["output"], price.get("cached_input", price["input"]))
            for model, price in self._prices.items()
        }


class RequestSettings(SettingsGroup):
    system = Setting("system", TEXT, None)
    system_file = Setting("system_file", FILE, None)
    messages_file = Setting("messages", FILE, None)
    template = Setting("template", TEXT, None)
    template_file = Setting("template_file", FILE, None)
    variables = Setting("var", types.Table(), _EMPTY_TABLE)
    max_tokens = Setting("max_tokens", COUNT, None)
    temperature = Setting("temperature", Number(0, 1000), None)
    reasoning_effort = Setting("reasoning_effort", TEXT, None)
    web_search = Setting("web_search", BOOLEAN, False)
    body_fields = Setting("set", types.JsonTable(), _EMPTY_TABLE)


class AttachmentSettings(SettingsGroup):
    names = Setting("file", types.ListOf(types.AttachmentName()), ())
    exclude = Setting("exclude", TEXT_LIST, ())
    encoding = Setting("encoding", TEXT, None)
    readable = Setting("readable", BOOLEAN, False)
    pages_as_images = Setting("pages_as_images", BOOLEAN, False)


class ToolSettings(SettingsGroup):
    definition_files = Setting("tools", FILE_LIST, ())
    inline_definitions = Setting("tool", TEXT_LIST, ())
    mcp_files = Setting("mcp", FILE_LIST, ())
    allowed_patterns = Setting("allow_tool", TEXT_LIST, ())
    tool_choice = Setting("tool_choice", TEXT, None)
    run_tools = Setting("run_tools", BOOLEAN, False)
    max_rounds = Setting("max_rounds", COUNT, 10)
    timeout = Setting("tool_timeout", SECONDS, 60)


class ValidationSettings(SettingsGroup):
    schema = Setting("schema", types.SCHEMA, None)
    json_answer = Setting("json_answer", BOOLEAN, False)
    extract = Setting("extract", BOOLEAN, False)
    allow_truncated = Setting("allow_truncated", BOOLEAN, False)


class LogSettings(SettingsGroup):
    mode = Setting("log", Choice("auto", "all", "counts", "none"), "auto")
    retention_days = Setting("log_days", Number(0, 10**5, excludes_minimum=True), 30)
    max_size_mib = Setting("log_size", Integer(1, 10**7), 256)
    cache = Setting("cache", BOOLEAN, False)
    daily_tokens = Setting("daily_tokens", Integer(0), None)
    daily_cost = Setting("daily_cost", Number(0, 10**9), None)


class ConcurrencySettings(SettingsGroup):
    jobs = Setting("jobs", Integer(1, 512), 8)
    requests_per_minute = Setting("rpm", Number(0.001, 10**9), None)
    token_budget = Setting("token_budget", COUNT, None)


class PromptSettings(SettingsGroup):
    """For a single prompt, as opposed to a batch."""

    conversation = Setting("conversation", TEXT, None)
    tool_results_file = Setting("tool_results", FILE, None)
    record_file = Setting("record", FILE, None)
    split_tokens = Setting("split", Integer(50, 10**8), None)


class BatchSettings(SettingsGroup):
    csv_file = Setting("csv", FILE, None)
    xlsx_file = Setting("xlsx", FILE, None)
    input_format = Setting("input_format", Choice("lines", "jsonl", "csv", "tsv"), None)
    sheet = Setting("sheet", TEXT, None)
    id_field = Setting("id_field", TEXT, None)
    follow = Setting("follow", BOOLEAN, False)
    retry_failed = Setting("retry_failed", BOOLEAN, False)
    sample_size = Setting("sample", COUNT, None)
    pack_size = Setting("pack", Integer(1, 1000), None)
    audit_size = Setting("audit", Integer(1, 10_000), None)
    expected_columns = Setting("expect", types.ColumnTable(), _EMPTY_TABLE)


class OutputSettings(SettingsGroup):
    path = Setting("output", FILE, None)
    tool_calls_file = Setting("tool_calls", FILE, None)
    dry_run = Setting("dry_run", BOOLEAN, False)


class ConsoleSettings(SettingsGroup):
    """How the command line uses stdin, stdout, stderr and the terminal."""

    json = Setting("json", BOOLEAN, False)
    events = Setting("events", BOOLEAN, False)
    atomic = Setting("atomic", BOOLEAN, False)
    quiet = Setting("quiet", BOOLEAN, False)
    usage = Setting("usage", BOOLEAN, False)
    raw = Setting("raw", BOOLEAN, False)
    show_reasoning = Setting("show_reasoning", BOOLEAN, False)
    no_stdin = Setting("no_stdin", BOOLEAN, False)
    require_stdin = Setting("require_stdin", BOOLEAN, False)
    continues = Setting("continue", BOOLEAN, False)


# These describe one run, so the configuration file cannot set them.
_PER_RUN_KEYS = ("profile", "continue", "sample", "follow")
FILE_KEYS = [key for key in SETTINGS if key not in _PER_RUN_KEYS]
API_KEY_SETTINGS = ("key_file", "key_env", "key_command")

# The highest source that sets a member of a group decides the whole group.
MUTUALLY_EXCLUSIVE_KEYS = [
    ("system", "system_file"),
    ("template", "template_file"),
    ("json", "events"),
    ("schema", "json_answer", "extract"),
    ("no_stdin", "require_stdin"),
    ("conversation", "continue"),
    API_KEY_SETTINGS,
]
