"""The work of `score`. It takes one steered language at a time, which bounds the memory."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from lmlang.artifacts.facts import ScoresFacts
from lmlang.artifacts.judging import degenerate_flags, detect, judge, may_copy
from lmlang.console import note, progress
from lmlang.digests import digest_of
from lmlang.errors import LmlangError, listing
from lmlang.metrics import degeneration
from lmlang.metrics.base import Case, Judge, Metric, mean_percentage, with_counts
from lmlang.metrics.confusion import Lpr
from lmlang.metrics.langid import LanguageIdentifier
from lmlang.metrics.registry import LangId
from lmlang.metrics.similarity import Similarity
from lmlang.models.answers import without_thought
from lmlang.stats import FEWEST_UNITS
from lmlang.steps.score.confusion import Confusions
from lmlang.steps.score.origins import documents
from lmlang.steps.score.pooling import (
    NORMALISATION,
    NOT_COVERED,
    SETTING,
    OutputStatistics,
    ScoreTables,
)
from lmlang.store import Draft
from lmlang.store.files import replacing

_CHECKPOINT_EVERY = 4096  # distinct outputs
_LOW_CEILING = 0.9  # the share of references that a judge should pass
_HIGHEST_SCORE = 100.01  # which allows for rounding in a model's single precision


class Scoring:
    """Scores the generations behind a draft with some loaded metrics, and writes its tables."""

    def __init__(self, draft: Draft, metrics: Sequence[Metric]) -> None:
        self._draft, self._facts = draft, ScoresFacts.of(draft)
        self._langid = next((metric for metric in metrics if isinstance(metric, LangId)), None)
        self._pass_rates = [metric for metric in metrics if isinstance(metric, Lpr)]
        self._similarity = next((one for one in metrics if isinstance(one, Similarity)), None)
        self._quality_metrics = [
            metric for metric in metrics if not isinstance(metric, LangId | Lpr | Similarity)
        ]
        self._gets_floor = next((metric for metric in metrics if metric.needs_references), None)

    def run(self, seed: int) -> None:
        generations = self._draft.input("generations")
        rows = generations.table("generations", ["row"])["row"].to_numpy()
        calibrated = generations.measured.get("calibrated", self._facts.calibrated)
        tables = ScoreTables(rows, documents(generations), seed, calibrated)
        if tables.too_few_documents:
            note(
                f"the sources come from fewer than {FEWEST_UNITS} documents, so intervals treat "
                "their sentences as independent, and may be too narrow"
            )
        if self._langid and self._facts.has_references:
            self._warn_of_a_low_ceiling(self._langid.judge)
        columns = [*SETTING, "row", "source", "output", "reference"]
        names = ["judgements", "confusions"] if self._pass_rates else ["judgements"]
        with ExitStack() as stack:
            append = {name: stack.enter_context(self._draft.writer(name)) for name in names}
            for lang in self._facts.langs:
                table = generations.table("generations", columns, steer_lang=lang).sort_by("row")
                if len(table):
                    for name, found in self._score(table, lang, tables).items():
                        append[name](found)
        tables.write(self._draft)
        for reason, langs in tables.without_share_kept.items():
            note(f"some pairs in {listing(sorted(langs), 8)} get no share kept: {reason}", "yellow")

    def _warn_of_a_low_ceiling(self, identifier: Judge) -> None:
        """This comes before any output is scored, since the other metrics may take hours."""
        keys = ["steer_lang", "reference"]
        table = self._draft.input("generations").table("generations", keys)
        distinct = table.group_by(keys).aggregate([])
        langs, references = _texts(distinct["steer_lang"]), _texts(distinct["reference"])
        found = detect(identifier, references, langs)
        passed = Counter(lang for lang, other in zip(langs, found, strict=True) if lang == other)
        low = [
            f"{total - passed[lang]} of {total} in {lang}"
            for lang, total in sorted(Counter(langs).items())
            if passed[lang] < _LOW_CEILING * total
        ]
        if low:
            note(
                f"the judge of language fails many of the references ({listing(low, 8)}), so "
                "langid is too low there; check their language, or try another --langid",
                "yellow",
            )

    def _score(self, table: pa.Table, lang: str, tables: ScoreTables) -> dict[str, Any]:
        """Adds one language's settings to the tables, and gives its rows of the other tables."""
        outputs, references, sources = (_texts(table[k]) for k in ("output", "reference", "source"))
        outputs = _answers(outputs, references, lang)
        rows, settings = table["row"].to_numpy(), _settings(table)

        judgements, statistics = self._judge(outputs, references, sources, lang)
        details: dict[str, Any] = {}
        details["judgements"] = {key: table[key] for key in (*SETTING, "row")} | judgements
        if self._pass_rates:
            confusions = Confusions(self._pass_rates, outputs, lang)
            statistics += confusions.statistics()
            places = table.select([*SETTING, "row"]).to_pylist()
            details["confusions"] = [places[at] | fault for at, fault in confusions.faults()]
        subsets = {"all": np.ones(len(rows), bool)}
        if self._langid:
            subsets["langid"] = judgements["passed"]
        cases = list(map(Case, outputs, [reference or "" for reference in references], sources))
        for metric in self._quality_metrics:
            statistics += self._quality(metric, metric.name, cases, lang, subsets)
        if metric_with_floor := self._gets_floor:
            partners = _distant_partners([members for _, members in settings])
            mismatched = [
                cases[partner]._replace(output=output)
                for output, partner in zip(outputs, partners, strict=True)
            ]
            label, unrelated = f"{metric_with_floor.name}_floor", {"all": rows != rows[partners]}
            statistics += self._quality(metric_with_floor, label, mismatched, lang, unrelated)
        similarities = list(self._similarities(table, outputs, lang, subsets))

        examples = list(zip(rows.tolist(), references, sources, strict=True))
        digests = {example: digest_of(example) for example in set(examples)}
        for setting, members in sorted(settings, key=lambda one: one[0]["condition"] != "native"):
            content = digest_of(sorted(digests[examples[at]] for at in members))
            own = statistics if setting["condition"] == "unsteered" else statistics + similarities
            tables.add(setting, members, rows[members], own, content)
        return details

    def _similarities(
        self, table: pa.Table, outputs: list[str], lang: str, subsets: dict[str, Any]
    ) -> Iterator[OutputStatistics]:
        """An output counts if its prompt has an unsteered answer that is not blank."""
        if not (metric := self._similarity):
            return
        prompts = list(zip(table["prompt_lang"].to_pylist(), table["row"].to_pylist(), strict=True))
        is_control = [condition == "unsteered" for condition in table["condition"].to_pylist()]
        answers: dict[tuple[str | None, int], str] = {}
        for at in np.flatnonzero(is_control):
            answers.setdefault(prompts[at], outputs[at])
        cases = [
            Case("", "") if control else Case(output, answers.get(prompt, ""))
            for output, prompt, control in zip(outputs, prompts, is_control, strict=True)
        ]
        has_answer = np.array([bool(case.reference.strip()) for case in cases])
        if left_out := (~has_answer).sum() - sum(is_control):
            note(
                f"similarity leaves out {left_out:,} outputs in {lang}, whose source has no "
                "unsteered answer with the same languages, or a blank one",
                "yellow",
            )
        counted = {subset: members & has_answer for subset, members in subsets.items()}
        yield from self._quality(metric, metric.name, cases, lang, counted)

    def _judge(
        self, outputs: list[Any], references: list[Any], sources: list[Any], lang: str
    ) -> tuple[dict[str, Any], list[OutputStatistics]]:
        """The columns of `judgements`, and the statistics of the rates that follow from them."""
        facts, nothing = self._facts, [None] * len(outputs)
        not_to_copy = nothing if may_copy(facts.task, lang, facts.source_lang) else sources
        if langid := self._langid:
            wanted = [lang] * len(outputs)
            detected, degenerate, passed = judge(
                langid.judge, outputs, not_to_copy, wanted, references
            )
            judgements = {"detected_lang": detected, "degenerate": degenerate, "passed": passed}
            hits: dict[str, Any] = {"langid": passed}
            hits["langid_raw"] = _raw_hits(langid.judge, outputs, detected, lang)
            if facts.has_references:
                of_references = detect(langid.judge, references, wanted)
                hits["langid_ceiling"] = [found == lang for found in of_references]
            rates = [_rate(name, some, langid.judge_signature) for name, some in hits.items()]
        else:
            degenerate, rates = degenerate_flags(outputs, not_to_copy, references), []
            judgements = {"detected_lang": nothing, "degenerate": degenerate, "passed": nothing}
        return judgements, [*rates, _rate("degenerate", degenerate, degeneration.SIGNATURE)]

    def _quality(
        self, metric: Metric, label: str, cases: list[Case], lang: str, subsets: dict[str, Any]
    ) -> Iterator[OutputStatistics]:
        """A metric's statistics in each subset. In a language that it lacks, no output counts."""
        signature = metric.signature + NORMALISATION
        if covered := bool(metric.covers(lang)):
            value_of, statistics = metric.value, self._statistics(metric, label, cases, lang)
        else:
            value_of, statistics = mean_percentage, with_counts(np.zeros(len(cases)))
            signature += NOT_COVERED
        for subset, members in subsets.items():
            counted = members & covered
            yield OutputStatistics(label, subset, signature, value_of, statistics, counted)

    def _statistics(self, metric: Metric, label: str, cases: list[Case], lang: str) -> np.ndarray:
        """Each distinct case is scored once, and saved so that an interrupted run can resume."""
        distinct = sorted(dict.fromkeys(cases), key=lambda case: case.reference)
        parts = []
        with progress(f"{label}, {lang}", len(distinct)) as advance:
            for start in range(0, len(distinct), _CHECKPOINT_EVERY):
                batch = distinct[start : start + _CHECKPOINT_EVERY]
                key = digest_of([metric.name, metric.signature, lang, batch])
                path = self._draft.work / f"{key}.npy"
                if not path.exists():
                    statistics = _checked_statistics(metric, batch, lang)
                    with replacing(path) as temporary, temporary.open("wb") as file:
                        np.save(file, statistics)
                parts.append(np.load(path))
                advance(len(batch))
        places = {case: at for at, case in enumerate(distinct)}
        return np.concatenate(parts)[[places[case] for case in cases]]


