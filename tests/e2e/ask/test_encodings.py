"""Attachments and stdin are decoded correctly or rejected."""

import pytest

from tests.support.dry_run import extract_attachment_text, get_usage_error, run_ask_dry_run

AMBIGUOUS_BYTES = "Łódź".encode("cp1250")


def test_ambiguous_encoding_error_names_the_option(shannon):
    shannon.write_file("a.txt", AMBIGUOUS_BYTES)
    assert "--encoding" in get_usage_error(shannon, "ask", "-f", "a.txt", "hi")


def test_encoding_option_applies_to_files_and_stdin(shannon):
    flags = ("--encoding", "cp1250")
    assert extract_attachment_text(shannon, AMBIGUOUS_BYTES, *flags) == "Łódź"
    assert run_ask_dry_run(shannon, *flags, input=AMBIGUOUS_BYTES)[0] == "Read\n\nŁódź"


@pytest.mark.parametrize(
    ("encoding", "expected_error"),
    [("ascii", "not valid ascii"), ("klingon", "unknown encoding"), ("base64", "unknown encoding")],
)
def test_wrong_or_unknown_encoding_is_a_usage_error(shannon, encoding, expected_error):
    shannon.write_file("a.txt", AMBIGUOUS_BYTES)
    stderr = get_usage_error(shannon, "ask", "--encoding", encoding, "-f", "a.txt", "hi")
    assert expected_error in stderr


def test_invalid_byte_in_utf8_is_replaced(shannon):
    assert extract_attachment_text(shannon, "naïve café ".encode() + b"\xff") == "naïve café \ufffd"


def test_code_page_on_stdin_is_detected(shannon):
    text = "Przesyłka spóźniła się o tydzień, a pudełko było uszkodzone. Proszę o zwrot."
    prompt, _ = run_ask_dry_run(shannon, input=text.encode("cp1250"))
    assert prompt == "Read\n\n" + text


@pytest.mark.parametrize("nul_count", [3, 4096])
def test_log_with_one_nul_run_is_read_as_text(shannon, nul_count):
    log = "started\n" + "\0" * nul_count + "restarted"
    assert extract_attachment_text(shannon, log) == log
    assert run_ask_dry_run(shannon, input=log)[0] == "Read\n\n" + log
