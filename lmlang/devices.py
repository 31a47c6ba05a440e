"""What can be known of the device without importing torch, which takes seconds."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import metadata

PLANNED: ContextVar[str | None] = ContextVar("planned", default=None)


@contextmanager
def planning_for(kind: str) -> Iterator[None]:
    """While open, choices are for another machine: a `cpu`, or a `cuda` GPU that has bfloat16."""
    token = PLANNED.set(kind)
    try:
        yield
    finally:
        PLANNED.reset(token)


def named_device(name: str) -> str:
    """What `auto` stands for, if a plan or `LMLANG_DEVICE` decides it. Any other name stays."""
    if name != "auto":
        return name
    return PLANNED.get() or os.environ.get("LMLANG_DEVICE") or name


def is_surely_cpu(name: str) -> bool:
    """Whether a `--device` can only mean the CPU. If not, torch must be asked."""
    name = named_device(name)
    return name == "cpu" or (name == "auto" and _torch_is_for_cpus_only())


def _torch_is_for_cpus_only() -> bool:
    # On a Mac, that build can use the GPU too.
    return sys.platform != "darwin" and metadata.version("torch").endswith("+cpu")
