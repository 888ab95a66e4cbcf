"""Converts bytes in any encoding to valid UTF-8, and rejects binary or ambiguous input.

The result is bytes, because one emoji makes a Python string use four bytes for every character.
"""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import islice

from shannon_cli.core import limits
from shannon_cli.core.errors import ErrorCode, UsageError

FILE_PREFIX_BYTES = 8000  # enough to detect the file type

# UTF-32 comes first, because its little-endian BOM begins with that of UTF-16.
_ENCODINGS_BY_BOM = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CJK_CODE_PAGES = ("cp932", "gb18030", "cp949", "big5hkscs")
_CODE_PAGES = ("cp874", *(f"cp{number}" for number in range(1250, 1259)), *_CJK_CODE_PAGES)
_NON_LATIN_ALPHABETS = ("cp866", "cp874", "cp1251", "cp1253", "cp1255", "cp1256", "koi8-r")
_UTF8_LIKE_CODE_PAGES = ("cp874", *_CJK_CODE_PAGES)  # often produce valid UTF-8 by chance
# Scored only so that text in them is rejected, instead of being decoded as a Windows code page.
_UNSUPPORTED_ENCODINGS = ("cp850", "cp852", "cp866", "euc-jp", "iso8859-2", "koi8-r", "mac-roman")
_MIN_CONFIDENCE = 0.01
_HIGH_CONFIDENCE = 0.1
_TAR_SIGNATURES = (b"ustar\0", b"ustar  \0")
_CONTROL_BYTES = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])  # not used in text
_INVALID_BYTE_TOLERANCE = 4


class BinaryInputError(UsageError):
    """A binary file in an unsupported format. An attached directory skips such files."""

    def __init__(self, name: str, hint: str = "") -> None:
        super().__init__(f"{name} is binary, not text", hint)


def to_utf8(data: bytes, name: str, encoding: str | None = None, is_piped: bool = False) -> bytes:
    """Return `data` as UTF-8 without a BOM. A BOM overrides `encoding`.

    With `is_piped`, the data is a program's output, so a few invalid bytes count as corrupt UTF-8
    and not as a code page. Raises UsageError if the data is binary or its encoding is ambiguous.
    """
    encoding = detect_bom_encoding(data) or encoding
    if encoding is not None:
        utf8 = _convert_to_utf8(data, name, encoding)
        _reject_binary(utf8, name)
        return utf8
    _reject_binary(data, name)
    if _is_utf8(data):
        return data
    valid_count, invalid_count = _count_utf8_sequences(data)
    # No code page produces this much valid UTF-8 by chance.
    is_mostly_utf8 = valid_count >= (2 if invalid_count == 1 else 4 * invalid_count)
    if is_mostly_utf8 or (is_piped and _is_within_tolerance(invalid_count, data)):
        return _convert_to_utf8(data, name, "utf-8")
    prefix = data[:FILE_PREFIX_BYTES]
    if not _is_within_tolerance(_count_control_bytes(prefix), prefix):
        raise BinaryInputError(name)
    encoding = _detect_code_page(data, may_be_mixed=valid_count * 4 > invalid_count)
    if encoding is None:
        raise _make_ambiguous_encoding_error(name)
    return _convert_to_utf8(data, name, encoding)


def detect_bom_encoding(data: bytes) -> str | None:
    return next((name for bom, name in _ENCODINGS_BY_BOM.items() if data.startswith(bom)), None)


def resolve_codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)  # unlike codecs.lookup, this rejects codecs such as base64
    except (LookupError, ValueError):
        hint = "Examples: utf-8, utf-16, cp1250, cp1251, cp1252, gbk, shift_jis."
        raise UsageError(f"unknown encoding {encoding!r} (--encoding)", hint) from None
    return codecs.lookup(encoding).name


def is_binary(data: bytes) -> bool:
    """A crash leaves a few NUL runs in a log. A binary file has many, or other control bytes."""
    first_non_nul = re.search(rb"[^\0]", data)
    if first_non_nul is None:
        return bool(data)
    start = first_non_nul.start()
    prefix = data[start : start + FILE_PREFIX_BYTES]
    # PDF and tar files may begin with kilobytes of text.
    if prefix.startswith(b"%PDF-") or prefix.startswith(_TAR_SIGNATURES, 257):
        return True
    if start == 0 and b"\0" not in prefix:
        return False
    non_nul_bytes = prefix.replace(b"\0", b"")
    return (
        _count_control_bytes(non_nul_bytes) > len(non_nul_bytes) / 100
        or non_nul_bytes.decode(errors="replace").count("\ufffd") > len(non_nul_bytes) / 10
        or not _is_within_tolerance(len(re.findall(rb"\0+", prefix)), prefix)
    )


def _reject_binary(data: bytes, name: str) -> None:
    if not is_binary(data):
        return
    prefix = data[:FILE_PREFIX_BYTES]
    # UTF-16 without a BOM has its NULs either all at even offsets or all at odd ones.
    nul_counts = (prefix[0::2].count(0), prefix[1::2].count(0))
    is_utf16 = min(nul_counts) == 0 and max(nul_counts) > _INVALID_BYTE_TOLERANCE
    if is_utf16 and not _count_control_bytes(prefix):
        raise _make_ambiguous_encoding_error(name)
    raise BinaryInputError(name)


