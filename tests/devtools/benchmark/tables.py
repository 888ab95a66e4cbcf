"""Print benchmark results as Markdown table rows."""


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_comparison(label, times, *extra_cells):
    shannon_seconds = times.pop("shannon")
    peers = [
        f"{name} {seconds:.3f} s ({seconds / shannon_seconds:.2f}x)"
        for name, seconds in times.items()
    ]
    print_row(label, f"{shannon_seconds:.3f} s", *extra_cells, ", ".join(peers))
