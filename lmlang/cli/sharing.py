"""The commands `export` and `push`, which send results to files or to the Hub."""

from collections.abc import Callable
from typing import Any, get_args

import click

from lmlang.api import sharing as api
from lmlang.artifacts.steering import Where
from lmlang.artifacts.vectors import Length
from lmlang.cli.browse import example
from lmlang.cli.options import at_most_once, chosen_store, references, references_argument


def _setting(*names: str, **details: Any) -> Callable[[Any], Any]:
    return click.option(*names, multiple=True, callback=at_most_once, **details)


def commands() -> list[click.Command]:
    @click.command(
        help=api.export.__doc__,
        epilog=example("lmlang export vec french.gguf --to fra --layers 10 --strength 1"),
    )
    @references_argument()
    @click.argument("path", type=click.Path())
    @_setting("--to", metavar="LANG", help="The language to steer towards.")
    @_setting(
        "--from",
        "from_",
        metavar="LANG",
        help="The language to steer away from, or `rest`. By default a calibration's own, or "
        "what `steer` takes for an English prompt.",
    )
    @_setting(
        "--layers",
        metavar="LAYERS",
        help="The layer to add the vector to. By default, what a calibration chose.",
    )
    @click.option("--at-once", is_flag=True, help="For vectors: steer all of --layers at once.")
    @_setting("--strength", metavar="STRENGTH", help="For vectors: what to multiply by.")
    @_setting(
        "--length",
        type=click.Choice(get_args(Length)),
        help="For vectors: as in `steer`.  [default: natural]",
    )
    @_setting(
        "--positions",
        type=click.Choice(get_args(Where)),
        help="For vectors: the tokens that get the vector.  [default: all]",
    )
    @click.option("--bake", is_flag=True, help="Write the model, with the vector in its weights.")
    def export(refs: tuple[str, ...], path: str, **options: Any) -> None:
        print(api.export(references(refs), path, **options, store=chosen_store()))

    @click.command(help=api.push.__doc__, epilog=example("lmlang push my-saes someone/my-saes"))
    @references_argument()
    @click.argument("repo")
    @click.option("--public", is_flag=True, help="Let anyone see it. By default it is private.")
    def push(refs: tuple[str, ...], repo: str, public: bool) -> None:
        print(api.push(references(refs), repo, public=public, store=chosen_store()))

    return [export, push]
