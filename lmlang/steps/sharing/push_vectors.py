"""Writes the files that `push` uploads for vectors, or for a calibration and its vectors."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from lmlang.artifacts.calibration import CORRECTIONS_FILE, Calibration, CalibrationFacts
from lmlang.artifacts.checks import require_intervenable
from lmlang.artifacts.facts import LangvecFacts
from lmlang.artifacts.means import MEANS_FILE
from lmlang.artifacts.vectors import Vectors
from lmlang.digests import read_digest
from lmlang.errors import LmlangError, listing
from lmlang.steps.sharing.record import public_model_name
from lmlang.steps.sharing.vector_record import (
    VECTOR_FILES,
    VECTOR_RECORD,
    RecordedCalibration,
    RecordedVectors,
    Trial,
    VectorFacts,
    VectorRecord,
)
from lmlang.steps.steer.calibrate import Calibrate
from lmlang.steps.vectors.tables import CORRELATIONS, LANGVECS
from lmlang.store import Artifact
from lmlang.store.tables import LABELS


def source_and_scores(artifacts: Sequence[Artifact]) -> tuple[Artifact, list[Artifact]]:
    """The one langvec or calibration that is pushed, and the scores that came with it."""
    included = {one.inputs["langvec"] for one in artifacts if one.kind == "calibration"}
    sources = [one for one in artifacts if one.kind != "scores" and one.id not in included]
    if len(sources) > 1:
        raise LmlangError(
            "a langvec or a calibration is pushed by itself, or with its scores; "
            f"give one of {listing(one.id for one in sources)}"
        )
    return sources[0], [one for one in artifacts if one.kind == "scores"]


def write_vectors(source: Artifact, folder: Path) -> VectorRecord:
    """Writes all but the card. No path, prompt, output or text of a corpus is among it."""
    require_intervenable(source, "steering", "generates text")
    calibration = Calibration(source) if source.kind == "calibration" else None
    record = VectorRecord(
        vectors=_write_langvec(calibration.vectors if calibration else Vectors(source), folder),
        calibration=_write_calibration(calibration, folder) if calibration else None,
    )
    (folder / VECTOR_RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
    return record


def _write_langvec(vectors: Vectors, folder: Path) -> RecordedVectors:
    facts = LangvecFacts.of(vectors)
    if facts.from_file:
        raise LmlangError(
            f"{vectors.id} was pulled from a single file; share that file, with `hf upload`"
        )
    vectors.require_whole(read=True)
    shutil.copyfile(vectors.path / MEANS_FILE, folder / MEANS_FILE)
    for table in (LANGVECS, CORRELATIONS):
        # The labels are left out, since that of a model in a folder is its path.
        columns = [column for column in table.columns if column not in LABELS]
        pq.write_table(vectors.table(table.name, columns), folder / f"{table.name}.parquet")
    corpus = vectors.store.recall(vectors.corpus_id or "")
    return RecordedVectors(
        facts=VectorFacts.model_validate(facts.stored() | {"model": public_model_name(facts.ref)}),
        local_model=facts.ref.local,
        data=(corpus or vectors).measured.get("data", []),
        sha256={name: read_digest(folder / name) for name in VECTOR_FILES},
    )


def _write_calibration(calibration: Calibration, folder: Path) -> RecordedCalibration:
    calibration.require_whole(read=True)
    step, measured, sha256 = Calibrate.build(calibration.options), calibration.measured, {}
    if CORRECTIONS_FILE in calibration.files:
        copy = shutil.copyfile(calibration.path / CORRECTIONS_FILE, folder / CORRECTIONS_FILE)
        sha256[CORRECTIONS_FILE] = read_digest(copy)
    # The result of select-layers is not pushed, so the layers that it gave are spelt out.
    layers = step.given_layers(calibration)
    spelt_out = {"layers": layers or None, "at_once": step.at_once and len(layers) > 1}
    return RecordedCalibration(
        options=step.params() | spelt_out,
        pairs=calibration.pairs,
        calibrated=measured.get("calibrated", CalibrationFacts.of(calibration).calibrated),
        chat=measured.get("chat", step.chat),
        own_prompts=measured.get("own_prompts", bool(step.prompt_file)),
        own_system=measured.get("own_system", bool(step.system)),
        trials=[_trial(row) for row in calibration.trials],
        sha256=sha256,
    )


def _trial(row: dict[str, Any]) -> Trial:
    filled = {column: value for column, value in row.items() if value is not None}
    return Trial.model_validate({"layer": None} | filled)
