"""The tree of commands: one for each step, and those for recipes and the store."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from lmlang import __version__, console
from lmlang.api.steps import FUNCTIONS
from lmlang.cli import browse, profiles, recipes, sharing, upkeep
from lmlang.cli.display import print_results
from lmlang.cli.options import chosen_store, common_options, references, step_parameters
from lmlang.cli.sections import Sections
from lmlang.engine.step import Step

# The headings of `lmlang --help`. A plug-in's commands come after these.
_SECTIONS = {
    "Whole studies": "profile recipe",
    "Text and activations": "corpus cache-acts",
    "How a model holds its languages": "parity align lens lape ablate",
    "Sparse autoencoders (SAEs)": "train substitute features compare sae-stats",
    "Steering": "langvec select-layers calibrate steer",
    "Scoring": "outputs score deltas claims",
    "Sharing": "pull export push",
    "Results and the store": "show report sql ls rm gc verify",
}


def _inputs_and_result(step: type[Step], steps: Sequence[type[Step]]) -> str:
    """The paragraph of a step's help that says where it stands in a pipe."""
    makers = [one.command for one in steps if {one.makes, *one.also_makes} & set(step.takes)]
    result = f"Its result is of the kind {_any_of([step.makes, *step.also_makes])}."
    if not makers:
        return result
    return f"It reads results of {_any_of(makers)}, given by id, name or pipe. {result}"


def _any_of(names: Sequence[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} or {last}" if others else last


def _step_command(step: type[Step], steps: Sequence[type[Step]]) -> click.Command:
    def run(name: str | None, arguments: tuple[str, ...] = (), **options: Any) -> None:
        params = {key: value for key, value in options.items() if value not in (None, ())}
        if not step.positional:
            # A wrong option fails now, not after the pipe upstream has run.
            step.build({key: value for key, value in params.items() if key != "out"})
        inputs = references(arguments) if step.takes and not step.positional else arguments
        function = FUNCTIONS[step.command.replace("-", "_")]
        made = function(*inputs, store=chosen_store(), name=name, **params)
        print_results(made, console.stdout if sys.stdout.isatty() else console.stderr)
        if not sys.stdout.isatty():
            print(*(artifact.id for artifact in made), sep="\n")

    return click.Command(
        step.command,
        callback=run,
        params=list(step_parameters(step)),
        help=f"{step.__doc__}\n\n{_inputs_and_result(step, steps)}",
        epilog=f"\b\nExample:\n  {step.example}",
    )


def command_tree(steps: Sequence[type[Step]]) -> click.Group:
    """The whole command line, with a command for each of these steps."""
    cli = Sections(
        "lmlang",
        help="See how a language model holds its languages, and steer which one it speaks.",
        epilog="\b\nExample:\n  lmlang recipe run intrinsic_multilingualism",
        commands=[
            profiles.command(),
            *(_step_command(step, steps) for step in steps),
            *sharing.commands(),
            recipes.group(),
            *browse.commands(),
            *upkeep.commands(),
        ],
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    cli.sections = {heading: names.split() for heading, names in _SECTIONS.items()}
    click.version_option(__version__, message="%(version)s")(cli)
    pending: list[click.Command] = [cli]
    while pending:
        command = pending.pop()
        command.params += common_options()
        pending += command.commands.values() if isinstance(command, click.Group) else ()
    return cli
