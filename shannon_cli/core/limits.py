"""Size and nesting limits. docs/limits.md lists them for users."""

MIB = 1 << 20

MAX_INPUT_BYTES = 64 * MIB  # stdin, one file or one cell; also the total of a prompt's files
MAX_BATCH_INPUT_BYTES = 1024 * MIB  # also map-reduce input
MAX_ATTACHED_FILES = 10_000  # per prompt
MAX_DOCUMENT_PAGES = 10_000  # per document
MAX_RENDERED_PAGES = 100
MAX_UNCOMPRESSED_BYTES = 1024 * MIB  # all entries of a Word, PowerPoint or Excel archive
MAX_LINE_BYTES = 64 * MIB  # between the ends of two consecutive stream chunks
MAX_RESPONSE_METADATA_BYTES = 64 * MIB  # tool calls, sources and signed reasoning per response
MAX_BUFFERED_TEXT_CHARS = 128 * MIB  # of a response that is buffered until it completes
MAX_LOGGED_STREAM_CHARS = 4 * MIB  # of a response that is streamed to stdout
MAX_LOGGED_FAILED_CALL_CHARS = MIB  # of the tool calls of a failed response
MAX_LOGGED_TEXT_CHARS = 16 * MIB  # per response or prompt
MAX_LOGGED_PREFIX_CHARS = 2 * MIB  # of a response that exceeds MAX_LOGGED_TEXT_CHARS
MAX_ERROR_BODY_BYTES = 64 * 1024
MAX_TOOL_OUTPUT_BYTES = MIB
MAX_NESTING_DEPTH = 200  # orjson serializes 255 levels, and stored records add a few


def format_size(byte_count: int) -> str:
    return f"{byte_count // MIB} MiB"
