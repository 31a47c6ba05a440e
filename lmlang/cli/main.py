"""The `lmlang` command."""

import atexit
import gc
import io
import os
import sys
from typing import Any, NoReturn

import click

from lmlang.console import note
from lmlang.errors import type_and_message


def build_cli() -> click.Group:
    """The command line, with every installed step. Importing them is most of the start-up."""
    from lmlang.cli.commands import command_tree
    from lmlang.engine import registry

    return command_tree(list(registry.steps().values()))


def _start_quickly() -> click.Group:
    """Imports leave no garbage, so the collector is spared looking through what they made."""
    gc.disable()
    cli = build_cli()
    gc.freeze()
    gc.enable()
    return cli


def main(arguments: list[str] | None = None) -> NoReturn:
    """Runs the process's own command line, or else `arguments`. An error becomes one line."""
    atexit.register(gc.freeze)  # or the exit would spend 0.3 s collecting torch's objects
    settings: dict[str, Any] = {}
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, the text is multilingual
    try:
        cli = _start_quickly() if arguments is None else build_cli()
        status = cli.main(arguments, "lmlang", standalone_mode=False, obj=settings)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "lmlang"
        status = _fail(f"{error.format_message()} See `{command} --help`.", 2)
    except click.Abort:
        status = _fail("interrupted; finished work is kept, so the same command resumes", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except Exception as error:
        from lmlang.store.disk import explained

        if settings.get("debug"):
            raise
        unexpected = f"{type_and_message(error)}; --debug shows where"
        status = _fail(explained(error) or unexpected, 1)
    sys.exit(status or 0)


def _fail(message: str, status: int) -> int:
    note(f"error: {message}", style="red")
    return status
