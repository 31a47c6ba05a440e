"""Exports what `steer` adds to a model, and refuses a setting that would be served wrong."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lmlang.artifacts.calibration import Calibration
from lmlang.artifacts.checks import pick_layers, require_intervenable
from lmlang.artifacts.export_limits import ExportLimits, Format, export_limits
from lmlang.artifacts.facts import ModelFacts
from lmlang.artifacts.steering import Method, Steering, Where
from lmlang.artifacts.vectors import Length, Vectors
from lmlang.console import note
from lmlang.engine.params import Layers
from lmlang.engine.step import Step, flag
from lmlang.errors import LmlangError, listing
from lmlang.steps.sharing.serving import how_to_serve, request_advice
from lmlang.steps.sharing.staging import new_file, new_folder
from lmlang.store import Artifact

_BY_SUFFIX: dict[str, Format] = {".gguf": "gguf", ".safetensors": "safetensors"}
_CALLED = {"gguf": "a GGUF control vector", "bake": "a baked model"}


class _Options(Step):
    """The options of `export`, checked as a step's are. It is never run."""

    command = "export"

    to: str | None = None
    from_: str | None = None
    layers: Layers = None
    at_once: bool = False
    strength: float | None = None
    length: Length | None = None
    positions: Where | None = None
    bake: bool = False


def require_no_setting(options: Mapping[str, Any]) -> None:
    """Refuses a vector's options in an export of SAEs."""
    if given := [flag(key) for key, value in options.items() if value is not None]:
        raise LmlangError(f"{given[0]} is for a langvec or a calibration; leave it out for SAEs")


def export_vector(artifacts: Sequence[Artifact], path: Path, given: Mapping[str, Any]) -> Path:
    """Writes a calibration's steering, or that of vectors and a setting. Says how to serve it."""
    source, options = _one_source(artifacts), _Options.build(given)
    format_ = _format_of(path, options.bake)
    require_intervenable(source, "steering", "generates text")
    if len(options.layers or ()) > 1 and not options.at_once:
        raise LmlangError(
            "steer tries each of --layers in turn, and an export is one; give one, or add --at-once"
        )
    if source.kind == "calibration":
        steering = _calibrated(Calibration(source), options)
    else:
        steering = _fixed(Vectors(source), options)
    if not steering.vectors:
        remedy = request_advice(steering) if steering.asks else "serve the model as it is"
        raise LmlangError(
            f"{source.id} found that {steering.to} is best with no vector, so there is nothing to "
            f"export; {remedy}"
        )
    ref = ModelFacts.of(source).ref
    _require_expressible(steering, format_, export_limits(format_, ref), source)

    from lmlang.steps.sharing import bake, vector_files

    writers = {
        "gguf": vector_files.write_gguf,
        "safetensors": vector_files.write_safetensors,
        "bake": bake.write_baked,
    }
    with new_folder(path) if format_ == "bake" else new_file(path) as staged:
        writers[format_](steering, ref, staged)
    note(
        f"export: {steering.origin} to {steering.to} at layer {listing(sorted(steering.vectors))}, "
        f"from {source.id}"
    )
    for line in how_to_serve(steering, format_, ref, path):
        note(line, "none")
    return path


def _one_source(artifacts: Sequence[Artifact]) -> Artifact:
    if wrong := [one.id for one in artifacts if one.kind not in ("sae", "langvec", "calibration")]:
        raise LmlangError(
            f"export takes sae, langvec or calibration, not {wrong[0]}; `lmlang ls` lists them"
        )
    if len(artifacts) > 1:
        raise LmlangError(
            "a langvec or a calibration is exported by itself; "
            f"give one of {listing(one.id for one in artifacts)}"
        )
    return artifacts[0]


def _format_of(path: Path, bake: bool) -> Format:
    by_suffix = _BY_SUFFIX.get(path.suffix.lower())
    if bake and by_suffix:
        raise LmlangError(
            f"--bake writes a model's folder, but {path} is the name of a file; "
            "give a folder, or leave out --bake"
        )
    if not bake and not by_suffix:
        raise LmlangError(
            f"{path} names no format; end it in .gguf or .safetensors, or give a folder and --bake"
        )
    return by_suffix or "bake"


def _calibrated(calibration: Calibration, options: _Options) -> Steering:
    decided = ("strength", "length", "positions", "at_once")
    if given := [flag(key) for key in decided if key in options.model_fields_set]:
        raise LmlangError(
            f"{calibration.id} decides {given[0]} itself; leave that out, or export its langvec"
        )
    if options.to is None and len(calibration.langs) > 1:
        raise LmlangError(
            f"{calibration.id} has several languages; set --to to one of "
            f"{listing(calibration.langs)}"
        )
    to = calibration.langs[0] if options.to is None else options.to
    return calibration.steering(to, options.layers[0] if options.layers else None, options.from_)


def _fixed(vectors: Vectors, options: _Options) -> Steering:
    layers = pick_layers(options.layers, vectors)
    lacks_layers = not options.layers and len(layers) > 1
    if options.to is None or options.strength is None or lacks_layers:
        raise LmlangError(
            f"to export {vectors.id}, give --to, --layers and --strength; "
            "or have `lmlang calibrate` choose a setting, and export its result"
        )
    method = Method(tuple(layers), options.strength, options.positions or "all")
    steering = vectors.steering(options.to, method, options.from_, options.length or "natural")
    if not all(vector.any() and vector.isfinite().all() for vector in steering.vectors.values()):
        raise LmlangError(
            f"--strength {options.strength:g} makes the vector zero or infinite; give one near 1"
        )
    return steering


def _require_expressible(
    steering: Steering, format_: Format, limits: ExportLimits, source: Artifact
) -> None:
    """Refuses a setting that is outside the format's limits, with the nearest one that is not."""
    excess = limits.excess(steering.vectors, steering.positions, steering.scale_by_norm)
    if not excess:
        return
    limit, cannot = excess
    langvec = source.inputs.get("langvec", source.id)
    calibrate = f"`lmlang calibrate {langvec} --to {steering.to} --format {format_}`"
    if limit == "scale":
        remedy = "run langvec without the SAE, or with one that has no --normalize token"
    elif source.kind == "calibration":
        remedy = f"calibrate again for this format, as in {calibrate}"
    elif limit == "positions":
        remedy = f"leave out --positions, or run {calibrate}"
    else:
        remedy = f"set --layers to one from {limits.layers.start} on, or run {calibrate}"
    raise LmlangError(
        f"{_CALLED[format_]} cannot {cannot}; {remedy}, or export this setting as .safetensors"
    )
