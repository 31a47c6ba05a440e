"""One SAE in one safetensors file, with its configuration in the header."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from lmlang.sae.architectures import new_sae
from lmlang.sae.base import Sae, SaeConfig


def layer_file(folder: Path, layer: int) -> Path:
    return folder / f"layer_{layer}.safetensors"


def save_sae(sae: Sae, path: Path) -> None:
    tensors = {name: value.cpu().contiguous() for name, value in sae.state_dict().items()}
    save_file(tensors, path, metadata={"config": json.dumps(asdict(sae.config))})


def load_sae(path: Path, device: torch.device | str = "cpu") -> Sae:
    with safe_open(path, "pt") as file:
        config = SaeConfig(**json.loads(file.metadata()["config"]))
    sae = new_sae(config)
    sae.load_state_dict(load_file(path), assign=True)
    return sae.to(device).requires_grad_(False)
