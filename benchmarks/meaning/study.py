"""The inputs of the benchmark, and a cache of its outputs, since a whole run takes hours."""

import json
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import lmlang

SMALL, LARGE = "HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# The prompt's language and the answer's. The method was designed on fra to spa and spa to deu.
PAIRS = (
    ("deu_Latn", "fra_Latn"),
    ("spa_Latn", "ita_Latn"),
    ("fra_Latn", "por_Latn"),
    ("ita_Latn", "deu_Latn"),
)
ENGLISH = "eng_Latn"
LANGS = sorted({ENGLISH, *(lang for pair in PAIRS for lang in pair)})
SENTENCES, MOST_WORDS = 200, 20
VECTOR_SENTENCES = 20


@dataclass
class Study:
    """Where the benchmark's files are.

    Attributes:
        data: Holds the folders flores200, ntrex, ntrex-headlines and lcb.
        langid: fastText's lid.176, which judges the language and which calibration never sees.
        folder: Where the stores and the outputs are kept.
    """

    data: Path
    langid: Path
    folder: Path

    @property
    def store(self) -> Path:
        return self.folder / "store"

    def cached(self, name: str, make: Callable[[], Any]) -> Any:
        file = self.folder / "results" / f"{name}.json"
        if not file.exists():
            result = make()
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(result))
        return json.loads(file.read_text())

    def ntrex(self, name: str) -> list[str]:
        return (self.data / "ntrex" / name).read_text().split("\n")[:-1]

    @cached_property
    def test_lines(self) -> list[int]:
        """A seeded sample of NTREX's shorter sentences."""
        lengths = [len(line.split()) for line in self.ntrex(f"{ENGLISH}.txt")]
        short = [at for at, words in enumerate(lengths) if 5 <= words <= MOST_WORDS]
        return sorted(random.Random(0).sample(short, SENTENCES))

    @cached_property
    def text(self) -> Path:
        """A corpus whose train split is FLORES dev, and whose test split is that sample."""
        folder = self.folder / "text"
        if not folder.exists():
            for split in ("dev", "devtest"):
                (folder / split).mkdir(parents=True)
            for lang in LANGS:
                shutil.copy(self.data / "flores200" / "dev" / f"{lang}.dev", folder / "dev")
                lines = self.ntrex(f"{lang}.txt")
                sample = "".join(f"{lines[at]}\n" for at in self.test_lines)
                (folder / "devtest" / f"{lang}.devtest").write_text(sample)
        return folder

    def vectors(self, model: str) -> lmlang.Artifacts:
        corpus = lmlang.corpus(self.text, store=self.store)
        acts = lmlang.cache_acts(corpus, model=model, rows=VECTOR_SENTENCES, lazy=True)
        return lmlang.langvec(acts)

    @cached_property
    def headlines(self) -> lmlang.Artifacts:
        """NTREX's articles, with their translated headlines as summaries."""
        file = self.data / "ntrex-headlines" / "headlines.jsonl"
        return lmlang.corpus(file, holdout=0.5, store=self.store)
