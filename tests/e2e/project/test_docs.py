"""Runs the recipes and samples in the documentation unmodified, and checks its references."""

import re

import pytest

from shannon_cli import cli
from shannon_cli.cli.docgen.completions.candidates import list_flags
from shannon_cli.core.exit_status import RESPONSE_STATUSES, STATUS_DESCRIPTIONS, ExitStatus
from tests.support.command import REPOSITORY_ROOT, require_programs
from tests.support.streams import WEATHER_CALL, echo_prompt, make_chat_stream

PAGE_PATHS = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "CHANGELOG.md",
    *REPOSITORY_ROOT.glob("docs/*.md"),
]


def read_code_block(page, preceding_text, language="sh"):
    text = (REPOSITORY_ROOT / page).read_text("utf-8").partition(preceding_text)[2]
    return re.search(rf"```{language}\n(.*?)```", text, re.S)[1]


@pytest.fixture
def run_recipe(shannon):
    def run_script(title, **programs):
        for name, script in programs.items():
            shannon.write_file(name.replace("_", "-"), f"#!/bin/sh\n{script}\n").chmod(0o755)
        script = read_code_block("docs/recipes.md", f"## {title}\n")
        require_programs(*(name for name in ("git", "jq", "parallel") if f"{name} " in script))
        return shannon.run_shell(f'PATH="$PWD:$PATH"\n{script}')

    return run_script


def test_commit_recipe_commits_only_complete_response(shannon, server, run_recipe):
    require_programs("git")
    server.set_responses(make_chat_stream("Add a")[:-1], make_chat_stream("Add a file"))
    shannon.run_shell(
        "git init; git config user.name test; git config user.email test@example.invalid"
    )
    assert run_recipe("A commit message").exit_code == ExitStatus.USAGE
    shannon.run_shell("echo a > a; git add a")
    assert run_recipe("A commit message").exit_code == ExitStatus.INCOMPLETE
    assert run_recipe("A commit message").exit_code == ExitStatus.COMPLETE
    assert shannon.run_shell("git log --format=%s").stdout == "Add a file\n"


def test_cron_recipe_is_silent_and_preserves_summary_on_failure(shannon, server, run_recipe):
    incomplete_response = make_chat_stream("partial")[:-1]
    server.set_responses(incomplete_response, make_chat_stream("The disk.", reasoning=["hm"]))
    result = run_recipe("A nightly summary from cron", journalctl="echo disk full")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout == ""
    assert result.stderr == ""
    result = run_recipe("A nightly summary from cron", journalctl="exit 1")
    assert result.exit_code == ExitStatus.USAGE
    assert shannon.read_file(shannon.home / "summary.md") == "The disk.\n"


def test_csv_recipe_writes_schema_columns(shannon, server, run_recipe):
    server.set_responses(make_chat_stream('{"mood": "good", "topic": "price"}'))
    shannon.write_file("reviews.csv", "review\nCheap\n")
    assert run_recipe("Classifying a CSV").exit_code == ExitStatus.COMPLETE
    assert shannon.read_file("labels.csv").endswith(",complete,good,price\r\n")


def test_jq_recipe_prints_extracted_field(shannon, server, run_recipe):
    server.set_responses(make_chat_stream('{"title": "T", "authors": ["A", "B"]}'))
    shannon.write_file("paper.txt", "T, by A and B")
    assert run_recipe("JSON into jq").stdout == "A\nB\n"


def test_tool_loop_recipe_sends_tool_output(shannon, server, run_recipe):
    server.set_responses(make_chat_stream(calls=[WEATHER_CALL]), echo_prompt)
    shannon.write_file("tools.json", read_code_block("docs/tools.md", "# Tools", "json"))
    result = run_recipe("A tool loop in shell", run_tool='printf "%s " "$1"; cat')
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout == 're: get_weather {"city":"Paris"}\n'


def test_sharded_batch_recipe_merges_results_and_resumes(shannon, server, run_recipe):
    server.set_responses(echo_prompt)
    shannon.write_file("hosts.txt", "one\ntwo\n")
    shannon.write_file("prompts.txt", "a\nb\nc\nd\ne")
    ssh_stub = 'mkdir -p "$1"; cd "$1"; shift; exec "$@"'
    for _ in range(2):
        result = run_recipe("A batch on several machines", ssh=ssh_stub)
        assert result.exit_code == ExitStatus.COMPLETE, result.stderr
    results = [(row["id"], row["answer"]) for row in shannon.read_rows("results.jsonl")]
    assert results == [(str(number), f"re: {prompt}") for number, prompt in enumerate("abcde", 1)]
    assert len(server.requests) == 5


def test_decoding_sample_stream_prints_its_text(shannon):
    result = shannon("decode", REPOSITORY_ROOT / "docs/sample.sse")
    assert result.exit_code == ExitStatus.COMPLETE
    assert result.stdout.startswith("Server-sent events")


def test_sample_configuration_profiles_apply(shannon):
    shannon.write_config(read_code_block("docs/configuration.md", "## The file", "toml"))
    assert "in English" in shannon("ask", "-p", "commit", "--dry-run", input="diff").stdout
    assert shannon("ask", "-p", "local", "--dry-run", "hi").json["top_k"] == 20


def test_exit_status_table_matches_status_descriptions():
    page = (REPOSITORY_ROOT / "docs/ask.md").read_text("utf-8")
    for status, description in STATUS_DESCRIPTIONS.items():
        label = f" `{status.label}` " if status in RESPONSE_STATUSES else " "
        assert f"| {status.value} |{label}| {description} |" in page


def test_ci_script_contains_readme_test_command():
    test_command = read_code_block("README.md", "run the tests")
    assert test_command in (REPOSITORY_ROOT / ".ci/run").read_text("utf-8")


@pytest.mark.parametrize("page", PAGE_PATHS, ids=lambda page: page.name)
def test_page_references_only_existing_links_and_options(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", text):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / path).read_text("utf-8"))
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
    options = [option for name in cli.COMMAND_NAMES for option in cli.load_command(name).options]
    known_flags = {flag for option in options for flag in list_flags(option)}
    known_flags |= {"--no-", "--no-json", "--help", "--author"}
    assert set(re.findall(r"`(--[a-z][\w-]*)", text)) <= known_flags
