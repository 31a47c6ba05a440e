"""The calls behind `lmlang recipe`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lmlang.api.references import StoreLike, open_store

if TYPE_CHECKING:
    import pyarrow as pa

    from lmlang.recipe.execute import RecipeResult

__all__ = ["recipe_list", "recipe_plan", "recipe_run"]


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

    return plan_recipe(str(recipe), scale, set or {}, open_store(store)[0]).table()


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

    return run_recipe(plan_recipe(str(recipe), scale, set or {}, open_store(store)[0]))
