"""Reads a llama.cpp control vector, or a .safetensors file from `export`, for `pull`."""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, Json, ValidationError

from lmlang.artifacts.export_limits import LLAMA_CPP_FAMILIES
from lmlang.artifacts.means import LayerMeans, save_means
from lmlang.artifacts.steering import Method, Where
from lmlang.artifacts.vectors import REST
from lmlang.console import note
from lmlang.digests import digest_of, file_digest
from lmlang.errors import LmlangError
from lmlang.hub import spelled_as_hub_name
from lmlang.languages import ENGLISH
from lmlang.models.folders import require_content
from lmlang.models.locate import ModelRef, locate_model
from lmlang.steps.sharing.match import recorded_model
from lmlang.steps.sharing.sources import read_errors
from lmlang.steps.sharing.vector_record import Label, Line, RecordedCalibration, Trial
from lmlang.steps.sharing.vector_sources import VectorSource, model_shape
from lmlang.store import Draft

# A vector for each layer of the largest models takes about 8 MB. A larger file is a model.
_MOST_BYTES = 64 * 2**20
_DIRECTION = re.compile(r"direction\.(0|[1-9][0-9]{0,8})")
_BLOCK = re.compile(r".+\.(0|[1-9][0-9]{0,8})")
Arrays = dict[int, np.ndarray]  # by layer


class Header(BaseModel):
    """What `export` records beside the vectors. See `vector_files.header`."""

    model: Line
    revision: str = Field(pattern=r"^[0-9a-f+]+$")
    prepend_bos: Json[bool] | None = None
    to: Label
    origin: Literal["rest"] | Label = Field(alias="from")
    positions: Where
    scale_by_norm: Json[bool]
    asks: Json[bool]


class VectorFile(VectorSource):
    """Finished vectors, which are all added at once. The arguments are the options of `pull`.

    They become a langvec in which the target's mean is the vector and the origin's is zero, and a
    calibration that has this one method, and that searched for nothing.
    """

    def __init__(
        self,
        name: str,
        path: Path,
        revision: str | None,
        model: str | None,
        to: str | None,
        from_: str | None,
        strength: float,
    ) -> None:
        self.name, self.revision = name, revision
        is_gguf = path.suffix.lower() == ".gguf"
        arrays, metadata = _read(name, path, is_gguf)
        self.digest = file_digest(path)
        if "model" in metadata:
            self.header = self._own_header(metadata, to, from_)
            recorded = ModelRef(self.header.model, self.header.revision)
            self.ref = recorded_model(name, recorded, not spelled_as_hub_name(recorded.name), model)
        elif not is_gguf:
            raise LmlangError(f"{name} is not from `lmlang export`; give one that is, or a .gguf")
        elif not model or not to:
            raise LmlangError(f"{name} names no model and no language; give --model and --to")
        else:
            self.ref = locate_model(model)
            self.header = _plain_header(self.ref, to, from_)
            _note_other_family(name, metadata.get("model_hint"), self.ref)
        if self.header.to == self.header.origin:
            raise LmlangError(f"{name} cannot lead from {self.header.to} to itself; change --from")
        self._require_fit(arrays)
        # A vector of zeros adds nothing, and some tools write one for each layer that they skip.
        self.vectors = {layer: arrays[layer] for layer in sorted(arrays) if arrays[layer].any()}
        if not self.vectors:
            raise LmlangError(f"{name} has no vector that is not zero; give another file")
        largest = max(float(np.abs(vector).max()) for vector in self.vectors.values())
        if not 0 < abs(strength) * largest <= float(np.finfo(np.float32).max):
            raise LmlangError(
                f"--strength {strength:g} makes the vector zero or infinite; give one near 1"
            )
        self.calibration = self._as_calibration(strength)

    def _own_header(self, metadata: dict[str, Any], to: str | None, from_: str | None) -> Header:
        try:
            header = Header.model_validate(metadata)
        except ValidationError as invalid:
            key = invalid.errors()[0]["loc"][0]
            raise LmlangError(f"{self.name} has no valid `{key}`; export it again") from None
        if to not in (None, header.to) or from_ not in (None, header.origin):
            raise LmlangError(
                f"{self.name} leads from {header.origin} to {header.to}; leave out --from and --to"
            )
        return header

    def _require_fit(self, arrays: Arrays) -> None:
        depth, width = model_shape(self.ref)
        remedy = "give --model the model that it was made for"
        for layer, array in arrays.items():
            if array.shape != (width,):
                raise LmlangError(
                    f"{self.name} has an array of shape {array.shape} at layer {layer}, but "
                    f"{self.ref.name} needs a vector of width {width}; {remedy}"
                )
            if layer >= depth:
                raise LmlangError(
                    f"{self.name} has a vector for layer {layer}, but the last layer of "
                    f"{self.ref.name} is {depth - 1}; {remedy}"
                )
            if not np.isfinite(array).all():
                raise LmlangError(f"{self.name} is not finite at layer {layer}; make it again")

    def _as_calibration(self, strength: float) -> RecordedCalibration:
        header, layers = self.header, list(self.vectors)
        method = Method(tuple(layers), strength, header.positions, header.asks)
        prompt_lang = ENGLISH if header.origin == REST else header.origin
        options = {
            "to": [header.to], "from_": header.origin, "prompt_langs": [prompt_lang],
            "layers": layers, "at_once": len(layers) > 1, "positions": header.positions,
            "ask": header.asks,
        }  # fmt: skip
        only = Trial(
            steer_lang=header.to, layer=method.layer, strength=strength, chosen=True,
            method=str(method), layers=layers, positions=header.positions, asks=header.asks,
        )  # fmt: skip
        pairs = [(prompt_lang, header.to)]
        return RecordedCalibration(options=options, pairs=pairs, calibrated=[], trials=[only])

    @property
    def langs(self) -> list[str]:
        return sorted({self.header.to, self.header.origin} - {REST})

    def identity(self) -> str:
        return digest_of([self.digest, self.header.to, self.header.origin])

    def facts(self, id_: str) -> dict[str, Any]:
        return {
            "prepend_bos": self.header.prepend_bos,
            "site": "resid",
            # The file's name is not in the id, so it may not be in the facts.
            "suite": f"file-{id_.removeprefix('langvec-')[:6]}",
            "sae": None,
            "sae_langs": None,
            "langs": self.langs,
            "layers": list(self.vectors),
            "per_token": self.header.scale_by_norm,
            "first_token": False,
            "basis": {},
            "from_file": True,
        }

    def write_vectors(self, draft: Draft) -> None:
        by_layer, is_target = {}, np.array([lang == self.header.to for lang in self.langs], float)
        for layer, vector in self.vectors.items():
            means, unknown_norm = np.outer(is_target, vector), np.array([np.nan])
            weights = np.ones(len(self.langs))
            by_layer[layer] = LayerMeans(means, means, means, weights, unknown_norm, np.empty(0))
        save_means(by_layer, draft.path)
        unknown = dict.fromkeys(("relative_length", "tokens", "outliers"))
        rows = [
            {"layer": layer, "lang": self.header.to, "vector": vector, **unknown}
            for layer, vector in self.vectors.items()
        ]
        draft.write("langvecs", rows)


