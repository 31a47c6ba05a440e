"""The work of `score`, a steered language at a time, which bounds the memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lmlang.console import progress
from lmlang.digests import digest_of
from lmlang.errors import LmlangError
from lmlang.metrics import comet_env, degeneration
from lmlang.metrics.base import Case, Mean, Metric, with_counts
from lmlang.metrics.langid import LanguageIdentifier
from lmlang.steps.scoring.judging import degenerate_flags, detect, judge, may_copy
from lmlang.steps.scoring.tally import SETTING, Measure, Tally
from lmlang.store import Draft
from lmlang.store.files import replacing

_CHECKPOINT_EVERY = 4096  # distinct outputs


@dataclass(frozen=True)
class Scoring:
    draft: Draft
    identifier: LanguageIdentifier | None
    identifier_signature: str
    metrics: Mapping[str, Metric]  # the first one also gets a floor

    def run(self, seed: int) -> None:
        generations, facts = self.draft.input("generations"), self.draft.facts
        rows = generations.table("generations", ["row"])["row"].to_numpy()
        tally = Tally(rows, seed, facts["calibrated"])
        columns = [*SETTING, "row", "source", "output", "reference"]
        with self.draft.writer("judgements") as append:
            for lang in facts["langs"]:
                table = generations.table("generations", columns, steer_lang=lang).sort_by("row")
                if len(table):
                    append(self._score(table, lang, tally))
        tally.write(self.draft)

    def _score(self, table: pa.Table, lang: str, tally: Tally) -> dict[str, Any]:
        """Adds one language's settings to the tally, and gives its judgements."""
        outputs, references, sources = (_texts(table[k]) for k in ("output", "reference", "source"))
        rows = table["row"].to_numpy()
        places = table.select(SETTING).append_column("at", [np.arange(len(table))])
        settings = places.group_by(SETTING, use_threads=False).aggregate([("at", "list")])
        groups = [(row, np.array(row.pop("at_list"))) for row in settings.to_pylist()]

        judged, measures = self._judge(outputs, references, sources, lang)
        subsets = {"all": np.ones(len(rows), bool)}
        subsets |= {"langid": judged["passed"]} if self.identifier else {}
        cases = list(map(Case, outputs, references, sources))
        for name in self.metrics:
            measures += self._quality(name, cases, lang, subsets)
        if self.metrics:
            # Half way round, since neighbouring sentences share a document.
            donors = np.arange(len(rows))
            for _, members in groups:
                donors[members] = np.roll(members, len(members) // 2)
            crossed = [Case(o, *cases[at][1:]) for o, at in zip(outputs, donors, strict=True)]
            unrelated = {"all": rows != rows[donors]}
            measures += self._quality(next(iter(self.metrics)), crossed, lang, unrelated, "_floor")

        items = list(zip(rows.tolist(), references, sources, strict=True))
        digests = {item: digest_of(item) for item in set(items)}
        for setting, members in groups:
            content = digest_of(sorted(digests[items[at]] for at in members))
            tally.add(setting, members, rows[members], measures, content)
        return {key: table[key] for key in (*SETTING, "row")} | judged

    def _judge(
        self, outputs: list[Any], references: list[Any], sources: list[Any], lang: str
    ) -> tuple[dict[str, Any], list[Measure]]:
        task, nothing = self.draft.facts["task"], [None] * len(outputs)
        copied = nothing if may_copy(task, lang, self.draft.facts["source_lang"]) else sources
        rates: dict[str, Any] = {}
        if self.identifier:
            detected, degenerate, passed = judge(
                self.identifier, outputs, copied, [lang] * len(outputs)
            )
            judged = {"detected_lang": detected, "degenerate": degenerate, "passed": passed}
            rates = {"langid": passed, "langid_raw": [found == lang for found in detected]}
            if task != "prompt":
                rates["langid_ceiling"] = [k == lang for k in detect(self.identifier, references)]
        else:
            degenerate = degenerate_flags(outputs, copied)
            judged = {"detected_lang": nothing, "degenerate": degenerate, "passed": nothing}
        signatures = dict.fromkeys(rates, self.identifier_signature)
        signatures["degenerate"], rates["degenerate"] = degeneration.SIGNATURE, degenerate
        every = np.ones(len(outputs), bool)
        return judged, [
            Measure(name, "all", signatures[name], Mean.value, with_counts(hits), every)
            for name, hits in rates.items()
        ]

    def _quality(
        self, name: str, cases: list[Case], lang: str, subsets: dict[str, Any], suffix: str = ""
    ) -> Iterator[Measure]:
        metric, label = self.metrics[name], name + suffix
        covered = name != "comet" or comet_env.covers(lang)
        if covered:
            statistics = self._statistics(metric, cases, lang, label)
        else:
            statistics = with_counts(np.zeros(len(cases)))
        signature = metric.signature + ("" if covered else "|language not covered")
        for subset, counted in subsets.items():
            yield Measure(label, subset, signature, metric.value, statistics, counted & covered)

    def _statistics(self, metric: Metric, cases: list[Case], lang: str, label: str) -> np.ndarray:
        """Each distinct case is scored once, and kept in the work folder in case of a kill."""
        distinct = sorted(dict.fromkeys(cases), key=lambda case: case.reference)
        parts = []
        with progress(f"{label}, {lang}", len(distinct)) as advance:
            for start in range(0, len(distinct), _CHECKPOINT_EVERY):
                some = distinct[start : start + _CHECKPOINT_EVERY]
                path = self.draft.work / f"{digest_of([metric.signature, lang, some])}.npy"
                if not path.exists():
                    statistics = metric.statistics(some, lang)
                    if not np.isfinite(statistics).all():
                        raise LmlangError(f"{label} is not a number for {lang}; check its model")
                    with replacing(path) as temporary, temporary.open("wb") as file:
                        np.save(file, statistics)
                parts.append(np.load(path))
                advance(len(some))
        places = {case: at for at, case in enumerate(distinct)}
        return np.concatenate(parts)[[places[case] for case in cases]]


def _texts(column: pa.ChunkedArray) -> list[Any]:
    """Equal texts become one object, since each source and reference recurs in every setting."""
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    distinct = coded.dictionary.to_pylist()
    return [distinct[at] for at in coded.indices.to_pylist()]
