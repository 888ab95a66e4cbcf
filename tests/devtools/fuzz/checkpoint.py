"""A corrupt results file is either rejected and unmodified, or resumed with no misplaced answer."""

import json
import tempfile
from pathlib import Path

from shannon_cli.batch.results import parse_result_line
from shannon_cli.batch.runner import BatchOptions
from shannon_cli.core.errors import IncompleteResponseError, TruncatedResponseError, UsageError
from shannon_cli.core.events import RequestStarted, ResponseCompleted, TextDelta
from shannon_cli.core.messages import get_message_text
from shannon_cli.core.usage import Usage
from shannon_cli.datasets.csv_writer import generate_csv_lines
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.prompts.validators import JsonValidator
from tests.devtools.fuzz.choices import FuzzedDataProvider
from tests.support.batch import run_fake_batch

PROMPTS = ["complete", "truncated", "incomplete"]
ERRORS = {
    "truncated": TruncatedResponseError("too long", partial_answer=True),
    "incomplete": IncompleteResponseError("disconnected"),
}
VALIDATORS = [
    ResponseValidator(),
    ResponseValidator(True),
    ResponseValidator(False, JsonValidator(None)),
]


def make_answer(prompt):
    return json.dumps({"for": prompt})


class PromptBackend:
    def stream_events(self, request):
        prompt = get_message_text(request.messages[-1])
        yield RequestStarted(1, None, "m")
        yield TextDelta([make_answer(prompt)])
        reason, usage = "length" if prompt == "truncated" else "stop", Usage.from_counts(10, 5)
        yield ResponseCompleted(ERRORS.get(prompt), finish_reason=reason, usage=usage, cost=0.5)


def run_batch(path, validator):
    with run_fake_batch(path, PROMPTS, PromptBackend(), BatchOptions(validator)) as (batch, _):
        batch.update_summary()
        assert len(list(generate_csv_lines(batch.iter_all_lines, ["input"], True, ","))) == 4


def resume_file(content, validator):
    """Return the file's content after a run, or None if it was rejected."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "out.jsonl")
        path.write_bytes(content)
        try:
            run_batch(str(path), validator)
        except UsageError:
            assert path.read_bytes() == content
            return None
        return path.read_bytes()


ORIGINAL_CONTENT = resume_file(b"", ResponseValidator())


def mutate_results(provider):
    results = [json.loads(line) for line in ORIGINAL_CONTENT.splitlines()]
    for _ in range(1 + provider.pick_index(3)):
        provider.mutate_value(provider.pick_value(results))
    return "".join(json.dumps(result) + "\n" for result in results).encode()


def check_input(data):
    provider = FuzzedDataProvider(data)
    validator = provider.pick_value(VALIDATORS)
    is_mutated = provider.pick_index(2)
    content = mutate_results(provider) if is_mutated else provider.consume_remaining_bytes()
    is_crash_prefix = ORIGINAL_CONTENT.startswith(content)
    final_content = resume_file(content, validator)
    if final_content is None:
        assert not is_crash_prefix
        return
    results = [parse_result_line(line).to_dict() for line in final_content.splitlines()]
    assert [result["id"] for result in results] == ["1", "2", "3"]
    if is_crash_prefix:
        assert [result["answer"] for result in results] == list(map(make_answer, PROMPTS))


SEEDS = [b"\0\0" + ORIGINAL_CONTENT, b"\2\0" + ORIGINAL_CONTENT[:-30], b"\1\1\0\0\5\0\0\0"]
