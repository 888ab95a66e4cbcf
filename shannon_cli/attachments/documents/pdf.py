"""Converts a PDF to text or to images with PDFium."""

import ctypes
import io
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from shannon_cli.attachments import documents
from shannon_cli.core import limits
from shannon_cli.core.errors import ErrorCode, UsageError, truncate_for_display
from shannon_cli.core.interfaces import NoticeCallback

_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe, even across documents
_LONG_SIDE_PIXELS = 1600  # enough for small print to be legible
_MAX_STAMP_CHARS = 100  # a scanned page may have a text stamp, such as an exhibit number
_MAX_BLANK_PAGE_OBJECTS = 100  # more objects on a page without text are outlined glyphs
_SCAN_PLACEHOLDER = "[This page is a scan or a picture. Its content could not be read as text.]"


def iter_lines(data: bytes, name: str, print_notice: NoticeCallback) -> Generator[str, None, None]:
    scanned_pages = []
    has_text = False
    with _open_pdf(data, name, limits.MAX_DOCUMENT_PAGES) as document:
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise UsageError(f"{name} is an XFA form, which is unsupported", "Print it to a PDF.")
        for page_number in range(1, len(document) + 1):
            with closing(document[page_number - 1]) as page:
                lines = [_extract_page_text(page), *_iter_annotations(document.formenv, page)]
                text = "\n".join(lines).strip()
                is_scan = len(text) < _MAX_STAMP_CHARS and _is_scanned_page(page, bool(text))
            yield documents.format_page_marker("page", page_number)
            if text:
                has_text = True
                yield text
            if is_scan:
                scanned_pages.append(str(page_number))
                yield _SCAN_PLACEHOLDER
        embedded_count = document.count_attachments()
    if not has_text:
        message = f"{name} has no text: it is scanned or blank"
        raise UsageError(message, code=ErrorCode.SCAN_WITHOUT_TEXT)
    if scanned_pages:
        page_noun = "page" if len(scanned_pages) == 1 else "pages"
        page_numbers = truncate_for_display(", ".join(scanned_pages), 200)
        print_notice(f"{name}: no extractable text on scanned {page_noun} {page_numbers}")
    documents.report_embedded_files(embedded_count, name, print_notice)


def render_page_images(data: bytes, name: str) -> list[bytes]:
    """Return a JPEG image of each page."""
    images = []
    with _open_pdf(data, name, limits.MAX_RENDERED_PAGES) as document:
        for index in range(len(document)):
            with closing(document[index]) as page:
                bitmap = page.render(scale=_LONG_SIDE_PIXELS / max(*page.get_size(), 1))
                image = io.BytesIO()
                bitmap.to_pil().save(image, "JPEG", quality=85)
                bitmap.close()
            images.append(image.getvalue())
    return images


@contextmanager
def _open_pdf(data: bytes, name: str, max_pages: int) -> Iterator[Any]:
    # PDFium accepts a truncated file, and returns the missing pages as blank.
    if data.rfind(b" 0 obj") > max(data.rfind(b"%%EOF"), data.rfind(b"trailer")):
        raise UsageError(f"{name} is a corrupt PDF: the file is truncated")
    try:
        with _PDFIUM_LOCK, closing(pdfium.PdfDocument(data)) as document:
            documents.check_page_count(len(document), name, max_pages)
            if document.get_formtype() == raw.FORMTYPE_ACRO_FORM:
                document.init_forms()
            yield document
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise documents.make_password_protected_error(name) from None
        raise UsageError(f"{name} is a corrupt PDF") from None


def _extract_page_text(page: Any) -> str:
    with closing(page.get_textpage()) as text_page:
        text: str = text_page.get_text_range()
    # PDFium returns U+FFFE for the hyphen at the end of a line.
    return text.replace("\ufffe", "").replace("\r\n", "\n")


def _is_scanned_page(page: Any, has_text: bool) -> bool:
    """Whether a page with little or no text has images or vector graphics instead."""
    width, height = page.get_size()
    image_area = 0.0
    object_count = 0
    for page_object in page.get_objects():
        object_count += 1
        if page_object.type == raw.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = page_object.get_bounds()
            image_area += (right - left) * (top - bottom)
    if has_text:
        return bool(image_area > width * height / 2)
    return image_area > 0 or object_count > _MAX_BLANK_PAGE_OBJECTS


def _iter_annotations(form: Any, page: Any) -> Iterator[str]:
    """Yield form field values and comments, which are not part of the page text."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            if kind == raw.FPDF_ANNOT_WIDGET:
                yield from _format_form_field(form, annotation)
            elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
                comment = _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
                if comment:
                    yield f"[Comment: {comment}]"
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _format_form_field(form: Any, widget: Any) -> Iterator[str]:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    if kind == raw.FPDF_FORMFIELD_RADIOBUTTON and not raw.FPDFAnnot_IsChecked(form, widget):
        return
    name = _read_string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    value = _read_string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    # Merging PDFs often drops the form's field list, which leaves only the widget's own keys.
    name = name or _read_string(raw.FPDFAnnot_GetStringValue, widget, b"T")
    value = value or _read_string(raw.FPDFAnnot_GetStringValue, widget, b"V")
    if kind in (raw.FPDF_FORMFIELD_LISTBOX, raw.FPDF_FORMFIELD_COMBOBOX):
        value = ", ".join(_iter_selected_labels(form, widget)) or value
    if value:
        label = _read_string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget) or name
        yield f"[Form field {label}: {value}]"


def _iter_selected_labels(form: Any, widget: Any) -> Iterator[str]:
    for index in range(raw.FPDFAnnot_GetOptionCount(form, widget)):
        if raw.FPDFAnnot_IsOptionSelected(form, widget, index):
            yield _read_string(raw.FPDFAnnot_GetOptionLabel, form, widget, index)


def _read_string(function: Callable[..., int], *arguments: Any) -> str:
    """Call the PDFium `function` twice: to get the size, and then to fill a buffer."""
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    text = buffer.raw.decode("utf-16-le", "replace").rstrip("\0")
    return "\n".join(text.splitlines()).strip()
