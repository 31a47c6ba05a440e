"""Steering against its controls: the share of meaning kept, similarity, and their deltas."""

import json
from pathlib import Path

import numpy as np
import planted
import pytest
import sacrebleu
import torch
from planted import EN, FR, RU, sentences

import lmlang
from lmlang.artifacts.scores import Series
from lmlang.engine.runner import plan
from lmlang.metrics.labse import Labse
from lmlang.stats import percentile_interval, resampling_weights
from lmlang.steps.score.score import Score

# As with `--to auto`: each language has rows of its own, and a setting of its own.
ROWS = {FR: range(12), RU: range(12, 32), EN: range(32, 38)}
SETTINGS = {FR: (1, 2.0), RU: (None, 1.0), EN: (None, 0.0)}


def answer(condition, lang, row):
    """Native loses the end of the reference, and steering loses more or says something else."""
    reference = sentences(lang)[row]
    return {
        "native": reference[: -5 - row % 7],
        "steered": reference[:-20] if row % 3 else sentences(lang)[row + 60],
        "unsteered": sentences(EN)[row] if row % 2 else reference,
        "wrong": sentences(RU if lang == FR else FR)[row],
    }[condition]


def plant(store, conditions, answer=answer, rows=ROWS, references=True, **params):
    table = []
    for condition in conditions:
        for lang, own in rows.items():
            layer, strength = SETTINGS[lang] if condition in ("steered", "wrong") else (None, None)
            table += [
                {"condition": condition, "layer": layer, "strength": strength, "row": row}
                | {"prompt_lang": lang, "steer_lang": lang, "source": f"Question {row}"}
                | {"output": answer(condition, lang, row), "length": "natural"}
                | {"reference": sentences(lang)[row] if references else None}
                | dict.fromkeys(("from_lang", "relative_length", "prompt", "truncated", "method"))
                for row in own
            ]
    facts = planted.suite_facts(store, "dense") | {"task": "prompt", "langs": list(rows)}
    facts |= {"calibrated": ["layer", "strength"], "has_references": references}
    facts |= {"conditions": list(conditions)}
    params = {"source_lang": EN, "length": "natural"} | params
    return planted.plant(store, "generations", "steer", facts, params, generations=table)


def only(artifact, table, **where):
    (row,) = artifact.table(table, subset="all", **where).to_pylist()
    return row


def chrf(condition, lang, floor=False):
    outputs = [answer(condition, lang, row) for row in ROWS[lang]]
    references = [sentences(lang)[row] for row in ROWS[lang]]
    half = len(references) // 2 * floor
    return sacrebleu.corpus_chrf(outputs, [references[half:] + references[:half]]).score


@pytest.fixture(scope="module")
def labse(tmp_path_factory):
    text = "".join(sentences(EN) + sentences(FR) + sentences(RU))
    return planted.labse_model(tmp_path_factory.mktemp("labse"), text)


@pytest.fixture
def scores(store):
    made = plant(store, ["steered", "unsteered", "wrong", "native"])
    return lmlang.score(made)[0]


@pytest.mark.parametrize("condition", ["steered", "unsteered", "wrong"])
def test_the_share_kept_is_a_ratio_of_pooled_scores(scores, condition):
    gained = {lang: chrf(condition, lang) - chrf(condition, lang, True) for lang in ROWS}
    possible = {lang: chrf("native", lang) - chrf(condition, lang, True) for lang in ROWS}
    where = {"condition": condition, "metric": "chrf_kept"}
    for lang in ROWS:
        expected = pytest.approx(100 * gained[lang] / possible[lang])
        assert only(scores, "scores", steer_lang=lang, **where)["value"] == expected
    weights = [len(rows) for rows in ROWS.values()]
    expected = np.dot(weights, list(gained.values())) / np.dot(weights, list(possible.values()))
    pooled = only(scores, "pooled_scores", steer_lang=None, **where)
    assert (pooled["value"], pooled["n"]) == (pytest.approx(100 * expected), 38)
    assert len(scores.table("scores", condition="native", metric="chrf_kept")) == 0


