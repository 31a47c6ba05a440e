"""How `steer` and a calibration go together: the one that it runs, or one that it is given."""

from collections.abc import Mapping
from typing import Any

from lmlang.artifacts.calibration import Calibration, SteeringFacts
from lmlang.artifacts.checks import pick_languages
from lmlang.artifacts.facts import LanguageFacts
from lmlang.artifacts.vectors import REST, default_origin
from lmlang.console import note
from lmlang.engine.step import Inputs, flag
from lmlang.errors import LmlangError, listing
from lmlang.languages import require_languages
from lmlang.steps.steer.calibrate import Calibrate
from lmlang.steps.steer.options import OWN, Generating
from lmlang.store import Artifact

# With any of these changed, what was calibrated would mean something else.
_MUST_AGREE = ("length", "positions", "at_once", "ask", "may_ask")


def calibration_options(step: Generating, langvec: Artifact) -> dict[str, Any]:
    """The options of the calibration that `steer` runs for itself.

    It never sees the user's prompts. So it serves for any others, and a choice that was made on
    those prompts cannot flatter their scores.
    """
    options = {key: getattr(step, key) for key in Generating.model_fields}
    if step.task:
        return options
    origins, known = step.origins(langvec), LanguageFacts.of(langvec).langs
    prompt_langs = set()
    for (lang, to), origin in origins.items():
        if lang in known or not step.prompt_file:
            prompt_langs.add(lang)
        elif origin != REST:  # these prompts are steered as those in the origin are
            prompt_langs.add(origin)
        else:
            raise LmlangError(
                f"steering prompts in {lang} towards {to} cannot be calibrated, since {langvec.id} "
                f"has no {lang}; build vectors with it, or give --layers and --strength"
            )
    all_matched = all(lang == to for lang, to in origins)
    targets = OWN if all_matched else sorted({to for _, to in origins})
    return options | {"prompt_file": None, "prompt_langs": sorted(prompt_langs), "to": targets}


def was_searched(calibration: Artifact) -> bool:
    """False for a setting that `pull` read from a file. That is not tied to a way of prompting."""
    return bool(SteeringFacts.of(calibration).calibrated)


def adopted_options(step: Generating, calibration: Artifact) -> dict[str, Any]:
    """A given calibration's options, in place of those that were left out."""
    theirs = Calibrate.build(Calibration(calibration).options)
    if theirs.to == (theirs.from_,):
        raise LmlangError(
            f"this calibration steered from {theirs.from_} to itself, with a vector of "
            "zero, so its strengths mean nothing; run calibrate again"
        )
    keys = {"to", "from_", "chat", "system", "ask_in", "refine", *_MUST_AGREE}
    keys -= step.model_fields_set
    if step.prompt_file and was_searched(calibration) and _has_default_origins(calibration):
        keys.discard("from_")  # each of the file's prompts has its own
    adopted = {key: getattr(theirs, key) for key in keys}
    if "refine" in adopted:
        adopted["refine"] = theirs.refine or 0
    if "to" in adopted:
        # A calibration of version 1 may include its own origin, whose vector is zero.
        adopted["to"] = [to for to in adopted["to"] if to != theirs.from_]
    if not step.layers:
        adopted["layers"] = theirs.layers
        adopted["with_selected"] = step.with_selected or theirs.with_selected
    finds_languages = step.prompt_file or (not step.task and OWN in (step.to or adopted["to"]))
    if not step.prompt_langs and not finds_languages:
        from_is_known = not step.task and step.from_ in (theirs.prompt_langs or ())
        adopted["prompt_langs"] = (step.from_,) if from_is_known else theirs.prompt_langs
    return adopted


def _has_default_origins(calibration: Artifact) -> bool:
    reader = Calibration(calibration)
    langs = reader.vectors.langs
    return all(
        reader.origins(to)[lang] == default_origin(lang, to, langs) for lang, to in reader.pairs
    )


def adopted_inputs(step: Generating, calibration: Artifact, given: Inputs) -> Inputs:
    """The given inputs, and a calibration's in place of any that are needed but left out."""
    needed = {"langvec"}
    if step.task:
        needed.add("corpus")
    if step.with_selected or not step.layers:
        needed.add("layers")
    missing = (needed & calibration.inputs.keys()) - given.keys()
    return {kind: calibration.input(kind) for kind in missing} | given


def require_fitting(
    step: Generating, calibration: Artifact, inputs: Inputs, has_strength: bool
) -> None:
    """Refuses a calibration that was not made for these languages and options."""
    theirs, reader = Calibrate.build(Calibration(calibration).options), Calibration(calibration)
    origins = step.origins(inputs["langvec"])
    targets = pick_languages(sorted({to for _, to in origins}), calibration)
    if not step.prompt_file:
        owner = f"for prompts, {calibration.id}"
        require_languages(step.prompt_langs or (), theirs.prompt_langs or (), owner)
    if was_searched(calibration):
        _require_like_prompts(reader, origins)
    # Prompts that get the chat template by default have a calibration without it made again.
    wants_template = theirs.chat is None and bool(step.prompt_file or step.system) and step.chat
    calibrated_from = {to: set(reader.origins(to).values()) for to in targets}
    agrees = {key: getattr(step, key) == getattr(theirs, key) for key in _MUST_AGREE}
    agrees |= {
        "from_": all(origin in calibrated_from[to] for (_, to), origin in origins.items()),
        "chat": wants_template
        or not was_searched(calibration)
        or step.chat in (theirs.chat, calibration.measured.get("chat", theirs.chat)),
        "refine": step.refine == (theirs.refine or 0),
        "layers": not step.at_once or step.layers == theirs.layers,
        "strength": not has_strength,
    }
    require_calibrated_with(calibration, agrees, inputs)
    if step.prompt_file and step.prompt_file == theirs.prompt_file:
        note(f"{calibration.id} was chosen on this file, so its scores on it will be optimistic")
    if calibration.store.has(calibration.id) and not step.at_once:
        for to in targets:
            reader.methods(to, step.layers or ())  # which refuses a missing layer


def _require_like_prompts(calibration: Calibration, origins: Mapping[tuple[str, str], str]) -> None:
    """What keeps a prompt's own language is too weak to change another's."""
    for (lang, to), origin in origins.items():
        theirs = calibration.origins(to)
        is_new = lang not in theirs and origin == lang and origin not in theirs.values()
        if is_new or (lang != to and set(theirs) == {to}):
            raise LmlangError(
                f"{calibration.id} steered only prompts in {listing(theirs)} towards {to}, and "
                f"some of these are in {lang}; calibrate with that in --prompt-langs"
            )


def require_calibrated_with(
    calibration: Artifact, agrees: Mapping[str, bool], inputs: Inputs
) -> None:
    """Refuses to use a calibration with other options or inputs than its strengths were found for.

    `agrees` says of each option whether it is as it was in the calibration.
    """
    differing = [flag(option) for option, same in agrees.items() if not same]
    for kind in ("langvec", "layers"):
        if kind in inputs and inputs[kind].id != calibration.inputs.get(kind):
            differing.append(kind)
    if differing:
        raise LmlangError(
            f"{calibration.id} was made with another {differing[0]}; leave out one of the two"
        )
