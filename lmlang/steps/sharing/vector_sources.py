"""Where vectors are pulled from: what `push` uploaded, or a single file. All of it is checked."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors.numpy import load_file, save_file

from lmlang.artifacts.calibration import CORRECTIONS_FILE, correction_key
from lmlang.artifacts.means import MEANS_FILE, LayerMeans
from lmlang.digests import digest_of, file_digest
from lmlang.errors import LmlangError
from lmlang.hub import hub_file
from lmlang.models.folders import require_content
from lmlang.models.locate import ModelRef
from lmlang.steps.sharing.match import recorded_model
from lmlang.steps.sharing.record import read_json
from lmlang.steps.sharing.sources import read_errors
from lmlang.steps.sharing.vector_record import VECTOR_RECORD, RecordedCalibration, VectorRecord
from lmlang.steps.vectors.tables import CORRELATIONS, LANGVECS
from lmlang.store import Draft
from lmlang.store.tables import Table

if TYPE_CHECKING:
    import pyarrow as pa

_REMEDY = "push it again, or ask its author to"


class VectorSource(ABC):
    """Vectors that can become a langvec, with the calibration that they may have.

    Attributes:
        name: What the user called it.
        revision: The commit that is read, or None for a source on this machine.
        ref: The model.
        calibration: How they are to be used, if the source says.
    """

    name: str
    revision: str | None
    ref: ModelRef
    calibration: RecordedCalibration | None

    @abstractmethod
    def identity(self) -> str:
        """A hash of the vectors and of all that is recorded about them."""

    @abstractmethod
    def facts(self, id_: str) -> dict[str, Any]:
        """The langvec's facts, less those that the model gives."""

    @abstractmethod
    def write_vectors(self, draft: Draft) -> None:
        """Writes the langvec's means and tables."""

    def write_corrections(self, draft: Draft) -> None:  # noqa: B027
        """Writes what refining added to the calibration's vectors, if anything."""


def model_shape(ref: ModelRef) -> tuple[int, int]:
    """A model's number of layers, and its width."""
    from lmlang.models.load import load_config

    config = load_config(ref).get_text_config()
    return config.num_hidden_layers, config.hidden_size


class PushedVectors(VectorSource):
    """A repository that `push` made, or a copy of it in a folder.

    Args:
        name: What the user called it.
        folder: Where its record is. The other files of a repository are fetched when they are read.
        revision: The repository's commit, or None for a folder.
        model: What `--model` says.
    """

    def __init__(self, name: str, folder: Path, revision: str | None, model: str | None) -> None:
        self.name, self.folder, self.revision = name, folder, revision
        record = read_json(VectorRecord, folder / VECTOR_RECORD)
        self.vectors, self.calibration = record.vectors, record.calibration
        facts = self.vectors.facts
        recorded = ModelRef(facts.model, facts.revision)
        self.ref = recorded_model(name, recorded, self.vectors.local_model, model)
        depth, self.width = model_shape(self.ref)
        if facts.layers[-1] >= depth:
            raise LmlangError(
                f"{name} has layer {facts.layers[-1]}, and its model has only {depth}; {_REMEDY}"
            )

    def identity(self) -> str:
        return digest_of(self.vectors.model_dump(mode="json"))

    def facts(self, id_: str) -> dict[str, Any]:
        return self.vectors.facts.model_dump()

    def write_vectors(self, draft: Draft) -> None:
        facts = self.vectors.facts
        stored, means = self._arrays(MEANS_FILE, self.vectors.sha256), {}
        for layer in facts.layers:
            for field in fields(LayerMeans):
                key = f"{layer}.{field.name}"
                means[key] = self._checked(stored, key, self._shape_of(field.name))
            if (means[f"{layer}.weights"] <= 0).any() or means[f"{layer}.norm"] <= 0:
                raise self._unfit(f"at layer {layer}, a weight or the norm is not positive")
        save_file(means, draft.path / MEANS_FILE)
        for table, rows_per_lang in ((LANGVECS, 1), (CORRELATIONS, len(facts.langs))):
            with read_errors(f"{table.name}.parquet of {self.name}", _REMEDY):
                draft.write(table.name, self._table(table, rows_per_lang))
        draft.measured["data"] = self.vectors.data

    def _shape_of(self, field: str) -> tuple[int | None, ...]:
        """The shape of a field of `LayerMeans`. None is any length."""
        langs = len(self.vectors.facts.langs)
        shapes: dict[str, tuple[int | None, ...]] = {
            "own": (langs, None if self.vectors.facts.sae else self.width),
            "weights": (langs,),
            "norm": (1,),
            "resampled": (None,),
        }
        return shapes.get(field, (langs, self.width))

    def write_corrections(self, draft: Draft) -> None:
        assert self.calibration
        keys = [
            correction_key(trial.steer_lang, trial.matched, layer)
            for trial in self.calibration.trials
            if trial.chosen and trial.refined
            for layer in trial.layers
        ]
        if keys:
            stored = self._arrays(CORRECTIONS_FILE, self.calibration.sha256)
            checked = {key: self._checked(stored, key, (self.width,)) for key in keys}
            corrections = {key: array.astype(np.float32) for key, array in checked.items()}
            save_file(corrections, draft.path / CORRECTIONS_FILE)

    def _file(self, name: str, sha256: Mapping[str, str]) -> Path:
        path = hub_file(self.name, name, self.revision) if self.revision else self.folder / name
        require_content(path)
        if file_digest(path) != sha256.get(name):
            raise LmlangError(f"{name} of {self.name} has changed since it was pushed; {_REMEDY}")
        return path

    def _arrays(self, name: str, sha256: Mapping[str, str]) -> dict[str, np.ndarray]:
        with read_errors(f"{name} of {self.name}", _REMEDY):
            return load_file(self._file(name, sha256))

    def _checked(
        self, arrays: Mapping[str, np.ndarray], key: str, shape: tuple[int | None, ...]
    ) -> np.ndarray:
        if (array := arrays.get(key)) is None:
            raise self._unfit(f"it has no array {key}")
        sizes = zip(array.shape, shape, strict=False)
        if array.ndim != len(shape) or any(wanted not in (None, size) for size, wanted in sizes):
            raise self._unfit(f"{key} has the shape {array.shape}, which does not fit its model")
        if array.dtype.kind != "f" or not np.isfinite(array).all():
            raise self._unfit(f"{key} is not all finite floats")
        return array

    def _table(self, table: Table, rows_per_lang: int) -> pa.Table:
        """A table whose rows are in the order that its readers rely on: by layer, then language."""
        import pyarrow.parquet as pq

        facts = self.vectors.facts
        expected = {
            "layer": np.repeat(facts.layers, len(facts.langs) * rows_per_lang).tolist(),
            "lang": np.repeat(facts.langs, rows_per_lang).tolist() * len(facts.layers),
        }
        if "other_lang" in table.columns:
            expected["other_lang"] = facts.langs * len(facts.langs) * len(facts.layers)
        path = self._file(f"{table.name}.parquet", self.vectors.sha256)
        # The count comes first, since a small file can hold more rows than fit in memory.
        if pq.read_metadata(path).num_rows == len(expected["layer"]):
            rows = pq.read_table(path)
            if "correlation" in table.columns and not np.isfinite(rows["correlation"]).all():
                raise self._unfit("a correlation is not finite")
            if rows.select(list(expected)).to_pydict() == expected:
                return rows
        raise self._unfit(f"its table {table.name} is for other layers or languages")

    def _unfit(self, problem: str) -> LmlangError:
        return LmlangError(f"{self.name} cannot be used, as {problem}; {_REMEDY}")
