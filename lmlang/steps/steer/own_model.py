"""`lmlang.steering`: a stored language vector, added to a model that the caller has loaded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Literal

from lmlang.artifacts.calibration import Calibration
from lmlang.artifacts.checks import require_intervenable, require_same_model
from lmlang.artifacts.facts import ModelFacts
from lmlang.artifacts.steering import Method
from lmlang.artifacts.vectors import REST, Length, Vectors
from lmlang.console import note
from lmlang.engine.params import Language
from lmlang.engine.runner import run_step
from lmlang.engine.step import Inputs, Step
from lmlang.errors import LmlangError, listing
from lmlang.languages import ENGLISH
from lmlang.steps.steer.adoption import require_calibrated_with
from lmlang.steps.steer.calibrate import Calibrate
from lmlang.steps.steer.layers import given_layers
from lmlang.steps.steer.options import Origin
from lmlang.steps.steer.settings import Setting, SteeringOptions
from lmlang.store import Artifact
from lmlang.store.references import Reference, StoreLike, open_store

if TYPE_CHECKING:
    from lmlang.models.interventions import Intervention
    from lmlang.models.model import LanguageModel


class _Options(Step):
    """The arguments of `steering`, checked as a step's options are. It is never run."""

    command = "steering"
    takes = ("calibration", *Calibrate.takes)

    to: Language
    from_: Origin | None = None
    layer: int | None = None
    strength: float | Literal["auto"] = "auto"
    length: Length | None = None


@contextmanager
def steering(
    model: Any,
    *references: Reference,
    to: str,
    from_: str | None = None,
    layer: int | None = None,
    strength: float | str = "auto",
    length: str | None = None,
    store: StoreLike = None,
) -> Iterator[dict[str, Any]]:
    """While open, a language vector is added to a transformers model.

    Args:
        model: Any model with the depth and width of the one that the vectors were built on.
        references: What `steer` takes: a langvec, the result of select-layers, or a calibration.
        to: The language to steer towards.
        from_: The language to steer away from, or `rest`. By default it is a calibration's own, or
            what `steer` takes for an English prompt.
        layer: By default, what select-layers or calibration chose.
        strength: What the vector is multiplied by. `auto` is what `calibrate` finds. That is run if
            its result is not in the store, and it loads its own copy of the model.
        length: `natural`, `unit` or `dense`. By default, a calibration's own, or `natural`.
        store: By default, that of the artifacts given.

    Yields:
        The setting, as columns of the table `generations`, such as `layer` and `relative_length`.
    """
    from lmlang.models.model import LanguageModel

    to, layer, strength = _only(to), _only(layer), _only(strength)
    shared = {"to": to, "from_": from_, "length": length}
    options = _Options.build(shared | {"layer": layer, "strength": strength})
    opened, given = open_store(store, references)
    inputs, theirs = _by_kind(given), LanguageModel(model)
    _require_fit(Vectors(inputs["langvec"]), theirs)
    if options.layer is not None:
        inputs.pop("layers", None)

    if "calibration" in inputs:
        setting = _calibrated_setting(options, inputs)
    elif options.strength == "auto":
        (calibration,) = run_step(Calibrate.build(shared | {"layers": layer}), given, opened)
        setting = _calibrated_setting(options, inputs | {"calibration": calibration})
    else:
        setting = _fixed_setting(options, options.strength, inputs)
    if setting.asks:
        note(f"this was calibrated with a request for {setting.steer_lang} in the prompt; add one")
    with _intervening(theirs, setting.interventions()):
        yield setting.columns()


@contextmanager
def _intervening(model: LanguageModel, interventions: list[Intervention]) -> Iterator[None]:
    """Applies interventions to the caller's own passes, which do not say where the prompt ends.

    A pass that adds one token to a filled KV cache is generating. Any other reads a prompt.
    """
    if all(one.positions == "all" for one in interventions):
        with model.intervening(interventions):
            yield
        return

    def begin(_module: Any, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        if options.get("use_cache") is False:
            raise LmlangError(
                "without a KV cache the prompt cannot be told from the answer; "
                "leave out use_cache=False, or calibrate with --positions all"
            )
        cache, tokens = (
            options.get("past_key_values"),
            args[0] if args else options.get("input_ids"),
        )
        is_cached = cache is not None and cache.get_seq_length() > 0
        generated = int(is_cached and tokens is not None and tokens.shape[1] == 1)
        hooks.close()
        hooks.enter_context(model.intervening(interventions, generated))

    with ExitStack() as hooks, model.module.register_forward_pre_hook(begin, with_kwargs=True):
        yield


def _only(value: Any) -> Any:
    """`steer` takes lists for these options, so a list of one stands for its item."""
    return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value


def _by_kind(given: Sequence[Artifact]) -> Inputs:
    """The artifacts, with the vectors behind them if those were left out."""
    inputs: Inputs = {}
    for artifact in given:
        if artifact.kind not in _Options.takes:
            raise LmlangError(f"steering takes {' or '.join(_Options.takes)}, not {artifact.id}")
        if inputs.setdefault(artifact.kind, artifact).id != artifact.id:
            raise LmlangError(f"steering takes one {artifact.kind}; give one id")
    if "langvec" not in inputs:
        if not (made_from_vectors := inputs.get("calibration") or inputs.get("layers")):
            raise LmlangError("steering needs an input of kind langvec; give its id or name")
        inputs["langvec"] = made_from_vectors.input("langvec")
    return inputs


def _require_fit(vectors: Vectors, model: LanguageModel) -> None:
    require_intervenable(vectors, "steering", "generates text")
    facts = ModelFacts.of(vectors)
    if (len(model.blocks), model.width) != (facts.depth, vectors.width):
        raise LmlangError(
            f"{vectors.id} is for {facts.model}, whose shape differs from this model's"
        )


def _calibrated_setting(options: _Options, inputs: Inputs) -> Setting:
    calibration = Calibration(inputs["calibration"])
    to, length = calibration.match_language(options.to), calibration.options["length"]
    agrees = {"length": options.length in (None, length), "strength": options.strength == "auto"}
    require_calibrated_with(calibration, agrees, inputs)
    prompt_lang = calibration.prompt_lang(to, options.from_)
    origins = {(prompt_lang, to): calibration.origins(to)[prompt_lang]}
    method = calibration.method(to, options.layer, prompt_lang)
    return SteeringOptions(calibration.vectors, origins, length).steered(prompt_lang, to, method)


def _fixed_setting(options: _Options, strength: float, inputs: Inputs) -> Setting:
    vectors, layer = Vectors(inputs["langvec"]), options.layer
    if selection := inputs.get("layers"):
        require_same_model(selection, vectors)
        crossings = given_layers(None, selection, with_selected=False)
        if len(crossings) > 1:
            raise LmlangError(
                f"{selection.id} has several crossings; set layer to one of {listing(crossings)}"
            )
        layer = crossings[0] if crossings else None
    direction = vectors.direction(options.to, layer, options.from_, options.length or "natural")
    prompt_lang = ENGLISH if direction.origin == REST else direction.origin
    if not strength:
        return Setting("unsteered", prompt_lang, direction.to, direction.length, prompt_lang)
    origins = {(prompt_lang, direction.to): direction.origin}
    method = Method((direction.layer,), strength)
    return SteeringOptions(vectors, origins, direction.length).steered(
        prompt_lang, direction.to, method
    )
