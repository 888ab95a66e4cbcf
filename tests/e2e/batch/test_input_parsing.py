"""Lines, JSON Lines, CSV and directories as the input of a batch."""

import json

import pytest

from shannon_cli.core.exit_status import ExitStatus
from tests.support.documents import PDF_SCANNED_PAGE, make_pdf
from tests.support.dry_run import get_batch_prompts, get_usage_error
from tests.support.streams import echo_prompt

COMMA_CSV = 'id,Review Text\n007,"café, ""good"""\n2,"two\nlines {{id}}"\n'
SEMICOLON_CSV = 'id;Review Text\n007;"café, ""good"""\n2;"two\nlines {{id}}"\n'


@pytest.fixture(autouse=True)
def echo_responses(server):
    server.set_responses(echo_prompt)


def get_ids_and_prompts(result):
    assert result.exit_code == ExitStatus.COMPLETE, result.stderr
    return [(row["id"], row["answer"].removeprefix("re: ")) for row in result.json_lines]


def make_jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_each_nonblank_line_is_a_row(shannon):
    result = shannon("batch", "-q", "-t", "<{{input}}>", input="\ufeffa\r\n\r\n b\u2028c \n")
    assert get_ids_and_prompts(result) == [("1", "<a>"), ("2", "< b\u2028c >")]
    assert result.json_lines[0]["input"] == {"input": "a"}
    assert result.stderr == ""


def test_json_lines_provide_ids_prompts_and_template_fields(shannon):
    messages = [{"role": "user", "content": "b"}]
    content = make_jsonl({"id": 10**25, "prompt": "a"}, {"messages": messages})
    shannon.write_file("in.JSONL", content)
    assert get_ids_and_prompts(shannon("batch", "in.JSONL")) == [(str(10**25), "a"), ("2", "b")]
    flags = ("--input-format", "jsonl", "--id-field", "key", "-t", "{{n}} {{tags}}")
    result = shannon("batch", *flags, input=make_jsonl({"key": "k", "n": 1.5, "tags": ["x"]}))
    assert get_ids_and_prompts(result) == [("k", '1.5 ["x"]')]


def test_openai_batch_row_supplies_request_body(shannon, server):
    messages = [{"role": "user", "content": "a"}]
    body = {"model": "row-model", "messages": messages, "max_tokens": 9, "seed": 1}
    row = {"custom_id": "r1", "url": "/v1/chat/completions", "body": body}
    shannon.write_file("in.jsonl", make_jsonl(row))
    result = shannon("batch", "in.jsonl", env={"SHANNON_MODEL": "env"})
    assert get_ids_and_prompts(result) == [("r1", "a")]
    assert body.items() <= server.body.items()
    result = shannon("batch", "in.jsonl", "--dry-run", "--api", "responses", "-m", "flag")
    assert {"model": "flag", "max_output_tokens": 9, "seed": 1}.items() <= result.json.items()


def test_directory_input_excludes_hidden_and_output_files(shannon):
    shannon.write_file("in/b.txt", "é".encode("utf-16"))
    shannon.write_file("in/sub/a.txt", "a")
    shannon.write_file("in/.hidden", b"\0")
    for _ in range(2):  # the second run finds the output file in the input directory
        result = shannon("batch", "in", "-t", "{{name}}: {{input}}", "-o", "in/out")
        assert result.exit_code == ExitStatus.COMPLETE
    rows = [(row["id"], row["answer"]) for row in shannon.read_rows("in/out")]
    assert rows == [("b.txt", "re: b.txt: é"), ("sub/a.txt", "re: sub/a.txt: a")]


def test_image_in_directory_is_attached_to_its_row(shannon):
    shannon.write_file("in/a.gif", b"GIF89a")
    body = shannon("batch", "in", "-t", "Describe", "--dry-run").json
    assert [part["type"] for part in body["messages"][0]["content"]] == ["text", "image_url"]


def test_dry_run_reports_unreadable_files_in_one_notice(shannon):
    scanned_pdf = make_pdf(PDF_SCANNED_PAGE)
    for name, content in {
        "a": "text",
        "b": scanned_pdf,
        "c": scanned_pdf,
        "d": b"%PDF-1.4",
    }.items():
        shannon.write_file(f"in/{name}", content)
    result = shannon("batch", "in", "--dry-run")
    assert result.stderr.count("cannot be read, such as") == 1
    assert "3 rows cannot be read" in result.stderr
    assert "--pages-as-images" in result.stderr


