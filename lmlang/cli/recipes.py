"""`lmlang recipe list|plan|run`."""

import shlex
from collections.abc import Callable
from typing import Any

import click

from lmlang.api import recipes as api
from lmlang.cli.browse import example, format_option
from lmlang.cli.display import print_results, print_rows
from lmlang.cli.options import chosen_store
from lmlang.console import printable, stdout
from lmlang.errors import LmlangError


def _recipe_options(function: Callable[..., None]) -> Callable[..., None]:
    setting = "Set a variable, or one step's option as STEP.OPTION=VALUE. Repeat it for more."
    for decorate in (
        click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help=setting),
        click.option("--scale", help="One of the recipe's scales. By default, its first."),
        click.argument("recipe", metavar="NAME_OR_FILE"),
    ):
        function = decorate(function)
    return function


def _arguments(scale: str | None, settings: tuple[str, ...]) -> dict[str, Any]:
    for setting in settings:
        if "=" not in setting:
            raise LmlangError(f"--set {setting} has no value; write --set KEY=VALUE")
    values = dict(setting.split("=", 1) for setting in settings)
    return {"scale": scale, "set": values, "store": chosen_store()}


def group() -> click.Group:
    @click.group(epilog=example("lmlang recipe run multilingual_steering"))
    def recipe() -> None:
        """Run a whole study from a YAML file."""

    @recipe.command("list", help=api.recipe_list.__doc__, epilog=example("lmlang recipe list"))
    @format_option
    def list_(format_: str) -> None:
        print_rows(api.recipe_list(), format_)

    @recipe.command(help=api.recipe_plan.__doc__, epilog=example("lmlang recipe plan mine.yaml"))
    @_recipe_options
    @format_option
    def plan(recipe: str, scale: str | None, settings: tuple[str, ...], format_: str) -> None:
        print_rows(api.recipe_plan(recipe, **_arguments(scale, settings)), format_)

    @recipe.command(
        help=api.recipe_run.__doc__,
        epilog=example("lmlang recipe run intrinsic_multilingualism --set second=rus"),
    )
    @_recipe_options
    def run(recipe: str, scale: str | None, settings: tuple[str, ...]) -> None:
        result = api.recipe_run(recipe, **_arguments(scale, settings))
        print_results(result.main)
        lines = ["", *([result.caveat, ""] if result.caveat else []), f"Report: {result.report}"]
        if result.next_scale:
            store = ["--store", where] if (where := chosen_store()) else []
            command = ["lmlang", "recipe", "run", recipe, "--scale", result.next_scale, *store]
            command += [word for setting in settings for word in ("--set", setting)]
            lines.append(f"Next scale up: {shlex.join(command)}")
        for line in lines:
            stdout.print(printable(line), soft_wrap=True)

    return recipe
