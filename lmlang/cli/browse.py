"""The commands that read the store: sql, ls, show and report."""

import sys
from typing import Any

import click
from rich.filesize import decimal

from lmlang import console
from lmlang.api import browse as api
from lmlang.cli import completion
from lmlang.cli.display import print_dicts, print_json, print_results, print_rows, without_pandas
from lmlang.cli.options import chosen_store, references, references_argument
from lmlang.console import printable
from lmlang.reports.listing import LISTING, list_artifacts, list_lineage, remake_commands
from lmlang.store import Store

_ROOM_FOR_ABOUT, _WIDTH_FOR_DATES = 40, 140  # characters

format_option = click.option(
    "--format",
    "format_",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="json is one array of objects.",
)
figures_option = click.option(
    "--figures", type=click.Path(file_okay=False), help="Also write each figure here: PDF and SVG."
)


def example(line: str) -> str:
    return f"\b\nExample:\n  {line}"


def _print_listing(rows: list[dict[str, Any]], format_: str) -> None:
    if format_ != "table" or not rows:
        print_dicts(list(LISTING), rows, format_)
        return
    rows = [
        row | {"name": _versioned_name(row), "size": decimal(row["bytes"], precision=0)}
        for row in rows
    ]
    names = ["id", "name", "size"]
    if console.stdout.width >= _WIDTH_FOR_DATES:
        names.append("created")
    taken = sum(max(len(row[key] or "") for row in rows) for key in ("id", "name"))
    if console.stdout.width - taken >= _ROOM_FOR_ABOUT:
        names.append("about")
    print_dicts(names, rows, format_)


def _versioned_name(row: dict[str, Any]) -> str | None:
    """With its version, since the bare name may by now stand for a newer result."""
    return row["name"] and f"{row['name']}@{row['version']}"


def commands() -> list[click.Command]:
    @click.command(help=api.sql.__doc__, epilog=example('lmlang sql "from substitution"'))
    @click.argument("query", shell_complete=completion.words_or_paths(completion.queries))
    @format_option
    @without_pandas()
    def sql(query: str, format_: str) -> None:
        text = sys.stdin.buffer.read().decode("utf-8-sig") if query == "-" else query
        print_rows(api.sql(text, store=chosen_store()), format_)

    @click.command(help=api.ls.__doc__, epilog=example("lmlang ls sae"))
    @click.argument("kind", required=False, metavar="[KIND]", shell_complete=completion.kinds)
    @format_option
    def ls(kind: str | None, format_: str) -> None:
        _print_listing(list_artifacts(Store(chosen_store()), kind), format_)

    @click.command(epilog=example("lmlang show my-saes"))
    @references_argument()
    @format_option
    def show(refs: tuple[str, ...], format_: str) -> None:
        """Show artifacts: their results, their lineage, and the commands that make them again."""
        artifacts = api.show(*references(refs), store=chosen_store())
        if format_ == "json":
            print_json([artifact.manifest() for artifact in artifacts])
            return
        _print_listing(list_lineage(artifacts), format_)
        if format_ == "table":
            print_results(artifacts, console.stdout, curves=True)
            for artifact in artifacts:
                for caution in artifact.cautions:
                    console.stdout.print(printable(f"{artifact.id}: {caution}"), style="yellow")
            console.stdout.print("\nTo make it again", style="bold")
            for line in remake_commands(artifacts):
                console.stdout.print(printable(line), soft_wrap=True)

    @click.command(help=api.report.__doc__, epilog=example("lmlang report my-scores --out r.html"))
    @references_argument()
    @click.option("--out", type=click.Path(dir_okay=False), help="By default, in the store.")
    @figures_option
    def report(refs: tuple[str, ...], **places: str | None) -> None:
        print(api.report(*references(refs), **places, store=chosen_store()))

    return [report, sql, ls, show]
