"""Detection of binary data and of text encodings."""

import marshal
import random
import tarfile
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shannon_cli.attachments.encoding import BinaryInputError, to_utf8
from shannon_cli.core.errors import ErrorCode, UsageError


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_encodings_round_trip(text, encoding):
    assert to_utf8(text.encode(encoding), "file").decode() == text


@given(st.binary(), st.booleans())
def test_arbitrary_bytes_become_valid_utf8_or_are_rejected(data, is_piped):
    try:
        text = to_utf8(data, "file", is_piped=is_piped)
    except UsageError:
        return
    assert text.decode(errors="replace").encode() == text


@pytest.mark.parametrize(
    "text", ["£3", "José", "café €5", "Il file è vuoto", "„groß“ und Größe über Maß", "El niño"]
)
def test_short_cp1252_text_is_decoded(text):
    assert to_utf8(text.encode("cp1252"), "file").decode() == text


# The rows of a customer list, and the code page of the export.
CUSTOMER_ROWS = [
    ("cp874", "สมชาย ใจดี;กรุงเทพ", "สุดา รักไทย;เชียงใหม่", "วิชัย ทองคำ;ภูเก็ต"),
    ("cp1250", "Łukasz Wójcik;Łódź", "Paweł Zieliński;Kraków", "Michał Nowak;Wrocław"),
    ("cp1251", "Иван Петров;Москва", "Ольга Смирнова;Казань", "Анна Иванова;Самара"),
    ("cp1252", "Jürgen Müller;Köln", "Hélène Martin;Orléans", "João Silva;São Paulo"),
    ("cp1252", "Ann Smith;£12", "Bob Jones;£7", "Eve Brown;£30"),
    ("cp1253", "Μαρία Νικολάου;Αθήνα", "Νίκος Γεωργίου;Πάτρα", "Ελένη Δημητρίου;Λάρισα"),
    ("cp1254", "Ayşe Yılmaz;İstanbul", "Çağrı Şahin;Muğla", "İbrahim Aydın;Eskişehir"),  # noqa: RUF001
    ("cp1255", "דוד כהן;ירושלים", "שרה לוי;חיפה", "יוסף מזרחי;תל אביב"),
    ("cp1256", "محمد أحمد;القاهرة", "فاطمة علي;الرياض", "خالد حسن;دبي"),
    ("cp1257", "Jānis Bērziņš;Rīga", "Līga Kalniņa;Liepāja", "Māra Liepiņa;Jūrmala"),
    ("cp1258", "Lê Văn Đông;Hà Đông", "Lưu Thu Hương;Sơn La", "Trương Văn Sơn;Hưng Yên"),
    ("cp932", "山田太郎;東京", "佐藤花子;大阪", "田中さくら;横浜"),
    ("gbk", "王伟;北京", "李娜;上海", "张敏;广州"),
    ("cp949", "김민수;서울", "이서연;부산", "박지훈;대구"),
    ("big5", "陳志明;台北", "林淑芬;高雄", "黃俊傑;台中"),
]
RUSSIAN_TEXT = "Доставка задержалась на неделю, прошу вернуть деньги."


@pytest.mark.parametrize("sample", CUSTOMER_ROWS, ids=lambda sample: sample[0])
def test_three_row_export_is_decoded_in_each_code_page(sample):
    encoding, *rows = sample
    text = "name;city\r\n" + "".join(f"{row}\r\n" for row in rows)
    assert to_utf8(text.encode(encoding), "file").decode() == text


@pytest.mark.parametrize("separator", ["\n", "\r", " "])
def test_code_page_is_detected_after_long_ascii_prefix(separator):
    text = f"plain line{separator}" * 50_000 + RUSSIAN_TEXT
    assert to_utf8(text.encode("cp1251"), "file").decode() == text


def test_bom_overrides_explicit_encoding():
    assert to_utf8("é".encode("utf-8-sig"), "file", "cp1251").decode() == "é"


AMBIGUOUS_SAMPLES = {
    "utf16_without_bom": "plain text".encode("utf-16-le"),
    "mixed_encodings": "é ü\n".encode() + "é ü\n".encode("cp1252"),
    "tied_code_pages": "1;Piotr Woźniak;Gdańsk".encode("cp1250"),
    "single_letters": "1;Ж\n2;Д\n3;Ж\n".encode("cp1251"),
    "unsupported_koi8": RUSSIAN_TEXT.encode("koi8-r"),
    "unsupported_dos": "Die Größe der Tür wurde für Jürgen geändert.".encode("cp850"),
}


@pytest.mark.parametrize("data", AMBIGUOUS_SAMPLES.values(), ids=AMBIGUOUS_SAMPLES)
def test_ambiguous_encoding_is_rejected(data):
    with pytest.raises(UsageError) as error_info:
        to_utf8(data, "file")
    assert error_info.value.code is ErrorCode.AMBIGUOUS_ENCODING


@pytest.mark.parametrize(
    "data",
    [
        b"\0",
        b"\0\1\2",
        b"abc\0\xff\xfe\x80",
        b"\x7fELF\2\1\1" + bytes(9),
        tarfile.TarInfo("a.txt").tobuf() + b"text\n" * 2000,
        marshal.dumps(compile("x = 1", "a.py", "exec")),
        random.Random(1).randbytes(5000),
        random.Random(1).randbytes(5000).replace(b"\0", b""),
    ],
    ids=range(8),
)
def test_binary_data_is_rejected(data):
    with pytest.raises(BinaryInputError):
        to_utf8(data, "file")


def test_large_utf8_is_validated_without_a_copy():
    data = "😀".encode() + b"plain line\n" * 3_000_000
    tracemalloc.start()
    to_utf8(data, "file")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < len(data) / 3
