"""The step `score`: its options, and the metrics and judge of language that they choose."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator

from lmlang.artifacts.facts import GenerationsFacts, ScoresFacts, SplitFacts
from lmlang.artifacts.scores import FIRST_RELEASE, release_key
from lmlang.console import note
from lmlang.engine.costs import Cost, CostModel
from lmlang.engine.late_help import LateHelp
from lmlang.engine.params import Commas, OnDevice, PathOrName, Seed, SortedSet
from lmlang.engine.step import Inputs, OutsideId, Step, flag
from lmlang.errors import LmlangError, listing
from lmlang.languages import require_languages
from lmlang.metrics import known_languages
from lmlang.metrics.base import Judge, Metric, MetricOptions
from lmlang.metrics.models import MetricModel
from lmlang.steps.score.origins import conditions_in, corpus_to_learn, is_pulled, languages_involved
from lmlang.steps.score.outputs import Outputs, ReadsOutputs, names_a_file
from lmlang.steps.score.tables import CONFUSIONS, JUDGEMENTS, POOLED_SCORES, SCORES
from lmlang.steps.score.views import SCORES_VIEWS
from lmlang.store import Artifact, Draft

if TYPE_CHECKING:
    from lmlang.metrics.langid import LanguageIdentifier

_DEFAULT_METRICS = {
    "prompt": ("langid", "lpr"),
    "translate": ("chrf", "langid", "spbleu"),
    "summarize": ("langid", "rougel"),
}
# Generations may differ in these parameters, and their scores can still be compared.
_MAY_DIFFER = {
    "layers",
    "with_selected",
    "strength",
    "length",
    "controls",
    "files",
    "prompt_file",  # its content is among the facts
    *ReadsOutputs.model_fields,
}
_BUILTIN_JUDGES = ("auto", "train")
_prepared: set[str] = set()  # the jobs whose metrics have been loaded once, as a trial


def _installed(names: tuple[str, ...]) -> tuple[str, ...]:
    from lmlang.metrics.registry import metrics_named

    try:
        metrics_named(names)
    except LmlangError as error:
        raise ValueError(str(error)) from None
    return names


def _plugin_help() -> str:
    from lmlang.metrics.registry import plugin_metrics

    return f"Installed plug-ins add {listing(plugin_metrics())}." if plugin_metrics() else ""


MetricNames = Annotated[tuple[str, ...], Commas, SortedSet, AfterValidator(_installed)]


class Score(ReadsOutputs, OnDevice):
    """Score generations, or your own file of outputs: the right language, and any good?"""

    command = "score"
    makes = "scores"
    tables = (JUDGEMENTS, SCORES, POOLED_SCORES, CONFUSIONS)
    views = SCORES_VIEWS
    position = 110
    version = 3
    takes = ("generations", "corpus")
    each = ("generations",)
    example = "lmlang score mine.csv --lang fra --metrics chrf,rougel"

    metrics: Annotated[MetricNames | None, LateHelp(_plugin_help)] = None
    """Any of langid, lpr, wpr, chrf, spbleu, comet, rougel, lase and similarity. By default,
    langid with chrf and spbleu for translations, with rougel for summaries, or with lpr for
    prompts. These also get chrf if they have references, and similarity if they came from
    --prompt-file with an unsteered control."""
    langid: PathOrName = "auto"
    """The judge of language. `auto` is the built-in one, which learns from the corpus only if it
    does not know a language. With `train` it always does. Or give a fastText model, on the Hub or
    in a file."""
    spm: PathOrName = MetricOptions.spm
    """The SentencePiece model for spBLEU, on the Hub or in a file."""
    labse: PathOrName = MetricOptions.labse
    """LaBSE, the sentence encoder for lase and similarity, on the Hub or in a folder."""
    comet: PathOrName = MetricOptions.comet
    """The COMET model, on the Hub or in a folder with hparams.yaml and checkpoints/model.ckpt."""
    comet_python: Annotated[PathOrName | None, OutsideId()] = None
    """An interpreter that has unbabel-comet. By default one is set up on first use."""
    trust_comet: Annotated[bool, OutsideId()] = False
    """Load a COMET checkpoint that holds more than weights, which lets it run any code."""
    seed: Seed = 0
    """Decides the bootstrap, and the rows that the judge of language learns from."""

    _langs: tuple[str, ...] = ()  # the generations' languages, for `prepare` to check

    def readers(self, arguments: Sequence[Any]) -> tuple[list[Step], list[Any]]:
        file_options = self.model_fields_set & ReadsOutputs.model_fields.keys()
        given = {key: getattr(self, key) for key in file_options}
        files = list(filter(names_a_file, arguments))
        if given and not files:
            raise LmlangError(f"{flag(min(given))} is for a file of outputs; leave it out")
        references = [argument for argument in arguments if not names_a_file(argument)]
        return [Outputs.build({"files": file, **given}) for file in files], references

    def needs_device(self) -> bool:
        return any(metric.needs_device for metric in self._metrics())

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        generations = inputs["generations"]
        facts = GenerationsFacts.of(generations)
        settled = self.model_copy(update={"metrics": self.metrics or _default_metrics(generations)})
        settled._langs = tuple(facts.langs)
        _require_usable(settled._metrics(), generations)
        used = {"generations": generations}
        if settled._uses_builtin_judge():
            always = self.langid == "train"
            if corpus := corpus_to_learn(generations, inputs.get("corpus"), always):
                used["corpus"] = corpus
        return [(settled, used)]

    def identity(self) -> dict[str, Any]:
        return {"metrics": self.metrics, "seed": self.seed, "models": self._revisions()}

    def describe(self, id_: str, inputs: Inputs) -> ScoresFacts:
        generations = inputs["generations"]
        facts, params = GenerationsFacts.of(generations), generations.params
        revisions: dict[str, str | None] = {**self._revisions()}
        if self._uses_builtin_judge():
            revisions["langid's corpus"] = inputs["corpus"].id if "corpus" in inputs else None
        protocol = {key: value for key, value in params.items() if key not in _MAY_DIFFER}
        protocol |= facts.protocol
        protocol |= {"corpus": generations.inputs.get("corpus"), "score_seed": self.seed}
        inherited = facts.stored()
        inherited.update(pulled=is_pulled(generations), protocol=protocol)
        return ScoresFacts(
            **inherited,
            metrics=list(self.metrics or ()),
            metric_models=revisions,
            source_lang=params["source_lang"],
            length=params.get("length"),
            langvec=generations.inputs.get("langvec"),
        )

    def prepare(self) -> None:
        """Fetches the models and loads each once, so that none fails after hours of generating."""
        if model := self._fasttext_model():
            _fasttext_judge(model, self._langs)
        if (key := repr([self, self.identity()])) not in _prepared:
            with _loaded(self._metrics()):
                _prepared.add(key)

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        from lmlang.steps.score.cost import score_cost

        return score_cost(costs, self._metrics(), planned.input("generations"))

    def run(self, draft: Draft) -> None:
        from lmlang.steps.score.run import Scoring

        facts, metrics = ScoresFacts.of(draft), self._metrics()
        for model in self._models().values():
            model.fetch()
        if not self._revisions().items() <= facts.metric_models.items():
            raise LmlangError("a metric's model has changed since the plan; run this again")
        if judged := [metric for metric in metrics if metric.needs_judge]:
            judge, signature = self._judge(draft)
            for metric in judged:
                metric.judge, metric.judge_signature = judge, signature
        for metric in metrics:
            if lacking := listing(lang for lang in facts.langs if not metric.covers(lang)):
                note(
                    f"{metric.name} does not cover {lacking}, so it gives no score there", "yellow"
                )
        with _loaded(metrics):
            Scoring(draft, metrics).run(self.seed)

    def _metrics(self) -> list[Metric]:
        """The chosen metrics, not yet loaded."""
        from lmlang.metrics.registry import metrics_named

        given = {key: getattr(self, key) for key in MetricOptions.__dataclass_fields__}
        options = MetricOptions(**{key: value for key, value in given.items() if value is not None})
        return [metric(options) for metric in metrics_named(self.metrics or ())]

    def _models(self) -> dict[str, MetricModel]:
        """Every model that is read, under the name that it has in the id."""
        from lmlang.metrics.registry import BUILT_IN

        models = {"langid": model} if (model := self._fasttext_model()) else {}
        for metric in self._metrics():
            # Two plug-ins may well give their models the same name.
            prefix = "" if metric.name in BUILT_IN else f"{metric.name}'s "
            models |= {prefix + key: model for key, model in metric.models().items()}
        return models

    def _revisions(self) -> dict[str, str]:
        """What the scores depend on besides the text: the models' content and the metrics' code."""
        revisions = {key: model.revision() for key, model in self._models().items()}
        if self._uses_builtin_judge():
            revisions["langid"] = f"py3langid:{version('py3langid')}"
        for metric in self._metrics():
            if metric.release() != FIRST_RELEASE:
                revisions[release_key(metric.name)] = metric.release()
        return revisions

    def _uses_builtin_judge(self) -> bool:
        needs_judge = any(metric.needs_judge for metric in self._metrics())
        return needs_judge and self.langid in _BUILTIN_JUDGES

    def _fasttext_model(self) -> MetricModel | None:
        """The model that `--langid` names, if it names one and a metric reads it."""
        readers = [metric.name for metric in self._metrics() if metric.needs_judge]
        if not readers or self.langid in _BUILTIN_JUDGES:
            return None
        remedy = f"give --langid a file or `auto`, or leave {listing(readers)} out of --metrics"
        return MetricModel(self.langid, "model.bin", remedy)

    def _judge(self, draft: Draft) -> tuple[Judge, str]:
        """The judge of language, and its signature."""
        from lmlang.artifacts.judging import trained_identifier
        from lmlang.metrics.builtin_judge import BuiltinJudge

        facts = ScoresFacts.of(draft)
        revision = facts.metric_models["langid"]
        if model := self._fasttext_model():
            return _fasttext_judge(model, facts.langs), f"fasttext:{revision[:12]}|script"
        if facts.calibrated:
            note("calibration was judged by this judge too; a fastText model gives a harder test")
        signature = f"{revision}|script|typicality"
        if "corpus" in draft.artifact.inputs:
            corpus = draft.input("corpus")
            judge = trained_identifier(corpus, self.seed)
            learnt = SplitFacts.of(corpus).splits["train"]
            signature += f"|trained-on-{corpus.id}"
        else:
            judge = BuiltinJudge(langs=languages_involved(draft.input("generations")))
            learnt = []
        if alike := [lang for lang in known_languages.confused(facts.langs) if lang not in learnt]:
            note(f"with no corpus of them, langid cannot tell {listing(alike)} apart", "yellow")
        return judge, signature


def _default_metrics(generations: Artifact) -> tuple[str, ...]:
    facts = GenerationsFacts.of(generations)
    names = list(_DEFAULT_METRICS[facts.task])
    if facts.task == "prompt" and facts.has_references:
        names.append("chrf")
    if generations.params.get("prompt_file") and "unsteered" in conditions_in(generations):
        names.append("similarity")
    return tuple(sorted(names))


def _require_usable(metrics: Sequence[Metric], generations: Artifact) -> None:
    """Refuses a metric that needs what these generations lack, or that cannot run here."""
    facts = GenerationsFacts.of(generations)
    is_free_prompt = facts.task == "prompt"
    names = [metric.name for metric in metrics if metric.needs_references]
    if names and not facts.has_references:
        raise LmlangError(
            f"{listing(names)} needs references, and not all of these prompts have one; "
            "use --metrics langid,lpr"
        )
    for metric in metrics:
        without = f"leave {metric.name} out of --metrics"
        if metric.needs_sources and not facts.has_sources:
            raise LmlangError(f"{metric.name} needs every output's source; add them, or {without}")
        source_lang = generations.params["source_lang"]
        if metric.needs_sources and not is_free_prompt and not metric.covers(source_lang):
            raise LmlangError(f"{metric.name} does not cover {source_lang}; {without}")
        if metric.name == "similarity":
            _require_unsteered(generations)
        # wpr is free, and is asked for with lpr before the languages of a file are known.
        if metric.name != "wpr" and not any(map(metric.covers, facts.langs)):
            raise LmlangError(f"{metric.name} does not cover {listing(facts.langs)}; {without}")
        metric.check()


def _require_unsteered(generations: Artifact) -> None:
    facts = GenerationsFacts.of(generations)
    if "unsteered" not in conditions_in(generations):
        raise LmlangError(
            "similarity needs the unsteered answers; steer with --controls unsteered, or give a "
            "file rows whose `condition` is unsteered"
        )
    if not (facts.has_sources or facts.has_references):
        raise LmlangError(
            "similarity needs each output's prompt, to find its unsteered answer; add a column "
            "`prompt`"
        )


@contextmanager
def _loaded(metrics: Sequence[Metric]) -> Iterator[None]:
    with ExitStack() as stack:
        for metric in metrics:
            if metric.needs_device:
                from lmlang.models.load import unload_model

                unload_model()  # which leaves a GPU's memory to the metric
            stack.callback(metric.close)
            metric.load()
        yield


def _fasttext_judge(model: MetricModel, langs: Sequence[str]) -> LanguageIdentifier:
    judge = _load_fasttext(model.fetch(), model.revision())
    require_languages(map(judge.label_for, langs), judge.langs, model.name)
    return judge


@lru_cache(maxsize=1)
def _load_fasttext(path: Path, _revision: str) -> LanguageIdentifier:
    from lmlang.metrics.langid import LanguageIdentifier

    return LanguageIdentifier.load(path)
