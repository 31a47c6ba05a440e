"""The model that pulled SAEs or vectors are for, and whether SAEs fit it."""

from lmlang.console import note
from lmlang.errors import LmlangError
from lmlang.hub import local_path, spelled_as_hub_name
from lmlang.models.locate import ModelRef, locate_model, same_model
from lmlang.steps.sharing.choose import PublishedSae

# Models that read the residual stream only through LayerNorm, so centring it changes nothing.
_UNCHANGED_BY_CENTRING = ("gpt2", "gpt_neo", "gpt_neox", "gptj", "phi", "gpt_bigcode")
_REMEDY = "give --model the model that it was trained on"


def find_model(source: str, sae: PublishedSae, given: str | None) -> ModelRef:
    """Pins the model that an SAE is for. `given` is `--model`, which must agree with the source."""
    if sae.record:
        recorded = ModelRef(sae.record.facts.model, sae.record.facts.revision)
        return recorded_model(source, recorded, sae.record.local_model, given)
    name = str(sae.metadata.get("model_name") or "")
    if not given and not ("/" in name and spelled_as_hub_name(name)):
        said = f"calls its model '{name}', which is no Hub name" if name else "names no model"
        raise LmlangError(f"{source} {said}; give --model")
    if given and spelled_as_hub_name(name):
        if _is_folder(given):
            note(f"taking {given} to be {name}: of a folder, only the shape can be checked")
        elif _without_owner(given) not in _spellings(name):
            raise LmlangError(f"{source} is for {name}, not {given}; give --model that model")
    return locate_model(given or name, sae.model_options.get("revision"))


def recorded_model(source: str, recorded: ModelRef, is_local: bool, given: str | None) -> ModelRef:
    """For an export of lmlang's, the model must be the very revision that it was made with.

    `is_local` says whether that was in a folder, of which `recorded` may have only the name.
    """
    still_there = recorded.local and _is_folder(recorded.name)
    if is_local and not given and not still_there:
        raise LmlangError(
            f"{source} is for a model in a folder, {recorded.name}; give --model your copy of it"
        )
    name = given or recorded.name
    # The Hub is asked for the recorded commit, which a mirror has too, but not for a folder's hash.
    # A folder is read as it is, though an adapter in it gets the recorded commit of its base.
    use_revision = not is_local or _is_folder(name)
    ref = locate_model(name, recorded.revision if use_revision else None)
    if not same_model(ref, ModelRef(ref.name, recorded.revision)):
        raise LmlangError(
            f"{source} is for {recorded.name}@{recorded.revision[:8]}, "
            f"not {ref.name}@{ref.revision[:8]}; {_REMEDY}"
        )
    return ref


def _is_folder(name: str) -> bool:
    path = local_path(name)
    return path is not None and path.is_dir()


def _without_owner(name: str) -> str:
    """Mirrors keep a model's name, and Llama is published both with and without `Meta-`."""
    return name.rpartition("/")[2].lower().removeprefix("meta-")


def _spellings(name: str) -> set[str]:
    """`name`, and the model that it stands for if it is one of TransformerLens's aliases."""
    from sae_lens.load_model import resolve_model_alias

    return {_without_owner(name), _without_owner(resolve_model_alias(name) or name)}


def require_fit(source: str, saes: list[PublishedSae], ref: ModelRef) -> None:
    """Refuses SAEs whose width, layer or centring does not suit the model."""
    from lmlang.models.load import load_config

    config = load_config(ref)
    text_config = config.get_text_config()
    for sae in saes:
        # An SAE for MLP neurons is one of lmlang's, whose model is known by its content.
        residual = not sae.record or sae.record.facts.site == "resid"
        if residual and sae.cfg["d_in"] != text_config.hidden_size:
            raise LmlangError(
                f"{source} reads activations of width {sae.cfg['d_in']}, "
                f"but those of {ref.name} have {text_config.hidden_size}; {_REMEDY}"
            )
        if (sae.layer or 0) >= text_config.num_hidden_layers:
            raise LmlangError(
                f"{source} has an SAE at layer {sae.layer}, "
                f"but {ref.name} has {text_config.num_hidden_layers} layers; {_REMEDY}"
            )
        if sae.centred and config.model_type not in _UNCHANGED_BY_CENTRING:
            raise LmlangError(
                f"{source} is for centred residuals, and centring is not known to leave a "
                f"{config.model_type} model unchanged; choose another SAE"
            )
        if sae.may_be_centred and config.model_type in _UNCHANGED_BY_CENTRING:
            raise LmlangError(
                f"{source} does not say whether it is for centred residuals; in its cfg.json, set "
                'model_from_pretrained_kwargs to {"center_writing_weights": true} or to {}'
            )
