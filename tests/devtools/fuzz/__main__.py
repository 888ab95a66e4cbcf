"""python -m tests.devtools.fuzz TARGET [--keep-going] [LIBFUZZER_OPTIONS] [CORPUS_DIRECTORY]

Failing inputs are saved in a temporary directory, whose path is printed. The first failure ends the
run unless --keep-going is set. To replay an input, pass its path instead of CORPUS_DIRECTORY.
"""

import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

from tests.devtools.fuzz import TARGETS

# Per input. libFuzzer's timeout measures wall time, so system load can trigger it.
MAX_CPU_SECONDS = 2


def with_cpu_limit(check_input):
    def check_with_limit(data):
        start_time = time.process_time()
        check_input(data)
        cpu_seconds = time.process_time() - start_time
        assert cpu_seconds < MAX_CPU_SECONDS, f"the input took {cpu_seconds:.1f} s of CPU time"

    return check_with_limit


def with_failure_recording(check_input, output_directory):
    """Wrap `check_input` to catch exceptions, and save the shortest input for each location."""
    min_lengths = {}

    def check_and_record(data):
        try:
            check_input(data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            location = f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            if location not in min_lengths:
                print(f"FAILURE {output_directory / location}", file=sys.stderr)
                traceback.print_exc()
            if location not in min_lengths or len(data) < min_lengths[location]:
                min_lengths[location] = len(data)
                (output_directory / location).write_bytes(data)

    return check_and_record


def run_fuzzer(name, options):
    import atheris

    output_directory = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
    print(f"Failing inputs are saved in {output_directory}", file=sys.stderr)
    defaults = ["-timeout=120", "-print_final_stats=1", f"-artifact_prefix={output_directory}/"]
    # Fuzz inside the block, because shannon imports many modules lazily.
    with atheris.instrument_imports(include=["shannon_cli"]):
        target = import_module(f"tests.devtools.fuzz.{name}")
        (output_directory / "seeds").mkdir()
        for index, seed in enumerate(target.SEEDS):
            (output_directory / "seeds" / str(index)).write_bytes(seed)
            target.check_input(seed)
        check_input = with_cpu_limit(target.check_input)
        if "--keep-going" in options:
            options.remove("--keep-going")
            check_input = with_failure_recording(check_input, output_directory)
        if not any(Path(option).is_file() for option in options):
            options.append(str(output_directory / "seeds"))
        atheris.Setup([sys.argv[0], *defaults, *options], check_input)
        atheris.Fuzz()


def main(name=None, *options):
    if name in TARGETS:
        run_fuzzer(name, list(options))
        return
    for target, description in TARGETS.items():
        print(f"{target:14} {description}")
    if name is not None:
        sys.exit(f"unknown fuzz target: {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