def _answers(outputs: list[str], references: list[str | None], lang: str) -> list[str]:
    """The outputs without any thinking, which those that were made elsewhere may still have."""
    answers = [
        output if reference and without_thought(reference) != reference else without_thought(output)
        for output, reference in zip(outputs, references, strict=True)
    ]
    if thoughts := sum(answer != output for answer, output in zip(answers, outputs, strict=True)):
        note(f"{thoughts:,} outputs in {lang} start with a thought; only what follows it is scored")
    return answers


def _checked_statistics(metric: Metric, cases: list[Case], lang: str) -> np.ndarray:
    """Refuses what would otherwise become a wrong figure, or an interval that is cut short."""
    statistics = np.asarray(metric.statistics(cases, lang), dtype=float)
    if statistics.ndim != 2 or len(statistics) != len(cases):
        raise LmlangError(
            f"{metric.name} did not give one result for each of {len(cases)} outputs; "
            "mend its plug-in"
        )
    if not np.isfinite(statistics).all():
        raise LmlangError(f"{metric.name} is not a number for {lang}; check its model")
    with np.errstate(invalid="ignore", divide="ignore"):
        values = metric.value(statistics)
    if len(beyond := values[np.abs(values) > _HIGHEST_SCORE]) and not metric.may_exceed_scale:
        raise LmlangError(
            f"{metric.name} comes to {beyond[0]:g} for an output, on a scale of 0 to 100; "
            "mend its plug-in, whose `scores` must be from 0 to 1"
        )
    return statistics


