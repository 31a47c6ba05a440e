"""Loads a pinned model's configuration, tokenizer and weights. No remote code runs."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from lmlang.console import note, stderr
from lmlang.errors import LmlangError, first_line
from lmlang.hardware import free_memory, linear
from lmlang.models.batches import Batch
from lmlang.models.locate import ModelRef
from lmlang.models.model import LanguageModel
from lmlang.models.tokens import Tokenizer

transformers.logging.set_verbosity_error()
if not stderr.is_terminal:
    transformers.logging.disable_progress_bar()

# Of a GPU's free memory: what weights may take before they are spread, and when they are.
_WEIGHTS_SHARE, _FULL_SHARE = 0.7, 0.9


@dataclass(frozen=True)
class Shape:
    causal: bool
    depth: int
    positions: int | None  # the longest sequence, where the model states one


def _from_pretrained(loader: Any, ref: ModelRef, **options: Any) -> Any:
    ref.check_unchanged()
    revision = None if ref.local else ref.revision
    try:
        return loader.from_pretrained(
            ref.name, revision=revision, trust_remote_code=False, **options
        )
    except (OSError, ValueError) as error:
        raise LmlangError(f"cannot load {ref.name}: {first_line(error)}") from error


@cache
def load_shape(ref: ModelRef) -> Shape:
    config = _from_pretrained(transformers.AutoConfig, ref)
    kind = config.model_type
    masked = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    encoder = masked and not getattr(config, "is_decoder", False)
    if config.is_encoder_decoder or not (
        encoder or kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    ):
        raise LmlangError(f"{ref.name} is a {kind} model; give a causal model or a text encoder")
    text = config.get_text_config()
    positions = getattr(text, "max_position_embeddings", None)
    if positions and "roberta" in kind:
        positions -= text.pad_token_id + 1  # RoBERTa numbers positions from after the pad id
    return Shape(not encoder, text.num_hidden_layers, positions)


@cache
def load_tokenizer(ref: ModelRef) -> Tokenizer:
    return Tokenizer(_from_pretrained(transformers.AutoTokenizer, ref))


class _FastLinear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return linear(input, self.weight, self.bias)


class _Spread(LanguageModel):
    """A model on several devices, whose activations come back to the one that steps compute on."""

    def __init__(self, module: Any, device: torch.device) -> None:
        super().__init__(module)
        self.device = device

    def capture(
        self, batch: Batch, layers: Sequence[int], site: str = "resid"
    ) -> dict[int, torch.Tensor]:
        seen = super().capture(batch, layers, site)
        return {layer: hidden.to(self.device) for layer, hidden in seen.items()}

    def head_input(self, batch: Batch) -> torch.Tensor:
        return super().head_input(batch).to(self.device)


def _loader(ref: ModelRef) -> Any:
    return transformers.AutoModelForCausalLM if load_shape(ref).causal else transformers.AutoModel


@cache
def load_skeleton(ref: ModelRef) -> Any:
    """The model's modules, with the shapes of their weights but no weights."""
    config = _from_pretrained(transformers.AutoConfig, ref)
    with torch.device("meta"):
        return _loader(ref).from_config(config, trust_remote_code=False)


def _placement(ref: ModelRef, dtype: str, device: torch.device) -> dict[str, Any]:
    """For a model that would crowd one GPU, an even spread over all of them."""
    if device != torch.device("cuda"):
        return {"device_map": {"": device}} if device.type == "cuda" else {}
    size = load_skeleton(ref).num_parameters() * getattr(torch, dtype).itemsize
    if size <= _WEIGHTS_SHARE * free_memory(device):
        return {"device_map": {"": 0}}
    free = [free_memory(torch.device("cuda", at)) for at in range(torch.cuda.device_count())]
    if size > _FULL_SHARE * sum(free):
        raise LmlangError(
            f"{ref.name} takes {size / 1e9:,.0f} GB in {dtype}, and {sum(free) / 1e9:,.0f} GB "
            "of GPU memory is free; use more GPUs, or a smaller model"
        )
    if len(free) == 1:
        return {"device_map": {"": 0}}
    note(f"spreading {ref.name} over {len(free)} GPUs")
    limits = {at: int(_FULL_SHARE * room) for at, room in enumerate(free)}
    return {"device_map": "balanced", "max_memory": limits}


_loaded: dict[tuple[ModelRef, str, torch.device], LanguageModel] = {}


def load_model(ref: ModelRef, dtype: str, device: torch.device) -> LanguageModel:
    """The last model stays for the next step, and leaves before another one comes."""
    if (ref, dtype, device) not in _loaded:
        unload_model()
        _loaded[ref, dtype, device] = _load(ref, dtype, device)
    return _loaded[ref, dtype, device]


def unload_model() -> None:
    on_accelerator = any(device.type != "cpu" for *_, device in _loaded)
    _loaded.clear()
    if on_accelerator:
        gc.collect()
        torch.cuda.empty_cache()  # so that other processes can have it


def _load(ref: ModelRef, dtype: str, device: torch.device) -> LanguageModel:
    options = {"dtype": getattr(torch, dtype), **_placement(ref, dtype, device)}
    module, report = _from_pretrained(_loader(ref), ref, output_loading_info=True, **options)
    # transformers fills in missing weights at random. An encoder's pooler is never used here.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise LmlangError(f"{ref.name} lacks the weights {missing[0]}; give a whole checkpoint")
    for child in module.modules():
        if type(child) is torch.nn.Linear:
            child.__class__ = _FastLinear
    module.eval().requires_grad_(False)
    if len(set(getattr(module, "hf_device_map", {}).values())) > 1:
        return _Spread(module, device)
    return LanguageModel(module.to(device))
