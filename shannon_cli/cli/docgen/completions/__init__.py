"""Generates static completion scripts, so that completion never starts Python.

`candidates` defines the completion candidates, and each shell's module expresses them in that
shell's syntax. Every script first identifies the command, such as "ask" or "log show". It then
completes that command's flags, the value of the preceding flag, or the command's arguments.
"""

from shannon_cli.cli.docgen.completions import bash, fish, zsh

SCRIPT_GENERATORS = {
    "bash": bash.generate_script,
    "zsh": zsh.generate_script,
    "fish": fish.generate_script,
}
