"""Results that exceed the row limit of one worksheet."""

from shannon_cli.datasets import xlsx_writer
from tests.support.documents import read_xlsx_cells


def test_rows_over_the_limit_continue_on_the_next_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx_writer, "_MAX_ROWS", 3)
    lines = [b'{"input": {"n": %d}, "answer": "a", "status": "complete"}' % n for n in range(3)]
    path = tmp_path / "out.xlsx"
    path.write_bytes(b"".join(xlsx_writer.generate_xlsx_chunks(lambda: lines, ["n"], False)))
    assert [row[0] for row in read_xlsx_cells(path, 0)] == ["n", 0, 1]
    assert [row[0] for row in read_xlsx_cells(path, 1)] == ["n", 2]
