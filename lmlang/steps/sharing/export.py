"""Writes suites as folders in sae-lens's format, written without importing sae-lens."""

import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lmlang.artifacts.facts import SaeFacts
from lmlang.console import note
from lmlang.digests import file_digest
from lmlang.errors import LmlangError
from lmlang.models.locate import ModelRef
from lmlang.steps.sharing.record import (
    CONFIG,
    CURVE,
    RECORD,
    WEIGHTS,
    ExportRecord,
    RecordedFacts,
    origin_of,
    public_model_name,
)
from lmlang.steps.sharing.sites import hook_names
from lmlang.steps.sharing.staging import new_folder
from lmlang.store import Artifact
from lmlang.store.tables import LABELS

_LENS_FORMAT = "6.0.0"  # without a version, sae-lens drops the metadata


def suites_by_folder(suites: Sequence[Artifact], command: str) -> dict[str, Artifact]:
    """Each suite by its sub-folder, as in `NAME/`. A lone suite has none, so its key is empty.

    Sub-folders are named after the suites, or after their ids if two have the same name.
    """
    if not suites:
        raise LmlangError(f"{command} needs an input of kind sae; give its id or name")
    if len(suites) == 1:
        return {"": suites[0]}
    named = {f"{SaeFacts.of(suite).suite}/": suite for suite in suites}
    return named if len(named) == len(suites) else {f"{suite.id}/": suite for suite in suites}


def export(artifacts: Sequence[Artifact], directory: Path) -> Path:
    """Writes the suites into a new or empty folder. A failure leaves nothing there."""
    suites = suites_by_folder(artifacts, "export")
    with new_folder(directory) as staged:
        write_suites(suites, staged, keep_paths=True)
    note(f"export: {', '.join(suite.id for suite in suites.values())} to {directory}")
    return directory.expanduser()


def write_suites(suites: dict[str, Artifact], root: Path, keep_paths: bool) -> None:
    """Without `keep_paths`, a model in a folder is named without its path on this machine."""
    for folder, suite in suites.items():
        ref = SaeFacts.of(suite).ref
        _write_suite(suite, root / folder, ref.name if keep_paths else public_model_name(ref))


def _write_suite(suite: Artifact, root: Path, model_name: str) -> None:
    from safetensors.torch import save

    from lmlang.sae.files import layer_file, load_sae
    from lmlang.steps.sharing.convert import to_lens

    facts, origin = SaeFacts.of(suite), origin_of(suite)
    model_class, hooks = hook_names(facts)
    metadata = {
        "sae_lens_version": _LENS_FORMAT,
        "sae_lens_training_version": None,
        "model_name": model_name,
        "model_class_name": model_class,
        "context_size": facts.context,
        **_prepend_bos(facts.ref),
    }
    recorded = {key: value for key, value in suite.facts.items() if key not in ("sae", "layers")}
    for layer in facts.layers:
        source, folder = layer_file(suite.path, layer), root / f"layer_{layer}"
        suite.require_whole(read=True, only=source.name)
        cfg, tensors = to_lens(load_sae(source))
        cfg["metadata"] = metadata | {"hook_name": hooks[layer]}
        folder.mkdir(parents=True)
        # safetensors' save_file would make a file that only its owner can read.
        (folder / WEIGHTS).write_bytes(save(tensors))
        (folder / CONFIG).write_text(json.dumps(cfg, indent=1) + "\n", encoding="utf-8")
        pq.write_table(_layer_rows(suite, "training", layer), folder / CURVE, compression="zstd")
        record = ExportRecord(
            layer=layer,
            facts=RecordedFacts.model_validate(recorded | {"model": model_name}),
            local_model=facts.ref.local,
            measured=suite.measured,
            origin=origin,
            tables={"sae_stats": _layer_rows(suite, "sae_stats", layer).to_pylist()},
            sha256={file: file_digest(folder / file) for file in (CONFIG, WEIGHTS, CURVE)},
        )
        (folder / RECORD).write_text(record.model_dump_json() + "\n", encoding="utf-8")


def _layer_rows(suite: Artifact, table: str, layer: int) -> pa.Table:
    """One layer's rows, less the columns that label the artifact, which `pull` fills in anew."""
    rows = suite.table(table, layer=layer)
    return rows.select([column for column in rows.column_names if column not in LABELS])


def _prepend_bos(ref: ModelRef) -> dict[str, bool]:
    """cfg.json's entry for whether text starts with a BOS token, if the tokenizer is at hand."""
    from lmlang.models.load import load_tokenizer

    try:
        return {"prepend_bos": bool(load_tokenizer(ref).prefix)}
    except LmlangError as error:
        note(f"prepend_bos is left out of cfg.json, for want of the tokenizer: {error}", "yellow")
        return {}
