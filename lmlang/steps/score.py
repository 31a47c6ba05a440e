from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator

from lmlang.console import progress
from lmlang.digests import file_digest
from lmlang.errors import LmlangError, listing
from lmlang.languages import require_languages
from lmlang.models.locate import hub_file
from lmlang.steps.base import Facts, Inputs, Step
from lmlang.steps.params import Commas, Seed, SortedSet
from lmlang.store import Draft

if TYPE_CHECKING:
    from lmlang.metrics.base import Metric
    from lmlang.metrics.langid import LanguageIdentifier

MetricName = Literal["langid", "chrf", "spbleu", "rougel"]
_USUAL_METRICS = {
    "prompt": ("langid",),
    "translate": ("chrf", "langid", "spbleu"),
    "summarize": ("langid", "rougel"),
}
_SETTING = ("condition", "length", "layer", "strength", "prompt_lang", "steer_lang")


class Score(Step):
    """Score generations: are they in the steered language, and are they any good?"""

    command = "score"
    makes = "scores"
    takes = ("generations", "corpus")
    each = ("generations",)
    example = "lmlang score my-generations --metrics langid,chrf --langid train"

    metrics: Annotated[tuple[MetricName, ...], Commas, SortedSet] | None = None
    """Any of langid, chrf, spbleu and rougel. By default, those that suit the task."""
    langid: Annotated[str, BeforeValidator(str)] = "facebook/fasttext-language-identification"
    """A fastText model, on the Hub or in a file; or `train`, to fit one to the corpus."""
    spm: Annotated[str, BeforeValidator(str)] = "facebook/nllb-200-distilled-600M"
    """The SentencePiece model for spBLEU, on the Hub or in a file."""
    seed: Seed = 0
    """Decides the bootstrap, and the classifier that --langid train fits."""

    def requires(self) -> tuple[str, ...]:
        return ("corpus",) if self.langid == "train" else ()

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        metrics = self.metrics or _USUAL_METRICS[inputs["generations"].facts["task"]]
        return [(self.model_copy(update={"metrics": metrics}), inputs)]

    def _files(self) -> dict[str, Path]:
        """The models that the chosen metrics read, fetched now so that no later step is wasted."""
        files = {}
        if "langid" in (self.metrics or ()) and self.langid != "train":
            files["langid"] = _file(self.langid, "model.bin", "--langid a model file, or `train`")
        if "spbleu" in (self.metrics or ()):
            remedy = "--spm a model file, or leave spbleu out of --metrics"
            files["spm"] = _file(self.spm, "sentencepiece.bpe.model", remedy)
        return files

    def identity(self) -> dict[str, Any]:
        return self.params() | {key: file_digest(path) for key, path in self._files().items()}

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        facts = inputs["generations"].facts
        quality = [name for name in self.metrics or () if name != "langid"]
        if quality and facts["task"] == "prompt":
            raise LmlangError(
                f"{listing(quality)} needs references, and free prompts have none; "
                "use --metrics langid"
            )
        if self.langid == "train" and "langid" in (self.metrics or ()):
            corpus = inputs["corpus"]
            if missing := set(facts["langs"]) - set(corpus.facts["splits"]["train"]):
                raise LmlangError(
                    f"--langid train needs train text in {listing(sorted(missing))}, and "
                    f"{corpus.id} has none; give a corpus that does as an argument"
                )
            if len(corpus.facts["splits"]["train"]) < 2:
                raise LmlangError(f"--langid train needs two languages, and {corpus.id} has one")
        return dict(facts)

    def run(self, draft: Draft) -> None:
        import numpy as np

        from lmlang.analysis.bootstrap import bootstrap_interval
        from lmlang.metrics import degeneration
        from lmlang.metrics.base import percentage, with_counts

        generations = draft.input("generations")
        rows = generations.table("generations").to_pylist()
        outputs, references = ([row[key] for row in rows] for key in ("output", "reference"))
        source_lang = generations.params["source_lang"]
        degenerate = np.array([_is_degenerate(row, source_lang) for row in rows])
        rates = {"degenerate": (degenerate, degeneration.SIGNATURE)}
        subsets = {"all": np.ones(len(rows), bool)}
        detected: list[str | None] = [None] * len(rows)
        if "langid" in (self.metrics or ()):
            identifier, signature = self._identifier(draft)
            wanted = np.array([row["steer_lang"] for row in rows])
            detected = [
                None if degeneration.is_empty(output) else lang
                for output, lang in zip(outputs, identifier.identify(outputs), strict=True)
            ]
            subsets["langid"] = (wanted == detected) & ~degenerate
            rates["langid"] = (subsets["langid"], signature)
            rates["langid_raw"] = (wanted == detected, signature)
            if draft.facts["task"] != "prompt":
                rates["langid_ceiling"] = (wanted == identifier.identify(references), signature)
        passed = subsets["langid"].tolist() if "langid" in subsets else [None] * len(rows)
        judged = {"detected_lang": detected, "degenerate": degenerate, "passed": passed}
        keys = {key: [row[key] for row in rows] for key in (*_SETTING, "row")}
        draft.write("judgements", keys | judged)

        measures: list[tuple[str, str, Any, Any, str]] = [
            (name, "all", with_counts(hits), percentage, signature)
            for name, (hits, signature) in rates.items()
        ]
        for name, metric in self._quality_metrics().items():
            statistics = metric.statistics(outputs, references)
            measures += [(name, s, statistics, metric.value, metric.signature) for s in subsets]
        groups = defaultdict(list)
        for index, row in enumerate(rows):
            groups[tuple(row[key] for key in _SETTING)].append(index)
        scores = []
        with progress("scoring", len(groups)) as advance:
            for setting, members in groups.items():
                for name, subset, statistics, value_of, signature in measures:
                    chosen = statistics[members][subsets[subset][members]]
                    low, high = bootstrap_interval(chosen, value_of, self.seed)
                    value = value_of(chosen.sum(0)) if len(chosen) else None
                    scores.append(
                        dict(zip(_SETTING, setting, strict=True))
                        | {"subset": subset, "metric": name, "signature": signature}
                        | {"value": value, "low": low, "high": high, "n": len(chosen)}
                    )
                advance(1)
        draft.write("scores", scores)

    def _identifier(self, draft: Draft) -> tuple[LanguageIdentifier, str]:
        from lmlang.metrics.langid import LanguageIdentifier
        from lmlang.steps.judging import trained_identifier

        if self.langid != "train":
            path = self._files()["langid"]
            identifier = LanguageIdentifier.load(path)
            require_languages(draft.facts["langs"], identifier.langs, self.langid)
            return identifier, f"fasttext:{file_digest(path)[:12]}"
        corpus = draft.input("corpus")
        return trained_identifier(corpus, self.seed), f"fasttext:trained-on-{corpus.id}"

    def _quality_metrics(self) -> dict[str, Metric]:
        from lmlang.metrics import sacre

        def rouge() -> Metric:
            from lmlang.metrics.rouge import RougeL  # half a second to import

            return RougeL()

        makers = {
            "chrf": sacre.chrf,
            "spbleu": lambda: sacre.spbleu(self._files()["spm"]),
            "rougel": rouge,
        }
        return {name: makers[name]() for name in self.metrics or () if name != "langid"}


def _is_degenerate(row: dict[str, Any], source_lang: str) -> bool:
    from lmlang.metrics.degeneration import is_degenerate

    may_copy = row["task"] != "prompt" and row["steer_lang"] == source_lang
    return is_degenerate(row["output"], None if may_copy else row["source"])


def _file(name: str, filename: str, remedy: str) -> Path:
    if (path := Path(name).expanduser()).is_file():
        return path
    try:
        return hub_file(name, filename)
    except LmlangError as error:
        raise LmlangError(f"{error}; or give {remedy}") from error
