"""A judge of language that asks a fastText model, such as NLLB's, as the steering paper does."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import fasttext

from lmlang.errors import LmlangError
from lmlang.languages import base_code, flores_code
from lmlang.metrics.base import UNDETERMINED
from lmlang.metrics.builtin_judge import BuiltinJudge
from lmlang.metrics.scripts import is_in_script

_PREFIX = "__label__"


def _line(text: str) -> str:
    """fastText reads one line, and would take a word with its prefix for a label."""
    return " ".join(text.replace(_PREFIX, " ").replace("\0", " ").split())


def _without_all_capitals(text: str) -> str:
    """These models saw little text in capitals, and take it for another language."""
    cases = [unicodedata.category(character) for character in text]
    return text.lower() if cases.count("Lu") > cases.count("Ll") else text


class LanguageIdentifier:
    """Judges by a fastText model's top label, for text that is in the right script."""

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

    def label_for(self, lang: str) -> str:
        """A variety that the model does not have is judged as its language."""
        return lang if lang in self.langs else base_code(lang) or lang

    def top_labels(self, texts: Sequence[str], above: float = 0.0) -> list[str]:
        """The model's own answers, with no check on them but that their probability is `above`."""
        labels, shares = self._model.predict([_line(text) for text in texts])
        return [
            self._codes[best[0]] if len(best) and share[0] > above else UNDETERMINED
            for best, share in zip(labels, shares, strict=True)
        ]

    def identify(self, texts: Sequence[str], wanted: str) -> list[str]:
        labels = self.top_labels([_without_all_capitals(text) for text in texts])
        return [self._check(*pair, wanted) for pair in zip(texts, labels, strict=True)]

    @cached_property
    def _second_opinion(self) -> BuiltinJudge:
        return BuiltinJudge()

    def _check(self, text: str, label: str, wanted: str) -> str:
        """The text's language, given the model's label for it."""
        if label == self.label_for(wanted):
            return wanted if is_in_script(text, wanted) else UNDETERMINED
        # NLLB's model often takes short Chinese for Cantonese, Japanese or Korean.
        may_be_chinese = wanted.startswith("zho_") and is_in_script(text, wanted)
        if may_be_chinese and self._second_opinion.identify([text], wanted) == [wanted]:
            return wanted
        return label

    def confidence(self, texts: Sequence[str], lang: str) -> list[float]:
        rankings = self._model.predict([_line(_without_all_capitals(text)) for text in texts], k=-1)
        own, confidences = self.label_for(lang), []
        for found, labels, shares in zip(self.identify(texts, lang), *rankings, strict=True):
            if found in (lang, UNDETERMINED):
                confidences.append(float(found == lang))
            else:
                pairs = zip(labels, shares, strict=True)
                own_shares = [share for label, share in pairs if self._codes[label] == own]
                confidences.append(float(sum(own_shares)))
        return confidences


def _code(label: str) -> str:
    """A label that is no known language stays as it is, and so matches none."""
    try:
        return flores_code({"cmn_Hani": "zho_Hans"}.get(label, label))  # GlotLID's Chinese
    except LmlangError:
        return label
