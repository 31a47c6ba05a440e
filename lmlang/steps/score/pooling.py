"""From statistics per output to scores with intervals: per setting, and pooled over pairs."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lmlang.artifacts.estimates import Estimate, estimate_of
from lmlang.artifacts.scores import RESAMPLES_FILE, Point
from lmlang.digests import digest_of
from lmlang.stats import FEWEST_UNITS, resampling_weights, wilson_interval
from lmlang.steps.score.kept import NATIVE_AT_FLOOR, share_kept
from lmlang.store import Draft

_STEERING = ("condition", "length", "layer", "strength")
SETTING = (*_STEERING, "prompt_lang", "steer_lang")
_POOL_KEY = (*_STEERING, "pairs", "steer_lang", "metric", "subset")
_MOST_UNITS = 4096  # more than this are resampled in blocks, to bound the memory
NORMALISATION, NOT_COVERED = "|norm:nfc", "|language not covered"  # the ends of signatures


@dataclass(frozen=True)
class OutputStatistics:
    """What one metric found in each output of a language, and which of those outputs count."""

    metric: str
    subset: str
    signature: str
    value_of: Callable[[np.ndarray], np.ndarray]  # the metric, from sums of statistics
    statistics: np.ndarray  # (outputs, k)
    counted: np.ndarray  # (outputs,): whether each is in the subset

    def columns(self, members: np.ndarray) -> np.ndarray:
        """(members, 1 + k): a count of 1 and the statistics, or zeros outside the subset."""
        with_count = np.column_stack([np.ones(len(members)), self.statistics[members]])
        return with_count * self.counted[members, None]


@dataclass
class _Pool:
    """A mean of language pairs' scores, each weighted by its number of outputs."""

    total: Any = 0.0  # of score times outputs, on the sample and on each resample
    outputs: Any = 0.0  # their number, on the sample and on each resample
    has_unit: Any = False  # for each unit, whether any of its outputs is in the pool
    contents: list[str] = field(default_factory=list)  # the pairs, with a hash of their texts

    def include(self, other: "_Pool") -> None:
        self.total = self.total + other.total
        self.outputs = self.outputs + other.outputs
        self.has_unit = self.has_unit | other.has_unit
        self.contents += other.contents

    def estimate(self, metric: str) -> Estimate:
        draws = self.total / np.where(self.outputs > 0, self.outputs, np.nan)
        return estimate_of(metric, draws, int(self.has_unit.sum()))

    def figures(self, metric: str) -> dict[str, Any]:
        """The columns value, low, high and n."""
        estimate, n = self.estimate(metric), int(self.outputs[0])
        value, low, high = estimate.summary()
        if estimate.is_rate and value is not None and n == estimate.sources:  # independent trials
            lowest_share, highest_share = wilson_interval(round(value * n / 100), n)
            low = min(value, max(100 * float(lowest_share), 0))
            high = max(value, min(100 * float(highest_share), 100))
        return {"value": value, "low": low, "high": high, "n": n}


@dataclass
class _KeptPool(_Pool):
    """A pool of scores whose figure is the share of meaning kept: a ratio of pooled scores."""

    floor: _Pool = field(default_factory=_Pool)
    native: _Pool = field(default_factory=_Pool)
    native_floor: _Pool = field(default_factory=_Pool)

    def include(self, other: _Pool) -> None:
        assert isinstance(other, _KeptPool)
        super().include(other)
        self.floor.include(other.floor)
        self.native.include(other.native)
        self.native_floor.include(other.native_floor)

    def estimate(self, metric: str) -> Estimate:
        quality = metric.removesuffix("_kept")
        score = super().estimate(quality)
        others = (pool.estimate(quality) for pool in (self.floor, self.native, self.native_floor))
        return estimate_of(metric, share_kept(score, *others), score.sources)


