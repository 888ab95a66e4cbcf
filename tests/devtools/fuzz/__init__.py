"""Fuzz targets for the parsers that shannon implements itself.

Each module in TARGETS defines `check_input(data)`, which asserts invariants for any bytes, and
`SEEDS`, the initial corpus. Only `__main__.py` requires atheris.
"""

TARGETS = {
    "stream": "a response body as raw bytes: an event stream or one JSON value",
    "shapes": "well-formed responses with unexpected values, and reasoning tags",
    "http": "HTTP response headers and chunked transfer encoding",
    "errors": "the body and headers of an error response",
    "templates": "templates and the schema shorthand",
    "answers": "code fences, JSON validation and the response to a packed request",
    "chunking": "splitting long text into chunks",
    "checkpoint": "the checkpoint file of a batch",
    "conversations": "stored conversations",
    "tables": "tables and other batch input formats",
    "documents": "the XML in Word, PowerPoint and Excel files",
    "commands": "one-line tools, their placeholders and the validation of positional arguments",
}
