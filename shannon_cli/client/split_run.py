"""--split: reduces the input by map-reduce, then sends the final request as an ordinary turn."""

from collections.abc import Iterator, Sequence

from shannon_cli.batch.executors.context import BatchRuntime
from shannon_cli.client.conversation import Conversation
from shannon_cli.client.prompt_run import PromptRun
from shannon_cli.client.session import Session
from shannon_cli.core.accumulator import ResultAccumulator
from shannon_cli.core.errors import ErrorCode, ShannonError, UsageError
from shannon_cli.core.events import RequestAborted
from shannon_cli.core.formatting import format_count
from shannon_cli.core.interfaces import EventStream
from shannon_cli.core.result import RequestResult
from shannon_cli.map_reduce import chunking
from shannon_cli.map_reduce.chunking import Chunk, TextSpan
from shannon_cli.map_reduce.runner import ChunkRequestBuilder, MapReduceRun
from shannon_cli.middleware.pipeline import Pipeline
from shannon_cli.middleware.validation import ResponseValidator
from shannon_cli.prompts.builder import PromptBuilder, join_paragraphs
from shannon_cli.prompts.conversation import Turn, start_turn
from shannon_cli.protocol import formats


class SplitInput:
    """The text to split, and the instruction that accompanies each chunk of it."""

    def __init__(
        self, builder: PromptBuilder, prompt: str, piped: bytes, chunk_tokens: int
    ) -> None:
        self.base_request = builder.base_request
        self.spans = [TextSpan.from_bytes(file.name, file.utf8) for file in builder.attachments]
        if piped.strip():
            self.spans.insert(0, TextSpan.from_bytes(None, piped))
        self.requests = ChunkRequestBuilder(
            builder.base_request,
            lambda text: builder.render_template(join_paragraphs(prompt, text)),
            chunk_tokens,
        )
        self.size_bytes = chunking.get_chunk_size(self.spans)
        self.fits_one_request = self.size_bytes <= self.requests.max_chunk_bytes
        self._has_instruction = bool(prompt.strip() or builder.template or self.base_request.system)
        self._has_images = any(file.images for file in builder.attachments)

    @property
    def can_bisect(self) -> bool:
        is_splittable = self._has_instruction and not self._has_images
        return is_splittable and chunking.can_bisect_chunk(self.spans)

    def split_and_validate(self, pipeline: Pipeline) -> Sequence[Chunk]:
        """Return the chunks, or raise UsageError if one of them could not be sent."""
        if not self._has_instruction:
            raise UsageError("--split needs a prompt in addition to the input")
        if self._has_images:
            raise UsageError("--split takes only text, and the input has an image")
        chunks = chunking.split_into_chunks(self.spans, self.requests.max_chunk_bytes)
        pipeline.validate_request(self.requests.build_final_request(chunks[0]))
        for chunk in chunks:
            pipeline.check_api_key_leak(self.requests.build_request(chunk, is_reduce_pass=False))
        return chunks


class SplitRun(PromptRun):
    def __init__(
        self,
        session: Session,
        pipeline: Pipeline,
        validator: ResponseValidator,
        conversation: Conversation,
        turn: Turn,
        split_input: SplitInput,
    ) -> None:
        """`turn` has the entire input. It is sent only if that fits in one request."""
        super().__init__(session, pipeline, validator, conversation, turn)
        self._input = split_input
        self._map_reduce: MapReduceRun | None = None
        self._runtime = BatchRuntime(pipeline, session.build_run_limits())
        self._chunk_totals = self._runtime.budget.usage_totals

    def __exit__(self, exception_type: object, *_: object) -> None:
        super().__exit__(exception_type)
        is_finished = exception_type is None and self.result.is_success
        if is_finished and self._map_reduce and not self._session.settings.log.cache:
            self._map_reduce.evict_cached_chunks()

    @property
    def result(self) -> RequestResult:
        return super().result.with_earlier_usage(self._chunk_totals)

    def iter_request_bodies(self) -> Iterator[bytes]:
        print_notice = self._session.frontend.print_notice
        if self._input.fits_one_request:
            print_notice("1 chunk: the input fits in one request")
            yield from super().iter_request_bodies()
            return
        chunks = self._input.split_and_validate(self._pipeline)
        token_count = 0
        for chunk in chunks:
            request = self._input.requests.build_request(chunk, is_reduce_pass=False)
            token_count += request.estimate_prompt_tokens()
            yield formats.build_request_body(request, self._pipeline.targets[0].server)
        print_notice(
            f"{format_count(len(chunks), 'chunk')} with about {token_count} tokens in all, "
            "and then the requests that combine their answers"
        )

    def _iter_events(self, is_streaming_output: bool) -> EventStream:
        if self._input.fits_one_request:
            yield from super()._iter_events(is_streaming_output)
            error = self._accumulator.error
            is_overflow = error is not None and error.code is ErrorCode.CONTEXT_OVERFLOW
            has_streamed = is_streaming_output and self._accumulator.has_text_started
            if not is_overflow or has_streamed or not self._input.can_bisect:
                return
            self._save_to_log()
            self._accumulator = ResultAccumulator()
            self._input.requests.max_chunk_bytes = self._input.size_bytes // 2 + 1
        try:
            outputs = self._reduce_input()
        except ShannonError as error:
            self._accumulator.add_event(RequestAborted(error))
            return
        message = self._input.requests.build_final_request(outputs).messages[-1]
        history = self._conversation.history
        self.turn = start_turn(history, self._input.base_request, [message], runs_tools=False)
        self._pipeline = self._runtime.pipeline  # with the rate limit and the token budget
        yield from super()._iter_events(is_streaming_output)

    def _reduce_input(self) -> list[TextSpan]:
        """Return the outputs of the last pass, which fit in one request."""
        self._input.split_and_validate(self._pipeline)
        recorder = self._session.create_recorder(self._pipeline)
        self._map_reduce = run = MapReduceRun(self._runtime, self._input.requests, recorder)
        try:
            try:
                events = run.reduce_spans(self._input.spans)
                self._session.frontend.run_chunk_jobs(self._runtime, events)
            finally:
                are_chunks_saved = not run.output_spans and run.cancel_run()
                self._chunk_totals = self._runtime.budget.usage_totals
        except ShannonError as error:
            if isinstance(error, UsageError) or not are_chunks_saved:
                raise
            hint = (
                "The finished chunks are cached, so the same command is billed only for the rest."
            )
            raise error.copy_with(hint=f"{error.hint} {hint}".strip()) from None
        return run.output_spans
