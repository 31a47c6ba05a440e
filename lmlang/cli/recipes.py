"""`lmlang recipe list|plan|run|status`."""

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
from lmlang.recipe.resources import Resources


def _recipe_options(function: Callable[..., None]) -> Callable[..., None]:
    setting = "Set a variable, or one step's option as STEP.OPTION=VALUE. Repeat it for more."
    for decorate in (
        click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help=setting),
        click.option("--scale", help="One of the recipe's scales. By default, its first."),
        click.argument("recipe", metavar="NAME_OR_FILE"),
    ):
        function = decorate(function)
    return function


def _executor_options(function: Callable[..., None]) -> Callable[..., None]:
    for key, field in reversed(Resources.model_fields.items()):
        default = f"  [default: {field.default}]" if field.default else ""
        text = f"{field.description}{default}"
        function = click.option(f"--{key}", metavar=key.upper(), help=text)(function)
    jobs = "How many steps run at once: one per GPU. By default 1, and on Slurm all that can."
    function = click.option("--jobs", type=int, help=jobs)(function)
    where = click.Choice(["local", "slurm"])
    return click.option("--executor", type=where, help="Where steps run. By default, here.")(
        function
    )


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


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
    @_executor_options
    def run(recipe: str, scale: str | None, settings: tuple[str, ...], **options: Any) -> None:
        result = api.recipe_run(recipe, **_arguments(scale, settings), **_given(options))
        print_results(result.main)
        lines = ["", *([result.caveat, ""] if result.caveat else []), f"Report: {result.report}"]
        if result.next_scale:
            store = ["--store", where] if (where := chosen_store()) else []
            command = ["lmlang", "recipe", "run", recipe, "--scale", result.next_scale, *store]
            command += [word for setting in settings for word in ("--set", setting)]
            command += [word for k, v in _given(options).items() for word in (f"--{k}", str(v))]
            lines.append(f"Next scale up: {shlex.join(command)}")
        for line in lines:
            stdout.print(printable(line), soft_wrap=True)

    @recipe.command(help=api.recipe_status.__doc__, epilog=example("lmlang recipe status"))
    @click.argument("recipe", metavar="[NAME_OR_FILE]", required=False)
    @click.option("--scale", help="Only runs at this scale.")
    @format_option
    def status(recipe: str | None, scale: str | None, format_: str) -> None:
        print_rows(api.recipe_status(recipe, scale=scale, store=chosen_store()), format_)

    return recipe
