"""What `export` tells the user about serving a steering vector."""

import shlex
from pathlib import Path

from lmlang.artifacts.export_limits import Format
from lmlang.artifacts.steering import Steering
from lmlang.corpora.prompts import Prompts
from lmlang.languages import ENGLISH
from lmlang.models.locate import ModelRef


def request_advice(steering: Steering) -> str:
    """What a server's prompts need, where the steering also asks for the language in words."""
    request = Prompts.load(None).format(None, ENGLISH, "", asked=steering.to).strip()
    return f'ask for the language in each prompt, as `steer --ask` does with "{request}"'


def how_to_serve(steering: Steering, format_: Format, ref: ModelRef, path: Path) -> list[str]:
    """Lines for the user to read. Those that are indented can be pasted into a shell."""
    lines = []
    if steering.asks:
        lines.append(f"This export alone is not the whole fix. Also {request_advice(steering)}.")
    if ref.prepend_bos is not None:
        lines.append(
            f"The vector is for text that starts {'with' if ref.prepend_bos else 'without'} a BOS "
            "token, which is not what the model's tokenizer does by itself."
        )
    if format_ == "gguf":
        return [
            *lines,
            f"Serve it with llama.cpp, where MODEL.gguf is {ref.name} as a GGUF file:",
            f"  llama-server -m MODEL.gguf --control-vector {shlex.quote(_csv_field(str(path)))}",
        ]
    if format_ == "bake":
        return [
            *lines,
            "Serve it with any server that loads MLP biases (SGLang skips Llama's), as in:",
            f"  vllm serve {shlex.quote(str(path))}",
        ]
    return [
        *lines,
        f"To serve it, load {ref.name} in transformers, copy `steered` from lmlang's "
        "docs/serving.md, and generate in Python with:",
        f"with steered(model, {str(path)!r}): model.generate(**inputs)",
    ]


def _csv_field(text: str) -> str:
    """llama.cpp reads the option as a row of CSV, so a comma would make two files of one."""
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