def _plain_header(ref: ModelRef, to: str, from_: str | None) -> Header:
    """The header that stands for what llama.cpp does with any control vector."""
    origin = from_ or (REST if to == ENGLISH else ENGLISH)
    fields = {"model": ref.name, "revision": ref.revision, "to": to, "from": origin}
    return Header.model_validate(
        fields | {"positions": "all", "scale_by_norm": "false", "asks": "false"}
    )


def _note_other_family(name: str, hint: object, ref: ModelRef) -> None:
    """Tools spell families in different ways, so a hint that differs is no proof of a mistake."""
    from lmlang.models.load import load_config

    family = load_config(ref).model_type
    if hint and hint != family:
        note(f"{name} is for a {hint!r:.40} model, and {ref.name} is a {family} model", "yellow")
    if family not in LLAMA_CPP_FAMILIES:
        note(f"llama.cpp is not known to steer a {family} model as lmlang will", "yellow")


def _read(name: str, path: Path, is_gguf: bool) -> tuple[Arrays, dict[str, Any]]:
    require_content(path)
    if path.stat().st_size > _MOST_BYTES:
        raise LmlangError(
            f"{name} is over {_MOST_BYTES >> 20} MB, so it is no steering vector; "
            "give the vector's file, and the model with --model"
        )
    with read_errors(name, f"check that it is a whole {path.suffix} file"):
        return _read_gguf(name, path) if is_gguf else _read_safetensors(name, path)


def _read_gguf(name: str, path: Path) -> tuple[Arrays, dict[str, Any]]:
    """llama.cpp skips the whole file if any tensor is not an F32 `direction.N`, with N from 1."""
    from gguf import GGMLQuantizationType, GGUFReader

    file, arrays = GGUFReader(path), {}
    for tensor in file.tensors:
        if not (match := _DIRECTION.fullmatch(tensor.name)):
            raise LmlangError(
                f"{name} has the tensor {tensor.name!r:.60}, so it is no control vector; "
                "give a file whose tensors are all called direction.N"
            )
        if match[1] == "0" or tensor.tensor_type != GGMLQuantizationType.F32:
            raise LmlangError(
                f"llama.cpp would skip {name}, because of {tensor.name}; "
                "write it again with F32 vectors, from direction.1 on"
            )
        arrays[int(match[1])] = np.array(tensor.data, np.float32)
    metadata = {
        key.partition(".")[2]: field.contents()
        for key, field in file.fields.items()
        if key.startswith("lmlang.") or key == "controlvector.model_hint"
    }
    return arrays, metadata


def _read_safetensors(name: str, path: Path) -> tuple[Arrays, dict[str, Any]]:
    """`export` names each tensor after a block, as in `model.layers.10`."""
    from safetensors import safe_open

    with safe_open(path, "np") as file:
        keys = file.keys()
        layers = {int(match[1]): key for key in keys if (match := _BLOCK.fullmatch(key))}
        if len(layers) < len(keys):
            raise LmlangError(f"{name} is not from `lmlang export`; give one that is, or a .gguf")
        arrays = {layer: file.get_tensor(key).astype(np.float32) for layer, key in layers.items()}
        return arrays, file.metadata() or {}
