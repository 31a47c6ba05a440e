from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator

from lmlang.console import note
from lmlang.errors import LmlangError, listing
from lmlang.languages import require_languages
from lmlang.metrics import comet_env
from lmlang.steps.base import Facts, Inputs, OutsideId, flag
from lmlang.steps.outputs import Outputs, ReadsOutputs
from lmlang.steps.params import Commas, OnDevice, Seed, SortedSet
from lmlang.steps.scoring.metric_models import MetricModel, cache_folder
from lmlang.store import Artifact, Draft

if TYPE_CHECKING:
    from lmlang.metrics.base import Metric
    from lmlang.metrics.langid import LanguageIdentifier

MetricName = Literal["langid", "chrf", "spbleu", "comet", "rougel", "lase"]
Location = Annotated[str, BeforeValidator(str)]
QUALITY = ("chrf", "rougel", "lase", "comet", "spbleu")  # the first chosen also gets a floor
_USUAL_METRICS = {
    "prompt": ("langid",),
    "translate": ("chrf", "langid", "spbleu"),
    "summarize": ("langid", "rougel"),
}
# By option: the metrics that read the model, its main file, and its others.
_MODELS = {
    "langid": (("langid", "lase"), "model.bin", ()),
    "spm": (("spbleu",), "sentencepiece.bpe.model", ()),
    "labse": (("lase",), "model.safetensors", ("*config.json", "*token*.json", "vocab.txt")),
    "comet": (("comet",), "checkpoints/model.ckpt", ("hparams.yaml",)),
}
# The parameters in which comparable generations may differ.
_SWEPT = {
    "layers",
    "with_selected",
    "strength",
    "length",
    "controls",
    "files",
    *ReadsOutputs.model_fields,
}
_BATCH_SIZE = 32
_prepared: set[str] = set()


