"""A directory as the input of a batch."""

from shannon_cli.core.exit_status import ExitStatus
from tests.support.documents import make_docx, make_paragraph, make_pdf, make_pdf_text_page
from tests.support.dry_run import get_batch_prompts
from tests.support.streams import echo_prompt


def test_each_document_is_a_row(shannon):
    shannon.write_file("in/a.pdf", make_pdf(make_pdf_text_page("Total 5")))
    shannon.write_file("in/b.docx", make_docx(make_paragraph("Total 6")))
    prompts = [prompt.strip() for prompt in get_batch_prompts(shannon, "in")]
    assert prompts == ["--- page 1 ---\nTotal 5", "Total 6"]


def test_binary_file_is_an_unreadable_row(shannon, server):
    server.set_responses(echo_prompt)
    shannon.write_file("in/a.txt", "text")
    shannon.write_file("in/b.pyc", bytes(range(256)))
    shannon.write_file("in/c.lock", "text")
    result = shannon("batch", "in", "--exclude", "*.lock")
    assert result.exit_code == ExitStatus.PARTIAL
    statuses = [(row["id"], row["status"]) for row in result.json_lines]
    assert statuses == [("a.txt", "complete"), ("b.pyc", "unreadable")]
    assert "binary" in result.json_lines[1]["error"]["message"]


def test_gitignored_and_symlinked_files_are_rows(shannon):
    shannon.write_file("in/a.log", "ignored")
    shannon.write_file("other/b.txt", "symlinked")
    shannon.write_file("in/.gitignore", "*")
    (shannon.cwd / "in/more").symlink_to("../other")
    (shannon.cwd / "in/loop").symlink_to(".")
    assert get_batch_prompts(shannon, "in") == ["ignored", "symlinked"]
