"""Helpers for tests of which server receives a request, and with which API key."""

from tests.support.streams import echo_prompt

OTHER_API_KEY = "sk-other-0123456789abcdefghij"
NO_API_KEY_ENV = {"SHANNON_API_KEY": ""}
FALLBACK_FLAGS = ("--fallback", "spare@other", "--retries", 1)


def get_sent_api_key(server):
    """Return the bearer token of the last request to `server`, or None."""
    return (server.requests[-1].headers["Authorization"] or "").removeprefix("Bearer ") or None


def set_up_other_provider(shannon, server, other_server):
    """Configure `other_server` as the provider "other", and make both servers echo prompts.

    Return a function that rewrites the configuration with TOML before and after that provider.
    """
    server.set_responses(echo_prompt)
    other_server.set_responses(echo_prompt)
    shannon.env["OTHER"] = OTHER_API_KEY

    def write_config(prefix="", suffix=""):
        provider = f'[providers.other]\nbase_url = "{other_server.url}"\nkey_env = "OTHER"\n'
        return shannon.write_config(f"{prefix}\n{provider}{suffix}")

    write_config()
    return write_config