def test_the_share_kept_has_a_paired_interval_that_may_pass_100(store):
    def swapped(condition, lang, row):
        return answer({"steered": "native", "native": "steered"}[condition], lang, row)

    made = plant(store, ["steered", "native"], swapped, {RU: ROWS[RU]})
    (scores,) = lmlang.score(made, metrics="rougel")
    series = lmlang.load(scores).series

    def draws(metric, condition):
        return series[Series(metric, condition, "matched")][None, None].draws

    floor = draws("rougel_floor", "steered")
    kept = 100 * (draws("rougel", "steered") - floor) / (draws("rougel", "native") - floor)
    row = only(scores, "scores", metric="rougel_kept")
    assert (row["low"], row["high"]) == pytest.approx(percentile_interval(kept[1:], 20))
    assert 100 < row["low"] < row["value"] < row["high"]


def test_no_share_is_given_where_native_has_the_language_but_not_the_meaning(store):
    def lost(condition, lang, row):
        is_lost = (condition, lang) == ("native", RU)
        return sentences(RU)[row + 90] if is_lost else answer(condition, lang, row)

    # These outputs are in a wrong script, so that native is far above their floor.
    (scores,) = lmlang.score(plant(store, ["wrong", "native"], lost))
    russian = only(scores, "scores", metric="chrf_kept", steer_lang=RU)
    assert (russian["value"], russian["low"]) == (None, None)
    assert russian["signature"].endswith("native is not clearly above the floor")
    assert only(scores, "scores", metric="chrf_kept", steer_lang=FR)["value"] is not None
    assert "native at floor" in lmlang.sql("scores_by_language")["score"].to_pylist()


def test_similarity_is_the_cosine_to_the_unsteered_answer(store, labse):
    made = plant(store, ["steered", "unsteered"], references=False, prompt_file="chats.jsonl")
    (scores,) = lmlang.score(made, labse=labse)
    assert scores.facts["metrics"] == ["langid", "lpr", "similarity"]
    encoder, cosines = Labse(labse, torch.device("cpu"), 1), {lang: [] for lang in ROWS}
    for lang, rows in ROWS.items():
        for row in rows:
            texts = [answer(condition, lang, row) for condition in ("steered", "unsteered")]
            cosines[lang].append(100 * np.dot(*map(encoder.embed(texts).get, texts)))
    cosines[None] = [cosine for lang in ROWS for cosine in cosines[lang]]
    for lang, own in cosines.items():
        found = only(scores, "pooled_scores", metric="similarity", steer_lang=lang)
        assert found["value"] == pytest.approx(np.mean(own), abs=1e-3)
        assert (found["condition"], found["n"]) == ("steered", len(own))


def write(rows):
    Path("mine.jsonl").write_text("\n".join(json.dumps(row | {"lang": "fr"}) for row in rows))
    return "mine.jsonl"


def test_similarity_pairs_a_files_rows_by_their_prompt(labse):
    one, two = sentences(FR)[:2]
    rows = [
        ("unsteered", "a", one), ("unsteered", "b", two), ("unsteered", "c", ""),
        ("same", "b", two), ("same", "a", one), ("same", "c", one), ("same", "d", one),
        ("blank", "a", ""),
    ]  # fmt: skip
    file = write([dict(zip(("condition", "prompt", "output"), row, strict=True)) for row in rows])
    (scores,) = lmlang.score(file, task="prompt", metrics="similarity", labse=labse)
    found = scores.table("scores", metric="similarity").to_pylist()
    assert {row["condition"]: (round(row["value"], 3), row["n"]) for row in found} == {
        "same": (100, 2),
        "blank": (0, 1),
    }


def test_what_a_metric_needs_is_checked_by_the_plan(store, labse):
    made = plant(store, ["steered", "wrong"], references=False, prompt_file="chats.jsonl")
    for metric, message in [("similarity", "--controls unsteered"), ("chrf", "needs references")]:
        with pytest.raises(lmlang.LmlangError, match=message):
            plan(Score.build({"metrics": metric, "labse": labse}), [made], store)
    assert lmlang.score(made)[0].facts["metrics"] == ["langid", "lpr"]
    file = write([{"condition": name, "output": "Oui"} for name in ("steered", "unsteered")])
    with pytest.raises(lmlang.LmlangError, match="add a column `prompt`"):
        lmlang.score(file, task="prompt", metrics="similarity", labse=labse)


def test_older_generations_show_their_conditions_only_in_their_table(store, labse):
    made = planted.generations(store, "dense", {0: 0}, controls=["unsteered"], rows=range(5))
    (scores,) = lmlang.score(made, metrics="similarity", labse=labse)
    values = scores.table("scores", metric="similarity")["value"].to_pylist()
    assert values == pytest.approx([100] * 4, abs=1e-3)


