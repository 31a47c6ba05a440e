"""Bakes steering into a copy of the model, which then needs no hook.

The last layer of a block's MLP writes straight into the residual stream, so adding a vector to its
bias adds the vector to the block's output, at every position.
"""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from lmlang.artifacts.export_limits import BAKED_INTO
from lmlang.artifacts.steering import Steering
from lmlang.console import note
from lmlang.errors import LmlangError
from lmlang.hardware import free_memory
from lmlang.models.load import load_config, load_model, load_skeleton, load_tokenizer, unload_model
from lmlang.models.locate import ModelRef
from lmlang.models.model import LanguageModel
from lmlang.steps.sharing.vector_files import header
from lmlang.store.disk import raise_if_full
from lmlang.store.files import restore_mode

RECORD = "steering.json"
_CPU = torch.device("cpu")
_TRIAL_TEXT = "My favourite city is Lyon. Ma ville préférée est Lyon. 我最喜欢的城市是里昂。"
# In log-probability. The bias and the hook add in another order, so float32 rounds them apart.
_TOLERANCE = 0.005


def write_baked(steering: Steering, ref: ModelRef, folder: Path) -> None:
    """Writes the model and its tokenizer, and refuses them unless they do what the hook does."""
    tokenizer = load_tokenizer(ref).inner
    model = _private_copy(ref)
    with model.intervening(steering.interventions()):
        expected = _log_probabilities(model.module, tokenizer)
    _add_to_biases(model, steering)
    folder.mkdir()
    try:
        _save(model.module, load_config(ref).dtype or torch.float32, folder)
        tokenizer.save_pretrained(folder)
    except Exception as error:
        raise_if_full(error, folder, folder.iterdir())
        raise
    (folder / RECORD).write_text(json.dumps(header(steering, ref), indent=1) + "\n", "utf-8")
    for path in folder.glob("*.safetensors"):
        restore_mode(path, (folder / RECORD).stat().st_mode)
    del model  # to make room for the one that is loaded next

    baked = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    found = _log_probabilities(baked, transformers.AutoTokenizer.from_pretrained(folder))
    gap = (found - expected).abs().max().item() if found.shape == expected.shape else torch.inf
    if not gap <= _TOLERANCE:  # which also holds for NaN
        raise LmlangError(
            f"with the vector baked in, the log-probabilities of {ref.name} are up to {gap:.2g} "
            "from the steered model's, so nothing was kept; export as .safetensors"
        )
    note(f"export: loaded again, its log-probabilities are within {gap:.1g} of the steered model's")


def _private_copy(ref: ModelRef) -> LanguageModel:
    """The model in float32, with any adapter merged. No other step has it, so it may be changed."""
    unload_model()
    needed, free = load_skeleton(ref).num_parameters() * torch.float32.itemsize, free_memory(_CPU)
    if needed > free:
        raise LmlangError(
            f"baking {ref.name} takes {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            "is free; use a larger machine, or export as .gguf or .safetensors"
        )
    model = load_model(ref, "float32", _CPU)
    unload_model()
    return model


@torch.no_grad()
def _log_probabilities(module: Any, tokenizer: Any) -> Tensor:
    tokens = tokenizer(_TRIAL_TEXT, return_tensors="pt")["input_ids"]
    return module(input_ids=tokens, use_cache=False).logits.log_softmax(-1)


def _add_to_biases(model: LanguageModel, steering: Steering) -> None:
    config = model.module.config
    if not getattr(config, "mlp_bias", True):
        # This one setting gives a bias to every layer of every MLP, so the others get zeros.
        config.mlp_bias = True
        for block in model.blocks:
            for linear in block.get_submodule("mlp").children():
                if isinstance(linear, nn.Linear):
                    linear.bias = nn.Parameter(torch.zeros(linear.out_features))
    # Granite scales the MLP's output, bias and all, on its way into the residual stream.
    scale = config.residual_multiplier if config.model_type == "granite" else 1
    for layer, vector in steering.vectors.items():
        last: Any = model.blocks[layer].get_submodule(BAKED_INTO[config.model_type])
        last.bias = nn.Parameter(last.bias.detach() + vector.cpu() / scale)


def _save(module: Any, dtype: torch.dtype, folder: Path) -> None:
    """Saves each tensor in the model's own `dtype`, unless that would round it.

    So a half-precision model keeps its size, while the steered biases, and any weights that an
    adapter was merged into, stay in float32.
    """
    for parameter in module.parameters():
        if torch.equal(narrowed := parameter.data.to(dtype), parameter.data):
            parameter.data = narrowed
    config, generation_config = module.config, module.generation_config
    # An adapter of the embeddings or of the head unties the two.
    head, embeddings = module.get_output_embeddings(), module.get_input_embeddings()
    config.tie_word_embeddings = head.weight is embeddings.weight
    # save_pretrained refuses settings that many models have, such as a temperature without
    # sampling, and records the dtype of the first tensor. So both files are written again.
    module.generation_config = transformers.GenerationConfig()
    module.save_pretrained(folder)
    generation_config.to_json_file(folder / transformers.utils.GENERATION_CONFIG_NAME)
    config.dtype = dtype
    config.save_pretrained(folder)
