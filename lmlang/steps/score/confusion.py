"""The work of `lpr` and `wpr`: which outputs count, which pass, and where the others fail."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lmlang.metrics.base import Judge, mean_percentage, with_counts
from lmlang.metrics.confusion import LEAST_PROBABILITY, Lpr, Wpr, english_words, judged_lines
from lmlang.metrics.langid import LanguageIdentifier
from lmlang.steps.score.pooling import NORMALISATION, NOT_COVERED, OutputStatistics


class Confusions:
    """The wrong lines and English words in some outputs, all of which should be in one language."""

    def __init__(self, metrics: Sequence[Lpr], outputs: Sequence[str], lang: str) -> None:
        self._metrics, self._outputs, self._lang = metrics, outputs, lang
        self._lines = {output: list(judged_lines(output, lang)) for output in set(outputs)}
        texts = list({line.bare for lines in self._lines.values() for line in lines})
        found = _line_languages(metrics[0].judge, texts, lang)
        self._detected = dict(zip(texts, found, strict=True))
        self._checks_words = any(isinstance(one, Wpr) and one.covers(lang) for one in metrics)
        self._faults = {output: list(self._faults_in(output)) for output in self._lines}

    def statistics(self) -> Iterator[OutputStatistics]:
        """Each metric's hits, and the outputs that count towards it."""
        has_lines = np.array([bool(self._lines[output]) for output in self._outputs])
        lines_pass = has_lines & [not self._has_wrong_line(output) for output in self._outputs]
        words_pass = np.array([not self._faults[output] for output in self._outputs])
        for metric in self._metrics:
            covered = metric.covers(self._lang)
            if isinstance(metric, Wpr):
                hits, counted = words_pass, lines_pass & covered
            else:
                hits, counted = lines_pass, has_lines
            signature = f"{metric.signature}|{_judge_signature(metric)}{NORMALISATION}"
            signature += "" if covered else NOT_COVERED
            yield OutputStatistics(
                metric.name, "all", signature, mean_percentage, with_counts(hits), counted
            )

    def faults(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """For each line at fault, its output's place, and its own columns of `confusions`."""
        for at, output in enumerate(self._outputs):
            for fault in self._faults[output]:
                yield at, fault

    def _has_wrong_line(self, output: str) -> bool:
        return any(self._detected[line.bare] != self._lang for line in self._lines[output])

    def _faults_in(self, output: str) -> Iterator[dict[str, Any]]:
        checks_words = self._checks_words and not self._has_wrong_line(output)
        for line in self._lines[output]:
            detected = self._detected[line.bare]
            english = english_words(line) if checks_words else []
            if english or detected != self._lang:
                yield {
                    "metric": "wpr" if english else "lpr",
                    "line_number": line.number,
                    "detected_lang": detected,
                    "english_words": " ".join(english) or None,
                    "line": line.written,
                }


def _line_languages(judge: Judge, lines: list[str], lang: str) -> list[str]:
    """A fastText model is asked as the Benchmark asks it, without lmlang's check of the script."""
    if not isinstance(judge, LanguageIdentifier):
        return judge.identify(lines, lang)
    wanted = judge.label_for(lang)
    labels = judge.top_labels(lines, above=LEAST_PROBABILITY)
    return [lang if label == wanted else label for label in labels]


def _judge_signature(metric: Lpr) -> str:
    if isinstance(metric.judge, LanguageIdentifier):
        return f"{metric.judge_signature.removesuffix('|script')}|p>{LEAST_PROBABILITY}"
    return metric.judge_signature
