"""docs/commands.md, from the commands themselves: python -m lmlang.cli.reference"""

from collections.abc import Iterator

import click

from lmlang.cli.main import build_cli


def _sections(command: click.Command, parent: click.Context | None) -> Iterator[str]:
    context = click.Context(command, parent, command.name, terminal_width=100)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for child in command.commands.values() if isinstance(command, click.Group) else ():
        yield from _sections(child, context)


def reference() -> str:
    preface = "# Commands\n\nThe `--help` of every command. `make docs` writes this page.\n"
    return "\n".join([preface, *_sections(build_cli(), None)])


if __name__ == "__main__":
    print(reference(), end="")
