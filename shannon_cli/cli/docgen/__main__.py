"""Regenerates man/ and completions/. Run it from the repository root."""

from pathlib import Path

from shannon_cli.cli.docgen import man
from shannon_cli.cli.docgen.completions import bash, fish, zsh


def generate_files() -> dict[str, str]:
    """Return the content of each generated file, keyed by its relative path."""
    files = {f"man/{name}": page for name, page in man.render_pages().items()}
    files["completions/shannon"] = bash.generate_script()
    files["completions/_shannon"] = zsh.generate_script()
    files["completions/shannon.fish"] = fish.generate_script()
    return files


if __name__ == "__main__":
    for path, content in generate_files().items():
        Path(path).write_text(content, encoding="utf-8", newline="\n")