def _is_within_tolerance(invalid_count: int, data: bytes) -> bool:
    """Whether so few bytes are invalid that they indicate corruption, not another file type."""
    return invalid_count <= _INVALID_BYTE_TOLERANCE + len(data) / 100


def _count_control_bytes(data: bytes) -> int:
    return len(data) - len(data.translate(None, _CONTROL_BYTES))


def _iter_decoded_chunks(data: bytes, encoding: str, errors: str) -> Iterator[str]:
    chunks = (data[start : start + limits.MIB] for start in range(0, len(data), limits.MIB))
    return codecs.iterdecode(chunks, encoding, errors)


def _is_utf8(data: bytes) -> bool:
    try:
        # Every chunk is non-empty, so all() decodes to the end.
        return data.isascii() or all(_iter_decoded_chunks(data, "utf-8", "strict"))
    except UnicodeDecodeError:
        return False


def _count_utf8_sequences(data: bytes) -> tuple[int, int]:
    """Return the numbers of valid and of invalid non-ASCII sequences."""
    non_ascii_count = replacement_count = 0
    for chunk in _iter_decoded_chunks(data, "utf-8", "replace"):
        non_ascii_count += len(chunk) - len(chunk.encode("ascii", "ignore"))
        replacement_count += chunk.count("\ufffd")
    invalid_count = replacement_count - data.count("\ufffd".encode())
    return non_ascii_count - invalid_count, invalid_count


def _convert_to_utf8(data: bytes, name: str, encoding: str) -> bytes:
    """Invalid UTF-8 becomes U+FFFD. In other encodings, invalid bytes mean `encoding` is wrong."""
    codec = resolve_codec_name(encoding)
    errors = "replace" if codec.startswith("utf-8") else "strict"
    try:
        utf8 = b"".join(chunk.encode() for chunk in _iter_decoded_chunks(data, codec, errors))
    except UnicodeError:
        message = f"{name} is not valid {encoding}"
        raise UsageError(message, code=ErrorCode.AMBIGUOUS_ENCODING) from None
    return utf8.removeprefix(codecs.BOM_UTF8)


def _detect_code_page(data: bytes, may_be_mixed: bool) -> str | None:
    """Return chardet's best candidate, or None if it is not clearly better than the second.

    A confidence is a similarity to a language model, not a probability: the correct code page of a
    list of names scores about 0.02. So the main test is the ratio of two confidences.
    `may_be_mixed` means that a considerable part of the non-ASCII bytes is valid UTF-8.
    """
    scores = _score_encodings(data)
    code_pages = [encoding for encoding in scores if encoding in _CODE_PAGES]
    best = max(code_pages, key=scores.__getitem__, default=None)
    if best is None or max(scores.values()) > scores[best] * 1.05:  # unsupported encoding
        return None
    is_confident = scores[best] >= _HIGH_CONFIDENCE
    if may_be_mixed and not (is_confident and best in _UTF8_LIKE_CODE_PAGES):
        return None
    # Only a code page that decodes the data differently is an alternative.
    used_bytes = bytes(byte for byte in range(0x80, 0x100) if byte in data)
    texts = {page: used_bytes.decode(page, "replace") for page in ("cp1252", *code_pages)}
    second_score = max((scores[p] for p in code_pages if texts[p] != texts[best]), default=0)
    if texts[best] == texts["cp1252"]:  # by far the most common, so any higher score suffices
        min_score = second_score * 1.001
    else:
        min_score = max(second_score * (1.25 if is_confident else 2), _MIN_CONFIDENCE)
    return best if scores[best] > min_score else None


def _score_encodings(data: bytes) -> dict[str, float]:
    import chardet

    # chardet reads only the first 200 kB, so omit ASCII lines and a long ASCII prefix.
    sample = b"".join(islice((line for line in io.BytesIO(data) if not line.isascii()), 2000))
    ascii_prefix_length = len(sample) - len(sample.lstrip(bytes(range(0x80))))
    sample = sample[max(ascii_prefix_length - 200, 0) :]
    # Other alphabets have consecutive non-ASCII bytes. This keeps Italian "è" from becoming "и".
    is_latin = not re.search(rb"[\x80-\xff]{2}", sample)
    results = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=_CODE_PAGES + _UNSUPPORTED_ENCODINGS,
        exclude_encodings=_NON_LATIN_ALPHABETS if is_latin else None,
        no_match_encoding=None,
        compat_names=False,
    )
    scores = {result["encoding"]: result["confidence"] for result in results if result["encoding"]}
    if "cp1252" in scores and re.search(rb"\xa3\d", sample):
        scores["cp1252"] *= 1.5  # chardet ranks the cp1250 text "Ł3" just above "£3"
    return scores


def _make_ambiguous_encoding_error(name: str) -> UsageError:
    message = f"{name} is not UTF-8: it is binary, or text in an ambiguous encoding"
    return UsageError(message, code=ErrorCode.AMBIGUOUS_ENCODING)
