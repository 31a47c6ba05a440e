"""llama.cpp's batched server with a control vector, as a peer of `steer`."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.common import seconds
from tests.llama_cpp import serving

_SLOT_TOKENS = 256
# Of the four ways to set these two options, the other two were far slower.
SETTINGS = (("--flash-attn", "off"), ("--flash-attn", "on", "--kv-unified"))


def served(
    model: Path,
    vector: Path,
    prompts: Sequence[list[int]],
    most: int,
    penalty: float,
    setting: Sequence[str],
) -> tuple[float, list[str]]:
    """The time that one batch takes, once the server is up, and the first line of each answer."""
    threads, slots = os.cpu_count(), len(prompts)
    options = ["--threads", threads, "--parallel", slots, "--ctx-size", slots * _SLOT_TOKENS]
    options += ["--cache-ram", 0, *setting]
    body = {
        "n_predict": most,
        "stop": ["\n"],
        "samplers": ["penalties", "top_k"],
        "top_k": 1,
        "repeat_penalty": penalty,
        "repeat_last_n": _SLOT_TOKENS,
    }
    answers: list[Any] = []
    with serving("-m", model, "--control-vector", vector, *options) as request:

        def answer(prompt: list[int]) -> Any:
            return request("/completion", body | {"prompt": prompt})

        with ThreadPoolExecutor(slots) as clients:
            elapsed = seconds(lambda: answers.extend(clients.map(answer, prompts)))
    # Each prompt is a request of its own, so that one that the server fails loses no other.
    if errors := [one["error"] for one in answers if "error" in one]:
        print(f"llama.cpp failed {len(errors)} of {slots} requests, as in {errors[0]!r:.150}")
    return elapsed, [one.get("content", "").strip() for one in answers]
