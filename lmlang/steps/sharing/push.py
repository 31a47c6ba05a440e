"""Uploads suites, vectors or a calibration to a Hub repository, in one commit."""

import re
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    get_token,
)

from lmlang.artifacts.facts import SaeFacts
from lmlang.console import note
from lmlang.errors import LmlangError, listing
from lmlang.hub import upload_errors
from lmlang.steps.sharing.card import model_card
from lmlang.steps.sharing.export import suites_by_folder, write_suites
from lmlang.steps.sharing.push_vectors import source_and_scores, write_vectors
from lmlang.steps.sharing.record import CONFIG, CURVE, RECORD, WEIGHTS
from lmlang.steps.sharing.vector_card import held_out_scores, vector_card
from lmlang.steps.sharing.vector_record import PUSHED_FILES, VECTOR_RECORD
from lmlang.store import Artifact

CARD = "README.md"
# What the Hub takes in one commit. It keeps weights and Parquet files apart, as large files.
_MOST_PLAIN_BYTES, _MOST_LARGE_FILES = 10**9, 25_000
_BASE64_GROWTH = 4 / 3  # plain files are sent as base64


def push(artifacts: Sequence[Artifact], repo: str, public: bool) -> str:
    """Uploads the artifacts with a model card, and returns the repository's address."""
    kinds = {artifact.kind for artifact in artifacts}
    has_vectors = bool(kinds & {"langvec", "calibration"})
    if not has_vectors and (wrong := [one.id for one in artifacts if one.kind != "sae"]):
        raise LmlangError(
            f"push takes sae, langvec or calibration, not {wrong[0]} alone; `lmlang ls` lists them"
        )
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo, re.ASCII):
        raise LmlangError(f"'{repo}' is no name for a repository; write OWNER/NAME")
    if not (token := get_token()):
        raise LmlangError("push needs a Hugging Face token; run `hf auth login`, or set HF_TOKEN")
    api = HfApi(token=token)
    with tempfile.TemporaryDirectory(prefix="lmlang-") as temporary:
        staged = Path(temporary)
        card, names = (_stage_vectors if has_vectors else _stage_suites)(artifacts, repo, staged)
        (staged / CARD).write_text(card, encoding="utf-8")
        files = {
            path.relative_to(staged).as_posix(): path
            for path in sorted(staged.rglob("*"))
            if path.is_file()
        }
        _require_one_commit(files)
        with upload_errors(repo, token):
            _commit(api, repo, public, files, f"Upload {names} with lmlang")
    ids = ", ".join(artifact.id for artifact in artifacts)
    note(f"push: {ids} to {repo}, which is {'public' if public else 'private'}")
    return f"{api.endpoint}/{repo}"


def _stage_suites(artifacts: Sequence[Artifact], repo: str, staged: Path) -> tuple[str, str]:
    """Writes the files. Returns the card, and what the commit's message calls them."""
    suites = suites_by_folder(artifacts, "push")
    write_suites(suites, staged, keep_paths=False)
    names = listing((SaeFacts.of(suite).suite for suite in suites.values()), 8)
    return model_card(suites, repo), names


def _stage_vectors(artifacts: Sequence[Artifact], repo: str, staged: Path) -> tuple[str, str]:
    """The same for a langvec or a calibration, with any scores for its card."""
    source, given = source_and_scores(artifacts)
    record, scores = write_vectors(source, staged), held_out_scores(source, given)
    if scores:
        note(f"the card has the figures of {listing((one.id for one in scores), 8)}")
    else:
        note(f"the card says that {source.id} is unmeasured; run steer and score first", "yellow")
    return vector_card(record, scores, repo), source.id


def _require_one_commit(files: dict[str, Path]) -> None:
    plain = [path for path in files.values() if path.suffix not in (".safetensors", ".parquet")]
    plain_bytes = _BASE64_GROWTH * sum(path.stat().st_size for path in plain)
    if plain_bytes > _MOST_PLAIN_BYTES or len(files) - len(plain) > _MOST_LARGE_FILES:
        raise LmlangError(
            f"these {len(files):,} files are more than the Hub takes in one commit; "
            "push fewer suites to each repository"
        )


def _commit(api: HfApi, repo: str, public: bool, files: dict[str, Path], message: str) -> None:
    api.create_repo(repo, private=not public, exist_ok=True)
    info = api.model_info(repo)
    if bool(info.private) == public:
        state, flag = ("private", "leave out") if info.private else ("public", "add")
        raise LmlangError(
            f"{repo} already exists and is {state}; {flag} --public, or change that on the Hub"
        )
    present = {file.rfilename for file in info.siblings or ()}
    _require_same_kind(repo, present, set(files))
    stale = _stale_files(repo, present, set(files))
    operations: list[CommitOperation] = [CommitOperationDelete(path) for path in stale]
    operations += [CommitOperationAdd(name, path) for name, path in files.items()]
    with warnings.catch_warnings():
        # The client takes any Parquet file for a data set that is going to the wrong place.
        warnings.filterwarnings("ignore", "It seems that you are about to commit a data file")
        api.create_commit(repo, operations, commit_message=message, parent_commit=info.sha)
    if stale:
        note(f"an earlier push was replaced; it stays at revision {info.sha}")


def _require_same_kind(repo: str, present: set[str], uploaded: set[str]) -> None:
    """Vectors that were built through SAEs must not replace those SAEs, nor the other way round."""
    other, record = ("SAEs", RECORD) if VECTOR_RECORD in uploaded else ("vectors", VECTOR_RECORD)
    if any(PurePosixPath(path).name == record for path in present):
        raise LmlangError(f"{repo} already holds {other}; give another repository")


def _stale_files(repo: str, present: set[str], uploaded: set[str]) -> list[str]:
    """The files of an earlier push that this one does not replace, and so must delete.

    They cannot stay, since the card describes the whole repository. A push that would overwrite
    any file that is not an earlier push's is refused.
    """
    records = [path for path in map(PurePosixPath, present) if path.name == RECORD]
    exported = (CONFIG, WEIGHTS, CURVE, RECORD)
    pushed_before = {str(record.with_name(name)) for record in records for name in exported}
    if VECTOR_RECORD in present:
        pushed_before.update(PUSHED_FILES)
    if pushed_before:
        pushed_before.add(CARD)
    if overwritten := sorted((present - pushed_before) & uploaded):
        raise LmlangError(
            f"{repo} holds {listing(overwritten, 3)}, which no push made; give another repository"
        )
    return sorted((present & pushed_before) - uploaded)
