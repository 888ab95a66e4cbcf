"""Runs a command to get the prompts that it would send, or its usage error."""

from shannon_cli.core.exit_status import ExitStatus


def run_ask_dry_run(shannon, *args, **options):
    """Return the content of the user message that `ask` would send, and stderr."""
    result = shannon("ask", "--dry-run", *args, "Read", **options)
    assert result.exit_code == ExitStatus.COMPLETE, result.stderr
    return result.json["messages"][-1]["content"], result.stderr


def extract_attachment_text(shannon, content, *args, name="file"):
    """Attach `content` as the file `name`, and return the text extracted from it."""
    shannon.write_file(name, content)
    prompt, _ = run_ask_dry_run(shannon, "-f", name, *args)
    return prompt.removeprefix(f'Read\n\n<file name="{name}">\n').removesuffix("\n</file>")


def get_batch_prompts(shannon, *args, **options):
    """Return the content of each user message that `batch` would send."""
    result = shannon("batch", "--dry-run", *args, **options)
    assert result.exit_code == ExitStatus.COMPLETE, result.stderr
    return [body["messages"][-1]["content"] for body in result.json_lines]


def get_usage_error(shannon, *args, **options):
    """Assert that the command exits with a usage error and empty stdout, and return stderr."""
    result = shannon(*args, **options)
    assert result.exit_code == ExitStatus.USAGE, result.stderr
    assert result.stdout == ""
    return result.stderr