class Score(ReadsOutputs, OnDevice):
    """Score generations, or your own file of outputs: the right language, and any good?"""

    command = "score"
    makes = "scores"
    version = 2
    takes = ("generations", "corpus")
    each = ("generations",)
    example = "lmlang score mine.csv --lang fra --metrics chrf,rougel"

    metrics: Annotated[tuple[MetricName, ...], Commas, SortedSet] | None = None
    """Any of langid, chrf, spbleu, comet, rougel and lase. By default, langid with chrf and spbleu
    for translations, or with rougel for summaries."""
    langid: Location = "facebook/fasttext-language-identification"
    """A fastText model, on the Hub or in a file; or `train`, to fit one to the corpus."""
    spm: Location = "facebook/nllb-200-distilled-600M"
    """The SentencePiece model for spBLEU, on the Hub or in a file."""
    labse: Location = "sentence-transformers/LaBSE"
    """LaBSE, the sentence encoder for LaSE, on the Hub or in a folder."""
    comet: Location = "Unbabel/wmt22-comet-da"
    """The COMET model, on the Hub or in a folder with hparams.yaml and checkpoints/model.ckpt."""
    comet_python: Annotated[Location | None, OutsideId()] = None
    """An interpreter that has unbabel-comet. By default one is set up on first use."""
    trust_comet: Annotated[bool, OutsideId()] = False
    """Load a COMET checkpoint that holds more than weights, which lets it run any code."""
    seed: Seed = 0
    """Decides the bootstrap, and the classifier that --langid train fits."""

    _langs: tuple[str, ...] = ()  # the generations', for `prepare` to check

    def readers(self, files: Iterable[Any]) -> list[Outputs]:
        """The steps that make generations of the user's files."""
        given = {
            k: getattr(self, k) for k in ReadsOutputs.model_fields if k in self.model_fields_set
        }
        readers = [Outputs.build({"files": file, **given}) for file in files]
        if given and not readers:
            raise LmlangError(f"{flag(min(given))} is for a file of outputs; leave it out")
        return readers

    def requires(self) -> tuple[str, ...]:
        return ("corpus",) if self.langid == "train" and self._identifies else ()

    @property
    def _identifies(self) -> bool:
        return bool({"langid", "lase"} & set(self.metrics or ["langid"]))

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        facts = inputs["generations"].facts
        settled = self.model_copy(update={"metrics": self.metrics or _USUAL_METRICS[facts["task"]]})
        settled._langs = tuple(facts["langs"])
        return [(settled, inputs)]

    def _models(self) -> dict[str, MetricModel]:
        models = {}
        for key, (readers, main, others) in _MODELS.items():
            used = [name for name in readers if name in (self.metrics or ())]
            if used and (key, self.langid) != ("langid", "train"):
                local = (
                    "a folder" if others else "a file or `train`" if key == "langid" else "a file"
                )
                remedy = f"give {flag(key)} {local}, or leave {listing(used)} out of --metrics"
                models[key] = MetricModel(getattr(self, key), main, remedy, others)
        return models

    def identity(self) -> dict[str, Any]:
        """The models count by what they hold, and only those that are read."""
        revisions = {key: model.revision() for key, model in self._models().items()}
        return {"metrics": self.metrics, "seed": self.seed, "models": revisions}

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        generations = inputs["generations"]
        facts, params = generations.facts, generations.params
        quality = [name for name in self.metrics or () if name in QUALITY]
        if quality and facts["task"] == "prompt":
            raise LmlangError(
                f"{listing(quality)} needs references, and free prompts have none; "
                "use --metrics langid"
            )
        trained = inputs["corpus"] if self.requires() else None
        if trained:
            _require_training_text(trained, facts["langs"])
        if "comet" in quality:
            self._require_comet(generations)
        sae, store = facts["sae"], generations.store
        return facts | {
            "metrics": self.metrics,
            "metric_models": self.identity()["models"]
            | ({"langid": trained.id} if trained else {}),
            "source_lang": params["source_lang"],
            "length": params.get("length"),
            "pulled": bool(sae and store.knows(sae) and store.get(sae).step == "pull"),
            "langvec": generations.inputs.get("langvec"),
            "protocol": {key: value for key, value in params.items() if key not in _SWEPT}
            | facts.get("protocol", {})
            | {"corpus": generations.inputs.get("corpus"), "score_seed": self.seed},
        }

    def _require_comet(self, generations: Artifact) -> None:
        without = "leave comet out of --metrics"
        if not generations.facts.get("has_sources", True):
            raise LmlangError(f"COMET needs every output's source; add them, or {without}")
        for langs in ([generations.params["source_lang"]], generations.facts["langs"]):
            if not any(map(comet_env.covers, langs)):
                raise LmlangError(f"COMET does not cover {listing(langs)}; {without}")
        if not self.comet_python:
            comet_env.require_installable()
        elif not shutil.which(Path(self.comet_python).expanduser()):
            raise LmlangError(f"there is no program {self.comet_python}; {comet_env.REMEDY}")

    def prepare(self) -> None:
        """Fetches the models and loads each once, so that none fails after hours of generating."""
        if "langid" in self._models():
            require_languages(self._langs, self._loaded_identifier().langs, self.langid)
        if (key := repr([self, self.identity()])) not in _prepared:
            with self._quality_metrics(None, ""):
                _prepared.add(key)

    def run(self, draft: Draft) -> None:
        from lmlang.steps.scoring.judging import trained_identifier
        from lmlang.steps.scoring.run import Scoring

        for model in self._models().values():
            model.fetch()
        planned = draft.facts["metric_models"]
        if not self.identity()["models"].items() <= planned.items():
            raise LmlangError("a metric's model has changed since the plan; run this again")
        identifier, signature = None, ""
        if self.requires():
            identifier = trained_identifier(draft.input("corpus"), self.seed)
            if draft.facts["calibrated"]:
                note("calibration was judged by such a classifier too; another gives a harder test")
            signature = f"fasttext:trained-on-{planned['langid']}"
        elif self._identifies:
            identifier, signature = self._loaded_identifier(), f"fasttext:{planned['langid'][:12]}"
            require_languages(draft.facts["langs"], identifier.langs, self.langid)
        uncovered = [lang for lang in draft.facts["langs"] if not comet_env.covers(lang)]
        if uncovered and "comet" in planned:
            note(f"COMET does not cover {listing(uncovered)}, so it gives no score there", "yellow")
        with self._quality_metrics(identifier, signature) as metrics:
            judging = identifier if "langid" in (self.metrics or ()) else None
            Scoring(draft, judging, signature, metrics).run(self.seed)

    def _loaded_identifier(self) -> LanguageIdentifier:
        model = self._models()["langid"]
        return _load_identifier(model.fetch(), model.revision())

    @contextmanager
    def _quality_metrics(self, identifier: Any, signature: str) -> Iterator[dict[str, Metric]]:
        with ExitStack() as stack:
            yield {
                name: self._metric(name, identifier, signature, stack)
                for name in QUALITY
                if name in (self.metrics or ())
            }

    def _metric(self, name: str, identifier: Any, signature: str, stack: ExitStack) -> Metric:
        """Each is imported only if chosen: some take seconds."""
        models = self._models()
        if name in ("chrf", "spbleu"):
            from lmlang.metrics.sacre import ChrF, SpBleu

            return ChrF() if name == "chrf" else SpBleu(models["spm"].fetch())
        if name == "rougel":
            from lmlang.metrics.rouge import RougeL

            return RougeL()
        from lmlang.hardware import choose_device
        from lmlang.models.load import unload_model

        unload_model()  # which leaves a GPU's memory to the metric
        device, batch_size = choose_device(self.device), self.batch_size or _BATCH_SIZE
        if name == "lase":
            from lmlang.metrics.lase import Labse, Lase

            encoder = Labse(models["labse"].fetch(), device, batch_size)
            return Lase(encoder, identifier, f"labse:{models['labse'].revision()[:12]}|{signature}")
        from lmlang.metrics.comet import running_comet

        own = self.comet_python and Path(self.comet_python).expanduser()
        worker = running_comet(
            own or comet_env.interpreter(cache_folder()),
            models["comet"].revision(),
            folder=str(models["comet"].fetch()),
            trusted=self.trust_comet,
            device=str(device),
            batch_size=batch_size,
        )
        return stack.enter_context(worker)


@lru_cache(maxsize=1)
def _load_identifier(path: Path, _revision: str) -> LanguageIdentifier:
    from lmlang.metrics.langid import LanguageIdentifier

    return LanguageIdentifier.load(path)


def _require_training_text(corpus: Artifact, langs: Iterable[str]) -> None:
    if missing := set(langs) - set(corpus.facts["splits"]["train"]):
        raise LmlangError(
            f"--langid train needs train text in {listing(sorted(missing))}, and "
            f"{corpus.id} has none; give a corpus that does as an argument"
        )
    if len(corpus.facts["splits"]["train"]) < 2:
        raise LmlangError(f"--langid train needs two languages, and {corpus.id} has one")
