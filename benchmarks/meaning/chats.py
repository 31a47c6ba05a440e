"""Answers to the Language Confusion Benchmark's monolingual prompts, each in its own language."""

import csv
import json
import random

import lmlang
from benchmarks.common import header, row
from benchmarks.meaning.study import SMALL, Study

# The Benchmark's languages, but for Indonesian and Vietnamese, of which there was no text here.
LANGS = ("ar", "de", "en", "es", "fr", "hi", "it", "ja", "ko", "pt", "ru", "tr", "zh")
PROMPTS_EACH, MOST_CHARACTERS, VECTOR_SENTENCES = 16, 100, 10
NEW_TOKENS = 100  # as in the Benchmark
_COLUMNS = [
    *(
        (condition, metric)
        for metric in ("lpr", "langid_raw", "langid")
        for condition in ("unsteered", "asked", "steered")
    ),
    *((condition, "similarity") for condition in ("asked", "steered")),
]


def prompts_in(study: Study, lang: str) -> list[str]:
    """A language's shorter prompts, in a seeded order. The method was designed on the last ones."""
    prompts = set()
    for file in study.data.glob(f"lcb/test_sets/monolingual/*/{lang}.csv"):
        with file.open(newline="") as lines:
            prompts |= {row["prompt"] for row in csv.DictReader(lines)}
    short = sorted(prompt for prompt in prompts if len(prompt) <= MOST_CHARACTERS)
    random.Random(0).shuffle(short)
    return short


def vectors(study: Study) -> lmlang.Artifacts:
    corpus = lmlang.corpus(study.data / "flores200", langs=LANGS, store=study.store)
    return lmlang.langvec(lmlang.cache_acts(corpus, model=SMALL, rows=VECTOR_SENTENCES, lazy=True))


def answers(study: Study) -> lmlang.Artifacts:
    """Steered with no options, unsteered, and asked in English, which is the stronger way."""
    file = study.folder / "prompts.jsonl"
    rows = [
        {"prompt": prompt, "lang": lang}
        for lang in LANGS
        for prompt in prompts_in(study, lang)[:PROMPTS_EACH]
    ]
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = {"controls": "unsteered,asked", "ask_in": "eng", "max_new_tokens": NEW_TOKENS}
    return lmlang.steer(vectors(study), prompt_file=file, to="auto", **options)


def report(study: Study) -> None:
    scores = lmlang.score(answers(study), metrics="langid,lpr,similarity", langid=study.langid)
    pooled = scores.table("pooled_scores", subset="all").to_pylist()
    values = {(one["steer_lang"], one["condition"], one["metric"]): one for one in pooled}
    header("language", *(f"{metric}, {condition}" for condition, metric in _COLUMNS))
    for lang in [*sorted({one["steer_lang"] for one in pooled} - {None}), None]:
        row(lang or "all", *(values[lang, *column]["value"] for column in _COLUMNS))
    print()
    header("steered, less", "metric", "difference", "low", "high")
    for one in lmlang.deltas(scores).table("condition_deltas", subset="all").to_pylist():
        if one["steer_lang"] is None and one["condition"] == "steered":
            row(*(one[key] for key in ("baseline", "metric", "delta", "low", "high")))
