"""The built-in judge of language, which can say that a text is in no language that it knows.

A text is in the wanted language if it passes three tests:

1. Its letters are in that language's script.
2. No other language explains its n-grams clearly better.
3. Its n-grams are typical of that language. Garbled text, and text in a language that the judge
   has never seen, can pass the second test for want of a better rival, but not this one.

A profile is a language's probabilities of n-grams. The background is the average profile of the
other languages of its script, and an n-gram's gain is its log-probability above the background's.
Typicality is a text's mean gain, as a share of the mean gain that is expected in the language.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np
from scipy.special import softmax

from lmlang.languages import base_code, script_of
from lmlang.metrics import known_languages, scripts
from lmlang.metrics.base import UNDETERMINED
from lmlang.metrics.profiles import Ngrams, normalised, pretrained

# How far a rival may lead, in log-likelihood over the square root of the text's bytes, which is
# py3langid's own scale. Regional languages and dialects, such as Wu or Egyptian Arabic, write many
# short sentences exactly as their larger neighbours do, so they must lead by more.
RIVAL_MARGIN, REGIONAL_MARGIN = 0.4, 1.5
# The log of the prior odds for a language that is expected. It matters only in a short text.
HEAD_START = 6.0
# Typicality is 1 for an average text of the language, and about 0 for a jumble of languages.
# Short texts vary more, so the least that passes is lower by the spread over √characters.
# Beyond a long sentence, texts vary by their topic and their names, and the bar rises no further.
LEAST_TYPICALITY, TYPICALITY_SPREAD, _LONG_SENTENCE = 0.6, 2.5, 150
# Two learnt languages whose profiles fit a text about equally are told apart by their spelling.
CLOSE, SPELLING_MARGIN = 1.5, 1.5
_MOST_RIVALS = 5  # of those close ones, which keeps the cost linear in the languages
_PRIOR_SPELLINGS = 2  # counts added to each character n-gram
_BUCKETS = 262_139  # a prime, for hashing character n-grams
# Text under a label of the user's own is a known language if it is this typical of that language.
SAME_LANGUAGE = 0.9
# Typicality is measured against the other languages of a script only where it has this many.
# Devanagari's few are so alike that formal Hindi is no more typical of Hindi than of the rest.
_FEWEST_NEIGHBOURS = 9


class _LearntLanguage:
    """What a corpus shows of one language."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = list(map(normalised, texts))
        self._halves = [pretrained().count_all(self._texts[start::2]) for start in (0, 1)]
        self.ngrams = Ngrams.of(self._halves[0] + self._halves[1])

    def known_label(self) -> str | None:
        """py3langid's label, if this is one of its languages under another name."""
        table, (rows, counts) = pretrained().log_probabilities, self.ngrams
        best = int((counts @ table[rows]).argmax())
        gains, expected = _known_gains(best, fewest_neighbours=4)
        is_same = counts @ gains[rows] > SAME_LANGUAGE * expected * counts.sum()
        label = pretrained().labels[best]
        in_script = scripts.is_in_script("".join(self._texts), known_languages.codes_of(label)[0])
        return label if is_same and in_script else None

    def expected_gain(self, background: np.ndarray) -> float:
        """The profile's mean lead over the background, on text that it was not fitted to."""
        one, other = map(Ngrams.of, self._halves)
        gain = sum(
            held_out.counts @ (pretrained().fit(fitted) - background)[held_out.rows]
            for fitted, held_out in ((one, other), (other, one))
        )
        return float(gain / max(one.counts.sum() + other.counts.sum(), 1))

    @cached_property
    def scripts(self) -> set[str]:
        return scripts.main_scripts(self._texts)

    @cached_property
    def _spellings(self) -> tuple[np.ndarray, int]:
        """The rate of each character n-gram, and how many there were."""
        ngrams = _character_ngrams("".join(self._texts))
        return np.bincount(ngrams, minlength=_BUCKETS).astype(np.float32) / len(ngrams), len(ngrams)

    def spelling_lead(self, other: "_LearntLanguage", ngrams: np.ndarray) -> float:
        """The log-likelihood ratio of some character n-grams, here against there.

        py3langid's n-grams were chosen to tell its own languages apart, and miss much of what
        separates two varieties. A few counts are added to each n-gram, or topics would decide.
        """
        (ours, our_total), (theirs, their_total) = self._spellings, other._spellings
        prior = _PRIOR_SPELLINGS / min(our_total, their_total)
        return float(np.log((ours[ngrams] + prior) / (theirs[ngrams] + prior)).sum())


