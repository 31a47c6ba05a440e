"""Language identification with fastText."""

import random
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import fasttext

from lmlang.errors import LmlangError
from lmlang.languages import flores_code

_PREFIX = "__label__"


def _line(text: str) -> str:
    return " ".join(text.replace(_PREFIX, " ").replace("\0", " ").split())


class LanguageIdentifier:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._codes = {label: _code(label.removeprefix(_PREFIX)) for label in model.get_labels()}
        self.langs = sorted(set(self._codes.values()))

    @classmethod
    def load(cls, path: Path) -> "LanguageIdentifier":
        try:
            return cls(fasttext.load_model(str(path)))
        except ValueError as error:
            raise LmlangError(f"{path} is not a fastText model; check --langid") from error

    @classmethod
    def train(cls, texts: Mapping[str, Sequence[str]], seed: int) -> "LanguageIdentifier":
        """A closed-set classifier on character 1- to 4-grams. One thread keeps it reproducible."""
        lines = [f"{_PREFIX}{lang} {_line(text)}\n" for lang in texts for text in texts[lang]]
        random.Random(seed).shuffle(lines)
        epochs = min(max(100_000 // len(lines), 5), 1000)
        settings = {"minn": 1, "maxn": 4, "dim": 16, "bucket": 200_000, "lr": 1.0, "epoch": epochs}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "train.txt")
            path.write_text("".join(lines), encoding="utf-8")
            return cls(
                fasttext.train_supervised(str(path), **settings, thread=1, seed=seed, verbose=0)
            )

    def identify(self, texts: Sequence[str]) -> list[str | None]:
        labels, _ = self._model.predict([_line(text) for text in texts])
        return [self._codes[best[0]] if len(best) else None for best in labels]

    def confidence(self, texts: Sequence[str], lang: str) -> list[float]:
        """1 where `lang` is the top label, and elsewhere its probability."""
        found = self._model.predict([_line(text) for text in texts], k=-1)
        return [
            1.0
            if len(labels) and self._codes[labels[0]] == lang
            else float(sum(p for at, p in enumerate(shares) if self._codes[labels[at]] == lang))
            for labels, shares in zip(*found, strict=True)
        ]


def _code(label: str) -> str:
    """A label that is no known language stays as it is, and so matches none."""
    try:
        return flores_code({"cmn_Hani": "zho_Hans"}.get(label, label))  # GlotLID's Chinese
    except LmlangError:
        return label