def _rate(name: str, hits: Any, signature: str) -> OutputStatistics:
    """The share of all outputs for which `hits` is true."""
    signature, counted = signature + NORMALISATION, np.ones(len(hits), bool)
    return OutputStatistics(name, "all", signature, mean_percentage, with_counts(hits), counted)


def _raw_hits(
    identifier: Judge, outputs: list[str], detected: list[str | None], lang: str
) -> list[bool]:
    """With a fastText model this is the paper's figure: the top label, and no check on it."""
    if not isinstance(identifier, LanguageIdentifier):
        return [found == lang for found in detected]
    labels, wanted = identifier.top_labels(outputs), identifier.label_for(lang)
    return [
        found is not None and label == wanted for found, label in zip(detected, labels, strict=True)
    ]


def _settings(table: pa.Table) -> list[tuple[dict[str, Any], np.ndarray]]:
    """Each distinct setting, with the places of its outputs in the table."""
    numbered = table.select(SETTING).append_column("at", [np.arange(len(table))])
    grouped = numbered.group_by(SETTING, use_threads=False).aggregate([("at", "list")])
    return [
        ({key: row[key] for key in SETTING}, np.array(row["at_list"]))
        for row in grouped.to_pylist()
    ]


def _distant_partners(groups: Sequence[np.ndarray]) -> np.ndarray:
    """For each place, the one half way round its group, since neighbours share a document."""
    partners = np.empty(sum(map(len, groups)), int)
    for members in groups:
        partners[members] = np.roll(members, len(members) // 2)
    return partners


def _texts(column: pa.ChunkedArray) -> list[Any]:
    """The texts in Unicode's composed form, so that those which look alike score alike.

    Equal texts become one object, since each source and reference recurs in every setting.
    """
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    distinct = [
        text and unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()
    ]
    return [distinct[at] for at in coded.indices.to_pylist()]
