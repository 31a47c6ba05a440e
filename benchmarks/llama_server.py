"""llama.cpp's batched server with a control vector, as a peer of `steer`."""

import os
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import seconds
from tests.llama_cpp import serving

_SLOT_TOKENS = 512


def served(
    model: Path, vector: Path, prompts: Sequence[list[int]], most: int, penalty: float
) -> tuple[float, list[str]]:
    """The time that one batch takes, once the server is up, and the first line of each answer."""
    threads, slots = os.cpu_count(), len(prompts)
    options = ["--threads", threads, "--parallel", slots, "--ctx-size", slots * _SLOT_TOKENS]
    options += ["--cache-ram", 0, *os.environ.get("LLAMA_OPTIONS", "").split()]
    body = {
        "prompt": list(prompts),
        "n_predict": most,
        "stop": ["\n"],
        "samplers": ["penalties", "top_k"],
        "top_k": 1,
        "repeat_penalty": penalty,
        "repeat_last_n": _SLOT_TOKENS,
    }
    answers: list[dict[str, str]] = []
    with serving("-m", model, "--control-vector", vector, *options) as request:
        elapsed = seconds(lambda: answers.extend(request("/completion", body)))
    return elapsed, [answer["content"].strip() for answer in answers]
