"""A tool that cannot start aborts the run, so that the model does not guess its output."""

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.dry_run import get_usage_error
from tests.support.streams import make_chat_stream
from tests.support.tools import make_tool_call_stream

pytestmark = pytest.mark.posix
TOOL_OPTIONS = ("--tool", "e: ./script")


def test_unstartable_tool_is_local_error(shannon, server):
    shannon.write_file("script", "echo\n").chmod(0o755)
    server.set_responses(make_tool_call_stream(("e", {})), make_chat_stream("A guess."))
    result = shannon("ask", *TOOL_OPTIONS, "hi")
    assert result.exit_code == ExitStatus.LOCAL
    assert result.stdout == ""
    assert "#! line" in result.stderr


@pytest.mark.parametrize("shebang", ["#!/usr/bin/env sh\r\n", "#!/usr/bin/env no-such-sh\n"])
def test_missing_env_interpreter_is_usage_error(shannon, server, shebang):
    shannon.write_file("script", shebang).chmod(0o755)
    assert "the tool e: its interpreter" in get_usage_error(shannon, "ask", *TOOL_OPTIONS, "hi")
    assert server.requests == []