def test_deltas_of_one_scores_compare_steering_with_each_control(scores):
    assert scores.facts["metrics"] == ["chrf", "langid", "lpr"]
    (deltas,) = lmlang.deltas(scores)
    rows = deltas.table("condition_deltas").to_pylist()
    assert {(row["condition"], row["baseline"]) for row in rows} == {
        ("steered", control) for control in ("unsteered", "wrong", "native")
    }
    for lang in ROWS:
        row = only(deltas, "condition_deltas", baseline="native", metric="chrf", steer_lang=lang)
        assert row["delta"] == pytest.approx(chrf("steered", lang) - chrf("native", lang))
        assert row["sources"] == len(ROWS[lang])

    def passed(condition):
        judged = scores.table("judgements", condition=condition).sort_by("row")
        return np.array(judged["passed"].to_pylist(), float)

    gains, weights = 100 * (passed("steered") - passed("unsteered")), resampling_weights(38, 0)[1:]
    for lang, rows in [(RU, ROWS[RU]), (None, range(38))]:
        draws = weights[:, rows] @ gains[rows] / weights[:, rows].sum(1)
        expected = gains[rows].mean(), *percentile_interval(draws, len(rows))
        where = {"baseline": "unsteered", "metric": "langid", "steer_lang": lang}
        row = only(deltas, "condition_deltas", **where)
        assert (row["delta"], row["low"], row["high"]) == pytest.approx(expected)
        assert row["low"] > 0


def test_a_condition_can_be_the_baseline(scores):
    (deltas,) = lmlang.deltas(scores, baseline="unsteered")
    where = {"condition": "native", "metric": "chrf", "steer_lang": FR}
    row = only(deltas, "condition_deltas", **where)
    assert row["delta"] == pytest.approx(chrf("native", FR) - chrf("unsteered", FR))
    with pytest.raises(lmlang.LmlangError, match="one of the conditions 'native', 'steered'"):
        lmlang.deltas(scores, baseline="asked")


def test_a_sweep_meets_a_vector_at_its_own_layer_and_other_controls_at_each():
    settings = [("steered", 1), ("steered", 2), ("random", 1), ("random", 2), ("asked", None)]
    rows = [
        {"condition": condition, "layer": layer, "reference": text, "output": text[::-1]}
        for condition, layer in settings
        for text in sentences(FR)[:5]
    ]
    deltas = lmlang.deltas(lmlang.score(write(rows), metrics="chrf"))
    found = deltas.table("condition_deltas", metric="chrf", steer_lang=None).to_pylist()
    assert [(row["baseline"], row["layer"], row["baseline_layer"]) for row in found] == [
        ("asked", 1, None), ("asked", 2, None), ("random", 1, 1), ("random", 2, 2),
    ]  # fmt: skip


def test_conditions_on_different_sources_are_not_paired():
    rows = [
        {"condition": condition, "reference": text, "output": text}
        for condition, start in [("steered", 0), ("native", 1)]
        for text in sentences(FR)[start : start + 8]
    ]
    scores = lmlang.score(write(rows), metrics="chrf")
    assert len(scores.table("scores", metric="chrf_kept")) == 0
    with pytest.raises(lmlang.LmlangError, match="no two conditions can be paired"):
        lmlang.deltas(scores)


def test_matched_pairs_and_controls_are_shown_by_language(scores, tmp_path):
    deltas = lmlang.deltas(scores)
    shown = lmlang.sql("scores_by_language").to_pylist()
    assert {(row["steer_lang"], row["condition"]) for row in shown} == {
        (lang, condition) for lang in ROWS for condition in scores.facts["conditions"]
    }
    shown = lmlang.sql("condition_deltas_by_language").to_pylist()
    assert {row["steer_lang"] for row in shown} == set(ROWS)
    lmlang.report(deltas, out=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("steered − native", "Lines that fail", "kept"))


def test_claims_ignore_the_other_controls_and_metrics(store, labse):
    def judged(controls, metrics):
        made = planted.generations(store, "dense", {0: 0.1, 1: 0.9}, controls=controls)
        deltas = lmlang.deltas(lmlang.score(made, metrics=metrics, labse=labse))
        return lmlang.claims(deltas).table("claims", ["verdict", "evidence"]).to_pylist()

    controls = ("unsteered", "random", "asked")
    plain = judged(controls, "langid,chrf")
    assert plain[1]["verdict"] == "supported"
    assert judged((*controls, "native", "wrong"), "langid,chrf,lpr,wpr,similarity") == plain
