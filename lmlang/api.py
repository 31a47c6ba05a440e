"""Every command as one call, with the same parameters. `--from` is `from_`."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from lmlang.console import note
from lmlang.errors import LmlangError
from lmlang.steps import STEPS, Step
from lmlang.steps.runner import run_step
from lmlang.store import Artifact, Artifacts, Store

if TYPE_CHECKING:
    import pyarrow as pa

    from lmlang.recipe.execute import RecipeResult

__all__ = [
    "Artifact",
    "Artifacts",
    "LmlangError",
    "Store",
    "cache_acts",
    "claims",
    "compare",
    "corpus",
    "export",
    "features",
    "langvec",
    "lape",
    "ls",
    "pull",
    "push",
    "recipe_list",
    "recipe_plan",
    "recipe_run",
    "report",
    "score",
    "select_layers",
    "show",
    "sql",
    "steer",
    "substitute",
    "train",
]

Reference: TypeAlias = "str | Artifact | Iterable[Reference]"
StoreLike: TypeAlias = "Store | str | os.PathLike[str] | None"


def _flatten(references: Iterable[Reference]) -> list[str | Artifact]:
    return [
        item
        for reference in references
        for item in ([reference] if isinstance(reference, str | Artifact) else _flatten(reference))
    ]


def _open(store: StoreLike, references: Iterable[Reference] = ()) -> tuple[Store, Artifacts]:
    """The store, which by default is that of the artifacts given, and the artifacts in it."""
    items = _flatten(references)
    store = store or next((item.store for item in items if isinstance(item, Artifact)), None)
    opened = store if isinstance(store, Store) else Store(store)
    found = (opened.resolve(item.id if isinstance(item, Artifact) else item) for item in items)
    return opened, Artifacts(artifact for some in found for artifact in some)


def _as_function(step: type[Step]) -> Callable[..., Artifacts]:
    def call(
        *inputs: Any, store: StoreLike = None, name: str | None = None, **params: Any
    ) -> Artifacts:
        if step.positional and inputs:
            params, inputs = params | {step.positional: inputs}, ()
        out = params.pop("out", None) if step.draws else None
        built = step.build(params)
        opened, given = _open(store, inputs)
        made = run_step(built, given, opened, name)
        if out:
            note(f"report: {report(made, out=out)}")
        return made

    parameter, fields = inspect.Parameter, step.model_fields
    defaults = {
        key: parameter.empty if field.is_required() else field.default
        for key, field in fields.items()
        if key != step.positional
    }
    keywords = [
        parameter(key, parameter.KEYWORD_ONLY, default=default)
        for key, default in (
            defaults | dict.fromkeys(["name", "store", *["out"] * step.draws])
        ).items()
    ]
    arguments = parameter(step.positional or "inputs", parameter.VAR_POSITIONAL)
    vars(call)["__signature__"] = inspect.Signature([arguments, *keywords])
    call.__name__ = call.__qualname__ = step.command.replace("-", "_")
    described = (f"{key}: {field.description}" for key, field in fields.items())
    call.__doc__ = "\n".join([step.__doc__ or "", "", *described])
    return call


corpus = _as_function(STEPS["corpus"])
cache_acts = _as_function(STEPS["cache-acts"])
train = _as_function(STEPS["train"])
substitute = _as_function(STEPS["substitute"])
lape = _as_function(STEPS["lape"])
langvec = _as_function(STEPS["langvec"])
select_layers = _as_function(STEPS["select-layers"])
steer = _as_function(STEPS["steer"])
score = _as_function(STEPS["score"])
features = _as_function(STEPS["features"])
compare = _as_function(STEPS["compare"])
claims = _as_function(STEPS["claims"])
pull = _as_function(STEPS["pull"])


def export(
    reference: Reference, directory: str | os.PathLike[str], *, store: StoreLike = None
) -> Path:
    """Write SAEs to a new or empty folder, as `layer_N/` folders that sae-lens loads."""
    from lmlang.sharing.export import export

    return export(show(reference, store=store), Path(directory))


def push(reference: Reference, repo: str, *, public: bool = False, store: StoreLike = None) -> str:
    """Upload SAEs and a model card to a Hugging Face repository, in one commit."""
    from lmlang.sharing.push import push

    return push(show(reference, store=store), repo, public)


def sql(query: str, *, store: StoreLike = None) -> pa.Table:
    """Query the store's tables with DuckDB's SQL. It cannot write."""
    from lmlang.store import sql

    return sql.query(_open(store)[0], query)


def ls(kind: str | None = None, *, store: StoreLike = None) -> pa.Table:
    """List the store's artifacts, or those of one kind, oldest first."""
    from lmlang.reports.listing import list_artifacts

    return list_artifacts(_open(store)[0], kind)


def show(*references: Reference, store: StoreLike = None) -> Artifacts:
    """The artifacts that references stand for, each with its `params`, `facts` and `table()`."""
    return _open(store, references)[1]


def report(
    *references: Reference, out: str | os.PathLike[str] | None = None, store: StoreLike = None
) -> Path:
    """Write the figures of some artifacts, and of all that they came from, as one HTML file."""
    from lmlang.reports.html import write_report

    artifacts = show(*references, store=store)
    if not artifacts:
        raise LmlangError("report needs an artifact; give its id or name")
    return write_report(artifacts, out=Path(out) if out else None)


def recipe_list() -> pa.Table:
    """List the bundled recipes."""
    from lmlang.recipe.parse import list_recipes

    return list_recipes()


def recipe_plan(
    recipe: str | os.PathLike[str],
    *,
    scale: str | None = None,
    set: Mapping[str, Any] | None = None,
    store: StoreLike = None,
) -> pa.Table:
    """Check a recipe whole, and list its steps and which are already done. Nothing runs."""
    from lmlang.recipe.plan import plan_recipe

    return plan_recipe(str(recipe), scale, set or {}, _open(store)[0]).table()


def recipe_run(
    recipe: str | os.PathLike[str],
    *,
    scale: str | None = None,
    set: Mapping[str, Any] | None = None,
    store: StoreLike = None,
) -> RecipeResult:
    """Run a recipe, or resume it, and write its report."""
    from lmlang.recipe.execute import run_recipe
    from lmlang.recipe.plan import plan_recipe

    return run_recipe(plan_recipe(str(recipe), scale, set or {}, _open(store)[0]))
