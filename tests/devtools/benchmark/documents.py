"""Benchmark the conversion of files to requests, against standalone converters.

    python -m tests.devtools.benchmark.documents [--markitdown PYTHON] [--pdf FILE]

`batch --dry-run` reads and validates every row and prints its request, so no server is needed.
"""

import argparse
import csv
import datetime
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.devtools.benchmark.runner import get_children_cpu_seconds
from tests.devtools.benchmark.tables import print_row
from tests.support.command import ShannonRunner
from tests.support.documents import make_pdf, make_pdf_text_page, make_xlsx
from tests.support.server import find_closed_port

PDF_COUNT = 200
ROW_COUNT = 100_000
VOCABULARY = [
    "invoice",
    "total",
    "of",
    "delivery",
    "the",
    "customer",
    "shall",
    "pay",
    "within",
    "days",
]
MARKITDOWN_SCRIPT = """
import glob, markitdown
converter = markitdown.MarkItDown()
for path in sorted(glob.glob("pdfs/*")):
    print(converter.convert(path).text_content)
"""


def make_sentence(rng):
    return " ".join(rng.choices(VOCABULARY, k=12))


def measure_command(shannon, command):
    """Return the wall seconds, the CPU seconds and the size of stdout in bytes."""
    started, cpu_before = time.perf_counter(), get_children_cpu_seconds()
    result = subprocess.run(
        command, cwd=shannon.cwd, env=shannon.env, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert result.returncode == 0, result.stderr[-500:]
    cpu_seconds = get_children_cpu_seconds() - cpu_before
    return time.perf_counter() - started, cpu_seconds, len(result.stdout)


def compare_commands(shannon, label, commands, rounds):
    """Run `commands` interleaved, and print each median and its ratio to the first command."""
    runs = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            runs[name].append(measure_command(shannon, command))
    baseline = None
    for name, samples in runs.items():
        seconds, cpu, size = map(statistics.median, zip(*samples, strict=True))
        baseline = baseline or (seconds, cpu)
        wall_cell = f"{seconds:.2f} s ({seconds / baseline[0]:.2f}x)"
        print_row(label, name, wall_cell, f"{cpu:.2f} s ({cpu / baseline[1]:.2f}x)", f"{size:,.0f}")


def benchmark_pdfs(shannon, options):
    rng = random.Random(1)
    for number in range(PDF_COUNT):
        if options.pdf:
            content = options.pdf.read_bytes()
        else:
            pages = [[make_sentence(rng) for _ in range(50)] for _ in range(2)]
            content = make_pdf(*(make_pdf_text_page(*lines) for lines in pages))
        shannon.write_file(f"pdfs/{number:03}.pdf", content)
    commands = {"shannon": ["shannon", "batch", "pdfs", "--dry-run"]}
    if shutil.which("pdftotext"):
        commands["pdftotext"] = ["sh", "-ec", 'for f in pdfs/*; do pdftotext "$f" -; result']
    if options.markitdown:
        commands["markitdown"] = [options.markitdown, "-c", MARKITDOWN_SCRIPT]
    compare_commands(shannon, f"{PDF_COUNT} PDFs", commands, options.rounds)


def benchmark_tables(shannon, options):
    rng = random.Random(1)
    rows = [["id", "day", "price", "sku", "prompt"]]
    for number in range(1, ROW_COUNT + 1):
        day = datetime.date(2024, 1, 1) + datetime.timedelta(number % 365)
        rows.append([number, day, rng.randrange(9999) / 100, f"S{number}", make_sentence(rng)])
    shannon.write_file("rows.xlsx", make_xlsx(Rows=rows))
    with open(shannon.cwd / "rows.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    commands = {kind: ["shannon", "batch", f"rows.{kind}", "--dry-run"] for kind in ("csv", "xlsx")}
    compare_commands(shannon, f"{ROW_COUNT:,} rows", commands, options.rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--markitdown", metavar="PYTHON", help="an interpreter with markitdown[pdf]"
    )
    parser.add_argument("--pdf", type=Path, help="use copies of this file, not generated ones")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Work | Program | Time | CPU | Bytes printed |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        shannon = ShannonRunner(directory, f"http://127.0.0.1:{find_closed_port()}/v1")
        benchmark_pdfs(shannon, options)
        benchmark_tables(shannon, options)


if __name__ == "__main__":
    main()
