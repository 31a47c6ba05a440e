"""Deltas and the steering paper's claims, on planted outputs."""

import numpy as np
import planted
import pytest
from planted import FR, RU

import lmlang
from lmlang.artifacts.estimates import Estimate, lead
from lmlang.artifacts.scores import Series
from lmlang.stats import resampling_weights
from lmlang.steps.claims.steering import CLAIMS

CONTROLS = ("unsteered", "random", "asked")
PEAKED, WEAK = {0: 0.0, 1: 0.9, 2: 0.3}, {0: 0.0, 1: 0.4, 2: 0.1}


@pytest.fixture
def scored(study):
    def score(role, shares, metrics="langid,chrf", **options):
        made = planted.generations(study.store, role, shares, **options)
        return lmlang.score(made, study.text, metrics=metrics, langid="train")[0]

    return score


def rows_of(deltas, **equal_to):
    where = {"pairs": "cross", "metric": "langid", "layers": "one"} | equal_to
    return [row for row in deltas[0].table("deltas", **where).to_pylist() if not row["steer_lang"]]


def test_deltas_are_paired_on_the_sources(scored):
    # A few more successes, on top of the same ones.
    dense, better = scored("dense", {0: 0.4}), scored("english", {0: 0.58})
    (row,) = rows_of(lmlang.deltas(dense, better))
    assert row["delta"] == pytest.approx(row["value"] - row["baseline_value"])
    assert 0 < row["low"] < row["delta"] < row["high"]
    alone = dense.table("pooled_scores", metric="langid", pairs="cross").to_pylist()[0]
    assert alone["high"] > row["value"] - 5


def test_loaded_scores_give_the_same_paired_difference(scored):
    dense, better = scored("dense", {0: 0.4}), scored("english", {0: 0.58})
    (row,) = rows_of(lmlang.deltas(dense, better))
    ours, theirs = (lmlang.load(one).series[Series("langid")][0, 1.0] for one in (better, dense))
    assert (ours - theirs).summary() == (row["delta"], row["low"], row["high"])


def test_best_mean_and_selected_layers(scored, study):
    suites = scored("dense", {0: 1, 1: 0, 2: 0}), scored("english", {0: 0, 1: 1, 2: 1, 3: 1})
    deltas = lmlang.deltas(suites, planted.layers(study.store, [0.9, 0.6, 0.5], 2.0))
    found = {name: rows_of(deltas, layers=name) for name in ("one", "best", "mean", "selected")}
    assert {name: [round(row["delta"]) for row in rows] for name, rows in found.items()} == {
        "one": [-100, 100, 100],  # only the English suite has layer 3
        "best": [0],
        "mean": [33],
        "selected": [100],
    }
    assert (found["best"][0]["layer"], found["best"][0]["baseline_layer"]) == (1, 0)
    assert all(row["low"] < row["high"] for rows in found.values() for row in rows)


def test_the_best_of_five_equals_seldom_leads_a_sixth():
    weights, random = resampling_weights(50, 0), np.random.default_rng(0)
    trials = (
        [Estimate(weights @ x / 50, 50) for x in random.normal(size=(6, 50))] for _ in range(200)
    )
    leads = np.array([lead(layers, [control]) for control, *layers in trials])
    assert (leads[:, 0] > 0).mean() > 0.75
    assert (leads[:, 1] > 0).mean() < 0.05


def test_the_baseline(scored):
    dense, english, open_ = (scored(role, WEAK) for role in ("dense", "english", "open"))

    def baseline(*scores, **options):
        return rows_of(lmlang.deltas(scores, **options))[0]["baseline"].split("-")[0]

    assert baseline(dense, english, open_) == "open"
    assert baseline(dense, english) == "dense"
    assert baseline(dense, english, baseline=english.facts["sae"]) == "english"
    assert (
        baseline(scored("dense", WEAK, length="natural"), scored("english", WEAK, length="dense"))
        == "dense"
    )
    with pytest.raises(lmlang.LmlangError, match="give --baseline one of 'dense'"):
        baseline(dense, english, baseline="open")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_new_tokens": 5}, "differ in max_new_tokens"),
        ({"rows": range(1, 31)}, "different sources"),
        ({"length": "dense"}, "the same --length"),
        ({"shares": {7: 1}}, "no steered layer"),
        ({"role": "dense", "shares": PEAKED}, "the same suite"),
    ],
)
def test_what_is_not_comparable_is_refused(scored, options, message):
    with pytest.raises(lmlang.LmlangError, match=message):
        lmlang.deltas(
            scored("dense", WEAK), scored(**{"role": "english", "shares": WEAK} | options)
        )


