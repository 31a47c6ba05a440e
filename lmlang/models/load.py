"""Loads a pinned model's configuration, tokenizer and weights. No remote code runs."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from lmlang.console import stderr
from lmlang.errors import LmlangError, first_line
from lmlang.hardware import linear
from lmlang.models.locate import ModelRef
from lmlang.models.model import LanguageModel
from lmlang.models.tokens import Tokenizer

transformers.logging.set_verbosity_error()
if not stderr.is_terminal:
    transformers.logging.disable_progress_bar()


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


@lru_cache(maxsize=1)  # the steps of a recipe load their model once
def load_model(ref: ModelRef, dtype: str, device: torch.device) -> LanguageModel:
    shape = load_shape(ref)
    loader = transformers.AutoModelForCausalLM if shape.causal else transformers.AutoModel
    module, report = _from_pretrained(
        loader, ref, dtype=getattr(torch, dtype), output_loading_info=True
    )
    # transformers fills in missing weights at random. An encoder's pooler is never used here.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise LmlangError(f"{ref.name} lacks the weights {missing[0]}; give a whole checkpoint")
    for child in module.modules():
        if type(child) is torch.nn.Linear:
            child.__class__ = _FastLinear
    return LanguageModel(module.to(device).eval().requires_grad_(False))
