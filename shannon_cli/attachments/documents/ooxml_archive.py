"""Reads the ZIP archive of XML parts that makes up a Word, PowerPoint or Excel file."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from shannon_cli.attachments.documents import OLE_SIGNATURE, make_password_protected_error
from shannon_cli.attachments.encoding import BinaryInputError
from shannon_cli.attachments.text_files import InputTooLargeError
from shannon_cli.core import limits
from shannon_cli.core.errors import UsageError, truncate_for_display

_PARSE_ERRORS = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, EOFError, OSError)
# Well-formed XML can still have missing parts, invalid numbers or excessive nesting.
_CONTENT_ERRORS = (LookupError, ValueError, RuntimeError)


class Relationship(NamedTuple):
    kind: str  # such as "footnotes"
    target: str  # the name of a part, or a URL


class OoxmlArchive:
    def __init__(self, data: bytes, name: str) -> None:
        self.data = data
        self.name = name
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._parsed_bytes = 0
        self.parts = {part.filename.lower(): part for part in self._zip.infolist()}
        if sum(part.file_size for part in self._zip.infolist()) > limits.MAX_UNCOMPRESSED_BYTES:
            raise InputTooLargeError(f"{name}, decompressed,", limits.MAX_UNCOMPRESSED_BYTES)
        main_parts = self.find_related_parts("", "officeDocument")
        if not main_parts or not main_parts[0].endswith(".xml"):
            raise BinaryInputError(name)
        self.main_part = main_parts[0]
        self.root = self.parse_part(self.main_part)  # its tag identifies the document type

    def iter_part_chunks(self, part: str) -> Iterator[bytes]:
        """A part that exceeds its declared size fails the CRC check before it exhausts memory."""
        entry = self.parts[part.lower()]
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile(f"{part} has an unsupported compression method")
        with self._zip.open(entry) as file:
            while chunk := file.read(limits.MIB):
                yield chunk

    def read_part(self, part: str) -> bytes:
        data = io.BytesIO()
        data.writelines(self.iter_part_chunks(part))
        return data.getvalue()

    def parse_part(self, part: str) -> Element:
        """Parse `part` and strip namespaces, which differ between Strict and Transitional OOXML.

        An attribute that refers to a relationship has the prefix `r:`.
        """
        self._parsed_bytes += self.parts[part.lower()].file_size
        # The limit is lower than for the archive, because a tree is many times larger than its XML.
        if self._parsed_bytes > limits.MAX_INPUT_BYTES:
            raise InputTooLargeError(f"the XML of {self.name}", limits.MAX_INPUT_BYTES)
        root = ElementTree.fromstring(self.read_part(part))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            if element.keys():
                element.attrib = {_strip_namespace(key): value for key, value in element.items()}
        return root

    def read_relationships(self, part: str) -> dict[str, Relationship]:
        """Return the relationships by id. An empty `part` means the archive itself."""
        directory, filename = posixpath.split(part)
        relationships_part = posixpath.join(directory, "_rels", filename + ".rels")
        if relationships_part.lower() not in self.parts:
            return {}
        relationships = {}
        for entry in self.parse_part(relationships_part):
            target = entry.get("Target", "")
            if entry.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join(directory, unquote(target))).lstrip("/")
            kind = posixpath.basename(entry.get("Type", ""))
            relationships[entry.get("Id", "")] = Relationship(kind, target)
        return relationships

    def find_related_parts(self, part: str, kind: str) -> list[str]:
        relationships = self.read_relationships(part).values()
        return [relationship.target for relationship in relationships if relationship.kind == kind]


@contextmanager
def open_archive(data: bytes, name: str) -> Iterator[OoxmlArchive]:
    """Corruption that is detected inside the `with` block raises UsageError too."""
    if data.startswith(OLE_SIGNATURE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise make_password_protected_error(name)
        raise BinaryInputError(name, "Save a legacy Office file as docx, xlsx or pptx.")
    try:
        yield OoxmlArchive(data, name)
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"  # calamine does not export the class
        if is_panic or isinstance(error, _PARSE_ERRORS + _CONTENT_ERRORS):
            raise make_corrupt_archive_error(name, error) from None
        raise


def make_corrupt_archive_error(name: str, error: BaseException) -> UsageError:
    reason = ("missing " if isinstance(error, KeyError) else "") + truncate_for_display(error, 200)
    return UsageError(f"{name} is a corrupt Office file ({reason})")


def _strip_namespace(attribute_name: str) -> str:
    namespace, _, local_name = attribute_name.rpartition("}")
    return "r:" + local_name if namespace.endswith("/relationships") else local_name
