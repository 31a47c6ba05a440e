"""Where in a model an SAE sits, in sae-lens's hook names and in lmlang's layers."""

import re
from collections.abc import Iterable

from lmlang.artifacts.facts import SaeFacts
from lmlang.models.locate import ModelRef

# TransformerLens's names for it, and then the names of blocks in transformers' own models.
_BLOCK_OUTPUT = re.compile(
    r"blocks\.(\d+)\.hook_(?:resid_post|out)"
    r"|(?:model\.layers|transformer\.h|gpt_neox\.layers|model\.decoder\.layers)\.(\d+)"
)
_BLOCK_INPUT = re.compile(r"blocks\.(\d+)\.hook_(?:resid_pre|in)")


def residual_layer(hook: str) -> int | None:
    """The block whose output a hook reads, or None if it reads anything else."""
    if match := _BLOCK_OUTPUT.fullmatch(hook):
        return int(match[1] or match[2])
    # A block's input is the output of the block before it. Block 0 reads the embeddings.
    match = _BLOCK_INPUT.fullmatch(hook)
    return int(match[1]) - 1 if match and int(match[1]) > 0 else None


def hook_names(facts: SaeFacts) -> tuple[str, dict[int, str]]:
    """The name of the class that loads a suite's model, and each layer's hook in that model."""
    if facts.causal and facts.site == "resid":
        hooks = {layer: f"blocks.{layer}.hook_resid_post" for layer in facts.layers}
        return "TransformerBridge", hooks
    # TransformerLens's mlp.hook_post comes after the gate, so these go by their module's name.
    hooks = module_names(facts.ref, facts.layers, facts.site)
    return "AutoModelForCausalLM" if facts.causal else "AutoModel", hooks


def module_names(ref: ModelRef, layers: Iterable[int], site: str = "resid") -> dict[int, str]:
    """By layer, transformers' name for the module whose output is the site."""
    from lmlang.models.load import load_skeleton
    from lmlang.models.model import LanguageModel

    model = LanguageModel(load_skeleton(ref))
    names = {module: name for name, module in model.module.named_modules()}
    return {
        layer: names[model.blocks[layer] if site == "resid" else model.nonlinearity(layer)]
        for layer in layers
    }
