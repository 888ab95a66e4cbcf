"""Runs every `sh` block of the manual unmodified, against a mock that satisfies any schema."""

import json
import re

import pytest

from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.protocol.providers import BUILT_IN_PROVIDERS
from tests.support import documents, tools
from tests.support.command import API_KEY, REPOSITORY_ROOT, require_programs
from tests.support.model import make_reviews
from tests.support.streams import make_chat_stream

# test_docs.py runs the recipes, and the blocks of performance.md install and run benchmarks.
PAGE_NAMES = sorted(
    {page.stem for page in REPOSITORY_ROOT.glob("docs/*.md")} - {"recipes", "performance"}
)


def generate_instance(schema, root_schema):
    if "$ref" in schema:
        return generate_instance(
            root_schema["$defs"][schema["$ref"].rpartition("/")[2]], root_schema
        )
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {
            name: generate_instance(field, root_schema)
            for name, field in schema["properties"].items()
        }
    return {"string": "text", "boolean": True}.get(schema["type"], 1)


def make_model_response(request):
    schema = request.body.get("response_format", {}).get("json_schema", {}).get("schema")
    text = json.dumps(generate_instance(schema, schema)) if schema else "An answer."
    return make_chat_stream(text)


@pytest.fixture
def example_directory(shannon, server):
    require_programs("jq")
    server.set_responses(make_model_response)
    providers = [
        f'{name} = {{ base_url = "{server.origin}/{name}" }}' for name in BUILT_IN_PROVIDERS
    ]
    shannon.write_config("\n".join(["[providers]", *providers]))
    shannon.env["DEEPSEEK_API_KEY"] = "for-the-mock"
    programs = {"git": "echo a diff", "journalctl": "echo a log"}
    for name, script in programs.items():
        shannon.write_file(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    shannon.env["PATH"] = f"{shannon.cwd}/bin:{shannon.env['PATH']}"
    for name in ("prompts.txt", "app.log", "src/main.py", "docs/a/b.md", "invoices/1.txt"):
        shannon.write_file(name, "one\ntwo\n")
    shannon.write_file("day.log", "a line of a long day's log\n" * 5000)
    review_rows = "".join(f"{review},good\n" for review in make_reviews(120))
    shannon.write_file("reviews.csv", "review,gold\n" + review_rows)
    shannon.write_file("spec.pdf", documents.make_pdf(documents.make_pdf_text_page("The spec")))
    shannon.write_file("book.xlsx", documents.make_xlsx(Q3=[["sku", "photo"], ["A1", "app.log"]]))
    mcp_servers = {"fs": tools.make_plain_server_config("read_file")}
    shannon.write_file(".mcp.json", {"mcpServers": mcp_servers})


@pytest.mark.parametrize("page", [*PAGE_NAMES, "../README"])
def test_shell_examples_exit_successfully(shannon, server, example_directory, page):
    text = (REPOSITORY_ROOT / f"docs/{page}.md").read_text("utf-8")
    blocks = re.findall(r"(?s)```sh\n(.*?)```", text)
    for block in (block for block in blocks if "pip" not in block):
        script = re.sub(r"http://localhost:\d+/v1", server.url, block)
        stdin_text = API_KEY if "login" in block else ""
        result = shannon.run_shell(f"set -eo pipefail\n{script}", input=stdin_text)
        assert result.exit_code == ExitStatus.COMPLETE, f"{block}\n{result.stderr}"
    has_example = blocks or "```python" in text or re.search(r"\A# .*\n\n    \S", text)
    assert has_example, f"{page}.md has no example"
