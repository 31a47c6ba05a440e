"""The model card of pushed vectors: how to use them, and what they were measured to do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from huggingface_hub import ModelCardData

from lmlang.artifacts.calibration import CalibrationFacts
from lmlang.artifacts.facts import GenerationsFacts, LangvecFacts, ScoresFacts
from lmlang.console import note
from lmlang.errors import LmlangError
from lmlang.steps.sharing.card import escape, language_codes
from lmlang.steps.sharing.vector_record import RecordedCalibration, VectorRecord
from lmlang.store import Artifact

_OF_LANGUAGE = {"langid", "lpr", "wpr"}  # every other metric looks at what the answer says
_MOST_METHODS = 12  # more are a sweep, whose layers and strengths the table has
_SETTING = ("steer_lang", "pairs", "condition", "layer", "strength")
_PROMPTS_ARE = {"cross": "in other languages", "matched": "in that language", "all": "all"}
_LEFT_OUT = {"langid_raw", "langid_ceiling"}  # they are about the judge more than the vectors
_LEGEND = """\
A cell has a score, its 95% interval if there are enough outputs for one, and the number of outputs.

- **Language:** `langid`, `lpr` and `wpr` are percentages of answers in the right language: as a
  whole, in every line, and in every word. `degenerate` answers are empty, loops or copies.
- **Meaning:** `similarity` compares an answer with the unsteered one, and the other metrics with a
  reference. They count every answer, even one in the wrong language. `_floor` is the score
  against other prompts' references. `_kept` runs from 0 at that floor to 100 at `native`.
