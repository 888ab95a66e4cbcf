"""Benchmark shannon against its peers. docs/performance.md has the method and the results."""

import argparse
import json
import os
import statistics
import tempfile

from shannon_cli.core.exit_status import ExitStatus
from tests.devtools.benchmark.batches import benchmark_batch, benchmark_log, benchmark_table
from tests.devtools.benchmark.features import benchmark_features
from tests.devtools.benchmark.runner import BenchmarkRunner, get_children_cpu_seconds
from tests.devtools.benchmark.tables import print_comparison, print_row
from tests.support.terminal import Terminal


def benchmark_peers(runner):
    runner.shannon.write_file("prompt", "hi\n")
    commands = runner.select_commands("words-200-0", "API", "imports", "aichat", "llm")
    print_comparison("One-liner, 200 chunks", runner.compare_times(commands, 30))
    commands = runner.select_commands("words-200-0", "aichat", "llm", url=runner.delayed_url)
    print_comparison("The same, 50 ms round trip", runner.compare_times(commands, 15))
    for shape, suffix in (("words", ""), ("records", ", a TLS record each")):
        commands = runner.select_commands(f"{shape}-50000-0", "API", "aichat", "llm", "SDK")
        print_comparison(f"50,000 chunks{suffix}", runner.compare_times(commands, 5, "prompt"))


def benchmark_sizes(runner):
    shannon = runner.shannon

    def measure_case(label, model, flags=(), stdin=os.devnull, peers=("aichat",), peer_flags=()):
        commands = runner.select_commands(model, *peers)
        for name, command in commands.items():
            command += flags if name == "shannon" else peer_flags
        times = runner.compare_times(commands, 3, stdin)
        _, _, megabytes, _ = runner.measure_resources(commands["shannon"], stdin)
        print_comparison(label, times, f"{megabytes:.0f} MB")

    for scale in (1, 10):
        shannon.write_file(
            "log", "Jan  4 12:00:00 host a line of a lög 0123456789\n" * 41_000 * scale
        )
        measure_case(f"{2 * scale} MB on stdin", "words-200-0", stdin="log")
        measure_case(f"One {2 * scale} MB delta", f"delta-{2_000_000 * scale}-0")
        measure_case(f"A {10 * scale} MB answer", f"bulk-{10_000 * scale}-0")
        turn = [{"role": role, "content": "some words " * 50} for role in ("user", "assistant")]
        record = json.dumps({"version": 1, "messages": turn}) + "\n"
        shannon.write_file(shannon.get_conversation_path("long"), record * 200 * scale)
        measure_case(
            f"Conversation of {200 * scale:,} turns", "words-200-0", ["-c", "long"], peers=()
        )
        schema = ["--schema", '{"properties": {"tags": {"items": {"type": "string"}}}}']
        label = f"--schema, {5000 * scale:,} items"
        measure_case(label, f"json-{5000 * scale}-0", schema, peers=["llm"], peer_flags=schema)
        for flags in ("--events", "--api chat", "--api messages", "--api responses"):
            measure_case(
                f"{flags}, {5000 * scale:,} chunks", f"words-{5000 * scale}-0", flags.split()
            )


def benchmark_rendering(runner):
    def measure_cpu(line_count):
        runner.configure_programs(f"code-{line_count}-0")
        start_seconds = get_children_cpu_seconds()
        terminal = Terminal(runner.shannon, "ask", "hi", columns=100, rows=40)
        assert terminal.wait_for_exit() == ExitStatus.COMPLETE
        assert terminal.text.count("def f") == line_count // 2
        return get_children_cpu_seconds() - start_seconds

    short, long = (statistics.median(measure_cpu(n) for _ in range(3)) for n in (500, 5000))
    summary = f"{short:.2f} s, {long:.2f} s ({long / short:.1f}x)"
    print_row("CPU to render 500 and 5,000 lines", summary)


def compare_exit_codes(runner):
    for shape in ("words", "disconnect", "error", "limit"):
        commands = runner.select_commands(f"{shape}-20-0", "llm", "aichat", "mods")
        start_process = runner.shannon.start_process
        processes = {name: start_process(program=command) for name, command in commands.items()}
        print_row(shape, *(f"{name} {process.wait()}" for name, process in processes.items()))


if __name__ == "__main__":
    benchmarks = {
        "peers": benchmark_peers,
        "batch": benchmark_batch,
        "sizes": benchmark_sizes,
        "table": benchmark_table,
        "features": benchmark_features,
        "log": benchmark_log,
        "rendering": benchmark_rendering,
        "exits": compare_exit_codes,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", help="a Python interpreter with llm and openai[aiohttp]")
    parser.add_argument("benchmarks", nargs="*", help=" ".join(benchmarks))
    parser.add_argument("--baseline", help="the shannon executable of an earlier release")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        peer_python = os.path.abspath(arguments.peer_python)
        runner = BenchmarkRunner(directory, peer_python, arguments.baseline)
        for name in arguments.benchmarks or benchmarks:
            benchmarks[name](runner)
