"""The device, the dtype that suits it, and the fastest dense product on it."""

import platform

import torch
import torch.nn.functional as F
from torch import Tensor

from lmlang.errors import LmlangError, first_line

_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = first_line(error)[:80]
        raise LmlangError(f"cannot use device '{name}' ({cause}); try --device auto") from None


def choose_dtype(name: str, device: torch.device) -> str:
    """Never float16 unless asked: the largest activations of many models overflow it."""
    if name != "auto":
        return name
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return "bfloat16"
    if device.type == "mps" and torch.backends.mps.is_macos_or_newer(14, 0):
        return "bfloat16"
    return "float32"


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    import psutil

    return psutil.virtual_memory().available


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, through oneDNN where it applies: torch's default takes twice as long on AMD."""
    plain = x.device.type == "cpu" and x.dtype == weight.dtype == torch.float32 and x.numel() > 0
    if _ONEDNN and plain and not torch.is_grad_enabled():
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)