- Every condition but `steered` is a control. An empty layer or strength is calibration's choice,
  or stands for several layers or for no vector."""


def held_out_scores(source: Artifact, given: Sequence[Artifact]) -> list[Artifact]:
    """The given scores, or else all in the store that measured the source on held-out prompts."""
    for scores in given:
        if not _measures(scores, source):
            raise LmlangError(f"{scores.id} did not measure {source.id}; leave it out")
        if seen := _seen_before(scores):
            raise LmlangError(f"{scores.id} is not held out, as it is on {seen}; leave it out")
    if given:
        return list(given)
    found = []
    for scores in source.store.artifacts():
        if scores.kind == "scores" and _measures(scores, source):
            if seen := _seen_before(scores):
                note(f"{scores.id} is left off the card, as it is on {seen}")
            else:
                found.append(scores)
    return found


def _generations(scores: Artifact) -> Artifact | None:
    return scores.store.recall(scores.inputs["generations"])


def _calibration_id(generations: Artifact) -> str | None:
    """The calibration that steered. `steer` may have had to replace the one that it was given."""
    return generations.measured.get("calibration", generations.inputs.get("calibration"))


def _measures(scores: Artifact, source: Artifact) -> bool:
    generations = _generations(scores)
    if generations is None:
        return False
    return source.id in (generations.inputs.get("langvec"), _calibration_id(generations))


def _seen_before(scores: Artifact) -> str | None:
    """What the scores were measured on, if the vectors or their calibration were made on it too."""
    generations = _generations(scores)
    assert generations
    params, basis = generations.params, LangvecFacts.of(generations.input("langvec")).basis
    if params["task"] and params["split"] in ("train", basis["split"]):
        return f"the {params['split']} split"
    id_ = _calibration_id(generations)
    calibration = scores.store.recall(id_) if id_ else None
    chosen_by = CalibrationFacts.of(calibration).prompts if calibration else None
    if chosen_by and chosen_by == GenerationsFacts.of(generations).protocol["prompts"]:
        return "the prompts that calibration chose by"
    return None


def vector_card(record: VectorRecord, scores: Sequence[Artifact], repo: str) -> str:
    """The README.md. Of the scores it has the pooled figures, and none of the text."""
    vectors, calibration = record.vectors, record.calibration
    facts = vectors.facts
    header = ModelCardData(
        base_model=None if vectors.local_model else [facts.model],
        language=language_codes(calibration.langs if calibration else facts.langs),
        library_name="lmlang",
        tags=["steering-vector", "interpretability", "lmlang"],
    )
    pinned_by = "a folder with content hash" if vectors.local_model else "revision"
    space = f"the SAE suite {escape(facts.suite)}" if facts.sae else "the residual stream"
    lines = [
        "---",
        header.to_yaml(),
        "---",
        f"# Language steering vectors for {escape(facts.model)}",
        "",
        "A vector is the mean activation of one language less that of another. It is added to the "
        "output of a block. Layer N is block N, counted from 0.",
        "",
        f"- Base model: {escape(facts.model)}, {pinned_by} {facts.revision}",
        f"- Languages: {escape(', '.join(facts.langs))}",
        f"- Layers: {', '.join(map(str, facts.layers))}",
        f"- Built in {space}, from: {escape(', '.join(vectors.data) or 'unknown')}",
        "",
        *_usage(record, repo),
        "",
        "## Measured language and meaning",
        "",
    ]
    if scores:
        lines.append(_LEGEND)
    else:
        lines.append("**Neither language nor meaning was measured on held-out prompts.**")
    for one in scores:
        lines += ["", *_circumstances(one), "", *_scores_table(one)]
    if calibration:
        lines += ["", *_choices(calibration)]
    return "\n".join(lines) + "\n"


def _usage(record: VectorRecord, repo: str) -> Iterator[str]:
    model = " --model FOLDER" if record.vectors.local_model else ""
    yield from ("## How to use", "", "```sh", f"lmlang pull {repo}{model} --name theirs")
    if record.calibration:
        to, corpus = record.calibration.langs[0], ""
    else:
        to, corpus = record.vectors.facts.langs[-1], " my-text"
        yield "lmlang corpus sample --name my-text  # to calibrate on; it needs these languages"
    yield f"lmlang steer theirs{corpus} --prompt-file prompts.txt --to {to} | lmlang score"
    if record.calibration:
        yield f"lmlang export theirs vector.safetensors --to {to}"
    yield "```"


def _circumstances(scores: Artifact) -> Iterator[str]:
    facts, generations = ScoresFacts.of(scores), _generations(scores)
    assert generations
    params = generations.params
    if params["task"]:
        corpus = scores.store.recall(generations.inputs["corpus"])
        data = ", ".join(corpus.measured.get("data", ())) if corpus else ""
        prompts = (
            f"the task `{params['task']}`, from {escape(params['source_lang'])}, "
            f"on the {params['split']} split of {escape(data or 'an unknown corpus')}"
        )
    else:
        prompts = "the author's own, which are not published"
    temperature = params.get("temperature")
    yield from (f"### {scores.id}", "", f"- Prompts: {prompts}")
    yield f"- Chat template: {'yes' if generations.measured.get('chat') else 'no'}"
    if params.get("system"):
        yield "- System prompt: the author's own, which is not published"
    yield (
        f"- Decoding: {f'temperature {temperature:g}' if temperature else 'greedy'}, repetition "
        f"penalty {params['repetition_penalty']:g}, up to {params['max_new_tokens']} tokens"
    )
    methods = _methods(generations)
    if 0 < len(methods) <= _MOST_METHODS:
        yield f"- Steering: {escape('; '.join(methods))}"
    if "langid" in facts.metric_models:
        built_in = scores.params["langid"] in ("auto", "train")
        judge = "lmlang's own, which calibration uses too" if built_in else "a fastText model"
        yield f"- Judge of language: {judge}"
    if not params.get("controls"):
        yield "- **No control was run.**"
    if not _OF_LANGUAGE.intersection(facts.metrics):
        yield "- **Language was not measured.**"
    if _OF_LANGUAGE.issuperset(facts.metrics):
        yield "- **Meaning was not measured.** An answer in the right language may be nonsense."


def _methods(generations: Artifact) -> list[str]:
    """How each language was steered, in words, unless the outputs were removed or do not say."""
    if not generations.store.has(generations.id):
        return []
    rows = generations.table("generations", ["steer_lang", "method"], condition="steered")
    named = (row for row in rows.to_pylist() if row["method"])
    return list(dict.fromkeys(f"{row['steer_lang']}: {row['method']}" for row in named))


def _scores_table(scores: Artifact) -> Iterator[str]:
    cells: dict[tuple[Any, ...], dict[str, str]] = defaultdict(dict)
    for row in scores.table("pooled_scores", subset="all").to_pylist():
        if row["steer_lang"] and row["value"] is not None and row["metric"] not in _LEFT_OUT:
            has_interval = row["low"] is not None
            interval = f" ({row['low']:.3g} to {row['high']:.3g})" if has_interval else ""
            setting = tuple(row[column] for column in _SETTING)
            cells[setting][row["metric"]] = f"{row['value']:.3g}{interval}, n={row['n']:,}"
    metrics = sorted(
        {metric for by_metric in cells.values() for metric in by_metric},
        key=lambda metric: (metric not in _OF_LANGUAGE, metric),
    )
    yield from _table_head(["Language", "Prompts", "Condition", "Layer", "Strength", *metrics])
    for setting in sorted(cells, key=lambda setting: setting[:2]):
        lang, pairs, condition, *point = setting
        numbers = ["" if number is None else f"{number:g}" for number in point]
        figures = [cells[setting].get(metric, "") for metric in metrics]
        yield _table_row([lang, _PROMPTS_ARE[pairs], condition, *numbers, *figures])


def _choices(calibration: RecordedCalibration) -> Iterator[str]:
    if calibration.own_prompts:
        prompts = "the author's own prompts, which are not published"
    else:
        prompts = "prompts from a corpus's train split"
    if calibration.own_system:
        prompts += ", with a system prompt that is not published"
    yield from ("## What calibration chose", "")
    yield (
        f"It ran on {prompts}. **These shares are optimistic**, since each method was chosen on "
        "the same few prompts. A good answer opens in the right language, and is not empty, a loop "
        "or a copy. That says nothing of its meaning."
    )
    if calibration.own_prompts:
        yield "No score on this card is from that very file, but another may share prompts with it."
    yield ""
    yield from _table_head(["Language", "Prompts", "Method", "Good answers"])
    for trial in calibration.trials:
        if trial.chosen:
            good = "" if trial.passed is None else f"{trial.passed:.0%} of {trial.prompts}"
            prompts_are = "in that language" if trial.matched else "others"
            yield _table_row([trial.steer_lang, prompts_are, trial.method, good])


def _table_head(names: Sequence[str]) -> list[str]:
    return [_table_row(names), "|" + "---|" * len(names)]


def _table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"
