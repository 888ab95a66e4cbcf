"""Workbooks, JSON and gzip as the input of a batch, per-row attachments, and --xlsx output."""

import datetime
import gzip
import json

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.documents import make_docx, make_paragraph, make_xlsx, read_xlsx_cells, read_zip
from tests.support.dry_run import get_batch_prompts, get_usage_error
from tests.support.server import ScriptedResponse
from tests.support.streams import echo_prompt, make_chat_stream

ROWS = [["id", "prompt"], [1, "a"], [2, "b"]]


def test_xlsx_input_skips_title_rows_and_equals_csv(shannon, server):
    server.set_responses(echo_prompt)
    timestamp = datetime.datetime(2024, 1, 31, 9, 30)
    rows = [
        [None, "Orders"],
        [],
        [None, "sku", "count", "price", "day", "at", "paid"],
        [None, "007", 3.0, 0.1 + 0.2, timestamp.date(), timestamp, True],
        [],
        [None, "b", 123456789012, 0.00001],
    ]
    shannon.write_file("book", make_xlsx(Empty=[], Orders=rows))
    shannon.write_file(
        "clean.csv",
        "sku,count,price,day,at,paid\n"
        "007,3,0.3,2024-01-31,2024-01-31 09:30:00,true\nb,123456789012,0.00001,,,\n",
    )
    xlsx_results = shannon("batch", "book", "-t", "{{sku}}").json_lines
    csv_results = shannon("batch", "clean.csv", "-t", "{{sku}}").json_lines
    assert len(csv_results) == 2
    assert [row["input"] for row in xlsx_results] == [row["input"] for row in csv_results]


def test_several_nonempty_sheets_require_sheet_option(shannon):
    shannon.write_file("in.xlsx", make_xlsx(Q2=[["prompt"], ["other"]], Blank=[], Q3=ROWS))
    message = get_usage_error(shannon, "batch", "in.xlsx")
    assert "Q2, Q3" in message
    assert "--sheet" in message
    assert get_batch_prompts(shannon, "in.xlsx", "--sheet", "q3") == ["a", "b"]
    assert "Sheets: Q2, Blank, Q3" in get_usage_error(shannon, "batch", "in.xlsx", "--sheet", "Q4")


