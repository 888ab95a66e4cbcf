"""Batch benchmarks: against the peers, at scale, and the overhead of the request log."""

import sqlite3
import sys
from contextlib import closing

from tests.devtools.benchmark.tables import print_comparison, print_row

BATCH_COMMAND = ["shannon", "batch", "-j", "64"]


def write_prompts(runner, count):
    runner.shannon.write_file("prompts", "".join(f"prompt{n}\n" for n in range(count)))


def benchmark_batch(runner):
    write_prompts(runner, 4000)
    for chunk_count in (20, 200):
        commands = runner.select_commands(f"words-{chunk_count}-0", "API", "SDK", "aiohttp")
        commands["shannon"] = BATCH_COMMAND
        if chunk_count == 20:
            commands["--pack 50"] = [*BATCH_COMMAND, "--pack", "50"]
        times = runner.compare_times(commands, 5, "prompts", answer_count=4000)
        print_comparison(f"4,000 rows of {chunk_count} chunks", times)
    write_prompts(runner, 1000)
    commands = runner.select_commands("words-200-100", "SDK", "aiohttp")
    commands["shannon"] = BATCH_COMMAND
    # Buffer each answer, so that the output of concurrent processes does not interleave.
    commands["xargs aichat"] = ["xargs", "-P64", "-n1", "sh", "-c", 'echo "$(aichat "$0")"']
    times = runner.compare_times(commands, 3, "prompts", answer_count=1000)
    print_comparison("1,000 rows of 200 chunks, 100 ms", times | {"latency only": 1.6})


def benchmark_table(runner):
    runner.configure_programs("words-20-0")
    for count, flags in ((10_000, ""), (100_000, ""), (1_000_000, "--pack 200")):
        rows = (f'{n},5,"Review {n}: it works, more or less"\n' for n in range(count))
        runner.shannon.write_file("in.csv", "id,stars,review\n" + "".join(rows))
        command = [*BATCH_COMMAND, "in.csv", "-t", "Classify: {{review}}", "-o", f"out{count}"]
        runs = {
            f"CSV of {count:,} rows {flags}": [*command, *flags.split()],
            "Resume": command,
        }
        if runner.baseline:
            runs["Resume, baseline release"] = [runner.baseline, *command[1:]]
        for label, arguments in runs.items():
            seconds, cpu, megabytes, _ = runner.measure_resources(arguments)
            with open(runner.shannon.cwd / f"out{count}", "rb") as lines:
                assert sum(b'"status":"complete"' in line for line in lines) == count
            print_row(label, f"{seconds:.1f} s", f"{cpu:.1f} s of CPU", f"{megabytes:.0f} MB")
        (runner.shannon.cwd / f"out{count}").unlink()


def benchmark_log(runner):
    baseline, runner.baseline = runner.baseline, None
    write_prompts(runner, 4000)
    for log_state in ("empty", "with a million requests"):
        ask_command = runner.configure_programs("words-200-0")["shannon"]
        times = runner.compare_times(
            {"on": ask_command, "off": [*ask_command, "--log", "none"]}, 100
        )
        print_row(f"One-liner, log {log_state}", f"{(times['on'] - times['off']) * 1000:+.1f} ms")
        runner.configure_programs("words-20-0")
        commands = {"on": BATCH_COMMAND, "off": [*BATCH_COMMAND, "--log", "none"]}
        times = runner.compare_times(commands, 11, "prompts", answer_count=4000)
        print_row(f"4,000 short rows, log {log_state}", f"{times['on'] / times['off'] - 1:+.1%}")
        fill_log(runner, 1_000_000)
    for command in ("usage --since 30d --by day", "log --since 1m", "log --json", "log --grep x"):
        seconds, _ = runner.run_command(["shannon", *command.split()])
        print_row(f"shannon {command}", f"{seconds:.2f} s")
    commands = {"shannon": [*runner.configure_programs("words-200-0")["shannon"], "--cache"]}
    commands["imports"] = [sys.executable, "-c", "import requests"]
    print_comparison("Cache hit, against importing requests", runner.compare_times(commands, 30))
    runner.baseline = baseline


def fill_log(runner, count):
    """Insert `count` copies of one request, one second apart, and their per-minute totals."""
    path = runner.shannon.home / ".local/state/shannon/log.sqlite"
    with closing(sqlite3.connect(path)) as database, database:
        first_id, *request = database.execute("SELECT * FROM requests").fetchone()
        copies = ((first_id - (n * 1000 << 20), *request) for n in range(1, count))
        database.executemany("INSERT OR IGNORE INTO requests VALUES (?, ?, ?, ?, ?, ?)", copies)
        minute, *total = database.execute("SELECT * FROM totals ORDER BY minute DESC").fetchone()
        placeholders = ", ".join("?" * (len(total) + 1))
        totals = ((minute - n, *total) for n in range(1, count // 60))
        database.executemany(f"INSERT OR IGNORE INTO totals VALUES ({placeholders})", totals)