class ScoreTables:
    """Builds `scores` and `pooled_scores`, a setting at a time.

    All settings share their resamples of the sources, as do artifacts with the same sources.
    Sentences of one document are alike, so the unit that is resampled is the document, where
    there are enough of them, and otherwise the sentence.
    """

    def __init__(
        self, rows: np.ndarray, documents: Mapping[int, str], seed: int, calibrated: Sequence[str]
    ) -> None:
        self._sources, self._calibrated = np.unique(rows), calibrated
        names = [documents.get(row, row) for row in self._sources.tolist()]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        self.too_few_documents = len(numbers) < FEWEST_UNITS <= len(names)
        if len(numbers) < FEWEST_UNITS:
            units = np.arange(len(names))
        else:
            units = np.array([numbers[name] for name in names])
        self._units = units % _MOST_UNITS
        self._weights = resampling_weights(int(self._units.max()) + 1, seed)
        self._resampling = digest_of([seed, self._sources.tolist(), units.tolist()])
        self._scores: list[dict[str, Any]] = []
        self._pools: dict[tuple[Any, ...], _Pool] = {}
        # For each language pair, the score and the floor of `native`, at each of its settings.
        self._native: dict[tuple[str, str], dict[Point, tuple[_Pool, _Pool]]] = defaultdict(dict)
        self.without_share_kept: dict[str, set[str]] = defaultdict(set)  # languages, by the reason

    def add(
        self,
        setting: Mapping[str, Any],
        members: np.ndarray,
        rows: np.ndarray,
        statistics: Sequence[OutputStatistics],
        content: str,
    ) -> None:
        """Scores one setting. That of `native` must come before the others of its language pair.

        `members` are the places of its outputs in the statistics, `rows` are their sources, and
        `content` is a hash of those sources and their references.
        """
        # All the metrics' columns stand side by side, so that one product resamples them all.
        blocks = [found.columns(members) for found in statistics]
        ends = np.cumsum([block.shape[1] for block in blocks])
        by_unit = np.zeros((self._weights.shape[1], ends[-1]))
        np.add.at(by_unit, self._units[np.searchsorted(self._sources, rows)], np.hstack(blocks))
        resampled = np.split(self._weights @ by_unit, ends[:-1], axis=1)

        contents = [f"{setting['prompt_lang']} {setting['steer_lang']} {content}"]
        pools = {}
        for found, sums, start in zip(statistics, resampled, [0, *ends[:-1]], strict=True):
            outputs = sums[:, 0]
            with np.errstate(invalid="ignore", divide="ignore"):  # a subset may be empty
                total = np.where(outputs > 0, found.value_of(sums[:, 1:]) * outputs, 0)
            pair = _Pool(total, outputs, by_unit[:, start] > 0, contents)
            self._record(setting, found.metric, found.subset, found.signature, pair)
            pools[found.metric, found.subset] = pair
            if found.metric.endswith("_floor") and pair.outputs[0]:
                metric = found.metric.removesuffix("_floor")
                self._add_kept(setting, metric, found.signature, pools[metric, "all"], pair)

    def _add_kept(
        self, setting: Mapping[str, Any], metric: str, signature: str, score: _Pool, floor: _Pool
    ) -> None:
        """Adds the share of meaning that a setting keeps, if its language pair has `native`."""
        lang, point = setting["steer_lang"], Point(setting["layer"], setting["strength"])
        natives = self._native[setting["prompt_lang"], lang]
        if setting["condition"] == "native":
            natives[point] = score, floor
        elif natives:
            native = next(iter(natives.values())) if len(natives) == 1 else natives.get(point)
            if native is None or native[0].contents != score.contents:
                self.without_share_kept["native lacks the same sources and references"].add(lang)
                return
            kept = _KeptPool(**vars(score), floor=floor, native=native[0], native_floor=native[1])
            if np.isnan(kept.estimate(f"{metric}_kept").value):
                self.without_share_kept[NATIVE_AT_FLOOR].add(lang)
                signature += f"|{NATIVE_AT_FLOOR}"
            self._record(setting, f"{metric}_kept", "all", signature, kept)

    def _record(
        self, setting: Mapping[str, Any], metric: str, subset: str, signature: str, pair: _Pool
    ) -> None:
        """Gives a language pair's score its row, and includes it in the pools that it is in."""
        labels = {"metric": metric, "subset": subset, "signature": signature}
        self._scores.append({**setting, **labels, **pair.figures(metric)})
        prompt_lang, steer_lang = setting["prompt_lang"], setting["steer_lang"]
        pairs = "all" if not prompt_lang else "matched" if prompt_lang == steer_lang else "cross"
        # A calibrated layer or strength differs by language, and is pooled as one setting.
        steering = [None if key in self._calibrated else setting[key] for key in _STEERING]
        for lang in (steer_lang, None):
            key = (*steering, pairs, lang, metric, subset)
            self._pools.setdefault(key, type(pair)()).include(pair)

    def write(self, draft: Draft) -> None:
        draft.write("scores", self._scores)
        rows, draws = [], []
        for key, pool in self._pools.items():
            row = dict(zip(_POOL_KEY, key, strict=True))
            estimate = pool.estimate(row["metric"])
            basis = digest_of([self._resampling, sorted(pool.contents)])[:16]
            row |= {"sources": estimate.sources, "basis": basis}
            rows.append(row | pool.figures(row["metric"]))
            draws.append(estimate.draws)
        draft.write("pooled_scores", rows)
        np.save(draft.path / RESAMPLES_FILE, np.array(draws))
