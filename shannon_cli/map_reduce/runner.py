"""Map-reduce over more text than fits in the context window.

The text is split into chunks, and the prompt is sent with each. Their outputs, in order, are the
input of the next pass. Once they fit in one request, the caller sends that final request as an
ordinary prompt. Every chunk needs a complete response, or the run fails.

Each finished chunk is cached, so after a failure the same run is billed only for the rest.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

from shannon_cli.batch.executors.context import BatchRuntime
from shannon_cli.batch.executors.thread_pool import FifoScheduler, JobResult, Tick
from shannon_cli.batch.jobs import RequestJob
from shannon_cli.core import jsonio
from shannon_cli.core.errors import ErrorCode, InvalidResponseError, ShannonError
from shannon_cli.core.events import RetryScheduled
from shannon_cli.core.messages import make_user_message
from shannon_cli.core.request import Request
from shannon_cli.core.result import RequestResult
from shannon_cli.core.usage import BYTES_PER_TOKEN
from shannon_cli.map_reduce import chunking
from shannon_cli.map_reduce.chunking import Chunk, TextSpan
from shannon_cli.middleware.cache import CHUNK_NAMESPACE, ResponseCache
from shannon_cli.middleware.response_recorder import ResponseRecorder
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.prompts.builder import join_paragraphs

# These instructions are input to the cache hash: rewording one invalidates the cached chunks.
_MAP_INSTRUCTION = (
    "The input is too long to read at once, and this is only one part of it. Answer from this part "
    "alone, keeping every detail that the whole answer may need. If it has nothing to add, say so."
)
_SCHEMA_INSTRUCTION = (
    "The whole answer will have to fill this JSON schema. Say in plain words what you find for it."
)
_REDUCE_INSTRUCTION = (
    "The input was too long to read at once. In its place are the answers that were given for its "
    "parts, in order. Combine them into one answer, and do not mention the parts."
)

# Sorts in the order of the text: the halves of the chunk (3,) are (3, 0) and (3, 1).
_ChunkPath = tuple[int, ...]


class PassStarted(NamedTuple):
    chunk_count: int


class ChunkFinished(NamedTuple):
    is_success: bool
    new_chunk_count: int = 0  # 2 if the chunk was bisected


MapReduceEvent = PassStarted | ChunkFinished | RetryScheduled | Tick


class ChunkRequestBuilder:
    def __init__(
        self, base_request: Request, render_prompt: Callable[[str], str], chunk_tokens: int
    ) -> None:
        """`render_prompt` combines the user's prompt with the text of a chunk."""
        self._base_request = base_request
        self._render_prompt = render_prompt
        self.max_chunk_bytes = chunk_tokens * BYTES_PER_TOKEN

    def build_request(self, chunk: Chunk, is_reduce_pass: bool) -> Request:
        """The response format and the tools apply only to the final request."""
        instructions = [_REDUCE_INSTRUCTION if is_reduce_pass else _MAP_INSTRUCTION]
        # The final request omits the input, so each chunk's prompt lists the required fields.
        if schema_spec := (self._base_request.response_format or {}).get("json_schema"):
            instructions.append(f"{_SCHEMA_INSTRUCTION}\n{jsonio.to_text(schema_spec['schema'])}")
        request = self._append_prompt(instructions, chunk)
        return request._replace(response_format=None, tools=(), tool_choice=None)

    def build_final_request(self, outputs: Chunk) -> Request:
        return self._append_prompt([_REDUCE_INSTRUCTION], outputs)

    def _append_prompt(self, instructions: list[str], chunk: Chunk) -> Request:
        text = join_paragraphs(*instructions, self._render_prompt(chunking.render_chunk(chunk)))
        return self._base_request.with_messages(make_user_message(text))


