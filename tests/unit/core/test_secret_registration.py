"""Registration of secrets, and redaction of streamed text."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shannon_cli.core import redaction

# It ends with its first character, so a complete key also ends with a prefix of the key.
API_KEY = "sk-sk-0123456789s"


@pytest.fixture(autouse=True, scope="module")
def isolated_registry():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(redaction, "_secrets", ())
        patch.setattr(redaction, "_non_placeholder_secrets", ())
        yield


@pytest.fixture
def frequent_thread_switches():
    original_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(original_interval)


@given(st.lists(st.sampled_from([API_KEY, "s", "sk-", " ", "01"])), st.integers(1, 20))
def test_streamed_redaction_equals_redaction_of_complete_text(fragments, delta_size):
    redaction.register_secret(API_KEY)
    text = "".join(fragments)
    output = suffix = ""
    for start in range(0, len(text), delta_size):
        prefix, suffix = redaction.split_partial_secret(suffix + text[start : start + delta_size])
        output += prefix
    assert output + suffix == text.replace(API_KEY, "[key]")


def test_repeated_registration_does_not_rebuild_registry():
    redaction.register_secret(API_KEY)
    registered_secrets = redaction._secrets
    redaction.register_secret(API_KEY)
    assert redaction._secrets is registered_secrets


def test_concurrent_registration_loses_no_secret(frequent_thread_switches):
    secrets = [f"key-{index:012}" for index in range(400)]
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(redaction.register_secret, secrets * 2))
    assert set(map(redaction.redact_data, secrets)) == {"[key]"}
