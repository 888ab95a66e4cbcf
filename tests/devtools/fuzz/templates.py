"""Template values are not re-expanded, and every short-form schema is satisfiable."""

import re
from contextlib import suppress

from shannon_cli.core.errors import UsageError
from shannon_cli.core.json_schema import SchemaValidator
from shannon_cli.prompts.schema import from_short_form
from shannon_cli.prompts.template import Template

VALUE = "\x01{{b}}\\{{\x02"
FIELDS = {"a": VALUE, "b": "B", "Long name": "L", "c": {"d": [VALUE]}}
EXAMPLES = {"string": "2020-01-31", "integer": 1, "number": 1.5, "boolean": True}


def check_template(text):
    text = re.sub("[\x01\x02]", "", text)
    template = Template(text, {})
    with suppress(UsageError):
        template.render_partial(FIELDS)
    try:
        rendered = template.render_text(FIELDS)
    except UsageError:
        assert template.placeholder_names
        return
    for value in re.findall("\x01.*?\x02", rendered):
        assert value == VALUE
    assert rendered.count(VALUE) >= template.placeholder_names.count("a")
    if not template.placeholder_names:
        assert rendered == text.replace("\\{{", "{{")
    if "{{{" not in text:
        assert Template(text.replace("{{", "\\{{"), {}).render_text({}) == text


def build_example(schema):
    if "anyOf" in schema:
        return build_example(schema["anyOf"][0])
    if "enum" in schema:
        return schema["enum"][-1]
    if schema["type"] == "array":
        return [build_example(schema["items"])]
    if schema["type"] == "object":
        return {name: build_example(field) for name, field in schema["properties"].items()}
    return EXAMPLES[schema["type"]]


def check_short_schema(text):
    try:
        schema = from_short_form(text)["schema"]
    except UsageError:
        return
    validator = SchemaValidator(schema)
    example = build_example(schema)
    assert validator.find_error(example) is None
    assert validator.find_error({})
    assert validator.find_error(example | {"?": 1})
    for name in example:
        assert name in text


def check_input(data):
    text = data.decode(errors="replace")
    check_template(text)
    check_short_schema(text)


SEEDS = [
    b"{{a}} {{ B }} {{{a}}} \\{{a}} {{long_name}} {{c.d.0}}",
    b'a, b int[], c x|y "why, so", Long name: bool?\ne {f date, g {h}[]}?',
]
