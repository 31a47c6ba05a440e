"""The device, the dtype that suits it, copies to and from it, and its fastest dense product."""

import os
from collections.abc import Callable
from functools import cache
from typing import ParamSpec, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from lmlang.console import note
from lmlang.devices import PLANNED, named_device
from lmlang.errors import LmlangError, first_line

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# torch's default product leaves AVX-512 unused on AMD, and takes twice as long as oneDNN's there.
# With only AVX2, the default is the faster one, by a fifth at a small model's shapes.
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_ONEDNN = _HAS_AVX512 and torch.backends.mkldnn.is_available()


def choose_device(name: str = "auto") -> torch.device:
    """`cuda` without a number stands for all the GPUs, of which the first is used if it will do."""
    name = named_device(name)
    if (planned := PLANNED.get()) and name in (planned, f"{planned}:0"):
        return torch.device(planned)
    if name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        torch.zeros(1, device=name)
        return torch.device(name)
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = first_line(error)[:80]
        raise LmlangError(f"cannot use device '{name}' ({cause}); try --device auto") from None


def choose_dtype(name: str, device: torch.device) -> str:
    """Never float16 unless asked: the largest activations of many models overflow it."""
    if name != "auto":
        return name
    if device.type == "cuda" and (
        PLANNED.get() or torch.cuda.is_bf16_supported(including_emulation=False)
    ):
        return "bfloat16"
    if device.type == "mps" and torch.backends.mps.is_macos_or_newer(14, 0):
        return "bfloat16"
    return "float32"


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    import psutil

    available = psutil.virtual_memory().available
    if allowed := os.environ.get("LMLANG_MEMORY"):  # this process's share of the machine, in bytes
        return max(0, min(available, int(allowed) - psutil.Process().memory_info().rss))
    return available


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an exception for it. MPS and the CPU raise a plain RuntimeError."""
    signs = ("out of memory", "Invalid buffer size", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def has_own_memory(device: torch.device) -> bool:
    """Whether copies to and from the device cross a bus, and can do so while the host goes on."""
    return device.type not in ("cpu", "mps", "meta")


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copies from the host. From pinned memory, that does not wait for a GPU to finish its work."""
    if tensor.is_cpu and has_own_memory(device):
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class Download:
    """Copies tensors of one device to the host, once the work that is queued so far is done.

    `tensor.cpu()` leaves a GPU idle until the host has woken and given it more work. With this, the
    host first queues more work, and only then asks for the `result`.
    """

    def __init__(self, *tensors: Tensor) -> None:
        device, self._arrived = tensors[0].device, None
        # Such a copy goes to pinned memory, and holds no valid numbers until the event has passed.
        self._copies = [one.to("cpu", non_blocking=has_own_memory(device)) for one in tensors]
        if has_own_memory(device):
            self._arrived = torch.get_device_module(device).current_stream(device).record_event()

    def result(self) -> list[Tensor]:
        if self._arrived:
            self._arrived.synchronize()
            self._arrived = None
        return self._copies


class Downloads:
    """Hands the host a series of results, each only when the next one's work is queued."""

    def __init__(self) -> None:
        self._pending: tuple[Callable[..., None], Download] | None = None

    def send(self, receive: Callable[..., None], *tensors: Tensor) -> None:
        """`receive` gets the host's copies, by the time of the next `send` or of `finish`."""
        download = Download(*tensors)
        self.finish()
        self._pending = receive, download
        if not has_own_memory(tensors[0].device):
            self.finish()

    def finish(self) -> None:
        if self._pending:
            (receive, download), self._pending = self._pending, None
            receive(*download.result())


@cache
def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The function with its kernels fused, or as it is where a GPU's kernels cannot be built."""
    try:
        torch.compile(lambda x: x + 1)(torch.zeros(1, device="cuda"))
    except RuntimeError as error:  # there is no C compiler, or Triton does not support the GPU
        note(f"torch.compile does not work here, so steps take longer: {first_line(error)}")
        return function
    return torch.compile(function, dynamic=False)


def share_machine(jobs: int) -> list[dict[str, str]]:
    """The environment of each of several processes: its GPUs, its threads and its memory."""
    shared = {
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // jobs)),
        "LMLANG_MEMORY": str(free_memory(torch.device("cpu")) // jobs),
    }
    shared["MKL_NUM_THREADS"] = shared["OMP_NUM_THREADS"]
    if not (count := torch.cuda.device_count()):
        return [shared] * jobs
    if jobs > count:
        raise LmlangError(f"--jobs {jobs} needs a GPU each, and there are {count}; lower it")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = (
        [name.strip() for name in visible.split(",")] if visible else list(map(str, range(count)))
    )
    return [shared | {"CUDA_VISIBLE_DEVICES": ",".join(gpus[at:count:jobs])} for at in range(jobs)]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, through oneDNN where that is faster."""
    plain = x.device.type == "cpu" and x.dtype == weight.dtype == torch.float32 and x.numel() > 0
    if _ONEDNN and plain and not torch.is_grad_enabled():
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)
