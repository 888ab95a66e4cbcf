"""Runs the examples in docs/python.md unmodified."""

import re
import sys

import pytest

from shannon_cli import ExitStatus
from tests.support.command import REPOSITORY_ROOT
from tests.support.streams import make_chat_stream

ANSWER = '{"name": "Herbert", "born": 1920}'
PAGE = (REPOSITORY_ROOT / "docs/python.md").read_text("utf-8")
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.S)


@pytest.mark.parametrize("example", EXAMPLES, ids=["overview", "error", "streaming"])
def test_example_prints_the_answer(shannon, server, example):
    server.set_responses(make_chat_stream(ANSWER))
    # `like` replaces Ollama's capabilities, which would query its native API.
    shannon.write_config(f'[providers.ollama]\nbase_url = "{server.url}"\nlike = "vllm"\n')
    result = shannon("-c", example, program=[sys.executable])
    assert result.exit_code == ExitStatus.COMPLETE
    assert ANSWER in result.stdout