def test_unevaluated_formula_is_rejected_only_in_required_column(shannon):
    shannon.write_file("in.xlsx", make_xlsx(S=[["name", "total"], ["a", 1], ["b", "=B2+1"]]))
    message = get_usage_error(shannon, "batch", "in.xlsx", "-t", "{{total}}")
    assert "sheet S, row 3: total is a formula with no stored value" in message
    assert get_batch_prompts(shannon, "in.xlsx", "-t", "{{name}}") == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.json", json.dumps([{"prompt": "a"}, {"prompt": "b"}], indent=2).encode("utf-8-sig")),
        ("in.json", b'["a", "b"]'),
        ("in.jsonl", b'{"prompt": "a", "score": NaN}\n{"prompt": "b"}'),
        ("in.json.gz", gzip.compress(b'[{"prompt": "a"}, {"prompt": "b"}]')),
        ("in.jsonl.gz", gzip.compress(b'{"prompt": "a"}\n{"prompt": "b"}')),
        ("in.CSV.GZ", gzip.compress(b"id,prompt\n1,a\n2,b")),
        ("in.tsv.gz", gzip.compress("id\tprompt\n1\ta\n2\tb".encode("utf-16"))),
        ("in.log.gz", gzip.compress(b"a\nb")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_json_and_gzip_inputs_are_read(shannon, name, content):
    shannon.write_file(name, content)
    assert get_batch_prompts(shannon, name) == ["a", "b"]


def test_xlsx_on_stdin_is_detected(shannon):
    assert get_batch_prompts(shannon, input=make_xlsx(S=ROWS)) == ["a", "b"]


@pytest.mark.parametrize(
    "stdin_text", ['{"prompt": "a", "email": "b"}\n', '[\n {"prompt": "a"}\n]']
)
def test_json_on_stdin_requires_input_format(shannon, stdin_text):
    assert "--input-format" in get_usage_error(shannon, "batch", input=stdin_text)
    assert get_batch_prompts(shannon, "--input-format", "jsonl", input=stdin_text) == ["a"]


def test_json_on_stdin_is_read_as_lines_when_unambiguous(shannon):
    line = '{"level": "warn"}'
    assert get_batch_prompts(shannon, "--input-format", "lines", input=line) == [line]
    assert get_batch_prompts(shannon, "-t", "Why {{input}}", input=line) == [f"Why {line}"]
    assert get_batch_prompts(shannon, input=f"{line} means?") == [f"{line} means?"]


@pytest.mark.parametrize(
    ("name", "content", "flags", "expected_error"),
    [
        ("in.docx", make_docx(make_paragraph("a")), (), "not a table"),
        ("in.csv", b"prompt\na", ("--sheet", "S"), "not a workbook"),
        ("in.xlsx", make_xlsx(S=[]), (), "no rows"),
        ("in.xlsx", make_xlsx(S=[["prompt"], ["a", "b"]]), (), "row 2: 2 cells"),
        ("in.json", b'[{"prompt": "a"}, 5]', (), "item 2: it is not a JSON object"),
        ("in.json", b'[{"prompt": "a"},', (), "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_is_a_usage_error(shannon, name, content, flags, expected_error):
    shannon.write_file(name, content)
    assert expected_error in get_usage_error(shannon, "batch", name, *flags)


def test_file_placeholder_attaches_the_file_of_each_row(shannon):
    shannon.write_file("data/in.csv", "sku,file\n1,notes\\a.txt\n2,b.gif\n")
    shannon.write_file("data/notes/a.txt", "first")
    shannon.write_file("data/b.gif", b"GIF89a")
    flags = ("-t", "Describe {{sku}}", "-f", "{{file}}")
    text, parts = get_batch_prompts(shannon, "data/in.csv", *flags)
    assert "\nfirst\n" in text
    assert [part["type"] for part in parts] == ["text", "image_url"]


def test_missing_attachment_fails_only_its_row(shannon, server):
    server.set_responses(echo_prompt)
    shannon.write_file("in.csv", "prompt,file\na,missing.txt\nb,there.txt\n")
    shannon.write_file("there.txt", "text")
    result = shannon("batch", "in.csv", "-f", "{{file}}")
    assert result.exit_code == ExitStatus.PARTIAL
    assert [row["status"] for row in result.json_lines] == ["unreadable", "complete"]


@pytest.mark.parametrize("name", ["../secret", "link", "{cwd}/secret"])
def test_attachment_outside_the_input_directory_is_rejected(shannon, server, name):
    server.set_responses(echo_prompt)
    shannon.write_file("secret", "private")
    shannon.write_file("data/in.csv", f"prompt,file\na,{name.format(cwd=shannon.cwd)}\n")
    (shannon.cwd / "data/link").symlink_to("../secret")
    result = shannon("batch", "data/in.csv", "-f", "{{file}}")
    assert result.exit_code != ExitStatus.COMPLETE
    assert "outside the directory" in result.stderr + result.stdout
    assert server.requests == []


def test_xlsx_output_preserves_types_and_has_no_formulas(shannon, server):
    answer = {"n": -2.5, "ok": True, "serial": 10**17 + 1, "text": "=1+1", "tags": ["a"]}
    server.set_responses(
        make_chat_stream(json.dumps(answer)),
        ScriptedResponse([b'{"error": {"message": "Too rude"}}'], 400),
    )
    shannon.write_file("in.csv", "prompt,code\na,007\nb,<r><f>1</f></r>\n")
    result = shannon("batch", "in.csv", "-j", "1", "--json-answer", "--xlsx", "out.xlsx")
    assert result.exit_code == ExitStatus.PARTIAL
    header, first, second = read_xlsx_cells(shannon.cwd / "out.xlsx")
    assert header == ["prompt", "code", "answer", "status", "error", *answer]
    assert first[:2] == ["a", "007"]
    assert first[3:] == ["complete", "", -2.5, True, str(10**17 + 1), "=1+1", '["a"]']
    assert second[1] == "<r><f>1</f></r>"
    assert "Too rude" in second[4]
    parts = read_zip((shannon.cwd / "out.xlsx").read_bytes())
    assert b"<f>" not in parts["xl/worksheets/sheet1.xml"]


def test_xlsx_output_truncates_cell_to_excel_limit(shannon, server):
    server.set_responses(make_chat_stream("😀" * 20_000))
    assert shannon("batch", "--xlsx", "out.xlsx", input="a").exit_code == ExitStatus.COMPLETE
    answer = read_xlsx_cells(shannon.cwd / "out.xlsx")[1][1]
    assert len(answer.encode("utf-16-le")) // 2 <= 32_767
    assert answer.endswith("😀 [cut: too long for a cell]")


def fill_hidden_sheet(sheet):
    sheet.write_column(0, 0, ["prompt", "hidden"])
    sheet.hide()


def test_hidden_sheet_is_read_only_with_sheet_option(shannon):
    shannon.write_file("in.xlsx", make_xlsx(Data=ROWS, Lists=fill_hidden_sheet))
    assert get_batch_prompts(shannon, "in.xlsx") == ["a", "b"]
    assert get_batch_prompts(shannon, "in.xlsx", "--sheet", "Lists") == ["hidden"]
    shannon.write_file("in.xlsx", make_xlsx(Blank=[], Lists=fill_hidden_sheet))
    assert "hidden sheets: Lists" in get_usage_error(shannon, "batch", "in.xlsx")


@pytest.mark.parametrize("has_formula", [False, True])
def test_merged_cell_value_is_copied_to_each_row_of_its_range(shannon, has_formula):
    def fill_sheet(sheet):
        sheet.merge_range("C1:D2", "Reviews", None)
        sheet.merge_range("C3:C4", "product", None)
        sheet.merge_range("C5:C8", "Kettle", None)
        sheet.write_column("D3", ["review", "(in words)", "a", "b", None, "c", "d"])
        sheet.merge_range("A5:A6", "", None)
        sheet.merge_range("H5:H6", "", None)
        if has_formula:  # it extends the table by one column to the left
            sheet.write("B5", "=1+1")

    shannon.write_file("in.xlsx", make_xlsx(S=fill_sheet))
    prompts = get_batch_prompts(shannon, "in.xlsx", "-t", "{{product}}/{{review}}")
    assert prompts == ["/(in words)", "Kettle/a", "Kettle/b", "Kettle/c", "/d"]


def test_ambiguous_header_hint_omits_quoting_for_xlsx(shannon):
    shannon.write_file("in.xlsx", make_xlsx(S=[["Prompt"], *ROWS]))
    assert "Remove the title above the header.\n" in get_usage_error(shannon, "batch", "in.xlsx")
