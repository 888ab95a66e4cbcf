"""Builds user messages from prompt text and attachments, for ask, chat and batch."""

from collections.abc import Sequence
from typing import NamedTuple

from shannon_cli.attachments.loader import Attachment
from shannon_cli.core import jsonio
from shannon_cli.core.messages import Message, make_user_message
from shannon_cli.core.request import Request
from shannon_cli.core.utf8_text import Utf8Text
from shannon_cli.prompts.template import Template

_MAX_STRING_BYTES = 1 << 20  # larger content remains a `Utf8Text`


class PromptBuilder(NamedTuple):
    base_request: Request  # built from the options; its messages start every conversation
    template: Template | None
    attachments: Sequence[Attachment]

    def render_template(self, text: str) -> str:
        """Substitute `text` for {{input}}, or append it if the template has no such placeholder."""
        if self.template is None:
            return text
        rendered = self.template.render_text({"input": text} if text else {})
        is_substituted = self.template.has_placeholder("input")
        return rendered if is_substituted else join_paragraphs(rendered, text)

    def build_messages(
        self, text: str | bytes, files: Sequence[Attachment] = (), images: Sequence[str] = ()
    ) -> list[Message]:
        """Return the user message with `attachments`, `files` and `images`, or [] if empty."""
        all_files = [*self.attachments, *files]
        content: str | Utf8Text = ""
        if isinstance(text, bytes) or all_files:
            content = _append_files(text, all_files)
        elif not text.isspace():
            content = text
        all_images = [*(url for file in all_files for url in file.images), *images]
        return [make_user_message(content, all_images)] if content or all_images else []

    def build_messages_with_stdin(self, prompt_text: str, stdin_bytes: bytes) -> list[Message]:
        """`stdin_bytes` is UTF-8. To save memory, it is decoded only for a template."""
        if self.template or not stdin_bytes or stdin_bytes.isspace():
            text = join_paragraphs(prompt_text, stdin_bytes.decode())
            return self.build_messages(self.render_template(text))
        if prompt_text.strip():
            return self.build_messages(b"%b\n\n%b" % (prompt_text.encode(), stdin_bytes))
        return self.build_messages(stdin_bytes)


def join_paragraphs(*texts: str) -> str:
    return "\n\n".join([text for text in texts if text and not text.isspace()])


def wrap_file(name: str, utf8: bytes) -> str:
    return b"".join(_wrap_file_chunks(name, utf8)).decode()


def _wrap_file_chunks(name: str, utf8: bytes) -> list[bytes]:
    closing_tag = b"</file>" if utf8.endswith(b"\n") else b"\n</file>"
    return [b"<file name=%b>\n" % jsonio.dumps(name), utf8, closing_tag]


def _append_files(text: str | bytes, files: Sequence[Attachment]) -> str | Utf8Text:
    chunks: list[bytes] = []
    if text and not text.isspace():
        chunks.append(text if isinstance(text, bytes) else jsonio.repair_surrogates(text).encode())
    for file in files:
        if file.images and not file.utf8:
            continue
        if chunks:
            chunks.append(b"\n\n")
        chunks += _wrap_file_chunks(file.name, file.utf8)
    combined_text = Utf8Text(chunks)
    return combined_text if len(combined_text) > _MAX_STRING_BYTES else b"".join(chunks).decode()
