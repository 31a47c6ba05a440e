"""Writes steering as a llama.cpp control vector, or as a safetensors file."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from lmlang.artifacts.steering import Steering
from lmlang.models.load import load_config
from lmlang.models.locate import ModelRef
from lmlang.steps.sharing.serving import request_advice
from lmlang.steps.sharing.sites import module_names


def header(steering: Steering, ref: ModelRef) -> dict[str, Any]:
    """What every format records beside the vectors."""
    fields = {
        "model": ref.name,
        "revision": ref.revision,
        "layers": sorted(steering.vectors),
        "positions": steering.positions,
        "scale_by_norm": steering.scale_by_norm,
        "to": steering.to,
        "from": steering.origin,
        "asks": steering.asks,
    }
    if ref.prepend_bos is not None:
        fields["prepend_bos"] = ref.prepend_bos
    if steering.asks:
        fields["note"] = f"The vectors are not the whole fix. Also {request_advice(steering)}."
    return fields


def _header_as_text(steering: Steering, ref: ModelRef) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in header(steering, ref).items()
    }


def write_safetensors(steering: Steering, ref: ModelRef, path: Path) -> None:
    """Each vector is named after the module whose output gets it, as in `model.layers.10`."""
    from safetensors.torch import save

    names = module_names(ref, steering.vectors)
    # safetensors refuses tensors that share memory, as the rows of one matrix do.
    tensors = {names[layer]: vector.cpu().clone() for layer, vector in steering.vectors.items()}
    path.write_bytes(save(tensors, _header_as_text(steering, ref)))


def write_gguf(steering: Steering, ref: ModelRef, path: Path) -> None:
    """llama.cpp adds the tensor `direction.N` to the output of block N, which is layer N."""
    from gguf import GGUFWriter

    arrays = {layer: vector.cpu().numpy() for layer, vector in sorted(steering.vectors.items())}
    with closing(GGUFWriter(path, "controlvector")) as writer:
        # llama.cpp reads no metadata here. These two keys are the ones that repeng writes.
        writer.add_string("controlvector.model_hint", load_config(ref).model_type)
        writer.add_uint32("controlvector.layer_count", len(steering.vectors))
        for key, text in _header_as_text(steering, ref).items():
            writer.add_string(f"lmlang.{key}", text)
        for layer, array in arrays.items():
            writer.add_tensor(f"direction.{layer}", array)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    # gguf writes with numpy's `tofile`, which raises nothing if a full disk cuts off the end.
    written = path.read_bytes()
    if not all(array.tobytes() in written for array in arrays.values()):
        raise OSError("the disk took only part of it")
