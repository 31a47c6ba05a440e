"""Checks the GPU's training against the CPU's, then times the papers' shapes on random models.

python -m benchmarks.gpu needs no download. With --tiny it runs anywhere, to check itself.
"""

import time
from dataclasses import dataclass, replace
from typing import Any

import click
import numpy as np
import torch
import transformers

from benchmarks.common import header, held_out, row
from lmlang.hardware import choose_device, choose_dtype
from lmlang.models.capture import capture_kept
from lmlang.models.model import LanguageModel
from lmlang.sae.base import SaeConfig
from lmlang.sae.options import TrainingOptions
from lmlang.sae.trainer import Schedule, Trainer


@dataclass(frozen=True)
class SetUp:
    family: str
    shape: dict[str, int]
    layers: tuple[int, ...]
    expansion: int
    context: int
    batch: int
    steps: int
    options: dict[str, Any]


def _shape(d: int, mlp: int, depth: int, heads: int, key_heads: int) -> dict[str, int]:
    names = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    return dict(zip(names, (d, mlp, depth, heads), strict=True), num_key_value_heads=key_heads)


_FIRST = {"arch": "relu", "normalize": "token", "decoder_bias": False, "revive": "ghost", "l0": 96}
SET_UPS = {
    "Llama-3.1-8B": SetUp(
        "llama", _shape(4096, 14336, 32, 32, 8), (6, 13, 15, 19, 25), 8, 512, 4096, 30_000, {}
    ),
    "Qwen1.5-1.8B": SetUp(
        "qwen2",
        _shape(2048, 5504, 24, 16, 16),
        tuple(range(12, 24)),
        16,
        256,
        2048,
        488_281,
        _FIRST,
    ),
}


def _trainer(x: torch.Tensor, expansion: int, steps: int, batch: int, **settings: Any) -> Trainer:
    options, d = TrainingOptions(dtype=choose_dtype("auto", x.device), **settings), x.shape[1]
    config = SaeConfig(options.arch, d, expansion * d, options.normalize == "token", options.l0)
    trainer = Trainer(config, options, Schedule.of(options, config, steps, batch), x.device)
    trainer.start(x[:16384].float(), seed=0)
    return trainer


def check_against_cpu(device: torch.device, steps: int) -> None:
    generator = torch.Generator().manual_seed(0)
    codes = torch.rand((steps + 16) * 256, 256, generator=generator)
    x = (codes * (codes > 0.96)) @ torch.randn(256, 64, generator=generator)
    header("arch", "variance, CPU", f"variance, {device}", "L0, CPU", f"L0, {device}")
    for arch in ("relu", "jumprelu", "topk"):
        results = []
        for where in (torch.device("cpu"), device):
            train, test = x.to(where).split(steps * 256)[0], x[steps * 256 :].to(where)
            trainer = _trainer(train, 8, steps, 256, arch=arch, l0=12)
            for batch in train.split(256):
                trainer.step(batch)
            sae = trainer.finished()
            results.append(
                held_out(lambda x, s=sae: (s.encode(x).matrix(), s.reconstruct(x)), test)
            )
        (variance, l0, _), (our_variance, our_l0, _) = results
        row(arch, variance, our_variance, l0, our_l0)
        if not (abs(variance - our_variance) < 0.02 and abs(our_l0 / l0 - 1) < 0.1):
            raise AssertionError(f"{arch} trains differently on {device}")


def time_set_up(name: str, set_up: SetUp, device: torch.device, steps: int) -> None:
    config = transformers.AutoConfig.for_model(set_up.family, vocab_size=32000, **set_up.shape)
    with device:
        dtype = getattr(torch, choose_dtype("auto", device))
        model = LanguageModel(
            transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
        )
    random = np.random.default_rng(0)

    def activations() -> dict[int, torch.Tensor]:
        """Two batches, as many tokens as the trainer reads at a time."""
        tokens = list(
            random.integers(32000, size=(2 * set_up.batch // set_up.context, set_up.context))
        )
        kept = [np.ones(set_up.context, bool)] * len(tokens)
        return capture_kept(model, tokens, kept, set_up.layers, "resid", None)[0]

    size = (set_up.expansion, set_up.steps, set_up.batch)
    trainers = {k: _trainer(x, *size, **set_up.options) for k, x in activations().items()}
    for timed in (False, True):
        start = time.perf_counter()
        for _ in range(steps // 2 if timed else 2):
            for layer, x in activations().items():
                for batch in x.split(set_up.batch):
                    trainers[layer].step(batch.float())
        float(trainers[layer].coefficient)  # waits for the device
    each = (time.perf_counter() - start) / steps / len(set_up.layers)
    row(name, len(set_up.layers), 1000 * each, each * set_up.steps / 60)


@click.command()
@click.option("--tiny", is_flag=True)
def main(tiny: bool) -> None:
    device = choose_device()
    if device.type == "cpu" and not tiny:
        raise click.ClickException("there is no GPU here")
    check_against_cpu(device, 10 if tiny else 300)
    header("model", "layers together", "ms per SAE and step", "minutes per SAE")
    for name, set_up in SET_UPS.items():
        small = {"shape": _shape(32, 48, 2, 4, 2), "layers": (0, 1), "context": 32, "batch": 64}
        time_set_up(name, replace(set_up, **small) if tiny else set_up, device, 4 if tiny else 40)


if __name__ == "__main__":
    main()
