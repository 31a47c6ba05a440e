"""The Python calls `export` and `push`, which send results to files or to the Hub."""

import os
from collections.abc import Sequence
from pathlib import Path

from lmlang.api.browse import show
from lmlang.store.references import Reference, StoreLike

__all__ = ["export", "push"]


def export(
    reference: Reference,
    directory: str | os.PathLike[str],
    *,
    to: str | None = None,
    from_: str | None = None,
    layers: int | str | Sequence[int] | None = None,
    at_once: bool = False,
    strength: float | str | None = None,
    length: str | None = None,
    positions: str | None = None,
    bake: bool = False,
    store: StoreLike = None,
) -> Path:
    """Write SAEs for sae-lens, or a steering vector for llama.cpp or transformers.

    SAEs go to a new or empty folder. A calibration, or vectors with a layer and a strength, go to a
    new .gguf or .safetensors file, or are baked into a copy of the model in a new or empty folder.
    """
    from lmlang.steps.sharing.export import export as export_saes
    from lmlang.steps.sharing.export_vector import export_vector, require_no_setting

    artifacts = list(dict.fromkeys(show(reference, store=store)))
    options = {
        "to": to, "from_": from_, "layers": layers, "strength": strength, "length": length,
        "positions": positions, "at_once": at_once or None, "bake": bake or None,
    }  # fmt: skip
    if all(artifact.kind == "sae" for artifact in artifacts):
        require_no_setting(options)
        return export_saes(artifacts, Path(directory))
    return export_vector(artifacts, Path(directory).expanduser(), options)


def push(reference: Reference, repo: str, *, public: bool = False, store: StoreLike = None) -> str:
    """Upload SAEs, vectors or a calibration to a Hugging Face repository, with a model card.

    The card of vectors or a calibration gives their held-out scores: those that are given too, or
    else all that the store has.
    """
    from lmlang.steps.sharing.push import push

    return push(list(dict.fromkeys(show(reference, store=store))), repo, public)