def test_calibrated_strengths_pool_as_one_setting(scored):
    scores = scored("dense", {0: 1}, calibrated=["strength"])
    assert set(scores.table("scores")["strength"].to_pylist()) == {1, 2}
    rows = scores.table("pooled_scores", metric="langid", pairs="cross").to_pylist()
    assert {(r["steer_lang"], r["strength"], r["n"], r["sources"]) for r in rows} == {
        (FR, None, 30, 30),
        (RU, None, 30, 30),
        (None, None, 60, 30),
    }


def verdicts(*results):
    rows = lmlang.claims(results)[0].table("claims").to_pylist()
    return {row["claim"]: row["verdict"] for row in rows}


def paper_like(scored, store, **options):
    rising = {"matched": {0: 0.0, 1: 0.3, 2: 0.9}, "rows": range(40), **options}
    scores = [
        scored(role, shares, length=length, controls=controls, **rising)
        for length in ("unit", "dense")
        for role, shares, controls in [
            ("multilingual", PEAKED, CONTROLS),
            *((role, WEAK, ()) for role in ("english", "open", "dense")),
        ]
    ]
    return lmlang.deltas(scores, planted.layers(store, [0.7, 0.5, 0.3], 1.0))


def test_results_like_the_papers_support_every_claim(scored, study):
    deltas = paper_like(scored, study.store)
    own_curve = planted.layers(study.store, [0.9, 0.5, 0.3], 1.0, "multilingual")
    found = verdicts(deltas, own_curve)
    assert len(found) == len(CLAIMS)
    assert {claim for claim, verdict in found.items() if verdict != "supported"} == set()


def test_the_right_language_without_the_meaning_supports_no_claim_on_quality(scored, study):
    found = verdicts(paper_like(scored, study.store, offset=97))
    assert {verdict for claim, verdict in found.items() if "quality" in claim} == {"inconclusive"}
    assert {verdict for claim, verdict in found.items() if "in langid" in claim} == {"supported"}


def test_the_opposite_results_contradict_the_claims(scored, study):
    high, low = {0: 0.9, 1: 0.1, 2: 0.5}, {0: 0.4, 1: 0.0, 2: 0.1}
    scores = [
        scored(role, low if role == "multilingual" else high, length=length, matched=PEAKED)
        for role in ("multilingual", "english", "open", "dense")
        for length in ("unit", "dense")
    ]
    curve = planted.layers(study.store, [0.9, 0.5, 0.3], 1.0, kept=0.4, within=-0.1)
    found = verdicts(scores, curve)
    assert found.pop("Multilinguality and separability cross.") == "supported"
    for claim, verdict in found.items():
        assert verdict == ("not tested" if claim.startswith("Steering beats") else "contradicted")


def test_the_curves_claims(store):
    cross, stable = "Multilinguality and separability cross.", "The crossings are stable."
    flat = verdicts(planted.layers(store, [0.9, 0.8, 0.7]))
    assert (flat[cross], flat[stable]) == ("contradicted", "not tested")
    assert (
        verdicts(planted.layers(store, [0.9, 0.8]))[cross] == "inconclusive"
    )  # a layer is missing
    curve = planted.layers(store, [0.9, 0.5, 0.3], 1.0)
    with_first = planted.layers(store, [0.9, 0.8, 0.7], first_token=True)
    assert [verdicts(curve)[stable], verdicts(curve, with_first)[stable]] == [
        "supported",
        "contradicted",
    ]


def test_a_selected_layer_that_was_not_swept_is_not_tested(scored, study):
    found = verdicts(
        scored("dense", {0: 0.1, 2: 0.9}), planted.layers(study.store, [0.9, 0.5, 0.3], 1.0)
    )
    assert found["The selected layer is the best of those swept, in langid."] == "not tested"


def test_the_report_and_the_terminal_show_the_deltas(scored, study, cli, tmp_path):
    scores = scored("dense", WEAK, controls=CONTROLS), scored("multilingual", PEAKED)
    ids = [one.id for one in scores]
    done = cli("deltas", *ids, "--store", study.store.path, "--out", "deltas.html")
    assert "baseline dense" in done.err
    assert f"{rows_of(lmlang.deltas(scores), layers='best')[0]['delta']:+.1f} (" in done.err
    page = (tmp_path / "deltas.html").read_text()
    for section in ("steering", "delta_bars", "delta_layers", "delta_languages"):
        assert "<img" in page.partition(f'<section id="{section}">')[2].partition("</section>")[0]
