"""Builds tests/format_1, a tiny store with every kind of artifact: python tests/fixture_store.py

Once format 1 is released, that store is never built again: later releases must open it as it is.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from huggingface_hub import constants
from standins import save_standin

import lmlang
from lmlang.models.locate import hub_file
from lmlang.store.names import KINDS
from lmlang.store.tables import TABLES

FIXTURE = Path(__file__).parent / "format_1"
MODEL, COMMIT = "stand-in/llama", "1" * 40


@contextmanager
def cached_model(cache: Path) -> Iterator[None]:
    """The stand-in as a Hub model that is in the cache, so that no path gets into the store."""
    repo = cache / f"models--{MODEL.replace('/', '--')}"
    save_standin("llama", repo / "snapshots" / COMMIT)
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(COMMIT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HUB_CACHE", str(cache))
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        yield
    hub_file.cache_clear()


def build(store: lmlang.Store) -> None:
    cpu = {"device": "cpu"}
    text = lmlang.corpus(
        "sample", langs="eng,zho,fra,arb", limit=40, holdout=0.3, store=store, name="text"
    )
    acts = lmlang.cache_acts(text, model=MODEL, rows=6, lazy=True, name="acts", **cpu)
    few = {"langs": "eng", "layers": 1, "rows": 2}
    lmlang.cache_acts(text, model=MODEL, **few, name="stored", **cpu)
    size = {"layers": "1,2", "width": 32, "l0": 4, "steps": 8, "batch_tokens": 64}
    saes = lmlang.train(acts, on=["eng", "zho"], **size, name="saes", **cpu)
    measures = {
        "loss": {"tokens": 100},
        "drift": {"tokens": 100, "points": 5},
        "cloze": {"limit": 3},
    }
    evidence = [
        *(lmlang.substitute(saes[0], measure=m, **more, **cpu) for m, more in measures.items()),
        lmlang.lape(acts, saes[0], layers="1,2", **cpu),
        lmlang.features(saes[0], probes="tense", top=1, example_tokens=100, **cpu),
        lmlang.compare(saes, **cpu),
    ]
    lmlang.claims(evidence, bilingual=MODEL)
    dense = lmlang.langvec(acts, name="vec", **cpu)
    lmlang.select_layers(dense)
    sweep = {"task": "translate", "to": "fra", "layers": 1, "limit": 2, "max_new_tokens": 3}
    lmlang.calibrate(dense, **sweep, **cpu)
    vectors = [dense, lmlang.langvec(acts, saes[0], layers="1,2", **cpu)]
    outputs = lmlang.steer(vectors, **sweep, strength=1, **cpu)
    scores = lmlang.score(outputs, metrics="langid", langid="train", name="scores")
    lmlang.deltas(scores)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, cached_model(Path(scratch, "cache")):
        store = lmlang.Store(Path(scratch, "store"))
        build(store)
        made = {name for found in store.artifacts() for name in (found.kind, *found.tables)}
        assert not (missing := {*KINDS, *TABLES} - made), f"build() makes no {missing}"
        shutil.rmtree(FIXTURE, ignore_errors=True)
        shutil.copytree(store.path, FIXTURE, ignore=shutil.ignore_patterns("locks", "work", ".*"))
        contents = [path.read_bytes() for path in FIXTURE.rglob("*") if path.is_file()]
        for path in (scratch, Path.home(), FIXTURE.parent):
            assert not any(f"{path}/".encode() in content for content in contents), path
    print(f"{len(contents)} files, {sum(map(len, contents)):,} bytes")


if __name__ == "__main__":
    main()
