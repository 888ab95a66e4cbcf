"""Benchmarks of the features that no peer has, at 1x and 10x a typical input size."""

import gzip

from tests.devtools.benchmark.batches import BATCH_COMMAND, write_prompts
from tests.devtools.benchmark.tables import print_row
from tests.support.server import find_closed_port

LINE = "Jan  4 12:00:00 host a line of a lög 0123456789\n"


def benchmark_features(runner):
    shannon = runner.shannon
    runner.configure_programs("words-20-0")
    shannon.write_config(f'providers.secondary.base_url = "{runner.local_url}"')
    cells_by_label = {}

    def measure_case(label, command, stdin="/dev/null"):
        seconds, _, megabytes, output = runner.measure_resources(command, stdin)
        cells_by_label.setdefault(label, []).append(f"{seconds:.2f} s, {megabytes:.0f} MB")
        return output

    for scale in (1, 10):
        shannon.write_file("day.gz", gzip.compress((LINE * 200_000 * scale).encode(), 1))
        split = ["shannon", "ask", "--split", "20000", "-j", "64", "-f", "day.gz", "Why?"]
        measure_case("--split, 10 MB", split)
        shannon.write_file("long", LINE.replace("ö", "o") * 125_000 * scale + "😀")
        measure_case("6 MB with one emoji, by -f", ["shannon", "ask", "-f", "long", "Why?"])
        for number in range(500 * scale):
            shannon.write_file(f"src/{number // 50}/{number}.py", LINE * 100)
        measure_case("A directory of 500 files", ["shannon", "ask", "-f", "src", "Why?"])
        write_prompts(runner, 2000 * scale)
        shannon.write_file("results", measure_case("2,000 rows", BATCH_COMMAND, "prompts"))
        for flags in ("--follow", "--follow --pack 50", "--pack 50 --audit 20", "--sample 20"):
            measure_case(flags, [*BATCH_COMMAND, *flags.split()], "prompts")
        measure_case("--daily-tokens", [*BATCH_COMMAND, "--daily-tokens", "999999999"], "prompts")
        for label in ("--cache, miss", "--cache, hit"):
            measure_case(label, [*BATCH_COMMAND, "--cache", "-s", f"run {scale}"], "prompts")
        unreachable = ["--base-url", f"http://127.0.0.1:{find_closed_port()}/v1", "--retries", "0"]
        fallback = [*BATCH_COMMAND, *unreachable, "--fallback", "words-20-0@secondary"]
        measure_case("--fallback", fallback, "prompts")
        chained = [*BATCH_COMMAND, "results", "-t", "{{answer}} {{input}}", "-o", f"out{scale}"]
        measure_case("Results as input", chained)
        export = [*chained, "--expect", "answer=input", "--xlsx", "out.xlsx"]
        measure_case("--expect and --xlsx", export)
    for label, cells in cells_by_label.items():
        print_row(label, *cells)
