"""Extracted output occurs in the response, and each packed row receives the value of its key."""

import json
from collections import Counter

from shannon_cli.batch.packing import PackCodec, make_row_keys
from shannon_cli.batch.row_requests import RowOptions, RowRequestBuilder
from shannon_cli.core import jsonio
from shannon_cli.core.errors import ShannonError
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.request import Request
from shannon_cli.prompts import validators
from shannon_cli.prompts.builder import PromptBuilder

ROW_COUNT = 3


def make_pack_codec(response_format):
    prompt_builder = PromptBuilder(Request("m", response_format=response_format), None, ())
    return PackCodec(RowRequestBuilder(prompt_builder, "lines", RowOptions()))


def try_validate(validator, text):
    """Return the validated output, or None if `text` is invalid."""
    try:
        return validator.validate_output(text)
    except ShannonError as error:
        assert error.exit_status is ExitStatus.INVALID
        return None


def check_code_block(text):
    if block := try_validate(validators.CodeBlockValidator(), text):
        lines = [line.lstrip(" \t") for line in text.split("\n")]
        code = [line.lstrip(" \t") for line in block.content.removesuffix("\n").split("\n")]
        starts = range(1, len(lines) - len(code))
        assert any(lines[start : start + len(code)] == code for start in starts)
    if text.strip() and "~~~~" not in text:
        fenced_text = f"See:\n~~~~py\n{text}\n~~~~\nDone"
        assert try_validate(validators.CodeBlockValidator(), fenced_text).content == text + "\n"


def parse_object_pairs(text):
    """Return the key-value pairs of the JSON object in `text`, including duplicate keys."""
    return json.loads(text, object_pairs_hook=list, parse_int=str, parse_float=str)


def check_pack(text, output):
    texts = make_pack_codec(None).parse_row_outputs(text, ROW_COUNT)
    values = make_pack_codec({"type": "json_object"}).parse_row_outputs(text, ROW_COUNT)
    if output is None:
        assert texts == [None] * ROW_COUNT
        assert values == [None] * ROW_COUNT
        return
    counts = Counter(key for key, _ in parse_object_pairs(output.content))
    for key, row_text, row_json in zip(make_row_keys(ROW_COUNT), texts, values, strict=True):
        if counts[key] != 1 or output.data[key] is None:
            assert row_text is None
            assert row_json is None
        else:
            assert jsonio.loads(row_json) == output.data[key]
            assert row_text in (None, output.data[key])


def check_input(data):
    text = data.decode(errors="replace")
    check_code_block(text)
    output = try_validate(validators.JsonValidator(None), text)
    if output:
        assert isinstance(output.data, dict)
        assert jsonio.loads_trusted(jsonio.dumps(output.data)) == output.data
        assert jsonio.loads(output.content) == output.data
    check_pack(text, output)


SEEDS = [
    b"- ```py\n  x\n  ```\n~~~\n",
    b"```md\n```sh\nls\n```\n```\n",
    b'Here:\n```json\n{"r1": "a", "r3": {"n": 1e400, "m": [12345678901234567890123]}}\n```\n',
    b'{"r2": "\\ud83d", "r1": "a", "\\u00721": "b", "r3": null, "r4": 1.5}',
]
