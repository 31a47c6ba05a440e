"""docs/commands.md, from the commands themselves: python -m lmlang.cli.reference"""

from collections.abc import Iterator

import click

from lmlang.cli.commands import command_tree
from lmlang.engine import registry

_PREFACE = """# Commands

The `--help` of every command. `make docs` writes this page.

To complete commands, options, names and ids with Tab, add a line to your shell's start-up file:

| Shell | Line |
|---|---|
| bash | `eval "$(_LMLANG_COMPLETE=bash_source lmlang)"` |
| zsh | `eval "$(_LMLANG_COMPLETE=zsh_source lmlang)"` |
| fish | `_LMLANG_COMPLETE=fish_source lmlang \\| source` |
"""


def _sections(command: click.Command, parent: click.Context | None) -> Iterator[str]:
    context = click.Context(command, parent, command.name, terminal_width=100)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for child in command.commands.values() if isinstance(command, click.Group) else ():
        yield from _sections(child, context)


def reference() -> str:
    """The page. It leaves out the commands of any plug-ins that are installed."""
    tree = command_tree(list(registry.own_steps().values()))
    return "\n".join([_PREFACE, *_sections(tree, None)])


if __name__ == "__main__":
    print(reference(), end="")
