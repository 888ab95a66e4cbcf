"""Runs commands against a real model server, whose URL is in an environment variable.

SHANNON_TEST_URL and SHANNON_TEST_TOOLS_URL are llama.cpp servers. SHANNON_TEST_OLLAMA_URL is an
Ollama server with a context of 512 tokens. See docs/development.md.
"""

import os

import pytest

MODEL = os.environ.get("SHANNON_TEST_MODEL", "smol")
URL_VARIABLES = {"llamacpp": "SHANNON_TEST_URL", "ollama": "SHANNON_TEST_OLLAMA_URL"}


def make_live_runner(shannon, provider, url_variable=None, is_named=True):
    """Return a function that runs a command on `provider`. Skip the test if its URL is not set."""
    url_variable = url_variable or URL_VARIABLES[provider]
    url = os.environ.get(url_variable)
    if not url:
        pytest.skip(f"{url_variable} is not set")
    shannon.write_config(f'[providers.{provider}]\nbase_url = "{url}"' if is_named else "")
    shannon.env |= {"SHANNON_BASE_URL": url, "SHANNON_API_KEY": ""}
    flags = ("-m", f"{MODEL}@{provider}" if is_named else MODEL, "--temperature", 0)
    return lambda command, *args, **options: shannon(command, *flags, *args, **options)
