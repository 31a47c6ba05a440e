"""The pass rates of the Language Confusion Benchmark (Marchisio et al., 2024), by line and word."""

import re
import string
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from lmlang.languages import base_code, script_of
from lmlang.metrics.base import Metric

FEWEST_WORDS = 5  # a shorter line says too little of its language, and is not judged
LEAST_PROBABILITY = 0.3  # a fastText model's top label counts only above this
_SHORTEST_ENGLISH_WORD = 4
_WITHOUT_PUNCTUATION = str.maketrans("—", " ", string.punctuation + "،")
_NEXT_QUESTION = re.compile(r"[\r\n]Q:")  # a base model goes on to ask itself another
_CHINESE = ("Hans", "Hant")
_UNSPACED = (*_CHINESE, "Jpan", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")
_WPR_LANGS = ("arb_Arab", "hin_Deva", "jpn_Jpan", "kor_Hang", "rus_Cyrl", "zho_Hans", "zho_Hant")


class Lpr(Metric):
    """The line pass rate: of the outputs with a line long enough, the share with no wrong line.

    `score` works this one out itself, since it also lists the wrong lines.
    """

    name = "lpr"
    needs_references = False
    needs_judge = True

    @classmethod
    def release(cls) -> str:
        return f"{super().release()}|icu4py:{version('icu4py')}"


class Wpr(Lpr):
    """The word pass rate: of the outputs with no wrong line, the share with no English word."""

    name = "wpr"

    def covers(self, lang: str) -> bool:
        return base_code(lang) in _WPR_LANGS

    @classmethod
    def release(cls) -> str:
        return f"{super().release()}|pyspellchecker:{version('pyspellchecker')}"


class Line(NamedTuple):
    """A line of an output: its number from 1, as it was written, and without its punctuation."""

    number: int
    written: str
    bare: str
    words: list[str]


def judged_lines(output: str, lang: str) -> Iterator[Line]:
    """The lines of an output that are long enough to judge. It should be in `lang`."""
    answer = _NEXT_QUESTION.split(output, maxsplit=1)[0].strip()
    for number, written in enumerate(answer.splitlines(), 1):
        bare = written.translate(_WITHOUT_PUNCTUATION)
        if len(words := _words(bare, script_of(lang))) >= FEWEST_WORDS:
            yield Line(number, written, bare, words)


def english_words(line: Line) -> list[str]:
    """Only words in lower case count, which lets names and acronyms through."""
    return [word for word in dict.fromkeys(line.words) if word in _english_dictionary()]


def _words(line: str, script: str | None) -> list[str]:
    if script not in _UNSPACED:
        return line.split()
    from icu4py.breakers import WordBreaker

    segments = WordBreaker(line, "und")
    # The Benchmark's segmenter for Chinese counts a space as a word, unlike that for Japanese.
    return [segment for segment in segments if script in _CHINESE or not segment.isspace()]


@cache
def _english_dictionary() -> frozenset[str]:
    from spellchecker import SpellChecker

    words = SpellChecker(language="en").word_frequency.words()
    return frozenset(word for word in words if len(word) >= _SHORTEST_ENGLISH_WORD)
