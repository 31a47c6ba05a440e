"""Checks on the facts of a step's inputs, and the facts that results inherit."""

from collections.abc import Iterable, Mapping, Sequence

from lmlang.artifacts.facts import (
    ContrastFacts,
    LanguageFacts,
    LayerFacts,
    ModelFacts,
    SaeFacts,
    SplitFacts,
)
from lmlang.errors import Inapplicable, LmlangError, listing
from lmlang.languages import require_languages
from lmlang.models.locate import same_model
from lmlang.store import Artifact


def pick_languages(wanted: Sequence[str] | None, artifact: Artifact) -> list[str]:
    """The wanted languages, which the artifact must have; or, if none is given, all that it has."""
    present = LanguageFacts.of(artifact).langs
    require_languages(wanted or (), present, artifact.id)
    return list(wanted or present)


def pick_layers(wanted: Sequence[int] | None, artifact: Artifact) -> list[int]:
    """The wanted layers, which the artifact must have; or, if none is given, all that it has."""
    present = LayerFacts.of(artifact).layers
    if missing := [layer for layer in wanted or () if layer not in present]:
        raise LmlangError(
            f"{artifact.id} has no layer {listing(missing, 8)}; "
            f"set --layers to some of {listing(present)}"
        )
    return list(wanted or present)


def require_split(split: str, langs: Iterable[str], artifact: Artifact) -> None:
    """Refuses a corpus or acts that has no text of this split in one of the languages."""
    present = SplitFacts.of(artifact).splits.get(split, [])
    if missing := [lang for lang in langs if lang not in present]:
        raise LmlangError(
            f"{artifact.id} has no {split} text in {listing(missing)}; "
            "make the corpus with more text or another --holdout"
        )


def require_parallel(acts: Artifact, command: str) -> None:
    """Refuses activations whose rows are not translations of each other."""
    if not SplitFacts.of(acts).parallel:
        raise Inapplicable(
            f"{command} needs translations, and the corpus is not parallel; "
            "use one that is, such as sample or flores200"
        )


def require_same_model(one: Artifact, other: Artifact) -> None:
    """Refuses two artifacts that belong to different models, or to different sites in one."""
    ours, theirs = ModelFacts.of(one), ModelFacts.of(other)
    if not same_model(ours.ref, theirs.ref):
        first, second = (
            f"{facts.model}@{facts.revision[:8]}" if ours.model == theirs.model else facts.model
            for facts in (ours, theirs)
        )
        raise LmlangError(
            f"{one.id} is for {first}, but {other.id} is for {second}; use inputs of one model"
        )
    if ours.site != theirs.site:
        raise LmlangError(
            f"{one.id} is for the {ours.site} site, but {other.id} is for {theirs.site}; "
            "use inputs of one site"
        )


def _require_same_bos(sae: Artifact, acts: Artifact) -> None:
    options = {
        True: "with --prepend-bos",
        False: "with --no-prepend-bos",
        None: "without --prepend-bos or --no-prepend-bos",
    }
    if (wanted := ModelFacts.of(sae).prepend_bos) != ModelFacts.of(acts).prepend_bos:
        raise LmlangError(
            f"{sae.id} and {acts.id} differ in whether text starts with a BOS token; "
            f"run cache-acts {options[wanted]}, which reads text as the SAE was trained"
        )


def require_intervenable(artifact: Artifact, command: str, needs: str) -> None:
    """Refuses an encoder or the MLP site. `needs` says what the command does that they cannot."""
    facts = ModelFacts.of(artifact)
    if not facts.causal:
        raise Inapplicable(
            f"{command} {needs}, which the encoder {facts.model} cannot do; "
            "use a causal language model"
        )
    require_residual(artifact, command)


def require_loss(artifact: Artifact) -> None:
    """Refuses an encoder that cannot predict masked tokens."""
    if not (facts := ModelFacts.of(artifact)).causal:
        from lmlang.models.load import load_objective

        load_objective(facts.ref)


def require_residual(artifact: Artifact, command: str) -> None:
    """Refuses the MLP site."""
    if ModelFacts.of(artifact).site != "resid":
        raise LmlangError(
            f"{command} works on the residual stream, but {artifact.id} is for MLP neurons; "
            "start from cache-acts --site resid"
        )


def contrast_facts(
    inputs: Mapping[str, Artifact],
    langs: Sequence[str] | None,
    layers: Sequence[int] | None,
    split: str,
) -> ContrastFacts:
    """Checks a step that compares the languages of `acts`, as they are or through an `sae`."""
    acts, sae = inputs["acts"], inputs.get("sae")
    chosen = pick_languages(langs, acts)
    if len(chosen) < 2:
        raise LmlangError(f"only {chosen[0]} is there to compare; give two languages or more")
    require_split(split, chosen, acts)
    suite = SaeFacts.of(sae) if sae else None
    if suite and not layers:
        layers = [layer for layer in LayerFacts.of(acts).layers if layer in suite.layers]
    layers = pick_layers(layers, acts)
    if sae:
        require_same_model(sae, acts)
        _require_same_bos(sae, acts)
        pick_layers(layers, sae)
    return ContrastFacts(
        **ModelFacts.of(acts).stored(),
        suite=suite.suite if suite else "dense",
        sae=suite.sae if suite else None,
        sae_langs=suite.sae_langs if suite else None,
        pulled=bool(sae and sae.step == "pull"),
        langs=chosen,
        layers=layers,
    )
