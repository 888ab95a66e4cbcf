"""Directories and glob patterns as attachments."""

import os
import re

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.documents import PDF_SCANNED_PAGE, make_pdf
from tests.support.dry_run import get_usage_error, run_ask_dry_run
from tests.support.streams import make_chat_stream

BINARY = bytes(range(256))


def write_files(shannon, *names):
    for name in names:
        shannon.write_file(name, f"text of {name}")


def list_attached_names(shannon, *args):
    prompt, _ = run_ask_dry_run(shannon, *args)
    return re.findall(r'<file name="(.*)">', prompt)


def test_directory_files_are_sorted_and_precede_subdirectories(shannon):
    write_files(shannon, "src/z.py", "src/lib/b.py", "src/a.py")
    assert list_attached_names(shannon, "-f", "src/") == ["src/a.py", "src/z.py", "src/lib/b.py"]


def test_skipped_files_are_reported_in_one_line(shannon):
    write_files(shannon, "src/a.py", "src/.env", "src/a.log", "src/a.lock", "secret")
    shannon.write_file("src/.gitignore", "*.log\n")
    shannon.write_file("src/a.pyc", BINARY)
    (shannon.cwd / "src/link").symlink_to("../secret")
    prompt, stderr = run_ask_dry_run(shannon, "-f", "src", "--exclude", "*.lock")
    assert prompt == 'Read\n\n<file name="src/a.py">\ntext of src/a.py\n</file>'
    [line] = [line for line in stderr.splitlines() if "skipped" in line]
    assert line.endswith(
        "skipped 2 hidden (src/.env, src/.gitignore); 1 excluded (src/a.lock); "
        "1 in .gitignore (src/a.log); 1 binary (src/a.pyc); "
        "1 symlinked outside the directory (src/link)"
    )


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("docs/*.md", ["docs/a.md"]),
        ("docs/**/*.md", ["docs/a.md", "docs/api/c.md"]),
        ("**/c.*", ["docs/api/c.md"]),
        ("docs/a*", ["docs/a.md", "docs/api/c.md", "docs/api/d.txt"]),
        ("docs/*/", ["docs/api/c.md", "docs/api/d.txt"]),
        ("docs/[b-z].???", ["docs/b.txt"]),
        ("app/[id]/*.js", ["app/[id]/page.js"]),
        ("app/[id]/page.js", ["app/[id]/page.js"]),
    ],
)
def test_glob_pattern_attaches_matching_files(shannon, pattern, expected):
    write_files(shannon, "docs/a.md", "docs/b.txt", "docs/api/c.md", "docs/api/d.txt", "docs/.e.md")
    write_files(shannon, "app/[id]/page.js")
    assert list_attached_names(shannon, "-f", pattern) == expected


def test_gitignore_files_above_and_below_the_root_apply(shannon):
    write_files(
        shannon, "src/a.py", "src/a.log", "src/gen/b.py", "src/sub/keep.log", "src/sub/c.tmp"
    )
    shannon.write_file(".gitignore", "*.log\r\n/src/gen/\r\n!\r\n")
    shannon.write_file("src/sub/.gitignore", "!keep.log\n/c.tmp\n")
    assert list_attached_names(shannon, "-f", "src") == ["src/a.py", "src/sub/keep.log"]


def test_gitignore_at_repository_root_applies_in_subdirectory(shannon):
    write_files(shannon, ".git/HEAD", "src/a.py", "src/a.log")
    shannon.write_file(".gitignore", "*.log")
    prompt, _ = run_ask_dry_run(shannon, "-f", ".", cwd=shannon.cwd / "src")
    assert re.findall(r'<file name="(.*)">', prompt) == ["a.py"]


def test_explicitly_named_path_overrides_ignore_rules(shannon):
    write_files(shannon, ".env", "a.log", "build/a.js", "build/b.log")
    shannon.write_file(".gitignore", "*.log\nbuild/\n")
    flags = ("-f", ".env", "-f", "a.log", "-f", "build", "--exclude", "a.log")
    assert list_attached_names(shannon, *flags) == [".env", "a.log", "build/a.js"]


@pytest.mark.parametrize("pattern", ["gen", "gen/", "gen/*", "src/gen/*", "./src/gen", "b.*"])
def test_exclude_pattern_skips_matching_files(shannon, pattern):
    write_files(shannon, "src/a.py", "src/gen/b.py")
    assert list_attached_names(shannon, "-f", "src", "--exclude", pattern) == ["src/a.py"]


def test_file_matched_by_several_names_is_attached_once(shannon):
    write_files(shannon, "src/a.py")
    assert list_attached_names(shannon, "-f", "src", "-f", "./src/a.py", "-f", "*/*.py") == [
        "src/a.py"
    ]


def test_unsafe_symlinks_and_fifos_are_skipped(shannon):
    write_files(shannon, "src/a.py", "src/.env", "other/b.py")
    links = {"b.py": "a.py", "env": ".env", "loop": ".", "out": "../other", "dangling": "missing"}
    for name, target in links.items():
        (shannon.cwd / "src" / name).symlink_to(target)
    os.mkfifo(shannon.cwd / "src/pipe")
    assert list_attached_names(shannon, "-f", "src") == ["src/a.py", "src/b.py"]


def test_binary_over_size_limit_is_skipped(shannon):
    write_files(shannon, "src/a.py")
    os.truncate(shannon.write_file("src/film.mp4", BINARY), 2**27)
    assert list_attached_names(shannon, "-f", "src") == ["src/a.py"]


def test_output_file_is_not_attached(shannon, server):
    server.set_responses(make_chat_stream("ok"))
    write_files(shannon, "src/a.py", "src/review.md")
    result = shannon("ask", "-f", "src", "-o", "src/review.md", "Review")
    assert result.exit_code == ExitStatus.COMPLETE
    assert "review.md" not in server.prompts[0]


@pytest.mark.parametrize(
    ("name", "expected_error"),
    [
        ("*.rs", "*.rs matches no file"),
        ("nowhere/*", "matches no file"),
        ("private", "1 hidden (private/.env)"),
        ("scans", "scans/a.pdf has no text"),
    ],
)
def test_no_match_or_unreadable_document_is_a_usage_error(shannon, name, expected_error):
    write_files(shannon, "private/.env", "scans/a.txt")
    shannon.write_file("scans/a.pdf", make_pdf(PDF_SCANNED_PAGE))
    assert expected_error in get_usage_error(shannon, "ask", "-f", name, "hi")


def test_total_size_over_limit_is_a_usage_error(shannon):
    for name in "ab":
        shannon.write_file(f"src/{name}", b"a" * 33 * 2**20)
    assert "total size of the attachments" in get_usage_error(shannon, "ask", "-f", "src", "hi")
