"""The built-in providers and their capabilities. No other module refers to a provider's host."""

from typing import Any, NamedTuple

from shannon_cli.core.address import DEFAULT_URL, Address, is_loopback
from shannon_cli.core.capabilities import ProviderCapabilities


class Provider(NamedTuple):
    name: str
    base_url: str | None  # None if the URL is specific to each customer
    api: str
    key_variable: str | None
    key_header: str | None  # None for the default header of the wire format
    capabilities: ProviderCapabilities
    needs_key: bool
    key_test_path: str | None  # an unbilled GET endpoint that rejects an invalid API key


_OPENAI_CAPABILITIES = ProviderCapabilities(
    token_limit_field="max_completion_tokens",
    reasoning_off="none",
    json_mode="needs_word",
    web_search="options",
)
_CAPABILITIES = {
    # Source: the vendor's streaming page, which also defines the defaults of ProviderCapabilities
    "shannon": ProviderCapabilities(stream_options=False),
    # Source: openai-python, types/chat/completion_create_params.py and
    # types/shared/reasoning_effort.py; for Azure also lib/azure.py
    "openai": _OPENAI_CAPABILITIES,
    "azure": _OPENAI_CAPABILITIES,
    # Source: anthropic-sdk-python, lib/_parse/_transform.py and types/message_create_params.py
    "anthropic": ProviderCapabilities(
        reasoning_off="thinking", json_mode="prompt", json_schema="closed", web_search="tool"
    ),
    # Source: ai.google.dev/gemini-api/docs/openai
    "gemini": ProviderCapabilities(reasoning_off="none", web_search="never"),
    # Source: its Python SDK, components/chatrequest.py, components/websearchplugin.py, api_keys.py
    "openrouter": ProviderCapabilities(
        reasoning_off="none", json_mode="needs_word", web_search="plugin"
    ),
    # Source: api-docs.deepseek.com, guides/thinking_mode; public bug reports
    "deepseek": ProviderCapabilities(
        reasoning_off="thinking",
        json_mode="needs_word",
        json_schema="prompt",
        web_search="never",
        needs_reasoning_content=True,
    ),
    # Source: groq-python, types/chat/completion_create_params.py. Few Groq models accept a schema.
    "groq": ProviderCapabilities(
        stream_options=False,
        reasoning_off="none",
        json_mode="needs_word",
        json_schema="prompt",
        web_search="never",
    ),
    # Source: mistralai/client-python, models/chatcompletionstreamrequest.py
    "mistral": ProviderCapabilities(stream_options=False, reasoning_off="none", web_search="never"),
    # Source: xai-sdk, types/chat.py and tools.py
    "xai": ProviderCapabilities(reasoning_off="none", web_search="tool"),
    # Source: perplexity-py, types/chat/completion_create_params.py; public recordings
    "perplexity": ProviderCapabilities(
        stream_options=False,
        end_mark=False,
        reasoning_off="never",
        json_mode="prompt",
        web_search="always",
    ),
    # Source: live tests of Ollama 0.24. Like llama.cpp, it ignores JSON mode in some wire formats.
    "ollama": ProviderCapabilities(
        reasoning_off="none",
        json_mode="needs_word",
        json_schema="chat_only",
        web_search="never",
        cuts_prompts=True,
    ),
    # Source: live tests of llama.cpp
    "llamacpp": ProviderCapabilities(
        reasoning_off="chat_template",
        json_mode="needs_word",
        json_schema="chat_only",
        web_search="never",
    ),
    # Source: vllm-project/vllm, docs/features/reasoning_outputs.md
    "vllm": ProviderCapabilities(reasoning_off="chat_template", web_search="never"),
    # Source: lmstudio-ai/lmstudio-bug-tracker, 189 and 2403
    "lmstudio": ProviderCapabilities(
        reasoning_off="none", json_mode="prompt", json_schema="chat_only", web_search="never"
    ),
}


def _make_provider(name: str, url: str | None, key_variable: str, **overrides: Any) -> Provider:
    provider = Provider(name, url, "chat", key_variable, None, _CAPABILITIES[name], True, "/models")
    return provider._replace(**overrides)


def _make_local_provider(name: str, port: int, key_variable: str) -> Provider:
    base_url = f"http://localhost:{port}/v1"
    return _make_provider(name, base_url, key_variable, needs_key=False, key_test_path=None)


_GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai"
_PROVIDERS = (
    _make_provider("shannon", DEFAULT_URL, "SHANNON_API_KEY", key_test_path=None),
    _make_provider("openai", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    _make_provider("azure", None, "AZURE_OPENAI_API_KEY", key_header="api-key"),
    _make_provider(
        "anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", api="messages"
    ),
    _make_provider("gemini", _GEMINI_URL, "GEMINI_API_KEY"),
    _make_provider(
        "openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", key_test_path="/key"
    ),
    _make_provider("deepseek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    _make_provider("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    _make_provider("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    _make_provider("xai", "https://api.x.ai/v1", "XAI_API_KEY"),
    _make_provider(
        "perplexity", "https://api.perplexity.ai", "PERPLEXITY_API_KEY", key_test_path=None
    ),
    _make_local_provider("ollama", 11434, "OLLAMA_API_KEY"),
    _make_local_provider("llamacpp", 8080, "LLAMA_API_KEY"),
    _make_local_provider("vllm", 8000, "VLLM_API_KEY"),
    _make_local_provider("lmstudio", 1234, "LM_API_TOKEN"),
)
BUILT_IN_PROVIDERS = {provider.name: provider for provider in _PROVIDERS}

# Patterns that identify Ollama at the start of a stream. Source: live tests of Ollama 0.24
OLLAMA_FINGERPRINTS = {
    "chat": rb'"system_fingerprint": ?"fp_ollama"',
    "messages": rb'"id":"msg_[0-9a-f]{24}",.*"content":\[\],"usage"',
    "responses": rb'"id":"resp_\d{1,6}","incomplete_details"',
}

# Regional and per-customer hosts.
_PROVIDER_BY_HOST_SUFFIX = {
    ".api.openai.com": "openai",
    ".openai.azure.com": "azure",
    ".cognitiveservices.azure.com": "azure",
    ".services.ai.azure.com": "azure",
}


def find_provider(address: Address) -> Provider | None:
    """Return the built-in provider with the host and port of `address`, ignoring its path."""
    for suffix, name in _PROVIDER_BY_HOST_SUFFIX.items():
        if address.host.endswith(suffix):
            return BUILT_IN_PROVIDERS[name]
    host = "localhost" if is_loopback(address.host) else address.host
    for provider in _PROVIDERS:
        # The substring test avoids parsing most URLs, which would add to the startup time.
        if provider.base_url and host in provider.base_url:
            provider_address = Address(provider.base_url)
            if (provider_address.host, provider_address.port) == (host, address.port):
                return provider
    return None