def _character_ngrams(text: str) -> np.ndarray:
    """Each run of one to five characters, hashed to a bucket."""
    characters = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.int64)
    hashes = [characters % _BUCKETS]
    for skipped in range(1, 5):
        hashes.append((hashes[-1][:-1] * 65_599 + characters[skipped:]) % _BUCKETS)
    return np.concatenate(hashes)


@dataclass(frozen=True)
class _ScoredText:
    """A text, with how well each profile explains it."""

    text: str
    ngrams: Ngrams
    scale: float  # the square root of its length in bytes
    scores: np.ndarray  # by column: the log-likelihood, over the scale


class BuiltinJudge:
    """Judges by py3langid's languages, and by any that it learns from example texts."""

    def __init__(
        self, corpus: Mapping[str, Sequence[str]] | None = None, langs: Iterable[str] = ()
    ) -> None:
        """`corpus` has example texts of languages to learn. `langs` are any others in the study."""
        # `zh` and `Chinese` are stored as zho_Hans, and much text so labelled mixes both kinds of
        # character. So they are kept apart only where traditional Chinese is a language too.
        self._any_chinese = "zho_Hant" not in map(base_code, [*(corpus or ()), *langs])
        self._learnt = {lang: _LearntLanguage(texts) for lang, texts in (corpus or {}).items()}
        # A column for each of py3langid's profiles, and then one for each learnt language.
        self._table, labels = pretrained().log_probabilities, pretrained().labels
        if self._learnt:
            profiles = [pretrained().fit(learnt.ngrams) for learnt in self._learnt.values()]
            self._table = np.column_stack([self._table, *profiles])
        self._langs = [known_languages.codes_of(label) for label in labels]
        self._langs += [(lang,) for lang in self._learnt]
        self._learnt_columns = {lang: at for at, lang in enumerate(self._learnt, len(labels))}
        labels = labels + [
            (known_languages.label_of(lang) if base_code(lang) else learnt.known_label()) or ""
            for lang, learnt in self._learnt.items()
        ]
        # Only widely written languages have an ISO 639-1 code, of two letters.
        is_widely_written = [len(label) == 2 for label in labels]
        self._margins = np.where(is_widely_written, RIVAL_MARGIN, REGIONAL_MARGIN)
        self._labels = np.array(labels)
        self._gains: dict[int, tuple[np.ndarray, float]] = {}

    def identify(self, texts: Sequence[str], wanted: str) -> list[str]:
        """Each text's language. One that may as well be in the wanted language counts as that."""
        own = self._columns(wanted)
        return [self._identify(normalised(text), wanted, own) for text in texts]

    def confidence(self, texts: Sequence[str], lang: str) -> list[float]:
        """1 for a text that is identified as `lang`, and otherwise the probability that it is."""
        own, confidences = self._columns(lang), []
        for text, found in zip(map(normalised, texts), self.identify(texts, lang), strict=True):
            if found in (lang, UNDETERMINED) or not self._is_in_script(text, lang):
                confidences.append(float(found == lang))
            else:
                confidences.append(float(softmax(self._read(text).scores)[own].sum()))
        return confidences

    def likeliest(self, text: str, expected: Sequence[str]) -> str:
        """The language of a text that may be in any. Those that are expected have a head start."""
        scored = self._read(normalised(text))
        scores = scored.scores - self._margins
        scores[self._labels == "zxx"] = -np.inf
        fits = {
            lang: scored.scores[columns].max()
            for lang in expected
            if len(columns := self._columns(lang)) and self._is_in_script(scored.text, lang)
        }
        if fits:
            lang = max(fits, key=fits.__getitem__)
            if scores.max() - fits[lang] <= HEAD_START / scored.scale:
                return self._by_spelling(scored, lang, scored.scores - fits[lang])
        ranked = (lang for column in np.argsort(-scores) for lang in self._langs[column])
        return next((k for k in ranked if self._is_in_script(scored.text, k)), UNDETERMINED)

    def _columns(self, lang: str) -> np.ndarray:
        """The profiles that stand for a language. They include those of its other varieties."""
        if (column := self._learnt_columns.get(lang)) is None:
            return np.flatnonzero(self._labels == known_languages.label_of(lang))
        label = self._labels[column]
        return np.flatnonzero(self._labels == label) if label else np.array([column])

    def _identify(self, text: str, wanted: str, own: np.ndarray) -> str:
        if self._is_in_script(text, wanted):
            scored = self._read(scripts.without_latin_names(text, wanted))
            best = own[scored.scores[own].argmax()]
            leads = scored.scores - scored.scores[best]
            if (leads <= self._margins).all() and self._is_typical(scored, best):
                return self._by_spelling(scored, wanted, leads)
        return self._other_language(text, wanted)

    def _other_language(self, text: str, wanted: str) -> str:
        """What to call a text that is not in the wanted language."""
        scored = self._read(text)
        best = int((scored.scores - self._margins).argmax())
        fitting = [k for k in self._langs[best] if k != wanted and self._is_in_script(text, k)]
        is_language = self._labels[best] != "zxx" and self._is_typical(scored, best)
        return fitting[0] if fitting and is_language else UNDETERMINED

    def _read(self, text: str) -> _ScoredText:
        """Repeats of an n-gram are damped, as py3langid does."""
        ngrams, scale = Ngrams.of(pretrained().count(text)), sqrt(len(text.encode()))
        scores = np.log1p(ngrams.counts) @ self._table[ngrams.rows] / scale
        return _ScoredText(text, ngrams, scale, scores)

    def _is_in_script(self, text: str, lang: str) -> bool:
        if script_of(lang):
            return scripts.is_in_script(text, lang, self._any_chinese)
        return scripts.is_in_scripts(text, self._learnt[lang].scripts)

    def _by_spelling(self, scored: _ScoredText, wanted: str, leads: np.ndarray) -> str:
        """The wanted language, or a close one that py3langid cannot tell from it."""
        if wanted not in self._learnt:
            return wanted
        column = self._learnt_columns[wanted]
        label, is_close = self._labels[column], leads > -CLOSE
        is_close[: len(pretrained().labels)] = False  # only a learnt language has known spellings
        is_close[column] = False
        if label:
            is_close &= (self._labels == label) | (self._labels == "")
        nearest = sorted(np.flatnonzero(is_close), key=lambda at: -leads[at])[:_MOST_RIVALS]
        rivals = [self._langs[at][0] for at in nearest]
        if not (rivals := [lang for lang in rivals if self._is_in_script(scored.text, lang)]):
            return wanted
        ngrams = np.unique(_character_ngrams(scored.text))
        spelling_leads = {
            lang: self._learnt[lang].spelling_lead(self._learnt[wanted], ngrams) / scored.scale
            for lang in rivals
        }
        rival = max(rivals, key=spelling_leads.__getitem__)
        return rival if spelling_leads[rival] > SPELLING_MARGIN else wanted

    def _is_typical(self, scored: _ScoredText, column: int) -> bool:
        if column not in self._gains:
            self._gains[column] = self._gain(column)
        gains, expected = self._gains[column]
        rows, counts = scored.ngrams
        if expected <= 0:  # py3langid has no n-grams of this script
            return True
        if not (total := counts.sum()):
            return False
        typicality = counts @ gains[rows] / total / expected
        allowance = TYPICALITY_SPREAD / sqrt(min(len(scored.text), _LONG_SENTENCE))
        return bool(typicality >= LEAST_TYPICALITY - allowance)

    def _gain(self, column: int) -> tuple[np.ndarray, float]:
        """Each n-gram's log-probability above the background's, and its mean in the language."""
        if column < len(pretrained().labels):
            return _known_gains(column, _FEWEST_NEIGHBOURS)
        (lang,) = self._langs[column]
        background = _background(script_of(lang), self._labels[column], _FEWEST_NEIGHBOURS)
        return self._table[:, column] - background, self._learnt[lang].expected_gain(background)


def _known_gains(column: int, fewest_neighbours: int) -> tuple[np.ndarray, float]:
    label = pretrained().labels[column]
    script = script_of(known_languages.codes_of(label)[0])
    background = _background(script, label, fewest_neighbours)
    gains = pretrained().log_probabilities[:, column] - background
    return gains, float(pretrained().probabilities[:, column] @ gains)


def _background(script: str | None, label: str, fewest_neighbours: int) -> np.ndarray:
    """The average of the other known languages of a script, or of all where it has too few."""
    labels = pretrained().labels
    others = np.array([other != label for other in labels])
    same_script = [script_of(known_languages.codes_of(other)[0]) == script for other in labels]
    neighbours = others & same_script
    chosen = neighbours if neighbours.sum() >= fewest_neighbours else others
    return np.log(pretrained().probabilities @ (chosen / chosen.sum()).astype(np.float32))
