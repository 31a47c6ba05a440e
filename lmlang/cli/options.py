"""Flags from a step's declaration, and references from arguments or a pipe."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from lmlang.cli import completion
from lmlang.engine.late_help import LateHelp
from lmlang.engine.step import Step, flag
from lmlang.engine.switches import is_switch
from lmlang.errors import LmlangError

_MOST_PIPED_CHARACTERS = 1_000_000


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        context.find_root().ensure_object(dict)[option.name] = value


def common_options() -> list[click.Parameter]:
    """The options that every command accepts, before its name or after it."""
    shared: dict[str, Any] = {"expose_value": False, "callback": _remember}
    where = "The store. By default $LMLANG_STORE, or else ./store."
    return [
        click.Option(["--store"], type=click.Path(), metavar="DIR", help=where, **shared),
        click.Option(["--debug"], is_flag=True, help="Show the traceback of an error.", **shared),
    ]


def chosen_store() -> str | None:
    return click.get_current_context().find_root().ensure_object(dict).get("store")


def references_argument(required: bool = False) -> Callable[[Any], Any]:
    metavar = "REF..." if required else "[REF]..."
    return click.argument(
        "refs", nargs=-1, required=required, metavar=metavar, shell_complete=completion.stored()
    )


def step_parameters(step: type[Step]) -> Iterator[click.Parameter]:
    """A step's arguments and flags. They pass on plain strings, which the step itself converts."""
    if step.positional:
        known = completion.words_or_paths(step.positional_words)
        yield click.Argument(
            ["arguments"], True, nargs=-1, metavar="SOURCE...", shell_complete=known
        )
    elif step.takes:
        yield click.Argument(
            ["arguments"],
            nargs=-1,
            metavar="[REF]...",
            shell_complete=completion.stored(step.takes),
        )
    own = _own_options(step)
    for key, field in sorted(step.model_fields.items(), key=lambda item: item[0] not in own):
        if key != step.positional:
            yield _option(key, field, key in step.repeatable)
    if step.draws:
        yield click.Option(["--out"], type=click.Path(), help="Also write the result as HTML here.")
    yield click.Option(["--name"], help="A name for the result, to use in place of its id.")


def _own_options(step: type[Step]) -> set[str]:
    """The options that help lists first: those of the step's nearest class that declares any."""
    declared = (inspect.get_annotations(cls).keys() & step.model_fields for cls in step.__mro__)
    return next(filter(None, declared), set())


class _Option(click.Option):
    """An option with help that is slow to find, and so is only added when it is shown."""

    late_help: Sequence[LateHelp] = ()

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        if (record := super().get_help_record(ctx)) is None:
            return None
        flags, text = record
        return flags, " ".join([text, *(late.text() for late in self.late_help)]).strip()


def _option(key: str, field: FieldInfo, repeatable: bool) -> click.Option:
    name, text = flag(key), " ".join((field.description or "").split())
    if is_switch(field):
        switch = name if field.default is False else f"{name}/--no-{name[2:]}"
        text += "  [default: on]" if field.default else ""
        # A flag that is left out gives None, as a keyword that is left out does in Python.
        return click.Option([switch, key], is_flag=True, default=None, help=text)
    if field.is_required():
        text += "  [required]"
    elif (default := field.get_default(call_default_factory=True)) not in (None, []):
        shown = default if isinstance(default, tuple | list) else [default]
        text += f"  [default: {','.join(map(str, shown))}]"
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    option = _Option(
        [name, key],
        type=click.Choice(choices) if choices else str,
        metavar=None if choices else key.rstrip("_").rpartition("_")[2].upper(),
        shell_complete=None if choices else completion.words_or_paths(),
        multiple=True,
        callback=None if repeatable else at_most_once,
        help=text,
    )
    option.late_help = [mark for mark in field.metadata if isinstance(mark, LateHelp)]
    return option


def at_most_once(_context: click.Context, option: click.Parameter, values: Sequence[str]) -> Any:
    """click would keep the last of `--to fra --to rus` and drop the other without a word."""
    if len(values) > 1:
        raise LmlangError(f"{option.opts[0]} is given twice; give it once, with commas for a list")
    return values[0] if values else None


def references(arguments: Sequence[str]) -> list[str]:
    """The arguments, with stdin's lines in place of `-` or of no arguments at all."""
    given = [argument for argument in arguments if argument != "-"]
    if given and "-" not in arguments:
        return given
    if sys.stdin is None or sys.stdin.isatty():
        raise LmlangError("no input; give an id or a name, or pipe one in")
    text = sys.stdin.buffer.read(_MOST_PIPED_CHARACTERS + 1)
    if len(text) > _MOST_PIPED_CHARACTERS:
        raise LmlangError("stdin is too long to be references; pipe in another command's output")
    if not (piped := text.decode("utf-8-sig", errors="replace").split()):
        raise LmlangError("stdin is empty, so the command before this one failed or made nothing")
    return given + piped
