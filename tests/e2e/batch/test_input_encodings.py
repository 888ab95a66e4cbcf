"""The encoding of the input of a batch."""

import pytest

from tests.support.dry_run import get_batch_prompts

SAMPLES = {
    "cp1251": "Доставка задержалась на неделю, и коробка была повреждена. Прошу вернуть деньги.",
    "cp1250": "Przesyłka spóźniła się o tydzień, a pudełko było uszkodzone. Proszę o zwrot.",
    "gbk": "快递晚了一个星期，而且包装盒已经损坏了。请尽快给我退款，我们对这次的服务非常不满意。",  # noqa: RUF001
    "cp1252": "La livraison a été retardée d'une semaine, et la boîte était très abîmée.",
}


@pytest.mark.parametrize("encoding", SAMPLES)
def test_csv_in_windows_code_page_is_decoded(shannon, encoding):
    shannon.write_file("in.csv", f"id;prompt\r\n1;{SAMPLES[encoding]}\r\n".encode(encoding))
    assert get_batch_prompts(shannon, "in.csv") == [SAMPLES[encoding]]


def test_encoding_option_applies_to_stdin(shannon):
    data = "Łódź".encode("cp1250")
    assert get_batch_prompts(shannon, "--encoding", "cp1250", input=data) == ["Łódź"]