class MapReduceRun:
    def __init__(
        self,
        runtime: BatchRuntime,
        requests: ChunkRequestBuilder,
        recorder: ResponseRecorder | None,
    ) -> None:
        """Without a `recorder` the log stores no text, so chunks are not cached."""
        self.runtime = runtime
        self.requests = requests
        self.output_spans: list[TextSpan] = []
        self._recorder = self._cache = None
        if recorder:
            self._recorder = recorder._replace(is_history_enabled=False)
            self._cache = ResponseCache(recorder.log, recorder.targets, namespace=CHUNK_NAMESPACE)
        self.backend = runtime.pipeline.build_backend(ResponseValidator(), self._cache)
        self._cached_hashes: list[bytes] = []
        self._billed_texts: list[str] = []
        self._outputs: dict[_ChunkPath, str] = {}  # of the current pass
        self._errors: list[ShannonError] = []

    def reduce_spans(self, spans: Sequence[TextSpan]) -> Iterator[MapReduceEvent]:
        """Run passes until `output_spans` fit in one chunk. Raises ShannonError if one fails."""
        is_reduce_pass = False
        while True:
            outputs = yield from self._run_pass(spans, is_reduce_pass)
            input_size, output_size = map(chunking.get_chunk_size, (spans, outputs))
            if output_size >= input_size:
                raise InvalidResponseError(
                    f"the answers for the chunks ({output_size:,} bytes) are no shorter "
                    f"than the chunks ({input_size:,} bytes)",
                    code=ErrorCode.REDUCE_NOT_CONVERGING,
                )
            if output_size <= self.requests.max_chunk_bytes:
                self.output_spans = outputs
                return
            spans, is_reduce_pass = outputs, True

    def cancel_run(self) -> bool:
        """End an unfinished run. Returns whether the log has the finished chunks."""
        self.runtime.pool.cancel_jobs()
        if self._recorder is None:
            return False
        for text in self._billed_texts:
            self._recorder.undelivered_texts.add_text(text)
        return self._recorder.undelivered_texts.flush_texts()

    def evict_cached_chunks(self) -> None:
        if self._cache:
            self._cache.evict_responses(self._cached_hashes)

    def record_result(self, path: _ChunkPath, request: Request, result: RequestResult) -> None:
        if result.exception:
            self._errors.append(result.exception)
            if self._recorder:
                self._recorder.save_result(request, result, was_written=False)
            return
        self._outputs[path] = result.response.text
        if not result.cached:
            self._billed_texts.append(result.response.text)
        if self._cache:
            self._cached_hashes += self._cache.compute_lookup_hashes(request)

    def _run_pass(
        self, spans: Sequence[TextSpan], is_reduce_pass: bool
    ) -> Generator[MapReduceEvent, None, list[TextSpan]]:
        chunks = chunking.split_into_chunks(spans, self.requests.max_chunk_bytes)
        self._outputs = {}
        yield PassStarted(len(chunks))
        pool = self.runtime.pool
        jobs = [_ChunkJob(self, (i,), chunk, is_reduce_pass) for i, chunk in enumerate(chunks)]
        yield from pool.run(FifoScheduler(jobs))
        if fatal_error := pool.worker_exception or pool.abort_policy.reason:
            raise fatal_error
        if self._errors:
            message = f"a chunk of the input has no complete answer: {self._errors[0].message}"
            raise self._errors[0].copy_with(message=message, partial_answer=None)
        return [
            TextSpan.from_bytes(None, f"<answer>\n{text.strip()}\n</answer>".encode())
            for _, text in sorted(self._outputs.items())
        ]


class _ChunkJob(RequestJob):
    def __init__(
        self, run: MapReduceRun, path: _ChunkPath, chunk: Chunk, is_reduce_pass: bool
    ) -> None:
        super().__init__(run.backend, run.runtime.create_deadline, run.runtime.pool.emit_event)
        self._run = run
        self._path = path
        self._chunk = chunk
        self._is_reduce_pass = is_reduce_pass

    def build_request(self) -> Request:
        return self._run.requests.build_request(self._chunk, self._is_reduce_pass)

    def finalize_job(self, result: RequestResult) -> JobResult:
        run, error = self._run, result.exception
        is_overflow = error is not None and error.code is ErrorCode.CONTEXT_OVERFLOW
        if not is_overflow or not chunking.can_bisect_chunk(self._chunk):
            run.record_result(self._path, self.build_request(), result)
            self._emit_event(ChunkFinished(result.is_success))
            return JobResult(error)
        self._emit_event(ChunkFinished(is_success=True, new_chunk_count=2))
        # Later passes and the final request must not be that long either.
        half_size = chunking.get_chunk_size(self._chunk) // 2
        run.requests.max_chunk_bytes = min(run.requests.max_chunk_bytes, half_size)
        next_jobs = [
            _ChunkJob(run, (*self._path, index), half, self._is_reduce_pass)
            for index, half in enumerate(chunking.bisect_chunk(self._chunk))
        ]
        return JobResult(error, next_jobs, is_abort_exempt=True)