@pytest.mark.parametrize(
    "content",
    [
        COMMA_CSV,
        SEMICOLON_CSV,
        f"```csv\n{COMMA_CSV}```\n",
        "sep=;\n" + SEMICOLON_CSV,
        COMMA_CSV.encode("utf-8-sig"),
        COMMA_CSV.encode("cp1252"),
        SEMICOLON_CSV.replace(";", "\t").encode("utf-16"),
        COMMA_CSV.replace('"\n', '"\r\n'),
        COMMA_CSV.replace("Text\n", "Text\n\n,\n") + ",\n\n",
        "Reviews, March\n\n" + COMMA_CSV,
        "Reviews;\n;\n" + SEMICOLON_CSV,
        COMMA_CSV.replace(',"', ', "').replace("id,", "id, "),
        COMMA_CSV.replace("id,Review Text", " ID , review_text "),
        COMMA_CSV.replace('"\n', '",\n').replace("Text\n", "Text,\n"),
    ],
)
def test_csv_dialects_and_encodings_yield_same_rows(shannon, content):
    shannon.write_file("in.csv", content)
    result = shannon("batch", "in.csv", "-t", "{{Review Text}}")
    assert get_ids_and_prompts(result) == [("007", 'café, "good"'), ("2", "two\nlines {{id}}")]


def test_single_column_csv_preserves_unquoted_delimiters(shannon):
    shannon.write_file("in.csv", 'Prompt\na, b\nc; d\n"e, f"\n')
    result = shannon("batch", "in.csv")
    assert [prompt for _, prompt in get_ids_and_prompts(result)] == ["a, b", "c; d", "e, f"]


@pytest.mark.parametrize(
    ("name", "content", "expected_error"),
    [
        ("in.jsonl", '{"prompt":"a"}\n\n{"prompt":\n', "line 3: not valid JSON"),
        ("in.jsonl", '{"prompt":"a"}\n{"text":"b"}', 'line 2: the row has no "prompt"'),
        (
            "in.jsonl",
            '{"id":1,"prompt":"a"}\n{"id":"1","prompt":"b"}',
            "line 2: duplicate row id '1'",
        ),
        ("in.jsonl", '{"prompt":"a"}\n["b"]', "line 2: it is not a JSON object"),
        ("in.jsonl", '{"messages":[5]}', "line 1: message 1"),
        ("in.csv", 'id,prompt\n1,"a\nb"\n2,c,d\n', "line 4: 3 cells"),
        ("in.csv", 'id,prompt\n1,a\n2,"open\n3,c\n', "line 3"),
        ("in.csv", "id,text\n1,a\n", "no column named prompt"),
        ("in.csv", "prompt,prompt\na,b\n", "two columns"),
        ("in.csv", "Prompt\nid,prompt\n1,a\n", "could be the header"),
        ("in.csv", "By,prompt,\n,,\nid,prompt,n\n1,a,5\n", "could be the header"),
        ("in.csv", "id,prompt,\n1,hello, world\n", "line 2: 3 cells"),
        ("in.tsv", 'id\tprompt\n1\t"open\n2\t27"\n', "line 2: a quoted cell"),
        ("in.csv", "id,prompt\n", "no rows"),
        ("in.txt", "\n \n", "no rows"),
        ("in.xlsx", b"PK\3\4\0\0", "not text"),
    ],
)
def test_invalid_input_is_rejected_before_any_request(
    shannon, server, name, content, expected_error
):
    shannon.write_file(name, content)
    result = shannon("batch", name, "-o", "out.jsonl", "--csv", "out.csv")
    assert expected_error in result.stderr
    assert result.exit_code == ExitStatus.USAGE
    assert server.requests == []
    assert shannon.list_files() == [name]


def test_tsv_with_txt_extension_gets_input_format_hint(shannon):
    """Excel's "Unicode Text" format is UTF-16 TSV in a .txt file."""
    shannon.write_file("in.txt", "sku\tname\r\n1\tKettle\r\n".encode("utf-16"))
    arguments = ("in.txt", "-t", "{{name}}")
    assert "--input-format tsv" in get_usage_error(shannon, "batch", *arguments)
    assert get_batch_prompts(shannon, *arguments, "--input-format", "tsv") == ["Kettle"]
